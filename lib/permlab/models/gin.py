"""The graph isomorphism network (Xu et al., ICLR 2019) on dense graphs, and its relational form."""

from typing import Annotated

import torch
from torch import Tensor, nn

from permlab._core import Option
from permlab.models.declaration import Architecture
from permlab.models.ids import IdCount, IdScheme, NodeIds
from permlab.models.layers import Layers, MaskedBatchNorm, Shape, Width, mlp, real_edges
from permlab.pooling.sum import SumPooling
from permlab.symmetry.batches import zero_padding

Eps = Annotated[float, Option("What batch norm adds to each variance.", positive=True, before=1e-5)]


class GINLayer(nn.Module):
    r"""$h_i \mapsto \mathrm{MLP}((1 + \epsilon) h_i + \sum_j A_{ij} h_j)$, then batch norm and ReLU. Equivariant.

    Before the norm this is PyG's `GINConv`, and a test checks that. It is written here because a soft permutation
    needs a dense adjacency matrix, and because padding must stay out of the norm's statistics.
    """

    def __init__(self, features: int, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.epsilon = nn.Parameter(torch.zeros(()))
        self.update = mlp(features, width, width)
        self.norm = MaskedBatchNorm(width, eps=eps)

    def forward(self, h: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.norm(self.update(torch.baddbmm((1 + self.epsilon) * h, adj, h)), mask).relu()


class GIN(nn.Module):
    """Sums the nodes of every layer, and reads that out with one affine map.

    Without `ids` it is invariant, and no better than colour refinement at telling graphs apart. With them it is
    RP-GIN (Murphy 2021, Section 4.3): each node also gets a one-hot id; see `NodeIds`. That makes it more expressive
    and dependent on order, so it is trained on shuffled graphs and averaged over orders.

    On regular graphs without features every node has the same state. Batch norm then divides by the root of
    `eps` in every layer, which blows rounding up unless that is large.
    """

    latent_layer = "pool"

    def __init__(
        self,
        shape: Shape,
        width: Width,
        layers: Layers,
        ids: IdCount = 0,
        id_scheme: IdScheme = "modulo",
        eps: Eps = 1e-5,
    ) -> None:
        super().__init__()
        self.identify = NodeIds(id_scheme, ids, shape.largest)
        self.ids, self.scale = self.identify.count, 1 / shape.usual_size
        self.layers = nn.ModuleList(
            GINLayer(width if depth else shape.features + self.ids, width, eps) for depth in range(layers)
        )
        self.pool = SumPooling()
        self.readout = nn.Linear(layers * width, shape.outputs)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        adj = real_edges(adj, mask)
        states = [zero_padding(self.identify(x, mask), mask)]
        for layer in self.layers:
            states.append(layer(states[-1], adj, mask))
        return self.readout(self.pool(self.scale * torch.cat(states[1:], -1), mask))


MODELS = {
    "gin": Architecture(
        "Message passing with sums, as strong as colour refinement.",
        GIN,
        {"width": 32, "layers": 5, "eps": 1e-5},
        "graphs",
    ),
    "rp-gin": Architecture(
        "A GIN whose nodes carry their position as an id, trained on shuffled graphs (π-SGD).",
        GIN,
        {"width": 32, "layers": 5, "ids": 32, "id_scheme": "modulo", "eps": 1e-5, "pi_sgd": True},
        "graphs",
        invariant=False,
        needs_constant_feature=False,
    ),
}
