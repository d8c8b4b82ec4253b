"""Padding an example as the user's batch is padded: on the same side, with the same marks."""

from typing import Literal

import torch
from torch import Tensor

from permlab.auditing.probes.variants import Variants, whole_columns
from permlab.calling import IGNORED, Example, Examples, Mask

Side = Literal["right", "left", "both ends", "holes"]


def side_of(examples: Examples, axis: str) -> Side:
    """Where a batch has its padding. A batch without any counts as padded on the right."""
    padded = [each for each in examples if 0 < each.size(axis) < each.width(axis)]
    if any((each.places(axis).diff() > 1).any() for each in padded):
        return "holes"
    left, right = (any(not each.real[axis][end] for each in padded) for end in (0, -1))
    if left:
        return "both ends" if right else "left"
    return "right"


def padded(
    variants: Variants, axis: str, width: int, gain: int | None, example: Example, tokens: bool = False
) -> Example:
    """The example with padding up to `width` along an axis.

    Args:
        gain: The padding holds values like the data's, times this factor. With None it holds what the user's does.
        tokens: Whether a padding token is replaced too.
    """
    if width < example.width(axis):
        example = example.narrowed(axis, width)
    elif width > example.width(axis):
        example = _lengthened(variants, axis, width, example)
    if gain is None:
        return example
    for key in fillable(variants, axis, tokens):
        rows, hidden = example.entries(key).clone(), example.padded_entries(key, axis)
        filling = variants.draw(key, int(hidden.sum()))
        if filling.is_floating_point():
            filling = filling.where(whole_columns(variants.pools[key]), filling * gain)
        rows[hidden] = filling
        example = example.with_entries(key, rows)
    return example


def fillable(variants: Variants, axis: str, tokens: bool = False) -> list[str]:
    """The tensors whose padding may take other values. Without a mask there are none, since the values mark it."""
    if variants.schema.axes[axis].unmasked:
        return []
    keys = (key for key in variants.schema.features(axis) if len(variants.pools.get(key, ())))
    return [key for key in keys if not _marks_padding(variants, key, axis, tokens)]


def _lengthened(variants: Variants, axis: str, width: int, example: Example) -> Example:
    old_width, extra = example.width(axis), width - example.width(axis)
    existing = (~example.real[axis]).nonzero()[:, 0]
    source = existing[-1:] if len(existing) else torch.tensor([old_width - 1])
    example, new = example.extended(axis, source.repeat(extra), real=False), torch.arange(old_width, width)
    if not len(existing):
        example = _blanked(variants, axis, new, example)
    example = example.take(axis, _placement(variants, side_of(variants.given, axis), old_width, width))
    for key, field in example.schema.fields.items():
        if field.shared and field.dims == (axis, axis):
            example = example.with_tensors({key: _continued(variants.given[0].tensors[key], example.tensors[key])})
    return example


def _placement(variants: Variants, side: Side, old_width: int, width: int) -> Tensor:
    """The order that moves the new positions from the end to the side of the user's padding."""
    extra = width - old_width
    if side == "holes":
        is_new = torch.zeros(width, dtype=torch.bool).index_fill(0, variants.order(width)[:extra], True)
        return is_new.argsort(stable=True).argsort()
    in_front = {"right": 0, "left": extra, "both ends": (extra + 1) // 2}[side]
    return torch.arange(width).roll(in_front)


def _blanked(variants: Variants, axis: str, new: Tensor, example: Example) -> Example:
    """Turn copies of a real element into padding."""
    for key, field in example.schema.fields.items():
        values = example.tensors[key]
        if isinstance(field.spec, Mask):
            filling: Tensor | None = _padding_mark(variants, key, field.spec)
        elif field.is_data and not (field.is_square and field.shared):
            filling = _usual_padding(variants, key, axis)
        else:
            continue
        if filling is not None:
            for dim in field.dims_of(axis):
                values = values.index_fill(dim, new, filling)
            example = example.with_tensors({key: values})
    return example


def _padding_mark(variants: Variants, key: str, mask: Mask) -> Tensor:
    values = torch.cat([each.tensors[key].flatten() for each in variants.given])
    if mask.real:
        return values.new_zeros(())
    marks = values[values != 0]
    return marks[0] if len(marks) else values.new_tensor(-torch.inf if values.is_floating_point() else 1)


def _given_padding(variants: Variants, key: str, axis: str) -> Tensor:
    """The different values that a tensor has in the user's padding."""
    values = torch.cat([each.entries(key)[each.padded_entries(key, axis)].flatten() for each in variants.given])
    return values[:0] if values.is_complex() else values.unique()


def _usual_padding(variants: Variants, key: str, axis: str) -> Tensor | None:
    """The one value with which the user pads a tensor, or else zero. None keeps the copied integers."""
    found, values = _given_padding(variants, key, axis), variants.given[0].tensors[key]
    if len(found) == 1:
        return found[0]
    if key in variants.labels:
        return values.new_tensor(IGNORED)
    return values.new_zeros(()) if values.is_floating_point() or variants.schema.fields[key].is_square else None


def _marks_padding(variants: Variants, key: str, axis: str, tokens: bool) -> bool:
    """Whether a tensor tells the model about the padding, as a padding token and a mask for the loss do."""
    pool, found = variants.pools[key], _given_padding(variants, key, axis)
    if len(found) != 1:
        return False
    if key == variants.schema.features(axis)[0]:
        return not pool.is_floating_point() and (not tokens or bool(found[0] < 0 <= pool.long().min()))
    is_code = not pool.is_floating_point() and not (pool == found[0]).any()
    return is_code or pool.dtype == torch.bool or "mask" in key.lower()


def _continued(given: Tensor, matrix: Tensor) -> Tensor:
    """A causal mask at the size of `matrix`, if `given` is one. Otherwise `matrix` is left as it is."""

    def causal(n: int) -> Tensor:
        later = torch.ones(n, n, dtype=torch.bool).triu(1)
        return torch.where(later, given[0, -1], given[-1, 0])

    return causal(len(matrix)) if given.equal(causal(len(given))) else matrix
