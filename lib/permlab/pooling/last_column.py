"""SortPooling (Zhang et al., AAAI 2018), as Balan (2022) uses it."""

import torch
from torch import Tensor, nn

from permlab.pooling.masks import checked_mask
from permlab.symmetry.batches import zero_padding


class LastColumnPooling(nn.Module):
    """Whole rows, in decreasing order of their last column, flattened from `(..., n, d)` to `(..., n·d)`.

    It is invariant except where different rows tie in that column: they keep the order in which they came. Near such
    a tie it is also discontinuous, which the sorting embedding never is.
    """

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = checked_mask(x, mask)
        last = x[..., -1] if mask is None else x[..., -1].masked_fill(~mask, -torch.inf)
        order = last.argsort(dim=-1, descending=True, stable=True)
        return zero_padding(x, mask).gather(-2, order[..., None].expand_as(x)).flatten(-2)
