"""An example alone, with other examples, and at another index of its batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from permlab._core import plural, temporarily
from permlab.auditing.explain.advice import LAYOUT, RECURRENCE, Evidence, Remedy
from permlab.auditing.explain.agreement import Agreement, Extended, Stretch
from permlab.auditing.explain.witness import Witness
from permlab.auditing.probes.context import WORK_OF_A_PROBE, Context
from permlab.auditing.probes.padding import padded
from permlab.auditing.probes.trials import Effect, Plan, Trial, Trials
from permlab.auditing.symmetries.edges import PermuteEdges, one_message_each
from permlab.auditing.symmetries.pad import Pad
from permlab.auditing.symmetries.permute import Permute
from permlab.auditing.symmetries.ties import Ties, passes_without_order
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Example, Examples

_LARGE_BATCH, _DISTINCT_EXAMPLES = 70, 4
"""One trial puts this many examples in front of the given ones. They are copies of a few distinct examples."""
_EXAMPLES_RUN_ALONE = 8


class Rebatch(Symmetry):
    kind = "batch"
    title = "An example's output depends on the rest of its batch"
    by_default, turn, rank, share = True, 1, 6, 0.15
    resizes, compares_totals = True, False
    advice_by_operation = (
        ("attention", "this attends across the examples. Check which axis it takes for the batch, and its mask."),
        ("batch_norm", "this uses the batch's own statistics. Keep running statistics, or use LayerNorm."),
        (RECURRENCE, "this runs across the examples. Read the state at each example's own last element."),
        ("^(mean|var|std|sum|a?max|a?min|softmax|cumsum)", "this spans the batch. Give it the axes of one example."),
        (LAYOUT, "this reshape mixes the examples. To exchange two axes, use transpose or permute."),
    )
    general_advice = (
        "check which axis this code takes for the batch, and that no statistic, length or index spans several examples."
    )

    def why_not(self, context: Context) -> str:
        subject = context.subject
        if len(subject.outputs.totals) == len(subject.outputs.specs):
            return "the output belongs to the whole batch"
        return "" if subject.structure.batched else "the inputs are one example; pass a batch to probe this"

    def changes(self, context: Context) -> Iterator[Plan]:
        yield Plan(self._trials(context, context.given), "alone, in other company, and elsewhere in the batch")
        context.coupled = self.kind in context.findings
        if context.coupled and not Pad().why_not(context):
            # Perhaps the other examples only decide how much padding the model reads. So try again with none.
            yield (plan := Plan(self._trials(context, Pad().harmless(context, context.given)), is_finding=False))
            context.coupled = not plan.passed

    def agreement(self, effect: Effect) -> Agreement:
        return Extended(_own(effect.trial.before, effect.rows[0]), _own(effect.trial.after, effect.rows[1]))

    def follows_from_another(self, context: Context) -> bool:
        by_padding, by_edges = (context.near(self.kind, other.kind) for other in (Pad, PermuteEdges))

        def trials(examples: Examples) -> Trials:
            examples = Pad().harmless(context, examples) if by_padding else examples
            if by_edges:
                return (trial.map(one_message_each) for trial in self._trials(context, examples))
            batches = self._with_the_first_in_front if Permute.kind in context.findings else self._trials
            return batches(context, examples)

        by_order = bool(context.findings.keys() & {Permute.kind, Ties.kind})
        return (by_padding or by_edges or by_order) and passes_without_order(context, trials)

    def describe(self, witness: Witness) -> str:
        trial, case = witness.effect.trial, witness.case
        if len(trial.before) == 1:
            return f"run {case} alone, then beside {plural(len(trial.after) - 1, f'other {witness.structure.noun}')}"
        same = {each.name for each in trial.before} == {each.name for each in trial.after}
        return f"{'move' if same else 'change the company of'} {case} in a batch of {len(trial.after)}"

    def remedies(self, context: Context, evidence: Evidence) -> Iterator[Remedy]:
        subject, culprit = context.subject, evidence.trace and evidence.trace.module
        if culprit is not None and getattr(culprit, "batch_first", None) is False:
            model = subject.model

            def with_batch_first(*args: Any, **kwargs: Any) -> Any:
                with temporarily(culprit, batch_first=True):
                    return model(*args, **kwargs)

            if evidence.vanishes(model=with_batch_first):
                advice = "this layer takes the first axis for the elements. Build it with batch_first=True."
                yield Remedy("batch_first=True", advice)
        if subject.structure.packed and evidence.vanishes_with("use_cache", lambda given: False):
            advice = "the model tells packed documents apart only while it keeps no cache. Pass use_cache=False."
            yield Remedy("pass use_cache=False", advice)

    def _trials(self, context: Context, examples: Examples) -> Trials:
        first, count, axis = examples[0], len(examples), examples[0].schema.main
        if count > 1:  # A causal model leaks only into the examples that follow.
            yield Trial(self, axis, examples[-1:], examples)
        for index in range(min(count - 1, context.affordable(_EXAMPLES_RUN_ALONE, least=2))):
            yield self._alone_and_in_front(examples, index)
        yield from self._with_new_examples(context, examples)
        if count > 1:
            yield Trial(self, axis, examples, examples[::-1])
            yield Trial(self, axis, examples, (*examples[1:], first))
            yield Trial(self, axis, examples, (_another(context, first, first.size(axis)), *examples[1:]))
        if not context.fixed_batch:
            affordable = context.subject.given_cost.work * _LARGE_BATCH / count < WORK_OF_A_PROBE
            added = _LARGE_BATCH if affordable and context.subject.budget.max_size is None else 1
            others = [_another(context, first, first.size(axis)) for _ in range(min(added, _DISTINCT_EXAMPLES))]
            copies = (replace(others[index % len(others)], name=-1 - index) for index in range(added))
            yield Trial(self, axis, examples, (*copies, *examples))

    def _with_the_first_in_front(self, context: Context, examples: Examples) -> Trials:
        """The trials in which the first example keeps its place, and so its elements keep theirs."""
        if len(examples) > 1:
            yield self._alone_and_in_front(examples, 0)
        yield from self._with_new_examples(context, examples)

    def _alone_and_in_front(self, examples: Examples, index: int) -> Trial:
        others = (*examples[:index], *examples[index + 1 :])
        return Trial(self, examples[0].schema.main, (examples[index],), (examples[index], *others))

    def _with_new_examples(self, context: Context, examples: Examples) -> Trials:
        first, axis = examples[0], examples[0].schema.main
        sizes = [first.width(axis)]
        if context.subject.structure.packed:
            sizes.append(2 * max(example.size(axis) for example in context.given) + 1)
        for size in dict.fromkeys(sizes):
            others = (_another(context, first, size) for _ in range(len(examples) - 1 if context.fixed_batch else 2))
            yield Trial(self, axis, examples if context.fixed_batch else (first,), (first, *others))


def _own(examples: Examples, row: int) -> list[Stretch]:
    """One example's place in its batch, and those of its elements where the examples follow each other."""
    stretches = [(len(examples), torch.tensor([row]))]
    for axis in examples[0].slots:
        widths = [each.width(axis) for each in examples]
        stretches.append((sum(widths), sum(widths[:row]) + torch.arange(widths[row])))
    return stretches


def _another(context: Context, like: Example, size: int) -> Example:
    """A new example that can share a batch with `like`. Where that is possible, it has `size` elements."""
    variants, schema, packed = context.variants, like.schema, context.subject.structure.packed
    axis, has_edge_lists = schema.axes[schema.main], any(axis.of_edges for axis in schema.axes.values())
    if axis.shared or not like.size(axis.name) or not variants.can_resize(axis.name) or (has_edge_lists and not packed):
        return variants.redrawn(like)
    example = variants.fresh(axis.name, size, like)
    if packed:
        return example.limited(context.subject.budget.max_size)
    return padded(variants, axis.name, like.width(axis.name), None, example)
