"""Letting the audit change a model for a while, and then restoring it exactly.

Copying the model would not work: a function cannot be made to call the copy, and many modules do not support
`deepcopy`. So each tensor is pointed at a working copy of its data, and every attribute is saved and later restored.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators, private_apis, seed_generators
from permlab.calling.discovery import find_modules
from permlab.calling.padding_trials import unusual_calls
from permlab.calling.snapshot import Snapshot


@dataclass(frozen=True)
class Layer:
    name: str
    """The layer's name in `named_modules()` of the outermost module that holds it."""
    owner: str
    """The name by which the user's code knows that outermost module."""
    type: str


def can_point_elsewhere(tensor: Tensor) -> bool:
    """The others are widened by each operation that reads them."""
    ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return ordinary and not (tensor.is_quantized or tensor.is_inference() or tensor.is_meta)


def _same(values: Tensor, source: Tensor) -> bool:
    """Whether a tensor, perhaps in another precision, still has the values of its source."""
    source = source.to(values.dtype)
    return values.equal(source) or (values.shape == source.shape and values.allclose(source, 0, 0, equal_nan=True))


def _has_custom_train(module: nn.Module) -> bool:
    """Such a `train()` may write to the weights, as that of LoRA does."""
    return any(type(each).train is not nn.Module.train for each in module.modules())


class Sandbox:
    """The modules of a model, in evaluation mode.

    Args:
        copies: Whether the modules work on copies of their tensors, which `load` can widen to float64. Otherwise they
            keep their own, so that other threads may use them too, and only the buffers have backups.
    """

    def __init__(self, copies: bool) -> None:
        self._copies, self._backups = copies, dict[Tensor, Tensor]()
        self.layers: dict[nn.Module, Layer] = {}
        self._handed_over = self._ready = Snapshot()
        """They are one snapshot until the mode of a module is switched."""
        self._originals: dict[Tensor, Tensor] = {}
        self._sources: dict[Tensor, Tensor] = {}
        self._wide, self._nudge, self._is_loaded = False, 0.0, False
        self._adopted: list[Any] = []
        self._outermost: list[nn.Module] = []
        self._in_training: list[nn.Module] = []
        """The modules that `adopt` has put in evaluation mode."""
        self._frozen: list[nn.Module] = []
        """The modules that the user keeps in evaluation mode while the rest of the model trains."""

    @property
    def weights(self) -> list[Tensor]:
        """The floating-point parameters, as they were handed over."""
        pairs = self._sources.items()
        return [data for tensor, data in pairs if isinstance(tensor, nn.Parameter) and data.is_floating_point()]

    @property
    def constants(self) -> dict[Tensor, Tensor]:
        """The floating-point tensors that are not trained, each with its values as they were handed over."""
        pairs = self._sources.items()
        return {
            tensor: data
            for tensor, data in pairs
            if data.is_floating_point() and data.numel() and not tensor.requires_grad
        }

    @property
    def trainable(self) -> list[Tensor]:
        return [tensor for tensor in self._sources if isinstance(tensor, nn.Parameter) and tensor.requires_grad]

    def seed(self, seed: int) -> None:
        """Seed the global random generators, and those that the model holds."""
        seed_generators(seed)
        for seeder in self._handed_over.seeders:
            seeder(seed)

    def source(self, tensor: Tensor) -> Tensor | None:
        """What a working copy is made from."""
        return self._sources.get(tensor)

    def adopt(self, value: Any, owner: str, evaluate: bool = True) -> None:
        modules = dict(value.named_modules()) if isinstance(value, nn.Module) else {}
        switches = evaluate and any(module.training for module in modules.values())
        if switches and self._ready is self._handed_over:
            self._ready = self._ready.copy()
        known = len(self._handed_over.tensors)
        self._handed_over.remember(value)
        tensors = self._handed_over.tensors[known:]
        if any(map(nn.parameter.is_lazy, tensors)):
            raise PermlabError("the model has lazy parameters, which its first call creates; call it once first")
        for name, module in modules.items():
            self.layers.setdefault(module, Layer(name, owner, type(module).__name__))
        if self._copies or (switches and _has_custom_train(value)):
            tensors = list(filter(can_point_elsewhere, tensors))
            self._originals |= {tensor: tensor.data for tensor in tensors}
            self._sources |= {tensor: tensor.data for tensor in tensors}
            if self._is_loaded or (switches and _has_custom_train(value)):  # Otherwise `load` makes the first copies.
                self._copy(tensors)
        else:
            buffers = (each for each in tensors if type(each) is Tensor)
            self._backups |= {each: each.data.clone() for each in filter(can_point_elsewhere, buffers)}
        if modules and evaluate:
            self._outermost.append(value)
            self._frozen += [module for module in modules.values() if value.training and not module.training]
        if switches:
            in_training = [module for module in modules.values() if module.training]
            self._sources |= self._switched(value, training=False)
            self._in_training += [module for module in in_training if not module.training]
        self._adopted.append(value)
        self._ready.remember(value)

    def take_again(self) -> bool:
        """Borrow the modules once more after `hand_back`, and say whether that was possible.

        It is, if only the values of their tensors have changed since. That is much quicker than a new sandbox.
        """
        is_plain = not (self._copies or self._originals or self._handed_over.has_generators)
        if not is_plain or not self._handed_over.is_current or any(map(_has_custom_train, self._outermost)):
            return False
        self._backups = {each: each.data.clone() for each in self._backups}
        self._set_flags(training=False)
        return True

    def _set_flags(self, training: bool) -> None:
        for state in map(vars, self._in_training):
            if "training" in state:  # That of a TorchScript module lies outside Python.
                state["training"] = training

    def _switched(self, module: nn.Module, training: bool) -> dict[Tensor, Tensor]:
        """Set a module's mode, and return the new values of the tensors to which that has written."""
        with suppress(NotImplementedError):  # A module of `torch.export` has only the mode that it was exported in.
            module.train(training)
        written = self._written(self._sources) if _has_custom_train(module) else []
        return {tensor: tensor.data.to(self._sources[tensor].dtype, copy=True) for tensor in written}

    def _written(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        return [each for each in tensors if not _same(each.data, self._sources[each])]

    def load(self, wide: bool, nudge: float = 0.0) -> None:
        """Make new working copies. They are in float64 if `wide`, and the parameters are multiplied by 1 + `nudge`."""
        if not self._is_loaded or (wide, nudge) != (self._wide, self._nudge):
            self._wide, self._nudge, self._is_loaded = wide, nudge, True
            self._copy(list(self._sources))

    @contextmanager
    def replacing(self, values: dict[Tensor, Tensor]) -> Iterator[None]:
        """Let other values stand in for some of the model's tensors."""
        own = {tensor: self._sources[tensor] for tensor in values}
        try:
            self._sources |= values
            self._copy(list(values))
            yield
        finally:
            self._sources |= own
            self._copy(list(own))

    @contextmanager
    def training(self) -> Iterator[None]:
        """Put the modules in training mode. `reset` then returns to that state."""
        self.load(self._wide)
        self.reset()
        evaluating, written = self._ready, dict[Tensor, Tensor]()
        try:
            for module in self._outermost:
                written |= self._switched(module, training=True)
            for module in self._frozen:
                module.training = False
            self._ready = Snapshot()
            for value in self._adopted:
                self._ready.remember(value)
            with self.replacing(written):
                yield
        finally:
            self._ready = evaluating
            self.reset()

    def reset(self) -> bool:
        """Undo what calls have done to attributes and buffers, and say whether they had done anything."""
        written = self._written(tensor for tensor in self._sources if not isinstance(tensor, nn.Parameter))
        self._copy(written)
        return any([self._restore_backups(), self._ready.restore(), written])

    def _restore_backups(self) -> bool:
        changed = {tensor: data for tensor, data in self._backups.items() if not _same(tensor.data, data)}
        for tensor, data in changed.items():
            tensor.data = tensor.data.copy_(data) if tensor.shape == data.shape else data.clone()
        return bool(changed)

    def hand_back(self) -> None:
        for tensor, data in self._originals.items():
            tensor.data = data
        self._restore_backups()
        self._set_flags(training=True)  # Usually nothing else is left to restore.
        self._handed_over.restore(generators=True)

    def _copy(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            source = self._sources[tensor]
            dtype = torch.float64 if self._wide and source.is_floating_point() else source.dtype
            is_copy = tensor.data_ptr() not in (source.data_ptr(), self._originals[tensor].data_ptr())
            if is_copy and isinstance(tensor, nn.Parameter) and (tensor.dtype, tensor.shape) == (dtype, source.shape):
                tensor.data.copy_(source)  # That is several times as fast as new memory.
            else:
                tensor.data = source.to(dtype, copy=True)
            if self._nudge and isinstance(tensor, nn.Parameter) and tensor.is_floating_point():
                tensor.data.mul_(1 + self._nudge)

    @contextmanager
    def adopting(self) -> Iterator[None]:
        """Add the modules that are found only when the model is called.

        An unregistered module that runs inside another keeps its mode, since the user's `eval()` would not reach it
        either.
        """
        thread = threading.get_ident()
        running: list[nn.Module] = []

        def enter(module: nn.Module, _: Any) -> None:
            if threading.get_ident() == thread:
                if module not in self.layers:
                    known = set(self.layers)
                    with private_apis.without_function_modes():
                        self.adopt(module, type(module).__name__, evaluate=not running)
                    if running:  # It has no name of its own, so its faults are reported under its caller.
                        self.layers |= dict.fromkeys(set(self.layers) - known, self.layers[running[-1]])
                running.append(module)

        def leave(*_: Any) -> None:
            if threading.get_ident() == thread and running:
                running.pop()

        hooks = nn.modules.module
        with hooks.register_module_forward_pre_hook(enter), hooks.register_module_forward_hook(leave, always_call=True):
            yield


@contextmanager
def lent(model: Any, seed: int, copies: bool = False, earlier: Sandbox | None = None) -> Iterator[Sandbox]:
    """An `earlier` sandbox of the same module is used again if that is possible."""
    with borrowed_generators(seed), unusual_calls(), ExitStack() as stack:
        if earlier and isinstance(model, nn.Module) and not copies and earlier.take_again():
            stack.callback(earlier.hand_back)
            yield earlier
            return
        sandbox = Sandbox(copies)
        stack.callback(sandbox.hand_back)
        for module, owner in find_modules(model).items():
            sandbox.adopt(module, owner)
        if not isinstance(model, nn.Module):
            sandbox.adopt(getattr(model, "__self__", model), "model")
        yield sandbox
