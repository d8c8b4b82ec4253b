"""A recurrent network, which reads a set as a sequence."""

import torch
from torch import Tensor, nn

from permlab.models.layers import Shape, mlp
from permlab.symmetry.batches import pack


class GRU(nn.Module):
    """A GRU's state after the last real element, read out by a perceptron. It depends on order."""

    latent_layer = "readout.1"

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.lift = nn.Sequential(nn.Linear(shape.features, width // 2 + 1), nn.Tanh())
        self.recurrent = nn.GRU(width // 2 + 1, width, batch_first=True)
        self.readout = mlp(width, 100, shape.outputs, activation=nn.Tanh)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        states, _ = self.recurrent(self.lift(pack(x, mask)))
        if mask is None:
            return self.readout(states[:, -1])
        return self.readout(states[torch.arange(len(x), device=x.device), mask.sum(1) - 1])
