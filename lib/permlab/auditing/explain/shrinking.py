"""Reducing a fault to its smallest case: the fewest examples, elements and edges, and the simplest change."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from permlab.auditing.probes.trials import Effect, Judge, Trial
from permlab.auditing.runtime.subject import NotRun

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
    """Holds the smallest effect found so far. A smaller case counts if the same example still shows the fault.

    Args:
        simpler: The symmetry's own way to simplify its change.
    """

    def __init__(self, judge: Judge, effect: Effect, simpler: Callable[["Shrinker"], None]) -> None:
        self.judge, self.effect, self._simpler, subject = judge, effect, simpler, judge.subject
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
        symmetry = self.effect.trial.symmetry
        if not (symmetry.reorders or symmetry.moves):  # Under the simplest change, more layers look right by chance.
            self._simpler(self)
        for index, axis in enumerate(axis for axis in self._axes if not axis.of_edges):  # The trial's axis is first.
            self._fewer_elements(axis.name, _OTHER_AXES if index else least)

    def finish(self) -> None:
        """Reduce the case to the simplest change and the fewest elements.

        The two steps are repeated, since removing a swapped element leaves a cyclic shift, which can be reduced again.
        """
        sizes, trial = [0, self._size()], self.effect.trial
        keeps_edges = trial.symmetry.reorders and not trial.before[0].schema.axes[trial.axis].of_edges
        while sizes[-1] != sizes[-2]:
            self._simpler(self)
            for axis in sorted(self._axes, key=lambda axis: axis.of_edges):
                if not (axis.of_edges and keeps_edges):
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
        if others and not self.accept(keeping(torch.arange(0))):
            self._drop(torch.tensor(sorted(others)), keeping, 1)

    def _less_padding(self) -> None:
        """Try to remove the padding along the other axes."""
        trial = self.effect.trial
        for axis in (axis.name for axis in self._axes if axis.padded and axis.name != trial.axis):
            if any(each.size(axis) < each.width(axis) for each in trial.after):
                self.accept(self.effect.trial.map(lambda example, axis=axis: example.trimmed(axis)))  # type: ignore[misc]

    def _fewer_elements(self, axis: str, least: int) -> None:
        """Try to remove elements. Each is removed from all examples at once, so a dense batch stays rectangular."""
        trial = self.effect.trial

        def keeping(names: Tensor) -> Trial:
            return trial.map(lambda example: example.take(axis, torch.isin(example.slots[axis], names).nonzero()[:, 0]))

        self._drop(torch.cat([each.slots[axis] for each in (*trial.before, *trial.after)]).unique(), keeping, least)

    def _drop(self, names: Tensor, keeping: Callable[[Tensor], Trial], least: int) -> None:
        """Try to remove blocks of `names`, starting at the end. The block size halves after each pass."""
        block = max(1, len(names) // 2)
        while len(names) > least and not self.spent:
            end, misses, before = len(names), 0, len(names)
            while end > 0 and misses < _MOST_MISSES and not self.spent:
                rest = torch.cat([names[: max(0, end - block)], names[end:]])
                if len(rest) >= least and self.accept(keeping(rest)):
                    names = rest
                else:
                    misses += 1
                end -= block
            if block == 1 and len(names) == before:
                return
            block = max(1, block // 2)

    def difference(self, trial: Trial) -> Effect | None:
        """The difference that a smaller trial shows for the same example, if it shows one."""
        axes = [axis.name for axis in self._axes if not axis.of_edges and self.effect.examples[0].size(axis.name)]
        if not all(example.size(axis) for example in (*trial.before, *trial.after) for axis in axes):
            return None
        tries = range(_REPEATS if trial.symmetry.by_chance else 1)
        with suppress(NotRun):
            return next(filter(None, (self.judge.difference(trial, self.effect.name) for _ in tries)), None)
        return None

    def accept(self, trial: Trial, share: float = 1.0) -> bool:
        """Keep a smaller trial if it still shows the fault, and say whether it was kept.

        `share` lowers the least difference that counts, for a change that is only a part of the present one.
        """
        found = self.difference(trial)
        if found is None or found.size < share * self._least:
            return False
        subject, rounds = self.judge.subject, _ROUNDS_NEAR_ROUNDING
        if subject.precision == torch.float64 and min(found.size, self.effect.size) > _FAR_ABOVE_ROUNDING:
            rounds = 0 if subject.budget.is_limited else 1
        with suppress(NotRun):
            if trial.symmetry.by_chance or self.judge.confirmed([found], rounds):
                self.effect, self._least = found, min(self._least, found.size)
        return self.effect is found
