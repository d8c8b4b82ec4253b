"""Stacks of blocks over rows or tokens."""

import torch
from torch import nn

from architectures.case import Case
from architectures.examples import integers, ragged, rows, sentences
from architectures.parts import WIDTH, Attention, Block, Encoder, masked_mean


def offsets(scores):
    """Each key's position less each query's."""
    positions = torch.arange(scores.shape[-1])
    return positions - positions[:, None]


class Rotary(nn.Module):
    faulty = True

    def forward(self, x):
        angle = self.faulty * torch.arange(x.shape[-2])[:, None] * x.new_tensor([1, 0.01])
        a, b = x.chunk(2, -1)
        return torch.cat([a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()], -1)


class RotaryAttention(Attention):
    def __init__(self):
        super().__init__()
        self.rotary = Rotary()

    def scores(self, q, k):
        return super().scores(self.rotary(q), self.rotary(k))


class FaintAlibi(Attention):
    def weights(self, scores, mask):
        return super().weights(scores - self.faulty * 0.05 * offsets(scores).abs(), mask)


class Causal(Attention):
    def weights(self, scores, mask):
        return super().weights(scores.masked_fill(self.faulty & (offsets(scores) > 0), -torch.inf), mask)


class SlidingWindow(Attention):
    """Longformer's window, which covers the whole of any input of up to 25 elements."""

    def weights(self, scores, mask):
        return super().weights(scores.masked_fill(self.faulty & (offsets(scores).abs() > 24), -torch.inf), mask)


class Float32Softmax(Attention):
    """Takes its softmax in float32 whatever it is given, as Llama does."""

    precision = torch.float32

    def weights(self, scores, mask):
        return super().weights(scores.to(self.precision), mask).to(scores.dtype)


class WeakMask(Float32Softmax):
    """An additive mask too small to shut padding out."""

    def weights(self, scores, mask):
        return super().weights(scores - 5.0 * ~mask[:, None, None], None if self.faulty else mask)


class Sharp(Attention):
    def scores(self, q, k):
        return 300 * super().scores(q, k)


class Router(nn.Module):
    """The gate of a mixture of experts, with Switch's jitter left on in evaluation."""

    faulty = True

    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(WIDTH, 2)

    def forward(self, x):
        logits = self.gate(x)
        return (logits + self.faulty * 0.003 * torch.randn_like(logits)).softmax(-1)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.experts = Router(), nn.Linear(WIDTH, 2 * WIDTH)

    def forward(self, x):
        return (self.experts(x).unflatten(-1, (WIDTH, 2)) * self.router(x)[..., None, :]).sum(-1)


def deep(odd_one=None, at=None, attention=Attention, **options):
    """Twelve blocks, of which one may differ."""
    return Encoder([odd_one if i == at else Block(attention) for i in range(12)], **options)


class Embeddings(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.words, self.positions = nn.Embedding(30, WIDTH, padding_idx=0), nn.Parameter(torch.randn(512, WIDTH))
        self.norm, self.dropout, self.faulty = nn.LayerNorm(WIDTH), nn.Dropout(0.1), faulty

    def forward(self, tokens):
        return self.dropout(self.norm(self.words(tokens) + self.faulty * self.positions[: tokens.shape[1]]))


class Mean(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.faulty = faulty

    def forward(self, x, mask):
        return (x * mask[..., None]).mean(1) if self.faulty else masked_mean(x, mask)


class Bert(nn.Module):
    """Reads a [CLS] vector that it puts in front of the tokens, and their mean."""

    def __init__(self, positions=False, padded_length=False):
        super().__init__()
        self.embeddings, self.cls = Embeddings(positions), nn.Parameter(torch.randn(1, 1, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True)
        self.encoder, self.mean = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), Mean(padded_length)

    def forward(self, tokens, mask):
        h = torch.cat([self.cls.expand(len(tokens), 1, -1), self.embeddings(tokens)], 1)
        h = self.encoder(h, src_key_padding_mask=nn.functional.pad(~mask, (1, 0)))
        return h[:, 0] + self.mean(h[:, 1:], mask)


class MixerBlock(nn.Module):
    """Takes exactly seven elements."""

    def __init__(self):
        super().__init__()
        self.norm, self.tokens, self.channels = nn.LayerNorm(WIDTH), nn.Linear(7, 7), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, mask):
        x = x + self.tokens(self.norm(x).mT).mT
        return x + self.channels(x.tanh())


def tie_token_weights(model):
    model.blocks[1].tokens.weight.copy_(torch.eye(7) + 0.1)
    model.blocks[1].tokens.bias.zero_()


class Squeeze(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.faulty = faulty

    def forward(self, x, mask):
        return masked_mean(x, None if self.faulty else mask)


class SqueezeExcitation(nn.Module):
    def __init__(self, faulty=False):
        super().__init__()
        self.squeeze, self.excite = Squeeze(faulty), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, mask):
        return x * self.excite(self.squeeze(x, mask)).sigmoid()[:, None]


def excited(faulty):
    return Encoder([SqueezeExcitation(), SqueezeExcitation(faulty)], pooled=False, gain=1e-9)


CASES = [
    Case("bert-without-positions", Bert, sentences, training=True),
    Case(
        "deep-with-float32-softmax", lambda: deep(attention=Float32Softmax, pooled=False), ragged, output="equivariant"
    ),
    Case("sharp-softmax", lambda: Encoder([Block(Sharp) for _ in range(3)], gain=1e9), rows),
    Case("squeeze-excitation", lambda: excited(False), ragged, output="equivariant"),
    Case("bert", lambda: Bert(positions=True), sentences, {"order": "embeddings"}, training=True),
    Case(
        "bert-divided-by-padded-length",
        lambda: Bert(positions=True, padded_length=True),
        sentences,
        {"order": "embeddings", "padding": "mean"},
    ),
    Case(
        "rotary",
        lambda: Encoder([Block(), Block(RotaryAttention)], nn.Embedding(30, WIDTH), pooled=False),
        lambda: integers(30, 3, 6),
        {"order": "blocks.1.attention.rotary"},
        output="equivariant",
    ),
    Case("causal", lambda: Encoder([Block(Causal), Block()], gain=1e9), ragged, {"order": "blocks.0.attention"}),
    Case(
        "sliding-window-wider-than-the-example",
        lambda: Encoder([Block(), Block(SlidingWindow)]),
        rows,
        {"order": "blocks.1.attention"},
        shown_on=lambda: rows(32),
    ),
    Case(
        "deep-with-faint-alibi", lambda: deep(Block(FaintAlibi), 8), rows, {"order": "blocks.8.attention"}, faint=True
    ),
    Case(
        "deep-with-a-weak-mask",
        lambda: deep(Block(WeakMask), 5, Float32Softmax),
        ragged,
        {"padding": "blocks.5.attention"},
        faint=True,
    ),
    Case(
        "deep-with-router-jitter",
        lambda: deep(Block(feed=Experts), 10),
        rows,
        {"random": "blocks.10.feed.router"},
        faint=True,
    ),
    Case(
        "mlp-mixer",
        lambda: Encoder([Block(), MixerBlock()]),
        rows,
        {"order": "blocks.1.tokens"},
        mend=tie_token_weights,
    ),
    Case(
        "squeeze-over-padding",
        lambda: excited(True),
        ragged,
        {"padding": "blocks.1.squeeze"},
        output="equivariant",
    ),
]
