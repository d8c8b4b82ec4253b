"""Pooling by the sorting embedding, which Balan (2022) calls ordering."""

from typing import Any

import torch
from torch import Tensor, nn

from permlab.pooling.masks import checked_mask
from permlab.sorting.embedding import sort_columns
from permlab.sorting.keys import as_key
from permlab.symmetry.batches import zero_padding


class OrderingPooling(nn.Module):
    r"""$\alpha(X) = \downarrow (X A)$, flattened from `(..., n, d)` to `(..., n·D)`. Invariant.

    Args:
        key: The `(d, D)` matrix A.
        learn: Whether the key is trained.
    """

    def __init__(self, key: Any, learn: bool = False) -> None:
        super().__init__()
        self.key = nn.Parameter(as_key(key).detach().to(torch.get_default_dtype(), copy=True), requires_grad=learn)
        self._initial_key = self.key.detach().clone()

    def reset_parameters(self) -> None:
        """Undo the training of the key."""
        if self.key.requires_grad:
            with torch.no_grad():
                self.key.copy_(self._initial_key)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = checked_mask(x, mask)
        return sort_columns(zero_padding(x, mask) @ self.key, mask).flatten(-2)
