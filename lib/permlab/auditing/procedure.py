"""The audit from start to end: which probes run, in which order, and which of their results are causes."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import torch

from permlab._core import plural
from permlab.auditing.explain import remarks
from permlab.auditing.explain.causes import explain
from permlab.auditing.inputs.axes import find_axes
from permlab.auditing.inputs.examples import Example, Examples
from permlab.auditing.probes.probes import Probes
from permlab.auditing.probes.trials import Effect, Judge, Trial, Unrepeatable
from permlab.auditing.probes.variants import Variants
from permlab.auditing.report import Coverage, Finding
from permlab.auditing.runtime.subject import NotRun, Subject

PROBES = ("random", "order", "sizes", "ties", "edge-order", "padding", "batch")


class Procedure:
    def __init__(self, subject: Subject, tolerance: float, generator: torch.Generator) -> None:
        self.subject, self.given, self.generator = subject, subject.given, generator
        subject.axes = find_axes(subject, subject.equivariant)
        self.probes, self.judge = Probes(subject, Variants(subject.given, generator)), Judge(subject, tolerance)
        self.findings: dict[str, Finding] = {}
        self.coverage: dict[str, Coverage] = {}
        self.warnings: list[str] = []
        self.notes: list[str] = []

    def run(self) -> None:
        try:
            if effect := self._probe("random", self.probes.repeats(), "the same input again"):
                raise Unrepeatable(effect)
            self._probe_all()
            self._drop_symptoms()
            self._remark()
        except Unrepeatable as random:
            self.findings = {"random": explain(self.judge, self.probes, random.effect)}
            for probe in PROBES[1:]:
                self._skip(probe, "a random model differs under every probe")

    def _probe_all(self) -> None:
        form, probes, given = self.subject.form, self.probes, self.given
        if form.name == "Data":
            self._skip("batch", "a Data is one graph; pass a Batch to probe this")
        else:
            self._find("batch", probes.batches(given), "alone, in other company, and elsewhere in the batch")
        probes.coupled = "batch" in self.findings
        if probes.coupled and form.masked:  # unless the company only decides how much of the padding is read
            effect, ran, _ = self._first(probes.batches(_unpadded(given)))
            probes.coupled = bool(effect) or not ran

        edges = any(len(example.edge_names) > 1 for example in given)
        if edges:
            self._find("edge-order", probes.edge_orders(given, probes.affordable(10)), "orders of the edge list")
        else:
            self._skip("edge-order", "the inputs have no list of edges")
        edges = edges and "edge-order" not in self.findings

        every = probes.exhaustive and (not probes.coupled or len(given) <= 4)
        detail = "every order of each example" if every else "the reversal, rotations, sorted and random orders"
        if probes.largest > 1:
            self._find("order", probes.orders(given), detail, every)
        else:
            self._skip("order", "each example has one element")
        if "ties" in self.findings:  # the given data has ties, and may have a fault without them too
            self._explain(self._first(probes.sampled_orders(tuple(map(probes.variants.untied, given)), 6))[0])

        if "order" in self.findings:
            self._skip("sizes", "order already matters at the given size")
        else:
            self._find("sizes", probes.larger(edges), "")
            sizes = ", ".join(f"{example.size:,}" for example in probes.grown)
            self.coverage["sizes"] = replace(self.coverage["sizes"], detail=f"new examples of {sizes} elements")
        if self.findings.keys() & {"order", "ties"}:
            self._skip("ties", "order matters without ties" if "order" in self.findings else "the inputs showed them")
        else:
            self._find("ties", probes.ties(edges), "repeated rows, one feature shared, and most features shared")

        if form.masked:
            self._find("padding", probes.padding(given), "other values in the padding, more of it, and none")
        else:
            self._skip("padding", "the inputs have no mask")

    def _drop_symptoms(self) -> None:
        """One fault can disturb several probes. A finding stays if it persists where the other faults cannot act."""
        probes, found = self.probes, self.findings
        if self._near("ties", "order"):
            del found["ties"]
        if self._near("order", "edge-order"):
            trials = chain(probes.sampled_orders(self.given, 4), probes.sampled_orders(tuple(probes.grown[-1:]), 2))
            self._keep_if("order", (trial.map(_one_message_each) for trial in trials))

        # The order of equal rows cannot matter, and nor can the way in which ties are broken, where there are none.
        calm = probes.variants.constant if "order" in found else probes.variants.untied if "ties" in found else None
        examples = tuple(map(calm, self.given)) if calm else self.given
        with self.subject.arithmetic.breaking_ties(int("ties" in found)):
            if "padding" in found and calm:
                self._keep_if("padding", probes.padding(examples, invent=False))
            if self._near("batch", "padding"):
                examples = _unpadded(examples)
            if self._near("batch", "edge-order"):
                self._keep_if("batch", (trial.map(_one_message_each) for trial in probes.batches(examples)))
            elif "batch" in found and examples is not self.given:
                self._keep_if("batch", probes.batches(examples, first_only="order" in found))

    def _near(self, kind: str, other: str) -> bool:
        """Whether both kinds were found, in the same layer or in one that holds the other."""
        if kind not in self.findings or other not in self.findings:
            return False
        outer, inner = sorted((self.findings[each].layer for each in (kind, other)), key=len)
        return not outer or f"{inner}.".startswith(f"{outer}.")

    def _keep_if(self, kind: str, trials: Iterable[Trial]) -> None:
        effect, ran, _ = self._first(trials)
        if ran and not effect:
            del self.findings[kind]
            self.warnings.append(f"The fault above also disturbs the {kind} probe. Audit again once it is mended.")

    def _remark(self) -> None:
        judge, probes = self.judge, self.probes
        if not self.subject.manner.wide:
            self.warnings.append("The model does not run in float64, so a fault below its rounding stays hidden.")
        if totals := self.subject.axes.count(None):
            self.warnings.append(f"Not audited: {plural(totals, 'output')} of one number for the whole batch.")
        if self.findings:
            return
        if remarks.ignores_input(judge, probes):
            self.warnings.append("The output is the same for every input tried, so a pass says little.")
        elif not self.subject.equivariant:
            self.notes += remarks.blind_spots(judge, probes)
        if values := remarks.woken(self.subject.sandbox, self.generator):
            with self.subject.sandbox.replacing(values):
                later = Judge(self.subject, judge.floor)
                padding = probes.padding(self.given) if self.subject.form.masked else ()
                try:
                    effect = self._first(chain(probes.sampled_orders(self.given, 2), padding), later)[0]
                except Unrepeatable as random:
                    effect = random.effect
                if effect:
                    finding = explain(later, probes, effect)
                    self.warnings.append(
                        f"It passes only while some weights hold a constant, such as their initial zeros. Once "
                        f"training moves them, expect a finding of kind {finding.kind!r} in {finding.where}."
                    )

    def _first(self, trials: Iterable[Trial], judge: Judge | None = None) -> tuple[Effect | None, int, list[str]]:
        """The first effect, the number of trials that ran until then, and the problem with each that did not."""
        ran, problems = 0, []
        for trial in trials:
            try:
                effect = (judge or self.judge).effect(trial)
            except NotRun as problem:
                problems.append(str(problem))
                continue
            ran += 1
            if effect:
                return effect, ran, problems
        return None, ran, problems

    def _probe(self, probe: str, trials: Iterable[Trial], detail: str, exhaustive: bool = False) -> Effect | None:
        effect, ran, problems = self._first(trials)
        complete = exhaustive and not effect and not problems
        reason = problems[0] if problems else "" if ran else "there was nothing to vary"
        self.coverage[probe] = Coverage(probe, ran, detail, complete, len(problems), reason, effect is not None)
        if problems and not ran and probe != "sizes":
            self.warnings.append(f"The {probe} probe could not run, in any of its {plural(len(problems), 'trial')}.")
        return effect

    def _find(self, probe: str, trials: Iterable[Trial], detail: str, exhaustive: bool = False) -> None:
        self._explain(self._probe(probe, trials, detail, exhaustive))

    def _explain(self, effect: Effect | None) -> None:
        if effect:
            finding = explain(self.judge, self.probes, effect)
            self.findings.setdefault(finding.kind, finding)

    def _skip(self, probe: str, reason: str) -> None:
        self.coverage[probe] = Coverage(probe, 0, "", reason=reason)


def _unpadded(examples: Examples) -> Examples:
    size = min(example.size for example in examples)
    return tuple(example.first(size) for example in examples)


def _one_message_each(example: Example) -> Example:
    """Each node keeps one of its incoming edges, so that the order of messages cannot matter."""
    by_name = example.edge_names.argsort()
    kept = dict(zip(example.links[1, by_name].tolist(), by_name.tolist(), strict=True))
    return example.take_edges(torch.tensor(sorted(kept.values()), dtype=torch.long))
