"""Training mode, intended randomness, caps on calls and sizes, and what a finding says of its place."""

import inspect

import pytest
import torch
from torch import nn

from audited import Net
from permlab import Lengths, Sets, assert_invariant, audit
from permlab.auditing.gallery import GALLERY

MASK = torch.arange(6) < torch.tensor([[6], [2], [4]])


def found(report):
    return [(finding.kind, finding.layer) for finding in report.findings]


def padded_sets():
    return Sets(torch.randn(3, 6, 3) * MASK[..., None], MASK)


def test_a_fault_in_training_is_a_warning_unless_training_is_judged():
    exhibit = GALLERY["Batch norm in training"]
    model, sets = exhibit.build()
    state = {name: value.clone() for name, value in model.state_dict().items()}
    unjudged = audit(model, sets, checks="padding")
    assert unjudged.passed and "would fail in training" in unjudged.warnings[0]
    judged = audit(model, sets, checks="padding", training=True)
    assert found(judged) == [("padding", "pool.norm")]
    assert judged.findings[0].witness.replay(model) == pytest.approx(judged.findings[0].size)
    assert not audit(*exhibit.build(mended=True), checks="padding").warnings
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.slow
def test_dropout_batch_statistics_and_other_noise_are_intended_in_training():
    def forward(self, x, mask):
        h = self.layer(self.lift(x), src_key_padding_mask=~mask)
        h = h + 0.3 * torch.randn_like(h) * self.training
        return self.norm((h * mask[..., None]).sum(1))

    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.5, batch_first=True)
    model = Net(forward, lift=nn.Linear(3, 4), layer=layer, norm=nn.BatchNorm1d(4))
    assert audit(model, padded_sets(), training=True).passed


@pytest.mark.parametrize("slope", [0.0, 0.5])
@pytest.mark.sampled(every=2)
def test_noise_that_belongs_to_positions_is_told_from_a_fault(slope):
    def from_a_random_start(x):
        start = x[torch.arange(len(x)), torch.randint(x.shape[1], (len(x),))]
        return (x - start[:, None]).norm(dim=2).mean(1) + slope * x[:, 0, 0]

    x = torch.randn(2, 6, 3)
    assert found(audit(from_a_random_start, x)) == [("random", "")]
    assert found(audit(from_a_random_start, x, checks=("order", "batch"), max_size=12)) == [("order", "")] * bool(slope)


@pytest.mark.parametrize("max_calls", [1, 7, 30, 100])
def test_the_model_never_sees_more_than_the_caps(max_calls):
    widths = []
    model = lambda x, mask: widths.append(x.shape[1]) or (x * mask[..., None]).sum(1)  # noqa: E731
    report = audit(model, padded_sets(), max_calls=max_calls, max_size=4)
    assert report.calls == len(widths) <= max_calls and max(widths) == 4
    assert not report.findings
    assert report.passed or max_calls < 100
    assert max_calls > 7 or (not report.passed and f"max_calls={max_calls} was reached" in report.verdict)


@pytest.mark.parametrize("name", GALLERY)
@pytest.mark.sampled(every=5)
def test_a_hundred_calls_find_each_fault_of_the_gallery_and_its_layer(name):
    exhibit = GALLERY[name]
    assert found(audit(*exhibit.build(), max_calls=100, **exhibit.arguments)) == found(exhibit.audit())
    assert audit(*exhibit.build(mended=True), max_calls=100, **exhibit.arguments).passed


@pytest.mark.slow
def test_a_costly_model_gets_a_short_audit_without_being_asked():
    wide = nn.Linear(3000, 3000)
    report = audit(lambda x: wide(x).mean(1), torch.randn(4, 56, 3000))
    assert report.passed and report.calls <= 110


def test_ctrl_c_gives_a_partial_report_and_the_model_back():
    def forward(self, x, mask):
        if next(counter) == 60:
            raise KeyboardInterrupt
        return self.lift(x).sum(1) + 0 * mask.sum()

    model, counter = Net(forward, lift=nn.Linear(3, 2)).train(), iter(range(1000))
    report = audit(model, padded_sets())
    assert report.verdict == "inconclusive, since the audit was interrupted"
    assert {each.probe: each.summary for each in report.coverage}["padding"] == "not run: the audit was interrupted"
    assert (model.training, model.lift.weight.dtype) == (True, torch.float32)
    counter = iter(range(1000))
    with pytest.raises(KeyboardInterrupt):
        assert_invariant(model, padded_sets())


def test_progress_rises_to_one():
    shares = []
    audit(lambda x: x.sum(1), torch.randn(2, 3), progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1


def test_a_pass_states_the_rounding_in_the_models_own_precision():
    layer = nn.Linear(8, 8).bfloat16()
    report = audit(lambda x: sum(layer(x).unbind(1)), torch.randn(2, 30, 8).bfloat16(), max_calls=100)
    assert report.passed and 1e-4 < report.own_rounding < 0.1 and report.rounding < 1e-12
    assert "own bfloat16" in str(report)


class Encoder(nn.Module):
    def encode(self, x):
        weights = x.tanh()
        return weights.cumsum(1)


def test_a_module_called_through_a_method_is_named_with_the_line_at_fault():
    model = Net(lambda s, x: s.encoder.encode(s.lift(x)).mean(1), lift=nn.Linear(3, 3), encoder=Encoder())
    (finding,) = audit(model, torch.randn(2, 4, 3)).findings
    assert (finding.layer, finding.file) == ("encoder", __file__)
    assert finding.line == inspect.getsourcelines(Encoder.encode)[1] + 2
    assert "cumsum in: return weights.cumsum(1)" in str(finding.rows)
    assert (
        "Encoder's own encode" in audit(Encoder().encode, torch.randn(2, 4, 3), output="equivariant").findings[0].where
    )


def test_a_layer_that_builds_a_wrong_mask_is_named():
    model = Net(
        lambda s, x, lengths: s.pool(x, s.mask(x, lengths)),
        mask=Net(lambda s, x, lengths: torch.arange(x.shape[1]) < x.shape[1] - lengths[:, None] // 4),
        pool=Net(lambda s, x, mask: (x * mask[..., None]).sum(1)),
    )
    x = torch.randn(3, 6, 3)
    assert ("padding", "mask") in found(
        audit(model, (x, MASK.sum(1)), axes=("b t _", Lengths("b", of="t")), ordered="t")
    )
