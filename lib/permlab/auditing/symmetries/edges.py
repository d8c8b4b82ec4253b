"""Other orders of a list of edges."""

from collections.abc import Iterator

import torch

from permlab.auditing.explain.advice import RECURRENCE
from permlab.auditing.probes.context import Context, in_turns
from permlab.auditing.probes.trials import Plan, Trials
from permlab.auditing.reordering import Reordering
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Example, Examples

MAX_EDGE_ORDERS = 10


class PermuteEdges(Reordering, Symmetry):
    kind = "edge-order"
    title = "The output depends on the order of the edge list"
    by_default, turn, rank, share = True, 2, 3, 0.12
    of_edges = True
    advice_by_operation = ((RECURRENCE, "this reads a node's messages in sequence. Use a sum, a mean or attention."),)
    general_advice = (
        "something here depends on where an edge is listed. Aggregate with a sum, a mean or attention, and "
        "look up types by their names."
    )

    def why_not(self, context: Context) -> str:
        return "" if self.axes(context) else "the inputs have no list of edges"

    def changes(self, context: Context) -> Iterator[Plan]:
        yield Plan(self.of(context, context.given, context.affordable(MAX_EDGE_ORDERS)), "orders of the edge list")

    def of(self, context: Context, examples: Examples, count: int) -> Trials:
        """Some orders of each list of edges, as long as their order has not been found to matter."""
        axes = self.axes(context) if self.kind in context.checks and self.kind not in context.findings else []
        return in_turns(self.sampled(context, axis, examples, count) for axis in axes)


def as_listed_at_first(example: Example) -> Example:
    """The edges in the order of their names, even if that leaves them no longer sorted by their new targets."""
    for axis in example.by_target:
        example = example.unsorted().take(axis, example.slots[axis].argsort())
    return example


def one_message_each(example: Example) -> Example:
    """Each node keeps one of its incoming edges, so that the order of messages cannot matter."""
    for key, field in example.schema.fields.items():
        if (edges := example.schema.edges_of(field)) and len(field.dims) == 2:
            by_name = example.slots[edges].argsort()
            kept = dict(zip(example.rows(key, edges)[by_name, -1].tolist(), by_name.tolist(), strict=True))
            example = example.take(edges, torch.tensor(sorted(kept.values()), dtype=torch.long))
    return example
