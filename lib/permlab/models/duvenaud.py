"""The neural fingerprint of Duvenaud et al. (NeurIPS 2015) on dense graphs, and its relational form."""

from typing import cast

import torch
from torch import Tensor, nn

from permlab.models.declaration import Architecture
from permlab.models.ids import IdCount, IdScheme, NodeIds
from permlab.models.layers import Layers, Shape, Width, edge_features, mlp
from permlab.symmetry import Sets
from permlab.symmetry.batches import zero_padding

DEGREES = 5
"""Nodes with more neighbours share the last matrix."""


class DuvenaudLayer(nn.Module):
    r"""$h_v \mapsto h_v \Xi + z_v \Theta_{\deg v}$, then layer norm and ReLU."""

    def __init__(self, features: int, edges: int, width: int) -> None:
        super().__init__()
        self.own = nn.Linear(features, width)
        self.by_degree = nn.ModuleList(nn.Linear(features + edges, width, bias=False) for _ in range(DEGREES))
        self.norm = nn.LayerNorm(width)

    def forward(self, h: Tensor, z: Tensor, counts: list[int]) -> Tensor:
        """For a list of nodes that is sorted by degree, with so many `counts` of each."""
        messages = torch.cat([linear(part) for linear, part in zip(self.by_degree, z.split(counts), strict=True)])
        return self.norm(self.own(h) + messages).relu()

    def in_any_order(self, h: Tensor, z: Tensor, degree: Tensor) -> Tensor:
        """The same for nodes in any order, each with its one-hot degree. Every node meets every matrix."""
        matrices = torch.cat([linear.get_parameter("weight") for linear in self.by_degree])
        messages = ((z @ matrices.T).unflatten(-1, (DEGREES, -1)) * degree[..., None]).sum(-2)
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
        joined, bonds = edges[..., 0].contiguous(), edges.sum(2)
        degree = bonds[..., 0].detach().round().clamp(1, DEGREES).long()
        shares = self._shares_by_degree if x.device.type == "cpu" else self._shares_in_place
        return self.readout(shares(Sets(self.identify(x, mask), mask), joined, bonds, degree).sum(1).log1p())

    def _shares_in_place(self, nodes: Sets, joined: Tensor, bonds: Tensor, degree: Tensor) -> Tensor:
        """Each node's share of the fingerprint. On a GPU, fixed shapes matter more than the number of products."""
        one_hot = degree[..., None] == torch.arange(1, DEGREES + 1, device=degree.device)
        states = [nodes.zeroed().x]
        for layer in self.layers:
            z = torch.cat([joined @ states[-1], bonds], 2)
            states.append(cast(DuvenaudLayer, layer).in_any_order(states[-1], z, one_hot))
        return zero_padding(self.fingerprint(torch.cat(states, 2)), nodes.mask)

    def _shares_by_degree(self, nodes: Sets, joined: Tensor, bonds: Tensor, degree: Tensor) -> Tensor:
        """The same, from one list of all real nodes. It is sorted by degree, so each matrix meets only its own."""
        (real,) = nodes.real.flatten().nonzero().T
        degree, order = degree.flatten()[real].sort(stable=True)
        listed, counts = real[order], degree.bincount(minlength=DEGREES + 1)[1:].tolist()

        def as_list(padded: Tensor) -> Tensor:
            return padded.flatten(0, 1).index_select(0, listed)

        def as_padded(rows: Tensor) -> Tensor:
            zeros = rows.new_zeros(len(nodes) * nodes.n, rows.shape[1])
            return zeros.index_copy(0, listed, rows).unflatten(0, (len(nodes), nodes.n))

        states = [as_list(nodes.x)]
        for layer in self.layers:
            z = torch.cat([as_list(joined @ as_padded(states[-1])), as_list(bonds)], 1)
            states.append(layer(states[-1], z, counts))
        return as_padded(self.fingerprint(torch.cat(states, 1)))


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
