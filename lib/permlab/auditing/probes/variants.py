"""New inputs that resemble the user's: larger ones, tied ones, untied ones, and ones with other padding.

Integers, and columns of whole numbers, may be codes. They only ever take values that occur in the example.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import torch
from torch import Tensor
from torch.nn.functional import pad

from permlab.auditing.inputs.examples import Example, Examples

_CHORDS = 2


class Variants:
    def __init__(self, given: Examples, generator: torch.Generator) -> None:
        self.given, self.generator = given, generator
        self._names = count(max(example.name for example in given) + 1)
        self._nodes = {key: torch.cat([each.nodes[key][: each.size] for each in given]) for key in given[0].nodes}
        self._edges = {key: torch.cat([each.edges[key] for each in given]) for key in given[0].edges}

    def order(self, n: int) -> Tensor:
        return torch.randperm(n, generator=self.generator)

    def _choose(self, among: int, count: int) -> Tensor:
        return torch.randint(among, (count,), generator=self.generator)

    def _uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, dtype=torch.float64)

    def _draw(self, pool: Tensor, count: int) -> Tensor:
        """Rows of the pool, with each quantity moved part of the way toward the same one in another row."""
        rows, others = (pool[self._choose(len(pool), count)] for _ in range(2))
        if not pool.is_floating_point():
            return rows
        moved = rows.double().lerp(others.double(), 0.3 * self._uniform(rows)) * (1 - 0.05 * self._uniform(rows))
        return rows.where(whole_columns(pool), moved.to(pool.dtype))

    def fresh(self, size: int) -> Example:
        """A new example of that size, with no padding."""
        nodes = {key: self._draw(pool, size) for key, pool in self._nodes.items()}
        like = self.given[0]
        pointers = {key: values % size for key, values in like.pointers.items()}
        made = replace(like, name=next(self._names), size=size, slots=torch.arange(size), nodes=nodes)
        return self.rewired(replace(made, pointers=pointers), self._links(size)) if like.is_graph else made

    def _links(self, size: int) -> Tensor:
        """A connected random graph with one hub, so that a cap on the number of neighbours is reached."""
        path, spokes = torch.arange(size - 1), self.order(size)[: 2 * size // 3]
        chords = self._choose(size, size // 2 * 2 * _CHORDS).view(2, -1)
        links = torch.cat([torch.stack([path, path + 1]), chords, torch.stack([0 * spokes, spokes])], 1)
        return links[:, links[0] != links[1]].sort(0).values.unique(dim=1) if size > 1 else links[:, :0]

    def rewired(self, example: Example, links: Tensor, alike: bool = False) -> Example:
        """The example with these `(2, count)` undirected edges, whose features are drawn, or all `alike`."""

        def features(pool: Tensor) -> Tensor:
            pool = pool if len(pool) else pool.new_ones(1, *pool.shape[1:])
            rows = pool[[0] * links.shape[1]] if alike else pool[self._choose(len(pool), links.shape[1])]
            return torch.cat([rows, rows])

        both, like = torch.cat([links, links.flip(0)], 1), self.given[0]
        if like.adj is None:
            edges = {key: features(pool) for key, pool in self._edges.items()}
            names = torch.arange(both.shape[1])
            return replace(example, edge_index=both, edge_names=names, edges=edges).take_edges(names)
        entries = torch.cat([each.adj[~torch.eye(each.width, dtype=torch.bool)] for each in self.given])  # type: ignore[index]
        adj = like.adj.new_zeros(example.width, example.width, *like.adj.shape[2:])
        adj[both[0], both[1]] = features(entries[(entries != 0).any(-1) if entries.ndim > 1 else entries != 0])
        adj[torch.arange(example.size), torch.arange(example.size)] = like.adj[0, 0]
        return replace(example, adj=adj)

    def padded(self, example: Example, width: int, gain: float | None = 1.0) -> Example:
        """Padding up to `width`, with the data's values times `gain`. With None, the present padding is repeated."""
        x, extra = example.nodes["x"], width - example.size
        if gain is None:
            zeros = example.width == example.size and x.is_floating_point()
            filling = (torch.zeros_like(x[-1:]) if zeros else x[-1:]).expand(extra, *x.shape[1:])
        else:
            filling = self._draw(self._nodes["x"], extra)
            if x.is_floating_point():
                filling = filling.where(whole_columns(self._nodes["x"]), filling * gain)
        adj = example.trimmed().adj
        if adj is not None:
            adj = pad(adj, [0, 0] * (adj.ndim - 2) + [0, extra, 0, extra])
        nodes = {"x": torch.cat([x[: example.size], filling])}
        return replace(example, slots=torch.arange(width), nodes=nodes, adj=adj)

    def tied(self, example: Example) -> Iterator[Example]:
        """Repeated rows, equal rows, distinct rows that share one feature, and rows with most features equal."""
        if example.nodes:
            key, values = next(iter(example.nodes.items()))
            n, d = example.size, values[0].numel()
            for _ in range(2 * (n > 3)):
                rows = torch.cat([self.order(n)[: max(3, n // 2)].repeat(n)[:n], torch.arange(n, example.width)])
                yield example.with_nodes(**{key: values[rows]})
            yield self.constant(example)
            columns = torch.arange(d)
            for column in dict.fromkeys([d - 1, 0, *self.order(d)[:4].tolist()] if d > 1 else []):
                yield self._sharing(example, columns == column)
            for column in dict.fromkeys([0, d - 1, d // 2] if d > 2 else []):
                yield self._sharing(example, columns != column)
        if example.edges and len(example.edge_names):
            edges = {key: values[:1].expand_as(values) for key, values in example.edges.items()}
            yield replace(self.constant(example), edges=edges)

    def constant(self, example: Example) -> Example:
        """Every element has the features of the first."""
        return self._sharing(example, torch.tensor(True)) if example.nodes else example

    def _sharing(self, example: Example, columns: Tensor) -> Example:
        key, values = next(iter(example.nodes.items()))
        flat = values.reshape(example.width, -1)
        shared = columns & (torch.arange(example.width) < example.size)[:, None]
        return example.with_nodes(**{key: flat[:1].where(shared, flat).view_as(values)})

    def untied(self, example: Example) -> Example:
        """Nearly the same example, in which no two elements share a value, as far as the example's values allow."""
        nodes = {
            key: torch.cat([self._apart(values[: example.size], self._nodes[key]), values[example.size :]])
            for key, values in example.nodes.items()
        }
        edges = {key: self._apart(values, self._edges[key]) for key, values in example.edges.items() if len(values)}
        return replace(example, nodes=nodes, edges=example.edges | edges)

    def _apart(self, values: Tensor, pool: Tensor) -> Tensor:
        if values.is_floating_point():
            scale = pool.double().abs().mean(0)
            step = max(1e-3, 32 * torch.finfo(values.dtype).eps) * scale.where(scale > 0, 1)
            return (values + step * self._uniform(values)).to(values.dtype)
        if values.is_complex():
            return values
        columns = values.reshape(len(values), -1).T.tolist()
        for column, known in zip(columns, pool.reshape(len(pool), -1).T.tolist(), strict=True):
            unused, seen = sorted(set(known) - set(column)), set()
            for row, value in enumerate(column):
                if unused and value in seen:
                    column[row] = unused.pop()
                seen.add(value)
        return torch.tensor(columns, dtype=values.dtype).T.reshape(values.shape)


def whole_columns(rows: Tensor) -> Tensor:
    """Which features are a whole number in every row."""
    return (rows == rows.round()).all(0)
