"""Keeping the numbers in tensors and arrays: small ones are copied, and a write to a large one is seen beforehand."""

import threading
import warnings
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.lib.array_utils import byte_bounds
from torch import Tensor

from permlab._core import PermlabError, private_apis
from permlab.calling.outer_state import COPIED_AT_ONCE
from permlab.calling.sandbox import can_point_elsewhere

MOST_COPIED = 2**28
TOO_LARGE = (
    "the model may write to a tensor or an array outside it that is too large to copy; write to it only in training "
    "mode, and keep it in a variable or an attribute"
)


class Memory:
    """Closing the stack puts back the numbers of all that was kept."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._thread, self._is_guarding = stack, threading.get_ident(), False
        self._kept: set[Tensor] = set()
        self._waiting: dict[int, list[Tensor]] = {}
        """The tensors that are copied at the first write, by the address of their storage."""
        self._read_only: list[tuple[int, int]] = []
        """The ranges of addresses to which torch must not write."""

    @property
    def has_read_only_arrays(self) -> bool:
        return bool(self._read_only)

    def keep_history(self, tensor: Tensor) -> None:
        """A model that adapts itself to its input calls `backward`, which would add to the gradient in place."""
        self._kept.add(tensor)
        self._stack.enter_context(private_apis.unchanged_for_autograd(tensor))
        if not (tensor.requires_grad and tensor.is_leaf):
            return
        gradient, properties = tensor.grad, attrgetter("dtype", "shape", "device")
        if gradient is None or properties(gradient) == properties(tensor):
            self._stack.callback(setattr, tensor, "grad", gradient)  # torch would not take any other gradient back.
            tensor.grad = None

    def keep_tensor(self, tensor: Tensor, at_once: float = COPIED_AT_ONCE) -> None:
        """A tensor of more numbers than `at_once` is copied only if an operation is about to write to it."""
        if tensor in self._kept or not can_point_elsewhere(tensor):
            return
        self.keep_history(tensor)
        self._stack.callback(_point_back, tensor, memory := tensor.data, tensor.requires_grad)
        if tensor.numel() <= at_once:
            self._stack.callback(_put_back, memory, memory.clone())
        else:
            self._waiting.setdefault(_address(memory), []).append(memory)
            self._guard()

    def keep_array(self, array: np.ndarray) -> None:
        if array.size > MOST_COPIED:
            raise PermlabError(TOO_LARGE)
        self._stack.callback(_put_back_array, array, array.copy())

    def read_only(self, array: np.ndarray) -> np.ndarray:
        """A view of the array through which this thread cannot write, neither with NumPy nor with torch."""
        view = array.view(_ReadOnly)
        view.flags.writeable, view.original, view.thread = False, array, self._thread
        self._read_only.append(byte_bounds(array))
        self._guard()
        return view

    def _guard(self) -> None:
        """It slows every operation, so it begins only when it is needed."""
        if self._is_guarding:
            return
        self._is_guarding, as_array = True, Tensor.numpy

        def numpy(tensor: Tensor, **options: Any) -> np.ndarray:
            array = as_array(tensor, **options)
            is_guarded = threading.get_ident() == self._thread and _address(tensor) in self._waiting
            return self.read_only(array) if is_guarded else array

        self._stack.enter_context(patch.object(Tensor, "numpy", numpy))
        self._stack.callback(self._waiting.clear)
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        self._stack.callback(_remove_filter, warnings.filters[0])  # The model may be inside its own `catch_warnings`.
        self._copies = self._stack.enter_context(ExitStack())  # They are put back when writes are no longer seen.
        self._stack.enter_context(private_apis.before_each_write(self._before_write))

    def _before_write(self, tensor: Tensor) -> None:
        address = _address(tensor)
        is_too_large = any(memory.numel() > MOST_COPIED for memory in self._waiting.get(address, ()))
        if is_too_large or any(start <= address < end for start, end in self._read_only):
            raise PermlabError(TOO_LARGE)
        for memory in self._waiting.pop(address, ()):
            self._copies.callback(_put_back, memory, memory.clone())


class _ReadOnly(np.ndarray):
    """Any other thread, such as one that fills a replay buffer, still reaches the items of the original."""

    original: np.ndarray
    thread: int | None = None

    def reached(self) -> np.ndarray:
        return np.asarray(self) if self.thread in (None, threading.get_ident()) else self.original

    def __getitem__(self, index: Any) -> Any:
        part = self.reached()[index]
        return part.view(_ReadOnly) if isinstance(part, np.ndarray) and not part.flags.writeable else part

    def __setitem__(self, index: Any, value: Any) -> None:
        self.reached()[index] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(values: Any) -> tuple[Any, ...]:
            return tuple(each.reached() if isinstance(each, _ReadOnly) else each for each in values)

        inputs, options = plain(inputs), options | ({"out": plain(options["out"])} if "out" in options else {})
        if method == "at" and not inputs[0].flags.writeable:  # NumPy does not check that.
            raise PermlabError(TOO_LARGE)
        return getattr(ufunc, method)(*inputs, **options)


def _remove_filter(entry: Any) -> None:
    with suppress(ValueError):
        warnings.filters.remove(entry)  # type: ignore[attr-defined]


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if can_point_elsewhere(tensor) else -1


def _put_back(memory: Tensor, values: Tensor) -> None:
    if not memory.equal(values):
        memory.copy_(values)


def _point_back(tensor: Tensor, memory: Tensor, required_grad: bool) -> None:
    if not tensor.is_set_to(memory):
        tensor.data = memory
    if not required_grad and tensor.grad_fn and private_apis.base_of(tensor) is None:  # as after `total += output`
        tensor.detach_()


def _put_back_array(array: np.ndarray, values: np.ndarray) -> None:
    if array.tobytes() != values.tobytes():
        array[...] = values
