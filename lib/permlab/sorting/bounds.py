"""Bounds on the lower Lipschitz constant that come from a formula. The package `proof` finds better ones."""

import math

import numpy as np
import torch
from torch import Tensor

from permlab.sorting.keys import MAX_SUBSETS, column_subsets
from permlab.sorting.products import never_universal_up_to

EXACT = "exact"
"""The first word of an argument whose bound is the constant itself."""


def enumerated_columns(d: int) -> int:
    """Two bounds visit all 2^D subsets of columns, so a wider key is split into blocks of at most this many."""
    return 16 if d <= 4 else 12


def proven_lower_bound(key: Tensor, n: int) -> tuple[float, str]:
    """The best lower bound on the lower constant that a formula gives, and the name of its proof."""
    d, columns = key.shape
    if d == 1 or n == 1:
        reason = "since sorting numbers is an isometry" if d == 1 else "the least singular value of the key"
        return float(torch.linalg.svdvals(key)[-1]) if columns >= d else 0.0, f"{EXACT}, {reason}"
    # Zero columns add nothing to any distance, but would weaken a bound.
    key = key[:, key.any(0)]
    if key.shape[1] < 2 * d - 1:
        return 0.0, f"{EXACT}, since two points need 2d − 1 columns"
    if key.shape[1] <= never_universal_up_to(n, d):
        return 0.0, f"{EXACT}, since every key of {key.shape[1]} columns has a collision"
    if n == 2 and key.shape[1] <= enumerated_columns(d):
        return math.sqrt(_two_points(key)), f"{EXACT}, the phase retrieval constant"

    # Squared output distances add over columns, so the squared bounds of disjoint blocks add too.
    blocks = _blocks(key, enumerated_columns(d))
    name = "the phase retrieval constant" if n == 2 else "the Birkhoff–von Neumann bound"
    useful = [block for block in blocks if block.shape[1] > (d - 1) * _spread(n)]
    total = sum(_two_points(block) if n == 2 else _birkhoff(_least_by_size(block), n) for block in useful)
    squares = {name if len(blocks) == 1 else f"{name}, summed over {len(blocks)} blocks of columns": total}

    widest = max(width for width in range(d, key.shape[1] + 1) if math.comb(width, d) * d <= MAX_SUBSETS)
    blocks = _blocks(key, widest if widest == key.shape[1] else min(widest, 3 * (d - 1) * _spread(n)))
    useful = [block for block in blocks if block.shape[1] > (d - 1) * _spread(n)]
    weakest = [_weakest_subset(block) for block in useful]
    if len(blocks) == 1 and useful and key.shape[1] > (d - 1) * math.factorial(n):
        squares["Balan's bound, the least σ_d of any d columns"] = weakest[0]
    # The Gram matrix of c columns is c/d times the mean of those of its d-subsets.
    squares["the Birkhoff–von Neumann bound, from subsets of d columns"] = sum(
        _birkhoff([least * c / d if c >= d else 0.0 for c in range(block.shape[1] + 1)], n)
        for block, least in zip(useful, weakest, strict=True)
    )
    best = max(squares, key=squares.__getitem__)
    return math.sqrt(squares[best]), best if squares[best] else "no bound applies"


def _blocks(key: Tensor, width: int) -> list[Tensor]:
    """The columns, assigned in turn to blocks of at most `width`."""
    count = math.ceil(key.shape[1] / width)
    return [key[:, start::count] for start in range(count)]


def _spread(n: int) -> int:
    """⌊(n + 1)²/4⌋. The Birkhoff–von Neumann bound needs more than d − 1 times this many columns."""
    return (n + 1) ** 2 // 4


def _weakest_subset(key: Tensor) -> float:
    """The least λ_min of any d columns."""
    chosen = column_subsets(key)
    return float(_least_eigenvalues(chosen @ chosen.mT).min())


def _least_eigenvalues(grams: Tensor) -> Tensor:
    """λ_min of each Gram matrix, minus a margin, so that rounding errors cannot make a bound too large."""
    values = torch.linalg.eigvalsh(grams)
    return (values[..., 0] - 1e-14 * values[..., -1]).clamp_min(0)


def _subsets(key: Tensor) -> tuple[Tensor, Tensor]:
    """The size and λ_min(A_S A_Sᵀ) of every subset S of columns. Complements are in reverse order."""
    columns = key.shape[1]
    members = (torch.arange(2**columns)[:, None] >> torch.arange(columns)) & 1
    return members.sum(1), _least_eigenvalues((key * members[:, None]) @ key.T)


def _two_points(key: Tensor) -> float:
    r"""For n = 2 (Balan and Tsoukanis, arXiv 2306.13111):

    $$a^2 = \min_S \lambda_{\min}(A_S A_S^\top) + \lambda_{\min}(A_{\bar S} A_{\bar S}^\top)$$
    """
    _, least = _subsets(key)
    return float((least + least.flip(0)).min())


def _least_by_size(key: Tensor) -> list[float]:
    sizes, least = _subsets(key)
    return [float(least[sizes == c].min()) for c in range(key.shape[1] + 1)]


def _birkhoff(by_size: list[float], n: int) -> float:
    r"""With λ(c) the least eigenvalue over subsets of c columns, and λ̃ its lower convex envelope:

    $$a^2 \ge q \, \tilde\lambda(D / q), \qquad q = \lfloor (n + 1)^2 / 4 \rfloor$$

    docs/mathematics.md has the proof.
    """

    def slope(i: int, j: int) -> float:
        return (by_size[j] - by_size[i]) / (j - i)

    corners: list[int] = []  # of the lower convex envelope
    for c in range(len(by_size)):
        while len(corners) > 1 and slope(*corners[-2:]) >= slope(corners[-1], c):
            corners.pop()
        corners.append(c)
    return _spread(n) * float(np.interp((len(by_size) - 1) / _spread(n), corners, [by_size[c] for c in corners]))
