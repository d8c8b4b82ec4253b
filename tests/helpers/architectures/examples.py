"""Seeded inputs of every form that the audit takes."""

import torch
from torch_geometric.data import Batch, Data

from permlab import Graphs, Sets


def normal(*shape, seed=1):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def integers(high, *shape, seed=1):
    return torch.randint(high, shape, generator=torch.Generator().manual_seed(seed))


def clouds(n=12):
    return normal(3, n, 3)


def rows(n=7):
    return normal(3, n, 4)


def mask_of(sizes):
    return torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]


def ragged(sizes=(7, 4, 6)):
    mask = mask_of(sizes)
    return Sets(rows(max(sizes)) * mask[..., None], mask)


def full():
    """A mask with no padding in it."""
    return ragged((6, 6, 6))


def sentences():
    """Token ids from 1 to 29, padded with 0."""
    mask = mask_of((8, 5, 6))
    return Sets((1 + integers(29, 3, 8)) * mask, mask)


def bonds(n):
    """A ring with two chords. Each edge is followed by its reverse, as in molecular data sets."""
    pairs = [(i, (i + 1) % n) for i in range(n)] + [(0, 2), (0, 3)]
    return torch.tensor([edge for i, j in pairs for edge in ((i, j), (j, i))]).T


def dense(sizes=(7, 5, 6)):
    sets, adj = ragged(sizes), torch.zeros(len(sizes), max(sizes), max(sizes))
    for graph, n in zip(adj, sizes, strict=True):
        graph[tuple(bonds(n))] = 1
    return Graphs(sets.x, adj, sets.mask)


def sparse(sizes=(7, 5, 6)):
    """PyG graphs with node features, positions and edge features."""
    return Batch.from_data_list(
        [
            Data(
                x=normal(n, 4, seed=n),
                pos=normal(n, 3, seed=10 + n),
                edge_index=bonds(n),
                edge_attr=normal(n + 2, 2, seed=20 + n).repeat_interleave(2, 0),
            )
            for n in sizes
        ]
    )


def molecules():
    """PyG graphs with integer atom and bond types."""
    return Batch.from_data_list(
        [
            Data(x=integers(5, n, 1, seed=n), edge_index=bonds(n), edge_attr=integers(3, n + 2).repeat_interleave(2))
            for n in (7, 5, 6)
        ]
    )
