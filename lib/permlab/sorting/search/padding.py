"""Adding and removing points that both sets of a pair share. Far from the other points, they change no distance."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from permlab.sorting.ratios import pair_distances
from permlab.symmetry import align

_DIRECTIONS = 64
"""How many random directions `clearest_direction` chooses from."""
_SHARED = 1e-3
"""Two matched points count as one shared point if their distance is below this share of the orbit distance."""


def clearest_direction(key: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """A unit vector that is far from orthogonal to every column, and the least cosine between it and a column."""
    candidates = normalize(torch.randn(_DIRECTIONS, len(key), generator=generator, dtype=torch.float64), dim=1)
    clearance = (candidates @ normalize(key, dim=0, eps=1e-300)).abs().masked_fill(~key.any(0), 1).amin(1)
    return candidates[clearance.argmax()], clearance.max()


def padded(pair: Tensor, n: int, key: Tensor) -> Tensor:
    """A `(2, m, d)` pair filled up to `n` points, with the same orbit distance and the same output distance.

    The common points lie on one ray. They are beyond the pair in every column, so sorting matches each with itself.
    They are also farther from the pair than its two sets are from each other, so the best matching does the same.
    """
    direction, clearance = clearest_direction(key, torch.Generator().manual_seed(0))
    radius, distance = pair.norm(dim=-1).max(), (pair[0] - pair[1]).norm()
    nearest = 1.1 * (radius / clearance).maximum(radius + distance)
    common = nearest * torch.linspace(1, 2, n - pair.shape[1], dtype=pair.dtype)[:, None] * direction
    return torch.cat([pair, common.expand(2, -1, -1)], 1)


def without_common_points(pair: Tensor, key: Tensor) -> Tensor:
    """A `(2, n, d)` pair with matching rows side by side, without the points that its sets share or nearly share.

    Those points stay if the ratio would be larger without them.
    """
    whole = torch.stack([pair[0], align(pair[0], pair[1])])
    gaps = (whole[0] - whole[1]).norm(dim=1)
    core = whole[:, gaps > _SHARED * gaps.norm()]
    if core.shape[1] in (0, whole.shape[1]):
        return whole
    (before, after), (core_before, core_after) = (pair_distances(x, y, key) for x, y in (whole, core))
    allowed = (1 + 1e-6) * after / before + 1e-14 * key.norm()
    return core if core_after / core_before <= allowed else whole
