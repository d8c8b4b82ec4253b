"""The audit from start to end: which probes run, and in which order."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import torch

from permlab._core import plural
from permlab.auditing.explain import remarks
from permlab.auditing.explain.causes import explain
from permlab.auditing.explain.symptoms import symptoms, unpadded
from permlab.auditing.probes import ties
from permlab.auditing.probes.context import EXAMPLES_TAKEN_ALONE, Context, in_turns
from permlab.auditing.probes.outcome import Outcome
from permlab.auditing.probes.pad import Pad
from permlab.auditing.probes.permute import Permute
from permlab.auditing.probes.rebatch import Rebatch
from permlab.auditing.probes.repeat import Repeat
from permlab.auditing.probes.sizes import other_sizes
from permlab.auditing.probes.trials import Effect, Judge, Trial, Unrepeatable
from permlab.auditing.probes.variants import Variants, for_each
from permlab.auditing.report import Coverage, Finding
from permlab.auditing.runtime.budget import INTERRUPTED
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.runtime.subject import AuditedSubject, NotRun

PROBES = ("random", "order", "sizes", "ties", "edge-order", "padding", "batch", "training")
_SHARES = {"random": 0.04, "batch": 0.15, "edge-order": 0.12, "order": 0.2, "padding": 0.3, "sizes": 0.15, "ties": 0.3}
"""If the number of calls is limited, each probe may use this fraction of the calls that remain when it starts."""
_SHARE_OF_A_FOLLOW_UP, _SHARE_OF_MOVED_CONSTANTS = 0.1, 0.3
_SHARE_OF_TRAINING, _SHARE_OF_A_WARNING = 0.5, 0.2
_COSTLY_WORK, _CALLS_OF_A_COSTLY_MODEL = 60_000_000, 100
"""If one call takes more work than the first number, the audit plans for only the second number of calls."""
_TRIALS_OF_A_WARNING = 4
"""The number of trials in training mode, if the user has not asked for that mode."""
_ORDERS_WITHOUT_TIES = 6


class Procedure:
    """Runs the probes one after another, and collects the findings, the warnings and the coverage.

    Args:
        subject: The model under audit.
        checks: The kinds of finding to look for.
        training: Whether a fault in training mode is a finding, and not only a warning.
        tolerance: The relative difference below which a change is ignored.
        generator: The source of the random orders and examples.
        on_step: Called with the share of the steps that are done.
    """

    def __init__(
        self,
        subject: AuditedSubject,
        checks: Collection[str],
        training: bool,
        tolerance: float,
        generator: torch.Generator,
        on_step: Callable[[float], object],
    ) -> None:
        self.subject, self.checks, self.training, self.on_step = subject, checks, training, on_step
        self.given, self.budget, self.judge = subject.given, subject.budget, Judge(subject, tolerance)
        self.context = Context(subject, Variants(self.given, generator))
        axes = subject.structure.schema.axes.values()
        movable = [Permute(axis) for axis in axes if not axis.ordered]
        self.sets = [each for each in movable if not each.axis.of_edges]
        self.edges = [each for each in movable if each.axis.of_edges and each.largest(self.given) > 1]
        self.pads = [Pad(axis) for axis in axes if axis.padded and axis.resizable]
        self.findings: dict[str, Finding] = {}
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.own_rounding: float | None = None
        self._outcomes: dict[str, tuple[Outcome, str, bool]] = {}
        """For each probe that ran: its outcome, what it varied, and whether it was meant to try every order."""
        self._skipped: dict[str, str] = {}

    def run(self) -> None:
        if self.subject.given_cost.work > _COSTLY_WORK and not self.budget.is_limited:
            self.budget.planned_calls = _CALLS_OF_A_COSTLY_MODEL
        steps = [
            self._repeat,
            self._rebatch,
            self._permute_edges,
            self._permute,
            self._resize,
            self._make_ties,
            self._pad,
            self._drop_symptoms,
            self._test_training_mode,
            self._add_remarks,
        ]
        with self.budget.until_stopped():
            try:
                for done, step in enumerate(steps, 1):
                    step()
                    self.on_step(done / len(steps))
            except Unrepeatable as random:
                self._outcomes = {probe: each for probe, each in self._outcomes.items() if probe == "random"}
                self._skipped = dict.fromkeys(PROBES, "a random model differs under every probe")
                self.findings = {"random": explain(self.judge, self.context, random.effect)}
        if reason := self.budget.stop_reason:
            self.warnings.append(f"This report is partial, since {reason}. The list below says what was covered.")

    @property
    def coverage(self) -> list[Coverage]:
        return [self._coverage_of(probe) for probe in PROBES if probe != "training" or self.training]

    def _coverage_of(self, probe: str) -> Coverage:
        if probe not in self._outcomes:
            return Coverage(probe, 0, "", reason=self._skipped.get(probe, self.budget.stop_reason))
        outcome, detail, exhaustive = self._outcomes[probe]
        reason = ""
        if not outcome.ran:
            reason = "there was nothing to vary" if outcome.finished else "there were too few calls"
        return Coverage(
            probe,
            outcome.ran,
            detail,
            exhaustive and outcome.finished and not outcome.effect and not outcome.problems,
            failed=len(outcome.problems),
            reason=outcome.problems[0] if outcome.problems else reason,
            stopped=outcome.effect is not None,
            cut_short=not outcome.finished,
        )

    @property
    def undecided(self) -> str:
        """Why too little was tested for a pass. It is empty if enough was tested."""
        ran = {probe for probe, (outcome, _, _) in self._outcomes.items() if outcome.ran}
        stop_reason = self.budget.stop_reason
        a_probe_was_stopped = bool(stop_reason) and any(each.reason == stop_reason for each in self.coverage)
        if stop_reason == INTERRUPTED or a_probe_was_stopped:
            return stop_reason
        if "order" in self.checks and (self.sets or self.subject.structure.is_pinned) and not ran & {"order", "sizes"}:
            return "the model ran on no other order"
        if self.training and "training" not in ran and "training" not in self._skipped:
            return "the model did not run in training mode"
        return "" if ran - {"random"} or set(self.checks) == ran else "none of the chosen checks could run"

    def _repeat(self) -> None:
        """Call the model twice on the same input. If the outputs differ, no other probe can tell anything."""
        trials = Repeat().trials(self.context, self.given)
        if self._applies("random") and (effect := self._probe("random", trials, "the same input again")):
            raise Unrepeatable(effect)

    def _rebatch(self) -> None:
        """Test whether an example's output depends on the other examples of its batch."""
        subject, given = self.subject, self.given
        self.context = replace(self.context, fixed_batch=len(given) > 1 and not self.context.runs(given[:1]))
        why_not = "" if subject.structure.batched else "the inputs are one example; pass a batch to probe this"
        if len(subject.outputs.totals) == len(subject.outputs.specs):
            why_not = "the output belongs to the whole batch"
        if self._applies("batch", why_not):
            detail = "alone, in other company, and elsewhere in the batch"
            self._explain(self._probe("batch", Rebatch().trials(self.context, given), detail))
        coupled = "batch" in self.findings
        if coupled and self.pads:
            # Perhaps the other examples only decide how much padding the model reads. So try again with none.
            outcome = Outcome().run(
                self.judge, Rebatch().trials(self.context, unpadded(given)), self.budget.share(_SHARE_OF_A_FOLLOW_UP)
            )
            coupled = bool(outcome.effect) or not outcome.ran
        self.context = replace(self.context, coupled=coupled)

    def _permute_edges(self) -> None:
        """Test other orders of each list of edges."""
        if self._applies("edge-order", "" if self.edges else "the inputs have no list of edges"):
            trials = in_turns(each.trials(self.context, self.given) for each in self.edges)
            self._explain(self._probe("edge-order", trials, "orders of the edge list"))

    @property
    def _no_sets(self) -> str:
        """Why no order can be tested. It is empty if some axis may be reordered."""
        return "" if self.sets else "no axis of the inputs may be reordered"

    @property
    def _passed_edges(self) -> list[Permute]:
        """The lists of edges whose order has not mattered so far. They are permuted in new examples too."""
        return self.edges if "edge-order" in self.checks and "edge-order" not in self.findings else []

    def _permute(self) -> None:
        """Test other orders of the elements of the given examples."""
        context, given = self.context, self.given
        sets = [each for each in self.sets if each.largest(given) > 1]
        if not self._applies("order", self._no_sets or ("" if sets else "each example has one element")):
            return
        covers_the_batch = not context.coupled or len(given) <= EXAMPLES_TAKEN_ALONE
        every = covers_the_batch and all(each.is_exhaustive(context, given) for each in sets)
        detail = "every order of each example" if every else "the reversal, rotations, sorted and random orders"
        self._explain(self._probe("order", in_turns(each.trials(context, given) for each in sets), detail, every))
        if "ties" in self.findings or (self._outcomes["order"][0].effect and "order" not in self.findings):
            # The given data has ties, and the model may have a fault without them too.
            untied = for_each(given, partial(ties.untied, context.variants))
            trials = in_turns(each.sampled(context, untied, _ORDERS_WITHOUT_TIES) for each in sets)
            self._explain(Outcome().run(self.judge, trials, self.budget.share(_SHARE_OF_A_FOLLOW_UP)).effect)

    def _resize(self) -> None:
        """Test other orders on new examples, which are larger or smaller than the given ones."""
        why_not = "order already matters at the given size" if "order" in self.findings else self._no_sets
        if not self._applies("sizes", why_not, check="order"):
            return
        share_is_used = self.budget.share(_SHARES["sizes"] / 2)
        made = {each: other_sizes(self.context, each.axis.name, share_is_used) for each in self.sets}
        self.context = replace(self.context, larger={each.axis.name: sizes.larger for each, sizes in made.items()})
        trials = [
            each.at_sizes(self.context, (*sizes.larger, *sizes.smaller), self._passed_edges)
            for each, sizes in made.items()
        ]
        refused = [
            each.sampled(self.context, (example,), 1) for each, sizes in made.items() for example in sizes.refused
        ]
        lengths = {
            each.largest((example,)) for each, sizes in made.items() for example in (*sizes.larger, *sizes.smaller)
        }
        detail = f"new examples of {', '.join(f'{length:,}' for length in sorted(lengths))} elements"
        self._explain(self._probe("sizes", chain(in_turns(trials), *refused), detail))

    def _make_ties(self) -> None:
        """Test other orders on examples whose elements have equal features."""
        why_not = self._no_sets
        if self.findings.keys() & {"order", "ties"}:
            why_not = "order matters without ties" if "order" in self.findings else "the inputs showed them"
        if self._applies("ties", why_not):
            trials = in_turns(each.among_ties(self.context, self._passed_edges) for each in self.sets)
            detail = "repeated rows, one feature shared, and most features shared"
            self._explain(self._probe("ties", trials, detail), first_guess="ties")

    def _pad(self) -> None:
        """Test other amounts of padding, and other values in it."""
        if self._applies("padding", "" if self.pads else "the inputs have no mask"):
            trials = in_turns(each.trials(self.context, self.given) for each in self.pads)
            self._explain(self._probe("padding", trials, "other values in the padding, more of it, and none"))

    def _drop_symptoms(self) -> None:
        """Remove the findings that are only a consequence of another finding."""
        for kind in symptoms(self.judge, self.context, self.findings):
            del self.findings[kind]
            if kind != "ties":
                self.warnings.append(f"The fault above also disturbs the {kind} probe. Audit again once it is mended.")

    def _passed_trials(self, orders: int) -> list[Iterable[Trial]]:
        """Trials on the given examples, for the checks that they have passed so far."""
        wanted = set(self.checks) - self.findings.keys()
        whole = replace(self.context, coupled=False)
        permutes = [each for each in (*self.sets, *self.edges) if each.kind in wanted and each.largest(self.given) > 1]
        if self.findings.keys() & {"order", "edge-order", "ties"}:
            permutes = []
        padded = [each.of_examples(whole, self.given) for each in self.pads if "padding" in wanted]
        return [*padded, *(each.sampled(whole, self.given, orders) for each in permutes)]

    def _test_training_mode(self) -> None:
        """Test training mode. If the user has not asked for that, run a few trials and only warn of a fault."""
        subject, sources = self.subject, self._passed_trials(self.context.affordable(8, 2))
        if not self.training and (self.findings or not (subject.sandbox.layers or subject.outputs.unread)):
            return
        if not sources:
            self._skipped["training"] = "no check is left that applies to training"
            return
        outcome = Outcome()
        self._outcomes["training"] = outcome, "the outputs, losses and gradients, under other padding and orders", False
        try:
            with subject.in_training():
                judge = Judge(subject, self.judge.floor)
                trials = islice(in_turns(sources), None if self.training else _TRIALS_OF_A_WARNING)
                share = _SHARE_OF_TRAINING if self.training else _SHARE_OF_A_WARNING
                effect = outcome.run(judge, trials, self.budget.share(share)).effect
                finding = explain(judge, replace(self.context, coupled=False), effect) if effect else None
        except NotRun as problem:
            outcome.problems.append(str(problem))
            return
        # If scores are equal, the gradient of a maximum goes to the first. That is no fault, since any choice is valid.
        if effect is None or finding is None or (finding.kind == "ties" and effect.changed(judge.floor) == [GRADIENTS]):
            outcome.effect = None
        elif self.training:
            self.findings.setdefault(finding.kind, finding)
        else:
            self.warnings.append(
                f"It would fail in training, with a finding of kind {finding.kind!r} in {finding.where}. "
                "Pass training=True to see it."
            )

    def _add_remarks(self) -> None:
        """Add the warnings and the notes, which do not fail the audit."""
        subject, context = self.subject, self.context
        if not subject.style.wide:
            self.warnings.append("The model does not run in float64, so a fault below its rounding stays hidden.")
        if totals := len(subject.outputs.unread):
            self.warnings.append(f"Not audited: {plural(totals, 'output')} of one number for the whole batch.")
        self.warnings += remarks.unmasked_zeros(self.judge, context)
        if self.findings:
            return
        passed = [
            self._outcomes[probe][0].first_passed for probe in ("order", "padding", "batch") if probe in self._outcomes
        ]
        self.own_rounding = remarks.own_rounding(context, list(filter(None, passed)))
        if remarks.ignores_input(context):
            self.warnings.append("The output is the same for every input tried, so a pass says little.")
        elif subject.outputs.kind == "invariant" and len(self.sets) == 1 and not subject.outputs.totals:
            self.notes += remarks.blind_spots(context)
        self._move_constants()

    def _move_constants(self) -> None:
        """Test again with other values in the weights that are still constant, since zeros can hide a fault."""
        values = remarks.moved_constants(self.subject.sandbox, self.context.variants.generator)
        if not values:
            return
        with self.subject.sandbox.replacing(values):
            judge = Judge(self.subject, self.judge.floor)
            try:
                effect = (
                    Outcome()
                    .run(judge, in_turns(self._passed_trials(2)), self.budget.share(_SHARE_OF_MOVED_CONSTANTS))
                    .effect
                )
            except Unrepeatable as random:
                effect = random.effect
            if effect:
                finding = explain(judge, self.context, effect)
                self.warnings.insert(
                    0,
                    f"It passes only while some weights hold a constant, such as their initial zeros. Once "
                    f"training moves them, expect a finding of kind {finding.kind!r} in {finding.where}.",
                )

    def _applies(self, probe: str, why_not: str = "", check: str | None = None) -> bool:
        """Whether a probe is to run. If not, its coverage says why."""
        if reason := why_not if (check or probe) in self.checks else "checks leaves it out":
            self._skipped[probe] = reason
        return not reason

    def _probe(self, probe: str, trials: Iterable[Trial], detail: str, exhaustive: bool = False) -> Effect | None:
        """Run the trials of one probe until one shows a fault, and record what was covered."""
        outcome = Outcome()
        self._outcomes[probe] = outcome, detail, exhaustive
        outcome.run(self.judge, trials, self.budget.share(_SHARES[probe]))
        if outcome.problems and not outcome.ran and probe != "sizes":
            count = plural(len(outcome.problems), "trial")
            self.warnings.append(f"The {probe} probe could not run, in any of its {count}.")
        return outcome.effect

    def _explain(self, effect: Effect | None, first_guess: str | None = None) -> None:
        """Turn a probe's effect, if it has one, into a finding."""
        if effect is None:
            return
        finding = explain(self.judge, self.context, effect, first_guess)
        if finding.kind in self.checks:
            self.findings.setdefault(finding.kind, finding)
        else:
            self.warnings.append(
                f"A probe met a fault of kind {finding.kind!r}, which checks leaves out, and ended there."
            )
