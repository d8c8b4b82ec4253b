"""The audit runs unusual models in the precision that they really use, and leaves all that they hold as it was."""

from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from permlab import PermlabError, audit

X = torch.randn(3, 7, 4, generator=torch.Generator().manual_seed(0))


class Summed(nn.Module):
    def __init__(self, faulty, layer=None):
        super().__init__()
        self.faulty, self.layer = faulty, layer or nn.Linear(4, 4)

    def forward(self, x):
        return self.layer(x.cumsum(1) if self.faulty else x).tanh().sum(1)


def kinds(report):
    assert report.conclusive
    return [finding.kind for finding in report.findings]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("inside", ["float32", "float64"])
def test_a_function_is_judged_in_the_precision_that_it_uses(inside, seed):
    x = np.random.default_rng(seed).normal(size=(4, 50, 3))
    report = audit(lambda x: np.tanh(x.astype(inside)).sum(1).astype("float64"), x, max_calls=100, seed=seed)
    assert report.passed and report.precision == inside
    faint = audit(lambda x: x.astype(inside).mean(1) + 1e-4 * x[:, 0], x, max_calls=100, seed=seed)
    assert kinds(faint) == ["order"]


def test_a_cached_table_keeps_the_type_that_its_code_asks_for():
    wide, usual = (
        cache(lambda n, dtype=dtype: torch.arange(n, dtype=dtype).sin()) for dtype in (torch.float64, torch.float32)
    )
    assert audit(lambda x: x.sum(1) * (wide(x.shape[1]).sum() + usual(x.shape[1]).sum()).to(x.dtype), X).passed
    assert wide.cache_info().currsize > 1 and wide(8).equal(torch.arange(8, dtype=torch.float64).sin())
    assert usual(8).dtype == torch.float32


@pytest.mark.parametrize("faulty", [False, True])
def test_an_exported_module_is_audited(faulty):
    exported = torch.export.export(Summed(faulty).eval(), (X,)).module()
    assert kinds(audit(exported, X, max_calls=60)) == ["order"] * faulty


@pytest.mark.parametrize("faulty", [False, True])
@pytest.mark.filterwarnings("ignore")
def test_a_layer_of_e3nn_is_audited(faulty):
    from e3nn import o3

    assert kinds(audit(Summed(faulty, o3.Linear("1x0e+1x1o", "2x0e+1x1o")), X, max_calls=60)) == ["order"] * faulty


def test_the_meta_device_is_refused_only_where_the_model_needs_its_values():
    model = Summed(False)
    model.register_buffer("unused", torch.empty(3, device="meta"))
    assert audit(model, X, max_calls=60).passed
    with pytest.raises(PermlabError, match="load its weights"):
        audit(model.to("meta"), X)


@pytest.mark.filterwarnings("ignore")
def test_a_cache_among_the_arguments_is_left_empty():
    from transformers import DynamicCache, LlamaConfig, LlamaModel

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model, empty = LlamaModel(LlamaConfig(vocab_size=9, **sizes)), DynamicCache()
    inputs = {"input_ids": torch.arange(8).view(2, 4), "past_key_values": empty}
    assert audit(model, inputs, ordered=True, max_calls=40).passed and empty.get_seq_length() == 0
