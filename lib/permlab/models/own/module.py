"""What a run knows of a user's module, and the network that calls it."""

import copy
import inspect
import pickle
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from operator import attrgetter
from typing import Any, Self

import torch
from torch import Tensor, nn

from permlab._core import MAX_SEED, PermlabError, borrowed_generators
from permlab._core.copying import independent_copy
from permlab._core.layers import frozen_layers, layer_name
from permlab.birkhoff import Birkhoff
from permlab.birkhoff.sites import declared_encoding
from permlab.models.declaration import Architecture
from permlab.models.layers import Shape
from permlab.models.own.attributes import attributes_of
from permlab.models.own.convention import (
    FLOAT_TYPES,
    OUTPUT_KINDS,
    Convention,
    in_module_form,
    padding_for,
    prepared,
    rows_from,
)
from permlab.models.own.shift import Elements, unshifted
from permlab.pooling.terms import stored_orders
from permlab.symmetry import Batch, Graphs, Sets

OWN_MODULE = "your-module"
"""The name of such a model in a run's settings."""
Builder = Callable[[], nn.Module]
"""A function that takes no arguments, and returns a new module."""
_UNSTORED = (("pyg", None), ("pads_left", False), ("padding_value", 0), ("width", 0))
"""Entries that most modules do not need are stored only if they are used. A sweep finds its runs by the stored text."""


@dataclass(frozen=True)
class OwnModule:
    """What a run knows of a user's module. Only `name` and `convention` are stored."""

    name: str
    """The name of the module's class."""
    template: nn.Module | None = field(default=None, compare=False, repr=False)
    """A copy of the module as it was handed over. It is None for a stored run until the user supplies the module."""
    target: str | None = field(default=None, compare=False)
    """The `FILE.py:FUNCTION` that the command line has named, from which another process can build the module."""
    builder: Builder | None = field(default=None, compare=False, repr=False)
    """Gives each seed its own initial weights. Without it, every seed starts from `template`."""
    convention: Convention | None = None
    """How the module is called. It is None until the module has been tried on a task."""

    @classmethod
    def of(cls, module: nn.Module | Builder, target: str | None = None) -> "OwnModule":
        """Take a module, or a function that builds one."""
        if isinstance(module, nn.Module):
            return cls(type(unshifted(module)).__name__, _trainable_copy(module), target)
        with borrowed_generators(MAX_SEED):  # Hardly any run has this seed, so the template differs from its module.
            return replace(cls.of(_built(module), target), builder=module)

    @property
    def architecture(self) -> Architecture:
        return Architecture("Your own module.", self._build, {}, "sets", invariant=False, also=("graphs", "molecules"))

    def new_module(self) -> nn.Module:
        """An untrained module that shares nothing with the user's."""
        if self.template is None:
            raise PermlabError(
                f"this run holds the weights of your own {self.name}, and none of its code; pass "
                f"load_run(folder, module={self.name}(...)), or start the dashboard with the same --model"
            )
        return _trainable_copy(_built(self.builder) if self.builder else self.template)

    def _build(self, shape: Shape) -> nn.Module:
        assert self.convention is not None
        return OwnNetwork(prepared(self.new_module(), self.convention), shape, self.convention)

    def to_json(self) -> dict[str, Any]:
        is_default = self.convention is None or self.convention == Convention()
        entries = {} if is_default else asdict(self.convention)  # type: ignore[arg-type]
        return {"name": self.name} | {key: value for key, value in entries.items() if (key, value) not in _UNSTORED}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], supplied: "OwnModule | None" = None) -> "OwnModule":
        """The module that the user has supplied, if any, with the convention of the stored run."""
        return replace(supplied or cls(str(stored["name"])), convention=Convention.from_json(stored))


def _built(builder: Builder) -> nn.Module:
    name = getattr(builder, "__name__", "the function")
    remedy = "pass an nn.Module, or a function that builds one from no arguments, such as lambda: Net(width=32)"
    try:
        inspect.signature(builder).bind()
    except (TypeError, ValueError) as error:
        raise PermlabError(f"{name} cannot be called without arguments ({error}); {remedy}") from error
    if not isinstance(module := builder(), nn.Module):
        raise PermlabError(f"{name} returned a {type(module).__name__}; {remedy}")
    return module


def _trainable_copy(module: nn.Module) -> nn.Module:
    if isinstance(module, torch.jit.ScriptModule):
        raise PermlabError("train cannot read the forward of a TorchScript module; pass the module that it came from")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise PermlabError("the module has lazy parameters, which its first call creates; call it once, then train")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise PermlabError(f"the {type(module).__name__} has no trainable parameter; unfreeze some")
    try:
        twin = independent_copy(unshifted(module)).to("cpu")
    except (TypeError, RuntimeError, pickle.PickleError) as error:
        raise PermlabError(
            f"train works on a copy, and the {type(module).__name__} cannot be copied ({error}); "
            "remove that attribute, or add permlab.Birkhoff.shuffling() to your own loop"
        ) from error
    twin.zero_grad()
    return twin


class OwnNetwork(nn.Module):
    """Calls a user's module as its convention says, and returns a number or a row of logits for each example."""

    def __init__(self, module: nn.Module, shape: Shape, convention: Convention) -> None:
        super().__init__()
        self.module, self.shape, self.convention, self.output = module, shape, convention, nn.Identity()
        latent = getattr(module, "latent_layer", None)
        self.latent_layer = f"module.{latent}" if latent else "output"
        encoding = declared_encoding(module)
        self.positional_encoding = None if encoding == "input" else f"module.{encoding}"
        self.stored_attributes = tuple(attributes_of(module))
        """The attributes that may be saved with the weights. What a call adds later may hold the user's data."""
        self.loaded_attributes: dict[str, Any] = {}
        """The attributes that were read with the weights."""
        self.example: Batch | None = None
        """A few training examples, on which saving is checked. They are not stored."""
        self._frozen = frozen_layers(module)
        self._typed_weight = _weight_of_type(module, FLOAT_TYPES.get(str(convention.input_type)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        independent_copy(self.module, memo)  # The next lines find this copy in `memo`.
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def train(self, mode: bool = True) -> Self:
        """Set the mode of every layer, except those that the user has frozen."""
        super().train(mode)
        for name in self._frozen:
            self.module.get_submodule(name).training = False
        return self

    @property
    def elements(self) -> Elements:
        if self.convention.pyg is not None:  # Tensors have no offsets, so nothing is subtracted from a PyG batch.
            return Elements("x", 0, self._typed_weight)
        count = 2 if self.shape.edges else 1  # A set is one tensor, and a graph is two.
        padding = padding_for(self.module, self.convention, count, self.convention.dtype)
        first = padding.inputs[0]
        return Elements(first, [each.name for each in padding.parameters].index(first), self._typed_weight)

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
        # The type is read at each call, because the penalty and the diagnoses widen the weights for a while.
        dtype = attrgetter(self._typed_weight)(self.module).dtype.to_real()
        batch: Batch = Graphs(x, *given) if self.shape.edges else Sets(x, *given)
        batch = in_module_form(batch, self.shape, dtype, self.convention.offsets)
        with stored_orders(self.convention.padding is None and not self.training):  # Only a run of 0.1.0 has None.
            rows = rows_from(self.module, batch, self.convention, dtype, self.shape.outputs)
        kind = self.convention.training_outputs if self.training else self.convention.outputs
        scores = OUTPUT_KINDS[kind].to_logits(rows)
        if self.convention.target_offset:
            scores = scores - self.convention.target_offset
        if scores.shape[1] < self.shape.outputs:  # One logit for two classes.
            scores = nn.functional.pad(scores, (1, 0))
        return self.output(scores)


def _weight_of_type(module: nn.Module, dtype: torch.dtype | None) -> str:
    """The name of a weight whose type the inputs must have."""
    weights = module.named_parameters()
    types = {name: each.dtype.to_real() for name, each in weights if each.is_floating_point() or each.is_complex()}
    return next((name for name in types if types[name] == dtype), next(iter(types)))
