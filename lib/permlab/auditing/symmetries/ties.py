"""Other orders of examples in which elements, or their distances, are equal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

import torch

from permlab.auditing.explain.advice import COMPARABLE, SELECTION, VANISHED, Evidence
from permlab.auditing.explain.agreement import Agreement, Reordered
from permlab.auditing.explain.tracing import earliest_trace
from permlab.auditing.probes import tying
from permlab.auditing.probes.context import Context, in_turns
from permlab.auditing.probes.trials import Effect, Plan, Trial, Trials
from permlab.auditing.probes.variants import for_each
from permlab.auditing.reordering import MAX_SAMPLED, Reordering
from permlab.auditing.runtime.scale import size_of
from permlab.auditing.runtime.subject import NotRun
from permlab.auditing.symmetries.edges import PermuteEdges
from permlab.auditing.symmetries.permute import Permute
from permlab.auditing.symmetries.sizes import MEDIUM_SIZES
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Example, Examples

_EXAMPLES_WITH_TIES, _NODES_OF_THE_PATH = 4, 16


class Ties(Reordering, Symmetry):
    kind = "ties"
    title = "Where elements tie, their order decides the output"
    by_default, turn, rank, share = True, 5, 4, 0.3
    binds_gradients = False  # Among equal scores, the gradient of a maximum goes to the first. Any choice is valid.
    advice_by_operation = (
        (SELECTION, "this chooses among equal scores by position. Break ties by other features, or keep them all."),
    )
    general_advice = "break ties by the remaining features, as a lexicographic sort does, or keep all tied elements."

    def why_not(self, context: Context) -> str:
        if Permute.kind in context.findings:
            return "order matters without ties"
        return "the inputs showed them" if self.kind in context.findings else context.no_sets

    def changes(self, context: Context) -> Iterator[Plan]:
        trials = in_turns(_among_ties(context, axis) for axis in context.sets)
        yield Plan(trials, "repeated rows, shared features in every tensor, and equal distances")

    def few_changes(self, context: Context, count: int) -> list[Iterable[Trial]]:
        return []

    def agreement(self, effect: Effect) -> Agreement:
        return Reordered(effect, marks_choices=True)

    def causes(self, context: Context, evidence: Evidence) -> bool:
        example, reordering = evidence.traced.examples[0], evidence.traced.trial.symmetry
        if not isinstance(reordering, Reordering):
            return False
        # Integers can be made distinct only in a small case.
        floats = all(example.tensors[key].is_floating_point() for key in example.schema.features(example.schema.main))
        if _needs_ties(context, reordering, evidence.traced if floats else evidence.smallest):
            return True
        if reordering.of_edges or evidence.in_gradients or not _tie_break_matters(context, evidence.first):
            return False
        return earliest_trace(context.judge, [evidence.traced, *evidence.others], self.agreement)[0].by_ties

    def follows_from_another(self, context: Context) -> bool:
        return context.near(self.kind, Permute.kind)

    def harmless(self, context: Context, examples: Examples) -> Examples:
        return for_each(examples, partial(tying.untied, context.variants))


def passes_without_order(context: Context, trials_on: Callable[[Examples], Iterable[Trial]]) -> bool:
    """Whether some trials pass on the given examples, once a fault of order or of ties can have no effect on them."""
    found = [each for each in (Permute(), Ties()) if each.kind in context.findings]
    examples = found[0].harmless(context, context.given) if found else context.given
    with context.subject.arithmetic.breaking_ties(int(Ties.kind in context.findings)):
        return context.afresh().passes(trials_on(examples))


def _among_ties(context: Context, axis: str) -> Trials:
    """Trials on versions with ties of the first few given examples, and of one larger example."""
    variants = context.variants
    few = context.given if context.fixed_batch else context.given[:_EXAMPLES_WITH_TIES]
    larger = [(example,) for example in context.larger.get(axis, ()) if example.size(axis) in MEDIUM_SIZES][:1]
    # About ten batches with ties are made, and they share the calls of the probe.
    count = 1 if context.subject.budget.is_limited else context.affordable(MAX_SAMPLED, 20) // 10
    for examples in (few, *larger):
        for tied in tying.tied_batches(variants, examples, axis):
            yield from Permute().sampled(context, axis, tied, count)
            yield from PermuteEdges().of(context, tied, 2)
    links = context.given[0].links(axis)
    if context.larger.get(axis) and links is not None and links.numel():
        # After message passing, nodes tie only if their neighbourhoods are alike too, as they are along a path.
        blank, nodes = tying.constant(variants.fresh(axis, _NODES_OF_THE_PATH), axis), torch.arange(_NODES_OF_THE_PATH)
        path = (variants.rewired(blank, axis, torch.stack([nodes[:-1], nodes[1:]]), alike=True),)
        yield from Permute().sampled(context, axis, path, 4)
        yield from PermuteEdges().of(context, path, 3)


def _needs_ties(context: Context, reordering: Reordering, effect: Effect) -> bool:
    """Whether the same change, and a few others, have no effect on nearly the same example without its ties."""
    first, axis, short = effect.examples[0], effect.trial.axis, context.subject.budget.is_limited

    def as_before(example: Example) -> Example:
        example = example.unsorted() if reordering.of_edges else example
        return example.take(axis, effect.order)

    def trials() -> Iterator[Trial]:
        for _ in range(1 if short else 2):
            untied = (tying.untied(context.variants, first),)
            yield from context.changed(reordering, axis, untied, [as_before])
            yield from reordering.sampled(context, axis, untied, 2 if short else 3)

    # A short audit saves the calls that would confirm a difference about as large as the fault.
    return context.judge.none_differs(trials(), effect.size / COMPARABLE if short else None)


def _tie_break_matters(context: Context, effect: Effect) -> bool:
    """Whether the output depends on how equal scores are ranked.

    Scores can tie even if the features do not, for example after a ReLU, or if they are the degrees of nodes.
    """
    outputs = []
    with suppress(NotRun):
        for direction in (1, -1):
            with context.subject.arithmetic.breaking_ties(direction):
                outputs.append(context.subject.run(effect.trial.before)[effect.name])
        return size_of(*outputs) > max(context.judge.floor, effect.size / VANISHED)
    return False
