"""What an audit knows so far, and what every symmetry needs in order to make its trials."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from permlab.auditing.probes.trials import Judge, Plan, Requirement, Trial, Trials
from permlab.auditing.probes.variants import Variants, for_each
from permlab.auditing.report import Finding
from permlab.auditing.runtime.subject import AuditedSubject, NotRun
from permlab.calling import Axis, Example, Examples

WORK_OF_A_PROBE = 150_000_000
"""In the units of `Cost.work`. It takes about a third of a second."""
_NAMES_OF_COPIES = 10**6
"""An example's name is a number. Each copy of it adds a multiple of this, so that the names stay distinct."""
EXAMPLES_TAKEN_ALONE = 4
"""If examples must be tested one at a time, only this many of the batch are tested."""
_CALLS_OF_A_NOISY_TRIAL = 24
_SHARE_OF_A_SECOND_LOOK = 1 / 3

Change = Callable[[Example], Example]


@dataclass(eq=False)
class Context:
    """The state of one audit."""

    judge: Judge
    variants: Variants
    checks: Collection[str]
    """The kinds of fault to look for."""
    findings: dict[str, Finding] = field(default_factory=dict)
    """The faults found so far, by their kind."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fixed_batch: bool = False
    """Whether the model accepts only the batch size that it was given."""
    coupled: bool = False
    """Whether the examples of a batch affect each other, so that a probe must take them one at a time."""
    larger: dict[str, Examples] = field(default_factory=dict)
    """For some axes, new examples of growing sizes on which the model has run."""

    @property
    def subject(self) -> AuditedSubject:
        return self.judge.subject

    @property
    def given(self) -> Examples:
        return self.subject.given

    @property
    def axes(self) -> Mapping[str, Axis]:
        return self.subject.structure.schema.axes

    @property
    def sets(self) -> list[str]:
        """The axes of elements that may be reordered."""
        return [axis.name for axis in self.axes.values() if not (axis.ordered or axis.of_edges)]

    @property
    def no_sets(self) -> str:
        """Why no order can be tested. It is empty if some axis may be reordered."""
        return "" if self.sets else "no axis of the inputs may be reordered"

    def near(self, kind: str, other: str) -> bool:
        """Whether both kinds were found, in the same layer or in one that holds the other."""
        if kind not in self.findings or other not in self.findings:
            return False
        outer, inner = sorted((self.findings[each].layer for each in (kind, other)), key=len)
        return not outer or f"{inner}.".startswith(f"{outer}.")

    def afresh(self) -> "Context":
        """The same context for a model that has been changed, with a judge that remembers no earlier outputs."""
        return replace(self, judge=Judge(self.subject, self.judge.floor))

    def passes(self, trials: Iterable[Trial]) -> bool:
        return Plan(trials).run(self.judge, _SHARE_OF_A_SECOND_LOOK).passed

    def affordable(self, most: int, least: int = 4) -> int:
        """How many calls on the given batch fit into the work of one probe, kept between `least` and `most`."""
        calls = _CALLS_OF_A_NOISY_TRIAL if self.subject.random else 1
        return max(least, min(most, WORK_OF_A_PROBE // (calls * self.subject.given_cost.work)))

    def runs(self, examples: Examples) -> bool:
        try:
            return bool(self.subject.run(examples, totals=False))
        except NotRun:
            return False

    def alone(self, example: Example) -> Examples:
        """A batch of one or, for a model that accepts only one batch size, a batch of copies."""
        copies = range(1, len(self.given) if self.fixed_batch else 1)
        return example, *(replace(example, name=example.name + _NAMES_OF_COPIES * copy) for copy in copies)

    def changed(self, symmetry: Requirement, axis: str, examples: Examples, changes: Iterable[Change]) -> Trials:
        """One trial for each change, made to all examples at once where they do not affect each other."""
        described = examples[0].schema.axes[axis]
        # A tensor that serves the whole batch cannot follow examples that have different padding.
        separately = self.coupled or (described.shared and described.padded)
        if not separately and len(examples) > 1 and (not self.fixed_batch or len(examples) == len(self.given)):
            return (Trial(symmetry, axis, examples, for_each(examples, change)) for change in changes)
        batches, changes = [self.alone(example) for example in examples[:EXAMPLES_TAKEN_ALONE]], list(changes)
        return (Trial(symmetry, axis, each, self.alone(change(each[0]))) for each in batches for change in changes)


def in_turns(sources: Iterable[Iterable[Trial]]) -> Iterator[Trial]:
    """One trial from each source in turn, so that a short audit reaches all of them."""
    return filter(None, chain.from_iterable(zip_longest(*sources)))
