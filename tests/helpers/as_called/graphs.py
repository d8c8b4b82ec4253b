"""Graphs with several types of nodes or edges, and graphs in other layouts."""

import torch
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import HeteroConv, SAGEConv, global_add_pool

import permlab

from .pair import Pair, Part, masked_mean, prefix_mask

WRITES, WRITTEN_BY, CITES = ("author", "writes", "paper"), ("paper", "by", "author"), ("paper", "cites", "paper")


def library():
    graph = HeteroData()
    graph["author"].x, graph["paper"].x = torch.randn(5, 4), torch.randn(7, 4)
    graph[WRITES].edge_index = torch.stack([torch.randint(5, (11,)), torch.randint(7, (11,))])
    graph[WRITTEN_BY].edge_index = graph[WRITES].edge_index.flip(0)
    graph[CITES].edge_index = torch.randint(7, (2, 9))
    return graph


class RelationalSage(Pair):
    """PyG's HeteroConv, with an output for each type of node. One relation weighs its edges by position."""

    kinds, layer = ("edge-order",), "weigh"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.conv = HeteroConv({relation: SAGEConv((4, 4), 3) for relation in (WRITES, WRITTEN_BY)})
        decay = 0.9 if faulty else 1.0
        self.weigh = Part(lambda messages: messages * decay ** torch.arange(len(messages))[:, None])

    def forward(self, graph):
        h = self.conv(graph.x_dict, graph.edge_index_dict)
        source, target = graph[CITES].edge_index
        return {"author": h["author"], "paper": h["paper"].index_add(0, target, self.weigh(h["paper"][source]))}

    inputs = staticmethod(library)

    def gap(self, graph):
        other = graph.clone()
        other[CITES].edge_index = graph[CITES].edge_index.flip(1)
        return self(graph)["paper"] - self(other)["paper"]


class SwappedEnds(Pair):
    """A bipartite layer divides by the degree of the paper that has the number of the author."""

    kinds = ("order",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Linear(4, 4)

    def forward(self, graph):
        (author, paper), papers = graph[WRITES].edge_index, graph["paper"].x
        degree = 1 + torch.bincount(paper, minlength=len(papers))
        messages = self.lift(graph["author"].x)[author] / degree[author if self.faulty else paper, None]
        return papers.index_add(0, paper, messages)

    inputs = staticmethod(library)

    def gap(self, graph):
        other = graph.clone()
        other["author"].x = graph["author"].x.flip(0)
        other[WRITES].edge_index[0] = 4 - graph[WRITES].edge_index[0]
        return self(graph) - self(other)


class TypeByPlace(Pair):
    """The readout joins the means of the node types in the order in which the graph happens to hold them."""

    kinds = ("order", "edge-order")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.head = nn.Linear(8, 2)

    def forward(self, graph):
        types = graph.node_types if self.faulty else sorted(graph.node_types)
        return self.head(torch.cat([graph[name].x.mean(0) for name in types]))

    inputs = staticmethod(library)

    def gap(self, graph):
        return self(graph) - self(HeteroData({name: {"x": graph[name].x} for name in ("paper", "author")}))


class SortedRelations(Pair):
    """R-GCN with no axes given. The faulty twin splits the edges by counts, as if they were sorted by relation."""

    kinds = ("edge-order", "order")

    def __init__(self, faulty):
        super().__init__(faulty)
        self.weight = nn.Parameter(torch.randn(3, 4, 4))

    def forward(self, x, edge_index, edge_type):
        relation = edge_type.sort().values if self.faulty else edge_type
        return x.index_add(0, edge_index[1], (x[edge_index[0], None] @ self.weight[relation])[:, 0])

    @staticmethod
    def inputs():
        return torch.randn(7, 4), torch.randint(7, (2, 15)), torch.arange(15) // 5

    def gap(self, x, edges, types):
        return self(x, edges, types) - self(x, edges.flip(1), types.flip(0))


class Molecule(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return self.num_edges if key == "reverse_index" else super().__inc__(key, value, *args, **kwargs)


class DirectedMessages(Pair):
    """Chemprop's messages skip the reverse of each bond. The faulty twin takes it to be the neighbour in the list."""

    kinds = ("edge-order",)

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Linear(3, 4)

    def forward(self, graph):
        source, target = graph.edge_index
        reverse = torch.arange(len(source)) ^ 1 if self.faulty else graph.reverse_index
        h = self.lift(graph.x[source])
        arrived = h.new_zeros(len(graph.x), 4).index_add(0, target, h)
        return global_add_pool((h + arrived[source] - h[reverse]).tanh(), graph.batch[target])

    @staticmethod
    def inputs():
        def chain(n):
            edges = torch.tensor([bond for i in range(n - 1) for bond in ((i, i + 1), (i + 1, i))]).T
            return Molecule(x=torch.randn(n, 3), edge_index=edges, reverse_index=torch.arange(2 * n - 2) ^ 1)

        return Batch.from_data_list([chain(5), chain(7), chain(4)])

    def gap(self, graph):
        other, order = graph.clone(), torch.randperm(graph.num_edges)
        other.edge_index, other.reverse_index = graph.edge_index[:, order], order.argsort()[graph.reverse_index[order]]
        return self(graph) - self(other)


class BondChannels(Pair):
    """MolGAN keeps one adjacency matrix for each type of bond. The messages are divided by the padded size."""

    def __init__(self, faulty):
        super().__init__(faulty)
        self.lift = nn.Linear(4, 5)

    def forward(self, adjacency, x, mask):
        size = x.shape[1] if self.faulty else mask.sum(1)[:, None, None]
        return masked_mean(((adjacency @ self.lift(x)[:, None]).sum(1) / size).tanh(), mask)

    @staticmethod
    def inputs():
        mask = prefix_mask((7, 4, 6))
        bonds = (torch.rand(3, 2, 7, 7) < 0.4).triu(1) & mask[:, None, None] & mask[:, None, :, None]
        return (bonds | bonds.mT).float(), torch.randn(3, 7, 4) * mask[..., None], mask.float()

    @staticmethod
    def arguments():
        return {"axes": ("b _ n n", "b n _", permlab.Mask("b n"))}

    def gap(self, adjacency, x, mask):
        return self(adjacency, x, mask)[1] - self(adjacency[1:2, :, :4, :4], x[1:2, :4], mask[1:2, :4])[0]


class SymmetricLinks(Pair):
    """A score for each pair of nodes is made symmetric by copying the upper triangle."""

    kinds, layer = ("order",), "symmetrize"

    def __init__(self, faulty):
        super().__init__(faulty)
        self.left, self.right = nn.Linear(4, 4), nn.Linear(4, 4)
        self.symmetrize = Part((lambda s: s.triu() + s.triu(1).mT) if faulty else (lambda s: (s + s.mT) / 2))

    def forward(self, x, adjacency):
        h = x + adjacency @ x
        return self.symmetrize(self.left(h) @ self.right(h).mT)

    @staticmethod
    def inputs():
        links = (torch.rand(6, 6) < 0.5).triu(1)
        return torch.randn(6, 4), (links | links.T).float()

    @staticmethod
    def arguments():
        return {"axes": ("n _", "n n"), "returns": "n n"}

    def gap(self, x, adjacency):
        return self(x, adjacency) - self(x.flip(0), adjacency.flip(0, 1)).flip(0, 1)
