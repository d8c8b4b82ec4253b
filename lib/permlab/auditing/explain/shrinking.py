"""Reducing a fault to its smallest case: the fewest examples, elements and edges, and a single swap."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from permlab.auditing.probes.trials import Effect, Judge, Trial
from permlab.auditing.runtime.subject import NotRun
from permlab.calling import Example, positions

_MOST_WORK, _LEAST_CALLS = 600_000_000, 60
"""Shrinking stops when it has used both this much work and this many calls."""
_SHARE_OF_THE_CALLS = 0.3
_MOST_MISSES = 24
"""After this many blocks that could not be removed, smaller blocks are tried."""
_REPEATS = 4
"""How often a random model is run on a case before that case counts as showing no difference."""
_LARGEST_LOSS, _ALWAYS_VISIBLE = 20, 1e-3
"""A smaller case may show a difference that is this many times smaller. The second size is always enough."""
_FAR_ABOVE_ROUNDING, _ROUNDS_NEAR_ROUNDING = 1e-4, 5
"""In float64, a difference above this size needs one round of confirmation at most. Others need this many."""
_OTHER_AXES = 3
"""While the main axis is kept large, the others are kept at this length, so that the two can be told apart."""


class Shrinker:
    """Holds the smallest effect found so far. A smaller case counts if the same example still shows the fault."""

    def __init__(self, judge: Judge, effect: Effect) -> None:
        self.judge, self.effect, subject = judge, effect, judge.subject
        self._least = min(effect.size / _LARGEST_LOSS, _ALWAYS_VISIBLE)
        self._work_limit, self._call_limit = subject.work + _MOST_WORK, subject.budget.calls + _LEAST_CALLS
        self._share_is_used = subject.budget.share(_SHARE_OF_THE_CALLS)
        axes = effect.trial.before[0].schema.axes.values()
        self._axes = sorted((axis for axis in axes if axis.resizable), key=lambda axis: axis.name != effect.trial.axis)

    @property
    def spent(self) -> bool:
        """Whether the shrinking has used up its calls."""
        subject = self.judge.subject
        return self._share_is_used() or (subject.work > self._work_limit and subject.budget.calls > self._call_limit)

    def to_size(self, least: int) -> None:
        """Remove examples and padding, and then elements, until about `least` remain along the trial's axis."""
        self._fewer_examples()
        self._less_padding()
        for index, axis in enumerate(axis for axis in self._axes if not axis.of_edges):  # The trial's axis is first.
            self._fewer_elements(axis.name, _OTHER_AXES if index else least)

    def finish(self) -> None:
        """Reduce the case to one swap and the fewest elements.

        The two steps are repeated, since removing a swapped element leaves a rotation, which can be reduced again.
        """
        sizes = [0, self._size()]
        while sizes[-1] != sizes[-2]:
            self._single_swap()
            for axis in sorted(self._axes, key=lambda axis: axis.of_edges):
                if not (axis.of_edges and self.effect.trial.change == "order"):
                    self._fewer_elements(axis.name, 1)
            sizes.append(self._size())

    def _size(self) -> int:
        return sum(example.width(axis) for example in self.effect.trial.after for axis in example.slots)

    def _fewer_examples(self) -> None:
        trial, affected = self.effect.trial, self.effect.name

        def keeping(names: Tensor) -> Trial:
            kept = {affected, *names.tolist()}
            before, after = (tuple(each for each in side if each.name in kept) for side in (trial.before, trial.after))
            return replace(trial, before=before, after=after)

        others = {each.name for each in (*trial.before, *trial.after)} - {affected}
        if others and not self._accept(keeping(torch.arange(0))):
            self._drop(torch.tensor(sorted(others)), keeping, 1)

    def _less_padding(self) -> None:
        """Try to remove the padding along the other axes and, in a trial of padding, all of it on one side."""
        trial = self.effect.trial
        for axis in (axis.name for axis in self._axes if axis.padded and axis.name != trial.axis):
            if any(each.size(axis) < each.width(axis) for each in trial.after):
                self._accept(self.effect.trial.map(lambda example, axis=axis: example.trimmed(axis)))  # type: ignore[misc]
        trial = self.effect.trial
        bare = tuple(example.trimmed(trial.axis) for example in trial.before)
        if trial.change == "padding" and len(bare) == 1 and bare[0] is not trial.before[0]:
            for padded in (trial.after, trial.before):
                if self._accept(replace(trial, before=bare, after=padded)):
                    return

    def _fewer_elements(self, axis: str, least: int) -> None:
        """Try to remove elements. Each is removed from all examples at once, so a dense batch stays rectangular."""
        trial = self.effect.trial

        def keeping(names: Tensor) -> Trial:
            return trial.map(lambda example: example.take(axis, torch.isin(example.slots[axis], names).nonzero()[:, 0]))

        self._drop(torch.cat([each.slots[axis] for each in (*trial.before, *trial.after)]).unique(), keeping, least)

    def _single_swap(self) -> None:
        """Find one swap that changes the output.

        A sequence of swaps leads from one order to the other. The output differs between its ends, so some swap in it
        must change the output.
        """
        trial, axis, row = self.effect.trial, self.effect.trial.axis, self.effect.rows[0]
        if not trial.reorders:
            return
        start, end = self.effect.examples
        target = positions(end.slots[axis], start.slots[axis])
        swaps = _swaps(target)

        def moved(index: int, example: Example, step: int) -> Example:
            if index != row and not example.schema.axes[axis].shared:
                return example
            example = example.unsorted() if trial.change == "edge-order" else example
            return example.take(axis, _after(swaps[:step], len(target)))

        def between(low: int, high: int) -> Trial:
            before, after = (tuple(moved(*each, step) for each in enumerate(trial.before)) for step in (low, high))
            return replace(trial, before=before, after=after)

        # Bisect. The first half is kept if it shows at least half as much difference as the second.
        low, high = 0, len(swaps)
        while high - low > 1 and not self.spent:
            middle = (low + high) // 2
            early, late = (self._difference(between(*ends)) for ends in ((low, middle), (middle, high)))
            low, high = (low, middle) if early and (not late or early.size >= late.size / 2) else (middle, high)
        if high - low < len(swaps):
            self._accept(between(low, high), self._least / len(swaps))

    def _drop(self, names: Tensor, keeping: Callable[[Tensor], Trial], least: int) -> None:
        """Try to remove blocks of `names`, starting at the end. The block size halves after each pass."""
        block = max(1, len(names) // 2)
        while len(names) > least and not self.spent:
            end, misses, before = len(names), 0, len(names)
            while end > 0 and misses < _MOST_MISSES and not self.spent:
                rest = torch.cat([names[: max(0, end - block)], names[end:]])
                if len(rest) >= least and self._accept(keeping(rest)):
                    names = rest
                else:
                    misses += 1
                end -= block
            if block == 1 and len(names) == before:
                return
            block = max(1, block // 2)

    def _difference(self, trial: Trial) -> Effect | None:
        axes = [axis.name for axis in self._axes if not axis.of_edges and self.effect.examples[0].size(axis.name)]
        if not all(example.size(axis) for example in (*trial.before, *trial.after) for axis in axes):
            return None
        try:
            tries = range(_REPEATS if trial.change == "random" else 1)
            return next(filter(None, (self.judge.difference(trial, self.effect.name) for _ in tries)), None)
        except NotRun:
            return None

    def _accept(self, trial: Trial, least: float | None = None) -> bool:
        """Keep a smaller trial if it still shows the fault, and say whether it was kept."""
        found = self._difference(trial)
        if found is None or found.size < (least or self._least):
            return False
        subject = self.judge.subject
        far_above_rounding = subject.style.wide and min(found.size, self.effect.size) > _FAR_ABOVE_ROUNDING
        rounds = _ROUNDS_NEAR_ROUNDING
        if far_above_rounding:
            rounds = 0 if subject.budget.is_limited else 1
        try:
            if trial.change != "random" and not self.judge.confirmed([found], rounds):
                return False
        except NotRun:
            return False
        self.effect, self._least = found, min(self._least, found.size)
        return True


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
