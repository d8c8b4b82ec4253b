"""The small Set Transformer of Lee et al. (ICML 2019), without and with a positional encoding."""

import torch
from torch import Tensor, nn

from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Width
from permlab.pooling.attention import AttentionBlock, AttentionPooling
from permlab.symmetry.batches import zero_padding


class SetTransformer(nn.Module):
    """Self-attention, which is equivariant, and then attention pooling, which is invariant."""

    latent_layer = "pool"

    def __init__(self, shape: Shape, width: Width) -> None:
        super().__init__()
        self.lift = nn.Linear(shape.features, width)
        self.attend = AttentionBlock(width)
        self.pool = AttentionPooling(width)
        self.readout = nn.Linear(width, shape.outputs)

    def embed(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return self.lift(zero_padding(x, mask))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        h = self.embed(x, mask)
        return self.readout(self.pool(self.attend(h, h, mask), mask))


class Transformer(SetTransformer):
    """The same, with a learned vector added at each position. It is invariant if those are all equal."""

    positional_encoding = "encoding"
    """Names the parameter that `Birkhoff()` acts on."""
    encoding_per_example = True
    """Says that the encoding may be replaced by one for each example, stacked on a leading axis."""

    def __init__(self, shape: Shape, width: Width) -> None:
        super().__init__(shape, width)
        self.encoding = nn.Parameter(0.02 * torch.randn(shape.largest, width))

    def embed(self, x: Tensor, mask: Tensor | None) -> Tensor:
        h = super().embed(x, mask)
        if mask is None:
            return h + self.encoding[..., : x.shape[-2], :]
        position = (mask.cumsum(-1) - 1).clamp_min(0)
        return h + self.encoding.expand(len(x), -1, -1).gather(1, position[..., None].expand_as(h))


MODELS = {
    "set-transformer": Architecture("Attention with no positional encoding.", SetTransformer, {"width": 32}),
    "transformer": Architecture(
        "Attention with a learned positional encoding.", Transformer, {"width": 32}, invariant=False, any_size=False
    ),
}
