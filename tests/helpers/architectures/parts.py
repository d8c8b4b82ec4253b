"""Layers that several families share. A layer with a `faulty` attribute is correct once that is False."""

import torch
from torch import nn

WIDTH = 8


def mlp(inputs, outputs=WIDTH):
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.GELU(), nn.Linear(WIDTH, outputs))


def masked_mean(x, mask=None):
    if mask is None:
        return x.mean(1)
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def pick(x, index):
    """Rows `index[b]` of `x[b]`; the index may have further axes."""
    return x[torch.arange(len(x)).view(-1, *[1] * (index.ndim - 1)), index]


class Attention(nn.Module):
    """Two-headed attention, with the steps that its variants replace kept apart."""

    faulty = True

    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def scores(self, q, k):
        return q @ k.mT / 2

    def weights(self, scores, mask):
        return (scores if mask is None else scores.masked_fill(~mask[:, None, None], -torch.inf)).softmax(-1)

    def forward(self, x, memory, mask=None):
        projected = self.query(x), self.key(memory), self.value(memory)
        q, k, v = (t.unflatten(-1, (2, -1)).transpose(1, 2) for t in projected)
        return self.out((self.weights(self.scores(q, k), mask) @ v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    """A pre-norm Transformer block. It attends to `memory` if there is one, and otherwise to its input."""

    def __init__(self, attention=Attention, feed=lambda: nn.Linear(WIDTH, WIDTH)):
        super().__init__()
        self.norm, self.attention, self.feed = nn.LayerNorm(WIDTH), attention(), feed()

    def forward(self, x, mask=None, memory=None):
        h = self.norm(x)
        x = x + self.attention(h, h if memory is None else memory, mask)
        return x + self.feed(x.tanh())


class Encoder(nn.Module):
    """An embedding, a stack of blocks, and a head on each element or on their mean."""

    def __init__(self, blocks, embed=None, pooled=True, gain=1.0):
        super().__init__()
        self.embed, self.blocks = embed or nn.Linear(4, WIDTH), nn.ModuleList(blocks)
        self.head, self.pooled, self.gain = nn.Linear(WIDTH, 3), pooled, gain

    def forward(self, x, mask=None):
        h = self.embed(x)
        for block in self.blocks:
            h = block(h, mask)
        return self.gain * self.head(masked_mean(h, mask) if self.pooled else h)
