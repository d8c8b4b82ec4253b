"""Modules in which the values in the padding reach every layer, and modules that need no mask."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from permlab import Sets, load_run, train
from support import refused

pytestmark = pytest.mark.usefixtures("few_points")


class Mixing(nn.Module):
    """`formula` takes True at the padding."""

    def __init__(self, stem, pooling):
        super().__init__()
        self.stem, self.pooling = stem, pooling
        self.conv, self.lstm = nn.Conv1d(3, 8, 3, padding=1), nn.LSTM(3, 4, batch_first=True, bidirectional=True)
        self.attention, self.head = nn.MultiheadAttention(8, 2, batch_first=True), nn.Linear(8, 1)

    def formula(self, x, padding):
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.stem != "no-grad"):
            h = self.lstm(x)[0] if self.stem == "lstm" else self.conv(x.mT).mT.relu()
        if self.pooling == "softmax":  # With the wrong mask, this is still finite and still reads the elements.
            return self.head((h.sum(2).masked_fill(padding, -1e9).softmax(1)[..., None] * h).sum(1))
        if self.pooling == "first":
            return self.head((h + self.attention(h, h, h, key_padding_mask=padding)[0])[:, 0])
        if self.pooling == "max":
            return self.head(h.masked_fill(padding[..., None], -1e4).amax(1))
        return self.head(h.masked_fill(padding[..., None], 0).sum(1) / (~padding).sum(1, keepdim=True).clamp(min=1))


class PaddingCalledMask(Mixing):
    def forward(self, x, mask=None):
        return self.formula(x, mask)


class RealCalledPadding(Mixing):
    def forward(self, x, padding_mask):
        return self.formula(x, ~padding_mask)


class Additive(Mixing):
    def forward(self, x, mask):
        h = self.lstm(x)[0]
        return self.head(((h.sum(2) + mask).softmax(1)[..., None] * h).sum(1))


def check_padding(module):
    real = torch.arange(7) < torch.randint(2, 8, (40, 1))
    sets = Sets(torch.randn(40, 7, 3), real).zeroed()
    run = train((sets, sets.x[..., 0].sum(1)), module, steps=2)
    assert_close(run.predict(sets), run.module.formula(sets.x, ~real)[:, 0])


@pytest.mark.parametrize("kind", [PaddingCalledMask, RealCalledPadding])
@pytest.mark.parametrize("parts", ["conv mean", "conv max", "conv first", "lstm softmax", "no-grad mean"])
def test_a_mask_that_acts_only_after_the_elements_are_mixed_is_found_against_its_name(kind, parts):
    check_padding(kind(*parts.split()))


def test_an_additive_mask_after_mixing_is_found():
    check_padding(Additive("lstm", "softmax"))


def test_a_frozen_stem_and_a_head_that_starts_at_zero_do_not_hide_the_mask():
    module = PaddingCalledMask("lstm", "softmax")
    module.lstm.requires_grad_(False)
    nn.init.zeros_(module.head.weight)
    check_padding(module)


class Bag(nn.Module):
    def __init__(self, padding_idx=0, reduce=torch.sum):
        super().__init__()
        self.embedding, self.head, self.reduce = nn.Embedding(20, 8, padding_idx), nn.Linear(8, 1), reduce
        nn.init.zeros_(self.embedding.weight[0])

    def forward(self, x):
        return self.head(self.reduce(self.embedding(x), 1))


def sentences():
    tokens = [torch.randint(1, 20, (int(size),)) for size in torch.randint(3, 9, (40,))]
    return tokens, torch.stack([each.float().mean() for each in tokens])


def test_a_module_that_ignores_zero_padding_needs_no_mask(tmp_path):
    tokens, targets = sentences()
    run = train((tokens, targets), Bag(), steps=5, learning_rate=0.1)
    alone = torch.cat([run.module(each[None])[0] for each in tokens])
    run.save(tmp_path / "run")
    assert_close(load_run(tmp_path / "run", module=Bag()).predict(tokens), alone)
    padded = pad_sequence(tokens, batch_first=True, padding_value=-1)
    assert_close(run.model(padded.abs(), padded > 0), alone)  # The padding is not zero here.


@pytest.mark.parametrize("options", [{"padding_idx": None}, {"reduce": torch.mean}, {"reduce": torch.amax}])
def test_a_module_that_reads_zero_padding_or_could_learn_to_is_refused(options):
    with refused("takes no mask"):
        train(sentences(), Bag(**options), steps=2)
