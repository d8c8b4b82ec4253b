"""Attention, and pooling by attention (Lee et al., Set Transformer, ICML 2019)."""

import torch
from torch import Tensor, nn

from permlab.symmetry.batches import zero_padding

HEADS = 4


class AttentionBlock(nn.Module):
    """Each query attends to the real elements of a set. It uses plain operations, which have second derivatives."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x = zero_padding(x, mask)
        q, k, v = (
            h.unflatten(-1, (HEADS, -1)).transpose(-3, -2) for h in (self.query(queries), self.key(x), self.value(x))
        )
        logits = q / q.shape[-1] ** 0.5 @ k.mT
        if mask is not None:
            logits = logits.masked_fill(~mask[..., None, None, :], torch.finfo(logits.dtype).min)
        h = (q + logits.softmax(-1) @ v).transpose(-3, -2).flatten(-2)
        return h + self.mix(h).relu()


class AttentionPooling(nn.Module):
    """One learned query attends to the set, from `(..., n, width)` to `(..., width)`. Invariant."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.randn(1, width) / width**0.5)
        self.attend = AttentionBlock(width)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.attend(self.query, x, mask).squeeze(-2)
