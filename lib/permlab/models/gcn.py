"""The graph network of Balan (2022): three graph convolutions, a pooling, and three dense layers."""

from itertools import pairwise
from typing import Annotated

import torch
from torch import Tensor, nn

from permlab._core import Option
from permlab.models.declaration import Architecture
from permlab.models.layers import PaddedLinear, Shape, Width, real_edges
from permlab.models.sort import LearnKey
from permlab.pooling.identity import IdentityPooling
from permlab.pooling.kernels import KernelPooling
from permlab.pooling.last_column import LastColumnPooling
from permlab.pooling.ordering import OrderingPooling
from permlab.pooling.set2set import Set2SetPooling
from permlab.pooling.sum import SumPooling
from permlab.sorting.keys import identity_and_ones
from permlab.symmetry.batches import zero_padding

HIDDEN, DENSE = 50, 150
Centres = Annotated[int, Option("The number of Gaussian kernels; 0 takes 5nd, as in Balan (2022).", 0, 1_000_000)]


class GCN(nn.Module):
    r"""$H \mapsto \hat A H W + b$ three times, with ReLU between (Kipf and Welling, ICLR 2017). Equivariant.

    $\hat A$ is A + I, scaled on both sides by the inverse square root of its degrees.

    PyG's `GCNConv` gives the same result, and a test checks that. It takes a list of edges, while a soft permutation
    needs a dense adjacency matrix. PyG's dense layer overwrites the diagonal, which a soft permutation fills.
    """

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise((features, HIDDEN, HIDDEN, width)))

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        adj = real_edges(adj, mask)
        scale = (adj.sum(-1, keepdim=True) + 1).rsqrt()
        h = zero_padding(x, mask)
        for depth, layer in enumerate(self.layers):
            h = scale * (h.relu() if depth else h)
            h = layer(scale * torch.baddbmm(h, adj, h))
        return h


class PooledGCN(nn.Module):
    """A `GCN` of output width `width`, then `pool`, which gives at most `pooled` numbers, then the readout."""

    latent_layer = "readout.5"

    def __init__(self, shape: Shape, width: Width, pool: nn.Module, pooled: int) -> None:
        super().__init__()
        self.gcn = GCN(shape.features, width)
        self.pool = pool
        self.readout = nn.Sequential(
            *(PaddedLinear(pooled, DENSE), nn.BatchNorm1d(DENSE), nn.ReLU()),
            *(nn.Linear(DENSE, DENSE), nn.BatchNorm1d(DENSE), nn.ReLU()),
            nn.Linear(DENSE, shape.outputs),
        )

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.readout(self.pool(self.gcn(x, adj, mask), mask))


def with_ordering(shape: Shape, width: Width, learn_key: LearnKey) -> PooledGCN:
    return PooledGCN(shape, width, OrderingPooling(identity_and_ones(width), learn_key), shape.largest * (width + 1))


def with_identity(shape: Shape, width: Width) -> PooledGCN:
    return PooledGCN(shape, width, IdentityPooling(), shape.largest * width)


def with_sum(shape: Shape, width: Width) -> PooledGCN:
    return PooledGCN(shape, width, SumPooling(), width)


def with_kernels(shape: Shape, width: Width, centres: Centres) -> PooledGCN:
    """By default it has 5nd centres, as in Balan (2022). They are drawn with a length of about 1."""
    count = centres or 5 * shape.largest * width
    return PooledGCN(shape, width, KernelPooling(torch.randn(count, width) / width**0.5), count)


def with_last_column(shape: Shape, width: Width) -> PooledGCN:
    return PooledGCN(shape, width, LastColumnPooling(), shape.largest * width)


def with_set2set(shape: Shape, width: Width) -> PooledGCN:
    return PooledGCN(shape, width, Set2SetPooling(width), 2 * width)


MODELS = {
    "ordering": Architecture(
        "A GCN, pooled by the sorting embedding with the key [I 1].",
        with_ordering,
        {"width": 50, "learn_key": False},
        "graphs",
        any_size=False,
    ),
    "kernels": Architecture(
        "A GCN, pooled by sums of Gaussian kernels.", with_kernels, {"width": 50, "centres": 512}, "graphs"
    ),
    "identity": Architecture(
        "A GCN whose nodes are read in the order given.",
        with_identity,
        {"width": 50},
        "graphs",
        invariant=False,
        any_size=False,
    ),
    "augmented": Architecture(
        "The same, trained on each graph and on four relabelled copies of it.",
        with_identity,
        {"width": 50, "copies": 4},
        "graphs",
        invariant=False,
        any_size=False,
    ),
    "sum-pooling": Architecture("A GCN, pooled by a sum over its nodes.", with_sum, {"width": 50}, "graphs"),
    "sort-pooling": Architecture(
        "A GCN whose nodes are sorted by their last feature. Ties there are left in the order given.",
        with_last_column,
        {"width": 50},
        "graphs",
        any_size=False,
    ),
    "set2set": Architecture(
        "A GCN, pooled by an LSTM that attends to its nodes.", with_set2set, {"width": 50}, "graphs"
    ),
}
