"""Adversarial search for the pair of sets that a sorting embedding squeezes most.

Pairs are held as one tensor of shape `(..., 2, n, d)`. The worst pair of n points is often a smaller pair with common
points added, so the search works up through the sizes and carries its best pairs along. What it does at
one size does not depend on n, so with one seed its result never rises with n.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from permlab._core import with_float64
from permlab.sorting.search import cubes, enumeration, starts
from permlab.sorting.search.beam import beam_starts
from permlab.sorting.search.padding import without_common_points
from permlab.sorting.search.polish import pair_ratios
from permlab.sorting.search.population import Population, ranked
from permlab.sorting.search.starts import normalized

_CARRIED = 8
_SIZES = (3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 24, 32, 64, 128, 256)
_THOROUGH_UP_TO = 5
"""The valleys multiply with the size, but past this many points so does the cost."""
_EXPLORED_POINTS, _EXPLORED_COORDINATES = 12, 128
"""Larger sets get only gradient descent, since the other methods invert matrices."""
_MOST_PRODUCTS = 2**25
"""A size is left out if projecting one set takes more multiplications than this."""
_FULL_COST = 200
"""A pair that costs more than this, roughly in projections, gets fewer starts."""
COLLISION = 1e-13
_LARGEST_POLYGON = 2048
_STARTS_PER_ENUMERATION = 150
"""An enumeration takes seconds, so a small budget gets none. The default gets four."""


@dataclass(frozen=True, eq=False)
class SearchStep:
    """A report from a search that is under way."""

    done: float
    """The share of its budget that is spent."""
    ratio: float
    """The least ratio so far."""
    pair: Tensor
    """`(2, m, d)`: two sets with that ratio, of n points or fewer."""
    proven: float = 0.0
    """The best lower bound that is proven so far."""
    unchecked: float = 0.0
    """The lower bound that the solver has reached. It is not proven until the exact check at the end."""


Progress = Callable[[SearchStep], object] | None
Report = Callable[[float, float, Tensor], object]
"""Takes the share of the work that is done, the least ratio, and its pair."""


def worst_pair(
    key: Tensor, n: int, count: int, steps: int, generator: torch.Generator, device: torch.device, progress: Progress
) -> Tensor:
    """The pair of least ratio found, as `(2, m, d)` with m ≤ n, in float64, aligned and at orbit distance 1."""
    collision = starts.exact_collision(key, n) if len(key) > 1 else None
    scale = float(torch.linalg.matrix_norm(key, 2)) or 1.0
    key = key / scale
    sizes = [size for size in _SIZES if size <= n and len(key) > 1 and size * key.numel() <= _MOST_PRODUCTS]
    best = _Best(key)

    found = [starts.translation(key), *([starts.two_points(key, generator)] if n > 1 else [])]
    found += starts.polygon(key, min(n, _LARGEST_POLYGON))
    found += [] if collision is None else [collision]
    for pairs in found:
        best.consider(pairs)
    if sizes and not best.collides:
        for vectors in cubes.vector_counts(key, n):
            best.consider(cubes.cube(key, vectors))

    def reporter(index: int, parts: int) -> Report | None:
        if progress is None:
            return None
        return lambda share, ratio, pair: progress(SearchStep((index + share) / parts, scale * ratio, pair))

    if best.collides and progress and sizes and _is_explored(key, n):
        # The answer is known, but someone who is watching still gets to see a descent.
        shown = torch.Generator().manual_seed(0)
        _descent(key, n, min(count, 64), steps, shown, device, reporter(0, 1))
    for index, size in enumerate(sizes):
        if best.collides:
            break
        (tries, effort), report = _budget(key, size, count), reporter(index, len(sizes))
        if not _is_explored(key, size):
            fresh = _descent(key, size, tries, steps, generator, device, report)
        else:
            smaller = [starts.grown(pairs, size, key, generator) for pairs in found if pairs.shape[2] <= size]
            length = steps if size <= _THOROUGH_UP_TO else steps // 2 + 1
            fresh = _explore(key, torch.cat(smaller), tries, effort, length, generator, device, report)
        found.append(fresh[:_CARRIED])
        best.consider(fresh[:_CARRIED])

    if progress:
        progress(SearchStep(1.0, scale * best.ratio, best.pair))
    return best.pair


class _Best:
    """The best pair so far, of whatever size. Among ratios that agree to rounding, the earlier pair stays."""

    pair: Tensor

    def __init__(self, key: Tensor) -> None:
        self.key, self.ratio = key, math.inf

    @property
    def collides(self) -> bool:
        return self.ratio < COLLISION

    def consider(self, pairs: Tensor) -> None:
        ratio, index = pair_ratios(normalized(pairs), self.key).min(0)
        if ratio < self.ratio - COLLISION:
            pair = normalized(without_common_points(normalized(pairs[index]), self.key))
            ratio = pair_ratios(pair, self.key)
            if ratio < self.ratio:
                self.pair, self.ratio = pair / (pair[0] - pair[1]).norm(), float(ratio)


def _is_explored(key: Tensor, size: int) -> bool:
    return size <= _EXPLORED_POINTS and size * len(key) <= _EXPLORED_COORDINATES


def _budget(key: Tensor, size: int, count: int) -> tuple[int, int]:
    """The starts and the effort for one size."""
    effort = size - 2 if size <= _THOROUGH_UP_TO else 1
    cost = size * (key.shape[1] + size**2 / 4) + (size * len(key)) ** 2 / 8
    return max(3, round(count * effort * min(1.0, _FULL_COST / cost))), effort


def _descent(
    key: Tensor, n: int, count: int, steps: int, generator: torch.Generator, device: torch.device, report: Report | None
) -> Tensor:
    """Gradient descent alone, from new starts. Returns pairs, best first."""
    new, rough_key = (part.to(device, torch.float32) for part in (starts.scattered(key, n, count, generator), key))
    pairs = descend(new, rough_key, torch.eye(len(key), device=device), steps, 0.3, report)
    return ranked(pairs.cpu().double(), key)


def _explore(
    key: Tensor,
    smaller: Tensor,
    count: int,
    effort: int,
    steps: int,
    generator: torch.Generator,
    device: torch.device,
    report: Report | None,
) -> Tensor:
    """Descend from new starts, add the pairs that matchings fix, and breed the best. Returns pairs, best first."""
    n, d = smaller.shape[2:]
    # Under a skewed key the worst sets are long and thin. So starts and steps are stretched along its weak
    # directions: not at all for some starts, and in full for others.
    left, values, _ = torch.linalg.svd(key)
    values = torch.nn.functional.pad(values, (0, d - len(values))).clamp_min(1e-3)
    stretch = ((left * values ** -torch.tensor([0.0, 0.5, 1.0])[:, None, None]) @ left.T)[torch.arange(count) % 3, None]

    def watch(done: float, ratio: float, pair: Tensor) -> None:
        if report:
            report(0.4 * done, ratio, pair)

    new = starts.scattered(key, n, count, generator) @ stretch
    new, rough_key, stretch = (tensor.to(device, torch.float32) for tensor in (new, key, stretch))
    population = Population(smaller, key.to(with_float64(device)))
    population.climb_from(descend(new, rough_key, stretch, steps, 0.3, watch if report else None).cpu(), 4, count)
    enumerable = (n, d) == (enumeration.POINTS, enumeration.DIMENSIONS)
    subsets = enumeration.solvable_columns(key)[: max(0, count // _STARTS_PER_ENUMERATION - 1)] if enumerable else []
    if effort == 3 and not subsets:  # the narrowest valleys then yield only to a slow descent at full stretch
        patient = torch.randn(3 * count, 2, n, d, generator=generator).to(new) @ stretch[2]
        population.climb_from(descend(patient, rough_key, stretch[2], 3 * steps, 0.3).cpu(), 4, count // 2 + 1)
    population.climb_from(beam_starts(population.key, n, 2 * count, population.least, generator), 6, 2 * count)
    for done, chosen in enumerate(subsets):
        is_smooth = key.shape[1] > 16 and population.least > 0.1  # with many columns the minimum is wide
        if population.least > COLLISION and not is_smooth:
            population.absorb(enumeration.enumerated_starts(population.key, chosen, generator), generator)
        if report:
            report(0.4 + 0.1 * (done + 1) / len(subsets), population.least, population.pairs[0].cpu())
    generations = math.ceil(effort * steps / 30)
    for generation in range(generations):
        if generation % 4 == 2:  # a long jump: shake the pairs themselves, and descend again
            noise = normalized(torch.randn(new.shape, generator=generator).to(device) @ stretch)
            parents = population.pairs[torch.arange(count) % len(population.pairs)].to(new)
            shaken = parents + torch.linspace(0.15, 0.9, count, device=device).view(-1, 1, 1, 1) * noise
            population.climb_from(descend(shaken, rough_key, stretch, steps // 2 + 1, 0.2).cpu(), 4, count // 2 + 1)
        population.breed(count // 2 + 1, 1 + generation % 4, generator)
        if report:
            report(0.5 + 0.5 * generation / generations, population.least, population.pairs[0].cpu())
    population.finish()
    return population.pairs.cpu()


@torch.enable_grad()
def descend(
    pairs: Tensor,
    key: Tensor,
    stretch: Tensor,
    steps: int,
    rate: float,
    watch: Report | None = None,
) -> Tensor:
    """Normalised gradient descent with momentum on all starts at once, keeping the best point of each."""
    best, least = normalized(pairs), pairs.new_full((len(pairs),), torch.inf)
    velocity = torch.zeros_like(pairs)
    for step in range(steps):
        pairs = normalized(pairs).requires_grad_()
        ratios = pair_ratios(pairs, key)
        (gradient,) = torch.autograd.grad(ratios.sum(), pairs)
        pairs, ratios = pairs.detach(), ratios.detach()
        best, least = pairs.where((ratios < least).view(-1, 1, 1, 1), best), ratios.minimum(least)
        if watch and (step < 8 or step % 10 == 0):
            watch(step / steps, float(least.min()), best[least.argmin()].cpu().double())
        velocity = 0.8 * velocity + 0.2 * normalized(normalized(gradient @ stretch) @ stretch)
        pairs = pairs - rate * math.exp(-4.5 * (step / steps) ** 2) * velocity
    return best
