"""The rules of the single symmetries, and the manual's example of a new one."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import permlab
from permlab import audit
from permlab.auditing.symmetry import SYMMETRIES

LEFT = torch.arange(7) >= torch.tensor([[0], [4], [2]])


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def kinds(report):
    return [finding.kind for finding in report.findings]


def test_the_manuals_new_symmetry_finds_its_fault_and_passes_the_repair():
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
    definition, use = re.findall(r"```python\n(.*?)```", page.partition("## A symmetry")[2], re.DOTALL)[:2]
    names = {"torch": torch, "nn": nn, "permlab": permlab}
    try:
        exec(definition + use, names)
        (finding,), network = names["report"].findings, names["network"]
        assert (finding.kind, finding.where, finding.witness.n) == ("scale", "2 (Linear)", 1)
        assert finding.witness.description == "multiply a set of 1 element by 2" and "bias=False" in finding.repair
        with torch.no_grad():
            by_hand = network(finding.witness.after) - 2 * network(finding.witness.before)
            assert torch.allclose(by_hand.flatten(), -network[2].bias, atol=1e-6)
        network[2].bias = None
        options = {"output": "equivariant", "checks": ["random", "scale"]}
        assert "Tested: randomness, scale." in audit(network, torch.randn(4, 5, 3), **options).scope
        assert "scale" not in [each.probe for each in audit(network, torch.randn(4, 5, 3)).coverage]
    finally:
        SYMMETRIES.pop("scale", None)


@pytest.mark.parametrize("whole", [False, True])
def test_ties_are_made_in_the_second_argument_too(whole):
    def first_of_the_best(labels, scores):
        return labels[np.argmax(scores)]

    def mean_of_the_best(labels, scores):
        return labels[scores == scores.max()].mean()

    rng = np.random.default_rng(0)
    inputs = rng.normal(size=12), rng.permutation(12) if whole else rng.normal(size=12)
    options = {"axes": ("n", "n"), "returns": ""}
    assert kinds(audit(first_of_the_best, inputs, **options)) == ["ties"]
    assert audit(mean_of_the_best, inputs, **options).passed


@pytest.mark.parametrize("d", [2, 3, 6])
def test_equal_distances_are_tried_where_the_features_may_be_points(d):
    def nearest(weights, points, keeps_all):
        distances = (points[:, :, None, :3] - points[:, None, :, :3]).square().sum(-1)
        least = distances.topk(min(3, points.shape[1]), largest=False)
        chosen = torch.zeros_like(distances).scatter(2, least.indices, 1)
        near = distances <= 1.0001 * least.values[..., -1:] if keeps_all else chosen
        return (near * weights[:, None] * distances).sum((1, 2))

    inputs, axes = (torch.randn(2, 7), torch.randn(2, 7, d)), ("b n", "b n _")
    assert kinds(audit(lambda w, points: nearest(w, points, False), inputs, axes=axes)) == ["ties"]
    assert audit(lambda w, points: nearest(w, points, True), inputs, axes=axes).passed


class Tokens(nn.Module):
    """Embeddings of tokens and of positions, which are counted in one of several ways."""

    def __init__(self, counted):
        super().__init__()
        self.counted, self.tokens, self.positions = counted, nn.Embedding(20, 6), nn.Embedding(400, 6)

    def forward(self, input_ids, attention_mask, position_ids=None, labels=None):
        real = {"from the mask": attention_mask, "by the token": input_ids != 0}.get(self.counted)
        places = torch.arange(input_ids.shape[1]) if real is None else real.cumsum(1)
        if position_ids is not None and self.counted == "unless given":
            places = position_ids
        scores = self.tokens(input_ids) + self.positions(places)
        if labels is None:
            return scores
        return functional.cross_entropy(scores[:, :-1].mT, labels[:, 1:], reduction="sum"), scores


def tokens():
    return {"input_ids": torch.randint(1, 20, LEFT.shape) * LEFT, "attention_mask": LEFT.long()}


def test_labels_that_the_loss_ignores_are_never_changed():
    batch = tokens()
    batch["labels"] = torch.randint(6, LEFT.shape).masked_fill(LEFT.cumsum(1) <= 2, -100)
    assert audit(Tokens("from the mask"), batch, ordered=True, training=True).passed
    # Without a prompt, the last padded position is scored on the first real token. That is a fault.
    batch["labels"] = torch.randint(6, LEFT.shape).masked_fill(~LEFT, -100)
    (finding,) = audit(Tokens("from the mask"), batch, ordered=True, training=True).findings
    assert finding.kind == "padding" and all("labels" in text for _, text in finding.witness.listing())


def test_a_model_that_finds_the_padding_by_its_token_gets_only_a_warning():
    with pytest.warns(UserWarning, match="Other tokens than the padding token"):
        assert permlab.assert_invariant(Tokens("by the token"), tokens(), ordered=True).passed
    assert not audit(Tokens("from the mask"), tokens(), ordered=True).warnings


@pytest.mark.parametrize(("counted", "remedy"), [("unless given", "pass position_ids"), ("always", "pad on the right")])
def test_only_a_remedy_that_works_is_confirmed(counted, remedy):
    (finding,) = audit(Tokens(counted), tokens(), ordered=True).findings
    assert finding.remedy == remedy and finding.repair.startswith("Confirmed")
    assert ("position_ids" in finding.repair) == (counted == "unless given")


def test_batch_first_is_advised_only_for_a_layer_that_it_mends():
    layer, x = nn.MultiheadAttention(4, 1), torch.randn(3, 5, 4)
    (finding,) = audit(lambda x: layer(x, x, x)[0].sum(1), x).findings
    assert finding.remedy == "batch_first=True" and not layer.batch_first

    def across_the_batch(x):
        return functional.scaled_dot_product_attention(*[x.transpose(0, 1)] * 3).sum(0)

    (finding,) = audit(across_the_batch, x).findings
    assert finding.remedy is None and finding.repair.startswith("Possible") and "batch_first" not in finding.repair


@pytest.mark.parametrize(("tensor", "feature"), [(0, 9), (1, 0), (5, 9)])
def test_a_witness_prints_what_differs(tensor, feature):
    inputs = [torch.ones(2, 12, 10) for _ in range(6)]
    inputs[tensor][..., feature] = torch.randn(2, 12)
    model = lambda *tensors: tensors[tensor][:, 10:, feature].sum(1)  # noqa: E731
    (finding,) = audit(model, tuple(inputs), axes=("b n _",) * 6, checks="random order").findings
    (_, before), (_, after) = finding.witness.listing()
    assert before != after


def test_a_pass_says_in_its_first_line_what_was_not_tested():
    first_line = str(audit(lambda x: x.sum(1), torch.randn(2, 8, 3))).splitlines()[0]
    tested, untested = first_line.split("Not tested")
    assert all(word in tested for word in ("passed", "order", "ties", "batch")) and "padding" not in tested
    assert all(word in untested for word in ("padding", "training mode", "other symmetries"))
    text = str(audit(torch.tanh, torch.randn(2, 8, 3), output="equivariant"))
    assert "equivariance to the order of the elements" in text and "rotation" not in text


def test_a_real_effect_below_the_tolerance_is_not_called_rounding():
    x = 1 + torch.rand(2, 5, 3)
    report = audit(lambda x: x.mean(1) + 0.01 * x[:, 0], x, tolerance=0.05)
    assert report.passed and 1e-3 < report.tolerated < 0.05 and report.rounding < 1e-6
    assert "within the tolerance" in str(report).splitlines()[0]
    assert not audit(lambda x: x.mean(1), x, tolerance=0.05).tolerated


def test_the_layer_that_builds_a_leaking_mask_is_blamed():
    class Causal(nn.Module):
        def forward(self, mask):
            return torch.ones(mask.shape[1], mask.shape[1], dtype=torch.bool).tril()

    causal = Causal()
    model = lambda x, mask: functional.scaled_dot_product_attention(x, x, x, causal(mask))  # noqa: E731
    (finding,) = audit(model, (torch.randn(3, 7, 4), LEFT), ordered=True).findings
    assert finding.kind == "padding" and "Causal" in finding.where


@pytest.mark.parametrize("max_calls", [20, 60])
def test_a_short_audit_finds_a_leak_into_later_documents(max_calls):
    inputs = torch.randn(13, 2, 3), torch.tensor([0, 4, 10, 13])
    assert kinds(audit(lambda x, cu_seqlens: x.cumsum(0), inputs, ordered=True, max_calls=max_calls)) == ["batch"]


def test_a_witness_has_the_types_that_the_owner_gave():
    (finding,) = audit(lambda x: np.cumsum(x, axis=1).sum(1), np.random.default_rng(0).normal(size=(2, 4))).findings
    assert (
        isinstance(finding.witness.before, np.ndarray) and finding.witness.replay(lambda x: np.sum(x, axis=1)) < 1e-12
    )


@pytest.mark.parametrize("faulty", [False, True])
def test_an_output_of_unknown_size_does_not_hide_a_fault_in_the_others(faulty):
    def model(x, mask):
        return (x * mask).sum(1) / (x.shape[1] if faulty else mask.sum(1)), torch.ones_like(x)

    inputs = torch.randn(2, 8), torch.arange(8) < torch.tensor([[8], [4]])
    report = audit(model, inputs, ordered=True, returns=("b", "b _"))
    assert kinds(report) == ["padding"] * faulty and (faulty or "output[1]" in report.warnings[0])


@pytest.mark.parametrize("faulty", [False, True])
def test_the_labels_of_a_decoder_are_a_padded_sequence(faulty):
    def model(input_ids, attention_mask, labels):
        real = labels != -100
        return (input_ids * attention_mask).sum(1) + (labels * real).sum(1) / (real | faulty).sum(1)

    batch = tokens() | {"labels": torch.tensor([[3, 1, 4, 1], [5, 9, 2, -100], [6, 5, 3, 5]])}
    assert kinds(audit(model, batch)) == ["padding"] * faulty


@pytest.mark.parametrize("max_calls", range(10, 70, 10))
def test_running_out_of_calls_before_a_check_is_no_pass(max_calls):
    assert not audit(lambda x, mask: x.tanh().mean(1), (torch.randn(3, 7, 5), LEFT), max_calls=max_calls).passed


def test_other_axes_are_confirmed_only_if_the_output_is_then_invariant():
    x = torch.randn(3, 6, 4)
    assert audit(lambda x: x[:, 0], x).findings[0].remedy is None
    assert audit(lambda x: x.sum(2)[:, :2], x).findings[0].remedy is not None


def test_a_probe_that_another_fault_has_ended_gives_no_pass():
    def first_of_the_best(x):
        return x.take_along_dim(x[..., :1].argmax(1, keepdim=True), 1)[:, 0]

    x = torch.randn(3, 6, 4)
    hidden = audit(lambda x: first_of_the_best(x) + x[:, 0], x, checks="random ties")
    assert not hidden.conclusive and "ended the ties probe" in hidden.verdict
    assert audit(lambda x: x.sum(1), x, checks="random ties").passed
    # Ties in the data do not end the test of the order, which goes on without them.
    x[..., 0] = 1
    report = audit(first_of_the_best, x, checks="random order")
    assert report.passed and sum("'ties'" in warning for warning in report.warnings) == 1


def test_any_true_value_asks_for_the_progress_bar():
    assert audit(lambda x: x.sum(1), torch.randn(2, 3), checks="order", progress=np.True_).passed
