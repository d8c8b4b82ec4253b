"""Testing the other readings of the inputs: further packed rows, and what may be padding or documents.

A fault under a reading that is certain is a finding. Under one that is only possible, it leaves the audit undecided.
"""

from collections.abc import Iterable
from dataclasses import replace

import torch

from permlab._core import PermlabError
from permlab.auditing.explain.causes import explain
from permlab.auditing.preparing import prepared
from permlab.auditing.probes.context import Context, in_turns
from permlab.auditing.probes.trials import Judge, Plan, Trial
from permlab.auditing.probes.variants import Variants
from permlab.auditing.report import Finding
from permlab.auditing.runtime.scale import size_of
from permlab.auditing.runtime.subject import NotRun
from permlab.auditing.symmetries.pad import Pad
from permlab.auditing.symmetries.rebatch import Rebatch
from permlab.auditing.symmetry import SYMMETRIES
from permlab.calling import Example
from permlab.calling.structure import Alternative, Structure

_SHARE, _MOST, _LEAST = 0.5, 64, 8
"""The share of the remaining calls for one reading. Between the other two numbers of readings and examples are run."""
_KINDS = {"padding": [Pad.kind], "documents": [Rebatch.kind], "": [Rebatch.kind, Pad.kind]}


class Alternatives:
    """The other readings that an audit has to test."""

    def __init__(self, context: Context) -> None:
        wanted = (each for each in context.subject.structure.alternatives if {*_KINDS[each.assume]} & {*context.checks})
        self.doubts = dict.fromkeys(wanted, "there were too few calls to test every reading of the inputs")
        """For each that is not settled, why the audit may not pass."""
        self.plans: dict[str, Plan] = {}
        """For each kind of fault, the first trials that ran under a reading that is certain."""

    def test(self, context: Context) -> None:
        """Add their findings to the context."""
        most = context.affordable(_MOST, _LEAST)
        if len(self.doubts) > most:
            context.warnings.append(f"Leaks between documents were tested in only the first {most} packed rows.")
            self.doubts = dict(list(self.doubts.items())[:most])
        for each in list(self.doubts):
            kinds = [kind for kind in _KINDS[each.assume] if kind in context.checks and kind not in context.findings]
            if kinds and not (each.assume and context.findings):
                self._test(context, each, kinds)

    def _test(self, context: Context, alternative: Alternative, kinds: list[str]) -> None:
        what, assume = alternative.what, alternative.assume
        try:
            finding, plans = _tested(context, alternative, kinds)
            is_tested = all(plan.ran or plan.finished for plan in plans.values())
            for kind in () if assume else plans:  # No trial is kept, since it fits only its own reading.
                self.plans.setdefault(kind, replace(plans[kind], first_passed=None))
        except (NotRun, PermlabError) as problem:  # Inputs that cannot be read in a possible way are not meant so.
            finding, is_tested = None, bool(assume)
            self.doubts[alternative] = f"{what} could not be tested ({problem}). Audit one row without padding"
        if finding and assume:
            self.doubts[alternative] = (
                f"{what}, and the audit cannot tell whether that marks {assume}. If it does, the model has a fault of "
                f'kind {finding.kind!r} in {finding.where}. Pass assume="{assume}" or assume="data"'
            )
        elif is_tested or finding:
            del self.doubts[alternative]
            context.findings |= {finding.kind: finding} if finding else {}


def require_found(assume: str | None, structure: Structure) -> None:
    """What the user has said that the inputs hold must be tested, so it must have been found."""
    if assume == "padding" and not any(axis.padded for axis in structure.schema.axes.values()):
        raise PermlabError(
            'assume="padding", but the inputs do not show which elements are padding; pass a mask, or a larger batch '
            "with longer padding"
        )
    if assume == "documents" and not structure.packed:
        raise PermlabError(
            'assume="documents", but no input marks several documents in a row; pass an argument document_ids with '
            "an id for each token, or position_ids that start again"
        )


def unpadded_axes(structure: Structure) -> tuple[str, ...]:
    """The axes along which padding would have gone unnoticed."""
    axes = () if structure.packed else structure.schema.axes.values()
    return tuple(axis.name for axis in axes if axis.resizable and not axis.padded)


def _tested(context: Context, alternative: Alternative, kinds: list[str]) -> tuple[Finding | None, dict[str, Plan]]:
    """The first fault under another reading, and the trials of each kind."""
    subject, plans = context.subject, dict[str, Plan]()
    if alternative.ids and _reads_as_features(context, alternative.ids):
        return None, plans
    structure = prepared(alternative.read(), subject.budget.max_size)[0]
    if not (len(structure.examples) > 1 or any(axis.padded for axis in structure.schema.axes.values())):
        return None, plans
    with subject.read_as(structure, subject.declared):
        variants = Variants(subject.given, context.variants.generator)
        other = Context(Judge(subject, context.judge.floor), variants, kinds, fixed_batch=context.fixed_batch)
        for kind in (kind for kind in kinds if not SYMMETRIES[kind].why_not(other)):
            plans[kind] = Plan(_trials(other, kind), alternative.what).run(other.judge, _SHARE)
            if effect := plans[kind].effect:
                return explain(other, effect), plans
    return None, plans


def _trials(context: Context, kind: str) -> Iterable[Trial]:
    """Trials on the given examples alone. New ones would not have valid ids or positions."""
    if kind == Pad.kind:
        return in_turns(Pad().few_changes(context, 0))
    given = context.given
    others = [*((each,) for each in given[::-1][: context.affordable(_MOST, _LEAST)]), given[::-1]]
    return (Trial(Rebatch(), given[0].schema.main, each, given) for each in others if len(given) > 1)


def _reads_as_features(context: Context, keys: Iterable[str]) -> bool:
    """Whether it matters which id all the tokens have, as it does for BERT's token types. A document's does not."""
    subject, outputs = context.subject, []
    for pick in (torch.min, torch.max):
        ids = {key: pick(torch.stack([each.tensors[key] for each in context.given])) for key in keys}
        filled = ({key: ids[key].expand_as(each.tensors[key]) for key in ids} for each in context.given)
        outputs.append(subject.run(tuple(map(Example.with_tensors, context.given, filled))))
    return any(size_of(outputs[0][name], outputs[1][name]) > context.judge.floor for name in outputs[0])
