"""What the symmetries that reorder an axis share: the orders to try, the search for one swap, and the words."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from permlab._core import MAX_SEED, as_generator, plural
from permlab.auditing.explain.agreement import Agreement, Reordered
from permlab.auditing.explain.shrinking import Shrinker
from permlab.auditing.explain.witness import Witness
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Effect, Requirement, Trial, Trials
from permlab.calling import Example, Examples

MAX_SAMPLED = 40
_SORTED_ORDERS = {4: ("norm", True), 6: ("norm", False), 8: ("first feature", True), 10: ("first feature", False)}
"""By the number of a trial, what the elements are sorted by, and whether in decreasing order."""


def largest(examples: Examples, axis: str) -> int:
    return max(example.size(axis) for example in examples)


class Reordering(Requirement):
    """Outputs are read by the names of the elements, so a new order should leave them as they are."""

    reorders = keeps_state = True
    of_edges = False
    """Whether it reorders the lists of edges, and not the elements."""

    def axes(self, context: Context) -> list[str]:
        """The axes along which some given example has more than one order."""
        movable = (axis.name for axis in context.axes.values() if not axis.ordered and axis.of_edges == self.of_edges)
        return [axis for axis in movable if largest(context.given, axis) > 1]

    def sampled(self, context: Context, axis: str, examples: Examples, count: int) -> Trials:
        """Trials with the reversed order, and then random orders that alternate with sorted orders and cyclic shifts.

        A list of edges that came sorted by target stays so, except in the last trial.
        """

        def reordered(number: int, seed: int, example: Example) -> Example:
            # If the whole batch shares the axis, all examples must get the same order.
            generator = as_generator(seed) if example.schema.axes[axis].shared else context.variants.generator
            if self.of_edges and number == count - 1:
                example = example.unsorted()
            return example.reordered(axis, self._order(number, example, axis, generator))

        seeds = context.variants.choose(MAX_SEED, count).tolist()
        return context.changed(self, axis, examples, (partial(reordered, *each) for each in enumerate(seeds)))

    def _order(self, number: int, example: Example, axis: str, generator: torch.Generator) -> Tensor:
        schema, n = example.schema, example.size(axis)
        if number == 0 or n == 0:
            return torch.arange(n).flip(0)
        if number % 2 or self.of_edges:
            return torch.randperm(n, generator=generator)
        keys = [key for key in schema.features(axis) if schema.fields[key].shared == schema.axes[axis].shared]
        if number in _SORTED_ORDERS and keys:
            by, descending = _SORTED_ORDERS[number]
            rows = example.rows(keys[0], axis)[example.places(axis)].reshape(n, -1).real.double()
            return (rows.norm(dim=1) if by == "norm" else rows[:, 0]).argsort(descending=descending)
        return torch.arange(n).roll(max(1, number // 2 - len(_SORTED_ORDERS)))

    def few_changes(self, context: Context, count: int) -> list[Iterable[Trial]]:
        if any(finding.witness.effect.trial.symmetry.reorders for finding in context.findings.values()):
            return []
        return [self.sampled(context, axis, context.given, count) for axis in self.axes(context)]

    def agreement(self, effect: Effect) -> Agreement:
        return Reordered(effect)

    def simpler(self, shrinker: Shrinker) -> None:
        """Find one swap that changes the output.

        A sequence of swaps leads from one order to the other. The output differs between its ends, so some swap in it
        must change the output.
        """
        trial, row, target = shrinker.effect.trial, shrinker.effect.rows[0], shrinker.effect.order
        swaps = _swaps(target)

        def moved(index: int, example: Example, step: int) -> Example:
            if index != row and not example.schema.axes[trial.axis].shared:
                return example
            example = example.unsorted() if self.of_edges else example
            return example.take(trial.axis, _after(swaps[:step], len(target)))

        def between(low: int, high: int) -> Trial:
            before, after = (tuple(moved(*each, step) for each in enumerate(trial.before)) for step in (low, high))
            return replace(trial, before=before, after=after)

        # Bisect. The first half is kept if it shows at least half as much difference as the second.
        low, high = 0, len(swaps)
        while high - low > 1 and not shrinker.spent:
            middle = (low + high) // 2
            early, late = (shrinker.difference(between(*ends)) for ends in ((low, middle), (middle, high)))
            low, high = (low, middle) if early and (not late or early.size >= late.size / 2) else (middle, high)
        if high - low < len(swaps):
            shrinker.accept(between(low, high), share=1 / len(swaps))

    def describe(self, witness: Witness) -> str:
        first, case = witness.examples[0], witness.case
        noun = first.schema.axes[witness.axis].noun
        if witness.axis != witness.element_axis:
            case += f" and {plural(first.size(witness.axis), noun)}"
        if witness.swap:
            one, other = (position + witness.counted_from for position in witness.swap)
            return f"swap {noun}s {one} and {other} of {case}"
        return f"reorder the {noun}s of {case}"


def _swaps(target: Tensor) -> list[tuple[int, int]]:
    """Swaps that lead from the identity to the order `target`."""
    order, place, swaps = list(range(len(target))), list(range(len(target))), []
    for here, wanted in enumerate(target.tolist()):
        there = place[wanted]
        if there != here:
            order[here], order[there] = wanted, order[here]
            place[wanted], place[order[there]] = here, there
            swaps.append((here, there))
    return swaps


def _after(swaps: list[tuple[int, int]], n: int) -> Tensor:
    order = list(range(n))
    for i, j in swaps:
        order[i], order[j] = order[j], order[i]
    return torch.tensor(order)
