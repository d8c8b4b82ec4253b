"""What all the examples of a batch have in common: their tensors, and the axes that those share."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.calling.declarations import BATCH, OTHER, Geometric, Index, Lengths, Mask, Spec, is_data, names_of


@dataclass(frozen=True)
class Axis:
    """An axis that runs over elements."""

    name: str
    noun: str = "element"
    """What messages call one of its elements."""
    of_edges: bool = False
    """Whether its elements connect those of another axis, as edges and faces do."""
    ordered: bool = False
    padded: bool = False
    shared: bool = False
    """Whether a tensor that serves the whole batch has this axis."""
    resizable: bool = True
    unmasked: bool = False
    """Whether only its values mark the padding. They must then not be changed."""


@dataclass(frozen=True)
class Field:
    """One tensor of the inputs."""

    spec: Spec
    shared: bool = False
    """Whether one tensor serves the whole batch."""

    @cached_property
    def dims(self) -> tuple[str, ...]:
        """The axes of one example's part of the tensor."""
        return tuple(name for name in names_of(self.spec) if name != BATCH)

    @cached_property
    def element_dims(self) -> tuple[int, ...]:
        return tuple(dim for dim, name in enumerate(self.dims) if name != OTHER)

    @cached_property
    def into(self) -> tuple[str, ...]:
        """The axes to which an index points."""
        return names_of(self.spec.into) if isinstance(self.spec, Index) else ()

    @property
    def is_data(self) -> bool:
        return is_data(self.spec)

    @property
    def is_square(self) -> bool:
        """Whether it has one axis twice, as an adjacency matrix has."""
        return len({self.dims[dim] for dim in self.element_dims}) < len(self.element_dims)

    def dims_of(self, axis: str) -> list[int]:
        return [dim for dim, name in enumerate(self.dims) if name == axis]

    def along(self, dim: int, values: Tensor) -> Tensor:
        """A vector, shaped so that it broadcasts along one axis of the tensor."""
        return values.view([len(values) if each == dim else 1 for each in range(len(self.dims))])

    def pointing_into(self, axis: str) -> Tensor:
        """Which entries of an index point into `axis`. Of a bipartite list of edges, those are one end's."""
        ends = torch.tensor([name == axis for name in self.into])
        return ends[0] if len(ends) == 1 else self.along(self.dims.index(OTHER), ends)


@dataclass(frozen=True)
class Schema:
    fields: Mapping[str, Field]
    axes: Mapping[str, Axis]
    dimension: int = 3
    """How many entries along an axis `xyz` are coordinates."""

    @classmethod
    def of(
        cls,
        specs: Mapping[str, Spec],
        ordered: bool | Collection[str] = (),
        *,
        packed: Collection[str] = (),
        more: Iterable[Axis] = (),
    ) -> Self:
        """The schema that some declarations describe.

        Args:
            specs: The declaration of each tensor.
            ordered: The axes whose order is meant to matter, or True for all.
            packed: The axes along which the examples follow each other.
            more: Axes that no tensor may name, such as the nodes of a graph without features.
        """
        batched = bool(packed) or any(BATCH in names_of(spec) for spec in specs.values())
        fields = {
            key: Field(spec, shared=batched and not {BATCH, *packed} & set(names_of(spec)))
            for key, spec in specs.items()
        }
        axes = {axis.name: axis for axis in more}
        for field in fields.values():
            axes |= {name: Axis(name) for name in field.dims if name != OTHER and name not in axes}
        for key, field in fields.items():
            _require_axes(f"{key} refers to", [field.spec.of] if isinstance(field.spec, Lengths) else field.into, axes)
        _require_axes("ordered names", () if isinstance(ordered, bool) else ordered, axes)
        in_order = axes if ordered is True else ordered or ()
        axes = {name: _described(axis, list(fields.values()), name in in_order) for name, axis in axes.items()}
        # Inputs without elements, such as images, count as examples of one element, so that the batch can be probed.
        return cls(fields, axes or {"example": Axis("example", ordered=True, resizable=False)})

    @cached_property
    def main(self) -> str:
        """The axis by which an example is described: the first that holds its own elements."""
        return min(self.axes.values(), key=lambda axis: (not axis.resizable, axis.of_edges, axis.shared)).name

    @property
    def sequences(self) -> list[str]:
        """The axes of elements whose order is meant to matter."""
        return [axis.name for axis in self.axes.values() if axis.ordered and axis.resizable]

    @property
    def shares_geometry(self) -> bool:
        """Whether a tensor that turns serves the whole batch, so that the examples cannot have different poses."""
        return any(field.shared and isinstance(field.spec, Geometric) for field in self.fields.values())

    def features(self, axis: str) -> list[str]:
        """The tensors of data that have one row for each element of `axis`."""
        fields = self.fields.items()
        return [key for key, field in fields if field.is_data and axis in field.dims and not field.is_square]

    def edges_of(self, field: Field) -> str | None:
        """The axis of edges that an index lists, if it lists any."""
        own = [field.dims[dim] for dim in field.element_dims]
        return own[0] if len(own) == 1 and own[0] not in field.into and self.axes[own[0]].of_edges else None

    def unordered_edges_of(self, field: Field) -> str | None:
        """The same, but only for a matrix that holds the ends of each edge, and only if the edges may be reordered."""
        edges = self.edges_of(field) if len(field.dims) == 2 else None
        return None if edges is None or self.axes[edges].ordered else edges

    def connections(self, axis: str) -> list[str]:
        """The adjacency matrices and lists of edges that connect the elements of `axis` with each other."""
        return [
            key
            for key, field in self.fields.items()
            if (field.is_data and field.dims.count(axis) == 2)
            or (set(field.into) == {axis} and self.edges_of(field) and len(field.dims) == 2)
        ]

    def require_set(self) -> None:
        """Raise an error unless some axis may be reordered."""
        if all(axis.ordered for axis in self.axes.values()):
            raise PermlabError(
                "no axis of the inputs may be reordered; pass ordered=False to reorder a sequence such as tokens, "
                "or name a set in axes and leave it out of ordered"
            )


def _require_axes(subject: str, names: Iterable[str], axes: Collection[str]) -> None:
    for name in names:
        if name not in axes:
            known = ", ".join(axes) or "none, so name one in axes"
            raise PermlabError(f"{subject} the axis {name!r}, which no input has; the axes of elements are {known}")


def _described(axis: Axis, fields: list[Field], ordered: bool) -> Axis:
    """An axis, with what the tensors that use it say about it."""
    own = [field for field in fields if axis.name in field.dims]
    indices = [field for field in own if field.into and axis.name not in field.into]
    of_edges = len(indices) > 1 or any(OTHER in field.dims and len(field.element_dims) == 1 for field in indices)
    of_nodes = any(axis.name in each.into or (each.is_data and each.dims.count(axis.name) == 2) for each in fields)
    counted = any(isinstance(field.spec, Lengths) and field.spec.of == axis.name for field in fields)
    return replace(
        axis,
        noun="edge" if of_edges else "node" if of_nodes and axis.noun == "element" else axis.noun,
        of_edges=axis.of_edges or of_edges,
        ordered=ordered,
        padded=counted or any(isinstance(field.spec, Mask) for field in own),
        shared=any(field.shared for field in own),
    )
