"""What a model returns: its tensors, each example's part of them, and the scale on which two of them differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from permlab.auditing.inputs.examples import Examples
from permlab.auditing.inputs.formats import is_pyg

Axes = tuple[int, ...] | None
"""The axes of one example's part of a tensor that run over its elements. An invariant tensor has none.
None stands for one number for the whole batch, such as a loss, which is not read."""

_FILL, _GAP = 1e3, 1e3


def leaves_of(value: Any, numbers: bool = False) -> Iterator[Tensor]:
    """The tensors in a tuple, a dictionary, a dataclass, a distribution or a PyG graph.

    With `numbers`, arrays and numbers too.
    """
    if isinstance(value, Tensor):
        if value.layout == torch.strided and not value.is_nested and not value.is_quantized:
            yield value
    elif numbers and _is_numeric(value):
        yield torch.from_numpy(np.array(value))
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves_of(item, numbers)
    elif is_pyg(value):
        yield from leaves_of(value.to_dict())
    elif isinstance(value, Distribution):
        yield from leaves_of([item for name, item in vars(value).items() if not name.startswith("_")])
    elif is_dataclass(value) or type(value).__module__.startswith("torch_geometric"):
        yield from leaves_of(getattr(value, "__dict__", {}))


def _is_numeric(value: Any) -> bool:
    plain = isinstance(value, list) and bool(value) and all(map(np.isscalar, value))
    return (plain or isinstance(value, np.ndarray | np.number | float | int)) and np.array(value).dtype.kind in "biufc"


def as_real(values: Tensor) -> Tensor:
    """A complex tensor gains a last axis for its two parts."""
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def apparent_axes(leaves: Sequence[Tensor], examples: Examples, equivariant: bool, sparse: bool) -> list[Axes]:
    """As the shapes of one call suggest. An axis of features may be as long as that of the elements by chance."""
    widths = [example.width for example in examples]

    def of_elements(shape: Sequence[int]) -> tuple[int, ...]:
        stacked = tuple(axis for axis, length in enumerate(shape) if length == sum(widths))
        if shape[:1] != (len(widths),) or (sparse and 0 in stacked):
            return stacked
        return tuple(axis for axis, length in enumerate(shape[1:]) if length == max(widths)) or stacked

    found = [of_elements(leaf.shape) if equivariant else () for leaf in leaves]
    if equivariant and not any(found):
        return [(0,)] * len(leaves)  # which the tensors then fail to fit
    has_totals = len(examples) > 1 and any(leaf.ndim for leaf in leaves)
    return [None if has_totals and not leaf.ndim else axes for leaf, axes in zip(leaves, found, strict=True)]


def rows_by_name(leaf: Tensor, examples: Examples, axes: tuple[int, ...], sparse: bool) -> list[Tensor] | None:
    """Each example's entries at its real elements, in the order of their names. None if the shape does not fit."""
    widths = [example.width for example in examples]

    def fits(shape: Sequence[int], length: int) -> bool:
        return all(shape[axis : axis + 1] == (length,) for axis in axes)

    stacked = fits(leaf.shape, sum(widths))
    if leaf.shape[:1] == (len(widths),) and fits(leaf.shape[1:], max(widths)) and not (sparse and stacked):
        parts, starts = list(leaf), [0] * len(widths)
    elif stacked:
        parts, starts = [leaf] * len(widths), [0, *accumulate(widths[:-1])]
    else:
        return None
    for index, (example, start) in enumerate(zip(examples, starts, strict=True)):
        order = start + example.slots[: example.size].argsort()
        for axis in axes:
            parts[index] = parts[index].index_select(axis, order)
    return [part.movedim(axes, tuple(range(len(axes)))).flatten() for part in parts]


def scale_of(first: Tensor, second: Tensor) -> Tensor:
    """What each entry's difference is measured against: the largest finite entry of the two tensors.

    Masked scores, such as −1e9 for an illegal action, would hide any change in the others. They are known by being
    large, nearly equal, and far from all the rest, and then the rest have a scale of their own.
    """
    sizes = first.abs().maximum(second.abs()).nan_to_num(0, 0, 0)
    scale = float(sizes.max()) if sizes.numel() else 0.0
    if scale > _FILL:
        rest = sizes.where(sizes < 0.99 * scale, 0)
        if 0 < _GAP * float(rest.max()) < scale:
            return sizes.where(sizes != rest, rest.max())
    return sizes.new_tensor(scale or 1.0)
