"""The nodes of one large graph as examples. Here an order is the order of the edges into each node."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from permlab._core import Seed, as_generator


@dataclass(frozen=True, eq=False)
class Nodes:
    """Some nodes of a sparse graph, together with the whole graph."""

    x: Tensor
    """`(nodes of the graph, features)`."""
    edges: Tensor
    """`(2, count)`: the source of each edge above its target, as PyG has them."""
    rows: Tensor
    """The nodes that are asked about."""

    @classmethod
    def of(cls, x: Tensor, pairs: Tensor) -> Self:
        """Every node of the undirected graph with these `(count, 2)` edges.

        Self-loops and repeated edges are dropped.
        """
        source, target = torch.cat([pairs, pairs.flip(1)])[(pairs[:, 0] != pairs[:, 1]).repeat(2)].T
        codes = (target * len(x) + source).unique()
        return cls(x, torch.stack([codes % len(x), codes // len(x)]), torch.arange(len(x)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor) -> Self:
        return replace(self, rows=self.rows[index])

    @property
    def values(self) -> tuple[Tensor, ...]:
        return (self.x,)

    def with_values(self, x: Tensor) -> Self:
        return replace(self, x=x)

    def to(self, device: torch.device | str) -> Self:
        """Move the features. Edges are only ever used as indices, and stay on the CPU."""
        return replace(self, x=self.x.to(device))

    def feed(self, model: Callable[..., Tensor]) -> Tensor:
        return model(self.x, self.edges, self.rows)

    def shuffled(self, seed: Seed) -> Self:
        return replace(self, edges=self.edges[:, torch.randperm(self.edges.shape[1], generator=as_generator(seed))])

    def reversed(self) -> Self:
        return replace(self, edges=self.edges.flip(1))
