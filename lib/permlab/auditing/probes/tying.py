"""Examples whose elements tie, and examples whose ties are removed."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from permlab.auditing.probes.variants import Variants, for_each, holds_ignored, whole_columns
from permlab.calling import Example, Examples

_MOST_SINGLE_FEATURES = 4
"""Besides the first and the last feature, this many random ones are each made equal for all elements."""
_FEATURES_OF_A_POINT = range(2, 11)
"""A point has two or three coordinates, which are its first or last features. It may have a colour and a normal too."""
_SPACING = 13 / 16
_LEAST_NOISE, _NOISE_IN_ROUNDING_UNITS = 1e-3, 32
"""The relative size of the noise that removes ties. It must survive rounding in the tensor's own type."""


def tied_batches(variants: Variants, examples: Examples, axis: str) -> Iterator[Examples]:
    """Ties in each tensor that has a row for each element, and equal distances where its rows may be points."""
    schema = variants.schema
    for key in (key for key in schema.features(axis) if key in variants.pools):
        yield from (for_each(examples, change) for change in _ties_in(variants, key, axis))
    edge_axes = [edges for field in schema.fields.values() if axis in field.into and (edges := schema.edges_of(field))]
    if any(map(schema.features, edge_axes)):
        yield for_each(examples, lambda example: constant(example, axis, *edge_axes))


def _ties_in(variants: Variants, key: str, axis: str) -> Iterator[Callable[[Example], Example]]:
    """Repeated rows, equal rows, a lattice, distinct rows that share one feature, and rows with most features equal."""
    rows = variants.given[0].rows(key, axis)
    d = rows.shape[1:].numel()
    yield from [partial(_with_repeats, variants, key, axis)] * 2
    yield partial(_sharing, key, axis, torch.tensor(True))
    if rows.is_floating_point() and variants.pools[key].shape[1:] == (d,) and d in _FEATURES_OF_A_POINT:
        columns, whole = torch.arange(d), whole_columns(variants.pools[key])
        for coordinates, centred in ((columns[:3], False), (columns[-3:], True), (columns[:3], True))[: 2 + (d > 3)]:
            if not whole[coordinates].any():
                yield partial(_on_a_lattice, variants.pools[key], key, axis, coordinates, centred)
    if d > 1:  # All elements share one feature.
        for feature in dict.fromkeys([d - 1, 0, *variants.order(d)[:_MOST_SINGLE_FEATURES].tolist()]):
            yield partial(_sharing, key, axis, torch.arange(d) == feature)
    if d > 2:  # All elements share all features but one.
        for feature in dict.fromkeys([0, d - 1, d // 2]):
            yield partial(_sharing, key, axis, torch.arange(d) != feature)


def _on_a_lattice(pool: Tensor, key: str, axis: str, coordinates: Tensor, centred: bool, example: Example) -> Example:
    """The elements on the points of a cubic lattice around the data's mean, with the centre itself if `centred`.

    These form regular solids: an octahedron, then a cuboctahedron, and then a cube. Their spacing has few binary
    digits, so that equal distances are exactly equal. Only the features at `coordinates` change.
    """
    rows, n = example.rows(key, axis), example.size(axis)
    reach = math.ceil(n ** (1 / len(coordinates)))
    points = torch.cartesian_prod(*[torch.arange(-reach, reach + 1)] * len(coordinates))
    points = points[points.square().sum(1).argsort(stable=True)][1 - centred :][:n]
    spread, mean = torch.std_mean(pool[:, coordinates].double().nan_to_num(0, 0, 0), 0, correction=0)
    spacing = _SPACING * 2.0 ** round(math.log2(float(spread.mean()) or 1.0))
    points = (spacing * (points + (mean / spacing).round())).to(rows.dtype)
    return example.with_rows(key, axis, rows.index_put((example.places(axis)[:, None], coordinates), points))


def constant(example: Example, *axes: str) -> Example:
    """Along these axes, every real element gets the features of the first."""
    for axis in axes:
        for key in example.schema.features(axis):
            example = _sharing(key, axis, torch.tensor(True), example)
    return example


def _with_repeats(variants: Variants, key: str, axis: str, example: Example) -> Example:
    places, rows, n = example.places(axis), example.rows(key, axis), example.size(axis)
    sources = places[variants.order(n)[: max(3, n // 2)].repeat(n)[:n]]
    return example.with_rows(key, axis, rows.index_copy(0, places, rows[sources]))


def _sharing(key: str, axis: str, features: Tensor, example: Example) -> Example:
    """Every real element gets some features of the first."""
    if not example.size(axis) or holds_ignored(example, key):
        return example
    rows = example.rows(key, axis)
    flat = rows.reshape(len(rows), -1)
    shared = flat[example.places(axis)[0]].where(features & example.real[axis][:, None], flat)
    return example.with_rows(key, axis, shared.view(rows.shape))


def untied(variants: Variants, example: Example) -> Example:
    """Nearly the same example, in which no two elements share a value, as far as the values of the batch allow."""
    for key, pool in variants.pools.items():
        rows, real = example.entries(key).clone(), ~example.padded_entries(key)
        if example.schema.fields[key].element_dims and real.any() and len(pool):
            rows[real] = _apart(variants, rows[real], pool)
            example = example.with_entries(key, rows)
    return example


def _apart(variants: Variants, values: Tensor, pool: Tensor) -> Tensor:
    """Real numbers get a little noise. A repeated integer is replaced by one of the pool that is still unused."""
    if values.is_floating_point():
        scale = pool.double().abs().nan_to_num(0, 0).mean(0)
        step = max(_LEAST_NOISE, _NOISE_IN_ROUNDING_UNITS * torch.finfo(values.dtype).eps) * scale.where(scale > 0, 1)
        noise = variants.uniform(values)
        ranks = noise.argsort(0) + noise / 2  # With plain noise, two elements would sometimes get equal values again.
        return (values + step * ranks / len(values)).to(values.dtype)
    if values.is_complex():
        return values
    columns = values.reshape(len(values), -1).T.tolist()
    for column, known in zip(columns, pool.reshape(len(pool), -1).T.tolist(), strict=True):
        unused, seen = sorted(set(known) - set(column)), set()
        for row, value in enumerate(column):
            if unused and value in seen:
                column[row] = unused.pop()
            seen.add(value)
    return torch.tensor(columns, dtype=values.dtype).T.reshape(values.shape)
