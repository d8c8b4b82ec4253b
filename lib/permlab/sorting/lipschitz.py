"""The Lipschitz constants of a sorting embedding."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from permlab._core import Device, Seed, as_generator, choose_device, whole_number
from permlab.sorting.bounds import proven_lower_bound
from permlab.sorting.ratios import checked_key, pair_distances
from permlab.sorting.search.worst_pair import Progress, worst_pair


@dataclass(frozen=True, eq=False)
class Lipschitz:
    """The upper constant, and a bracket `lower_proven ≤ a ≤ lower_witnessed` around the lower one."""

    upper: float
    """The upper constant b, exactly: the key's largest singular value σ₁."""
    lower_proven: float
    """No pair has a smaller ratio. Zero means that nothing better could be proven."""
    lower_witnessed: float
    """The ratio of `witness`, in float64. A longer search might find a smaller one."""
    witness: tuple[Tensor, Tensor]
    """Two `(n, d)` sets at orbit distance 1, with matching rows side by side."""
    proof: str
    """The argument behind `lower_proven`."""

    @property
    def distortion(self) -> float:
        """The upper constant over the witnessed lower one. The true ratio b/a is at least this."""
        return math.inf if self.collides else self.upper / self.lower_witnessed

    @property
    def collides(self) -> bool:
        """Whether the witness's two sets have the same embedding, up to rounding."""
        return self.lower_witnessed <= 1e-9 * self.upper


def lipschitz(
    key: Any,
    n: int,
    *,
    seed: Seed = 0,
    starts: int = 256,
    steps: int = 120,
    device: Device = "auto",
    progress: Progress = None,
) -> Lipschitz:
    r"""Bound the constants a and b of the embedding $\beta_A$ on sets of `n` points:

    $$a \, d(X, Y) \le \lVert \beta_A(X) - \beta_A(Y) \rVert \le b \, d(X, Y)$$

    Args:
        key: The `(d, D)` matrix A.
        starts, steps: The search's budget: at three points, this many pairs each take this many gradient steps.
            Every other part of the search grows in proportion.
        progress: Called with a `SearchStep` as the search goes on.

    >>> result = lipschitz([[1, 0, 1], [0, 1, 1]], n=2)
    >>> round(result.lower_proven, 6), round(result.lower_witnessed, 6), round(result.upper, 6)
    (0.618034, 0.618034, 1.732051)
    """
    matrix = checked_key(key, n)
    starts, steps = whole_number("starts", starts, 1, 100_000), whole_number("steps", steps, 1, 100_000)
    x, y = worst_pair(matrix, n, starts, steps, as_generator(seed), choose_device(device), progress)
    before, after = pair_distances(x, y, matrix)
    proven, proof = proven_lower_bound(matrix, n)
    upper = float(torch.linalg.matrix_norm(matrix, 2))
    # Where two of these are equal in theory, rounding could put them out of order.
    witnessed = min(float(after / before), upper)
    proven = witnessed if witnessed < proven < witnessed + 1e-12 * upper else proven
    return Lipschitz(upper, proven, witnessed, (x, y), proof)
