"""The rearrangements that a diagnosis tries: orders of an example, or weighted means of orders."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import torch
from torch import Tensor

from permlab._core import moved, one_of
from permlab.calling import Example, Structure
from permlab.symmetry.batches import Batch
from permlab.symmetry.orders import all_orders, with_padding_in_place

every_order = lru_cache(maxsize=8)(all_orders)
"""`all_orders`, kept for the next diagnosis. The result must not be changed."""


@dataclass(frozen=True, eq=False)
class Changes:
    """Some changes, each of one example. All those examples have the same sizes."""

    rows: Tensor
    """`(m,)`: the example that each one acts on."""

    @cached_property
    def examples(self) -> list[int]:
        """The same as a list, which is much quicker to read."""
        return self.rows.tolist()

    @property
    def row(self) -> int:
        """The example that the first one acts on."""
        return self.examples[0]

    def __len__(self) -> int:
        return self.rows.shape[0]


@dataclass(frozen=True, eq=False)
class Moves(Changes):
    """Rearrangements of the elements."""

    values: Tensor
    """`(m, n)` orders or, with `positions`, `(m, k, k)` doubly stochastic matrices."""
    positions: Tensor | None = None
    """The k positions on which the matrices act."""

    def __getitem__(self, index: slice | Tensor) -> Self:
        return type(self)(self.rows[index], self.values[index], self.positions)

    def undone(self) -> Self:
        """Moves of the same kind that leave each example as it was given."""
        n = self.values.shape[1]
        identity = torch.arange(n) if self.positions is None else torch.eye(n, dtype=self.values.dtype)
        return replace(self, values=identity.expand_as(self.values))

    def on_batch(self, batch: Batch, size: int, places: Tensor | None = None) -> Batch:
        """A dense batch with one example for each move. Those examples have `size` real elements.

        Args:
            places: `(m, size)`: where the real elements stand, if the padding between them is to stay. Otherwise
                the real elements come first in `batch`, and the padding is left out.
        """
        if self.positions is None:
            picks = self.values if places is None else with_padding_in_place(self.values, places, batch.n)
            return batch.select(self.rows, picks)
        positions = self.positions if places is None else places[0, self.positions]
        given = batch.select(self.rows, torch.arange(size if places is None else batch.n)[None])
        x, *adj = (_mixed(each, 1, positions, self.values) for each in given.values)
        return given.with_values(x, *(_mixed(each, 2, positions, self.values) for each in adj))

    def on_example(self, example: Example, axis: str) -> Example:
        """The example after the first move."""
        if self.positions is None:
            return example.reordered(axis, self.values[0])
        mixed, positions = dict(example.tensors), example.places(axis)[self.positions]
        for key, field in example.schema.fields.items():
            for dim in field.dims_of(axis) if field.is_data else ():
                mixed[key] = _mixed(mixed[key][None], dim + 1, positions, self.values[:1])[0]
        return example.with_tensors(mixed)


def axis_to_reorder(structure: Structure, axis: str | None) -> str:
    """Check the argument `axis` of a diagnosis. By default it is the first axis that holds a set."""
    structure.schema.require_set()
    axes = structure.schema.axes.values()
    names = [each.name for each in sorted(axes, key=lambda each: each.of_edges) if not each.ordered]
    return names[0] if axis is None else one_of("axis", axis, names)


def _mixed(values: Tensor, dim: int, positions: Tensor, matrices: Tensor) -> Tensor:
    """m examples after `(m, k, k)` matrices have acted on k positions of an axis. Integers become floats."""
    values, positions = values if values.is_floating_point() else values.float(), positions.to(values.device)
    rows = values.index_select(dim, positions).transpose(1, dim)
    product = moved(matrices, values.device, values.dtype) @ rows.reshape(*rows.shape[:2], -1)
    return values.index_copy(dim, positions, product.view(rows.shape).transpose(1, dim))
