"""From a difference to a finding: its smallest case, its layer and line, and its cause."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import torch

from permlab.auditing.explain.advice import NEGLIGIBLE, Evidence, Remedy
from permlab.auditing.explain.backward import trace_backward
from permlab.auditing.explain.shrinking import Shrinker
from permlab.auditing.explain.tracing import Trace, earliest_trace, trace
from permlab.auditing.explain.witness import Witness
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Effect, Judge
from permlab.auditing.report import Finding
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.runtime.subject import NotRun
from permlab.auditing.symmetry import SYMMETRIES, Symmetry
from permlab.calling.sandbox import Layer

_TRACED_SIZE = 7
"""Layers are compared on a case of about this many elements. With only two, axes and ties would be ambiguous."""
_CANDIDATES, _OTHER_CHANGES, _LARGEST_LOSS = 12, 3, 100
"""Of the candidates, a few are traced too. Their differences must be at most this many times smaller than the fault."""
_VISIBLE_ROUNDING_UNITS, _CHANGES_IN_OWN_PRECISION = 500, 60
_SAME_SIZE = 0.01
"""A witness replays in the model's own precision if its size there is within this relative distance."""
_NOT_TRACED = "not found, since the audit ended early"


def explain(context: Context, effect: Effect, suspect: Symmetry | None = None) -> Finding:
    """Find the smallest case, the layer and the cause of a fault. `suspect` is a first guess at the cause.

    If the calls run out, the finding holds what is known by then.
    """
    inquiry = _Inquiry(context, effect, suspect)
    with context.subject.budget.until_stopped():
        inquiry.run()
    return inquiry.finding()


class _Inquiry:
    """The state of the search for one fault's cause. It can give a finding at any point."""

    def __init__(self, context: Context, effect: Effect, suspect: Symmetry | None) -> None:
        self.context, self.judge, self.subject = context, context.judge, context.subject
        self.symmetry = SYMMETRIES[effect.trial.symmetry.kind]
        """The symmetry whose change shows the fault. Another may turn out to be its `cause`."""
        self.cause = suspect or self.symmetry
        self.shrinker = Shrinker(self.judge, effect, self.symmetry.simpler)
        self.evidence = Evidence(context, effect, effect, effect)
        self.remedy: Remedy | None = None
        self.native: Effect | None = None

    def run(self) -> None:
        evidence = self.evidence
        self.shrinker.to_size(_TRACED_SIZE)
        evidence.traced = self.shrinker.effect
        evidence.others = self._under_other_changes()
        chosen = self._find_layer(self.symmetry)
        self.shrinker.finish()
        evidence.smallest = self.shrinker.effect
        self.cause = next((each for each in SYMMETRIES.values() if each.causes(self.context, evidence)), self.symmetry)
        self._find_operation(chosen if self.cause is self.symmetry else self._find_layer(self.cause))
        self.remedy = next(self.cause.remedies(self.context, evidence), None)
        self.native = self._in_own_precision()

    def _under_other_changes(self) -> list[Effect]:
        effect = self.evidence.traced
        if self.subject.budget.is_limited or self.subject.noise is not None:
            return []
        with suppress(NotRun):
            trials = self.symmetry.similar(self.context, effect, self.context.affordable(_CANDIDATES, 2))
            found = (self.judge.difference(trial, effect.name) for trial in trials)
            large = (each for each in found if each and each.size > effect.size / _LARGEST_LOSS)
            return list(islice(large, _OTHER_CHANGES))
        return []

    def _find_layer(self, cause: Symmetry) -> Effect:
        """Keep the trace in which the fault appears earliest, and return the effect that gave it."""
        evidence = self.evidence
        if evidence.in_gradients:
            evidence.trace = trace_backward(self.subject, evidence.traced)
            return evidence.traced
        evidence.trace, chosen = earliest_trace(
            self.judge, [evidence.traced, *evidence.others], partial(cause.agreement_in, self.context)
        )
        return chosen

    def _find_operation(self, chosen: Effect) -> None:
        found = self.evidence.trace
        if found is None or self.evidence.in_gradients:
            return
        exact = (
            found
            if found.operation
            else trace(self.judge, chosen, self.cause.agreement_in(self.context, chosen), found)
        )
        if operation := exact.operation:
            module = next((each for each in (exact.supplier, operation.module) if each is not None), None)
            found.culprit = found.culprit if module is None else self.subject.sandbox.layers[module]
            found.operation = operation

    def _in_own_precision(self) -> Effect | None:
        """Find another witness if this one does not replay in the model's own precision.

        That happens, for example, with the signs of eigenvectors.
        """
        subject, smallest, larger = self.subject, self.evidence.smallest, self.evidence.traced
        visible = _VISIBLE_ROUNDING_UNITS * torch.finfo(subject.dtype).eps
        if self.symmetry.by_chance or smallest.size < 2 * visible or subject.budget.is_limited:
            return None
        count = self.context.affordable(_CHANGES_IN_OWN_PRECISION)
        others = (trial for case in (smallest, larger) for trial in self.symmetry.similar(self.context, case, count))
        with subject.natively(), suppress(NotRun):
            judge = Judge(subject, visible)
            if same := judge.difference(smallest.trial, smallest.name):
                return None if math.isclose(same.size, smallest.size, rel_tol=_SAME_SIZE) else same
            if found := next(filter(None, map(judge.difference, chain(others, [larger.trial]))), None):
                shrinker = Shrinker(judge, found, self.symmetry.simpler)
                shrinker.finish()
                return shrinker.effect
        return None

    def _advice(self) -> str:
        evidence = self.evidence
        advice = f"Confirmed: {self.remedy.advice}" if self.remedy else f"Possible: {self.cause.advice(evidence)}"
        changed = [key for key in evidence.traced.changed(evidence.negligible) if key != GRADIENTS]
        if 0 < len(changed) < len(evidence.traced.outputs[0].keys() - {GRADIENTS}):
            advice += f" Of what the model returns, only {' and '.join(changed[:3])} changes."
        return advice

    def finding(self) -> Finding:
        subject, evidence, found = self.subject, self.evidence, self.evidence.trace or Trace()
        found = replace(found, culprit=_known_to_the_user(found.culprit, subject.sandbox.layers.values()))
        several = len({layer.owner for layer, _ in found.deviations}) > 1
        deviations = [(_label(layer, several), deviation) for layer, deviation in found.deviations]
        declared = replace(subject.declared, output=subject.outputs.kind, returns=subject.outputs.returns)
        reading = subject.structure, declared, subject.conversions, subject.random
        operation, smallest = found.operation, self.native or self.shrinker.effect
        if smallest.without(GRADIENTS).size > max(self.judge.floor, smallest.size / NEGLIGIBLE):
            smallest = smallest.without(GRADIENTS)  # An output says more to the user than a gradient.
        return Finding(
            kind=self.cause.kind,
            title=self.cause.title,
            layer=found.culprit.name if found.culprit else "",
            where=_in_words(found, several) if evidence.trace else _NOT_TRACED,
            witness=Witness(smallest, *reading, self.symmetry.describe, bool(self.native), subject.training),
            repair=self._advice(),
            remedy=self.remedy.phrase if self.remedy else None,
            deviations=(*deviations, ("gradients" if evidence.in_gradients else "output", evidence.traced.size)),
            file=operation.file if operation else "",
            line=operation.line if operation else 0,
            operation=operation.description if operation else "",
            error=self.symmetry.extent(evidence),
        )


def _known_to_the_user(layer: Layer | None, layers: Iterable[Layer]) -> Layer | None:
    """e3nn generates its code as a private submodule. The user knows the module that holds it."""
    outer, _, name = (layer.name if layer else "").rpartition(".")
    if layer is None or not name.startswith("_compiled"):
        return layer
    return next((each for each in layers if (each.name, each.owner) == (outer, layer.owner)), layer)


def _label(layer: Layer, with_owner: bool) -> str:
    owner = layer.owner if with_owner else ""
    return ".".join(filter(None, [owner, layer.name])) or layer.type


def _in_words(found: Trace, with_owner: bool) -> str:
    layer, operation = found.culprit, found.operation
    if layer is None:
        return "the function's own code, outside every module"
    if not layer.name and not with_owner:
        method = operation.method if operation and operation.module not in (None, found.module) else "forward"
        return f"{layer.type}'s own {method}, outside its submodules"
    return f"{_label(layer, with_owner)} ({layer.type})"
