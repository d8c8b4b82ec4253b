"""Networks that read a graph in the order of a search (Murphy 2021, Section 4.4.5).

The search starts at the first node and prefers earlier ones. On shuffled graphs that is k-ary pooling over
poly-canonical orders, trained by π-SGD.
"""

from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from permlab._core import Option
from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Width, edge_features, mlp
from permlab.models.recurrent import last_state
from permlab.symmetry import Graphs
from permlab.symmetry.traversals import first_visits

K = Annotated[int, Option("How many nodes the search visits.", 1, 1000)]
Search = Annotated[Literal["dfs", "bfs"], Option("Depth-first or breadth-first.")]


def first_visited(x: Tensor, adj: Tensor, mask: Tensor | None, k: int, search: str) -> Graphs:
    """The subgraph on the first k nodes that a search visits, in that order, with zeros as padding."""
    graphs = Graphs(x, edge_features(adj, None), mask)  # Only the part that is visited needs its padding cleared.
    # A soft permutation gives every pair of nodes a small weight. Only edges with over half their weight are followed.
    visits = first_visits(graphs.with_values(x, graphs.adj[..., 0] > 0.5), search, k)
    return graphs.select(torch.arange(len(graphs), device=x.device), visits).zeroed()


class SearchCNN(nn.Module):
    """Two rounds of convolution and max pooling on the k × k adjacency, beside a layer on the nodes' features."""

    latent_layer = "readout.1"

    def __init__(self, shape: Shape, width: Width, k: K, search: Search = "dfs") -> None:
        super().__init__()
        self.k, self.search, channels = k, search, max(width // 8, 2)
        self.on_edges = nn.Sequential(
            *(nn.Conv2d(max(shape.edges, 1), channels, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()),
            *(nn.Conv2d(channels, 2 * channels, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()),
            nn.Flatten(),
        )
        self.on_nodes = nn.Sequential(nn.Linear(shape.features, 2 * channels), nn.ReLU(), nn.Flatten())
        self.readout = mlp(2 * channels * (((k + 3) // 4) ** 2 + k), width, shape.outputs)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        part = first_visited(x, adj, mask, self.k, self.search).padded(self.k)
        return self.readout(torch.cat([self.on_edges(part.adj.permute(0, 3, 1, 2)), self.on_nodes(part.x)], 1))


class SearchRNN(nn.Module):
    """A small LSTM reads each node's row of the adjacency. A second reads its states, beside the nodes' features."""

    latent_layer = "readout.1"

    def __init__(self, shape: Shape, width: Width, k: K, search: Search = "dfs") -> None:
        super().__init__()
        self.k, self.search, narrow = k, search, max(width // 8, 2)
        self.along_row = nn.LSTM(max(shape.edges, 1), narrow, batch_first=True)
        self.on_node = nn.Sequential(nn.Linear(shape.features, width // 2 + 1), nn.ReLU())
        self.along_nodes = nn.LSTM(narrow + width // 2 + 1, width, batch_first=True)
        self.readout = mlp(width, width, shape.outputs)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        part = first_visited(x, adj, mask, self.k, self.search)
        columns = part.real[:, None].expand(-1, part.n, -1).flatten(0, 1)
        rows = last_state(self.along_row, part.adj.flatten(0, 1), columns).unflatten(0, (len(part), -1))
        return self.readout(last_state(self.along_nodes, torch.cat([rows, self.on_node(part.x)], -1), part.mask))


MODELS = {
    "cnn-dfs": Architecture(
        "Convolutions on the adjacency of the first k nodes of a search from a random node (π-SGD).",
        SearchCNN,
        {"width": 64, "k": 20, "search": "dfs", "pi_sgd": True},
        "graphs",
        invariant=False,
        also=("molecules",),
    ),
    "rnn-dfs": Architecture(
        "One LSTM along each row of that adjacency, and another along the nodes (π-SGD).",
        SearchRNN,
        {"width": 64, "k": 32, "search": "dfs", "pi_sgd": True},
        "graphs",
        invariant=False,
        also=("molecules",),
    ),
}
