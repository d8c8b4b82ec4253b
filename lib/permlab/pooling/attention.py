"""Attention, and pooling by attention (Lee et al., Set Transformer, ICML 2019)."""

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab._core.private_apis import is_hooked
from permlab.pooling.masks import checked_mask
from permlab.symmetry.batches import zero_padding

HEADS = 4
_SHORT_AXIS = 16
"""A shorter last axis does not fill a CPU's vector registers, and a softmax along the first axis is faster."""


class AttentionBlock(nn.Module):
    """Each query attends to the real elements of a set. It uses plain operations, which have second derivatives."""

    def __init__(self, width: int) -> None:
        super().__init__()
        if width % HEADS:
            raise PermlabError(f"a width of {width} does not divide among {HEADS} heads; pass a multiple of {HEADS}")
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x = zero_padding(x, mask)
        projections = self.query(queries), self.key(x), self.value(x)
        q, k, v = (h.unflatten(-1, (HEADS, -1)).transpose(-3, -2) for h in projections)
        weights = _attention_weights(q / q.shape[-1] ** 0.5 @ k.mT, None if mask is None else mask[..., None, None, :])
        h = (q + weights @ v).transpose(-3, -2).flatten(-2)
        return h + self.mix(h).relu()

    def with_one_query(self, query: Tensor, x: Tensor, mask: Tensor | None) -> Tensor:
        """`forward` for a `(width,)` query, without a key and a value for each element. The result is `(..., width)`.

        The key's layer is applied to the query instead. The value's layer is applied to each head's weighted mean of
        the elements. Both layers must be plain `nn.Linear` layers.
        """
        x, q = zero_padding(x, mask), self.query(query)
        key, value = (layer.weight.unflatten(0, (HEADS, -1)) for layer in (self.key, self.value))
        heads = q.view(HEADS, -1) / key.shape[1] ** 0.5
        directions, offsets = (heads[..., None] * key).sum(1), (heads * self.key.bias.view(HEADS, -1)).sum(1)
        logits = nn.functional.linear(x, directions, offsets).mT
        weights = _attention_weights(logits, None if mask is None else mask[..., None, :])
        h = q + torch.einsum("...hw,hdw->...hd", weights @ x, value).flatten(-2) + self.value.bias
        return h + self.mix(h).relu()


def _attention_weights(logits: Tensor, mask: Tensor | None) -> Tensor:
    """The softmax over the real elements, which lie on the last axis."""
    if mask is not None:
        logits = logits.masked_fill(~mask, torch.finfo(logits.dtype).min)
    if logits.is_cpu and logits.shape[-1] < _SHORT_AXIS:
        return logits.movedim(-1, 0).softmax(0).movedim(0, -1)
    return logits.softmax(-1)


class AttentionPooling(nn.Module):
    """One learned query attends to the set, from `(..., n, width)` to `(..., width)`. Invariant.

    The attention has four heads, so `width` must be a multiple of 4.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.randn(1, width) / width**0.5)
        self.attend = AttentionBlock(width)

    def reset_parameters(self) -> None:
        """Draw a new query."""
        nn.init.normal_(self.query, std=self.query.shape[1] ** -0.5)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = checked_mask(x, mask)
        if is_hooked(self.attend) or {type(self.attend.key), type(self.attend.value)} != {nn.Linear}:
            return self.attend(self.query, x, mask).squeeze(-2)
        return self.attend.with_one_query(self.query[0], x, mask)
