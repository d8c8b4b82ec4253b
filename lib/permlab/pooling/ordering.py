"""Pooling by the sorting embedding, which Balan (2022) calls ordering."""

from typing import Any

import torch
from torch import Tensor, nn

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

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return sort_columns(zero_padding(x, mask) @ self.key, mask).flatten(-2)
