"""The one interface behind every kind of input."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from permlab._core import PermlabError, plural
from permlab.calling.arrays import Arguments, Conversion
from permlab.calling.declarations import Spec, written
from permlab.calling.example import Example, Examples, is_sorted_by_target
from permlab.calling.schema import Schema
from permlab.symmetry import Group

ASSUMPTIONS = ("data", "padding", "documents")
MAX_EXAMPLES = 4096
MAX_SPARSE_ENTRIES = 4096**2


@dataclass(frozen=True)
class Options:
    """What the user has said about the inputs."""

    axes: Any = None
    ordered: bool | tuple[str, ...] = ()
    """The axes whose order is meant to matter. False is none. With `()`, the names of the inputs decide."""
    names: tuple[str, ...] = ()
    """The names of the model's positional parameters."""
    device: torch.device | None = None
    """Where the model's weights are, if that is known."""
    find_padding: bool = True
    """Whether a run of one value may be taken for padding."""
    model: Any = None
    group: Group | None = None
    assume: str | None = None
    """As for `audit`."""
    row: int | None = 0
    """Which of the rows with several documents is taken apart. With None, each whole row is an example."""


@dataclass(frozen=True, eq=False)
class Alternative:
    """Another reading of the same inputs, under which a model may show a fault that the first reading hides."""

    what: str
    """What it covers or, with `assume`, what suggests it."""
    read: Callable[[], "Structure"]
    assume: str = ""
    """If it is only possible, the value of `assume` that chooses it."""
    ids: Sequence[str] = ()
    """The tensors that mark documents in this reading. It is wrong if the model reads their values as features."""


class Structure(ABC):
    """A user's inputs, taken apart into examples that can be rearranged and then joined again in the user's form.

    A subclass handles one kind of input, and is in use as soon as it is defined. Its constructor takes the inputs and
    the `Options`, and calls this one.

    Args:
        examples: The examples of the batch. Empty ones are left out.
        declared: The value of `axes` that says how the inputs were read.
        device: Where the model expects its inputs.
    """

    kinds: ClassVar[list[type["Structure"]]] = []

    batched = True
    """Whether the model takes several examples in one call."""
    packed = False
    """Whether the examples follow each other along their axes, so that they need not have one size."""
    has_lists = False
    """Whether an input is a list with an entry for each example. An output may then be such a list too."""
    in_one_row = False
    """Whether the examples are documents that the user has packed into one row of a batch."""
    signature = "inputs"
    """The arguments of the call, for messages."""
    warnings: Sequence[str] = ()
    """What may hide a fault in how the inputs were read."""
    notes: Sequence[str] = ()
    """What else the user should know about that."""
    alternatives: Sequence[Alternative] = ()
    unplaced: Sequence[Any] = ()
    """The keys of `Example.extras` that seem to depend on the elements in an unknown way."""
    is_pinned = False
    group: Group | None = None
    """The rotations, reflections and translations that act on the inputs."""
    told: Collection[str] = ()
    """The tensors of which the user has said whether they turn."""
    other_geometries: Sequence[Mapping[str, Spec]] = ()
    """Other declarations of the tensors that may turn. `Subject.outputs` tries them, and keeps one."""

    def __init_subclass__(cls) -> None:
        Structure.kinds.insert(0, cls)

    def __init__(self, examples: Sequence[Example], declared: Any, device: torch.device) -> None:
        if not (filled := tuple(filter(_has_elements, examples))):
            raise PermlabError("the inputs hold no element; pass at least one set or graph that is not empty")
        self.examples: Examples = _with_sorted_edges(filled)
        self.declared, self.device = declared, device

    @classmethod
    @abstractmethod
    def accepts(cls, inputs: Any) -> bool:
        """Whether the inputs are of this kind."""

    @abstractmethod
    def join(self, examples: Examples) -> Any:
        """Inputs of the user's form. The tensors are new, so a model may safely write into them."""

    @classmethod
    def arguments(cls, inputs: Any, model: Any = None) -> Arguments:
        """The positional and the keyword arguments with which the model is called on inputs of this kind."""
        return (inputs,), {}

    def inputs_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The inverse of `arguments`."""
        return args[0]

    def in_own_types(self, examples: Examples, conversion: Conversion) -> Any:
        """Inputs of the user's form, in the array library that the model is written for."""
        return self.join(examples)

    def named_tensors(self, examples: Examples) -> dict[str, Tensor]:
        """The tensors of the joined examples, for a stored report."""
        return {key: torch.cat([each.tensors[key].flatten() for each in examples]) for key in self.schema.fields}

    def other_readings(self, axis: str) -> Iterator["Structure"]:
        """The same inputs with other axes, for when the guess may have been wrong."""
        return iter(())

    @property
    def schema(self) -> Schema:
        return self.examples[0].schema

    def real(self, axis: str, count: int) -> Tensor:
        """Which positions of a padded batch of `count` examples are real. An example that was left out has none."""
        real = torch.zeros(count, self.examples[0].width(axis), dtype=torch.bool)
        real[[each.name for each in self.examples]] = torch.stack([each.real[axis] for each in self.examples])
        return real

    def with_examples(self, examples: Iterable[Example]) -> Self:
        """The same form of input, around other examples."""
        other = copy.copy(self)
        other.examples = tuple(examples)
        return other

    def _with_schema(self, **changes: Any) -> Self:
        schema = replace(self.schema, **changes)
        return self.with_examples(replace(example, schema=schema) for example in self.examples)

    def redeclared(self, specs: Mapping[str, Spec]) -> Self:
        """The same inputs, in which these tensors turn in another way. Their axes stay as they are."""
        fields = {key: replace(field, spec=specs.get(key, field.spec)) for key, field in self.schema.fields.items()}
        other = self._with_schema(fields=fields, dimension=self.group.dimension if self.group else 3)
        other.declared = self.declared_with({key: field.spec for key, field in fields.items()})
        return other

    def declared_with(self, specs: Mapping[str, Spec]) -> Any:
        """`declared`, with these declarations. A kind that defines this also joins each example as it is `placed`."""
        raise PermlabError("inputs of this kind cannot be turned; pass their tensors as a tuple, or leave out group")

    def pinned(self) -> Self:
        """The same inputs, in which no element may be moved, added or removed."""
        axes = {name: replace(axis, ordered=True, resizable=False) for name, axis in self.schema.axes.items()}
        other = self._with_schema(axes=axes)
        other.is_pinned = True
        return other

    def can_join(self, examples: Examples) -> bool:
        if len(examples) == 1 or not self.batched:
            return len(examples) == 1
        return self.packed or all(len({each.width(axis) for each in examples}) == 1 for axis in self.schema.axes)

    @property
    def noun(self) -> str:
        """What messages call one example."""
        axes = [axis for axis in self.schema.axes.values() if axis.resizable]
        if self.in_one_row and self.schema.sequences:
            return "document"
        if any(axis.noun == "node" for axis in axes):
            return "graph"
        if len(axes) != 1 or axes[0].shared:
            return "example"
        return "sequence" if axes[0].ordered else "set"

    @property
    def description(self) -> str:
        """The inputs in words, as in `3 sets of 2 to 5 elements, with a mask`."""
        axes = [axis for axis in self.schema.axes.values() if axis.resizable and not axis.of_edges]
        parts = []
        for axis in axes:
            sizes = sorted({example.size(axis.name) for example in self.examples})
            span = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
            parts.append(f"{span} {axis.noun}s" + (f" along {axis.name}" if len(axes) > 1 else ""))
        text = plural(len(self.examples), self.noun) + (f" of {' and '.join(parts)}" if parts else "")
        if any(axis.unmasked for axis in self.schema.axes.values()):
            return f"{text}, padded without a mask"
        return f"{text}, with a mask" if any(axis.padded for axis in axes) else text

    @property
    def reading(self) -> str:
        """How the inputs were read, as arguments that the user can paste."""
        ordered = self.schema.sequences
        text = f"axes={written(self.declared)}" + (f", ordered={written(' '.join(ordered))}" if ordered else "")
        return f"group={written(self.group.name)}, {text}" if self.group else text


def require_few(count: int) -> None:
    if count > MAX_EXAMPLES:
        raise PermlabError(f"{count:,} examples exceed the limit of {MAX_EXAMPLES:,}; one small batch is enough")


def as_dense(values: Tensor, what: str) -> Tensor:
    """A dense tensor on the CPU. A sparse one is rearranged in this form, and made sparse again for the model."""
    if values.is_nested:
        raise PermlabError(f"{what} is a nested tensor; pass it padded, with a mask, and nest it inside the model")
    if values.layout != torch.strided and values.numel() > MAX_SPARSE_ENTRIES:
        raise PermlabError(
            f"{what} is sparse with shape {tuple(values.shape)}, above the limit of {MAX_SPARSE_ENTRIES:,} entries; "
            "pass a smaller graph, or a list of edges"
        )
    return (values if values.layout == torch.strided else values.to_dense()).cpu()


def in_layout(values: Tensor, layout: torch.layout) -> Tensor:
    return values if layout == torch.strided else values.to_sparse(layout=layout)


def refuse_foreign_sparse(value: Any, what: str) -> None:
    if type(value).__module__.startswith(("torch_sparse", "scipy.sparse")):
        raise PermlabError(
            f"{what} is a {type(value).__name__}, which cannot be reordered here; pass a sparse tensor of torch, "
            "or a list of edges, and convert it inside the model"
        )


def _has_elements(example: Example) -> bool:
    axes = [axis for axis in example.schema.axes.values() if axis.resizable]
    return any(example.size(axis.name) for axis in axes) if axes else bool(example.tensors)


def _with_sorted_edges(examples: Examples) -> Examples:
    """Note which lists of edges came sorted by target in every example."""
    schema, by_target = examples[0].schema, {}
    for key, field in schema.fields.items():
        if (edges := schema.unordered_edges_of(field)) and not schema.axes[edges].padded:
            lists = (example.rows(key, edges) for example in examples)
            if all(map(is_sorted_by_target, lists)):
                by_target[edges] = key
    return tuple(replace(example, by_target=by_target) for example in examples)
