"""The rearrangements that a diagnosis tries: orders of an example, or weighted means of orders."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor

from permlab._core import PermlabError, one_of
from permlab.calling import Example, Structure
from permlab.symmetry.batches import Batch, real_first
from permlab.symmetry.orders import all_orders

every_order = lru_cache(maxsize=8)(all_orders)
"""`all_orders`, kept for the next diagnosis. The result must not be changed."""


@dataclass(frozen=True, eq=False)
class Moves:
    """Some rearrangements, each of one example. All those examples have the same number of real elements."""

    rows: Tensor
    """`(m,)`: the example that each one acts on."""
    values: Tensor
    """`(m, n)` orders or, with `positions`, `(m, k, k)` doubly stochastic matrices."""
    positions: Tensor | None = None
    """The k positions on which the matrices act."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | Tensor) -> Self:
        return replace(self, rows=self.rows[index], values=self.values[index])

    def undone(self) -> Self:
        """Moves of the same kind that leave each example as it was given."""
        n = self.values.shape[1]
        identity = torch.arange(n) if self.positions is None else torch.eye(n, dtype=self.values.dtype)
        return replace(self, values=identity.expand_as(self.values))

    def on_batch(self, batch: Batch, trimmed: bool) -> Batch:
        """A dense batch with one example for each move. Padding that is not `trimmed` stays where it is."""
        if batch.mask is None and self.positions is None:
            return batch.select(self.rows, self.values)
        if batch.mask is None:
            places = torch.arange(batch.n).expand(len(self), -1)
        else:
            real = batch.mask[self.rows].cpu()
            places = real_first(real)[:, : int(real[0].sum())]
        picks = places.gather(1, self.values) if self.positions is None else places
        if not trimmed:
            picks = torch.arange(batch.n).expand(len(self), -1).scatter(1, places, picks)
        if self.positions is None:
            return batch.select(self.rows, picks)
        example = batch.select(self.rows[:1], picks[:1])
        matrices = _embedded(self.values, self.positions if trimmed else places[0, self.positions], example.n)
        return example.with_values(*map(_as_quantities, example.values)).mix(matrices)

    def on_example(self, example: Example, axis: str) -> Example:
        """The example after the first move."""
        if self.positions is None:
            return example.reordered(axis, self.values[0])
        (matrix,) = _embedded(self.values[:1], example.places(axis)[self.positions], example.width(axis))
        mixed = dict(example.tensors)
        for key, field in example.schema.fields.items():
            for dim in field.dims_of(axis) if field.is_data else ():
                values = _as_quantities(mixed[key]).movedim(dim, -1)
                mixed[key] = (values @ matrix.to(values.dtype).T).movedim(-1, dim)
        return example.with_tensors(mixed)


def axis_to_reorder(structure: Structure, axis: str | None) -> str:
    """Check the argument `axis` of a diagnosis. By default it is the first axis that holds a set."""
    axes = structure.schema.axes.values()
    names = [each.name for each in sorted(axes, key=lambda each: each.of_edges) if not each.ordered]
    if not names:
        raise PermlabError("no axis of the inputs may be reordered; name one in axes, and leave it out of ordered")
    return names[0] if axis is None else one_of("axis", axis, names)


def _embedded(matrices: Tensor, positions: Tensor, n: int) -> Tensor:
    """`(m, n, n)` matrices that act as `matrices` on `positions` and leave all others alone."""
    whole = torch.eye(n, dtype=matrices.dtype).repeat(len(matrices), 1, 1)
    whole[:, positions[:, None], positions] = matrices
    return whole


def _as_quantities(values: Tensor) -> Tensor:
    """Integers become floats, since a mean of orders holds fractions."""
    return values if values.is_floating_point() else values.float()
