"""Graph networks on an adjacency matrix."""

import torch
from torch import nn
from torch_geometric.nn import DenseSAGEConv, dense_diff_pool

from architectures.case import Case
from architectures.examples import dense, normal
from architectures.parts import WIDTH, masked_mean, mlp
from permlab import Graphs


class Coarsen(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.assign, self.faulty = DenseSAGEConv(WIDTH, 3), faulty

    def forward(self, x, adj, mask):
        return dense_diff_pool(x, adj, self.assign(x, adj), None if self.faulty else mask)[:2]


class DiffPool(nn.Module):
    def __init__(self, faulty=False):
        super().__init__()
        self.fine, self.pool, self.coarse = DenseSAGEConv(4, WIDTH), Coarsen(faulty), DenseSAGEConv(WIDTH, 3)

    def forward(self, x, adj, mask):
        return self.coarse(*self.pool(self.fine(x, adj).tanh(), adj, mask)).mean(1)


class SpatialEncoding(nn.Module):
    """A bias for each distance up to 3. The faulty one stores each edge once, from its lower end to its higher."""

    def __init__(self, faulty):
        super().__init__()
        self.table, self.faulty = nn.Embedding(5, 1), faulty

    def forward(self, adj):
        reach = torch.eye(adj.shape[1], dtype=adj.dtype).expand_as(adj)
        step, distance = reach + (adj.triu() if self.faulty else adj), 0
        for _ in range(4):
            distance, reach = distance + (reach == 0).long(), reach @ step
        return self.table(distance)[..., 0]


class Graphormer(nn.Module):
    def __init__(self, faulty=False):
        super().__init__()
        self.embed, self.degree, self.spatial = mlp(4), nn.Embedding(8, WIDTH), SpatialEncoding(faulty)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x, adj, mask):
        h = self.embed(x) + self.degree((adj != 0).sum(2).clamp(max=7))
        bias = self.spatial(adj).masked_fill(~mask[:, None], -torch.inf)
        return masked_mean(h + nn.functional.scaled_dot_product_attention(*self.qkv(h).chunk(3, -1), bias), mask)


class DenseGat(nn.Module):
    """A node with no neighbours has all its scores at −9e15, so it attends to every row, padding included."""

    faulty = True

    def __init__(self):
        super().__init__()
        self.project, self.score = nn.Linear(4, WIDTH), nn.Linear(WIDTH, 2)

    def forward(self, x, adj):
        h = self.project(x)
        source, target = self.score(h).chunk(2, -1)
        weights = nn.functional.leaky_relu(source + target.mT, 0.2).masked_fill(adj == 0, -9e15).softmax(-1)
        return (weights if self.faulty else weights * (adj != 0)) @ h


class GatClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.gat, self.head = DenseGat(), mlp(WIDTH, 3)

    def forward(self, x, adj, mask):
        return masked_mean(self.head(self.gat(x, adj)), mask)


def one_isolated_node():
    graphs = dense((7, 5, 6))
    graphs.adj[1, 4] = graphs.adj[1, :, 4] = 0
    return graphs


class Ppgn(nn.Module):
    """A provably powerful graph network, which multiplies matrices of edge features."""

    def __init__(self):
        super().__init__()
        self.left, self.right, self.head = mlp(6), mlp(6), nn.Linear(WIDTH, 3)

    def forward(self, x, adj):
        pairs = torch.cat([adj, x.mT.diag_embed().permute(0, 2, 3, 1)], -1)
        return self.head(torch.einsum("bikc,bkjc->bijc", self.left(pairs), self.right(pairs)).tanh().mean(2))


class HeatKernel(nn.Module):
    """Diffusion through the Laplacian's eigenvectors, whose signs and bases cancel."""

    def __init__(self):
        super().__init__()
        self.head = mlp(4, 3)

    def forward(self, x, adj):
        adj = (adj + adj.mT) / 2
        values, vectors = torch.linalg.eigh(adj.sum(2).diag_embed() - adj)
        return self.head(vectors * (-values).exp()[:, None] @ vectors.mT @ x).mean(1)


def unmasked():
    graphs = dense((6, 6, 6))
    return Graphs(graphs.x, graphs.adj)


def with_edge_features():
    graphs = unmasked()
    return Graphs(graphs.x, graphs.adj[..., None] * normal(3, 6, 6, 2))


CASES = [
    Case("diffpool", DiffPool, dense),
    Case("graphormer", Graphormer, dense),
    Case("ppgn", Ppgn, with_edge_features, output="equivariant"),
    Case("heat-kernel", HeatKernel, unmasked),
    Case("diffpool-without-its-mask", lambda: DiffPool(faulty=True), dense, {"padding": "pool"}),
    Case("graphormer-on-the-upper-triangle", lambda: Graphormer(faulty=True), dense, {"order": "spatial"}),
    Case("gat-with-one-isolated-node", GatClassifier, one_isolated_node, {"padding": "gat"}),
]
