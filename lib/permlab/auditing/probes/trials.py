"""Two inputs that should give the same answers, and the test that tells a fault from rounding and from noise.

Scaling the features and the weights very slightly changes all rounding errors. It does not change a fault: the
difference that a fault makes comes back, with the same direction and size. That holds in any precision and at any
scale of the output.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from permlab._core import temporarily
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.runtime.scale import Output, relative_change, size_of
from permlab.auditing.runtime.subject import AuditedSubject, NotRun
from permlab.calling import Example, Examples, positions

Outputs = dict[int, Output]

TOLERANCE = 1e-7
"""The default share of an output's size below which a change is ignored."""
_ROUNDS, _ROUNDS_OF_A_SHORT_AUDIT = 10, 5
"""How often a difference must come back, each time with other rounding errors, before it counts as a fault."""
_DISTINCT_ENTRIES = 12
"""A difference with this many distinct large entries is unlikely to come back by chance, so two rounds confirm it."""
_LEAST_RECURRENCE, _MOST_RECURRENCE = 0.6, 1.6
"""A difference has come back if the new one, projected on the old one, is between these multiples of it."""
_FLOOR_IN_ROUNDING_UNITS, _RECENT_SIDES = 4, 8
_MOST_RAISING = 20
"""A symmetry may raise the floor by this factor at most, so that a smaller `tolerance` still lowers it."""
_BEYOND_ROUNDING = 1000
"""A difference of more rounding units than this is taken as a fault where it cannot be confirmed."""
_LEAST_UNCONFIRMED_FAULT = 1e-5
_FIRST_DRAWS, _MOST_DRAWS, _LEAST_T = 6, 24, 6.5
"""A difference under noise is a fault if its mean lies `_LEAST_T` standard errors from zero."""


class Requirement:
    """What a symmetry requires of the two sides of a trial. This is the part of a `Symmetry` that a `Judge` needs."""

    kind: ClassVar[str]
    """The kind of its findings, and its name in `checks`."""
    by_chance: ClassVar[bool] = False
    """Whether nothing changes, so that a difference comes by chance, and need not come back."""
    reorders: ClassVar[bool] = False
    """Whether the elements along the trial's axis change places."""
    moves: ClassVar[bool] = False
    """Whether the second side carries a motion."""
    resizes: ClassVar[bool] = False
    """Whether the inputs change their size. An output that then changes its size cannot be compared."""
    keeps_state: ClassVar[bool] = False
    """Whether the model keeps what the first side has left in it, so that a stale cache shows its effect."""
    compares_totals: ClassVar[bool] = True
    """Whether outputs that belong to the whole batch, such as a loss, are compared too."""
    compares_gradients: ClassVar[bool] = True
    """Whether the gradients of the parameters are compared too, in training mode."""
    floor_of_constants: ClassVar[float] = 0.0
    """Where a correct model relies on its constants, their rounding in float32 may give a difference of this size."""

    def is_rounding_of_constants(self, judge: "Judge", effect: "Effect") -> bool:
        """Whether a difference above `floor_of_constants` still comes from that rounding."""
        return False

    def expected(self, change: Any, output: Output) -> Output:
        """What an example's output should become under a trial's `change`. By default it stays as it is."""
        return output


@dataclass(frozen=True, eq=False)
class Trial:
    """Two batches. Each example that has the same name on both sides is compared.

    >>> Trial(Requirement(), "n", (), (), change=2.0).change
    2.0
    """

    symmetry: Requirement
    axis: str
    """The axis along which the examples change, or else their main axis."""
    before: Examples
    after: Examples
    change: Any = None
    """Whatever the symmetry needs to know about this change, such as a factor or a matrix."""

    def map(self, change: Callable[[Example], Example]) -> "Trial":
        return replace(self, before=tuple(map(change, self.before)), after=tuple(map(change, self.after)))


Trials = Iterator[Trial]


@dataclass(frozen=True, eq=False)
class Effect:
    """A difference that is not rounding."""

    trial: Trial
    name: int
    """The name of the example whose output changes most."""
    size: float
    """The largest change, relative to the largest entry of that output."""
    outputs: tuple[Output, Output]

    @property
    def rows(self) -> tuple[int, int]:
        """Where that example stands on each side of the trial."""
        first, second = ([each.name for each in side] for side in (self.trial.before, self.trial.after))
        return first.index(self.name), second.index(self.name)

    @property
    def examples(self) -> tuple[Example, Example]:
        return self.trial.before[self.rows[0]], self.trial.after[self.rows[1]]

    @property
    def order(self) -> Tensor:
        """If the trial reorders that example: where each of its elements stood on the first side."""
        first, second = self.examples
        return positions(second.slots[self.trial.axis], first.slots[self.trial.axis])

    def without(self, left_out: str) -> "Effect":
        """The same effect, on all tensors but one."""
        first, second = ({key: part for key, part in each.items() if key != left_out} for each in self.outputs)
        return replace(self, size=size_of(first, second), outputs=(first, second))

    def changed(self, floor: float) -> list[str]:
        """The labels of the tensors that differ by more than `floor`."""
        first, second = self.outputs
        return [key for key in first if size_of({key: first[key]}, {key: second[key]}) > floor]


class Unrepeatable(Exception):
    """The same call gave two answers."""

    def __init__(self, effect: Effect) -> None:
        self.effect = effect


class Judge:
    """Runs trials, and decides whether a difference is a fault, a rounding error, or intended noise."""

    def __init__(self, subject: AuditedSubject, tolerance: float) -> None:
        self.subject = subject
        self.floor = max(tolerance, _FLOOR_IN_ROUNDING_UNITS * subject.rounding)
        """The relative difference below which a change is ignored."""
        self.largest_rounding = 0.0
        """The largest relative difference that was judged to be a rounding error."""
        self.largest_ignored = 0.0
        """The largest relative difference that was below the floor."""
        self.uncompared: set[str] = set()
        """The labels of the outputs that some trials have left out, since they changed their size with the input."""
        self._recent = lru_cache(_RECENT_SIDES)(lambda examples, totals: subject.run(examples, totals=totals))

    def recent(self, examples: Examples, totals: bool = True) -> Outputs:
        """The outputs for some examples. They are not run again if they were the first side of a recent trial."""
        return self._recent(examples, totals or not self.subject.outputs.totals)

    def outputs(self, trial: Trial, reuse: bool = False) -> tuple[Outputs, Outputs]:
        """What the outputs for the second side of a trial should be, and what they are.

        With `reuse`, the first side is not run again if a recent trial had the same one.
        """
        subject, totals = self.subject, trial.symmetry.compares_totals
        if reuse and not subject.stateful:
            first = self.recent(trial.before, totals)
        else:
            first = subject.run(trial.before, totals=totals)
        expected = {name: dict(trial.symmetry.expected(trial.change, output)) for name, output in first.items()}
        second = subject.run(trial.after, self.starts_afresh(trial), totals)
        for output in (*expected.values(), *second.values()) if not trial.symmetry.compares_gradients else ():
            output.pop(GRADIENTS, None)
        for name in expected.keys() & second.keys() if trial.symmetry.resizes else ():
            kept = [key for key, part in expected[name].items() if len(part) == len(second[name][key])]
            if not kept:
                raise NotRun("the size of the output changes with the size of the input")
            self.uncompared |= expected[name].keys() - kept
            expected[name], second[name] = ({key: side[name][key] for key in kept} for side in (expected, second))
        return expected, second

    def starts_afresh(self, trial: Trial) -> bool:
        """Whether the model is reset between the two sides. In training it may update its state on purpose."""
        return self.subject.training or not trial.symmetry.keeps_state

    def difference(self, trial: Trial, name: int | None = None) -> Effect | None:
        """The largest difference of a trial, or that of one example, if it is over the floor."""
        found = self._over_floor(trial, *self.outputs(trial, reuse=True))
        return next((effect for effect in found if name in (None, effect.name)), None)

    def effect(self, trial: Trial) -> Effect | None:
        """Run a trial, and return its largest confirmed fault, if it has one.

        It raises `NotRun` if the model fails on the trial, and `Unrepeatable` if the model turns out to be random.
        """
        first, second = self.outputs(trial, reuse=True)
        suspects = self._over_floor(trial, first, second)
        if not suspects or trial.symmetry.by_chance:
            return self._beyond_gpu_rounding(suspects)
        if self.subject.noise is None:
            sides = trial.before, trial.after
            for examples, old, new in zip(sides, (first, second), self.outputs(trial), strict=True):
                again = Trial(Requirement(), examples[0].schema.main, examples, examples)
                if drift := self._beyond_gpu_rounding(self._over_floor(again, old, new)):
                    raise Unrepeatable(drift)
        return self.confirmed(suspects)

    def none_differs(self, trials: Iterable[Trial], surely_a_fault: float | None = None) -> bool:
        """Whether some of the trials run, and none shows a fault. One above `surely_a_fault` needs no confirmation."""
        ran = False
        for trial in trials:
            with suppress(NotRun):
                found = self.difference(trial)
                if found and (found.size > (surely_a_fault or found.size) or self.confirmed([found])):
                    return False
                ran = True
        return ran

    def confirmed(self, suspects: list[Effect], most_rounds: int = _ROUNDS) -> Effect | None:
        """The largest of a trial's differences that is neither rounding nor the model's intended noise."""
        if self.subject.noise is not None and self._is_noise(suspects[0]):
            return None
        if self.subject.budget.is_limited:
            most_rounds = min(most_rounds, _ROUNDS_OF_A_SHORT_AUDIT)
        found = self._recurring(suspects, most_rounds)
        if found and found.trial.symmetry.is_rounding_of_constants(self, found):
            found = None
        if found is None:
            self.largest_rounding = max(self.largest_rounding, suspects[0].size)
        return found

    def _recurring(self, suspects: list[Effect], most_rounds: int) -> Effect | None:
        """The largest difference that comes back in every round, each of which has other rounding errors."""
        for step in range(most_rounds):
            try:
                with self.subject.nudged(step):
                    first, second = self.outputs(suspects[0].trial)
            except NotRun:  # The model rejects the scaled input, so only the size of the difference can decide.
                least_size = max(_LEAST_UNCONFIRMED_FAULT, _BEYOND_ROUNDING * self.subject.rounding)
                return suspects[0] if suspects[0].size > least_size else None
            suspects = [each for each in suspects if _recurs(each, first[each.name], second[each.name])]
            if not suspects:
                return None
            change = relative_change(*suspects[0].outputs).abs()
            distinct = len(change[change > change.max() / 10].float().unique())
            if step >= 1 and self.subject.precision == torch.float64 and distinct >= _DISTINCT_ENTRIES:
                break
        return suspects[0]

    def _is_noise(self, effect: Effect) -> bool:
        """Whether a difference averages out over the model's noise.

        Both sides of a trial draw the same random numbers. But where each position gets its own, an element that
        moves gets different noise. The two outputs then differ, although they have the same distribution. So the
        first draws suggest a direction in which the outputs, or their squares, differ, and the later draws test it.
        """

        def draw(seed: int) -> tuple[Output, Output]:
            with temporarily(self.subject, noise=seed):
                first, second = self.outputs(effect.trial)
            return first[effect.name], second[effect.name]

        def difference(pair: tuple[Output, Output]) -> Tensor:
            first, second = (relative_change(effect.outputs[0], side, effect.outputs) for side in pair)
            return torch.cat([second - first, second.square() - first.square()]) if len(first) == len(second) else first

        another = draw(1)
        if all(size_of(old, new) <= self.floor for old, new in zip(effect.outputs, another, strict=True)):
            return False
        direction = difference(effect.outputs) + difference(another)
        for seed in range(2, _FIRST_DRAWS):
            direction = direction + difference(draw(seed))
        projections = []
        for count in range(1, _MOST_DRAWS + 1):
            projections.append(float(difference(draw(_FIRST_DRAWS + count)) @ direction))
            if count % _FIRST_DRAWS == 0:
                deviation, mean = torch.std_mean(torch.tensor(projections, dtype=torch.float64))
                t = float(mean / deviation.clamp_min(1e-300)) * math.sqrt(count)
                # A t-test that may stop early. Both limits approach `_LEAST_T`, and reach it at the last draw.
                if t < _LEAST_T * count / _MOST_DRAWS:
                    return True
                if t > _LEAST_T * (_MOST_DRAWS / count) ** 2:
                    return False
        return False

    def _over_floor(self, trial: Trial, first: Outputs, second: Outputs) -> list[Effect]:
        shared = [name for name in first if name in second]
        effects = [Effect(trial, n, size_of(first[n], second[n]), (first[n], second[n])) for n in shared]
        floor = max(self.floor, min(trial.symmetry.floor_of_constants, _MOST_RAISING * self.floor))
        over = [each for each in effects if each.size > floor or self._shows_beside_a_constant(each, floor)]
        sizes = [each.size for each in effects if each not in over]
        self.largest_ignored = max([self.largest_ignored, *(size for size in sizes if size <= self.floor)])
        self.largest_rounding = max([self.largest_rounding, *(size for size in sizes if size > self.floor)])
        return sorted(over, key=lambda each: -each.size)

    def _shows_beside_a_constant(self, effect: Effect, floor: float) -> bool:
        """Whether a change is over the floor for the part of an output that varies. A larger tolerance forbids that."""
        shares = self.subject.varying.get(type(effect.trial.symmetry), {}) if self.floor <= TOLERANCE else {}
        least = _BEYOND_ROUNDING * self.subject.rounding
        return any(key in effect.changed(max(least, floor * share)) for key, share in shares.items())

    def _beyond_gpu_rounding(self, effects: list[Effect]) -> Effect | None:
        """The largest difference between two equal calls. On a GPU small ones are ignored, since sums vary in order."""
        exact = self.subject.structure.device.type == "cpu"
        return effects[0] if effects and (exact or effects[0].size > _BEYOND_ROUNDING * self.subject.rounding) else None


@dataclass(eq=False)
class Plan:
    """Some trials, which the audit runs until one shows a fault.

    The fields from `effect` on are filled in as the trials run, so that an interruption loses nothing.
    """

    trials: Iterable[Trial]
    detail: str = ""
    """What the trials vary, for the report."""
    exhaustive: bool = False
    """Whether the trials cover every case."""
    is_finding: bool = True
    """Whether a fault becomes a finding. Otherwise the symmetry itself reads the `effect`."""
    effect: Effect | None = None
    """The first fault that a trial showed. No trial runs after it."""
    ran: int = 0
    problems: list[str] = field(default_factory=list)
    """Why each of the other trials did not run."""
    first_passed: Trial | None = None
    finished: bool = False

    @property
    def passed(self) -> bool:
        return self.ran > 0 and self.effect is None

    def run(self, judge: Judge, share: float) -> Self:
        """Run the trials. If the calls are limited, they may use this `share` of those that remain."""
        budget = judge.subject.budget
        share_is_used = budget.share(share)
        for trial in (each for each in self.trials if budget.admits(each.before) and budget.admits(each.after)):
            if share_is_used():
                return self
            try:
                self.effect = judge.effect(trial)
            except NotRun as problem:
                self.problems.append(str(problem))
                continue
            self.ran += 1
            if self.effect:
                break
            self.first_passed = self.first_passed or trial
        self.finished = True
        return self


def _recurs(effect: Effect, first: Output, second: Output) -> bool:
    old, new = relative_change(*effect.outputs), relative_change(first, second, effect.outputs)
    return old.shape == new.shape and _LEAST_RECURRENCE < float(old @ new / (old @ old)) < _MOST_RECURRENCE
