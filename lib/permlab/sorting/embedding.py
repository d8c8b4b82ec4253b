"""The sorting embedding."""

import torch
from torch import Tensor

from permlab._core import PermlabError, as_float, as_mask
from permlab.sorting.fast_sort.floats import sort_down
from permlab.sorting.keys import as_key
from permlab.symmetry.batches import ArrayLike, zero_padding

_LONG = 256
"""For longer sets, the product is computed so that each column is contiguous in memory, which speeds up the sort."""


def sort_embedding(x: ArrayLike, key: ArrayLike, mask: ArrayLike | None = None) -> Tensor:
    r"""Project a set onto the columns of a key, and sort each column in decreasing order.

    $$\beta_A(X) = \downarrow (X A)$$

    This is the sorting embedding of Balan (2022). It does not depend on the order of the rows, and is differentiable
    in `x` and `key`.

    Args:
        x: Sets of shape `(..., n, d)`.
        key: The matrix A, of shape `(d, D)`. One that is on a GPU is not searched for NaN and infinity, since that
            would make each call wait. Such an entry then shows in its column of the result.
        mask: `(..., n)`, True at real elements. The real rows are sorted, and zeros follow them.

    Returns:
        A tensor of shape `(..., n, D)`, with the type and device of `x`.

    >>> sort_embedding([[1, 5], [2, 3]], [[1, 0, 1], [0, 1, 1]]).tolist()
    [[2.0, 5.0, 6.0], [1.0, 3.0, 5.0]]
    """
    x, key = as_float(x, "x"), as_key(key, may_wait=False)
    if x.ndim < 2 or x.shape[-1] != key.shape[0]:
        raise PermlabError(
            f"x has shape {tuple(x.shape)} but the key has {len(key)} rows; "
            f"pass sets of shape (..., n, {len(key)}), or a key with one row for each feature"
        )
    key = key.to(x.device, x.dtype)
    if mask is not None:
        mask = as_mask(mask, x.shape[:-1], x.device)
        return sort_columns(zero_padding(x, mask) @ key, mask)
    if x.is_cpu and x.shape[-2] > _LONG and not (x.requires_grad or key.requires_grad):
        return sort_down((key.T @ x.mT).mT, overwrite=True).contiguous()
    return sort_down(x @ key, overwrite=True)


def sort_columns(values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Sort the real rows of each column of `(..., n, D)` in decreasing order, then append zeros."""
    if mask is None:
        return sort_down(values)
    ordered = sort_down(values.masked_fill(~mask[..., None], -torch.inf), overwrite=True)
    return zero_padding(ordered, torch.arange(mask.shape[-1], device=mask.device) < mask.sum(-1, keepdim=True))
