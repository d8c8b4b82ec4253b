"""From a difference to a finding: its smallest case, its layer, and whether ties are its cause."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import torch
from torch import Tensor

from permlab._core import temporarily
from permlab.auditing.explain import advice
from permlab.auditing.explain.shrinking import Shrinker
from permlab.auditing.explain.tracing import Trace, trace
from permlab.auditing.explain.witness import Witness
from permlab.auditing.inputs.axes import find_axes
from permlab.auditing.inputs.examples import Example, positions
from permlab.auditing.probes.probes import Probes
from permlab.auditing.probes.trials import Effect, Judge, Trial, size_of
from permlab.auditing.report import Finding
from permlab.auditing.runtime.sandbox import Layer
from permlab.auditing.runtime.subject import NotRun, Subject

_TRACED_SIZE = 7
"""Layers are compared before the last of the shrinking, since axes and ties are ambiguous in a case of two elements."""


def explain(judge: Judge, probes: Probes, effect: Effect) -> Finding:
    subject, shrinker, kind = judge.subject, Shrinker(judge, effect), effect.trial.change
    shrinker.examples()
    shrinker.elements(_TRACED_SIZE)
    traced = shrinker.effect
    views = [traced, *_in_other_orders(judge, probes, traced)]
    found = _earliest(subject, views, ties=False)
    shrinker.finish()

    if kind in ("order", "edge-order"):
        # Integers can be made distinct only in a small case.
        floats = all(values.is_floating_point() for values in traced.trial.before[0].nodes.values())
        untied = _untied(probes, traced if floats else shrinker.effect)
        if _all_vanish(judge, untied):
            kind, found = "ties", _earliest(subject, views, ties=True)
        elif kind == "order" and _tie_break_matters(judge, effect):
            marked = _earliest(subject, views, ties=True)
            kind, found = ("ties", marked) if marked.by_ties else (kind, found)
    repair = advice.suggest(kind, found.culprit.type if found.culprit else "")
    if kind == "order" and _is_stale(subject, traced, found.culprit):
        repair = advice.STALE
    elif kind == "order" and not subject.equivariant and _rows_follow(judge, traced):
        repair = advice.FOLLOWS
    elif any(size_of([first], [second]) <= judge.floor for first, second in zip(*effect.outputs, strict=True)):
        repair += advice.SOME_OUTPUTS

    several = len({layer.owner for layer, _ in found.deviations}) > 1
    deviations = tuple((_label(layer, several), deviation) for layer, deviation in found.deviations)
    deviations += (("output", traced.size),)
    native = _in_own_precision(subject, probes, shrinker.effect, traced)
    witness = Witness(native or shrinker.effect, subject.form, subject.equivariant, subject.axes, bool(native))
    layer = found.culprit.name if found.culprit else ""
    return Finding(kind, layer, _in_words(found.culprit, several), witness, repair, deviations)


def _in_other_orders(judge: Judge, probes: Probes, effect: Effect) -> list[Effect]:
    """One order may leave the culprit's output looking right by chance, as a reversal does a triangular matrix."""
    count = probes.affordable(24) if effect.trial.change == "order" else 0
    with suppress(NotRun):
        trials = islice(probes.sampled_orders(effect.trial.before, count), 1, None, 2)  # the random ones
        found = (judge.difference(trial, effect.name) for trial in trials)
        return list(islice((each for each in found if each and each.size > effect.size / 100), 3))
    return []


def _earliest(subject: Subject, effects: list[Effect], ties: bool) -> Trace:
    return min((trace(subject, effect, ties) for effect in effects), key=lambda each: each.moment)


def _in_own_precision(subject: Subject, probes: Probes, smallest: Effect, larger: Effect) -> Effect | None:
    """Another witness, if this one would not replay outside float64. The signs of eigenvectors vary so."""
    visible = 500 * torch.finfo(subject.dtype).eps
    if smallest.trial.change == "random" or smallest.size < 2 * visible:
        return None
    cases = (smallest, larger) if larger.trial.change == "order" else ()
    others = (trial for case in cases for trial in probes.sampled_orders(case.trial.before, probes.affordable(60)))
    with subject.natively(), suppress(NotRun):
        judge = Judge(subject, visible)
        if same := judge.difference(smallest.trial, smallest.name):
            return None if math.isclose(same.size, smallest.size, rel_tol=0.01) else same
        if found := next(filter(None, map(judge.difference, chain(others, [larger.trial]))), None):
            shrinker = Shrinker(judge, found)
            shrinker.finish()
            return shrinker.effect
    return None


def _untied(probes: Probes, effect: Effect) -> Iterator[Trial]:
    """The same change, and a few others, on nearly the same example without its ties."""
    (first, second), kind = Witness(effect, probes.subject.form, False).examples, effect.trial.change

    def as_before(example: Example) -> Example:
        if kind == "order":
            return example.take(positions(second.slots, first.slots))
        return replace(example, by_target=False).take_edges(positions(second.edge_names, first.edge_names))

    for _ in range(2):
        untied = (probes.variants.untied(first),)
        yield from probes.changed(kind, untied, [as_before])
        yield from probes.sampled_orders(untied, 3) if kind == "order" else probes.edge_orders(untied, 3)


def _all_vanish(judge: Judge, trials: Iterator[Trial]) -> bool:
    ran = False
    for trial in trials:
        with suppress(NotRun):
            if judge.effect(trial):
                return False
            ran = True
    return ran


def _tie_break_matters(judge: Judge, effect: Effect) -> bool:
    """Scores can tie where features do not: after a ReLU, or where they are degrees."""
    outputs = []
    try:
        for direction in (1, -1):
            with judge.subject.arithmetic.breaking_ties(direction):
                outputs.append(judge.subject.run(effect.trial.before)[effect.name])
    except NotRun:
        return False
    return size_of(*outputs) > max(judge.floor, effect.size / 100)


def _is_stale(subject: Subject, effect: Effect, culprit: Layer | None) -> bool:
    """Whether the fault goes once the model's state is cleared, or the culprit was handed over with a full cache."""
    subject.sandbox.reset()
    modules = [module for module, layer in subject.sandbox.layers.items() if layer is culprit]
    held = (value for module in modules for name, value in vars(module).items() if "cache" in name.lower())
    if any(isinstance(value, Tensor | tuple) for value in held):
        return True
    with suppress(NotRun):
        first, second = (subject.run(side)[effect.name] for side in (effect.trial.before, effect.trial.after))
        return subject.stateful and size_of(first, second) < effect.size / 100
    return False


def _rows_follow(judge: Judge, effect: Effect) -> bool:
    with temporarily(judge.subject, axes=find_axes(judge.subject, equivariant=True)), suppress(NotRun):
        first, second = judge.outputs(effect.trial)
        return size_of(first[effect.name], second[effect.name]) < effect.size / 100
    return False


def _label(layer: Layer, with_owner: bool) -> str:
    return ".".join(filter(None, [layer.owner * with_owner, layer.name])) or layer.type


def _in_words(layer: Layer | None, with_owner: bool) -> str:
    if layer is None:
        return "the function's own code, outside every module"
    if not layer.name and not with_owner:
        return f"{layer.type}'s own forward, outside its submodules"
    return f"{_label(layer, with_owner)} ({layer.type})"
