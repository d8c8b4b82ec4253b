"""The distance between two sets, and the distance between their outputs."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from permlab.sorting.smooth import Embedding
from permlab.symmetry import align
from permlab.symmetry.distance import frobenius_norm
from permlab.symmetry.transport import best_plan, moves, plan_by_rank

Distance = Literal["orbit", "wasserstein"]
Pair = tuple[Tensor, Tensor]
POINTS_AT_ONCE = 2**13


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures pairs of sets before and after one encoder. All that it returns is differentiable."""

    embed: Embedding
    distance: Distance
    columns: int | None = None
    """For a key, its number of columns. Under the Wasserstein distance, its sorted columns are compared in that
    distance too. So two sets of equal size have the same ratio under both distances."""

    def measure(self, sets: Sequence[Tensor], pairs: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The distance and the output distance of each pair of positions in `sets`."""
        outputs = self.outputs(sets, {index for pair in pairs for index in pair})
        groups, parts = grouped((len(sets[i]), len(sets[j])) for i, j in pairs), []
        for group in groups:
            sides = [[pairs[place][side] for place in group] for side in (0, 1)]
            x, y = (torch.stack([sets[index] for index in side]) for side in sides)
            first, second = (torch.stack([outputs[index] for index in side]) for side in sides)
            first, second = self.side_by_side(first, second)
            parts.append(torch.stack([self.distances(x, y), frobenius_norm((first - second)[:, None])]))
        before, after = torch.cat(parts, 1)[:, torch.tensor([place for group in groups for place in group]).argsort()]
        return before, after

    def outputs(self, sets: Sequence[Tensor], wanted: Iterable[int]) -> dict[int, Tensor]:
        """The flat output of each wanted set. Only sets of one size share a call, so the encoder sees no padding."""
        indices, found = sorted(wanted), dict[int, Tensor]()
        for group in grouped(len(sets[index]) for index in indices):
            chosen = [indices[place] for place in group]
            found |= zip(chosen, self.embed(torch.stack([sets[index] for index in chosen])), strict=True)
        return found

    def distances(self, x: Tensor, y: Tensor) -> Tensor:
        """The distances between the sets `(count, n, d)` and `(count, m, d)`, as `(count,)`."""
        n, m = x.shape[1], y.shape[1]
        if n == m:
            return frobenius_norm(x - align(x, y)) / self.scale(n, m)
        return torch.stack([frobenius_norm(moves(*pair, best_plan(*pair))) for pair in zip(x, y, strict=True)])

    def side_by_side(self, first: Tensor, second: Tensor) -> Pair:
        """Two batches of outputs in one shape, so that the norm of their difference is the output distance."""
        if self.columns is None or self.distance == "orbit":
            return first, second
        first, second = (each.unflatten(1, (-1, self.columns)) for each in (first, second))
        sources, targets, masses = (part.to(first.device) for part in plan_by_rank(first.shape[1], second.shape[1]))
        weights = masses.sqrt()[:, None]
        return (first[:, sources] * weights).flatten(1), (second[:, targets] * weights).flatten(1)

    def scale(self, n: int, m: int) -> float:
        """A distance times this is how far the points must move, in the Frobenius norm. For n ≠ m that is rough."""
        return 1.0 if self.distance == "orbit" else math.sqrt(math.sqrt(n * m))


def grouped(labels: Iterable[Hashable]) -> list[list[int]]:
    """The positions of equal labels, in one list for each label."""
    groups = defaultdict(list)
    for place, label in enumerate(labels):
        groups[label].append(place)
    return list(groups.values())


def length(values: Tensor) -> float:
    """The Euclidean norm of all entries, also where their squares would overflow or underflow."""
    return float(frobenius_norm(values.reshape(1, -1)))
