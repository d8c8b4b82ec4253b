"""Modules that run a user's model in several orders, and average the outputs.

They share the model's weights, and take the same arguments.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab.calling import BATCH, Example, Outputs, named_leaves, names_of, nested, read_inputs
from permlab.pooling.janossy import janossy
from permlab.pooling.terms import terms_of
from permlab.symmetry import Batch, Graphs, Sets

MAX_STRUCTURED_ORDERS = 720

WeightedOrders = list[tuple[Tensor, float]]


class OverOrders(nn.Module):
    """The mean of a model over orders of each example's real elements, for one array, `Sets` or `Graphs`.

    Args:
        order: Which orders to use, as for `janossy`.
        samples: The number of random orders to use in place of all, as for `janossy`.
    """

    def __init__(self, model: Any, graphs: bool, equivariant: bool, order: str, samples: int | None, seed: int) -> None:
        super().__init__()
        self.model, self.graphs, self.equivariant = model, graphs, equivariant
        self.order, self.samples, self.seed = order, samples, seed

    def forward(self, x: Tensor, *more: Tensor) -> Tensor:
        flat = x.reshape(*x.shape[:2], -1)
        batch: Batch = Graphs(flat, *more) if self.graphs else Sets(flat, *more)

        def once(rows: Tensor, *adj: Tensor) -> Tensor:
            mask = [] if batch.mask is None else [batch.mask.new_ones(rows.shape[:2])]
            return self.model(rows.reshape(*rows.shape[:2], *x.shape[2:]), *adj, *mask)

        output = "equivariant" if self.equivariant else "invariant"
        return janossy(once, batch, order=self.order, samples=self.samples, output=output, seed=self.seed, shared=True)


class OverStructuredOrders(nn.Module):
    """The same for inputs of any other form. Each example runs alone and without its padding, one order at a time.

    Sequences keep their order. Edges are listed by target and then by source, and types by their names.

    Args:
        outputs: Holds the axes of the model's inputs and outputs.
    """

    def __init__(self, model: Any, outputs: Outputs, order: str, samples: int | None, seed: int) -> None:
        super().__init__()
        self.model, self.order, self.samples, self.seed = model, order, samples, seed
        self.structure, self.specs = outputs.structure, outputs.specs
        known = {BATCH, "_", *self.structure.schema.axes}
        if outputs.totals or any(
            not isinstance(spec, str) or set(names_of(spec)) - known for spec in self.specs.values()
        ):
            raise PermlabError(
                "an average over orders needs outputs for each example or for each of its elements, and not a loss, "
                "an index or a subsampled sequence; pass a function that returns only such outputs"
            )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        inputs = self.structure.inputs_of(args, kwargs)
        ordered = [axis.name for axis in self.structure.schema.axes.values() if axis.ordered and axis.resizable]
        structure = read_inputs(inputs, self.structure.declared, ordered, self.model)
        outputs = Outputs(structure, self.specs, lambda examples: {})
        means = [self._mean(outputs, example.trimmed()) for example in structure.examples]
        joined = {}
        for path, spec in self.specs.items():
            parts = [
                _spread(mean[path], names_of(spec), each) for mean, each in zip(means, structure.examples, strict=True)
            ]
            joined[path] = _joined(parts, names_of(spec), structure.examples[0]).to(structure.device)
        return nested(joined)

    def _mean(self, outputs: Outputs, example: Example) -> dict[Any, Tensor]:
        sets = [axis for axis in example.schema.axes.values() if axis.resizable and not (axis.ordered or axis.of_edges)]
        choices = [self._orders(example, axis.name) for axis in sets]
        if self.samples is None and math.prod(map(len, choices)) > MAX_STRUCTURED_ORDERS:
            raise self._too_many(example, sets[0].name)
        sampled = self.samples is not None and len(sets) > 1
        totals: dict[Any, Any] = dict.fromkeys(self.specs, 0)
        for combination in self._paired(choices) if sampled else product(*choices):
            moved, weight = example, 1 / (self.samples or 1) if sampled else math.prod(each for _, each in combination)
            for axis, (order, _) in zip(sets, combination, strict=True):
                moved = moved.reordered(axis.name, order)
            batch = (_with_sorted_lists(moved),)
            leaves = {path: leaf.cpu() for path, leaf in named_leaves(outputs.structure.call(self.model, batch))}
            for path in self.specs:
                totals[path] = totals[path] + weight * outputs.parts(path, leaves, batch)[0]
        return totals

    def _paired(self, choices: list[WeightedOrders]) -> Iterator[list[tuple[Tensor, float]]]:
        """One sampled order of each axis at a time."""
        return ([orders[sample % len(orders)] for orders in choices] for sample in range(self.samples or 1))

    def _orders(self, example: Example, axis: str) -> WeightedOrders:
        """The orders to average over, each with its weight."""
        schema, n, links = example.schema, example.size(axis), example.links(axis)
        if n < 2:
            return [(torch.arange(n), 1.0)]
        keys = [key for key in schema.features(axis) if key != "y"]
        # A row that is indexed by another set has no fixed order, so its values are sorted before rows are compared.
        rows = [example.rows(key, axis).detach().reshape(n, -1).double() for key in keys]
        rows = [
            each.sort(1).values if _spans_sets(example, key) else each for key, each in zip(keys, rows, strict=True)
        ]
        features = torch.cat([torch.zeros(n, 1), *rows], 1)[None]
        is_graph = links is not None or any(axis in field.into for field in schema.fields.values())
        # Equal rows are interchangeable only in a plain set with an invariant output. Otherwise ties are averaged over.
        follows = any(axis in names_of(spec) for spec in self.specs.values())
        plain = not (is_graph or follows or any(_spans_sets(example, key) for key in keys))
        batch = Sets(features) if plain else Graphs(features, torch.zeros(1, n, n))
        found: WeightedOrders = []
        for terms in terms_of(batch, self.order, None, self.samples, self.seed):
            found += zip(terms.picks, terms.weights.tolist(), strict=True)
            if self.samples is None and len(found) > MAX_STRUCTURED_ORDERS:
                raise self._too_many(example, axis)
        return found

    def _too_many(self, example: Example, axis: str) -> PermlabError:
        return PermlabError(
            f"a {self.structure.noun} of {example.size(axis)} {example.schema.axes[axis].noun}s needs more than "
            f"{MAX_STRUCTURED_ORDERS} orders, too many to run one by one; sample them instead, for example with "
            "samples=20"
        )


def _spans_sets(example: Example, key: str) -> bool:
    field, axes = example.schema.fields[key], example.schema.axes
    return sum(not axes[field.dims[dim]].ordered for dim in field.element_dims) > 1


def _with_sorted_lists(example: Example) -> Example:
    schema = example.schema
    for key, field in schema.fields.items():
        if (edges := schema.edges_of(field)) and not schema.axes[edges].ordered and len(field.dims) == 2:
            for end in range(example.rows(key, edges).shape[1]):
                example = example.take(edges, example.rows(key, edges)[:, end].argsort(stable=True))
    for axis in (axis for axis in schema.axes.values() if not (axis.resizable or axis.ordered)):
        example = example.take(axis.name, example.slots[axis.name].argsort())
    return example


def _spread(part: Tensor, names: tuple[str, ...], example: Example) -> Tensor:
    """One example's output, with the row of each element at that element's position, and zeros at the padding."""
    for dim, axis in enumerate(name for name in names if name != BATCH):
        if axis in example.slots:
            shape = (*part.shape[:dim], example.width(axis), *part.shape[dim + 1 :])
            part = part.new_zeros(shape).index_copy(dim, example.places(axis), part)
    return part


def _joined(parts: list[Tensor], names: tuple[str, ...], example: Example) -> Tensor:
    if BATCH in names:
        return torch.stack(parts, names.index(BATCH))
    dims = [dim for dim, name in enumerate(names) if name in example.slots]
    if len(parts) == 1 or example.schema.axes[names[dims[0]]].shared:
        return parts[0]
    return torch.cat(parts, dims[0]) if len(dims) == 1 else torch.block_diag(*parts)
