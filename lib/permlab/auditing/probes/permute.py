"""Other orders along one axis: of the given examples, of larger and smaller ones, and of ones with ties."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from permlab._core import MAX_SEED, as_generator
from permlab.auditing.probes import ties
from permlab.auditing.probes.context import Context, in_turns
from permlab.auditing.probes.trials import Trials
from permlab.symmetry import all_orders
from permlab.symmetry.structure import Axis, Example, Examples

MAX_EXHAUSTIVE, MAX_SAMPLED, MAX_EDGE_ORDERS = 6, 40, 10
_SORTED_ORDERS = {4: ("norm", True), 6: ("norm", False), 8: ("first feature", True), 10: ("first feature", False)}
"""By the number of a trial, what the elements are sorted by, and whether in decreasing order."""
_NODES_OF_THE_PATH = 16


@dataclass(frozen=True)
class Permute:
    axis: Axis

    @property
    def kind(self) -> str:
        return "edge-order" if self.axis.of_edges else "order"

    def largest(self, examples: Examples) -> int:
        return max(example.size(self.axis.name) for example in examples)

    def is_exhaustive(self, context: Context, examples: Examples) -> bool:
        """Whether `trials` visits every order."""
        n = self.largest(examples)
        return not self.axis.of_edges and n <= MAX_EXHAUSTIVE and math.factorial(n) <= context.affordable(720, 24)

    def trials(self, context: Context, examples: Examples) -> Trials:
        if self.axis.of_edges:
            return self.sampled(context, examples, context.affordable(MAX_EDGE_ORDERS))
        if not self.is_exhaustive(context, examples):
            return self.sampled(context, examples, context.affordable(MAX_SAMPLED, 10))
        axis = self.axis.name
        listed = {example.size(axis): all_orders(max(1, example.size(axis))) for example in examples}

        def in_order(index: int, example: Example) -> Example:
            orders = listed[example.size(axis)]
            return example.reordered(axis, orders[index % len(orders), : example.size(axis)])

        indices = context.variants.order(math.factorial(self.largest(examples))).tolist()
        return context.changed(self.kind, axis, examples, (partial(in_order, index) for index in indices if index))

    def sampled(self, context: Context, examples: Examples, count: int) -> Trials:
        """The reversal, and then random orders by turns with sorted orders and rotations.

        A list of edges that came sorted by target stays so, except in the last trial.
        """

        def reordered(number: int, seed: int, example: Example) -> Example:
            # Where the axis serves the whole batch, all examples must get the same order.
            generator = as_generator(seed) if self.axis.shared else context.variants.generator
            if self.axis.of_edges and number == count - 1:
                example = example.unsorted()
            return example.reordered(self.axis.name, self._order(number, example, generator))

        seeds = context.variants.choose(MAX_SEED, count).tolist()
        changes = (partial(reordered, number, seed) for number, seed in enumerate(seeds))
        return context.changed(self.kind, self.axis.name, examples, changes)

    def _order(self, number: int, example: Example, generator: torch.Generator) -> Tensor:
        axis, schema = self.axis.name, example.schema
        n = example.size(axis)
        if number == 0 or n == 0:
            return torch.arange(n).flip(0)
        if number % 2 or self.axis.of_edges:
            return torch.randperm(n, generator=generator)
        keys = [key for key in schema.features(axis) if schema.fields[key].shared == self.axis.shared]
        if number in _SORTED_ORDERS and keys:
            by, descending = _SORTED_ORDERS[number]
            rows = example.rows(keys[0], axis)[example.places(axis)].reshape(n, -1).real.double()
            return (rows.norm(dim=1) if by == "norm" else rows[:, 0]).argsort(descending=descending)
        return torch.arange(n).roll(max(1, number // 2 - len(_SORTED_ORDERS)))

    def at_sizes(self, context: Context, examples: Examples, edges: list["Permute"]) -> Trials:
        """A few orders of each of some new examples, and of their `edges`."""
        for example in examples:
            yield from self.sampled(context, (example,), 4 if 2 < example.size(self.axis.name) < 100 else 2)
            yield from in_turns(each.sampled(context, (example,), 2) for each in edges)

    def among_ties(self, context: Context, edges: list["Permute"]) -> Trials:
        """On the first few given examples, and on a larger one, where a selection has more to leave out."""
        axis, variants = self.axis.name, context.variants
        few = context.given if context.fixed_batch else context.given[:4]
        larger = [(example,) for example in context.larger.get(axis, ()) if 16 < example.size(axis) < 100][:1]
        count = 1 if context.subject.budget.is_limited else context.affordable(40, 20) // 10
        for examples in (few, *larger):
            for tied in ties.tied_batches(variants, examples, axis):
                yield from self.sampled(context, tied, count)
                yield from in_turns(each.sampled(context, tied, 2) for each in edges)
        links = context.given[0].links(axis)
        if context.larger.get(axis) and links is not None and links.numel():
            # After message passing, nodes tie only where their surroundings are alike too.
            blank = ties.constant(variants.fresh(axis, _NODES_OF_THE_PATH), axis)
            path = (variants.rewired(blank, axis, torch.arange(_NODES_OF_THE_PATH).unfold(0, 2, 1).T, alike=True),)
            yield from self.sampled(context, path, 4)
            yield from in_turns(each.sampled(context, path, 3) for each in edges)
