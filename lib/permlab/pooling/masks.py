"""The check that every pooling makes of its mask."""

from torch import Tensor

from permlab._core import PermlabError, as_mask
from permlab.symmetry.batches import ArrayLike


def checked_mask(x: Tensor, mask: ArrayLike | None) -> Tensor | None:
    """The mask of `(..., n, d)` sets, as `(..., n)` booleans on their device. It may be given as zeros and ones."""
    if x.ndim < 2:
        raise PermlabError(f"x has shape {tuple(x.shape)}; pass (..., n, d), with x[..., None] for plain numbers")
    return None if mask is None else as_mask(mask, x.shape[:-1], x.device)
