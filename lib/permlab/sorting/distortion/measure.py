"""The function `distortion`: it samples pairs of a user's sets, and searches for worse ones."""

import math
import random
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from permlab._core import (
    Device,
    PermlabError,
    Seed,
    as_generator,
    as_tensor,
    choose_device,
    one_of,
    require_finite,
    whole_number,
    with_float64,
)
from permlab.sorting.any_embedding import CLOSEST, WitnessedRatio
from permlab.sorting.distortion.collision import collides, toward_collision
from permlab.sorting.distortion.result import Distortion
from permlab.sorting.distortion.ruler import POINTS_AT_ONCE, Distance, Pair, Ruler, length
from permlab.sorting.distortion.search import Region, has_settled, in_order, searched
from permlab.sorting.embedding import sort_embedding
from permlab.sorting.keys import checked_key
from permlab.sorting.precision import in_float64
from permlab.sorting.ratios import MAX_SAMPLED_POINTS, SampledRatios, pair_count
from permlab.sorting.smooth import Embedding
from permlab.symmetry import Sets
from permlab.symmetry.batches import ArrayLike

_STARTS, _STEPS = 8, 100
_TRIED_SETS, _TRIED_COLLISIONS = 8, 3
_RANDOM_STARTS, _RANDOM_POINTS = 16, 128
"""For each of `starts`, the search also begins at so many random pairs. For larger sets they are fewer, so that one
side of them holds at most the second number of points."""


def distortion(
    encoder: Embedding | ArrayLike,
    sets: Sets | ArrayLike,
    *,
    distance: Distance | Literal["auto"] = "auto",
    pairs: int | None = None,
    starts: int = _STARTS,
    steps: int | None = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> Distortion:
    """Measure how a key or any pooling changes the distances between your sets, and search for worse pairs.

    The ratio of a pair is the distance of its outputs over the distance of its sets. The distortion is the largest
    ratio over the least. Two sets at distance 0 have no ratio, and are skipped.

    Args:
        encoder: A `(d, D)` key, an aggregation of PyTorch Geometric, or a module or function from sets `(batch, n, d)`
            to `(batch, ...)`. It runs in float64 and in evaluation mode, never sees padding, and is left unchanged.
        sets: An array `(count, n, d)`, a list of `(n, d)` arrays of any sizes, or `Sets` with a mask.
        distance: With `wasserstein`, sets of all sizes are paired, and measured by `wasserstein_distance`. With
            `orbit`, only sets of equal size are paired, and measured by `orbit_distance`. `auto` takes the first if
            the sets have several sizes and the encoder's outputs have one width, or if it is a key.
        pairs: How many pairs to sample. The default is 10,000, or fewer for large sets. If there are no more pairs than
            that, all are measured.
        starts: The search begins at this many of the pairs with the smallest ratios, and as many with the largest. It
            also begins at up to 16 times as many random pairs.
        steps: The gradient steps of the search: by default 100, or fewer for large sets. Half as many follow, to see
            whether it has converged. Each feature stays within the range that it has in `sets`. With 0 there is no
            search, and the encoder needs no gradient.
        seed: A number or a `torch.Generator`, which fixes the sampled and the random pairs.
        device: Where the work is done, such as `cpu` or `cuda`. `auto` chooses for you.

    Returns:
        A `Distortion`, with the sampled ratios and the two most extreme pairs. It prints as a summary.

    >>> result = distortion([[1, 0], [0, 1]], [[[0, 0], [1, 1]], [[0, 1], [1, 0]], [[2, 0], [3, 1], [5, 5]]], steps=0)
    >>> result.distance, result.collides, result.colliding_pair
    ('wasserstein', True, (0, 1))
    """
    one_of("distance", distance, ("auto", "orbit", "wasserstein"))
    target, generator = with_float64(choose_device(device)), as_generator(seed)
    examples, columns = [points.to(target) for points in _examples(sets)], None
    if not callable(encoder):
        key = checked_key(encoder).to(target)
        encoder, columns = partial(sort_embedding, key=key), key.shape[1]
    sizes = [len(points) for points in examples]
    # Matching two sets takes about n³ operations, so the cubic mean of the sizes says what a typical pair costs.
    work = round((sum(size**3 for size in sizes) / len(sizes)) ** (1 / 3)), examples[0].shape[1], columns or 1
    count, starts = pair_count(pairs, *work), whole_number("starts", starts, 1, 10_000)
    if steps is None:
        steps = max(3, min(_STEPS, 4 * pair_count(None, *work) // starts))
    steps = whole_number("steps", steps, 0, 100_000)

    with in_float64(encoder, target) as embed, torch.no_grad():
        ruler = Ruler(embed, "orbit", columns)
        ruler = replace(ruler, distance=_chosen_distance(ruler, examples, distance))
        chosen = _choose_pairs(sizes if ruler.distance == "orbit" else [0] * len(sizes), count, generator)
        return _measured(ruler, examples, chosen, starts, steps, generator)


def _measured(
    ruler: Ruler, examples: list[Tensor], chosen: Tensor, starts: int, steps: int, generator: torch.Generator
) -> Distortion:
    everything = torch.cat(examples)
    low, high = everything.amin(0), everything.amax(0)
    # Closer than this, the rounding of the data's own entries would decide a ratio.
    equal = 1e-12 * float(everything.abs().max())
    before, after = _distances(ruler, examples, chosen)
    if not (different := before > equal).any():
        repeats = ", apart from repeating all its points" if ruler.distance == "wasserstein" else ""
        raise PermlabError(f"every pair holds the same set twice{repeats}; pass sets that differ")
    sampled, chosen = SampledRatios(before[different], after[different]), chosen[different]
    closest = max(equal, min(CLOSEST * length(high - low), float(sampled.orbit_distances.min()) / 2))
    region, ratios = Region(low, high, closest), sampled.ratios

    def given_pair(place: Tensor) -> WitnessedRatio:
        first, second = chosen[place].tolist()
        return WitnessedRatio(float(ratios[place]), (examples[first], examples[second]))

    ascending, descending = (ratios.argsort(descending=each, stable=True)[:starts] for each in (False, True))
    lowest, highest = ([given_pair(place) for place in places] for places in (ascending, descending))
    largest, sees_size, reordered = highest[0], None, None
    tried = examples[:: math.ceil(len(examples) / _TRIED_SETS)]
    if ruler.columns is None:  # A key passes these trials by its formula.
        for x in tried:
            _require_separate_sets(ruler, x, everything.roll(len(everything) // 2, 0)[: len(x)], sampled)
        rotated = [(x, x.roll(1, 0)) for x in tried]
        swapped = [(x, torch.cat([x[:2].flip(0), x[2:]])) for x in tried]
        reordered = _changed(ruler, rotated + swapped, sampled)
        largest = reordered or largest
        if ruler.distance == "wasserstein" and not reordered:
            with suppress(PermlabError):  # The encoder may refuse a set that is twice as large.
                repeated = _changed(ruler, [(x, x.repeat(2, 1)) for x in tried], sampled)
                largest, sees_size = repeated or largest, repeated is not None

    least, verdict = _first_collision(ruler, lowest, highest[0].ratio)
    positions = chosen[ascending[lowest.index(least)]].tolist()
    colliding_pair = (positions[0], positions[1]) if verdict else None
    # The most extreme of the given pairs often lead to one local minimum, and would then seem to confirm each other.
    n = max(len(examples[index]) for index in chosen.unique().tolist())
    count = starts * max(1, min(_RANDOM_STARTS, _RANDOM_POINTS // n))
    settled, others = [], region.random_pairs(n, count, generator) if steps else []
    if steps and math.isfinite(largest.ratio):
        found, agrees = _search(ruler, region, [each.witness for each in highest] + others, steps, largest=True)
        largest = max(largest, found[0], key=lambda each: each.ratio)
        settled.append(agrees)
    if steps and not verdict:
        found, agrees = _search(ruler, region, [each.witness for each in lowest] + others, steps, largest=False)
        least, verdict = _first_collision(ruler, in_order([least, *found], largest=False), highest[0].ratio)
        settled.append(agrees)
    is_infinite = bool(verdict) or math.isinf(largest.ratio)
    return Distortion(
        sampled,
        chosen,
        _on_cpu(least),
        _on_cpu(largest),
        distance=ruler.distance,
        sizes=tuple(map(len, examples)),
        collides=verdict,
        colliding_pair=colliding_pair,
        converged=is_infinite or (all(settled) and verdict is False) if steps else None,
        sees_size=sees_size,
        depends_on_order=reordered is not None,
    )


def _on_cpu(found: WitnessedRatio) -> WitnessedRatio:
    return replace(found, witness=(found.witness[0].cpu(), found.witness[1].cpu()))


def _search(
    ruler: Ruler, region: Region, begun: list[Pair], steps: int, largest: bool
) -> tuple[list[WitnessedRatio], bool]:
    """Where the search ends from each start, with the most extreme pair first, and whether it has converged."""
    earlier = searched(ruler, region, begun, steps, largest)
    later = searched(ruler, region, [each.witness for each in earlier], max(2, steps // 2), largest)
    if not largest:
        solved = [toward_collision(ruler, region, each) for each in later[:_TRIED_COLLISIONS]]
        later = in_order(solved + later[_TRIED_COLLISIONS:], largest)
    return later, has_settled(earlier, later)


def _first_collision(ruler: Ruler, found: list[WitnessedRatio], largest: float) -> tuple[WitnessedRatio, bool | None]:
    """A collision among the pairs with the least ratios, or else the first pair. With it, the verdict on that pair."""
    verdicts = []
    for each in found[:_TRIED_COLLISIONS]:
        verdicts.append(collides(ruler, each.witness, largest))
        if verdicts[-1]:
            return each, True
    return found[0], verdicts[0]


def _changed(ruler: Ruler, pairs: list[Pair], sampled: SampledRatios) -> WitnessedRatio | None:
    """The first of some pairs at distance 0 whose outputs differ."""
    for pair in pairs:
        first, second = (ruler.embed(points[None]) for points in pair)
        if first.shape != second.shape:
            return WitnessedRatio(math.inf, pair)
        if _differ(first, second, sampled):
            return WitnessedRatio(math.inf, pair)
    return None


def _differ(first: Tensor, second: Tensor, sampled: SampledRatios) -> bool:
    """Whether two outputs differ by more than even rounding to float32 could cause."""
    return length(first - second) > 1e-5 * (length(first) + sampled.output_distances.median().item())


def _require_separate_sets(ruler: Ruler, x: Tensor, other: Tensor, sampled: SampledRatios) -> None:
    """Refuse an encoder whose output for `x` depends on the rest of its batch. A random one is reported later."""
    first, again, beside_other = (ruler.embed(torch.stack([x, second]))[0] for second in (x, x, other))
    if _differ(first, beside_other, sampled) and not _differ(first, again, sampled):
        raise PermlabError(
            "the encoder's output for a set depends on the other sets in its batch, so a pair has no ratio; it gets "
            "sets of shape (batch, n, d), and should pool and normalise each along axis 1 alone"
        )


def _chosen_distance(ruler: Ruler, examples: list[Tensor], asked: str) -> Distance:
    one_of_each_size = {len(points): index for index, points in enumerate(examples)}.values()
    if asked == "orbit" or (asked == "auto" and len(one_of_each_size) == 1):
        return "orbit"
    if ruler.columns or len({len(output) for output in ruler.outputs(examples, one_of_each_size).values()}) == 1:
        return "wasserstein"
    if asked == "auto":
        return "orbit"
    raise PermlabError(
        "the width of the encoder's output depends on the size of a set, so sets of different sizes cannot be "
        'compared; pass distance="orbit", or a pooling with one width, such as QuantilePooling'
    )


def _examples(sets: Any) -> list[Tensor]:
    """Each set as `(n, d)` in float64 on the CPU, without its padding."""
    if isinstance(sets, Sets):
        sets = [points[real] for points, real in zip(sets.x, sets.real, strict=True)]
    elif not isinstance(sets, list | tuple):
        array = as_tensor(sets, "sets")
        sets = list(array) if array.ndim else []
    examples = [as_tensor(points, f"set {index}").detach().cpu().double() for index, points in enumerate(sets)]
    if len(examples) < 2:
        raise PermlabError("a distortion needs two sets or more; pass an array of shape (count, n, d)")
    for index, points in enumerate(examples):
        if points.ndim != 2 or points.shape[1:] != examples[0].shape[1:] or points.numel() == 0:
            raise PermlabError(
                f"set {index} has shape {tuple(points.shape)}; pass sets of shape (n, d) that are not empty and share "
                "one d, with x[..., None] for sets of plain numbers"
            )
        if len(points) > MAX_SAMPLED_POINTS:
            raise PermlabError(f"set {index} has {len(points):,} points; subsample it to {MAX_SAMPLED_POINTS:,}")
        require_finite(points, f"set {index}")
    return examples


def _choose_pairs(groups: list[int], count: int, generator: torch.Generator) -> Tensor:
    """`count` different pairs of sets in one group, drawn evenly, or all if there are no more. As `(pairs, 2)`."""
    ordered, places = torch.tensor(groups).sort(stable=True)
    # In this order, a set's partners are those of its group that come after it. All pairs are numbered set by set.
    partners = torch.searchsorted(ordered, ordered, right=True) - torch.arange(len(groups)) - 1
    ends = partners.cumsum(0)
    if ends[-1] == 0:
        raise PermlabError(
            "no two sets have the same number of points, as the orbit distance needs; subsample them to a common size, "
            'or pass distance="wasserstein" and an encoder with one width for all sizes'
        )
    seed = int(torch.randint(2**62, (), generator=generator))
    numbers = torch.tensor(sorted(random.Random(seed).sample(range(int(ends[-1])), min(count, int(ends[-1])))))
    first = torch.searchsorted(ends, numbers, right=True)
    second = first + 1 + numbers - (ends - partners)[first]
    return places[torch.stack([first, second], 1)]


def _distances(ruler: Ruler, examples: list[Tensor], pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The distance and the output distance of each pair."""
    sizes = torch.tensor([len(points) for points in examples])[pairs]
    # Pairs of the same sizes are put together, so that a few calls of the encoder serve many of them.
    order = (sizes[:, 0] * (MAX_SAMPLED_POINTS + 1) + sizes[:, 1]).argsort(stable=True)
    chunks = (sizes[order].sum(1).cumsum(0) // (2 * POINTS_AT_ONCE)).unique_consecutive(return_counts=True)[1]
    before, after = torch.zeros(2, len(pairs), dtype=torch.float64)
    for some in order.split(chunks.tolist()):
        before[some], after[some] = (each.cpu() for each in ruler.measure(examples, pairs[some].tolist()))
    if not after.isfinite().all():
        x, y = pairs[~after.isfinite()][0].tolist()
        raise PermlabError(f"the encoder's output for set {x} or set {y} is not finite; fix it, or leave that set out")
    return before, after
