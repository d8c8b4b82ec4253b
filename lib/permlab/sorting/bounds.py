"""Proven lower bounds on the lower Lipschitz constant of a sorting embedding."""

import math

import numpy as np
import torch
from torch import Tensor

from permlab.sorting.keys import MAX_SUBSETS, column_subsets


def enumerated_columns(d: int) -> int:
    """Two bounds visit all 2^D subsets of columns, so a wider key is split into blocks of at most this many."""
    return 16 if d <= 4 else 12


def proven_lower_bound(key: Tensor, n: int) -> tuple[float, str]:
    """The best number that the lower constant cannot be below, and the name of the argument that shows it."""
    d, columns = key.shape
    if d == 1 or n == 1:
        reason = "since sorting numbers is an isometry" if d == 1 else "the least singular value of the key"
        return float(torch.linalg.svdvals(key)[-1]) if columns >= d else 0.0, f"exact, {reason}"
    # Zero columns add nothing to any distance, but would weaken a bound.
    key = key[:, key.any(0)]
    if key.shape[1] < 2 * d - 1:
        return 0.0, "exact, since two points need 2d − 1 columns"
    columns, count = key.shape[1], math.ceil(key.shape[1] / enumerated_columns(d))
    if n == 2 and count == 1:
        return math.sqrt(_two_points(key)), "exact, the phase retrieval constant"

    # Squared output distances add over columns, so the squared bounds of disjoint blocks add too.
    blocks = [key[:, start::count] for start in range(count)]
    name = "the phase retrieval constant" if n == 2 else "the Birkhoff–von Neumann bound"
    total = sum(
        _two_points(block) if n == 2 else _birkhoff(_least_by_size(block), n) for block in blocks if block.shape[1] >= d
    )
    squares = {name if count == 1 else f"{name}, summed over {count} blocks of columns": total}
    if math.comb(columns, d) * d <= MAX_SUBSETS:
        chosen = column_subsets(key)
        weakest = float(_least_eigenvalues(chosen @ chosen.mT).min())
        if columns > (d - 1) * math.factorial(n):
            squares["Balan's bound, the least σ_d of any d columns"] = weakest
        # The Gram matrix of c columns is c/d times the mean of those of its d-subsets.
        by_size = [weakest * c / d if c >= d else 0.0 for c in range(columns + 1)]
        squares["the Birkhoff–von Neumann bound, from subsets of d columns"] = _birkhoff(by_size, n)
    best = max(squares, key=squares.__getitem__)
    return math.sqrt(squares[best]), best if squares[best] else "no bound applies"


def _least_eigenvalues(grams: Tensor) -> Tensor:
    """λ_min of each Gram matrix, less a margin for rounding, so that bounds err downward."""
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

    $$a^2 \ge \min_{r + s > n} \frac{r s}{r + s - n} \, \tilde\lambda\left(D \frac{r + s - n}{r s}\right)$$

    docs/mathematics.md has the proof.
    """

    def slope(i: int, j: int) -> float:
        return (by_size[j] - by_size[i]) / (j - i)

    corners: list[int] = []  # of the lower convex envelope
    for c in range(len(by_size)):
        while len(corners) > 1 and slope(*corners[-2:]) >= slope(corners[-1], c):
            corners.pop()
        corners.append(c)
    shares = np.array([(r + s - n) / (r * s) for r in range(1, n + 1) for s in range(n + 1 - r, n + 1)])
    return float((np.interp((len(by_size) - 1) * shares, corners, [by_size[c] for c in corners]) / shares).min())
