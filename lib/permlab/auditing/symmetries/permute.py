"""Other orders of the elements of a set or a graph."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from torch import Tensor

from permlab.auditing.explain.advice import INDEXING, LAYOUT, RECURRENCE, SELECTION, VANISHED, Evidence, Remedy
from permlab.auditing.probes import tying
from permlab.auditing.probes.context import EXAMPLES_TAKEN_ALONE, Context, in_turns
from permlab.auditing.probes.trials import Effect, Plan, Trial, Trials
from permlab.auditing.probes.variants import for_each
from permlab.auditing.reordering import MAX_SAMPLED, Reordering, largest
from permlab.auditing.runtime.scale import size_of
from permlab.auditing.runtime.subject import NotRun
from permlab.auditing.symmetries.edges import PermuteEdges, as_listed_at_first, one_message_each
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Example, Examples, written
from permlab.symmetry import all_orders

MAX_EXHAUSTIVE = 6
"""The largest number of elements for which every order may be tried."""
_ALWAYS_EXHAUSTIVE = 4
"""Up to this many elements every order is tried, however costly the model is."""
_MIN_SAMPLED, _ORDERS_WITHOUT_TIES, _ORDERS_OF_ANOTHER_READING = 10, 6, 4
_SURELY_A_FAULT = 1e-3


class Permute(Reordering, Symmetry):
    kind = "order"
    title = "The output depends on the order of the elements"
    by_default, turn, rank, share = True, 3, 1, 0.2
    advice_by_operation = (
        (RECURRENCE + "|cumsum", "this reads the elements in sequence. For a set, pool with a sum or with attention."),
        ("^conv", "this convolution mixes neighbouring positions, or takes the positions for its channels."),
        ("_norm", "this norm takes the positions for its channels. Transpose, so that it normalises the features."),
        (LAYOUT, "this reshape mixes the axes. To exchange two axes, use transpose or permute."),
        (SELECTION, "this picks elements by their positions, or its indices are not mapped back to them."),
        (INDEXING, "this picks elements by their positions. Pick them by their values."),
        ("^linear", "this layer has weights of its own for each position. Apply one layer to every element."),
    )
    general_advice = (
        "something here ties an element to its position. For a set, treat all positions alike, or use "
        "permlab.repair, which averages over orders or fixes a canonical one."
    )

    def why_not(self, context: Context) -> str:
        return context.no_sets or ("" if self.axes(context) else "each example has one element")

    def changes(self, context: Context) -> Iterator[Plan]:
        given, axes = context.given, self.axes(context)
        covers_the_batch = not context.coupled or len(given) <= EXAMPLES_TAKEN_ALONE
        every = covers_the_batch and all(_is_exhaustive(context, axis) for axis in axes)
        detail = "every order of each example" if every else "the reversal, cyclic shifts, sorted and random orders"
        yield (plan := Plan(in_turns(self._of_the_given(context, axis) for axis in axes), detail, every))
        if plan.effect and self.kind not in context.findings:
            # The given data has ties, and the model may have a fault without them too.
            untied = for_each(given, partial(tying.untied, context.variants))
            yield Plan(in_turns(self.sampled(context, axis, untied, _ORDERS_WITHOUT_TIES) for axis in axes))

    def _of_the_given(self, context: Context, axis: str) -> Trials:
        examples = context.given
        if not _is_exhaustive(context, axis):
            return self.sampled(context, axis, examples, context.affordable(MAX_SAMPLED, _MIN_SAMPLED))
        listed = {example.size(axis): all_orders(max(1, example.size(axis))) for example in examples}

        def in_order(index: int, example: Example) -> Example:
            orders = listed[example.size(axis)]
            return example.reordered(axis, orders[index % len(orders), : example.size(axis)])

        indices = context.variants.order(math.factorial(largest(examples, axis))).tolist()
        return context.changed(self, axis, examples, (partial(in_order, index) for index in indices if index))

    def doubt(self, context: Context, tested: Collection[str]) -> str:
        has_sets = not context.no_sets or context.subject.structure.is_pinned
        return "the model ran on no other order" if has_sets and self.kind not in tested else ""

    def similar(self, context: Context, effect: Effect, count: int) -> Iterable[Trial]:
        """Random orders, since the reversal can hide a triangular matrix, for example."""
        return islice(self.sampled(context, effect.trial.axis, effect.trial.before, 2 * count), 1, None, 2)

    def follows_from_another(self, context: Context) -> bool:
        edges, axis = PermuteEdges.kind, context.findings[self.kind].witness.axis
        if "padding" in context.findings and any(each.unmasked and each.of_edges for each in context.axes.values()):
            # Edges (0, 0) that are padding belong to whichever node comes first.
            bare = ((example.trimmed(),) for example in context.given)
            return context.passes(in_turns(self.sampled(context, axis, each, 4) for each in bare))
        if not context.near(self.kind, edges) or not context.axes[context.findings[edges].witness.axis].resizable:
            return False
        larger = (self.sampled(context, axis, (each,), 2) for each in context.larger.get(axis, ())[-1:])
        trials = list(chain(self.sampled(context, axis, context.given, 4), *larger))
        if context.given[0].by_target:  # New numbers for the nodes have then moved the edges too.
            shown = context.findings[self.kind].witness.effect.trial
            if context.passes(trial.map(as_listed_at_first) for trial in (shown, *trials)):
                return True
        return context.passes(trial.map(one_message_each) for trial in trials)

    def harmless(self, context: Context, examples: Examples) -> Examples:
        return for_each(examples, lambda example: tying.constant(example, context.findings[self.kind].witness.axis))

    def remedies(self, context: Context, evidence: Evidence) -> Iterator[Remedy]:
        subject, axis = context.subject, evidence.traced.trial.axis
        if subject.training:
            return
        if _is_stale(context, evidence):
            advice = "Switch that off (cached=False), or clear it when the input changes."
            yield Remedy("switch the cache off", f"it keeps a cache from an earlier input. {advice}")
        if _rows_follow(context, evidence):
            advice = "the output has a row for each element, so perhaps you mean output='equivariant'."
            yield Remedy("pass output='equivariant'", advice)
        for other in subject.structure.other_readings(axis):
            if other.examples[0].size(axis) > 1 and subject.budget.admits(other.examples):
                passed = False
                with suppress(NotRun), subject.read_as(other, replace(subject.declared, output=subject.outputs.kind)):
                    trials = self.sampled(context, axis, other.examples, _ORDERS_OF_ANOTHER_READING)
                    passed = context.afresh().judge.none_differs(trials, _SURELY_A_FAULT)
                if passed:
                    line = f"axes={written(other.declared)}"
                    advice = "If that is what the inputs hold, audit it so."
                    yield Remedy(f"pass {line}", f"the model passes the orders tried with {line}. {advice}")

    def advice(self, evidence: Evidence) -> str:
        axis = evidence.traced.examples[0].schema.axes[evidence.traced.trial.axis]
        if_ordered = f" If this is a sequence, change nothing, and pass ordered={written(axis.name)}."
        return super().advice(evidence) + (if_ordered if axis.resizable and axis.noun == "element" else "")


def _is_exhaustive(context: Context, axis: str) -> bool:
    n = largest(context.given, axis)
    affordable = context.affordable(math.factorial(MAX_EXHAUSTIVE), math.factorial(_ALWAYS_EXHAUSTIVE))
    return n <= MAX_EXHAUSTIVE and math.factorial(n) <= affordable


def _is_stale(context: Context, evidence: Evidence) -> bool:
    """Whether the fault is gone if each call starts afresh, with empty caches in the faulty layer."""
    subject, effect, culprit = context.subject, evidence.traced, evidence.trace and evidence.trace.module
    subject.sandbox.reset()
    state = {} if culprit is None else vars(culprit)
    caches = [name for name, value in state.items() if "cache" in name.lower() and isinstance(value, Tensor | tuple)]

    def afresh(examples: Examples) -> dict[str, Tensor]:
        subject.sandbox.reset()
        state.update(dict.fromkeys(caches))
        return subject.run(examples, fresh=False)[effect.name]

    with suppress(NotRun):
        sides = map(afresh, (effect.trial.before, effect.trial.after))
        return bool(caches or subject.stateful) and size_of(*sides) < effect.size / VANISHED
    return False


def _rows_follow(context: Context, evidence: Evidence) -> bool:
    """Whether an output that was read as invariant has moved with its elements."""
    subject = context.subject
    if subject.outputs.follows(evidence.traced.trial.axis) or subject.declared.returns is not None:
        return False
    with suppress(NotRun), subject.read_as(subject.structure, replace(subject.declared, output="equivariant")):
        return evidence.vanishes()
    return False
