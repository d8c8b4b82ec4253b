"""New examples of other sizes than the given ones, as far as the model's cost allows."""

from collections.abc import Callable
from dataclasses import dataclass

from permlab.auditing.probes.context import Context
from permlab.auditing.runtime.cost import Cost
from permlab.calling import Example, Examples

LARGEST = 1100
LARGEST_OUTSIDE_TORCH = 300
"""The memory that NumPy takes cannot be counted, so such a model gets smaller examples."""
_WORK_OF_A_RUN = 40_000_000
_MOST_FAILURES = 2


@dataclass(frozen=True)
class OtherSizes:
    larger: Examples = ()
    """The larger examples on which the model runs."""
    refused: Examples = ()
    """The larger examples on which it fails."""
    smaller: Examples = ()
    """The smallest example that has two orders, unless the given ones are that small."""


def other_sizes(context: Context, axis: str, share_is_used: Callable[[], bool]) -> OtherSizes:
    """Make examples whose sizes roughly double, while the cost that the last two predict for the next stays small."""
    subject, variants = context.subject, context.variants
    if not variants.can_resize(axis):
        return OtherSizes()
    largest = max(context.given, key=lambda example: example.size(axis)).trimmed(axis)
    n, larger, refused = largest.size(axis), list[Example](), list[Example]()
    known_size, known_cost = n, subject.cost if context.runs(context.alone(largest)) else subject.given_cost
    earlier_cost: Cost | None = None
    earlier_ratio = 1.0
    limit = min(LARGEST_OUTSIDE_TORCH if subject.leaves_torch else LARGEST, subject.budget.max_size or LARGEST)
    for size in _schedule(n, limit, subject.budget.max_size):
        predicted = known_cost.extrapolated(earlier_cost, earlier_ratio, size / known_size)
        if len(refused) == _MOST_FAILURES or share_is_used() or (size > n + 1 and predicted.work > _WORK_OF_A_RUN):
            break
        example = variants.fresh(axis, size).limited(subject.budget.max_size)
        if context.runs(context.alone(example)):
            earlier_cost, earlier_ratio = known_cost, size / known_size
            known_size, known_cost = size, subject.cost
            larger.append(example)
        else:
            refused.append(example)
    runs_at_other_sizes = larger or not refused
    smaller = (variants.fresh(axis, 2),) if n > 2 and runs_at_other_sizes else ()
    return OtherSizes(tuple(larger), tuple(refused), smaller)


def _schedule(n: int, limit: int, max_size: int | None) -> list[int]:
    sizes = [n + 1, 2 * n]
    while sizes[-1] < limit // 2:
        sizes.append(2 * sizes[-1] + 1)
    if n < limit // 2:
        sizes[-1] = limit
    return [size for size in dict.fromkeys(min(size, max_size or size) for size in sizes) if size > n]
