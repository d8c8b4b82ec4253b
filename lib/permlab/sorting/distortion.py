"""How much a key or an encoder distorts the distances between a user's own sets."""

import math
import random
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from permlab._core import (
    Device,
    PermlabError,
    Seed,
    as_generator,
    as_tensor,
    choose_device,
    require_finite,
    whole_number,
    with_float64,
)
from permlab.sorting.any_embedding import CLOSEST, WitnessedRatio, search_from
from permlab.sorting.embedding import sort_embedding
from permlab.sorting.keys import checked_key
from permlab.sorting.precision import in_float64
from permlab.sorting.ratios import MAX_SAMPLED_POINTS, SampledRatios, pair_count
from permlab.sorting.smooth import Embedding
from permlab.symmetry import Sets, orbit_distance
from permlab.symmetry.batches import ArrayLike

_POINTS_AT_ONCE = 2**13
_STARTS, _STEPS = 8, 100


@dataclass(frozen=True, eq=False)
class Distortion:
    """Ratios ‖f(X) − f(Y)‖ / d(X, Y) on some sets, and near them. None of them is a proven bound."""

    sampled: SampledRatios
    """The orbit distance and the output distance of each of `pairs`."""
    pairs: Tensor
    """`(count, 2)`: the positions of the two sets of each pair."""
    least: WitnessedRatio
    """The least ratio that a search reached from the pairs with the smallest ratios."""
    largest: WitnessedRatio
    """The largest ratio that it reached from the pairs with the largest ratios."""

    @property
    def distortion_sampled(self) -> float:
        """The largest ratio over the least, among the pairs of the sets themselves."""
        return _quotient(float(self.sampled.ratios.max()), self.sampled.least)

    @property
    def distortion_witnessed(self) -> float:
        """The largest ratio over the least, after the search. The encoder's true distortion is at least this."""
        return _quotient(self.largest.ratio, self.least.ratio)


def distortion(
    encoder: Embedding | ArrayLike,
    sets: Sets | ArrayLike,
    *,
    pairs: int | None = None,
    starts: int = _STARTS,
    steps: int | None = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> Distortion:
    """Measure how a key or any encoder changes the distances between your sets, and search for worse pairs nearby.

    Only sets of one size have an orbit distance, so only they are paired. Two sets that are equal are skipped.

    Args:
        encoder: A `(d, D)` key, or a module or function from sets `(batch, n, d)` to `(batch, ...)`, run in float64.
        sets: An array `(count, n, d)`, a list of `(n, d)` arrays of any sizes, or `Sets` with a mask.
        pairs: How many pairs to sample. The default is 10,000, or fewer for large sets. If there are no more pairs than
            that, all are measured.
        starts: The search begins at this many of the pairs with the smallest ratios, and as many with the largest.
        steps: The gradient steps of the search: by default 100, or fewer for large sets. Each feature stays within the
            range that it has in `sets`. With 0 there is no search, and the encoder needs no gradient.
        seed: A number or a `torch.Generator`, which fixes the sampled pairs.
        device: Where the work is done, such as `cpu` or `cuda`. `auto` chooses for you.

    Returns:
        A `Distortion`, with the sampled ratios and the two most extreme pairs.

    >>> result = distortion([[1, 0], [0, 1]], [[[0, 0], [1, 1]], [[0, 1], [1, 0]], [[2, 0], [3, 1]]], steps=0)
    >>> result.least.ratio, result.pairs[result.sampled.ratios.argmin()].tolist()  # the first two sets collide
    (0.0, [0, 1])
    """
    target, generator = with_float64(choose_device(device)), as_generator(seed)
    examples = [points.to(target) for points in _examples(sets)]
    n, d = max(map(len, examples)), examples[0].shape[1]
    if callable(encoder):
        embed, outputs = in_float64(encoder, target), 1
    else:
        key = checked_key(encoder).to(target)
        embed, outputs = in_float64(partial(sort_embedding, key=key), target), key.shape[1]
    starts = whole_number("starts", starts, 1, 10_000)
    if steps is None:
        steps = max(3, min(_STEPS, 4 * pair_count(None, n, d, outputs) // starts))
    steps = whole_number("steps", steps, 0, 100_000)

    everything = torch.cat(examples)
    low, high = everything.amin(0), everything.amax(0)
    # Closer than this, the rounding of the data's own entries would decide a ratio.
    equal = 1e-12 * float(everything.abs().max())
    chosen = _choose_pairs([len(points) for points in examples], pair_count(pairs, n, d, outputs), generator)
    before, after = _distances(embed, examples, chosen)
    different = before > equal
    if not different.any():
        raise PermlabError("every pair holds the same set twice; pass sets that differ")
    sampled, chosen = SampledRatios(before[different], after[different]), chosen[different]

    def extreme(largest: bool) -> WitnessedRatio:
        worst = sampled.ratios.argsort(descending=largest)[:starts]
        x, y = (examples[index].cpu() for index in chosen[worst[0]])
        found = [WitnessedRatio(float(sampled.ratios[worst[0]]), (x, y))]
        closest = max(equal, min(CLOSEST * float((high - low).norm()), float(sampled.orbit_distances.min()) / 2))
        for positions in _by_size(examples, chosen[worst]) if steps else []:
            begun = _stacked(examples, chosen[worst[positions]])
            found.append(search_from(embed, begun, lambda points: points.clamp(low, high), closest, steps, largest))
        return (max if largest else min)(found, key=lambda each: each.ratio)

    return Distortion(sampled, chosen, extreme(largest=False), extreme(largest=True))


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


def _choose_pairs(sizes: list[int], count: int, generator: torch.Generator) -> Tensor:
    """`count` different pairs of sets of equal size, drawn evenly, or all if there are no more. As `(pairs, 2)`."""
    ordered, places = torch.tensor(sizes).sort(stable=True)
    # In this order, a set's partners are those of its size that come after it. All pairs are numbered set by set.
    partners = torch.searchsorted(ordered, ordered, right=True) - torch.arange(len(sizes)) - 1
    ends = partners.cumsum(0)
    if ends[-1] == 0:
        raise PermlabError("no two sets have the same number of points; subsample them to a common size")
    seed = int(torch.randint(2**62, (), generator=generator))
    numbers = torch.tensor(sorted(random.Random(seed).sample(range(int(ends[-1])), min(count, int(ends[-1])))))
    first = torch.searchsorted(ends, numbers, right=True)
    second = first + 1 + numbers - (ends - partners)[first]
    return places[torch.stack([first, second], 1)]


@torch.no_grad()
def _distances(embed: Embedding, examples: list[Tensor], pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The orbit distance and the output distance of each pair."""
    before, after = torch.zeros(2, len(pairs), dtype=torch.float64)
    for positions in _by_size(examples, pairs):
        n = len(examples[pairs[positions[0], 0]])
        for some in positions.split(max(1, _POINTS_AT_ONCE // n)):
            x, y = _stacked(examples, pairs[some]).unbind(1)
            used, where = pairs[some].unique(return_inverse=True)  # a set is embedded once, however many pairs hold it
            first, second = embed(_stacked(examples, used))[where.to(x.device)].unbind(1)
            before[some], after[some] = orbit_distance(x, y).cpu(), (first - second).norm(dim=1).cpu()
    if not after.isfinite().all():
        x, y = pairs[~after.isfinite()][0].tolist()
        raise PermlabError(f"the encoder's output for set {x} or set {y} is not finite; fix it, or leave that set out")
    return before, after


def _by_size(examples: list[Tensor], pairs: Tensor) -> list[Tensor]:
    """The positions in `pairs`, in one group for each size of set."""
    sizes = torch.tensor([len(examples[index]) for index in pairs[:, 0].tolist()])
    return [(sizes == size).nonzero()[:, 0] for size in sizes.unique()]


def _stacked(examples: list[Tensor], indices: Tensor) -> Tensor:
    """Sets of one size, as `(*indices.shape, n, d)`."""
    return torch.stack([examples[index] for index in indices.flatten().tolist()]).unflatten(0, indices.shape)


def _quotient(largest: float, least: float) -> float:
    return largest / least if least else math.inf
