"""Telling separate faults from the side effects of one fault.

One fault can make several probes fail. So a finding is tested again on inputs on which the other faults have no effect,
and is dropped if it disappears there.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain

import torch

from permlab.auditing.probes import ties
from permlab.auditing.probes.context import Context, in_turns
from permlab.auditing.probes.outcome import Outcome
from permlab.auditing.probes.pad import Pad
from permlab.auditing.probes.permute import Permute
from permlab.auditing.probes.rebatch import Rebatch
from permlab.auditing.probes.trials import Judge, Trial
from permlab.auditing.probes.variants import for_each
from permlab.auditing.report import Finding
from permlab.calling import Example, Examples

_SHARE_OF_THE_CALLS = 1 / 3


def symptoms(judge: Judge, context: Context, findings: Mapping[str, Finding]) -> Iterator[str]:
    """The kinds of finding that only follow from another."""
    found, given, axes = dict(findings), context.given, context.given[0].schema.axes

    def near(kind: str, other: str) -> bool:
        """Whether both kinds were found, in the same layer or in one that holds the other."""
        if kind not in found or other not in found:
            return False
        outer, inner = sorted((found[each].layer for each in (kind, other)), key=len)
        return not outer or f"{inner}.".startswith(f"{outer}.")

    def vanishes(trials: Iterable[Trial]) -> bool:
        outcome = Outcome().run(judge, trials, judge.subject.budget.share(_SHARE_OF_THE_CALLS))
        return outcome.ran > 0 and outcome.effect is None

    if near("ties", "order"):
        del found["ties"]
        yield "ties"
    if near("order", "edge-order") and axes[found["edge-order"].witness.axis].resizable:
        permute = Permute(axes[found["order"].witness.axis])
        largest = context.larger.get(permute.axis.name, ())[-1:]
        trials = chain(permute.sampled(context, given, 4), permute.sampled(context, largest, 2) if largest else ())
        if vanishes(trial.map(_one_message_each) for trial in trials):
            del found["order"]
            yield "order"

    # Make inputs on which the fault of order or of ties has no effect: equal rows, or rows without any ties.
    examples = given
    if "order" in found:
        examples = for_each(given, lambda example: ties.constant(example, found["order"].witness.axis))
    elif "ties" in found:
        examples = for_each(given, partial(ties.untied, context.variants))
    with judge.subject.arithmetic.breaking_ties(int("ties" in found)):
        pads = [Pad(axis) for axis in axes.values() if axis.padded]
        changed = examples is not given
        if "padding" in found and changed and vanishes(in_turns(pad.of_examples(context, examples) for pad in pads)):
            del found["padding"]
            yield "padding"
        if near("batch", "padding"):
            examples = unpadded(examples)
        if near("batch", "edge-order"):
            if vanishes(trial.map(_one_message_each) for trial in Rebatch().trials(context, examples)):
                yield "batch"
        elif "batch" in found and examples is not given:
            batches = Rebatch().with_the_first_in_front if "order" in found else Rebatch().trials
            if vanishes(batches(context, examples)):
                yield "batch"


def unpadded(examples: Examples) -> Examples:
    """The examples, cut to the size of the smallest."""
    for axis in (axis.name for axis in examples[0].schema.axes.values() if axis.padded):
        size = max(1, min(example.size(axis) for example in examples))
        examples = tuple(example.narrowed(axis, size) for example in examples)
    return examples


def _one_message_each(example: Example) -> Example:
    """Each node keeps one of its incoming edges, so that the order of messages cannot matter."""
    for key, field in example.schema.fields.items():
        if (edges := example.schema.edges_of(field)) and len(field.dims) == 2:
            by_name = example.slots[edges].argsort()
            kept = dict(zip(example.rows(key, edges)[by_name, -1].tolist(), by_name.tolist(), strict=True))
            example = example.take(edges, torch.tensor(sorted(kept.values()), dtype=torch.long))
    return example
