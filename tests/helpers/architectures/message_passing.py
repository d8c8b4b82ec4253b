"""Graph networks on a PyTorch Geometric batch."""

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.utils import degree, dropout_edge, scatter

from architectures.case import Case
from architectures.examples import molecules, sparse
from architectures.parts import WIDTH, mlp


class Network(nn.Module):
    """An embedding, residual layers that each see the whole batch, and a mean over each graph."""

    def __init__(self, *layers, pooled=True):
        super().__init__()
        self.embed, self.layers = nn.Linear(4, WIDTH), nn.ModuleList(layers)
        self.head, self.pooled = nn.Linear(WIDTH, 3), pooled

    def forward(self, data):
        h = self.embed(data.x)
        for layer in self.layers:
            h = h + layer(h, data).tanh()
        return self.head(gnn.global_mean_pool(h, data.batch) if self.pooled else h)


class Gin(nn.Module):
    """GraphNorm treats the batch as one graph unless it is given the batch vector."""

    def __init__(self, per_graph=True):
        super().__init__()
        self.conv, self.norm, self.per_graph = gnn.GINConv(mlp(WIDTH)), gnn.GraphNorm(WIDTH), per_graph

    def forward(self, h, data):
        return self.norm(self.conv(h, data.edge_index), data.batch if self.per_graph else None)


class DropEdges(nn.Module):
    faulty = True

    def forward(self, edge_index):
        return dropout_edge(edge_index, 0.2, training=self.faulty or self.training)[0]


class Gat(nn.Module):
    def __init__(self, drop=nn.Identity):
        super().__init__()
        self.drop, self.conv = drop(), gnn.GATv2Conv(WIDTH, WIDTH // 2, heads=2, dropout=0.5)

    def forward(self, h, data):
        return self.conv(h, self.drop(data.edge_index))


class Pna(nn.Module):
    def __init__(self):
        super().__init__()
        aggregators, scalers = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]
        self.conv = gnn.PNAConv(WIDTH, WIDTH, aggregators, scalers, torch.tensor([0, 0, 9, 6, 3]), edge_dim=2)

    def forward(self, h, data):
        return self.conv(h, data.edge_index, data.edge_attr)


class VirtualNode(nn.Module):
    """One for each graph. The faulty one lets a little of the whole batch's mean in."""

    def __init__(self, faulty=False):
        super().__init__()
        self.update, self.faulty = nn.Linear(WIDTH, WIDTH), faulty

    def forward(self, h, data):
        means = gnn.global_mean_pool(h, data.batch)
        return self.update(means.lerp(means.mean(0), self.faulty * 0.001))[data.batch]


class Egnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.message = mlp(2 * WIDTH + 1)

    def forward(self, h, data):
        source, target = data.edge_index
        distance = (data.pos[source] - data.pos[target]).square().sum(1, keepdim=True)
        return scatter(self.message(torch.cat([h[source], h[target], distance], 1)), target, 0, len(h))


class SchNet(nn.Module):
    """Continuous filters over at most three neighbours of an atom: the first three in the edge list."""

    faulty = True

    def __init__(self):
        super().__init__()
        self.filter = mlp(1)

    def forward(self, h, data):
        source, target = data.edge_index
        messages = h[source] * self.filter((data.pos[source] - data.pos[target]).norm(dim=1, keepdim=True))
        earlier = (target[:, None] == target).tril(-1).sum(1, keepdim=True)
        return scatter(messages * (earlier < 3) if self.faulty else messages, target, 0, len(h))


class DirectedMessages(nn.Module):
    """Chemprop's messages leave out an edge's reverse, which the faulty layer takes to be stored beside it."""

    faulty = True

    def __init__(self):
        super().__init__()
        self.edge = mlp(WIDTH + 2)

    def forward(self, h, data):
        source, target = data.edge_index
        states = self.edge(torch.cat([h[source], data.edge_attr], 1))
        if self.faulty:
            reverse = states[(torch.arange(len(states)) ^ 1).clamp(max=len(states) - 1)]
        else:
            reverse = ((source[:, None] == target) & (target[:, None] == source)).to(h.dtype) @ states
        return scatter((scatter(states, target, 0, len(h))[source] - reverse).tanh(), target, 0, len(h))


class Anchor(nn.Module):
    """Marks the node of each graph whose first feature is largest. Mended, it marks every such node."""

    faulty = True

    def forward(self, h, data):
        values, index = data.x[:, 0], torch.arange(len(h))
        marked = values == scatter(values, data.batch, reduce="max")[data.batch]
        if self.faulty:
            marked = index == scatter(index.where(marked, len(h)), data.batch, reduce="min")[data.batch]
        return marked[:, None].to(h.dtype).expand_as(h)


class Gine(nn.Module):
    """Atom and bond types, as in the OGB baselines. The faulty one reads each graph at its first node."""

    def __init__(self, faulty=False):
        super().__init__()
        self.atoms, self.bonds, self.faulty = nn.Embedding(5, WIDTH), nn.Embedding(3, WIDTH), faulty
        self.conv, self.norm = gnn.GINEConv(mlp(WIDTH)), nn.BatchNorm1d(WIDTH)

    def forward(self, data):
        h = self.norm(self.conv(self.atoms(data.x[:, 0]), data.edge_index, self.bonds(data.edge_attr)))
        return h[data.ptr[:-1]] if self.faulty else gnn.global_add_pool(h, data.batch)


class Sage(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)

    def forward(self, h, data):
        source, target = data.edge_index
        return self.linear(scatter(h[source], target, 0, len(h)) / degree(target, len(h)).clamp(min=1)[:, None])


CASES = [
    Case("gat", lambda: Network(Gat(), Gat(), pooled=False), sparse, output="equivariant", training=True),
    Case("gin-with-graphnorm-and-a-virtual-node", lambda: Network(Gin(), VirtualNode(), Gin()), sparse),
    Case("pna", lambda: Network(Pna()), sparse),
    Case("egnn", lambda: Network(Egnn(), Egnn()), sparse),
    Case("gine", Gine, molecules, training=True),
    Case(
        "graphnorm-without-the-batch-vector",
        lambda: Network(Gin(), Gin(per_graph=False)),
        sparse,
        {"batch": "layers.1.norm"},
        mend=lambda model: setattr(model.layers[1], "per_graph", True),
    ),
    Case("gat-with-dropedge-left-on", lambda: Network(Gat(), Gat(DropEdges)), sparse, {"random": "layers.1.drop"}),
    Case(
        "deep-with-a-leaking-virtual-node",
        lambda: Network(*(VirtualNode(faulty=i == 7) if i % 4 == 3 else Sage() for i in range(12))),
        sparse,
        {"batch": "layers.7"},
        faint=True,
    ),
    Case("schnet-with-a-cap-on-neighbours", lambda: Network(Egnn(), SchNet()), sparse, {"edge-order": "layers.1"}),
    Case(
        "chemprop-with-paired-edges",
        lambda: Network(DirectedMessages(), Gat(), pooled=False),
        sparse,
        {"edge-order": "layers.0"},
        output="equivariant",
    ),
    Case("anchor-node", lambda: Network(Sage(), Anchor(), Sage()), sparse, {"ties": "layers.1"}),
    Case("gine-read-at-the-first-node", lambda: Gine(faulty=True), molecules, {"order": ""}),
]
