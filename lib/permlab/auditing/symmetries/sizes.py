"""Other orders of new examples, which are smaller than the given ones, or as much larger as the model's cost allows."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from permlab.auditing.probes.context import Context, in_turns
from permlab.auditing.probes.trials import Plan, Trial, Trials
from permlab.auditing.runtime.budget import Cost
from permlab.auditing.symmetries.edges import PermuteEdges
from permlab.auditing.symmetries.permute import Permute
from permlab.calling import Example, Examples

MEDIUM_SIZES = range(17, 100)
"""The sizes at which a new example is large enough for a top-k selection to drop elements, and still cheap."""
LARGEST = 1100
LARGEST_OUTSIDE_TORCH = 300
"""The memory that NumPy takes cannot be counted, so such a model gets smaller examples."""
_WORK_OF_A_RUN = 40_000_000
_MOST_FAILURES = 2
_HIGHEST_POWER = 50
_SLACK_OF_A_POWER = 0.1
"""A measured exponent is rounded up, unless it is within this distance above a whole number."""


class Resize(Permute):
    probe = "sizes"
    turn, rank, share = 4, 2, 0.15

    def why_not(self, context: Context) -> str:
        return "order already matters at the given size" if self.kind in context.findings else context.no_sets

    def changes(self, context: Context) -> Iterator[Plan]:
        share_is_used, trials, refused, lengths = context.subject.budget.share(self.share / 2), [], [], set()
        for axis in filter(context.variants.can_resize, context.sets):
            context.larger[axis], failing = _larger(context, axis, share_is_used)
            made = list(context.larger[axis])
            if any(each.size(axis) > 2 for each in context.given) and (made or not failing):
                made.append(context.variants.fresh(axis, 2))
            trials.append(_in_a_few_orders(context, axis, made))
            refused += [Permute().sampled(context, axis, (example,), 1) for example in failing]
            lengths |= {example.size(axis) for example in made}
        listed = ", ".join(f"{length:,}" for length in sorted(lengths))
        yield Plan(chain(in_turns(trials), *refused), f"new examples of {listed} elements")

    def few_changes(self, context: Context, count: int) -> list[Iterable[Trial]]:
        return []


def _in_a_few_orders(context: Context, axis: str, examples: Iterable[Example]) -> Trials:
    for example in examples:
        yield from Permute().sampled(context, axis, (example,), 4 if 2 < example.size(axis) < MEDIUM_SIZES.stop else 2)
        yield from PermuteEdges().of(context, (example,), 2)


def _larger(context: Context, axis: str, share_is_used: Callable[[], bool]) -> tuple[Examples, Examples]:
    """Larger examples on which the model runs, and those on which it fails.

    Their sizes roughly double, while the cost that the last two predict for the next stays small.
    """
    subject, variants = context.subject, context.variants
    largest = max(context.given, key=lambda example: example.size(axis)).trimmed(axis)
    n, larger, refused = largest.size(axis), list[Example](), list[Example]()
    measured = [(n, subject.cost if context.runs(context.alone(largest)) else subject.given_cost)]
    limit = min(LARGEST_OUTSIDE_TORCH if subject.leaves_torch else LARGEST, subject.budget.max_size or LARGEST)
    for size in _schedule(n, limit, subject.budget.max_size):
        predicted = _extrapolated(measured, size)
        if len(refused) == _MOST_FAILURES or share_is_used() or (size > n + 1 and predicted.work > _WORK_OF_A_RUN):
            break
        example = variants.fresh(axis, size).limited(subject.budget.max_size)
        if context.runs(context.alone(example)):
            measured.append((size, subject.cost))
            larger.append(example)
        else:
            refused.append(example)
    return tuple(larger), tuple(refused)


def _extrapolated(measured: list[tuple[int, Cost]], size: int) -> Cost:
    """The cost at a new size, from the power of the size by which it has grown between the last two measured."""
    last_size, last = measured[-1]
    ratio = size / last_size
    if len(measured) == 1:
        return Cost(int(last.operations * ratio), int(last.entries * ratio))
    earlier_size, earlier = measured[-2]

    def grown(old: int, new: int, least_power: int) -> int:
        power = math.log(new / max(old, 1), last_size / earlier_size) if new > old else 0
        return int(new * ratio ** min(max(math.ceil(power - _SLACK_OF_A_POWER), least_power), _HIGHEST_POWER))

    return Cost(grown(earlier.operations, last.operations, 0), grown(earlier.entries, last.entries, 1))


def _schedule(n: int, limit: int, max_size: int | None) -> list[int]:
    sizes = [n + 1, 2 * n]
    while sizes[-1] < limit // 2:
        sizes.append(2 * sizes[-1] + 1)
    if n < limit // 2:
        sizes[-1] = limit
    return [size for size in dict.fromkeys(min(size, max_size or size) for size in sizes) if size > n]
