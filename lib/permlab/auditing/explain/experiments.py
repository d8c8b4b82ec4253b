"""Further experiments on a finding. Each tests one possible cause."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from permlab.auditing.probes import ties
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.padding import padded
from permlab.auditing.probes.permute import Permute
from permlab.auditing.probes.trials import Effect, Judge, Trial
from permlab.auditing.probes.variants import for_each
from permlab.auditing.runtime.scale import size_of
from permlab.auditing.runtime.subject import NotRun
from permlab.calling import Example, positions

_COMPARABLE, _VANISHED, _NEGLIGIBLE = 10, 100, 1000
"""Factors by which a difference may be smaller than the fault. Each experiment uses one of them as its threshold."""
_SURELY_A_FAULT = 1e-3
_ORDERS_OF_ANOTHER_READING = 4


def needs_ties(judge: Judge, context: Context, effect: Effect) -> bool:
    """Whether the same change, and a few others, have no effect on nearly the same example without its ties."""
    (first, second), trial = effect.examples, effect.trial
    permute, short = Permute(first.schema.axes[trial.axis]), judge.subject.budget.is_limited

    def as_before(example: Example) -> Example:
        example = example.unsorted() if trial.change == "edge-order" else example
        return example.take(trial.axis, positions(second.slots[trial.axis], first.slots[trial.axis]))

    def trials() -> Iterator[Trial]:
        for _ in range(1 if short else 2):
            untied = (ties.untied(context.variants, first),)
            yield from context.changed(trial.change, trial.axis, untied, [as_before])
            yield from permute.sampled(context, untied, 2 if short else 3)

    # A short audit saves the calls that would confirm a difference about as large as the fault.
    return _none_differs(judge, trials(), effect.size / _COMPARABLE if short else None)


def _none_differs(judge: Judge, trials: Iterator[Trial], surely_a_fault: float | None = None) -> bool:
    ran = False
    for trial in trials:
        with suppress(NotRun):
            found = judge.difference(trial)
            if found and (found.size > (surely_a_fault or found.size) or judge.confirmed([found])):
                return False
            ran = True
    return ran


def tie_break_matters(judge: Judge, effect: Effect) -> bool:
    """Whether the output depends on how equal scores are ranked.

    Scores can tie even if the features do not, for example after a ReLU, or if they are the degrees of nodes.
    """
    outputs = []
    try:
        for direction in (1, -1):
            with judge.subject.arithmetic.breaking_ties(direction):
                outputs.append(judge.subject.run(effect.trial.before)[effect.name])
    except NotRun:
        return False
    return size_of(*outputs) > max(judge.floor, effect.size / _VANISHED)


def is_stale(judge: Judge, effect: Effect, culprit: nn.Module | None) -> bool:
    """Whether a cache is the cause: the faulty layer came with a full one, or a reset removes the fault."""
    subject = judge.subject
    subject.sandbox.reset()
    held = (value for name, value in (vars(culprit) if culprit is not None else {}).items() if "cache" in name.lower())
    if any(isinstance(value, Tensor | tuple) for value in held):
        return True
    with suppress(NotRun):
        sides = (subject.run(side)[effect.name] for side in (effect.trial.before, effect.trial.after))
        return subject.stateful and size_of(*sides) < effect.size / _VANISHED
    return False


def rows_follow(judge: Judge, effect: Effect) -> bool:
    """Whether an output that was read as invariant has moved with its elements."""
    subject, axis = judge.subject, effect.trial.axis
    if subject.outputs.follows(axis) or subject.declared.returns is not None:
        return False
    with suppress(NotRun), subject.read_as(subject.structure, replace(subject.declared, output="equivariant")):
        first, second = judge.outputs(effect.trial)
        return size_of(first[effect.name], second[effect.name]) < effect.size / _VANISHED
    return False


def passing_axes(judge: Judge, context: Context, axis: str) -> Any:
    """Another value of `axes` than the guessed one, under which a few orders have no effect. None if there is none."""
    subject = judge.subject
    for other in subject.structure.other_readings(axis):
        if other.examples[0].size(axis) > 1 and subject.budget.admits(other.examples):
            with suppress(NotRun), subject.read_as(other, subject.declared):
                trials = Permute(other.schema.axes[axis]).sampled(context, other.examples, _ORDERS_OF_ANOTHER_READING)
                if _none_differs(Judge(subject, judge.floor), trials, _SURELY_A_FAULT):
                    return other.declared
    return None


def values_matter(judge: Judge, context: Context, effect: Effect) -> bool | None:
    """Whether other values in the same padding change the output. None if that could not be tried."""
    axis, examples = effect.trial.axis, effect.trial.after
    width = max(example.width(axis) for example in examples)
    refilled = for_each(examples, lambda example: padded(context.variants, axis, width, 2, example))
    pairs = zip(examples, refilled, strict=True)
    if all(old.tensors[key].equal(new.tensors[key]) for old, new in pairs for key in old.tensors):
        return None
    with suppress(NotRun):
        found = judge.difference(Trial("padding", axis, examples, refilled))
        return found is not None and found.size > effect.size / _NEGLIGIBLE
    return None
