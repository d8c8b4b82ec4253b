"""One example of a batch, in the single form that every rearrangement works on, whatever form the model reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.calling.actions import transformed
from permlab.calling.declarations import BATCH, OTHER, XYZ, Lengths, Mask, Points, Vectors, own_names
from permlab.calling.schema import Field, Schema
from permlab.symmetry import Motion
from permlab.symmetry.orders import with_padding_in_place


@dataclass(frozen=True, eq=False)
class Example:
    """One example. It and its elements keep their names through every change, so outputs are compared by name."""

    name: int
    schema: Schema
    tensors: Mapping[str, Tensor]
    """The example's part of each tensor, on the CPU."""
    slots: Mapping[str, Tensor]
    """For each axis, the name of the element at each position."""
    real: Mapping[str, Tensor]
    """For each axis, which positions hold a real element. The others are padding."""
    by_target: Mapping[str, str] = field(default_factory=dict)
    """The axes of edges that are kept sorted by target, as PyG's sequential aggregations require, with their lists."""
    extras: Mapping[Any, Any] = field(default_factory=dict)
    """What belongs to the example and is never changed."""
    motion: Motion | None = None
    """How the example is turned and shifted when the model gets it. Its outputs are moved back when they are read."""

    @classmethod
    def of(cls, name: int, schema: Schema, tensors: Mapping[str, Tensor], widths: Mapping[str, int] = {}) -> Self:
        """Check one example's tensors against each other. `widths` gives the lengths of axes that no tensor has."""
        widths = _widths(schema, tensors, widths)
        real = {axis: torch.ones(width, dtype=torch.bool) for axis, width in widths.items()}
        for key, described in schema.fields.items():
            if isinstance(described.spec, Mask):
                marks = (tensors[key] != 0) == described.spec.real
                for dim in described.element_dims:
                    real[described.dims[dim]] &= any_beside(marks, dim)
            elif isinstance(described.spec, Lengths):
                width = widths[described.spec.of]
                real[described.spec.of] &= torch.arange(width) < _length(key, tensors[key], width)
            elif described.into:
                _check_index(key, described, tensors[key], widths)
        return cls(name, schema, tensors, {axis: torch.arange(width) for axis, width in widths.items()}, real)

    def width(self, axis: str) -> int:
        """The number of positions along an axis, padding included."""
        return len(self.slots[axis])

    def size(self, axis: str) -> int:
        """The number of real elements along an axis."""
        return int(self.real[axis].sum()) if self.schema.axes[axis].padded else self.width(axis)

    def places(self, axis: str) -> Tensor:
        """The positions of the real elements."""
        return self.real[axis].nonzero()[:, 0]

    def rows(self, key: str, axis: str) -> Tensor:
        """A tensor, with `axis` moved to the front."""
        return self.tensors[key].movedim(self.schema.fields[key].dims.index(axis), 0)

    def with_rows(self, key: str, axis: str, rows: Tensor) -> Self:
        return self.with_tensors({key: rows.movedim(0, self.schema.fields[key].dims.index(axis))})

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> Self:
        return replace(self, tensors={**self.tensors, **tensors})

    def entries(self, key: str) -> Tensor:
        """A tensor as `(count, *features)`, with one row for each element, or for each pair of elements."""
        return _elements_first(self.tensors[key], self.schema.fields[key].element_dims)

    def padded_entries(self, key: str, along: str | None = None) -> Tensor:
        """Which rows of `entries` are padding, along one axis or along any."""
        hidden = self.padding(self.schema.fields[key].dims, along)
        dims = self.schema.fields[key].element_dims
        shape = [length if dim in dims else 1 for dim, length in enumerate(self.tensors[key].shape)]
        return _elements_first(hidden.expand(shape), dims).flatten()

    def with_entries(self, key: str, rows: Tensor) -> Self:
        dims = self.schema.fields[key].element_dims
        front = tuple(range(len(dims)))
        return self.with_tensors({key: rows.reshape(self.tensors[key].movedim(dims, front).shape).movedim(front, dims)})

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """Apply a function, such as a cast, to each tensor."""
        extras = {key: change(value) if isinstance(value, Tensor) else value for key, value in self.extras.items()}
        return replace(self, tensors={key: change(values) for key, values in self.tensors.items()}, extras=extras)

    def moved(self, motion: Motion) -> Self:
        """The example after one more motion. `tensors` stay as they are, so a later cast to float64 loses nothing."""
        return replace(self, motion=motion if self.motion is None else motion @ self.motion)

    def placed(self) -> Self:
        """The example as the model gets it, with its motion applied to its tensors."""
        if self.motion is None:
            return self
        fields = self.schema.fields.items()
        tensors = {key: transformed(self.tensors[key], each.spec, self.motion) for key, each in fields}
        return replace(self, tensors=tensors, motion=None)

    def shape_of(self, key: str) -> tuple[int, ...]:
        """The shape of a tensor in a batch of this example alone, so that it has the axes of its declaration."""
        lengths = iter(self.tensors[key].shape)
        return tuple(1 if name == BATCH else next(lengths) for name in own_names(self.schema.fields[key].spec))

    def coordinate_dims(self, key: str) -> list[int]:
        """The axes of a tensor that are called `xyz`, if it holds points or vectors."""
        spec = self.schema.fields[key].spec
        names = [name for name in own_names(spec) if name != BATCH] if isinstance(spec, Points | Vectors) else []
        return [dim for dim, name in enumerate(names) if name == XYZ]

    def coordinate_entries(self, key: str) -> Tensor:
        """Which entries of a tensor are coordinates, in a shape that broadcasts to the tensor's."""
        dims, described = self.coordinate_dims(key), self.schema.fields[key]
        entries = torch.tensor(bool(dims))
        for dim in dims:
            entries = entries & described.along(dim, torch.arange(self.tensors[key].shape[dim]) < self.schema.dimension)
        return entries

    def coordinates(self, key: str) -> Tensor:
        """The real points or vectors in one tensor, as `(count, d)`."""
        described, values, dim = self.schema.fields[key], self.tensors[key], self.coordinate_dims(key)[-1]
        real = ~self.padding(described.dims).expand(values.shape).select(dim, 0)
        return values.movedim(dim, -1)[real][:, : self.schema.dimension]

    def take(self, axis: str, index: Tensor) -> Self:
        """Keep these positions of an axis, in order. Indices are renumbered, and edges that lose an end are dropped."""
        if axis in self.by_target:
            index = index[self.rows(self.by_target[axis], axis)[index, -1].argsort(stable=True)]
        taken = self._selected(axis, index, self.slots[axis][index], self.real[axis][index])
        kept_edges: dict[str, Tensor] = {}
        for key, described in self.schema.fields.items():
            if axis in described.into and self.width(axis):
                updated, lost = _updated_index(taken, key, axis, index, self.width(axis))
                taken = taken.with_tensors({key: updated})
                if edges := self.schema.edges_of(described):
                    broken = any_beside(lost, described.dims.index(edges)) & taken.real[edges]
                    kept_edges[edges] = ~broken & kept_edges.get(edges, True)
        for edges, kept in kept_edges.items():
            if edges in self.by_target or not kept.all():
                taken = taken.take(edges, kept.nonzero()[:, 0])
        return taken

    def extended(self, axis: str, copied: Tensor, real: bool = True) -> Self:
        """Append copies of the elements at the positions `copied`. They take the lowest names that are free."""
        slots, count = self.slots[axis], len(copied)
        candidates = torch.arange(len(slots) + count)
        names = torch.cat([slots, candidates[~torch.isin(candidates, slots)][:count]])
        index = torch.cat([torch.arange(len(slots)), copied])
        return self._selected(axis, index, names, torch.cat([self.real[axis], self.real[axis][copied] & real]))

    def _selected(self, axis: str, index: Tensor, slots: Tensor, real: Tensor) -> Self:
        tensors = dict(self.tensors)
        for key, described in self.schema.fields.items():
            for dim in described.dims_of(axis):
                tensors[key] = tensors[key].index_select(dim, index)
            if isinstance(described.spec, Lengths) and described.spec.of == axis:
                tensors[key] = torch.full_like(tensors[key], int(real.sum()))
        return replace(self, tensors=tensors, slots={**self.slots, axis: slots}, real={**self.real, axis: real})

    def reordered(self, axis: str, order: Tensor) -> Self:
        """The real elements in another order. Padding stays where it is."""
        if len(order) != self.width(axis):
            order = with_padding_in_place(order, self.places(axis), self.width(axis))
        return self.take(axis, order)

    def shuffled(self, generator: torch.Generator | None) -> Self:
        """The real elements in a drawn order, or with None in a cyclic shift, along every axis that is not ordered."""
        example = self
        for axis in (name for name, each in self.schema.axes.items() if not each.ordered):
            n = example.size(axis)
            order = torch.arange(n).roll(1) if generator is None else torch.randperm(n, generator=generator)
            example = example.reordered(axis, order)
        return example

    def first(self, axis: str, count: int) -> Self:
        """The first real elements, without padding."""
        return self.take(axis, self.places(axis)[:count])

    def narrowed(self, axis: str, width: int) -> Self:
        """At most `width` positions. Padding is dropped first, and then the last elements."""
        return self.take(axis, (~self.real[axis]).argsort(stable=True)[:width].sort().values)

    def limited(self, most: int | None) -> Self:
        """At most that many positions along every axis."""
        example = self
        for axis in sorted(self.schema.axes.values(), key=lambda axis: axis.of_edges):
            if most is not None and axis.resizable and example.width(axis.name) > most:
                example = example.narrowed(axis.name, most)
        return example

    def trimmed(self, *axes: str) -> Self:
        """Without the padding along these axes, or along all if none is named."""
        example = self
        for axis in axes or self.slots:
            if example.size(axis) < example.width(axis):
                example = example.take(axis, example.places(axis))
        return example

    def unsorted(self) -> Self:
        """The same example, whose edges may now take any order."""
        return replace(self, by_target={})

    def with_sorted_lists(self) -> Self:
        """The same example with its edges listed by target and then by source, and with its types by their names."""
        example, schema = self, self.schema
        for key, described in schema.fields.items():
            if edges := schema.unordered_edges_of(described):
                for end in range(example.rows(key, edges).shape[1]):
                    example = example.take(edges, example.rows(key, edges)[:, end].argsort(stable=True))
        for axis in (axis for axis in schema.axes.values() if not (axis.resizable or axis.ordered)):
            example = example.take(axis.name, example.slots[axis.name].argsort())
        return example

    def padding(self, dims: tuple[str, ...], along: str | None = None) -> Tensor:
        """Which entries of a tensor with these axes are padding, in a shape that broadcasts to the tensor's."""
        tensor = Field(" ".join(dims))
        hidden = torch.zeros([1] * len(dims), dtype=torch.bool)
        for dim, axis in enumerate(dims):
            if axis in self.real and along in (None, axis) and self.schema.axes[axis].padded:
                hidden = hidden | tensor.along(dim, ~self.real[axis])
        for key, mask in self.schema.fields.items():  # a mask over two axes can give each row a length of its own
            axes = [mask.dims[dim] for dim in mask.element_dims]
            ragged = len(axes) > 1 and not mask.is_square and along in (None, axes[-1])
            if isinstance(mask.spec, Mask) and ragged and all(dims.count(axis) == 1 for axis in axes):
                marks = any_beside((self.tensors[key] != 0) == mask.spec.real, *mask.element_dims)
                marks = marks.view(*marks.shape, *[1] * (len(dims) - len(axes)))
                hidden = hidden | ~marks.movedim(tuple(range(len(axes))), tuple(map(dims.index, axes)))
        return hidden

    def first_equals(self, axis: str, names: Tensor) -> Tensor:
        """For each name of an element, the first element that equals it, counted by their names. Padding gets -1."""
        slots, real, fields = self.slots[axis], self.real[axis], self.schema.fields.values()
        rows = [real, *(self.rows(key, axis).detach() for key in self.schema.features(axis))]
        if any(axis in field.into or (axis in field.dims and field.is_square) for field in fields):
            rows.append(slots)  # Nodes with equal features may have other neighbours.
        table = torch.cat([each.reshape(len(slots), -1).to(torch.complex128) for each in rows], 1)
        kinds = torch.view_as_real(table).unique(dim=0, return_inverse=True)[1]
        lowest = slots.scatter_reduce(0, kinds, slots, "amin", include_self=False)[kinds]
        counted = torch.searchsorted(slots[real].sort().values, lowest).where(real, -1)
        return counted[positions(names.clamp(min=slots.min()), slots)].where(names >= 0, names)

    def links(self, axis: str) -> Tensor | None:
        """The edges among the elements of an axis as `(2, count)`, however they are stored. None if it is no graph."""
        for key in self.schema.connections(axis):
            described, values = self.schema.fields[key], self.tensors[key]
            if described.is_data:
                return any_beside(values != 0, *described.dims_of(axis)).nonzero().T
            ends = values.movedim(described.dims.index(OTHER), 0).long()
            if len(ends) == 2:
                return ends[:, (ends >= 0).all(0)]
        return None


Examples = tuple[Example, ...]


def positions(names: Tensor, among: Tensor) -> Tensor:
    """Where each of `names` stands in `among`, so that `among[positions(names, among)] == names`."""
    ranked, order = among.sort()
    return order[torch.searchsorted(ranked, names.contiguous())]


def renumbered(index: Tensor, order: Tensor, width: int) -> Tensor:
    """Where an index's elements stand once `order` has selected them from `width` positions, or -1 if it has not."""
    position = order.new_full((width,), -1).index_put((order,), torch.arange(len(order), device=order.device))
    return position[index.long().clamp(0, width - 1)]


def _updated_index(example: Example, key: str, axis: str, index: Tensor, old_width: int) -> tuple[Tensor, Tensor]:
    """One index brought up to date, and the entries whose element is gone."""
    described, old = example.schema.fields[key], example.tensors[key]
    new, pointing = renumbered(old, index, old_width), described.pointing_into(axis) & (old >= 0)
    lost = pointing & (new < 0)
    if len(index) and lost.any():
        # The replacement must be the same element in every order: the row's own, or the one with the lowest name.
        if own := described.dims_of(axis):
            new = new.where(~lost, described.along(own[0], torch.arange(len(index))))
        else:
            new = new.where(~lost, (example.slots[axis] + 2**40 * ~example.real[axis]).argmin())
    return new.to(old.dtype).where(pointing, old), lost


def is_sorted_by_target(ends: Tensor) -> bool:
    """Whether `(..., edges, 2)` pairs of a source and a target are listed as PyG's sequential aggregations require."""
    return ends.shape[-1] == 2 and bool((ends[..., 1].diff() >= 0).all())


def in_front(values: Tensor, dims: tuple[int, ...]) -> Tensor:
    """A tensor with these axes first."""
    front = tuple(range(len(dims)))
    return values if dims == front else values.movedim(dims, front)


def any_beside(flags: Tensor, *dims: int) -> Tensor:
    """For each position along `dims`, whether any flag is set there."""
    return in_front(flags, dims)[..., None].flatten(len(dims)).any(-1)


def _elements_first(values: Tensor, dims: tuple[int, ...]) -> Tensor:
    moved = in_front(values, dims)
    return moved.reshape(moved.shape[: len(dims)].numel(), *moved.shape[len(dims) :])


def _widths(schema: Schema, tensors: Mapping[str, Tensor], known: Mapping[str, int]) -> dict[str, int]:
    found = {axis: (width, "the graph") for axis, width in known.items()}
    for key, described in schema.fields.items():
        for dim in described.element_dims:
            axis, length = described.dims[dim], tensors[key].shape[dim]
            width, source = found.setdefault(axis, (length, key))
            if length != width:
                raise PermlabError(
                    f"the axis {axis} has length {width} in {source} but {length} in {key}; "
                    "give different sets different names, and write _ for an axis of features"
                )
    return {axis: found[axis][0] if axis in found else 1 for axis in schema.axes}


def _length(key: str, values: Tensor, width: int) -> int:
    if values.numel() != 1:
        raise PermlabError(f"{key} holds several lengths for one example; pass a mask in its place, declared by Mask")
    length = values.item()
    if length != int(length) or not 0 <= length <= width:
        raise PermlabError(
            f"{key} holds the length {length:g}, but its axis has {width} positions; "
            f"pass whole numbers from 0 to {width}, or name another axis in Lengths(..., of=)"
        )
    return int(length)


def _check_index(key: str, described: Field, values: Tensor, widths: Mapping[str, int]) -> None:
    if values.is_floating_point() or values.dtype == torch.bool:
        raise PermlabError(f"{key} is declared as an Index but holds {values.dtype} values; pass integers")
    ends = values.shape[described.dims.index(OTHER)] if OTHER in described.dims else 1
    if len(described.into) not in (1, ends):
        raise PermlabError(
            f"{key} has {ends} rows of positions; name one axis in Index(..., into=), or one for each row"
        )
    for axis in described.into:
        if (described.pointing_into(axis) & (values >= widths[axis])).any():
            raise PermlabError(
                f"{key} holds the position {int(values.max())}, but the axis {axis} has {widths[axis]} elements; "
                "name another axis in Index(..., into=), and write -1 for a position that points nowhere"
            )
