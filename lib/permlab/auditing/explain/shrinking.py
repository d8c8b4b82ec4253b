"""Cutting a fault down to its smallest case: the fewest examples, elements and edges, and a single swap."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from permlab.auditing.inputs.examples import Example, positions
from permlab.auditing.probes.trials import Effect, Judge, Trial
from permlab.auditing.runtime.subject import NotRun

_WORK = 600_000_000
_MISSES = 24
_REPEATS = 4


class Shrinker:
    """Holds the smallest effect found so far. A smaller case counts if the same example still shows the fault."""

    def __init__(self, judge: Judge, effect: Effect) -> None:
        self.judge, self.effect = judge, effect
        self._least = min(effect.size / 20, 1e-3)  # so that the witness stays about as visible as the fault
        self._work_limit, self._run_limit = judge.subject.work + _WORK, judge.subject.runs + 60

    @property
    def spent(self) -> bool:
        return self.judge.subject.work > self._work_limit and self.judge.subject.runs > self._run_limit

    def finish(self) -> None:
        """Dropping one of two swapped elements leaves a rotation, in which there is a swap to find again."""
        sizes = [0, self._elements()]
        while sizes[-1] != sizes[-2]:
            self.swap()
            self.elements()
            self.edges()
            sizes.append(self._elements())

    def _elements(self) -> int:
        return sum(example.width + len(example.edge_names) for example in self.effect.trial.after)

    def examples(self) -> None:
        trial, subject = self.effect.trial, self.effect.name

        def keeping(names: Tensor) -> Trial:
            kept = {subject, *names.tolist()}
            sides = (tuple(each for each in side if each.name in kept) for side in (trial.before, trial.after))
            return Trial(trial.change, *sides)

        others = {each.name for each in (*trial.before, *trial.after)} - {subject}
        if others and not self._accept(keeping(torch.arange(0))):
            self._drop(torch.tensor(sorted(others)), keeping, 1)

    def elements(self, least: int = 1) -> None:
        """An element's name is dropped from every example at once, which keeps a dense batch rectangular."""
        trial = self.effect.trial

        def keeping(names: Tensor) -> Trial:
            return trial.map(lambda example: example.take(torch.isin(example.slots, names).nonzero()[:, 0]))

        self._drop(torch.cat([each.slots for each in (*trial.before, *trial.after)]).unique(), keeping, least)

    def edges(self) -> None:
        trial = self.effect.trial

        def keeping(names: Tensor) -> Trial:
            return trial.map(lambda each: each.take_edges(torch.isin(each.edge_names, names).nonzero()[:, 0]))

        if trial.before[0].edge_index is not None and trial.change != "order":
            self._drop(torch.cat([each.edge_names for each in (*trial.before, *trial.after)]).unique(), keeping, 1)

    def swap(self) -> None:
        """Walk from one order to the other by swaps. The output changes on the way, so some swap changes it."""
        trial = self.effect.trial
        if trial.change not in ("order", "edge-order"):
            return
        row = [example.name for example in trial.before].index(self.effect.name)
        start, end = trial.before[row], trial.after[row]
        move: Callable[[Tensor], Example]
        if trial.change == "order":
            target, move = positions(end.slots, start.slots), start.take
        else:
            target, move = positions(end.edge_names, start.edge_names), replace(start, by_target=False).take_edges
        swaps = _swaps(target)

        def between(low: int, high: int) -> Trial:
            moved = (move(_after(swaps[:step], len(target))) for step in (low, high))
            return Trial(trial.change, *((*trial.before[:row], each, *trial.before[row + 1 :]) for each in moved))

        low, high = 0, len(swaps)
        while high - low > 1 and not self.spent:
            middle = (low + high) // 2
            early, late = (self._difference(between(*ends)) for ends in ((low, middle), (middle, high)))
            low, high = (low, middle) if early and (not late or early.size >= late.size / 2) else (middle, high)
        if len(swaps) > 1:
            self._accept(between(low, high), self._least / len(swaps))

    def _drop(self, names: Tensor, keeping: Callable[[Tensor], Trial], least: int) -> None:
        """Try to do without blocks of names, from the back, in ever smaller blocks."""
        block = max(1, len(names) // 2)
        while len(names) > least and not self.spent:
            end, misses, before = len(names), 0, len(names)
            while end > 0 and misses < _MISSES and not self.spent:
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
        if not all(example.size for example in (*trial.before, *trial.after)):
            return None
        try:
            tries = range(_REPEATS if trial.change == "random" else 1)
            return next(filter(None, (self.judge.difference(trial, self.effect.name) for _ in tries)), None)
        except NotRun:
            return None

    def _accept(self, trial: Trial, least: float | None = None) -> bool:
        found = self._difference(trial)
        if found is None or found.size < (least or self._least):
            return False
        plain = self.judge.subject.manner.wide and min(found.size, self.effect.size) > 1e-4
        if trial.change != "random" and not self.judge.confirmed([found], 1 if plain else 5):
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
