"""Small parts that several networks use."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from permlab._core import Option, PermlabError
from permlab.symmetry.batches import zero_padding

Width = Annotated[int, Option("The width of the hidden layers; for a GCN, of its output.", 1, 1000)]
Layers = Annotated[int, Option("Rounds of message passing.", 1, 100)]
Readout = Annotated[Literal["mlp", "affine"], Option("What follows the pooling.", before="mlp")]
Embedding = Annotated[
    Literal["learned", "table"],
    Option(
        "What embeds an element: a learned layer, or a frozen random table of integers.",
        before="learned",
        stored_if_changed=True,
    ),
]
Sharpness = Annotated[float, Option("The scale of the first layer's initial weights.", positive=True, before=1.0)]


@dataclass(frozen=True)
class Shape:
    """What a network must know of its task."""

    features: int
    outputs: int
    largest: int
    """The most elements in one example."""
    edges: int = 0
    """The features of an edge: none for sets, and one for a plain adjacency matrix."""
    integers: int = 0
    """If every element is a whole number from 0 up, how many such numbers there are."""
    typical_size: int | None = None
    """Set where the largest example is far larger than most."""
    plain_numbers: bool = False
    padded_to: int | None = None
    """These two give a user's own module its inputs as they came: without an axis of features, and at one width."""
    coordinates: int = 0
    """If the elements are points in space, how many of their first features are coordinates."""

    @property
    def usual_size(self) -> int:
        """The size by which a sum over the elements is scaled."""
        return self.typical_size or self.largest


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of the given widths, with an activation between each two."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def readout_layers(kind: str, features: int, outputs: int) -> nn.Sequential:
    """The readouts of Murphy (2021): `affine`, or an `mlp` with 100 tanh units. Layer 1 is the latent layer."""
    if kind == "affine":
        return nn.Sequential(nn.Identity(), nn.Identity(), nn.Linear(features, outputs))
    return mlp(features, 100, outputs, activation=nn.Tanh)


def tanh_lift(features: int, width: int, sharpness: float = 1.0) -> nn.Sequential:
    """Map an element to `width` smooth step functions. Steeper initial steps separate close values better."""
    linear = nn.Linear(features, width)
    with torch.no_grad():
        for parameter in linear.parameters():
            parameter.mul_(sharpness)
    return nn.Sequential(linear, nn.Tanh())


class RandomTable(nn.Module):
    """A frozen random vector for each integer, uniform on (−0.5, 0.5), as in Murphy (2021, Appendix A.3.1).

    A value between two integers gets a blend of their vectors, so that soft permutations still work. A value outside
    the table gets the nearest vector.
    """

    def __init__(self, integers: int, width: int) -> None:
        super().__init__()
        if not integers:
            raise PermlabError("a table embeds whole numbers, and this task has other values; pass embedding='learned'")
        self.table = nn.Parameter(torch.rand(integers, width) - 0.5, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        """From `(..., 1)` to `(..., width)`."""
        x = x.clamp(0, len(self.table) - 1)
        below = x.detach()[..., 0].nan_to_num().long().clamp_max(len(self.table) - 2)
        lower, upper = (nn.functional.embedding(row, self.table) for row in (below, below + 1))
        return lower.lerp(upper, x - below[..., None])


def element_embedding(kind: str, shape: Shape, width: int, sharpness: float) -> nn.Module:
    return RandomTable(shape.integers, width) if kind == "table" else tanh_lift(shape.features, width, sharpness)


def real_edges(adj: Tensor, mask: Tensor | None) -> Tensor:
    """The adjacency matrices with zeros in the rows and columns of padding."""
    return adj if mask is None else zero_padding(adj, mask[:, :, None] & mask[:, None, :])


def edge_features(adj: Tensor, mask: Tensor | None) -> Tensor:
    """Adjacency as `(batch, n, n, features)`, zero at padding. The first feature says that there is an edge."""
    return real_edges(adj if adj.ndim == 4 else adj[..., None], mask)


class PaddedLinear(nn.Linear):
    """A linear layer that reads a short input as if zeros followed, without multiplying by them."""

    def forward(self, x: Tensor) -> Tensor:
        x = x[..., : self.in_features]
        return nn.functional.linear(x, self.weight[:, : x.shape[-1]], self.bias)


class MaskedBatchNorm(nn.BatchNorm1d):
    """Batch norm over the real elements of `(batch, n, features)`. Padding never reaches its statistics."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None or not self.training:
            return super().forward(x.flatten(0, 1)).view_as(x)
        weights, rows = mask.flatten().to(x.dtype), zero_padding(x, mask).flatten(0, 1)
        count = weights.sum()
        centred = rows - weights @ rows / count
        variance = weights @ centred.square() / count
        with torch.no_grad():
            self.running_mean.lerp_(weights @ rows / count, 0.1)
            self.running_var.lerp_(variance * count / (count - 1).clamp_min(1), 0.1)
        return torch.addcmul(self.bias, centred, self.weight * (variance + self.eps).rsqrt()).view_as(x)
