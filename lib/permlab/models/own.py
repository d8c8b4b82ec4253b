"""A user's own `nn.Module` in the place of a model of the catalogue."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab._core.layers import layer_name
from permlab.birkhoff import Birkhoff
from permlab.birkhoff.sites import declared_encoding
from permlab.models.declaration import Architecture
from permlab.models.layers import Shape
from permlab.symmetry import Batch, Graphs, Sets

OWN_MODULE = "your-module"
"""The name of such a model in a run's settings."""


@dataclass(frozen=True)
class OwnModule:
    """What a run knows of a user's module. Only `name` is stored."""

    name: str
    """The name of the module's class."""
    template: nn.Module | None = field(default=None, compare=False, repr=False)
    """A copy of the module as it was handed over. It is None for a stored run until the user supplies the module."""
    target: str | None = field(default=None, compare=False)
    """The `FILE.py:FUNCTION` that the command line has named, from which another process can build the module."""

    @classmethod
    def of(cls, module: nn.Module, target: str | None = None) -> "OwnModule":
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise PermlabError("the module has lazy parameters, which its first call creates; call it once, then train")
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise PermlabError(f"the {type(module).__name__} has no trainable parameter; unfreeze some")
        try:
            return cls(type(module).__name__, copy.deepcopy(module).to("cpu", torch.float32), target)
        except (TypeError, RuntimeError) as error:
            raise PermlabError(
                f"train works on a copy, and the {type(module).__name__} cannot be copied ({error}); "
                "remove that attribute, or add permlab.Birkhoff.shuffling() to your own loop"
            ) from error

    @property
    def architecture(self) -> Architecture:
        return Architecture("Your own module.", self._build, {}, "sets", invariant=False, also=("graphs", "molecules"))

    def _build(self, shape: Shape) -> nn.Module:
        if self.template is None:
            raise PermlabError(
                f"this run holds the weights of your own {self.name}, and none of its code; pass "
                f"load_run(folder, module={self.name}(...)), or start the dashboard with the same --model"
            )
        return OwnNetwork(copy.deepcopy(self.template), shape)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "OwnModule":
        return cls(str(stored["name"]))


class OwnNetwork(nn.Module):
    """Calls a user's module on inputs in the form in which they were given, and checks what it returns."""

    def __init__(self, module: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.module, self.shape, self.output = module, shape, nn.Identity()
        latent = getattr(module, "latent_layer", None)
        self.latent_layer = f"module.{latent}" if latent else "output"
        encoding = declared_encoding(module)
        self.positional_encoding = None if encoding == "input" else f"module.{encoding}"
        self._takes_mask, self._needs_mask = _mask_parameter(module, after=2 if shape.edges else 1)

    def with_own_names(self, penalty: Birkhoff) -> Birkhoff:
        """A penalty names the parts of the user's module, which lies one level down in this one."""
        tensors = tuple(dict(self.module.named_parameters()) | dict(self.module.named_buffers()))
        on, measure = penalty.on, penalty.measure
        if on not in ("auto", "input"):
            on = f"module.{layer_name(self.module, on, tensors)}"
        if measure != "prediction":
            measure = f"module.{layer_name(self.module, measure)}"
        return replace(penalty, on=on, measure=measure)

    def forward(self, x: Tensor, *rest: Tensor | None) -> Tensor:
        given = [each for each in rest if each is not None]
        batch = self._as_given(Graphs(x, *given) if self.shape.edges else Sets(x, *given))
        try:
            outputs = batch.feed(self.module)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            if isinstance(error, PermlabError):
                raise
            shapes = ", ".join(str(tuple(each.shape)) for each in (*batch.values, batch.mask) if each is not None)
            raise PermlabError(
                f"your {type(self.module).__name__} raised {type(error).__name__} on inputs of shape {shapes} "
                f"({error}); check that it reads this shape"
            ) from error
        return self.output(self._as_rows(outputs, len(x)))

    def _as_given(self, batch: Batch) -> Batch:
        if self.shape.padded_to and batch.mask is not None:
            batch = batch.padded(self.shape.padded_to)
        if not self._takes_mask and not batch.real.all():
            raise PermlabError(
                f"the examples have different sizes, and your {type(self.module).__name__} takes no mask; "
                "add mask as the last parameter of its forward"
            )
        x = batch.x[..., 0] if self.shape.plain_numbers else batch.x
        mask = batch.real if self._needs_mask else batch.mask if self._takes_mask else None
        return type(batch)(x, *batch.values[1:], mask)  # type: ignore[call-arg]

    def _as_rows(self, outputs: Any, count: int) -> Tensor:
        wanted = self.shape.outputs
        if isinstance(outputs, Tensor) and outputs.numel() == count * wanted and (count == 1 or len(outputs) == count):
            return outputs.reshape(count, wanted)
        if isinstance(outputs, Tensor) and wanted == 2 and outputs.numel() == count:  # One logit for two classes.
            return nn.functional.pad(outputs.reshape(count, 1), (1, 0))
        found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        needed = f"a logit for each of {wanted} classes" if wanted > 1 else "one number"
        hint = "; if the targets are quantities, pass targets.float()" if wanted > 1 else ""
        raise PermlabError(
            f"your {type(self.module).__name__} returned {found} for {count} examples; have it return one tensor "
            f"with {needed} for each example{hint}"
        )


def _mask_parameter(module: nn.Module, after: int) -> tuple[bool, bool]:
    """Whether the module's `forward` accepts a mask after that many inputs, and whether it requires one."""
    parameters = list(inspect.signature(module.forward).parameters.values())
    if any(each.kind is each.VAR_POSITIONAL for each in parameters[: after + 1]):
        return True, False
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    if len(positional) <= after:
        return False, False
    return True, positional[after].default is inspect.Parameter.empty
