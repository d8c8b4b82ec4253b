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
from permlab.calling import Axis, Example, Examples
from permlab.symmetry import all_orders

MAX_EXHAUSTIVE = 6
"""The largest number of elements for which every order may be tried."""
_ALWAYS_EXHAUSTIVE = 4
"""Up to this many elements every order is tried, however costly the model is."""
MIN_SAMPLED, MAX_SAMPLED, MAX_EDGE_ORDERS = 10, 40, 10
"""The numbers of orders that are tried otherwise. A cheaper model gets more."""
_MEDIUM_SIZES = range(17, 100)
"""The sizes at which a new example is large enough for a top-k selection to drop elements, and still cheap."""
_EXAMPLES_WITH_TIES = 4
_SORTED_ORDERS = {4: ("norm", True), 6: ("norm", False), 8: ("first feature", True), 10: ("first feature", False)}
"""By the number of a trial, what the elements are sorted by, and whether in decreasing order."""
_NODES_OF_THE_PATH = 16


@dataclass(frozen=True)
class Permute:
    """The trials that reorder the elements, or the edges, along one axis."""

    axis: Axis

    @property
    def kind(self) -> str:
        return "edge-order" if self.axis.of_edges else "order"

    def largest(self, examples: Examples) -> int:
        return max(example.size(self.axis.name) for example in examples)

    def is_exhaustive(self, context: Context, examples: Examples) -> bool:
        """Whether `trials` visits every order."""
        n = self.largest(examples)
        affordable = context.affordable(math.factorial(MAX_EXHAUSTIVE), math.factorial(_ALWAYS_EXHAUSTIVE))
        return not self.axis.of_edges and n <= MAX_EXHAUSTIVE and math.factorial(n) <= affordable

    def trials(self, context: Context, examples: Examples) -> Trials:
        if self.axis.of_edges:
            return self.sampled(context, examples, context.affordable(MAX_EDGE_ORDERS))
        if not self.is_exhaustive(context, examples):
            return self.sampled(context, examples, context.affordable(MAX_SAMPLED, MIN_SAMPLED))
        axis = self.axis.name
        listed = {example.size(axis): all_orders(max(1, example.size(axis))) for example in examples}

        def in_order(index: int, example: Example) -> Example:
            orders = listed[example.size(axis)]
            return example.reordered(axis, orders[index % len(orders), : example.size(axis)])

        indices = context.variants.order(math.factorial(self.largest(examples))).tolist()
        return context.changed(self.kind, axis, examples, (partial(in_order, index) for index in indices if index))

    def sampled(self, context: Context, examples: Examples, count: int) -> Trials:
        """Trials with the reversed order, and then random orders that alternate with sorted orders and rotations.

        A list of edges that came sorted by target stays so, except in the last trial.
        """

        def reordered(number: int, seed: int, example: Example) -> Example:
            # If the whole batch shares the axis, all examples must get the same order.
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
            orders = 4 if 2 < example.size(self.axis.name) < _MEDIUM_SIZES.stop else 2
            yield from self.sampled(context, (example,), orders)
            yield from in_turns(each.sampled(context, (example,), 2) for each in edges)

    def among_ties(self, context: Context, edges: list["Permute"]) -> Trials:
        """Trials on versions with ties of the first few given examples, and of one larger example."""
        axis, variants = self.axis.name, context.variants
        few = context.given if context.fixed_batch else context.given[:_EXAMPLES_WITH_TIES]
        larger = [(example,) for example in context.larger.get(axis, ()) if example.size(axis) in _MEDIUM_SIZES][:1]
        # About ten batches with ties are made, and they share the calls of the probe.
        count = 1 if context.subject.budget.is_limited else context.affordable(MAX_SAMPLED, 20) // 10
        for examples in (few, *larger):
            for tied in ties.tied_batches(variants, examples, axis):
                yield from self.sampled(context, tied, count)
                yield from in_turns(each.sampled(context, tied, 2) for each in edges)
        links = context.given[0].links(axis)
        if context.larger.get(axis) and links is not None and links.numel():
            # After message passing, nodes tie only if their neighbourhoods are alike too, as they are along a path.
            blank = ties.constant(variants.fresh(axis, _NODES_OF_THE_PATH), axis)
            nodes = torch.arange(_NODES_OF_THE_PATH)
            path = (variants.rewired(blank, axis, torch.stack([nodes[:-1], nodes[1:]]), alike=True),)
            yield from self.sampled(context, path, 4)
            yield from in_turns(each.sampled(context, path, 3) for each in edges)
