"""From a difference to a finding: its smallest case, its layer and line, and its cause."""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import torch

from permlab.auditing.explain import experiments
from permlab.auditing.explain.advice import Evidence, suggest
from permlab.auditing.explain.backward import trace_backward
from permlab.auditing.explain.shrinking import Shrinker
from permlab.auditing.explain.tracing import Trace, trace
from permlab.auditing.explain.witness import Reading, Witness
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.permute import Permute
from permlab.auditing.probes.trials import Effect, Judge
from permlab.auditing.report import Finding
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.runtime.subject import NotRun
from permlab.calling.sandbox import Layer

_TRACED_SIZE = 7
"""Layers are compared on a case of about this many elements. With only two, axes and ties would be ambiguous."""
_NEGLIGIBLE = 1000
"""A change is ignored if it is this many times smaller than the fault."""
_CANDIDATE_ORDERS, _OTHER_ORDERS, _LARGEST_LOSS = 24, 3, 100
"""Of the candidates, a few are traced too. Their differences must be at most this many times smaller than the fault."""
_VISIBLE_ROUNDING_UNITS, _ORDERS_IN_OWN_PRECISION = 500, 60
_SAME_SIZE = 0.01
"""A witness replays in the model's own precision if its size there is within this relative distance."""
_NOT_TRACED = "not found, since the audit ended early"


def explain(judge: Judge, context: Context, effect: Effect, kind: str | None = None) -> Finding:
    """Find the smallest case, the layer and the cause of a fault. `kind` is a first guess at its kind.

    If the calls run out, the finding holds what is known by then.
    """
    inquiry = _Inquiry(judge, context, effect, kind or effect.trial.change)
    with judge.subject.budget.until_stopped():
        inquiry.run()
    return inquiry.finding()


class _Inquiry:
    """The state of the search for one fault's cause. It can give a finding at any point."""

    def __init__(self, judge: Judge, context: Context, effect: Effect, kind: str) -> None:
        self.judge, self.context, self.subject, self.effect = judge, context, judge.subject, effect
        self.shrinker, self.traced = Shrinker(judge, effect), effect
        self.axis = effect.examples[0].schema.axes[effect.trial.axis]
        self.evidence = Evidence(kind, self.axis)
        self.trace: Trace | None = None
        self.native: Effect | None = None

    def run(self) -> None:
        self.shrinker.to_size(_TRACED_SIZE)
        self.traced = self.shrinker.effect
        changed = self.traced.changed(max(self.judge.floor, self.traced.size / _NEGLIGIBLE))
        returned = [key for key in changed if key != GRADIENTS]
        self._note(
            in_gradients=changed == [GRADIENTS],
            not_finite=not all(output[key].isfinite().all() for output in self.traced.outputs for key in changed),
            only_changed=tuple(returned) if len(returned) < len(self.traced.outputs[0].keys() - {GRADIENTS}) else (),
        )
        effects = [self.traced, *self._in_other_orders()]
        chosen = self._find_layer(effects, ties=False)
        self.shrinker.finish()
        if self.effect.trial.reorders:
            chosen = self._decide_on_ties(effects) or chosen
        self._find_operation(chosen)
        self._experiment()
        self.native = self._in_own_precision()

    def _note(self, **evidence: object) -> None:
        self.evidence = replace(self.evidence, **evidence)  # type: ignore[arg-type]

    def _in_other_orders(self) -> list[Effect]:
        """The same fault under a few other orders.

        Under one order, the faulty layer's output may look right by chance. For example, reversing the order can hide a
        triangular matrix.
        """
        effect = self.traced
        if effect.trial.change != "order" or self.subject.budget.is_limited or self.subject.noise is not None:
            return []
        with suppress(NotRun):
            sampled = Permute(self.axis).sampled(
                self.context, effect.trial.before, self.context.affordable(_CANDIDATE_ORDERS)
            )
            random_orders = islice(sampled, 1, None, 2)  # Every second trial has a random order.
            found = (self.judge.difference(trial, effect.name) for trial in random_orders)
            return list(
                islice((each for each in found if each and each.size > effect.size / _LARGEST_LOSS), _OTHER_ORDERS)
            )
        return []

    def _find_layer(self, effects: list[Effect], ties: bool) -> Effect:
        """Keep the trace in which the fault appears earliest, and return the effect that gave it."""
        if self.evidence.in_gradients:
            self.trace = trace_backward(self.subject, self.traced)
            return self.traced
        traces = [(trace(self.judge, effect, ties), effect) for effect in effects]
        self.trace, chosen = min(traces, key=lambda pair: pair[0].moment)
        return chosen

    def _decide_on_ties(self, effects: list[Effect]) -> Effect | None:
        """Decide whether ties are the cause. If so, trace again, and return the effect that was traced."""
        change, example = self.effect.trial.change, self.traced.examples[0]
        # Integers can be made distinct only in a small case.
        floats = all(example.tensors[key].is_floating_point() for key in example.schema.features(example.schema.main))
        if experiments.needs_ties(self.judge, self.context, self.traced if floats else self.shrinker.effect):
            self._note(kind="ties")
            return self._find_layer(effects, ties=True)
        self._note(kind=change)
        if change == "order" and experiments.tie_break_matters(self.judge, self.effect):
            without_ties, chosen = self.trace, self._find_layer(effects, ties=True)
            if self.trace and self.trace.by_ties:
                self._note(kind="ties")
                return chosen
            self.trace = without_ties
        return None

    def _find_operation(self, chosen: Effect) -> None:
        found = self.trace
        if found is None or self.evidence.in_gradients:
            return
        exact = found if found.operation else trace(self.judge, chosen, self.evidence.kind == "ties", found)
        if operation := exact.operation:
            module = next((each for each in (exact.supplier, operation.module) if each is not None), None)
            culprit = found.culprit if module is None else self.subject.sandbox.layers[module]
            self.trace = replace(found, culprit=culprit, operation=operation)
            self._note(operation=operation.name)

    def _experiment(self) -> None:
        """Test the possible causes, on which the advice depends."""
        judge, effect, axis = self.judge, self.traced, self.axis.name
        if self.evidence.kind == "padding":
            self._note(padded_in_front=not bool(effect.examples[1].real[axis][0]))
            self._note(values_matter=experiments.values_matter(judge, self.context, effect))
        elif self.evidence.kind == "order" and not self.subject.training:
            self._note(stale=experiments.is_stale(judge, effect, self.trace.module if self.trace else None))
            self._note(rows_follow=not self.evidence.stale and experiments.rows_follow(judge, effect))
            if not (self.evidence.stale or self.evidence.rows_follow):
                self._note(passing_axes=experiments.passing_axes(judge, self.context, axis))

    def _in_own_precision(self) -> Effect | None:
        """Find another witness if this one does not replay in the model's own precision.

        That happens, for example, with the signs of eigenvectors.
        """
        subject, smallest, larger = self.subject, self.shrinker.effect, self.traced
        visible = _VISIBLE_ROUNDING_UNITS * torch.finfo(subject.dtype).eps
        if smallest.trial.change == "random" or smallest.size < 2 * visible or subject.budget.is_limited:
            return None
        cases = (smallest, larger) if larger.trial.change == "order" else ()
        count = self.context.affordable(_ORDERS_IN_OWN_PRECISION)
        others = (
            trial for case in cases for trial in Permute(self.axis).sampled(self.context, case.trial.before, count)
        )
        with subject.natively(), suppress(NotRun):
            judge = Judge(subject, visible)
            if same := judge.difference(smallest.trial, smallest.name):
                return None if math.isclose(same.size, smallest.size, rel_tol=_SAME_SIZE) else same
            if found := next(filter(None, map(judge.difference, chain(others, [larger.trial]))), None):
                shrinker = Shrinker(judge, found)
                shrinker.finish()
                return shrinker.effect
        return None

    def finding(self) -> Finding:
        subject, found = self.subject, self.trace or Trace()
        several = len({layer.owner for layer, _ in found.deviations}) > 1
        deviations = [(_label(layer, several), deviation) for layer, deviation in found.deviations]
        last = "gradients" if self.evidence.in_gradients else "output"
        declared = replace(subject.declared, output=subject.outputs.kind, returns=subject.outputs.returns)
        reading = Reading(subject.structure, declared, subject.conversions, subject.random)
        operation, smallest = found.operation, self.native or self.shrinker.effect
        if smallest.without(GRADIENTS).size > max(self.judge.floor, smallest.size / _NEGLIGIBLE):
            smallest = smallest.without(GRADIENTS)  # An output says more to the user than a gradient.
        return Finding(
            kind=self.evidence.kind,
            layer=found.culprit.name if found.culprit else "",
            where=_in_words(found, several) if self.trace else _NOT_TRACED,
            witness=Witness(smallest, reading, bool(self.native), subject.training),
            repair=suggest(self.evidence),
            deviations=(*deviations, (last, self.traced.size)),
            file=operation.file if operation else "",
            line=operation.line if operation else 0,
            operation=operation.description if operation else "",
        )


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
