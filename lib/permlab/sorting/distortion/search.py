"""The search for more extreme pairs near a user's sets, and the check of whether it has converged."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from permlab.sorting.any_embedding import WitnessedRatio, search_from
from permlab.sorting.distortion.ruler import Pair, Ruler

SETTLED_WITHIN = 0.01
"""Two ratios count as the same result if they differ by at most this share."""


@dataclass(frozen=True, eq=False)
class Region:
    """The pairs that may be searched."""

    low: Tensor
    high: Tensor
    """`(d,)`: the range of each feature."""
    closest: float
    """Two sets must be this far apart, in the Frobenius norm. Otherwise rounding decides their ratio."""

    def confine(self, points: Tensor) -> Tensor:
        return points.clamp(self.low, self.high)

    def random_pairs(self, n: int, count: int, generator: torch.Generator) -> list[Pair]:
        """Pairs of sets of n points around the middle of the region. In every second pair, Y is X reflected."""
        offsets = torch.rand(count, 2, n, len(self.low), generator=generator, dtype=torch.float64) - 0.5
        offsets -= offsets.mean(2, keepdim=True) * (n > 1)
        offsets[::2, 1] = -offsets[::2, 0]
        pairs = self.low.lerp(self.high, 0.5 + 0.5 * offsets.to(self.low.device))
        return [(x, y) for x, y in pairs]


def searched(ruler: Ruler, region: Region, pairs: list[Pair], steps: int, largest: bool) -> list[WitnessedRatio]:
    """The most extreme pair that gradient steps reach from each of `pairs`, with the most extreme of all first."""
    sizes = [len(points) for pair in pairs for points in pair]
    places = torch.arange(len(sizes)).view(-1, 2).tolist()
    scales = region.low.new_tensor([ruler.scale(len(x), len(y)) for x, y in pairs])

    def unpadded(padded: Tensor) -> list[Tensor]:
        return [points[:size] for points, size in zip(padded.flatten(0, 1), sizes, strict=True)]

    def ratios(padded: Tensor) -> tuple[Tensor, Tensor]:
        before, after = ruler.measure(unpadded(padded), places)
        return after / before.clamp_min(1e-300), before * scales

    padded = pad_sequence([points for pair in pairs for points in pair], batch_first=True).unflatten(0, (-1, 2))
    reached, best = search_from(ratios, padded, region.confine, region.closest, steps, largest)
    sets = unpadded(best)
    found = [WitnessedRatio(float(ratio), (sets[i], sets[j])) for ratio, (i, j) in zip(reached, places, strict=True)]
    return in_order([each for each, ratio in zip(found, reached, strict=True) if ratio.isfinite()], largest)


def in_order(found: list[WitnessedRatio], largest: bool) -> list[WitnessedRatio]:
    return sorted(found, key=lambda each: each.ratio, reverse=largest)


def has_settled(earlier: list[WitnessedRatio], later: list[WitnessedRatio]) -> bool:
    """Whether further steps have not improved the best ratio, and a second start has reached that ratio too.

    The steps of one search become ever shorter, so its own last steps would always look settled.
    """
    best = later[0].ratio
    return len(later) > 1 and all(abs(each.ratio - best) <= SETTLED_WITHIN * best for each in (earlier[0], later[1]))
