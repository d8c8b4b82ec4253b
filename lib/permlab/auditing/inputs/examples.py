"""One set or graph, in the single form that every probe works on, whatever form the model reads."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Example:
    """Examples, elements and edges keep their names through every change, so that two runs can be lined up."""

    name: int
    size: int
    """The number of real elements. They come first, and any other rows are padding."""
    slots: Tensor
    """The name of each row."""
    nodes: dict[str, Tensor]
    """Whatever has a row for each element. The first entry holds the features."""
    adj: Tensor | None = None
    edge_index: Tensor | None = None
    edge_names: Tensor = field(default_factory=lambda: torch.arange(0))
    edges: dict[str, Tensor] = field(default_factory=dict)
    """Whatever has a row for each edge."""
    by_target: bool = False
    """Whether the edge list is kept sorted by target, as PyG's sequential aggregations require."""
    pointers: dict[str, Tensor] = field(default_factory=dict)
    """Further tensors whose values are positions of nodes."""
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of rows, padding included."""
        return len(self.slots)

    @property
    def is_graph(self) -> bool:
        return self.adj is not None or self.edge_index is not None

    @property
    def links(self) -> Tensor:
        """The edges as `(2, count)`, whichever way they are stored."""
        if self.adj is not None:
            return (self.adj.reshape(self.width, self.width, -1) != 0).any(-1).nonzero().T
        return torch.zeros(2, 0, dtype=torch.long) if self.edge_index is None else self.edge_index

    def take(self, rows: Tensor) -> Self:
        """These rows in this order, with the edges among them. The list of edges keeps its own order."""
        position = torch.full((self.width,), -1).index_put((rows,), torch.arange(len(rows)))
        taken = replace(
            self,
            size=int((rows < self.size).sum()),
            slots=self.slots[rows],
            nodes={key: values[rows] for key, values in self.nodes.items()},
            adj=None if self.adj is None else self.adj[rows][:, rows],
            edge_index=None if self.edge_index is None else position[self.edge_index],
            pointers={key: position[values].clamp_min(0) for key, values in self.pointers.items()},
        )
        if taken.edge_index is None:
            return taken
        return taken.take_edges((taken.edge_index >= 0).all(0).nonzero()[:, 0])

    def take_edges(self, columns: Tensor) -> Self:
        assert self.edge_index is not None
        if self.by_target:
            columns = columns[self.edge_index[1, columns].argsort(stable=True)]
        return replace(
            self,
            edge_index=self.edge_index[:, columns],
            edge_names=self.edge_names[columns],
            edges={key: values[columns] for key, values in self.edges.items()},
        )

    def reordered(self, order: Tensor) -> Self:
        """The real elements in another order. Padding stays where it is."""
        return self.take(torch.cat([order, torch.arange(self.size, self.width)]))

    def first(self, count: int) -> Self:
        return self.take(torch.arange(count))

    def trimmed(self) -> Self:
        return self.first(self.size)

    def with_nodes(self, **nodes: Tensor) -> Self:
        return replace(self, nodes=self.nodes | nodes)


Examples = tuple[Example, ...]


def positions(names: Tensor, among: Tensor) -> Tensor:
    """Where each of `names` stands in `among`, so that `among[positions(names, among)] == names`."""
    ranked, order = among.sort()
    return order[torch.searchsorted(ranked, names.contiguous())]
