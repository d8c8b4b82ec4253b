"""The split and the length of training for a user's data, for which there are no tuned values."""

from typing import Any

import torch
from torch import Tensor

from permlab._core import as_generator, plural
from permlab.datasets.examples import PAIRS_IN_A_BATCH
from permlab.userdata import limits

FEWEST, ROUGH = 5, 30
"""The fewest examples to train on, and the fewest held-out ones whose figures need no warning."""
_HELD_OUT, _MOST_HELD_OUT = 5, 2000
_EPOCHS, _MOST_PADDING = 80, 4
_BUDGETS = {"sets": (64, 400, 1500), "graphs": (32, 200, 600), "molecules": (64, 200, 600)}
"""The size of a batch, and the fewest and the most steps."""


def typical_size(sizes: Tensor, features: int) -> int | None:
    """The size that nine in ten examples stay within, if padding all to the largest would waste memory."""
    padded = len(sizes) * int(sizes.max())
    if padded <= _MOST_PADDING * int(sizes.sum()) and padded * features <= limits.MAX_NUMBERS:
        return None
    return int(sizes.kthvalue(max(1, len(sizes) * 9 // 10)).values)


def recipe(kind: str, count: int, size: int) -> dict[str, Any]:
    """A budget from the sizes alone: about 80 epochs, in batches whose attention or adjacency fits in memory."""
    batch_size, least, most = _BUDGETS[kind]
    batch_size = max(2, min(batch_size, PAIRS_IN_A_BATCH // size**2))
    steps = max(least, min(most, round(_EPOCHS * 0.6 * count / batch_size / 100) * 100))
    return {"steps": steps, "batch_size": batch_size} | ({"learning_rate": 0.003} if kind == "molecules" else {})


def split_rows(targets: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """A fifth each for validation and test, drawn evenly from every class or from the range of the targets."""
    generator, total, count = as_generator(seed), len(targets), held_out(len(targets))
    rows = torch.randperm(total, generator=generator)
    rows = rows[targets[rows].argsort(stable=True)]
    # The held-out positions are evenly spaced and avoid both ends, so training always sees two different targets.
    places = 1 + ((torch.arange(2 * count) + 0.5).double() * (total - 2) / (2 * count)).long()
    kept = torch.ones(total, dtype=torch.bool).index_fill(0, places, False)
    parts = (rows[kept], rows[places[0::2]], rows[places[1::2]])
    train, validation, test = (part[torch.randperm(len(part), generator=generator)] for part in parts)
    return train, validation, test


def held_out(count: int) -> int:
    """The size of the validation part, and of the test part."""
    return min(count // _HELD_OUT, _MOST_HELD_OUT)


def rough_figures(count: int, noun: str) -> list[str]:
    """A note, if `count` examples leave too few to measure a model well."""
    if held_out(count) >= ROUGH:
        return []
    return [f"Validation and test have {plural(held_out(count), noun)} each, so their figures are rough."]
