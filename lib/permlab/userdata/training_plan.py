"""The batches and the length of training for a user's data, for which there are no tuned values."""

from typing import Any

from torch import Tensor

from permlab.datasets.examples import PAIRS_IN_A_BATCH
from permlab.userdata import limits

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
