"""How far the sorting embedding stretches pairs of sets."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, Seed, as_generator, choose_device, whole_number, with_float64
from permlab.sorting.embedding import sort_columns
from permlab.sorting.keys import MAX_COLUMNS, as_key
from permlab.symmetry import align

MAX_POINTS = 64
MAX_COORDINATES = 512
"""The limit on n·d, the size of one set."""
MAX_PAIRS = 1_000_000


@dataclass(frozen=True, eq=False)
class SampledRatios:
    """Distances before and after the embedding, for random pairs. Their ratios are no Lipschitz constant."""

    orbit_distances: Tensor
    output_distances: Tensor

    @property
    def ratios(self) -> Tensor:
        return self.output_distances / self.orbit_distances

    @property
    def least(self) -> float:
        """The least ratio sampled. The lower constant is at most this, and often far below it."""
        return float(self.ratios.min())


def pair_distances(x: Tensor, y: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    """d(X, Y) and ‖β(X) − β(Y)‖ for `(..., n, d)` sets, differentiably."""
    before, after = x - align(x, y), sort_columns(x @ key) - sort_columns(y @ key)
    return torch.linalg.vector_norm(before, dim=(-2, -1)), torch.linalg.vector_norm(after, dim=(-2, -1))


def checked_key(key: Any, n: int) -> Tensor:
    """The key in float64 on the CPU, once it and `n` are within the limits of a Lipschitz analysis."""
    matrix = as_key(key).detach().cpu().double()
    (d, columns), n = matrix.shape, whole_number("n", n, 1, MAX_POINTS)
    if n * d > MAX_COORDINATES or columns > MAX_COLUMNS:
        raise PermlabError(
            f"n·d = {n * d:,} and D = {columns:,}, but the limits are {MAX_COORDINATES:,} and {MAX_COLUMNS:,}; "
            "use fewer points or a smaller key"
        )
    if not 1e-100 < float(matrix.abs().max()) < 1e100 and matrix.any():
        raise PermlabError("the key's largest entry is outside 1e-100 to 1e100; rescale the key")
    return matrix


def sample_ratios(key: Any, n: int, *, pairs: int = 10_000, seed: Seed = 0, device: Device = "auto") -> SampledRatios:
    """Embed `pairs` pairs of sets of `n` standard Gaussian points, and measure both distances."""
    matrix = checked_key(key, n).to(with_float64(choose_device(device)))
    pairs, generator = whole_number("pairs", pairs, 1, MAX_PAIRS), as_generator(seed)
    chunk = max(1, 2**22 // (n * max(matrix.shape)))
    parts = []
    for start in range(0, pairs, chunk):
        shape = 2, min(chunk, pairs - start), n, len(matrix)
        x, y = torch.randn(shape, generator=generator, dtype=torch.float64).to(matrix.device)
        parts.append(torch.stack(pair_distances(x, y, matrix)).cpu())
    before, after = torch.cat(parts, 1)
    return SampledRatios(before, after)
