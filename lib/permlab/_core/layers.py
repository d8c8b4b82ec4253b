"""Finding a module's layers by name, and changing how the module runs during a `with` block."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from typing import Any

from torch import Tensor, nn

from permlab._core.errors import PermlabError

_LISTED = 30


def layer_name(model: Any, name: str, others: tuple[str, ...] = ()) -> str:
    """Check the name of a layer, or of one of `others`. `latent` stands for the model's `latent_layer`."""
    if not isinstance(model, nn.Module):
        raise PermlabError(f"a {type(model).__name__} has no part named {name!r}; pass the nn.Module itself")
    known = [*others, *(found for found, _ in model.named_modules(remove_duplicate=False) if found)]
    name = getattr(model, "latent_layer", name) if name == "latent" else name
    if name in known:
        return name
    close = get_close_matches(name, known, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    listed = ", ".join(known[:_LISTED]) + (", …" if len(known) > _LISTED else "")
    what = "parameter or layer" if others else "layer"
    raise PermlabError(f"{type(model).__name__} has no {what} named {name!r}{hint}; choose one of: {listed}")


def frozen_layers(module: nn.Module) -> list[str]:
    """The names of the layers that the user keeps in evaluation mode while the rest of the module trains.

    If the whole module is in evaluation mode, they are the parts that have weights, of which none is trained.
    """
    layers = dict(module.named_modules())
    if not module.training:
        parts = [each for each in layers.values() if {weight.requires_grad for weight in each.parameters()} == {False}]
        within = {layer for part in parts for layer in part.modules()}
        layers = {name: layer for name, layer in layers.items() if layer in within}
    return [name for name, layer in layers.items() if not layer.training]


class TrainingMode:
    """Switches a module as if `train` were called before each step and `eval` after it, but only where that matters.

    Between two steps it matters if a layer has changed its mode, or has a `train` method of its own.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module, self.layers, self.modes = module, list(module.modules()), list[bool]()
        foreign = (type(layer) for layer in self.layers if not type(layer).__module__.startswith("permlab."))
        self.has_effects = any(kind.train is not nn.Module.train for kind in foreign)

    def begin_step(self) -> None:
        if self.has_effects or self.modes != [layer.training for layer in self.layers]:
            self.end()
            self.module.train()
            self.modes = [layer.training for layer in self.layers]

    def end(self) -> None:
        """Put the module in evaluation mode, if a step has begun."""
        if self.modes:
            self.module.eval()
            self.modes = []


@contextmanager
def tapped(model: Any, name: str, act: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Pass a layer's output to `act`, which may return a replacement.

    If the output is a tuple, its first entry is used.
    """

    def hook(layer: nn.Module, inputs: Any, output: Any) -> Any:
        changed = act(output[0] if isinstance(output, tuple) else output)
        return (changed, *output[1:]) if changed is not None and isinstance(output, tuple) else changed

    with model.get_submodule(layer_name(model, name)).register_forward_hook(hook):
        yield


class Kept:
    """A layer's output with a copy of it, since a following layer may change that output in place.

    The copy is used only where it is needed, because it changes the order in which gradients are added, and so
    their rounding.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._origin, self.copy = tensor, tensor.grad_fn, tensor.clone()

    @property
    def value(self) -> Tensor:
        """The tensor itself if autograd shows that it is unchanged, and otherwise the copy."""
        return self._tensor if self._origin is not None and self._tensor.grad_fn is self._origin else self.copy


def layer_output(model: Any, name: str, call: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
    """The result of `call`, and the last output of a layer during it."""
    seen: list[Kept] = []
    with tapped(model, name, lambda output: seen.append(Kept(output))):
        outputs = call()
    if not seen:
        raise PermlabError(f"the layer {name!r} never ran; name one that the model's forward calls")
    return outputs, seen[-1].value


@contextmanager
def temporarily(target: object, **values: Any) -> Iterator[None]:
    """Give some attributes of `target` other values, and put the old ones back after the block."""
    with ExitStack() as restore:
        for name, value in values.items():
            restore.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)
        yield
