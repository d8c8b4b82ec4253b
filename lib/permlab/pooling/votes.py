"""Pooling outputs that have no mean, such as class indices: the answer with the most weight wins."""

from collections import defaultdict
from collections.abc import Hashable

import torch
from torch import Tensor

_EQUAL_WEIGHTS = 1e-6
"""Totals that differ by a smaller share are a tie, so that rounding does not choose between them."""


def is_discrete(values: Tensor) -> bool:
    """Whether a tensor holds integers or booleans."""
    return not (values.is_floating_point() or values.is_complex())


def most_frequent(values: Tensor, weights: Tensor, apart: int = 0) -> Tensor:
    """Of `(m, ...)` values with `(m,)` weights, the answer with the most weight. In a tie, the lowest.

    The `apart` axes after the first, such as that of the elements, have a vote for each place. So do all axes of
    booleans. Integers along the other axes are one answer, since a mixture of two rankings need not be a ranking.

    >>> most_frequent(torch.tensor([[0, 7], [2, 5], [2, 6]]), torch.ones(3), apart=1).tolist()
    [2, 5]
    """
    if values.dtype != torch.bool and values.numel() and values.shape[apart + 1 :].numel() > 1:
        answers, numbers = values.cpu().flatten(0, apart).unique(dim=0, return_inverse=True)
        return answers[most_frequent(numbers.view(values.shape[: apart + 1]), weights, apart)].to(values)
    ranked, order = values.cpu().long().reshape(len(values), values[0].numel()).sort(0)
    running = weights.detach().cpu().double()[order].cumsum(0)
    is_last = torch.cat([ranked[1:] != ranked[:-1], torch.ones_like(ranked[:1], dtype=torch.bool)])
    # The running sum at the end of each run of equal values, less that at the end of the run before it.
    totals = running.where(is_last, 0).cummax(0).values.diff(dim=0, prepend=torch.zeros_like(running[:1]))
    first_best = (totals >= (1 - _EQUAL_WEIGHTS) * totals.amax(0)).byte().argmax(0, keepdim=True)
    return ranked.gather(0, first_best).view(values.shape[1:]).to(values)


class Votes:
    """Collects the values that each output takes for each example, with their weights."""

    def __init__(self) -> None:
        self._cast: dict[tuple[Hashable, int], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._apart: dict[Hashable, int] = {}

    def add(self, output: Hashable, example: int, values: Tensor, weights: Tensor, apart: int) -> None:
        """Count values, given as to `most_frequent`."""
        self._apart[output] = apart
        self._cast[output, example].append((values.clone(), weights))

    def winners(self, output: Hashable) -> dict[int, Tensor]:
        """The most frequent values of an output, by example. It is empty if none were counted."""
        own = ((example, zip(*cast, strict=True)) for (key, example), cast in self._cast.items() if key == output)
        joined = ((example, map(torch.cat, parts)) for example, parts in own)
        return {example: most_frequent(values, weights, self._apart[output]) for example, (values, weights) in joined}

    def in_place_of(self, means: Tensor, output: Hashable) -> Tensor:
        """The winners as one batch, or the `means` if that output had no vote. An example without votes gets zeros."""
        if not (winners := self.winners(output)):
            return means
        zeros = torch.zeros_like(next(iter(winners.values())))
        return torch.stack([winners.get(example, zeros) for example in range(len(means))])
