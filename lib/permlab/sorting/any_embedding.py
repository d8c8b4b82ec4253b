"""The search for extreme pairs, on any differentiable embedding. Every point stays within the unit ball."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from permlab._core import Device, PermlabError, Seed, as_generator, choose_device, whole_number, with_float64
from permlab._core.kernels import plain_kernels
from permlab.sorting.precision import in_float64
from permlab.sorting.ratios import MAX_COORDINATES, MAX_POINTS
from permlab.sorting.search.worst_pair import Progress, SearchStep
from permlab.sorting.smooth import Embedding
from permlab.symmetry import align
from permlab.symmetry.distance import frobenius_norm

CLOSEST = 1e-5
"""Pairs closer than this are skipped, since rounding errors would decide their ratio."""
_FIRST_RATE, _RATE_DECAY = 0.3, 6
"""The step length begins at this share of a pair's distance, and falls by the factor exp(_RATE_DECAY) in all."""


@dataclass(frozen=True, eq=False)
class WitnessedRatio:
    """A pair of sets that a search found, and the factor by which the embedding changes their distance."""

    ratio: float
    """‖f(X) − f(Y)‖ / d(X, Y) for the witness, in float64. A longer search might find a more extreme one."""
    witness: tuple[Tensor, Tensor]
    """The two sets X and Y, with a row for each point."""


def search_ratio(
    embedding: Embedding,
    n: int,
    d: int,
    *,
    largest: bool = False,
    seed: Seed = 0,
    starts: int = 128,
    steps: int = 300,
    device: Device = "auto",
    progress: Progress = None,
) -> WitnessedRatio:
    """Search for two sets whose distance an embedding shrinks the most, or stretches the most.

    The ratio of a pair is ‖f(X) − f(Y)‖ / d(X, Y), where d is `orbit_distance`. The lower Lipschitz constant is at most
    the smallest ratio found. The search uses gradient descent, and keeps every point in the unit ball.

    Args:
        embedding: A differentiable module or function f, from sets `(batch, n, d)` to `(batch, ...)`. It is run in
            float64, whatever the type of its weights. A module is copied, and put in eval mode.
        n: The number of points in a set, at most 64.
        d: The number of features of a point. n·d is at most 512.
        largest: Look for the largest ratio instead. The upper Lipschitz constant is at least that.
        seed: A number or a `torch.Generator`, which fixes the starting pairs.
        starts: How many pairs the search starts from.
        steps: How many gradient steps each pair takes.
        device: Where the search runs, such as `cpu` or `cuda`. `auto` chooses for you.
        progress: A function that is called with a `SearchStep` as the search goes on.

    Returns:
        A `WitnessedRatio`, with the `ratio` and the two `(n, d)` sets that give it.

    >>> search_ratio(lambda x: x.sum(1), n=2, d=1, starts=8, steps=20).ratio < 1e-3  # two sets can have one sum
    True
    """
    n = whole_number("n", n, 1, MAX_POINTS)
    shape = whole_number("starts", starts, 1, 100_000), 2, n, whole_number("d", d, 1, MAX_COORDINATES // n)
    steps = whole_number("steps", steps, 1, 100_000)
    target = with_float64(choose_device(device))

    pairs = 0.5 * torch.randn(shape, generator=as_generator(seed), dtype=torch.float64) / math.sqrt(d)
    # Of every four pairs, one stays random, one has Y = −X, one splits a repeated point, and one has Y close to X.
    pairs[1::4, 1] = -pairs[1::4, 0]
    pairs[2::4] = _near_a_repeat(pairs[2::4, 0], torch.logspace(-5, -1, len(pairs[2::4]), dtype=torch.float64))
    pairs[3::4, 1] = pairs[3::4, 0] + 0.1 * pairs[3::4, 1]
    with in_float64(embedding, target) as embed:
        begun = _in_ball(pairs.to(target))
        ratios, best = search_from(partial(_ratios, embed), begun, _in_ball, CLOSEST, steps, largest, progress)
    place = ratios.argmax() if largest else ratios.argmin()
    x, y = best[place].cpu()
    return WitnessedRatio(float(ratios[place]), (x, y))


def search_from(
    measure: Callable[[Tensor], tuple[Tensor, Tensor]],
    pairs: Tensor,
    confine: Callable[[Tensor], Tensor],
    closest: float,
    steps: int,
    largest: bool,
    progress: Progress = None,
) -> tuple[Tensor, Tensor]:
    """The most extreme ratio that gradient steps reach from each of `(count, 2, n, d)` pairs, and the pair that has it.

    Args:
        measure: Gives the ratio of each pair, and how far its points are apart in the Frobenius norm.
        confine: Moves points back into the region that is searched.
        closest: Pairs closer than this are skipped.
    """
    sign = -1 if largest else 1
    best, least, velocity = pairs, pairs.new_full((len(pairs),), torch.inf), torch.zeros_like(pairs)
    for step in range(steps):
        with torch.enable_grad(), plain_kernels(pairs.device):
            pairs = pairs.detach().requires_grad_()
            ratios, distances = measure(pairs)
            (gradient,) = torch.autograd.grad(ratios.sum(), pairs)
        pairs, distances = pairs.detach(), distances.detach()
        scores = (sign * ratios.detach()).masked_fill(distances < closest, torch.inf).nan_to_num(torch.inf, torch.inf)
        best, least = pairs.where((scores < least).view(-1, 1, 1, 1), best.detach()), scores.minimum(least)
        if progress and (step % 10 == 0 or step == steps - 1):
            progress(SearchStep((step + 1) / steps, sign * float(least.min()), best[least.argmin()].cpu()))
        # Steps are in proportion to the pair's distance, so that a close pair is searched as finely as a far one.
        gradient = gradient.nan_to_num().flatten(1, 2)
        direction = gradient / frobenius_norm(gradient).clamp_min(1e-300).view(-1, 1, 1)
        velocity = 0.8 * velocity + 0.2 * sign * direction.view_as(pairs)
        rate = _FIRST_RATE * math.exp(-_RATE_DECAY * (step / steps) ** 2) * distances.clamp_min(closest)
        pairs = confine(pairs - rate.view(-1, 1, 1, 1) * velocity)
    if not least.min().isfinite():
        raise PermlabError("the embedding gave no finite value; make sure that it is defined on all points in range")
    return sign * least, best


@torch.no_grad()
def ratios_near_a_repeat(embedding: Embedding, n: int, d: int, gaps: Tensor, *, seed: Seed = 0) -> Tensor:
    """For each gap t, the ratio of one pair: a set that holds a point c twice, against the same with c ± t·u.

    The first-order changes of the two points cancel in a smooth embedding, so its ratio falls in proportion to t.
    """
    shape = 1, whole_number("n", n, 2, MAX_POINTS), whole_number("d", d, 1, MAX_COORDINATES)
    points = 0.5 * _in_ball(torch.randn(shape, generator=as_generator(seed), dtype=torch.float64))
    pairs = _near_a_repeat(points.expand(len(gaps), -1, -1), gaps.double())
    with in_float64(embedding, torch.device("cpu")) as embed:
        return _ratios(embed, pairs)[0]


def _near_a_repeat(points: Tensor, gaps: Tensor) -> Tensor:
    pairs = torch.stack([points, points], 1)
    if points.shape[1] > 1:
        offset = gaps[:, None] * normalize(points[:, 1], dim=-1)
        pairs[:, 0, 1], pairs[:, 1, 0], pairs[:, 1, 1] = points[:, 0], points[:, 0] + offset, points[:, 0] - offset
    return pairs


def _in_ball(points: Tensor) -> Tensor:
    return points / points.norm(dim=-1, keepdim=True).clamp_min(1)


def _ratios(embedding: Embedding, pairs: Tensor) -> tuple[Tensor, Tensor]:
    x, y = pairs.unbind(1)
    outputs = embedding(torch.cat([x, y]))
    first, second = outputs.reshape(2, len(x), -1)
    distances = (x - align(x, y)).flatten(1).norm(dim=1)
    return (first - second).norm(dim=1) / distances.clamp_min(1e-300), distances
