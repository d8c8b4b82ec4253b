"""New examples that resemble the user's.

Integers, and columns of whole numbers, may be codes. They only ever take values that occur in the user's batch.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import count

import torch
from torch import Tensor

from permlab.calling import IGNORED, OTHER, Example, Examples, Points, spread_of

_LARGEST_MOVE, _LARGEST_SHRINKING = 0.3, 0.05
"""A drawn value moves by up to the first fraction toward another value, and by up to the second toward zero."""
_LOOSENING = 0.01
"""A loosened point moves by up to this share of its cloud's spread, and a vector by this share of its length."""
_CHORDS_PER_NODE = 2

_Features = Callable[[Tensor], Tensor]
"""Gives the features of the new edges, from a pool of rows."""


class Variants:
    def __init__(self, given: Examples, generator: torch.Generator) -> None:
        self.given, self.generator, self.schema = given, generator, given[0].schema
        self._names = count(max(example.name for example in given) + 1)
        self.labels = {key for key in self.schema.fields if any(holds_ignored(each, key) for each in given)}
        """The labels of a loss that ignores some positions. They are never changed."""
        self.pools = {
            key: torch.cat([each.entries(key)[~each.padded_entries(key)] for each in given])
            for key, field in self.schema.fields.items()
            if field.is_data and not field.is_square and key not in self.labels
        }
        """For each tensor of features, its rows at all the real elements of the batch."""

    def order(self, n: int) -> Tensor:
        return torch.randperm(n, generator=self.generator)

    def choose(self, among: int, count: int) -> Tensor:
        return torch.randint(among, (count,), generator=self.generator)

    def uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, dtype=torch.float64)

    def draw(self, key: str, count: int) -> Tensor:
        """Draw rows from a pool. Each continuous feature is moved part of the way toward its value in another row."""
        pool = self.pools[key]
        rows, others = (pool[self.choose(len(pool), count)] for _ in range(2))
        if not pool.is_floating_point():
            return rows
        moved = rows.double().lerp(others.double(), _LARGEST_MOVE * self.uniform(rows))
        moved = moved * (1 - _LARGEST_SHRINKING * self.uniform(rows))
        return rows.where(whole_columns(pool) | ~moved.isfinite(), moved.to(pool.dtype))

    def redrawn(self, example: Example) -> Example:
        """A new example of the same shape, with the same edges. Its padding, and what the batch shares, are kept."""
        for key, pool in self.pools.items():
            if len(pool) and not self.schema.fields[key].shared:
                rows, real = example.entries(key).clone(), ~example.padded_entries(key)
                rows[real] = self.draw(key, int(real.sum()))
                example = example.with_entries(key, rows)
        return replace(example, name=next(self._names))

    @cached_property
    def loosened(self) -> Examples:
        """The given examples, with their points and vectors moved a little. No two distances are then equal."""
        return for_each(self.given, self.loose)

    def loose(self, example: Example) -> Example:
        for key, field in self.schema.fields.items():
            if (moving := example.coordinate_entries(key)).any():
                values = example.tensors[key]
                lengths = values.where(moving, 0).abs().amax(example.coordinate_dims(key), keepdim=True)
                reach = _LOOSENING * (spread_of((example,)) if isinstance(field.spec, Points) else lengths)
                moved = (values + reach * (2 * self.uniform(values) - 1)).to(values.dtype)
                example = example.with_tensors({key: moved.where(moving & ~example.padding(field.dims), values)})
        return example

    def can_resize(self, axis: str) -> bool:
        """Whether valid examples of any size can be generated. For graphs, that needs a plain list of edges."""
        schema, described = self.schema, self.schema.axes[axis]
        if not described.resizable or described.of_edges or not any(each.size(axis) for each in self.given):
            return False
        for key, field in schema.fields.items():
            if field.shared and field.dims.count(axis) > 1:
                return False
            edges = schema.edges_of(field)
            if axis in field.into and edges and not (key in schema.connections(axis) and self._is_plain(key, edges)):
                return False
        return True

    def _is_plain(self, key: str, edges: str) -> bool:
        """Whether a list holds pairs of nodes, and no other index depends on it."""
        others = [field for other, field in self.schema.fields.items() if other != key]
        depending = any(edges in field.into or (edges in field.dims and not field.is_data) for field in others)
        of_pairs = any(edges in field.dims and len(field.element_dims) > 1 for field in others)
        return not (depending or of_pairs) and self.given[0].rows(key, edges).shape[1] == 2

    def fresh(self, axis: str, size: int, like: Example | None = None) -> Example:
        """A new example with that many elements and no padding along `axis`. Along other axes it is `like` another."""
        like = (like or max(self.given, key=lambda each: each.size(axis))).first(axis, size)
        example = like.extended(axis, self.choose(like.width(axis), size - like.width(axis)))
        example = self.redrawn(replace(example, slots={**example.slots, axis: torch.arange(size)}))
        for key in self.schema.features(axis):
            if self.schema.fields[key].shared and key in self.pools:
                example = example.with_entries(key, self.draw(key, len(example.entries(key))))
        return self.rewired(example, axis, self._links(size)) if self.schema.connections(axis) else example

    def _links(self, size: int) -> Tensor:
        """A connected random graph with one hub, so that a cap on the number of neighbours is reached."""
        path, spokes = torch.arange(size - 1), self.order(size)[: 2 * size // 3]
        hub = torch.zeros_like(spokes)  # Node 0 is joined to two thirds of the nodes.
        chords = self.choose(size, size // 2 * 2 * _CHORDS_PER_NODE).view(2, -1)
        links = torch.cat([torch.stack([path, path + 1]), chords, torch.stack([hub, spokes])], 1)
        return links[:, links[0] != links[1]].sort(0).values.unique(dim=1) if size > 1 else links[:, :0]

    def rewired(self, example: Example, axis: str, links: Tensor, alike: bool = False) -> Example:
        """The example with these `(2, count)` undirected edges, whose features are drawn, or all `alike`."""

        def features(pool: Tensor) -> Tensor:
            pool = pool if len(pool) else pool.new_ones(1, *pool.shape[1:])
            rows = pool[[0] * links.shape[1]] if alike else pool[self.choose(len(pool), links.shape[1])]
            return torch.cat([rows, rows])

        both = torch.cat([links, links.flip(0)], 1)
        for key in self.schema.connections(axis):
            rebuild = self._with_adjacency if self.schema.fields[key].is_data else self._with_edge_list
            example = rebuild(example, key, axis, both, features)
        return example

    def _with_adjacency(self, example: Example, key: str, axis: str, ends: Tensor, features: _Features) -> Example:
        dims, n = self.schema.fields[key].dims_of(axis), example.width(axis)
        matrices = [each.trimmed(axis).tensors[key].movedim(dims, (0, 1)) for each in self.given if each.size(axis)]
        pool = torch.cat([each[~torch.eye(len(each), dtype=torch.bool)] for each in matrices])
        matrix = pool.new_zeros(n, n, *pool.shape[1:])
        matrix[ends[0], ends[1]] = features(pool[(pool != 0)[..., None].flatten(1).any(1)])
        matrix[torch.arange(n), torch.arange(n)] = matrices[0][0, 0]
        return example.with_tensors({key: matrix.movedim((0, 1), dims)})

    def _with_edge_list(self, example: Example, key: str, axis: str, ends: Tensor, features: _Features) -> Example:
        field = self.schema.fields[key]
        edges, names = field.dims[field.element_dims[0]], torch.arange(ends.shape[1])
        example = example.with_tensors({key: ends.movedim(0, field.dims.index(OTHER)).to(example.tensors[key].dtype)})
        for other in self.schema.features(edges):
            example = example.with_rows(other, edges, features(self.pools.get(other, example.entries(other))))
        example = replace(example, slots={**example.slots, edges: names}, real={**example.real, edges: names >= 0})
        return example.take(edges, names)  # This sorts the edges by target, if the user's are sorted.


def holds_ignored(example: Example, key: str) -> bool:
    """Whether a tensor holds labels of which a loss ignores some."""
    values = example.tensors[key]
    return values.dtype == torch.long and bool((values == IGNORED).any()) and not (values[values != IGNORED] < 0).any()


def whole_columns(rows: Tensor) -> Tensor:
    """Which features are a whole number in every row."""
    return (rows == rows.round()).all(0)


def for_each(examples: Examples, change: Callable[[Example], Example]) -> Examples:
    """Change every example. A tensor that the whole batch shares takes the values that the first example gets."""
    changed = [change(example) for example in examples]
    shared = {key: changed[0].tensors[key] for key, field in changed[0].schema.fields.items() if field.shared}
    return tuple(example.with_tensors(shared) if shared else example for example in changed)
