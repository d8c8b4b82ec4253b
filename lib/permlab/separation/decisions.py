"""Whether the outputs for two graphs differ by more than rounding, and by more than chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from permlab.separation.encoding import Arrays
from permlab.separation.sampling import Sampler

FIRST_COPIES, REPEATED_COPIES = 8, 2
"""Every graph is relabelled so often at first. The first few of those calls are repeated, to see the rounding."""
_DIRECTIONS = 1, -1
SURVEYED_COPIES = FIRST_COPIES + len(_DIRECTIONS) * REPEATED_COPIES
RISK = 1e-3
"""A bound on the probability that chance separates any pair of isomorphic graphs, among all pairs together."""
_MARGIN = 30
"""Rounding may be so many times as large as was seen."""
_SMALL_SPREAD, _COARSE = 1e-6, 1e-3
"""Both are shares of the output's size. The square root of a rounding error in float64 is below the first."""
_SHRINKAGE = 1e-9, 1e-2
"""What is added to each variance, if the copies are enough to estimate the covariance, and if they are not."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What a few relabellings of each graph show."""

    means: np.ndarray
    """`(graphs, entries)`."""
    rounding: np.ndarray
    """`(graphs,)`: how far rounding may move an entry."""
    varies: bool
    """Whether the relabellings of some graph differ by more than that."""
    noise: np.ndarray
    """`(graphs, entries)`: the same allowance for each entry alone, as far as its rounding was seen."""

    @classmethod
    def of(cls, sampler: Sampler, graphs: Sequence[Arrays], seed: int) -> "Survey":
        """Rounding is measured by repeating a call with other rounding errors.

        That keeps the order and the random draws, so it tells rounding from both, also where layers amplify it.
        """
        first = sampler.draw(graphs, REPEATED_COPIES, (seed, 0))
        shifts = np.zeros_like(first[:, 0])
        for direction in _DIRECTIONS:
            with sampler.rounding_otherwise(direction):
                shifts = np.maximum(shifts, np.abs(sampler.draw(graphs, REPEATED_COPIES, (seed, 0)) - first).max(1))
        outputs = np.concatenate([first, sampler.draw(graphs, FIRST_COPIES - REPEATED_COPIES, (seed, 1))], 1)
        # An output near 0 may be all that is left of a cancellation, so it is allowed the rounding of the number 1.
        unit, size = sampler.subject.rounding_unit, np.abs(outputs).max((1, 2)).clip(min=1)
        means, spreads = outputs.mean(1), np.ptp(outputs, axis=1)
        spread = spreads.max(1)
        # The repeat cannot reach code outside torch. So a very small spread counts as rounding too.
        moved = np.maximum(shifts.max(1), spread * (spread < _SMALL_SPREAD * size))
        rounding = np.maximum(unit ** (2 / 3) * size, _MARGIN * moved)
        noise = _MARGIN * (shifts + spreads + _MARGIN * unit * np.abs(means))
        return cls(means, rounding, bool((spread > rounding).any()), noise)

    @property
    def coarse(self) -> int:
        """The number of graphs for which rounding could hide a large difference."""
        return int((self.rounding > _COARSE * np.abs(self.means).max(1).clip(min=1)).sum())

    def tolerance(self, graph: int, others: int | slice) -> np.ndarray:
        return 2 * (self.rounding[graph] + self.rounding[others])

    def differs(self, graph: int, others: slice) -> np.ndarray:
        """For a model that does not vary: which of the other graphs have another output than this one."""
        own, theirs, tolerance = self.means[graph], self.means[others], self.tolerance(graph, others)
        entry = np.abs(theirs[0] - own).argmax()  # One entry settles nearly all of a large suite.
        found = np.abs(theirs[:, entry] - own[entry]) > tolerance
        found[~found] = np.abs(theirs[~found] - own).max(1) > tolerance[~found]
        return found

    def faintly_differs(self, graph: int, others: np.ndarray) -> np.ndarray:
        """Which of the other graphs differ from this one by more than the rounding that was seen, if ever so little."""
        return (np.abs(self.means[others] - self.means[graph]) > self.noise[others] + self.noise[graph]).any(1)


def threshold(pairs: int) -> float:
    """The value that the statistic of `means_differ` must exceed, if so many pairs are tested."""
    return math.sqrt(2 * math.log(pairs / RISK))


def means_differ(first: np.ndarray, second: np.ndarray, tolerance: float, pairs: int) -> bool:
    r"""Test whether two graphs' outputs `(copies, entries)` have different means.

    Half of the copies choose a direction, by Fisher's discriminant. The other half give the differences $d_i$ along it.
    For isomorphic graphs each $d_i$ is as likely as $-d_i$. By Hoeffding's inequality, $\sum d_i / \sqrt{\sum d_i^2}$
    then exceeds t with a probability of at most $e^{-t^2/2}$, whatever the distribution of the outputs is.
    """
    choosing, testing = np.array_split(first - second, 2)
    gap = choosing.mean(0)
    if not (entries := np.abs(gap) > tolerance).any():
        return False
    scale = choosing[:, entries].std(0) + tolerance
    # The covariance may be singular, so a small multiple of the identity is added before it is inverted.
    _, singular, axes = np.linalg.svd((choosing - gap)[:, entries] / scale, full_matrices=False)
    variances, scaled = singular**2 / len(choosing), gap[entries] / scale
    shrinkage = _SHRINKAGE[2 * len(scaled) > len(choosing)]
    direction = (scaled - axes.T @ (variances / (variances + shrinkage) * (axes @ scaled))) / scale
    along = testing[:, entries] @ direction
    is_beyond_rounding = along.mean() > tolerance * np.abs(direction).max()
    return bool(is_beyond_rounding and along.sum() > threshold(pairs) * np.linalg.norm(along))
