"""Running a model so that the pass leaves nothing behind in it, and reads no cache of another input."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin

from permlab._core import PermlabError, temporarily
from permlab._core.checkpoints import has_reentrant_checkpoint, repeat_within, will_run_again
from permlab._core.nested import tensors_in
from permlab._core.private_apis import is_batch_norm, replace_buffers, table_of_buffers
from permlab.calling.outer_state import OuterState, has_users_threads
from permlab.calling.outputs import leaves_of
from permlab.calling.snapshot import Snapshot

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_CONTAINERS = (list, dict, set)
_PARALLEL = ("torch.nn.parallel", "torch.distributed")
"""The attributes of these wrappers keep track of other processes, and so must not be put back."""
_NEED_THEIR_CACHES: WeakSet[nn.Module] = WeakSet()
"""Layers that cannot fill their caches again, as when the constructor has computed a table."""


def function_of(model: Any) -> Any:
    """The model without the `functools.partial` around it."""
    return function_of(model.func) if isinstance(model, partial) else model


def module_of(model: Any) -> nn.Module | None:
    """The module that a model is, or whose method it is."""
    function = function_of(model)
    module = getattr(function, "__self__", function)
    return module if isinstance(module, nn.Module) else None


def is_built_in(model: Any) -> bool:
    """Whether a model is one of permlab's own classes, about which no trial has to find anything out."""
    return type(model).__module__.startswith("permlab.")


class Isolation:
    """Runs passes through one model. After each, every layer has the attributes and the buffers that it had before.

    If the model is a function, its layers are the modules that it calls.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.first_module = module_of(model)
        """The model itself if it is a module, and otherwise the first module that it was seen to call."""
        self._switched: list[nn.Module] = []
        self._is_checkpointed = False

    @property
    def has_switched(self) -> bool:
        """Whether the last pass has put any layer in evaluation mode."""
        return bool(self._switched)

    def run(self, call: Callable[[], Any], evaluating: bool = False) -> Any:
        """The result of `call`, which runs the model. With `evaluating`, only batch norms stay in training mode."""
        emptied: list[nn.Module] = []
        try:
            with self._borrowed_layers(emptied, evaluating):
                result = call()
        except (TypeError, AttributeError, LookupError):
            if not emptied:
                raise
            with self._borrowed_layers(None, evaluating):
                result = call()
            _NEED_THEIR_CACHES.update(emptied)
        # A checkpoint that holds only functions, such as F.dropout, calls no layer that could notice it.
        if self._is_checkpointed or (self._switched and has_reentrant_checkpoint(leaves_of(result))):
            repeat_within(leaves_of(result), partial(_evaluating, self._switched))
        return result

    def _note_checkpoint(self, *_: Any) -> None:
        if not torch.compiler.is_compiling() and not self._is_checkpointed:
            self._is_checkpointed = will_run_again()

    @contextmanager
    def _borrowed_layers(self, emptied: list[nn.Module] | None, evaluating: bool) -> Iterator[None]:
        """The layers whose caches are emptied are added to `emptied`. With None, all caches are kept."""
        thread, saved = threading.get_ident(), _SavedState(self.model)
        self._switched, self._is_checkpointed = [], False

        def borrow(module: nn.Module, inputs: tuple[Any, ...] = ()) -> None:
            if torch.compiler.is_compiling() or threading.get_ident() != thread or module in saved.layers:
                return
            if self.first_module is None:
                self.first_module = module
            if inputs and isinstance(module, LazyModuleMixin):
                module.initialize_parameters(*inputs)
            for layer in module.modules():
                if layer not in saved.layers:
                    saved.add(layer)
                    if emptied is not None and _empty_caches(layer):
                        emptied.append(layer)
                        _require_no_checkpoint(layer)  # A call that has begun does not see the new hook.
                        saved.enter_context(layer.register_forward_pre_hook(_require_no_checkpoint))
                    if evaluating and layer.training and not is_batch_norm(layer):
                        self._switched.append(layer)
                        saved.enter_context(_evaluating([layer]))
                        if not isinstance(layer, torch.jit.ScriptModule):
                            saved.enter_context(layer.register_forward_pre_hook(self._note_checkpoint))
            if self._switched:
                self._note_checkpoint()

        with saved:
            if (module := module_of(self.model)) is not None:
                borrow(module)
            else:
                saved.enter_context(nn.modules.module.register_module_forward_pre_hook(borrow))
            yield


@contextmanager
def _evaluating(layers: list[nn.Module]) -> Iterator[None]:
    """A recurrent layer loses only its dropout, since cuDNN has no backward pass in evaluation mode."""
    with ExitStack() as stack:
        for layer in layers:
            is_recurrent = isinstance(layer, nn.RNNBase)
            stack.enter_context(temporarily(layer, dropout=0.0) if is_recurrent else temporarily(layer, training=False))
        yield


class _SavedState(ExitStack):
    """Gives layers copies of their buffers, and puts their attributes back when it closes."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.layers: set[nn.Module] = set()
        self._attributes = Snapshot()
        self._copies: dict[int, Tensor] = {}
        """A buffer that several layers share gets one copy."""
        code = partial(OuterState, [model], self.layers) if has_users_threads() else lambda: None
        self.callback(self._attributes.restore, code=code)

    def add(self, layer: nn.Module, *_: Any) -> None:
        self.layers.add(layer)
        if isinstance(layer, torch.jit.ScriptModule):  # Its attributes lie outside Python, so only buffers are reached.
            for name, buffer in layer.named_buffers(recurse=False):
                self.callback(setattr, layer, name, buffer)
                setattr(layer, name, self._copy(buffer))
        elif isinstance(layer, LazyModuleMixin) and layer.has_uninitialized_params():
            self.enter_context(layer.register_forward_pre_hook(self.add))  # It must keep what its first call creates.
        elif not type(layer).__module__.startswith(_PARALLEL):
            state = vars(layer)
            self._attributes.tables.add(id(state))
            self._attributes.hold(state)
            if table_of_buffers(layer):
                self.callback(replace_buffers(layer, self._copy))
            else:
                self._attributes.hold(table_of_buffers(layer))
            for value in map(state.get, state.keys() - _OF_EVERY_MODULE):  # Another thread may delete one.
                if type(value) in _CONTAINERS:
                    self._attributes.hold(value)

    def _copy(self, buffer: Tensor) -> Tensor:
        if id(buffer) not in self._copies:
            self._copies[id(buffer)] = buffer.clone()
        return self._copies[id(buffer)]


def _require_no_checkpoint(layer: nn.Module, *_: Any) -> None:
    if not torch.compiler.is_compiling() and will_run_again():
        raise PermlabError(
            f"a {type(layer).__name__} with a cache runs inside torch.utils.checkpoint, which would read that cache "
            "for the shuffled input in the backward pass, and so give a wrong gradient; switch the cache off"
        )


def _empty_caches(layer: nn.Module) -> bool:
    """Empty the attributes that are called a cache and hold tensors, and say whether there were any."""
    state = vars(layer)
    if "cache" not in " ".join(state):  # The usual case, which is quick to see.
        return False
    names = [name for name in state if "cache" in name and tensors_in(state[name])]
    if not names or layer in _NEED_THEIR_CACHES:
        return False
    state.update({name: type(state[name])() if type(state[name]) in _CONTAINERS else None for name in names})
    return True
