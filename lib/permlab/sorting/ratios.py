"""How far the sorting embedding stretches pairs of sets."""

from dataclasses import dataclass

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, Seed, as_generator, choose_device, whole_number, with_float64
from permlab.sorting.embedding import sort_columns
from permlab.sorting.keys import checked_key
from permlab.symmetry import align
from permlab.symmetry.batches import ArrayLike

MAX_POINTS = 64
MAX_COORDINATES = 512
"""The limits on n, and on n·d, of the analyses that work on whole sets of n points."""
MAX_PAIRS, MAX_SAMPLED_POINTS = 1_000_000, 2_000
_USUAL_PAIRS, _USUAL_WORK, _MOST_WORK = 10_000, 5e9, 5e12


@dataclass(frozen=True, eq=False)
class SampledRatios:
    """The distances of sampled pairs, before and after the embedding. Their ratios are not Lipschitz constants."""

    orbit_distances: Tensor
    """The distance between the two sets of each pair, as `(pairs,)`. In a `Distortion`, it is in its `distance`."""
    output_distances: Tensor
    """The distance between their embeddings, as `(pairs,)`."""

    @property
    def ratios(self) -> Tensor:
        """The output distance over the orbit distance, for each pair."""
        return self.output_distances / self.orbit_distances

    @property
    def least(self) -> float:
        """The least ratio sampled. The lower constant is at most this, and often far below it."""
        return float(self.ratios.min())


def pair_distances(x: Tensor, y: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    """d(X, Y) and ‖β(X) − β(Y)‖ for `(..., n, d)` sets, differentiably."""
    before, after = x - align(x, y), sort_columns(x @ key) - sort_columns(y @ key)
    return torch.linalg.vector_norm(before, dim=(-2, -1)), torch.linalg.vector_norm(after, dim=(-2, -1))


def is_small(key: Tensor, n: int) -> bool:
    """Whether sets of `n` points are within the limits of `universality` and `random_reduction`."""
    return n <= MAX_POINTS and n * len(key) <= MAX_COORDINATES


def small_key(key: ArrayLike, n: int) -> Tensor:
    """`checked_key(key)`, if sets of `n` points are within those limits."""
    matrix, n = checked_key(key), whole_number("n", n, 1, MAX_POINTS)
    if not is_small(matrix, n):
        raise PermlabError(
            f"n·d = {n * len(matrix):,}, but the limit is {MAX_COORDINATES:,}; use fewer points or a smaller key"
        )
    return matrix


def pair_count(pairs: int | None, n: int, d: int, outputs: int) -> int:
    """How many pairs to sample: those asked for, or else as many as take seconds, and at most 10,000."""
    work = n**2 * (d + n / 8) + n * outputs * (d + 50)  # roughly, to match one pair and to embed it
    if pairs is None:
        return max(1, min(_USUAL_PAIRS, int(_USUAL_WORK / work)))
    return whole_number("pairs", pairs, 1, min(MAX_PAIRS, int(_MOST_WORK / work)))


def sample_ratios(
    key: ArrayLike, n: int, *, pairs: int | None = None, seed: Seed = 0, device: Device = "auto"
) -> SampledRatios:
    """Draw random pairs of sets, and measure their distance before and after the sorting embedding.

    The points are standard Gaussian. Random pairs rarely come close to the worst case, so use `lipschitz` for a bound.

    Args:
        key: The `(d, D)` matrix A.
        n: The number of points in a set, at most 2,000.
        pairs: How many pairs to draw. The default is 10,000, or fewer where the sets are large.
        seed: A number or a `torch.Generator`, which fixes the draw.
        device: Where the work is done, such as `cpu` or `cuda`. `auto` chooses for you.

    Returns:
        `SampledRatios`, with one entry for each pair.

    >>> sample_ratios([[1, 0, 1], [0, 1, 1]], 3).least > 0.2  # although this key has a collision
    True
    """
    matrix = checked_key(key).to(with_float64(choose_device(device)))
    n, generator = whole_number("n", n, 1, MAX_SAMPLED_POINTS), as_generator(seed)
    pairs = pair_count(pairs, n, *matrix.shape)
    chunk = max(1, 2**22 // (n * max(matrix.shape)))
    parts = []
    for start in range(0, pairs, chunk):
        shape = 2, min(chunk, pairs - start), n, len(matrix)
        x, y = torch.randn(shape, generator=generator, dtype=torch.float64).to(matrix.device)
        parts.append(torch.stack(pair_distances(x, y, matrix)).cpu())
    before, after = torch.cat(parts, 1)
    return SampledRatios(before, after)
