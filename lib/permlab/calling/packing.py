"""Examples that follow each other along an axis, with a vector that names the example of each element."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.calling.declarations import BATCH, Index, Spec, names_of
from permlab.calling.example import Example, Examples
from permlab.calling.schema import Field, Schema

Marker = Callable[[Tensor], Tensor]
"""Makes an argument that says where the examples are, from their lengths."""


def batch_vectors(specs: Mapping[str, Spec]) -> dict[str, str]:
    """The tensors that are declared as an index into the batch, each with the axis that it lies along."""
    vectors = {key: names_of(spec) for key, spec in specs.items() if isinstance(spec, Index) and spec.into == BATCH}
    for key, names in vectors.items():
        if len(names) != 1:
            raise PermlabError(f'{key} points into b, so it must be a vector; declare it as in Index("n", into="b")')
    return {key: names[0] for key, names in vectors.items()}


def packed_axes(specs: Mapping[str, Spec], with_vector: Iterable[str]) -> set[str]:
    """The axes that have a batch vector, and those of the indices that point into them."""
    axes = set(with_vector)
    for _ in specs:
        for field in map(Field, specs.values()):
            if axes & set(field.into):
                axes |= {field.dims[dim] for dim in field.element_dims}
    return axes


def owners_of(lengths: Tensor, dtype: torch.dtype = torch.long) -> Tensor:
    """The batch vector of examples with these lengths."""
    return torch.arange(len(lengths), dtype=dtype).repeat_interleave(lengths)


def cut(whole: Example, vectors: Mapping[str, Tensor], example: int) -> Example:
    """One example's elements. `vectors` holds the batch vector of each axis that has one."""
    for axis, vector in vectors.items():
        whole = whole.take(axis, (vector[whole.slots[axis]] == example).nonzero()[:, 0])
    return replace(whole, name=example, slots={axis: torch.arange(len(names)) for axis, names in whole.slots.items()})


def concatenated(key: str, schema: Schema, examples: Examples, axes: set[str]) -> Tensor:
    """One tensor of all the examples. Its positions are shifted by the elements that come before."""
    field, starts, parts = schema.fields[key], dict.fromkeys(axes, 0), []
    for example in examples:
        values = example.tensors[key]
        for axis in axes.intersection(field.into):
            values = values + starts[axis] * (field.pointing_into(axis) & (values >= 0)).to(values.dtype)
        parts.append(values)
        starts = {axis: start + example.width(axis) for axis, start in starts.items()}
    dims = [dim for dim, name in enumerate(field.dims) if name in axes]
    if not dims:
        return torch.stack(parts, names_of(field.spec).index(BATCH))
    if len(dims) > 1 and len(field.dims) > 2:
        raise PermlabError(f"{key} has features for all pairs of a packed batch; pass one example, or a list of edges")
    return torch.block_diag(*parts) if len(dims) > 1 else torch.cat(parts, dims[0])
