"""The neural fingerprint of Duvenaud et al. (NeurIPS 2015) on dense graphs, and its relational form."""

import torch
from torch import Tensor, nn

from permlab.models.declaration import Architecture
from permlab.models.ids import IdCount, IdScheme, NodeIds
from permlab.models.layers import Layers, Shape, Width, edge_features, mlp
from permlab.symmetry import Sets

DEGREES = 5
"""Nodes with more neighbours share the last matrix."""


class DuvenaudLayer(nn.Module):
    r"""$h_v \mapsto h_v \Xi + z_v \Theta_{\deg v}$, then layer norm and ReLU. Nodes arrive sorted by degree."""

    def __init__(self, features: int, edges: int, width: int) -> None:
        super().__init__()
        self.own = nn.Linear(features, width)
        self.by_degree = nn.ModuleList(nn.Linear(features + edges, width, bias=False) for _ in range(DEGREES))
        self.norm = nn.LayerNorm(width)

    def forward(self, h: Tensor, z: Tensor, counts: list[int]) -> Tensor:
        messages = torch.cat([linear(part) for linear, part in zip(self.by_degree, z.split(counts), strict=True)])
        return self.norm(self.own(h) + messages).relu()


class Duvenaud(nn.Module):
    r"""Message passing in which $z_v$ adds up the states of v's neighbours and the features of its edges.

    Every layer writes into a fingerprint, which is summed over the nodes and read out by a perceptron. The original
    passes each node's share through a softmax; ReLU, with a logarithm after the sum, trains in far fewer steps.
    Without `ids` it is invariant. With them it is RP-Duvenaud (Murphy 2021, Section 4.4.3), and depends on order.
    """

    latent_layer = "readout.1"

    def __init__(
        self, shape: Shape, width: Width, layers: Layers, ids: IdCount = 0, id_scheme: IdScheme = "ties"
    ) -> None:
        super().__init__()
        self.identify = NodeIds(id_scheme, ids, shape.largest)
        features = shape.features + self.identify.count
        self.layers = nn.ModuleList(
            DuvenaudLayer(width if depth else features, max(shape.edges, 1), width) for depth in range(layers)
        )
        self.fingerprint = nn.Sequential(nn.Linear(features + layers * width, 2 * width), nn.ReLU())
        self.readout = mlp(2 * width, 2 * width, shape.outputs)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        edges = edge_features(adj, mask)
        joined, bonds = edges[..., 0].contiguous(), edges.sum(2).flatten(0, 1)
        # The real nodes of all graphs in one list, sorted by degree, so that each matrix meets only its own.
        (real,) = Sets(x, mask).real.flatten().nonzero().T
        degree, order = bonds[real, 0].detach().round().clamp(1, DEGREES).long().sort(stable=True)
        nodes, counts = real[order], degree.cpu().bincount(minlength=DEGREES + 1)[1:].tolist()

        def padded(rows: Tensor) -> Tensor:
            return rows.new_zeros(len(bonds), rows.shape[1]).index_copy(0, nodes, rows).unflatten(0, x.shape[:2])

        states = [self.identify(x, mask).flatten(0, 1).index_select(0, nodes)]
        for layer in self.layers:
            neighbours = (joined @ padded(states[-1])).flatten(0, 1).index_select(0, nodes)
            states.append(layer(states[-1], torch.cat([neighbours, bonds[nodes]], 1), counts))
        return self.readout(padded(self.fingerprint(torch.cat(states, 1))).sum(1).log1p())


MODELS = {
    "duvenaud": Architecture(
        "Message passing with one matrix for each degree, and a fingerprint summed over its layers.",
        Duvenaud,
        {"width": 64, "layers": 3},
        "graphs",
        also=("molecules",),
    ),
    "rp-duvenaud": Architecture(
        "The same with ids on the nodes, trained on shuffled graphs (π-SGD).",
        Duvenaud,
        {"width": 64, "layers": 3, "ids": 8, "id_scheme": "ties", "pi_sgd": True},
        "graphs",
        invariant=False,
        also=("molecules",),
        needs_constant_feature=False,
    ),
}
