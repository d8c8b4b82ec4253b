"""Untrained networks whose expressivity the dashboard and the manual show."""

from typing import Literal

import torch
from torch import Tensor, nn

WIDTH, LAYERS, SAMPLED_IDS = 8, 6, 10


class RandomGIN(nn.Module):
    """A GIN with one linear map and tanh in each layer. It returns the mean state of the nodes after every layer.

    With ReLU, an untrained network is nearly linear in the ids, and their average then hides most differences.

    Args:
        ids: With `"none"` this is plain message passing. With `"one"`, one node has an id, and the output is averaged
            exactly over that node, so it is invariant. With `"modulo"`, node i has the id i modulo 10.
    """

    def __init__(self, ids: Literal["none", "one", "modulo"] = "none") -> None:
        super().__init__()
        self.ids = ids
        self.embedding = nn.Embedding(SAMPLED_IDS, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS))
        for layer in self.layers:
            nn.init.orthogonal_(layer.weight)  # type: ignore[arg-type]

    def forward(self, adj: Tensor) -> Tensor:
        """`(batch, n, n)` to `(batch, LAYERS * WIDTH)`."""
        n = adj.shape[1]
        identity, nodes = torch.eye(n, device=adj.device), torch.arange(n, device=adj.device)[:, None]
        ids = {"none": 0 * nodes, "one": identity.long(), "modulo": nodes % SAMPLED_IDS}[self.ids]
        states = self.embedding(ids).expand(len(adj), -1, -1, -1)  # (batch, node, placement, feature)
        # The scale keeps tanh from saturating. It depends only on the degrees, which refinement sees too.
        sums = (adj + identity) / (1 + adj.sum(2).amax(1)).sqrt()[:, None, None]
        means = []
        for layer in self.layers:
            states = layer((sums @ states.flatten(2)).view(states.shape)).tanh()
            means.append(states.mean((1, 2)))
        return torch.cat(means, 1)
