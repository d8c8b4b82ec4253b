"""GraphSAGE (Hamilton, Ying and Leskovec, NeurIPS 2017), read as k-ary Janossy pooling of each node's neighbours."""

from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from permlab._core import Option
from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Width
from permlab.models.recurrent import last_state

Aggregator = Annotated[Literal["lstm", "mean"], Option("What pools a node's neighbours.")]
K = Annotated[int, Option("How many of a node's neighbours the LSTM reads.", 1, 1000)]
K2 = Annotated[int, Option("The same for the neighbours of those neighbours.", 1, 1000)]
Dropout = Annotated[float, Option("The share of features and hidden units dropped in training.", most=0.95)]


class SparseDropout(nn.Module):
    """Dropout with a generator of its own. It draws only for the entries that are not zero, which are few."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share, self.generator = share, torch.Generator().manual_seed(int(torch.randint(2**31, ())))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.share:
            return x
        (entries,) = x.flatten().nonzero().cpu().T
        dropped = entries[torch.rand(len(entries), generator=self.generator) < self.share]
        return x.flatten().index_fill(0, dropped.to(x.device), 0).view_as(x) / (1 - self.share)


class SAGELayer(nn.Module):
    """Combine a node's own state with a summary of its neighbours: the mean of all, or an LSTM on the first k.

    One weight matrix is applied to both. The original has two, which overfit a graph as small as Cora.
    """

    def __init__(self, features: int, width: int, k: int | None) -> None:
        super().__init__()
        self.k = k
        self.lift = nn.Linear(features, width)
        self.recurrent = nn.LSTM(width, width, batch_first=True) if k else None

    def sources(self, edges: Tensor, nodes: Tensor, total: int) -> tuple[Tensor, Tensor]:
        """The neighbours that `nodes` read, node after node and in the order of `edges`, and how many each reads."""
        place = torch.full((total,), -1).index_copy(0, nodes, torch.arange(len(nodes)))[edges[1]]
        (wanted,) = (place >= 0).nonzero().T
        owner, order = place[wanted].sort(stable=True)
        sources, counts = edges[0, wanted[order]], owner.bincount(minlength=len(nodes))
        if self.k is None:
            return sources, counts
        return sources[torch.arange(len(owner)) - (counts.cumsum(0) - counts)[owner] < self.k], counts.clamp_max(self.k)

    def forward(self, h: Tensor, nodes: Tensor, sources: Tensor, counts: Tensor) -> Tensor:
        h, device = self.lift(h), h.device
        messages = h[sources]
        summary = messages.new_zeros(len(nodes), messages.shape[1])
        if self.recurrent is None:
            summary = summary.index_add(0, torch.repeat_interleave(counts).to(device), messages)
            summary = summary / counts.clamp_min(1)[:, None].to(device)
        elif len(sources):
            mask = (torch.arange(int(counts.max())) < counts[:, None]).to(device)
            sequences = messages.new_zeros(*mask.shape, messages.shape[1]).index_put((mask,), messages)
            summary = last_state(self.recurrent, sequences, mask) * mask[:, :1]
        return torch.cat([h[nodes], summary], 1).relu()


class GraphSAGE(nn.Module):
    """Two layers and an affine readout, computed only where the nodes asked about need them.

    The LSTM reads the first k neighbours in the order of the edge list. Shuffling that list therefore samples
    neighbours, which is k-ary π-SGD. With the mean, the model is invariant.
    """

    latent_layer = "second"

    def __init__(
        self, shape: Shape, width: Width, aggregator: Aggregator = "lstm", k: K = 3, k2: K2 = 3, dropout: Dropout = 0.0
    ) -> None:
        super().__init__()
        lstm = aggregator == "lstm"
        self.first = SAGELayer(shape.features, width, k2 if lstm else None)
        self.second = SAGELayer(2 * width, width, k if lstm else None)
        self.readout = nn.Linear(2 * width, shape.outputs)
        self.drop = SparseDropout(dropout)

    def forward(self, x: Tensor, edge_index: Tensor, nodes: Tensor | None = None) -> Tensor:
        """Scores for `nodes`, or for all, from `(count, features)` and PyG's `(2, edges)`."""
        edges = edge_index.cpu()
        asked, back = (torch.arange(len(x)) if nodes is None else nodes.cpu()).unique(return_inverse=True)
        needed, plans = asked, []
        for layer in (self.second, self.first):
            sources, counts = layer.sources(edges, needed, len(x))
            wider, places = torch.cat([needed, sources]).unique(return_inverse=True)
            plans.append((*places.tensor_split([len(needed)]), counts))
            needed = wider
        h = self.first(self.drop(x[needed]), *plans[1])
        return self.readout(self.second(self.drop(h), *plans[0]))[back]


MODELS = {
    "graphsage": Architecture(
        "Two rounds of message passing, in which an LSTM reads k random neighbours (π-SGD), or a mean reads all.",
        GraphSAGE,
        {"width": 64, "aggregator": "lstm", "k": 3, "k2": 3, "dropout": 0.0, "pi_sgd": True},
        "nodes",
        invariant=False,
    )
}
