"""The audit from start to end. It knows no kind of fault: each `Symmetry` says what to try, and what that means."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

import torch

from permlab._core import plural
from permlab.auditing.alternatives import Alternatives
from permlab.auditing.explain import remarks
from permlab.auditing.explain.causes import explain
from permlab.auditing.probes.context import Context, in_turns
from permlab.auditing.probes.trials import Plan, Trial, Unrepeatable
from permlab.auditing.report import Coverage, Finding
from permlab.auditing.runtime.budget import INTERRUPTED
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.runtime.subject import NotRun
from permlab.auditing.symmetries.repeat import Repeat
from permlab.auditing.symmetry import SYMMETRIES, Symmetry

_TRAINING = "training"
_SHARE_OF_A_FOLLOW_UP, _SHARE_OF_MOVED_CONSTANTS = 0.1, 0.3
_SHARE_OF_TRAINING, _SHARE_OF_A_WARNING = 0.5, 0.2
_COSTLY_WORK, _CALLS_OF_A_COSTLY_MODEL = 60_000_000, 100
"""If one call takes more work than the first number, the audit plans for only the second number of calls."""
_TRIALS_OF_A_WARNING = 4
"""The number of trials in training mode, if the user has not asked for that mode."""


class Procedure:
    """Tests the symmetries one after another, and collects the findings, the warnings and the coverage.

    Args:
        context: The model, the checks to make, and what has been found so far.
        training: Whether a fault in training mode is a finding, and not only a warning.
        on_step: Called with the share of the steps that are done.
    """

    def __init__(self, context: Context, training: bool, on_step: Callable[[float], object]) -> None:
        self.context, self.training, self.on_step = context, training, on_step
        self.subject, self.budget = context.subject, context.subject.budget
        listed = (each for each in SYMMETRIES.values() if each.by_default or each.kind in context.checks)
        self.symmetries = sorted(listed, key=lambda each: each.rank)
        self.side_effects: list[str] = []
        self.own_rounding: float | None = None
        self.expected: Finding | None = None
        """The fault that appears once training moves the weights that are still constant."""
        self._plans: dict[str, Plan] = {}
        """The first plan of each probe that ran."""
        self._skipped: dict[str, str] = {}
        self._alternatives = Alternatives(context)
        self._blocked: list[str] = []
        """The kinds whose test was ended by a fault that is no finding, since `checks` leaves it out."""

    def run(self) -> None:
        context, given = self.context, self.subject.given
        if self.subject.given_cost.work > _COSTLY_WORK and not self.budget.is_limited:
            self.budget.planned_calls = _CALLS_OF_A_COSTLY_MODEL
        with self.budget.until_stopped():
            try:
                context.fixed_batch = len(given) > 1 and not context.runs(given[:1])
                for done, symmetry in enumerate(sorted(self.symmetries, key=lambda each: each.turn), 1):
                    self._test(symmetry)
                    self.on_step(done / (len(self.symmetries) + 1))
                self._drop_side_effects()
                self._alternatives.test(context)
                self._plans = self._alternatives.plans | self._plans
                self._test_training_mode()
                self._add_remarks()
                self.on_step(1.0)
            except Unrepeatable as random:
                self._plans = {probe: plan for probe, plan in self._plans.items() if probe == Repeat.probe}
                self._skipped = dict.fromkeys([*SYMMETRIES, _TRAINING], "a random model differs under every probe")
                context.findings = {Repeat.kind: _of_chance(context, random)}
        if reason := self.budget.stop_reason:
            context.warnings.append(f"This report is partial, since {reason}. The list below says what was covered.")

    @property
    def findings(self) -> list[Finding]:
        kinds = dict.fromkeys(each.kind for each in self.symmetries)
        return [self.context.findings[kind] for kind in kinds if kind in self.context.findings]

    @property
    def coverage(self) -> list[Coverage]:
        probes = [each.probe for each in self.symmetries] + [_TRAINING] * self.training
        return list(map(self._coverage_of, probes))

    def _coverage_of(self, probe: str) -> Coverage:
        if probe not in self._plans:
            return Coverage(probe, 0, "", reason=self._skipped.get(probe, self.budget.stop_reason))
        plan, reason = self._plans[probe], ""
        if not plan.ran:
            reason = "there was nothing to vary" if plan.finished else "there were too few calls"
        return Coverage(
            probe,
            plan.ran,
            plan.detail,
            plan.exhaustive and plan.finished and not plan.effect and not plan.problems,
            failed=len(plan.problems),
            reason=plan.problems[0] if plan.problems else reason,
            stopped=plan.effect is not None,
            cut_short=not plan.finished,
        )

    @property
    def undecided(self) -> str:
        """Why too little was tested for a pass. It is empty if enough was tested."""
        ran = {probe for probe, plan in self._plans.items() if plan.ran}
        tested = {each.kind for each in self.symmetries if each.probe in ran} | ran & {_TRAINING}
        stop_reason, checks = self.budget.stop_reason, set(self.context.checks)
        was_stopped = any(not each.trials and (each.cut_short or each.reason == stop_reason) for each in self.coverage)
        if stop_reason == INTERRUPTED or (stop_reason and was_stopped):
            return stop_reason
        doubts = [each.doubt(self.context, tested) for each in self.symmetries if each.kind in checks]
        doubts += self._alternatives.doubts.values()
        doubts += [f"a fault that checks leaves out ended the {kind} probe" for kind in self._blocked]
        if (later := self.expected) and SYMMETRIES[later.kind].moves and later.kind in checks:
            doubts.append(f"constant weights hide a fault of kind {later.kind!r} in {later.where}")
        if self.training and _TRAINING not in ran and _TRAINING not in self._skipped:
            doubts.append("the model did not run in training mode")
        if tested <= {Repeat.kind} and tested != checks:
            doubts.append("none of the chosen checks could run")
        return next(filter(None, doubts), "")

    def _test(self, symmetry: Symmetry) -> None:
        """Run the plans of one symmetry, record what the first has covered, and turn their faults into findings."""
        context, probe = self.context, symmetry.probe
        if reason := symmetry.why_not(context) if symmetry.kind in context.checks else "checks leaves it out":
            self._skipped[probe] = reason
            return
        for plan in symmetry.changes(context):
            share = symmetry.share if self._plans.setdefault(probe, plan) is plan else _SHARE_OF_A_FOLLOW_UP
            effect = plan.run(context.judge, share).effect
            if effect and symmetry.by_chance:
                raise Unrepeatable(effect)
            if effect and plan.is_finding:
                self._add(explain(context, effect, symmetry))
        if plan.effect and plan.is_finding and probe == symmetry.kind and not context.findings:
            self._blocked.append(probe)
        first = self._plans[probe]
        if first.problems and not first.ran and probe == symmetry.kind:
            count = plural(len(first.problems), "trial")
            context.warnings.append(f"The {probe} probe could not run, in any of its {count}.")

    def _add(self, finding: Finding) -> None:
        warning = f"A probe met a fault of kind {finding.kind!r}, which checks leaves out, and ended there."
        if finding.kind in self.context.checks:
            self.context.findings.setdefault(finding.kind, finding)
        elif warning not in self.context.warnings:
            self.context.warnings.append(warning)

    def _drop_side_effects(self) -> None:
        """One fault can make several probes fail. Remove the findings that are only a consequence of another."""
        context = self.context
        for kind in (finding.kind for finding in self.findings):
            if SYMMETRIES[kind].follows_from_another(context):
                del context.findings[kind]
                self.side_effects.append(kind)
                context.warnings.append(
                    f"The fault above also disturbs the {kind} probe. Audit again once it is mended."
                )

    def _passed_trials(self, count: int) -> list[Iterable[Trial]]:
        """Trials on the given examples, for the checks that they have passed so far."""
        whole, wanted = replace(self.context, coupled=False), set(self.context.checks) - self.context.findings.keys()
        passed = (each for each in self.symmetries[::-1] if each.kind in wanted)
        return [trials for each in passed for trials in each.few_changes(whole, count)]

    def _test_training_mode(self) -> None:
        """Test training mode. If the user has not asked for that, run a few trials and only warn of a fault."""
        subject, context, sources = self.subject, self.context, self._passed_trials(self.context.affordable(8, 2))
        if not self.training and (context.findings or not (subject.sandbox.layers or subject.outputs.unread)):
            return
        if not sources:
            self._skipped[_TRAINING] = "no check is left that applies to training"
            return
        of_the_group = sum(len(each.few_changes(context, 1)) for each in self.symmetries if each.moves)
        count = None if self.training else context.affordable(_TRIALS_OF_A_WARNING, 2) + of_the_group
        trials = islice(in_turns(sources), count)
        plan = Plan(trials, "the outputs, losses and gradients, under other padding and orders")
        self._plans[_TRAINING] = plan
        try:
            with subject.in_training():
                training = replace(context.afresh(), coupled=False)
                effect = plan.run(training.judge, _SHARE_OF_TRAINING if self.training else _SHARE_OF_A_WARNING).effect
                finding = explain(training, effect) if effect else None
        except NotRun as problem:
            plan.problems.append(str(problem))
            return
        only_gradients = effect is not None and effect.changed(training.judge.floor) == [GRADIENTS]
        if finding is None or (only_gradients and not SYMMETRIES[finding.kind].binds_gradients):
            plan.effect = None
        elif self.training:
            context.findings.setdefault(finding.kind, finding)
        else:
            context.warnings.append(
                f"It would fail in training, with a finding of kind {finding.kind!r} in {finding.where}. "
                "Pass training=True to see it."
            )

    def _add_remarks(self) -> None:
        """Add the warnings and the notes, which do not fail the audit."""
        subject, context, warnings = self.subject, self.context, self.context.warnings
        if subject.precision != torch.float64:
            warnings.append("The model does not run in float64, so a fault below its rounding stays hidden.")
        if totals := len(subject.outputs.unread):
            warnings.append(f"Not audited: {plural(totals, 'output')} of one number for the whole batch.")
        if context.findings:
            return
        if resized := " and ".join(sorted(context.judge.uncompared)[:3]):
            warnings.append(f"Not compared at other sizes: {resized}, whose axes are unknown. Name them in returns.")
        if remarks.ignores_input(context):
            warnings.append("The output is the same for every input tried, so a pass says little.")
        elif subject.outputs.kind == "invariant" and len(context.sets) == 1 and not subject.outputs.totals:
            context.notes += remarks.blind_spots(context)
        # This comes late, so that the weights seldom have to be widened to float64 again.
        passed = filter(None, (plan.first_passed for plan in reversed(self._plans.values())))
        one_of_each = {
            trial.symmetry.moves or trial.symmetry.kind: trial for trial in passed if not trial.symmetry.by_chance
        }
        self.own_rounding = remarks.own_rounding(context, list(one_of_each.values()))
        self._move_constants()

    def _move_constants(self) -> None:
        """Test again with other values in the weights that are still constant, since zeros can hide a fault.

        Under a group, such a fault leaves the audit undecided. Any other is a warning.
        """
        values = remarks.moved_constants(self.subject.sandbox, self.context.variants.generator)
        if not values:
            return
        with self.subject.sandbox.replacing(values):
            moved = self.context.afresh()
            try:
                effect = Plan(in_turns(self._passed_trials(2))).run(moved.judge, _SHARE_OF_MOVED_CONSTANTS).effect
                finding = explain(moved, effect) if effect else None
            except Unrepeatable as random:
                finding = _of_chance(moved, random)
        if finding:
            self.expected = finding
            self.context.warnings.insert(
                0,
                f"It passes only while some weights hold a constant, such as their initial zeros. Once "
                f"training moves them, expect a finding of kind {finding.kind!r} in {finding.where}.",
            )


def _of_chance(context: Context, random: Unrepeatable) -> Finding:
    """The finding for two equal calls that gave different outputs, in whichever probe they did."""
    return explain(context, replace(random.effect, trial=replace(random.effect.trial, symmetry=Repeat())))
