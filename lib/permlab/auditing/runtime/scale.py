"""How much two outputs differ, relative to their own size."""

import torch
from torch import Tensor

Output = dict[str, Tensor]
"""One example's flat part of each tensor that the model returns. Elements are in the order of their names."""

_SMALLEST_FILL, _NEARLY_EQUAL, _GAP = 1e3, 0.99, 1e3
"""Entries count as masked if they exceed the first number, are at least the second number times the largest entry, and
exceed all other entries by the third number as a factor."""


def scale_of(first: Tensor, second: Tensor) -> Tensor:
    """What each entry's difference is measured against: the largest finite entry of the two tensors.

    Masked scores, such as −1e9 for an illegal action, would hide any change in the others. They are recognised
    because they are large, nearly equal, and far from the other entries. Those others then get their own scale.
    """
    sizes = first.abs().maximum(second.abs()).nan_to_num(0, 0, 0)
    scale = float(sizes.max()) if sizes.numel() else 0.0
    if scale > _SMALLEST_FILL:
        rest = sizes.where(sizes < _NEARLY_EQUAL * scale, 0)
        if 0 < _GAP * float(rest.max()) < scale:
            return sizes.where(sizes != rest, rest.max())
    return sizes.new_tensor(scale or 1.0)


def relative_change(first: Output, second: Output, like: tuple[Output, Output] | None = None) -> Tensor:
    """The difference of each entry, on the scale of its tensor, or of that in `like`."""
    lengths = {tuple(map(len, output.values())) for output in (first, second, *(like or ()))}
    if len(lengths) > 1:
        return torch.ones(1, dtype=torch.float64)
    old, new = like or (first, second)
    changes = [((second[key] - first[key]) / scale_of(old[key], new[key])).nan_to_num(0, 1, -1) for key in first]
    return torch.cat([torch.zeros(0, dtype=torch.float64), *changes])


def size_of(first: Output, second: Output) -> float:
    """The largest relative difference."""
    change = relative_change(first, second)
    return float(change.abs().max()) if len(change) else 0.0
