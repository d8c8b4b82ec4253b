"""`Sets` with a mask reach a model in the form that it takes."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import Sets, audit
from permlab.calling import Subject

X = torch.randn(4, 6, 3, generator=torch.Generator().manual_seed(0))
REAL = torch.arange(6) < torch.tensor([[6], [3], [4], [2]])
SETS = Sets(X, REAL)


def total(x, real):
    return x.masked_fill(~real[..., None], 0).sum(1)


def with_each_form(f):
    return {
        "plain": lambda x, mask: f(x, mask),
        "padding": lambda x, padding_mask: f(x, ~padding_mask),
        "second": lambda x, src_mask=None, src_key_padding_mask=None: f(x, ~src_key_padding_mask),
        "misnamed": lambda x, padding_mask: f(x, padding_mask),
        "lengths": lambda x, lengths: f(x, torch.arange(x.shape[1]) < lengths[:, None]),
        "keyword": lambda x, scale=1, *, mask: f(x, mask),
    }


@pytest.mark.parametrize("form", with_each_form(total))
def test_each_form_of_padding_is_given_and_audited(form):
    model, ordered = (with_each_form(f)[form] for f in (total, lambda x, real: total(x.cumsum(1), real)))
    assert_close(Subject(model, SETS).call(SETS), (X * REAL[..., None]).sum(1))
    report = audit(model, SETS, max_calls=150)
    assert report.passed and not report.warnings
    assert "order" in [finding.kind for finding in audit(ordered, SETS, max_calls=60).findings]


def test_a_bare_encoder_layer_passes_and_a_misused_mask_does_not():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(3, 1, 8, batch_first=True)
    assert audit(layer, SETS, output="equivariant", max_calls=150).passed
    assert not audit(lambda x, mask: total(x, ~mask), SETS, max_calls=60).passed


@pytest.mark.parametrize(("form", "trials"), [("plain", 0), ("lengths", 0), ("padding", 5)])
def test_only_the_first_call_costs_trials(form, trials):
    calls = []
    subject = Subject(with_each_form(lambda x, real: calls.append(1) or total(x, real))[form], SETS)
    subject.call(SETS), subject.call(SETS)
    assert len(calls) == trials + 2


@pytest.mark.parametrize("max_calls", [1, 3, 20])
def test_the_trials_count_toward_max_calls(max_calls):
    calls = []
    model = with_each_form(lambda x, real: calls.append(1) or total(x, real))["misnamed"]
    report = audit(model, SETS, max_calls=max_calls)
    assert report.calls == len(calls) <= max_calls
    assert not report.findings
