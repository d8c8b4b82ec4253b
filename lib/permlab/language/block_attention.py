"""Attention that skips what a mask hides.

A token of a tree sees only its ancestors, but torch scores every pair of tokens and applies the mask afterwards.
Neighbours in the row have nearly the same ancestors. So a block of them needs only a small part of the keys.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

BLOCK = 64
"""The number of queries in a block. A smaller block needs fewer keys, but its matrix products are less efficient."""


class BlockAttention(TorchFunctionMode):
    """Inside this context, torch's `scaled_dot_product_attention` runs block by block if it is given this very mask.

    The keys that are left out have a weight of exactly 0, so only the rounding changes. Every other call runs as it is.
    So a network that alters the mask, or computes its attention by itself, is merely not faster.

    Args:
        mask: `(1, 1, tokens, tokens)`. It is 0 where a token sees another, and the lowest float elsewhere.
    """

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.mask = mask

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        attend = self._attend if function is scaled_dot_product_attention else function
        return attend(*args, **kwargs or {})

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *more: Any, **options: Any
    ) -> Tensor:
        if attn_mask is None or not attn_mask.is_set_to(self.mask) or more or options.get("is_causal"):
            return scaled_dot_product_attention(query, key, value, attn_mask, *more, **options)
        parts = [
            scaled_dot_product_attention(own, key.index_select(-2, seen), value.index_select(-2, seen), mask, **options)
            for own, (seen, mask) in zip(query.split(BLOCK, -2), self._blocks, strict=True)
        ]
        return torch.cat(parts, -2)

    @cached_property
    def _blocks(self) -> list[tuple[Tensor, Tensor]]:
        """For each block, the indices of the keys that any of its queries sees, and the mask for those keys."""
        blocks = []
        for rows in self.mask.split(BLOCK, -2):
            seen = (rows[0, 0] == 0).any(0).nonzero()[:, 0]
            blocks.append((seen, rows[..., seen]))
        return blocks
