"""Two inputs that should give the same answers, and the test that tells a fault from rounding.

Rounding is drawn anew when features and weights are scaled by a hair. A fault is not: the difference that it makes
comes back, with the same direction and size. That holds in any precision and at any scale of the output.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from permlab.auditing.inputs.examples import Example, Examples
from permlab.auditing.runtime.outputs import scale_of
from permlab.auditing.runtime.subject import NotRun, Output, Subject

Outputs = dict[int, Output]


@dataclass(frozen=True, eq=False)
class Trial:
    """Examples that have the same name on both sides should have the same output."""

    change: str
    """`order`, `edge-order`, `padding` or `batch`; or `random`, where nothing changes."""
    before: Examples
    after: Examples

    def map(self, change: Callable[[Example], Example]) -> "Trial":
        return Trial(self.change, tuple(map(change, self.before)), tuple(map(change, self.after)))


@dataclass(frozen=True, eq=False)
class Effect:
    """A difference that is not rounding."""

    trial: Trial
    name: int
    """Of the example whose output changes most."""
    size: float
    """The largest change, relative to the largest entry of that output."""
    outputs: tuple[Output, Output]


class Unrepeatable(Exception):
    """The same call gave two answers."""

    def __init__(self, effect: Effect) -> None:
        self.effect = effect


class Judge:
    def __init__(self, subject: Subject, tolerance: float) -> None:
        self.subject = subject
        self.floor = max(tolerance, 4 * subject.rounding)
        self.largest_rounding = 0.0
        """The largest relative difference that was put down to rounding."""
        self._last: tuple[Examples, Outputs] | None = None

    def outputs(self, trial: Trial, reuse: bool = False) -> tuple[Outputs, Outputs]:
        """A reordered input meets whatever the first call left behind, since that is how a stale cache shows."""
        if reuse and not self.subject.stateful and self._last and self._last[0] is trial.before:
            first = self._last[1]
        else:
            first = self.subject.run(trial.before)
            self._last = (trial.before, first) if reuse else None
        return first, self.subject.run(trial.after, fresh=trial.change in ("padding", "batch"))

    def difference(self, trial: Trial, name: int | None = None) -> Effect | None:
        """The largest difference of a trial, or that of one example, if it is over the floor."""
        found = self._over_floor(trial, *self.outputs(trial, reuse=True))
        return next((effect for effect in found if name in (None, effect.name)), None)

    def effect(self, trial: Trial) -> Effect | None:
        """Raises `NotRun` if the model fails on the trial, and `Unrepeatable` if it turns out to be random."""
        first, second = self.outputs(trial, reuse=True)
        suspects = self._over_floor(trial, first, second)
        if not suspects or trial.change == "random":
            return self._beyond_atomics(suspects)
        for examples, old, new in zip((trial.before, trial.after), (first, second), self.outputs(trial), strict=True):
            if drift := self._beyond_atomics(self._over_floor(Trial("random", examples, examples), old, new)):
                raise Unrepeatable(drift)
        confirmed = self.confirmed(suspects)
        if confirmed is None:
            self.largest_rounding = max(self.largest_rounding, suspects[0].size)
        return confirmed

    def confirmed(self, suspects: list[Effect], most_rounds: int = 10) -> Effect | None:
        """The largest of a trial's differences that comes back under every nudge."""
        for step in range(most_rounds):
            try:
                with self.subject.nudged(step):
                    first, second = self.outputs(suspects[0].trial)
            except NotRun:  # the model checks its input to the last digit, so size alone must decide
                return suspects[0] if suspects[0].size > max(1e-5, 1000 * self.subject.rounding) else None
            suspects = [each for each in suspects if _recurs(each, first[each.name], second[each.name])]
            if not suspects:
                return None
            # A difference of many distinct values hardly comes back by chance.
            change = relative_change(*suspects[0].outputs).abs()
            distinct = len(change[change > change.max() / 10].float().unique())
            if step >= 1 and self.subject.manner.wide and distinct >= 12:
                break
        return suspects[0]

    def _over_floor(self, trial: Trial, first: Outputs, second: Outputs) -> list[Effect]:
        shared = [name for name in first if name in second]
        if trial.change in ("padding", "batch") and any(_lengths(first[n]) != _lengths(second[n]) for n in shared):
            raise NotRun("the size of the output changes with the size of the input")
        effects = [Effect(trial, n, size_of(first[n], second[n]), (first[n], second[n])) for n in shared]
        self.largest_rounding = max([self.largest_rounding, *(e.size for e in effects if e.size <= self.floor)])
        return sorted((each for each in effects if each.size > self.floor), key=lambda each: -each.size)

    def _beyond_atomics(self, effects: list[Effect]) -> Effect | None:
        """A GPU may add in another order on each call, which is rounding."""
        exact = self.subject.form.device.type == "cpu"
        return effects[0] if effects and (exact or effects[0].size > 1000 * self.subject.rounding) else None


def size_of(first: Output, second: Output) -> float:
    change = relative_change(first, second)
    return float(change.abs().max()) if len(change) else 0.0


def relative_change(first: Output, second: Output, like: tuple[Output, Output] | None = None) -> Tensor:
    """The difference of each entry, on the scale of its tensor, or of that in `like`."""
    if any(_lengths(first) != _lengths(other) for other in (second, *(like or ()))):
        return torch.ones(1, dtype=torch.float64)
    changes = []
    for a, b, *pair in zip(first, second, *(like or (first, second)), strict=True):
        changes.append(((b - a) / scale_of(*pair)).nan_to_num(0, 1, -1))
    return torch.cat(changes)


def _recurs(effect: Effect, first: Output, second: Output) -> bool:
    old, new = relative_change(*effect.outputs), relative_change(first, second, effect.outputs)
    return old.shape == new.shape and 0.6 < float(old @ new / (old @ old)) < 1.6


def _lengths(output: Output) -> list[int]:
    return [len(part) for part in output]
