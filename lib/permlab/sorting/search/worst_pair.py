"""Adversarial search for the pair of sets that a sorting embedding squeezes most.

Pairs are held as one tensor of shape `(..., 2, n, d)`. The worst pair of n points is often a smaller pair with common
points added, so the search works up through the sizes and carries its best pairs along.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from permlab._core import with_float64
from permlab.sorting.search import enumeration, starts
from permlab.sorting.search.beam import beam_starts
from permlab.sorting.search.polish import pair_ratios
from permlab.sorting.search.population import Population, ranked
from permlab.sorting.search.starts import normalized
from permlab.symmetry import align

_CARRIED = 8
_EVERY_SIZE_UP_TO = 6
_FULL_COST = 200
"""A pair that costs more than this, roughly in projections, gets fewer starts."""
_COLLISION = 1e-13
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


Progress = Callable[[SearchStep], object] | None


def worst_pair(
    key: Tensor, n: int, count: int, steps: int, generator: torch.Generator, device: torch.device, progress: Progress
) -> Tensor:
    """The pair of least ratio found, in float64 on the CPU, centred, aligned and at orbit distance 1."""
    collision = starts.exact_collision(key, n) if len(key) > 1 else None
    scale = float(torch.linalg.matrix_norm(key, 2)) or 1.0
    key = key / scale
    sizes = sorted({*range(3, min(n, _EVERY_SIZE_UP_TO) + 1), n} - {1, 2}) if len(key) > 1 else []

    found = [starts.translation(key), *([starts.two_points(key, generator)] if n > 1 else [])]
    found += starts.polygon(key, n)
    found += [] if collision is None else [collision]
    best = ranked(torch.cat([starts.grown(pairs, n, key, generator) for pairs in found]), key)
    for index, size in enumerate(sizes):
        solved = bool(pair_ratios(normalized(best[:1]), key) < _COLLISION)
        if solved and progress is None:  # someone who is watching still gets to see the descent
            break

        def report(share: float, ratio: float, pair: Tensor, index: int = index) -> None:
            if progress:
                progress(SearchStep((index + share) / len(sizes), scale * ratio, pair))

        smaller = [starts.grown(pairs, size, key, generator) for pairs in found if pairs.shape[2] <= size]
        tries, effort = _budget(key, size, n, count)
        fresh = _explore(key, torch.cat(smaller), tries, effort, steps, generator, device, report if progress else None)
        found.append(fresh[:_CARRIED])
        best = best if solved else ranked(torch.cat([best[:1], starts.grown(fresh[:1], n, key, generator)]), key)

    x, y = normalized(best[0])
    y = align(x, y)
    pair = torch.stack([x, y]) / (x - y).norm()
    if progress:
        progress(SearchStep(1.0, scale * float(pair_ratios(pair, key)), pair))
    return pair


def _budget(key: Tensor, size: int, n: int, count: int) -> tuple[int, int]:
    """The starts and the effort for one size. The valleys multiply with n, but past five points so does the cost."""
    effort = min(size - 2, 3) if n < _EVERY_SIZE_UP_TO else 1 + (size == n == _EVERY_SIZE_UP_TO)
    cost = size * (key.shape[1] + size**2 / 4) + (size * len(key)) ** 2 / 8
    return max(3, round(count * effort * min(1.0, _FULL_COST / cost))), effort


def _explore(
    key: Tensor,
    smaller: Tensor,
    count: int,
    effort: int,
    steps: int,
    generator: torch.Generator,
    device: torch.device,
    report: Callable[[float, float, Tensor], None] | None,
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
        is_smooth = key.shape[1] > 16 and population.least > 0.1  # so many columns leave no needles
        if population.least > _COLLISION and not is_smooth:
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
    watch: Callable[[float, float, Tensor], None] | None = None,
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
