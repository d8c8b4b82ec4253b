"""The search for the pair of sets whose distance a sorting embedding shrinks the most.

Pairs are held as one tensor of shape `(..., 2, n, d)`. The worst pair of n points is often a smaller pair with common
points added. So the search goes from small sizes to large ones, and starts each size from the best pairs of the smaller
ones. What it does at one size does not depend on n, so with one seed its result never rises with n.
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
from permlab.sorting.search.population import MOST_CHANGES, Population, ranked
from permlab.sorting.search.starts import normalized

_CARRIED = 8
"""How many of the best pairs of one size are used as starts for the larger sizes."""
_SIZES = (3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 24, 32, 64, 128, 256)
"""The numbers of points at which the search runs, as far as they are at most n."""
_THOROUGH_UP_TO = 5
"""Up to this many points, a larger size gets more effort, since it has more local minima. Beyond, that is too slow."""
_EXPLORED_POINTS, _EXPLORED_COORDINATES = 12, 128
"""Larger sets get only gradient descent, since the other methods invert matrices."""
_MOST_PRODUCTS = 2**25
"""A size is left out if projecting one set takes more multiplications than this."""
_FULL_COST = 200
"""A pair that costs more than this, roughly in projections, gets fewer starts."""
COLLISION = 1e-13
"""A ratio below this share of σ₁ is a collision, up to rounding."""
_LARGEST_BUILT = 2048
"""The most points in a set that `starts.polygon` or `starts.product` may build."""
_STARTS_PER_ENUMERATION = 150
"""An enumeration takes seconds, so a small budget gets none. The default gets four."""
_MOMENTUM, _GRADIENT_WEIGHT = 0.8, 0.2
_RATE_DECAY = 4.5
"""The step length of `descend` falls by the factor exp(_RATE_DECAY) from the first step to the last."""
_NEW_RATE, _RESTART_RATE = 0.3, 0.2
"""Its first step length, from new starts and from good pairs with noise added."""
_RESTART_NOISE = 0.15, 0.9
"""The least and the most noise that is added to a pair of norm 1."""
_RESTART_EVERY, _FIRST_RESTART = 4, 2
"""In which generations that happens."""
_STEPS_PER_GENERATION = 30
"""The budget is given in gradient steps. This many of them pay for one generation of the population."""
_STRETCH_POWERS = (0.0, 0.5, 1.0)
"""No stretch, half the stretch and the full stretch. See `_stretches`."""
_MANY_COLUMNS, _LARGE_RATIO = 16, 0.1
"""With more columns and a larger ratio than these, the minimum is wide. Random starts find it without enumeration."""
_DESCENT_SHARE, _ENUMERATION_SHARE, _EVOLUTION_SHARE = 0.4, 0.1, 0.5
"""The parts of the progress bar for one size."""


@dataclass(frozen=True, eq=False)
class SearchStep:
    """The state of a search, which is passed to its `progress` function."""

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

    found = [starts.translation(key)]
    if n > 1:
        found.append(starts.two_points(key, generator))
    found += starts.polygon(key, min(n, _LARGEST_BUILT))
    if collision is not None:
        found.append(collision)
    for pairs in found:
        best.consider(pairs)
    if sizes and not best.collides:
        for pairs in starts.product(key, min(n, _LARGEST_BUILT)):
            best.consider(pairs)
    if sizes and not best.collides:
        for vectors in cubes.vector_counts(key, n):
            best.consider(cubes.cube(key, vectors))

    def reporter(index: int, parts: int) -> Report | None:
        if progress is None:
            return None
        return lambda share, ratio, pair: progress(SearchStep((index + share) / parts, scale * ratio, pair))

    if best.collides and progress and sizes and _is_explored(key, n):
        # The answer is already known. This descent runs only so that `progress` has steps to show.
        shown = torch.Generator().manual_seed(0)
        _descent(key, n, min(count, 64), steps, shown, device, reporter(0, 1))
    for index, size in enumerate(sizes):
        if best.collides:
            break
        tries, effort = _budget(key, size, count)
        report = reporter(index, len(sizes))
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
        """Keep the best of these pairs, if it is better than the best so far."""
        ratio, index = pair_ratios(normalized(pairs), self.key).min(0)
        if ratio < self.ratio - COLLISION:
            pair = normalized(without_common_points(normalized(pairs[index]), self.key))
            ratio = pair_ratios(pair, self.key)
            if ratio < self.ratio:
                self.pair, self.ratio = pair / (pair[0] - pair[1]).norm(), float(ratio)


def _is_explored(key: Tensor, size: int) -> bool:
    """Whether this size gets the full search of `_explore`, and not only gradient descent."""
    return size <= _EXPLORED_POINTS and size * len(key) <= _EXPLORED_COORDINATES


def _budget(key: Tensor, size: int, count: int) -> tuple[int, int]:
    """The number of starts for one size, and its effort, which is a factor from 1 to 3 on the amount of work."""
    effort = size - 2 if size <= _THOROUGH_UP_TO else 1
    cost = size * (key.shape[1] + size**2 / 4) + (size * len(key)) ** 2 / 8
    return max(3, round(count * effort * min(1.0, _FULL_COST / cost))), effort


def _descent(
    key: Tensor, n: int, count: int, steps: int, generator: torch.Generator, device: torch.device, report: Report | None
) -> Tensor:
    """Gradient descent alone, from new starts. Returns pairs, best first."""
    new, key32 = (part.to(device, torch.float32) for part in (starts.scattered(key, n, count, generator), key))
    pairs = descend(new, key32, torch.eye(len(key), device=device), steps, _NEW_RATE, report)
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
    """The full search at one size. It returns pairs, with the least ratio first.

    It descends from random starts, adds starts from the beam search and the enumeration, and lets the best evolve.
    """
    n, d = smaller.shape[2:]
    stretch = _stretches(key, count)

    def watch(done: float, ratio: float, pair: Tensor) -> None:
        if report:
            report(_DESCENT_SHARE * done, ratio, pair)

    new = starts.scattered(key, n, count, generator) @ stretch
    new, key32, stretch = (tensor.to(device, torch.float32) for tensor in (new, key, stretch))
    population = Population(smaller, key.to(with_float64(device)))
    descended = descend(new, key32, stretch, steps, _NEW_RATE, watch if report else None)
    population.climb_from(descended.cpu(), sortings=4, most=count)

    subsets = []
    if (n, d) == (enumeration.POINTS, enumeration.DIMENSIONS):
        subsets = enumeration.solvable_columns(key)[: max(0, count // _STARTS_PER_ENUMERATION - 1)]
    half = count // 2 + 1
    if n == _THOROUGH_UP_TO and not subsets:
        # Without the enumeration, only a long descent at full stretch finds the narrowest minima.
        full_stretch = stretch[len(_STRETCH_POWERS) - 1]
        stretched = torch.randn(3 * count, 2, n, d, generator=generator).to(new) @ full_stretch
        descended = descend(stretched, key32, full_stretch, 3 * steps, _NEW_RATE)
        population.climb_from(descended.cpu(), sortings=4, most=half)
    from_beam = beam_starts(population.key, n, 2 * count, population.least, generator)
    population.climb_from(from_beam, sortings=6, most=2 * count)
    for done, chosen in enumerate(subsets):
        minimum_is_wide = key.shape[1] > _MANY_COLUMNS and population.least > _LARGE_RATIO
        if population.least > COLLISION and not minimum_is_wide:
            population.absorb(enumeration.enumerated_starts(population.key, chosen, generator), generator)
        if report:
            share = _DESCENT_SHARE + _ENUMERATION_SHARE * (done + 1) / len(subsets)
            report(share, population.least, population.pairs[0].cpu())

    generations = math.ceil(effort * steps / _STEPS_PER_GENERATION)
    for generation in range(generations):
        if generation % _RESTART_EVERY == _FIRST_RESTART:
            # To leave a local minimum, add noise to the pairs themselves, and descend again.
            noise = normalized(torch.randn(new.shape, generator=generator).to(device) @ stretch)
            parents = population.pairs[torch.arange(count) % len(population.pairs)].to(new)
            noisy = parents + torch.linspace(*_RESTART_NOISE, count, device=device).view(-1, 1, 1, 1) * noise
            descended = descend(noisy, key32, stretch, steps // 2 + 1, _RESTART_RATE)
            population.climb_from(descended.cpu(), sortings=4, most=half)
        population.breed(half, 1 + generation % MOST_CHANGES, generator)
        if report:
            share = _DESCENT_SHARE + _ENUMERATION_SHARE + _EVOLUTION_SHARE * generation / generations
            report(share, population.least, population.pairs[0].cpu())
    population.finish()
    return population.pairs.cpu()


def _stretches(key: Tensor, count: int) -> Tensor:
    """A `(d, d)` matrix for each start, as `(count, 1, d, d)`, by which the start and its steps are multiplied.

    Under an ill-conditioned key, the worst sets are long and thin. So each matrix stretches the directions in which
    the key has small singular values. The starts take the `_STRETCH_POWERS` in turn.
    """
    left, values, _ = torch.linalg.svd(key)
    values = torch.nn.functional.pad(values, (0, len(key) - len(values))).clamp_min(1e-3)
    matrices = (left * values ** -torch.tensor(_STRETCH_POWERS)[:, None, None]) @ left.T
    return matrices[torch.arange(count) % len(matrices), None]


@torch.enable_grad()
def descend(
    pairs: Tensor,
    key: Tensor,
    stretch: Tensor,
    steps: int,
    rate: float,
    watch: Report | None = None,
) -> Tensor:
    """Lower the ratios of many pairs at once, by normalised gradient descent with momentum.

    Args:
        pairs: The starts, of shape `(count, 2, n, d)`.
        key: The `(d, D)` matrix.
        stretch: A `(d, d)` preconditioner, or one for each start.
        steps: The number of steps.
        rate: The first step length. The pairs have norm 1.
        watch: A function that is told about the progress.

    Returns:
        For each start, the best point that it visited.
    """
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
        velocity = _MOMENTUM * velocity + _GRADIENT_WEIGHT * normalized(normalized(gradient @ stretch) @ stretch)
        pairs = pairs - rate * math.exp(-_RATE_DECAY * (step / steps) ** 2) * velocity
    return best
