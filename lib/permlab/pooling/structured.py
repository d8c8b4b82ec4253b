"""Janossy pooling for inputs that are no dense batch: tuples, mappings, PyG graphs, lists of sets and tables.

Each example runs alone and without its padding, one order at a time. Sequences keep their order. Edges are listed by
target and then by source, and types by their names.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import reduce
from itertools import cycle, islice, product
from operator import getitem
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, one_of
from permlab._core.nested import Path, values_in
from permlab.calling import BATCH, OTHER, Example, Index, Outputs, Subject, is_data, names_of, nested
from permlab.calling.arrays import is_table
from permlab.calling.declarations import own_names
from permlab.calling.outputs import cpu_leaves, label
from permlab.calling.trees import replaced
from permlab.pooling.batch_norm import NoBatchStatistics
from permlab.pooling.libraries import given_back, in_table
from permlab.pooling.own_padding import with_own_padding
from permlab.pooling.terms import terms_of
from permlab.pooling.votes import Votes, is_discrete
from permlab.symmetry import Graphs, Sets

MAX_STRUCTURED_ORDERS = 720
Term = tuple[Example, float | Tensor]
"""One of the given examples after some change, and its weight in that example's mean."""


def structured_janossy(
    subject: Subject, order: str, samples: int | None, seed: Seed | None, shared: bool, vote: bool = False
) -> Any:
    """The mean of a model over the orders of every set in its inputs. The arguments are as for `dense_janossy`."""
    order = one_of("order", order, ("all", "sorted"))

    def calls() -> Iterator[list[Term]]:
        for example in subject.given:
            yield from ([term] for term in _terms(subject, example.trimmed(), order, samples, seed, shared))

    return structured_mean(subject, calls(), vote)


def structured_mean(subject: Subject, calls: Iterable[list[Term]], vote: bool) -> Any:
    """For each example, the weighted sum of the outputs of its terms. The terms of one list share a call.

    With `vote`, integers and booleans get their most frequent value instead. Positions of elements always do.
    """
    outputs, structure, votes = subject.outputs, subject.structure, Votes()
    known = {BATCH, OTHER, *structure.schema.axes}
    if outputs.totals or any(
        not (is_data(each) or isinstance(each, Index)) or {*names_of(each)} - known for each in outputs.specs.values()
    ):
        raise PermlabError(
            "an average needs outputs for each example or for each of its elements, and not a loss, "
            "a mask or a subsampled sequence; pass a function that returns only such outputs"
        )
    if [example.name for example in subject.given] != list(range(len(subject.given))):
        raise PermlabError("an example is empty; give every example at least one real element")
    means: dict[Path, list[Any]] = {path: [0] * len(subject.given) for path in outputs.specs}
    for terms in calls:
        moved = tuple(example for example, _ in terms)
        with NoBatchStatistics() if len(moved) < len(subject.given) and torch.is_grad_enabled() else nullcontext():
            result = subject.call(structure.join(moved))
        leaves = cpu_leaves(result)
        for path, totals in means.items():
            dims = [name for name in own_names(outputs.specs[path]) if name != BATCH]
            apart = max((place for place, name in enumerate(dims, 1) if name != OTHER), default=0)
            for (example, weight), part in zip(terms, outputs.parts(path, leaves, moved), strict=True):
                if (vote and is_discrete(part)) or isinstance(outputs.specs[path], Index):
                    votes.add(path, example.name, part[None], torch.tensor([float(weight)], dtype=torch.float64), apart)
                else:
                    totals[example.name] = totals[example.name] + (weight * part).to(torch.result_type(part, 1.0))
    for path, totals in means.items():
        for name, winner in votes.winners(path).items():
            start = outputs.first_position(path, subject.given[:name])
            totals[name] = winner + start * (winner >= 0) if start else winner
        pairs, names = zip(totals, subject.given, strict=True), names_of(outputs.specs[path])
        means[path] = [_spread(total, names, example).to(structure.device) for total, example in pairs]
    pooled = given_back(with_own_padding(_nested(means, outputs), subject), result)
    if not any(map(is_table, values_in(result).values())):
        return pooled
    labelled = values_in(subject.call(structure.join(subject.given)))  # Its rows have their labels in the given order.
    tables = {path: each for path, each in labelled.items() if is_table(each)}
    return replaced(pooled, {path: in_table(reduce(getitem, path, pooled), each) for path, each in tables.items()})


def _nested(means: dict[Path, list[Tensor]], outputs: Outputs) -> Any:
    """Each example's means, joined into tensors for the batch, or in a list where the model returns one."""
    joined: dict[Path, Any] = {}
    for path, parts in means.items():
        if (start := next((each for each in outputs.lists if path[: len(each)] == each), None)) is None:
            joined[path] = _joined(parts, path, outputs)
        else:
            inside = {key[len(start) + 1 :]: each for key, each in means.items() if key[: len(start)] == start}
            joined[start] = [nested({key: each[index] for key, each in inside.items()}) for index in range(len(parts))]
    return nested(joined)


def _terms(
    subject: Subject, example: Example, order: str, samples: int | None, seed: Seed | None, shared: bool
) -> Iterator[Term]:
    """The example in each of the orders to average over, with that order's weight."""
    sets = [
        name for name, axis in example.schema.axes.items() if axis.resizable and not (axis.ordered or axis.of_edges)
    ]
    sets = [axis for axis in sets if example.size(axis) > 1]
    if samples and len(sets) > 1 and isinstance(seed, int):  # The sets must not all get the same draws.
        seed, shared = as_generator(seed), False
    choices: list[list[tuple[Tensor, float]]] = []
    for axis in sets:
        choices.append([])
        for terms in terms_of(
            _to_sort(example, axis, subject.outputs.follows(axis)), order, None, samples, seed, shared
        ):
            choices[-1] += zip(terms.picks, terms.weights.tolist(), strict=True)
            if samples is None and math.prod(map(len, choices)) > MAX_STRUCTURED_ORDERS:
                raise PermlabError(
                    f"a {subject.structure.noun} of {example.size(axis)} {example.schema.axes[axis].noun}s needs more "
                    f"than {MAX_STRUCTURED_ORDERS} orders, too many to run one by one; sample them instead, for "
                    "example with samples=20"
                )
    # A sample takes one order of each set. A set that is sorted may have only one.
    count = max(map(len, choices), default=1)
    for combination in islice(zip(*map(cycle, choices), strict=True), count) if samples and sets else product(*choices):
        moved = example
        for axis, (picks, _) in zip(sets, combination, strict=True):
            moved = moved.reordered(axis, picks)
        yield moved.with_sorted_lists(), 1 / count if samples else math.prod(weight for _, weight in combination)


def _to_sort(example: Example, axis: str, has_rows: bool) -> Sets | Graphs:
    """The features by which one set of an example is sorted. `has_rows` says whether an output has a row for each."""
    schema, n = example.schema, example.size(axis)
    keys = [key for key in schema.features(axis) if key != "y"]
    # A row that is indexed by another set has no fixed order, so its values are sorted before rows are compared.
    rows = {key: example.rows(key, axis).detach().reshape(n, -1).double() for key in keys}
    columns = (each.sort(1).values if _spans_sets(example, key) else each for key, each in rows.items())
    features = torch.cat([torch.zeros(n, 1), *columns], 1)[None]
    is_graph = example.links(axis) is not None or any(axis in field.into for field in schema.fields.values())
    # Equal rows are interchangeable only in a plain set with an invariant output. Otherwise ties are averaged over.
    plain = not (is_graph or has_rows or any(_spans_sets(example, key) for key in keys))
    return Sets(features) if plain else Graphs(features, torch.zeros(1, n, n))


def _spans_sets(example: Example, key: str) -> bool:
    field, axes = example.schema.fields[key], example.schema.axes
    return sum(not axes[field.dims[dim]].ordered for dim in field.element_dims) > 1


def _spread(part: Tensor, names: tuple[str, ...], example: Example) -> Tensor:
    """One example's output, with the row of each element at that element's position, and zeros at the padding."""
    for dim, axis in enumerate(name for name in names if name != BATCH):
        if axis in example.slots:
            shape = (*part.shape[:dim], example.width(axis), *part.shape[dim + 1 :])
            part = part.new_zeros(shape).index_copy(dim, example.places(axis), part)
    return part


def _joined(parts: list[Tensor], path: Path, outputs: Outputs) -> Tensor:
    names, example = names_of(outputs.specs[path]), outputs.structure.examples[0]
    dims = [dim for dim, name in enumerate(names) if name in example.slots and BATCH not in names]
    shapes = {tuple(size for dim, size in enumerate(part.shape) if dim not in dims): part.shape for part in parts}
    if len(shapes) > 1:
        first, second, *_ = map(tuple, shapes.values())
        raise PermlabError(
            f"{label(path)} has shape {first} for one example and {second} for another, so the means make no batch; "
            "return one answer of a fixed shape, or exactly one row for each element, laid out as in the inputs. "
            "Return a class token apart from the rows, as (y[:, 0], y[:, 1:]), and apply to_dense_batch afterward"
        )
    if BATCH in names:
        return torch.stack(parts, names.index(BATCH))
    if len(parts) == 1 or example.schema.axes[names[dims[0]]].shared:
        return parts[0]
    return torch.cat(parts, dims[0]) if len(dims) == 1 else torch.block_diag(*parts)
