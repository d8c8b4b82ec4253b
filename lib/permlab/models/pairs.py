"""Two networks on pairs of points in space. They differ in one thing: whether they can see a direction."""

import torch
from torch import Tensor, nn

from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Sharpness, Width, tanh_lift
from permlab.symmetry.batches import zero_padding

_SOFTENING = 1e-4
"""Added to a squared distance, so that its root has a gradient where two points meet."""


class OffsetNetwork(nn.Module):
    r"""$f(X) = \sum_{i \ne j} \phi(p_i - p_j, h_i, h_j)$, for points $p_i$ with further features $h_i$.

    No order and no translation changes it. A rotation does, since it changes each offset $p_i - p_j$.
    """

    latent_layer = "readout.0"

    def __init__(self, shape: Shape, width: Width, sharpness: Sharpness) -> None:
        super().__init__()
        self.coordinates, others = shape.coordinates, shape.features - shape.coordinates
        seen = self.describe(torch.zeros(shape.coordinates)).shape[-1]
        self.phi = nn.Sequential(tanh_lift(seen + 2 * others, width, sharpness), nn.Linear(width, width), nn.SiLU())
        self.readout = nn.Sequential(nn.Identity(), nn.Linear(width, shape.outputs))
        self.scale = 1 / shape.usual_size  # keeps the sum near unit size

    def describe(self, offsets: Tensor) -> Tensor:
        """What the network sees of the `(..., coordinates)` offsets."""
        return offsets

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x, n = zero_padding(x, mask), x.shape[1]
        first, second = torch.broadcast_tensors(x[:, :, None], x[:, None, :])
        offsets = (first - second)[..., : self.coordinates]
        pairs = torch.cat([self.describe(offsets), first[..., self.coordinates :], second[..., self.coordinates :]], -1)
        counted = ~torch.eye(n, dtype=torch.bool, device=x.device)
        if mask is not None:
            counted = counted & mask[:, :, None] & mask[:, None, :]
        return self.readout(self.scale * (self.phi(pairs) * counted[..., None]).sum((1, 2)))


class DistanceNetwork(OffsetNetwork):
    r"""$f(X) = \sum_{i \ne j} \phi(\|p_i - p_j\|, h_i, h_j)$. No rotation or reflection changes it either."""

    def describe(self, offsets: Tensor) -> Tensor:
        return (offsets.square().sum(-1, keepdim=True) + _SOFTENING).sqrt()


MODELS = {
    "offsets": Architecture(
        "A network on the offset between each two points, and a sum. A rotation changes its output.",
        OffsetNetwork,
        {"width": 48, "sharpness": 3.0},
        needs_coordinates=True,
    ),
    "distances": Architecture(
        "A network on the distance between each two points, and a sum. No rotation changes its output.",
        DistanceNetwork,
        {"width": 48, "sharpness": 3.0},
        needs_coordinates=True,
    ),
}
