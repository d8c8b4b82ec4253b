"""Pooling by Gaussian kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from permlab._core import as_float
from permlab.pooling.masks import checked_mask
from permlab.symmetry.batches import zero_padding

_VALUES_AT_ONCE = 2**23


class KernelPooling(nn.Module):
    r"""$\alpha(X)_j = \sum_k \exp(-\lVert x_k - a_j \rVert^2)$, from `(..., n, d)` to `(..., m)`. Invariant.

    Args:
        centres: The fixed points a_j, as `(m, d)`. Many are taken in chunks, to bound the memory.
    """

    centres: Tensor

    def __init__(self, centres: Any) -> None:
        super().__init__()
        self.register_buffer("centres", as_float(centres, "centres").to(torch.get_default_dtype()))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = checked_mask(x, mask)
        x = zero_padding(x, mask)
        weights = torch.ones_like(x[..., 0]) if mask is None else mask.to(x.dtype)
        chunks = self.centres.split(max(1, _VALUES_AT_ONCE // weights.numel()))
        if len(chunks) == 1 or not x.requires_grad:
            return torch.cat([_sums(x, weights, chunk) for chunk in chunks], -1)
        # Computing each chunk again in the backward pass keeps only one in memory.
        return torch.cat([checkpoint(_sums, x, weights, chunk, use_reentrant=False) for chunk in chunks], -1)


def _sums(x: Tensor, weights: Tensor, centres: Tensor) -> Tensor:
    """One product gives every −‖x − a‖² = 2 x·a − ‖x‖² − ‖a‖², since each vector gains an entry."""
    points = torch.cat([x, x.square().sum(-1, keepdim=True)], -1)
    factors = torch.cat([2 * centres, -torch.ones_like(centres[:, :1])], -1)
    exponents = nn.functional.linear(points, factors, -centres.square().sum(-1))
    exponents.detach().clamp_min_(-60)  # Smaller values would give denormal numbers, which are slow.
    return (weights[..., None, :] @ exponents.exp()).squeeze(-2)
