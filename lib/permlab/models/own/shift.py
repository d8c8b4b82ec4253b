"""Hooks that let a module which was trained without a file's offsets work with the file's own numbers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core.devices import with_float64

_ATTRIBUTE = "permlab_shift"
_THREAD = threading.local()


@dataclass(frozen=True)
class Shift:
    """What the hooks subtract from the elements, and add to the outputs."""

    offsets: tuple[float, ...]
    """One number for each feature, or none."""
    target_offset: float
    parameter: str
    """The name of the parameter of `forward` that gets the elements."""
    place: int
    """The position of that parameter."""
    typed_weight: str
    """The name of a weight whose type the elements must have."""


def shift_of(module: nn.Module) -> Shift | None:
    return vars(module).get(_ATTRIBUTE)


def set_shift(module: nn.Module, shift: Shift | None) -> None:
    """Replace the module's shift. A module that never had one gets no hooks for None."""
    if _ATTRIBUTE not in vars(module):
        if shift is None:
            return
        module.register_forward_pre_hook(_subtract_offsets, prepend=True, with_kwargs=True)
        module.register_forward_hook(_add_target_offset)
    vars(module)[_ATTRIBUTE] = shift


@contextmanager
def unshifted(module: nn.Module) -> Iterator[None]:
    """In this block and this thread, the module's hooks do nothing. A task has already subtracted its offsets."""
    before, _THREAD.unshifted = getattr(_THREAD, "unshifted", None), module
    try:
        yield
    finally:
        _THREAD.unshifted = before


def _active_shift(module: nn.Module) -> Shift | None:
    return None if getattr(_THREAD, "unshifted", None) is module else getattr(module, _ATTRIBUTE)


def _subtract_offsets(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    shift = _active_shift(module)
    if shift is None or not shift.offsets:
        return None

    def centred(x: Tensor) -> Tensor:
        wide = _in_float64(x)
        is_real = (wide != 0).any(-1, keepdim=True)  # An element of zeros is padding, and stays as in training.
        dtype = attrgetter(shift.typed_weight)(module).dtype.to_real()
        return (wide - wide.new_tensor(shift.offsets) * is_real).to(dtype).to(x.device)

    args = tuple(centred(each) if place == shift.place else each for place, each in enumerate(args))
    return args, {name: centred(each) if name == shift.parameter else each for name, each in kwargs.items()}


def _add_target_offset(module: nn.Module, args: tuple[Any, ...], outputs: Tensor) -> Tensor:
    shift = _active_shift(module)
    return _in_float64(outputs) + shift.target_offset if shift and shift.target_offset else outputs


def _in_float64(values: Tensor) -> Tensor:
    return values.to(with_float64(values.device)).to(torch.float64)
