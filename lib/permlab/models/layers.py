"""Small parts that several networks use."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn


@dataclass(frozen=True)
class Shape:
    """What a network must know of its task."""

    features: int
    outputs: int
    largest: int
    """The most elements in one example."""


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of the given widths, with an activation between each two."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class PaddedLinear(nn.Linear):
    """A linear layer that reads a short input as if zeros followed, without multiplying by them."""

    def forward(self, x: Tensor) -> Tensor:
        x = x[..., : self.in_features]
        return nn.functional.linear(x, self.weight[:, : x.shape[-1]], self.bias)
