"""Plain versions of two functions for which PyG needs compiled extensions."""

import torch
from torch import Tensor


def radius_graph(
    x: Tensor, r: float, batch: Tensor | None = None, loop: bool = False, max_num_neighbors: int | None = None
) -> Tensor:
    """The edges `(2, e)` between the points of one example that are nearer than `r`.

    It keeps all of them. The original drops those beyond `max_num_neighbors`, which the atlas therefore does not judge.
    """
    near = (x[:, None] - x).detach().norm(dim=-1) < r
    if batch is not None:
        near &= batch[:, None] == batch
    return near.fill_diagonal_(loop).nonzero().T.flip(0)


def triplets(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, ...]:
    """DimeNet's paths k → j → i with k ≠ i: the ends i and j of each edge, and the nodes and edges of each path."""
    sources, targets = edge_index
    edge_into = edge_index.new_full((num_nodes, num_nodes), -1)
    edge_into[targets, sources] = torch.arange(len(sources))
    ji, k = ((edge_into[sources] >= 0) & (targets[:, None] != torch.arange(num_nodes))).nonzero().T
    return targets, sources, targets[ji], sources[ji], k, edge_into[sources[ji], k], ji
