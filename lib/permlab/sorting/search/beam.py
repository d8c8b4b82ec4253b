"""Starting pairs from a beam search over matchings. It finds near-collisions that gradient descent misses.

Sorting is the best way to match two columns, so any choice of matchings gives a quadratic form Q that is at least the
squared output distance. Matching x_i with y_j in a column a adds the square of (x_i − y_j)·a to Q.

The search treats the pair as a Gaussian random vector, and each such term as a noisy measurement of it. A measurement
lowers the covariance by a matrix of rank one. The covariance says how far apart x_i and y_j can still be while Q stays
small. The beam keeps the choices that leave every point far from all points of the other set.
"""

import torch
from torch import Tensor

from permlab.sorting.search.starts import normalized
from permlab.symmetry import align

_MOST_ENTRIES = 2**23
"""The beam is narrowed so that its covariance matrices hold at most this many entries together."""
_FULL_WIDTH_WORK = 2**16
"""It is also narrowed if one state updates more entries than this during the whole search."""
_LEAST_WIDTH = 8
"""If the beam would be narrower than this, the search is left out."""
_POWER_ITERATIONS = 5
_MEAN_GAP_WEIGHT = 0.05
"""A state is scored by each point's gap to its nearest partner. The mean of all gaps counts with this weight."""
_SAME_SCORE = 1e-11
"""States whose scores are this close are taken to differ only in how the points are numbered."""


def beam_starts(key: Tensor, n: int, width: int, ratio: float, generator: torch.Generator) -> Tensor:
    """Up to `width` pairs `(count, 2, n, d)`, aimed at ratios below `ratio`. The key has σ₁ = 1."""
    longest_first = key.norm(dim=0).argsort(descending=True)
    key = key[:, longest_first[: int(key.any(0).sum())]]  # without the columns of zeros
    (d, columns), size = key.shape, 2 * n * len(key)
    width = min(width, _MOST_ENTRIES // size**2, width * _FULL_WIDTH_WORK // (n * columns * size**2))
    if width < _LEAST_WIDTH:
        return key.new_zeros(0, 2, n, d)

    covariance = (torch.eye(size, dtype=key.dtype, device=key.device) * 10 / max(ratio, 1e-5) ** 2)[None]
    gaps = 2 * d * covariance[0, 0, 0] * key.new_ones(1, n, n)  # the expected ‖x_i − y_j‖²
    identity = torch.eye(n, dtype=torch.bool, device=key.device)
    for index, column in enumerate(key.T):
        taken = identity.new_zeros(len(gaps), n)
        for i in range(n):
            # For each state and each j: the variance of the measurement (x_i − y_j)·a, and its covariance vector.
            along = (covariance.view(-1, size, 2, n, d) @ column).permute(0, 2, 3, 1)
            shifts = (along[:, 0, i, None] - along[:, 1]).reshape(-1, n, 2, n, d)
            projected = shifts @ column
            variance = 1 + projected[:, :, 0, i] - projected[:, :, 1].diagonal(dim1=1, dim2=2)
            shifts = shifts * variance.rsqrt()[..., None, None, None]

            allowed = identity[i, None] if index == 0 else ~taken  # The first column matches x_i with y_i.
            state, j = allowed.nonzero().T
            shifts = shifts[state, j]
            narrowed = gaps[state] - (shifts[:, 0, :, None] - shifts[:, 1, None]).square().sum(-1)
            kept = _best(narrowed.clamp_min(1e-9).log(), width)
            state, shift, gaps = state[kept], shifts[kept].flatten(1), narrowed[kept]
            covariance = covariance[state].addcmul_(shift[:, :, None], shift[:, None], value=-1)
            taken = taken[state] | identity[j[kept]]

    # The power method, for the pair that is farthest apart at a given cost.
    pairs = torch.randn(len(gaps), 2, n, d, generator=generator, dtype=key.dtype).to(key.device)
    for _ in range(_POWER_ITERATIONS):
        pairs = normalized((covariance @ pairs.flatten(1)[..., None]).view_as(pairs))
        x, y = pairs.unbind(1)
        found, pairs = pairs, torch.stack([x - align(x, y), y - align(y, x)], 1)
    return found


def _best(log_gaps: Tensor, width: int) -> Tensor:
    """The best states, with one of each group that differ only by relabelling."""
    scores = log_gaps.amin(1).sum(1) + log_gaps.amin(2).sum(1) + _MEAN_GAP_WEIGHT * log_gaps.mean((1, 2))
    ranked = scores.sort(descending=True)
    new = torch.cat([ranked.values.new_ones(1), ranked.values[:-1] - ranked.values[1:]]) > _SAME_SCORE
    return ranked.indices[new][:width]
