"""Recovering a set from its sorting embedding."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, number, require_finite, whole_number
from permlab.sorting.embedding import sort_embedding
from permlab.sorting.keys import as_key
from permlab.symmetry import orbit_distance
from permlab.symmetry.batches import ArrayLike

MAX_POINTS = 500
MAX_GRID = 2_000_000
"""The limit on n^d, the number of places where a point might be."""
MAX_NODES = 200_000
_FLOAT_TYPES = torch.float64, torch.float32, torch.float16, torch.bfloat16
_FLOAT64_ERROR = 64 * torch.finfo(torch.float64).eps
"""The error that the decoder's own arithmetic may add, as a share of the largest projection."""


@dataclass(frozen=True, eq=False)
class Admissibility:
    """The result of `admissibility`."""

    admissible: bool
    """Whether X is the only set with its embedding. Every candidate is tried, with a tolerance for rounding."""
    other: Tensor | None
    """Another `(n, d)` set with the same embedding, or None if there is none."""


def decode(embedding: ArrayLike, key: ArrayLike, *, most: int = 1000, tolerance: float | None = None) -> Tensor:
    """Invert `sort_embedding`: find every set with a given embedding. For a universal key there is at most one.

    Args:
        embedding: β_A(X), of shape `(n, D)`.
        key: The `(d, D)` matrix A.
        most: If more sets than this have the embedding, an error is raised.
        tolerance: How far a projection may be off, as a share of the largest. By default only rounding errors
            are allowed. Sets that agree to within the tolerance count as one.

    Returns:
        The sets, as `(count, n, d)` in float64. Each was embedded again, and gave `embedding` within the tolerance.

    >>> key = [[1, 0, 1], [0, 1, 1]]
    >>> decode(sort_embedding([[1, 5], [2, 3]], key), key).round().tolist()
    [[[1.0, 5.0], [2.0, 3.0]]]
    """
    values, matrix = require_finite(as_tensor(embedding, "the embedding"), "the embedding"), as_key(key)
    found = list(islice(_candidates(values, matrix, tolerance), whole_number("most", most, 1, 10**6) + 1))
    if len(found) > most:
        raise PermlabError(f"more than {most:,} sets have this embedding; raise most, or add columns to the key")
    if not found and tolerance is None and values.dtype in (torch.float16, torch.bfloat16):
        raise PermlabError(
            f"no set fits this embedding, and {values.dtype} may have rounded it too much to tell its values apart; "
            "compute the embedding in float32 or float64"
        )
    return torch.stack(found) if found else torch.zeros(0, len(values), len(matrix), dtype=torch.float64)


def admissibility(key: ArrayLike, x: ArrayLike, *, tolerance: float | None = None) -> Admissibility:
    """Decide whether a key is admissible for one set, which means that no other set has the same sorting embedding.

    Balan (2022) shows that almost every key with D > d is admissible for a given X. The key [I b] is admissible for
    almost every X, if b has no zero entry.

    Args:
        key: The `(d, D)` matrix A.
        x: One set, of shape `(n, d)`.
        tolerance: How far a projection may be off, as a share of the largest. By default only rounding errors are
            allowed.

    Returns:
        An `Admissibility`, with the verdict `admissible`, and an `other` set with the same embedding if there is one.

    >>> result = admissibility([[1, 0], [0, 1]], [[0, 0], [1, 1]])  # (0, 1) and (1, 0) have the same sorted columns
    >>> result.admissible, sorted(result.other.int().tolist())
    (False, [[0, 1], [1, 0]])
    """
    points, matrix = require_finite(as_tensor(x, "x"), "x").detach().cpu().double(), as_key(key).detach().cpu().double()
    embedding = sort_embedding(points, matrix)
    if torch.linalg.matrix_rank(matrix) < len(matrix):
        return Admissibility(False, points + torch.linalg.svd(matrix).U[:, -1])
    found = list(islice(_candidates(embedding, matrix, tolerance), 2))
    other = max(found, key=lambda y: float(orbit_distance(points, y))) if len(found) > 1 else None
    return Admissibility(other is None, other)


def _candidates(embedding: Tensor, key: Tensor, tolerance: float | None) -> Iterator[Tensor]:
    """The sets that have this embedding, under the smallest plausible tolerance at which there are any."""
    values = embedding.detach().cpu().double()
    if tolerance is None:
        attempts = _roundings(embedding.detach().cpu())
    else:
        attempts = [(number("the tolerance", tolerance), 4 * len(key) * tolerance)]
    for rounding, accepted in attempts:
        found = _fitting(values, key, rounding, accepted + _FLOAT64_ERROR, tolerance is None)
        if (first := next(found, None)) is not None:
            yield first
            yield from found
            return


def _roundings(embedding: Tensor) -> list[tuple[float, float]]:
    """Guesses at the relative error of the values, the smallest first, each with the error that a result may have.

    Values of any type may be exact. Those that fit in float32 may have been computed in it, whatever their type now is.
    """
    values = embedding.double()
    attempts = []
    for dtype in _FLOAT_TYPES:
        is_half, eps = dtype.itemsize == 2, torch.finfo(dtype).eps
        if embedding.dtype == dtype if is_half else torch.equal(values, values.to(dtype).double()):
            factors = (1 / 16, 1 / 4, 1 / 2, 1) if is_half else (1, 4, 16)
            attempts += [(factor * eps, 2 * max(1, factor) * eps) for factor in factors]
    return attempts


def _fitting(embedding: Tensor, key: Tensor, tolerance: float, accepted: float, amplified: bool) -> Iterator[Tensor]:
    """A point is fixed by its values in d independent columns, so it lies on a grid. Keep the grid points that fit
    the other columns too, and choose n of them that use every value exactly as often as it occurs.

    Args:
        tolerance: Values that differ by less than this share of the largest count as equal.
        accepted: The share by which the embedding of a result may be off.
        amplified: Whether `tolerance` is a rounding error, which the solution for a point amplifies.
    """
    from scipy.linalg import qr

    d, columns = key.shape
    if embedding.ndim != 2 or embedding.shape[1] != columns or not 1 <= len(embedding) <= MAX_POINTS:
        raise PermlabError(
            f"the embedding has shape {tuple(embedding.shape)}; pass that of one set, (n, {columns}), "
            f"with n from 1 to {MAX_POINTS}"
        )
    matrix, values = (tensor.detach().cpu().double().numpy() for tensor in (key, embedding))
    lengths = np.linalg.norm(matrix, axis=0)
    matrix, values = (array[:, lengths > 0] / lengths[lengths > 0] for array in (matrix, values))
    if matrix.shape[1] < d or np.linalg.matrix_rank(matrix) < d:
        raise PermlabError(f"the key's columns do not span all {d} dimensions, so no set can be recovered; add columns")
    basis = qr(matrix, mode="r", pivoting=True)[1][:d]
    slack = np.abs(values).max() * tolerance * (4 * np.linalg.cond(matrix[:, basis]) if amplified else 1)

    levels, counts = zip(*(_levels(column, slack) for column in values.T), strict=True)
    if np.prod([float(len(levels[k])) for k in basis]) > MAX_GRID:
        raise PermlabError(
            f"{len(values)} points in {d} dimensions exceed the limit n^d ≤ {MAX_GRID:,}; decode a smaller set"
        )
    grid = np.stack(np.meshgrid(*(levels[k] for k in basis), indexing="ij"), -1).reshape(-1, d)
    grid, uses = grid @ np.linalg.inv(matrix[:, basis]), np.zeros((len(grid), 0), int)
    for k, level in enumerate(levels):
        nearest = np.searchsorted((level[1:] + level[:-1]) / 2, grid @ matrix[:, k])
        fits = np.abs(grid @ matrix[:, k] - level[nearest]) <= 4 * d * slack
        grid, uses = grid[fits], np.column_stack([uses, nearest + sum(map(len, levels[:k]))])[fits]
    crowded = any((np.diff(level) < 16 * d * slack).any() for level in levels)
    earlier: list[Tensor] = []
    for chosen in _covers(uses, np.concatenate(counts)):
        refined, error = _refined(grid[sorted(chosen)], matrix, values)
        if error > accepted * (np.abs(refined) @ np.abs(matrix)).max():
            continue
        points = torch.from_numpy(refined)
        if not (crowded and earlier and orbit_distance(torch.stack(earlier), points).min() < 8 * d * slack):
            earlier.append(points)
            yield points


def _refined(points: np.ndarray, key: np.ndarray, embedding: np.ndarray) -> tuple[np.ndarray, float]:
    """The points after a few least-squares fits to all columns, and the largest error that is left."""
    targets, inverse = np.sort(embedding, axis=0), np.linalg.pinv(key)

    def errors(points: np.ndarray) -> np.ndarray:
        projections = points @ key
        return projections - np.take_along_axis(targets, projections.argsort(0).argsort(0), 0)

    for _ in range(3):
        if np.abs(errors(points)).max() <= _FLOAT64_ERROR * np.abs(targets).max():
            break
        points = points - errors(points) @ inverse
    return points, float(np.abs(errors(points)).max())


def _levels(column: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a column, ascending, and how often each occurs."""
    column = np.sort(column)
    groups = np.split(column, np.flatnonzero(np.diff(column) > slack) + 1)
    return np.array([group.mean() for group in groups]), np.array([len(group) for group in groups])


def _covers(uses: np.ndarray, needed: np.ndarray) -> Iterator[list[int]]:
    """Each multiset of rows of `uses` that names every value as often as `needed` says, once."""
    waiting: list[tuple[list[int], np.ndarray, np.ndarray]] = [([], np.arange(len(uses)), needed)]
    nodes = 0
    while waiting:
        chosen, allowed, left = waiting.pop()
        if not left.any():
            yield chosen
            continue
        if (nodes := nodes + 1 + len(allowed) // 200) > MAX_NODES:
            raise PermlabError(
                f"decoding reached its limit of {MAX_NODES:,} search nodes; use fewer points or more columns"
            )
        allowed = allowed[(left[uses[allowed]] > 0).all(1)]
        choices = np.bincount(uses[allowed].ravel(), minlength=len(left))
        scarcest = np.where(left > 0, choices, len(uses) + 1).argmin()
        # Either the first row that names this value is taken once more, or it is never taken again.
        for row in allowed[(uses[allowed] == scarcest).any(1)][:1]:
            waiting.append((chosen, allowed[allowed != row], left))
            waiting.append(([*chosen, row], allowed, left - np.bincount(uses[row], minlength=len(left))))
