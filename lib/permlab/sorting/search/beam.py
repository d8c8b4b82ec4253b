"""Starts from a beam search over matchings, which finds the near-collisions that gradient descent misses.

Sorting is the best way to match two columns, so any choice of matchings gives a quadratic form Q that is at least the
squared output distance. Choosing who meets whom adds one square to Q at a time. Read each as a noisy measurement of a
Gaussian pair: the covariance then shrinks by a term of rank one, and says how far apart x_i and y_j can still be at
little cost. The beam keeps the choices that leave every point far from all points of the other set.
"""

import torch
from torch import Tensor

from permlab.sorting.search.starts import normalized
from permlab.symmetry import align

_MOST_ENTRIES, _FULL_WIDTH_WORK = 2**23, 2**16
"""The beam narrows once its covariances, or one covariance over all the levels, would hold more entries than these."""


def beam_starts(key: Tensor, n: int, width: int, ratio: float, generator: torch.Generator) -> Tensor:
    """Up to `width` pairs `(count, 2, n, d)`, aimed at ratios below `ratio`. The key has σ₁ = 1."""
    key = key[:, key.norm(dim=0).argsort(descending=True)[: int(key.any(0).sum())]]
    (d, columns), size = key.shape, 2 * n * len(key)
    width = min(width, _MOST_ENTRIES // size**2, width * _FULL_WIDTH_WORK // (n * columns * size**2))
    if width < 8:
        return key.new_zeros(0, 2, n, d)

    covariance = (torch.eye(size, dtype=key.dtype, device=key.device) * 10 / max(ratio, 1e-5) ** 2)[None]
    gaps = 2 * d * covariance[0, 0, 0] * key.new_ones(1, n, n)  # the expected ‖x_i − y_j‖²
    everyone = torch.eye(n, dtype=torch.bool, device=key.device)
    for index, column in enumerate(key.T):
        taken = everyone.new_zeros(len(gaps), n)
        for i in range(n):
            # For each state and each partner j: the covariance of the pair with (x_i − y_j)·a, and that one's variance.
            along = (covariance.view(-1, size, 2, n, d) @ column).permute(0, 2, 3, 1)
            shifts = (along[:, 0, i, None] - along[:, 1]).reshape(-1, n, 2, n, d)
            seen = shifts @ column
            variance = 1 + seen[:, :, 0, i] - seen[:, :, 1].diagonal(dim1=1, dim2=2)
            shifts = shifts * variance.rsqrt()[..., None, None, None]

            state, j = (~taken if index else everyone[i, None]).nonzero().T  # the first matching is the identity
            shifts = shifts[state, j]
            narrowed = gaps[state] - (shifts[:, 0, :, None] - shifts[:, 1, None]).square().sum(-1)
            kept = _best(narrowed.clamp_min(1e-9).log(), width)
            state, shift, gaps = state[kept], shifts[kept].flatten(1), narrowed[kept]
            covariance = covariance[state].addcmul_(shift[:, :, None], shift[:, None], value=-1)
            taken = taken[state] | everyone[j[kept]]

    # The power method, for the pair that is farthest apart at a given cost.
    pairs = torch.randn(len(gaps), 2, n, d, generator=generator, dtype=key.dtype).to(key.device)
    for _ in range(5):
        pairs = normalized((covariance @ pairs.flatten(1)[..., None]).view_as(pairs))
        x, y = pairs.unbind(1)
        found, pairs = pairs, torch.stack([x - align(x, y), y - align(y, x)], 1)
    return found


def _best(log_gaps: Tensor, width: int) -> Tensor:
    """The best states, with one of each group that differ only by relabelling."""
    scores = log_gaps.amin(1).sum(1) + log_gaps.amin(2).sum(1) + 0.05 * log_gaps.mean((1, 2))
    ranked = scores.sort(descending=True)
    new = torch.cat([ranked.values.new_ones(1), ranked.values[:-1] - ranked.values[1:]]) > 1e-11
    return ranked.indices[new][:width]
