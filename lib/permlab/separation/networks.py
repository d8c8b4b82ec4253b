"""Untrained networks whose expressivity the dashboard and the manual show."""

import torch
from torch import Tensor, nn

from permlab.models import Shape
from permlab.models.gin import GIN

WIDTH, LAYERS, SAMPLED_IDS = 16, 8, 10


class OneId(nn.Module):
    """RP-GIN with one id, averaged exactly over the nodes that may carry it. It is invariant."""

    def __init__(self) -> None:
        super().__init__()
        self.network = random_gin()

    def forward(self, adj: Tensor) -> Tensor:
        n = adj.shape[1]
        x = torch.eye(n)[..., None]  # In copy i of the graph, node i has the id.
        return torch.stack([self.network(x, each.expand(n, n, n)).mean(0) for each in adj])


def random_gin(ids: int = 0) -> GIN:
    """Orthogonal weights and no biases keep an id's effect from fading in the later layers."""
    network = GIN(Shape(1, WIDTH, largest=32), WIDTH, LAYERS, ids)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network
