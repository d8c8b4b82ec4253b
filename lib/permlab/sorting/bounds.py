"""Proven lower bounds on the lower Lipschitz constant of a sorting embedding."""

import math

import torch
from torch import Tensor

MAX_ENUMERATED_COLUMNS = 12
"""Bounds visit all 2^D subsets of columns, so a wider key is split into blocks of at most this many."""


def proven_lower_bound(key: Tensor, n: int) -> tuple[float, str]:
    """A number that the lower constant cannot be below, and the name of the argument that shows it."""
    d, columns = key.shape
    if d == 1 or n == 1:
        reason = "since sorting numbers is an isometry" if d == 1 else "the least singular value of the key"
        return math.sqrt(_least_eigenvalues(key @ key.T)), f"exact, {reason}"

    # Squared output distances add over columns, so the squared bounds of disjoint blocks add too.
    count = math.ceil(columns / MAX_ENUMERATED_COLUMNS)
    blocks = [key[:, start::count] for start in range(count)]
    bound = math.sqrt(sum(_two_points(block) if n == 2 else _birkhoff(block, n) for block in blocks))
    name = "the phase retrieval constant" if n == 2 else "the Birkhoff–von Neumann bound"
    if count > 1:
        return bound, f"{name}, summed over {count} blocks of columns"
    return bound, f"exact, {name}" if n == 2 else name


def _least_eigenvalues(grams: Tensor) -> Tensor:
    """λ_min of each Gram matrix, less a margin for rounding, so that bounds err downward."""
    values = torch.linalg.eigvalsh(grams)
    return (values[..., 0] - 1e-14 * values[..., -1]).clamp_min(0)


def _subsets(key: Tensor) -> tuple[Tensor, Tensor]:
    """The size and λ_min(A_S A_Sᵀ) of every subset S of columns. Complements are in reverse order."""
    d, columns = key.shape
    members = (torch.arange(2**columns)[:, None] >> torch.arange(columns)) & 1
    if columns < d:
        return members.sum(1), key.new_zeros(len(members))
    return members.sum(1), _least_eigenvalues((key * members[:, None]) @ key.T)


def _two_points(key: Tensor) -> float:
    r"""For n = 2 (Balan and Tsoukanis, arXiv 2306.13111):

    $$a^2 = \min_S \lambda_{\min}(A_S A_S^\top) + \lambda_{\min}(A_{\bar S} A_{\bar S}^\top)$$
    """
    _, least = _subsets(key)
    return float((least + least.flip(0)).min())


def _birkhoff(key: Tensor, n: int) -> float:
    r"""With λ(c) the least eigenvalue over subsets of c columns, and λ̃ its lower convex envelope:

    $$a^2 \ge \min_{r + s > n} \frac{r s}{r + s - n} \, \tilde\lambda\left(D \frac{r + s - n}{r s}\right)$$

    docs/mathematics.md has the proof.
    """
    sizes, least = _subsets(key)
    columns = key.shape[1]
    by_size = [float(least[sizes == c].min()) for c in range(columns + 1)]

    def envelope(c: float) -> float:
        chords = ((i, j) for i in range(int(c) + 1) for j in range(math.ceil(c), columns + 1) if i < j)
        return min(by_size[i] + (by_size[j] - by_size[i]) * (c - i) / (j - i) for i, j in chords)

    shares = {(r + s - n) / (r * s) for r in range(1, n + 1) for s in range(max(r, n + 1 - r), n + 1)}
    return max(0.0, min(envelope(columns * share) / share for share in shares))
