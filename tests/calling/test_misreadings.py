"""Inputs and outputs that invite a wrong guess. The truth of each model is plain from its one formula."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, pad, softplus

from permlab import Birkhoff, PermlabError, Sets, audit, orbit_variance, sensitivity

DRAWS = torch.Generator().manual_seed(0)
MASK = torch.arange(5) < torch.tensor([[5], [3], [4], [2]])
X, TABLE = torch.randn(4, 5, 6, generator=DRAWS), torch.randn(50, 6, generator=DRAWS)
HISTORY, CANDIDATES = (torch.randint(1, 50, (4, n), generator=DRAWS) for n in (5, 7))


@pytest.mark.parametrize("form", [lambda x: x, lambda x: (x,), lambda x: {"x": x}, Sets, torch.Tensor.numpy])
def test_a_row_for_each_element_gets_one_verdict_in_every_form(form):
    assert audit(lambda x: x.sum(-1), form(X), checks=["order"]).passed
    assert audit(lambda x: x.cumsum(1), form(X), checks=["order"]).findings
    assert audit(lambda x: x.sum(-1), form(X), checks=["order"], output="invariant").findings


@pytest.mark.parametrize("bias", [0, 0.1])
def test_a_second_set_beside_a_mask_is_reordered(bias):
    def scores(history, mask, candidates):
        user = (TABLE[history] * mask[..., None]).sum(1, keepdim=True)
        return (TABLE[candidates] * user).sum(-1) + bias * torch.arange(candidates.shape[1])

    inputs = HISTORY, MASK, CANDIDATES
    assert audit(scores, inputs, checks=["order"]).passed == (not bias)
    assert (orbit_variance(scores, inputs, axis="m", samples=5).mean > 1e-6) == bool(bias)
    for measure in partial(orbit_variance, samples=5), partial(sensitivity, example=1):
        if bias:
            with pytest.raises(PermlabError, match='pass axis="m" or axis="n"'):
                measure(scores, inputs)
        else:
            assert measure(scores, inputs).warnings == ('Only the axis n was reordered. To measure m, pass axis="m".',)
    assert orbit_variance(scores, inputs, axis="n", samples=5).mean < 1e-6


@pytest.mark.parametrize("classes", [3, 5, 8])
def test_torchs_losses_have_their_elements_last(classes):
    generator = torch.Generator().manual_seed(classes)
    inputs = torch.randn(4, classes, 5, generator=generator), (HISTORY % classes).masked_fill(~MASK, -100)
    assert audit(nn.CrossEntropyLoss(), inputs).passed
    assert orbit_variance(nn.CrossEntropyLoss(), inputs, samples=5).mean < 1e-10
    assert audit(lambda input, target: cross_entropy(input.cumsum(2), target), inputs, checks=["order"]).findings


def test_an_input_of_positions_gets_the_line_that_declares_it():
    def loss(x, target):
        return cross_entropy(x[..., 0], target, reduction="none")

    inputs = X, torch.tensor([3, 1, 2, 0])
    (finding,) = audit(loss, inputs, checks=["order"]).findings
    assert finding.remedy == 'pass axes=("b n _", permlab.Index("b", into="n"))'
    assert audit(lambda x, target: loss(x.cumsum(1), target), inputs, checks=["order"]).findings[0].remedy is None


def test_features_that_are_as_many_as_the_elements_get_the_line_that_declares_them():
    def pooled(x, context):
        return x.mean(1) + context[:, :1]

    (finding,) = audit(pooled, (X, X[:, 0, :5].clone()), checks=["order"]).findings
    assert finding.remedy == 'pass axes=("b n _", "b _")'


@pytest.mark.parametrize("measure", [audit, orbit_variance])
def test_one_set_without_a_batch_axis_is_not_shuffled_by_its_features(measure):
    def attended(bag):
        return bag[:, :1].T.softmax(1) @ bag[:, :3]

    with pytest.raises(PermlabError, match='axes="n _"'):
        measure(attended, X[0])
    assert audit(attended, X[0], axes="n _").passed


@pytest.mark.parametrize("measure", [audit, orbit_variance])
def test_a_class_token_among_the_rows_is_refused_with_a_remedy_that_works(measure):
    def encoded(x):
        return torch.cat([x.mean(1, keepdim=True), x.tanh()], 1)[..., :3]

    with pytest.raises(PermlabError, match="class token"):
        measure(encoded, X)
    assert audit(lambda x: (encoded(x)[:, 0], encoded(x)[:, 1:]), X).passed
    assert audit(lambda x: pad(x.sort(1).values, (0, 0, 1, 0)), X, checks=["order"]).passed


@pytest.mark.parametrize("is_used", [True, False])
def test_an_additive_mask_is_known_by_its_values(is_used):
    def pooled(x, attn_bias):
        return ((x.sum(-1) + is_used * attn_bias).softmax(1)[..., None] * x).sum(1)

    assert audit(pooled, (X, ~MASK * -1e4), checks=["padding"]).passed == is_used


@pytest.mark.parametrize("is_used", [True, False])
def test_float_labels_of_minus_one_are_padding(is_used):
    def pairwise_loss(y_pred, y_true):
        counted = (y_true[:, :, None] > y_true[:, None]) & ((y_true[:, None] >= 0) | (not is_used))
        return (softplus(y_pred[:, None] - y_pred[:, :, None]) * counted).sum((1, 2))

    labels = (HISTORY % 3).float().masked_fill(~MASK, -1)
    assert audit(pairwise_loss, (X[..., 0], labels), axes=("b n", "b n"), checks=["padding"]).passed == is_used


def test_the_channels_of_a_pointnet_are_not_taken_for_its_points():
    pointnet, clouds = nn.Sequential(nn.Conv1d(5, 8, 1), nn.AdaptiveMaxPool1d(1), nn.Flatten()), X
    for measure in (Birkhoff.shuffling(), lambda *given, **options: orbit_variance(*given, **options).mean):
        with pytest.raises(PermlabError, match='axes="b _ n"'):
            measure(pointnet, clouds)
        assert measure(pointnet, clouds, axes="b _ n") < 1e-6 < measure(pointnet, Sets(clouds))


def test_ordered_names_an_axis_as_the_report_has_named_it():
    def pooled(x, mask, recent):
        return (x * mask[..., None]).sum(1) + recent[:, -1]

    inputs = X, MASK, TABLE[CANDIDATES]
    assert audit(pooled, inputs, checks=["order"]).findings[0].repair.endswith('ordered="m".')
    assert audit(pooled, inputs, checks=["order"], ordered="m").passed
    assert audit(lambda x, mask, recent: x[:, 0], inputs, checks=["order"], ordered="m").findings


def test_context_ids_are_features_and_an_action_mask_is_no_padding():
    def with_context(x, mask, context):
        return (x * mask[..., None]).sum(1) + TABLE[context[:, 0]]

    def policy(x, penalty):
        return ((x * x.mean(1, keepdim=True)).sum(-1) + penalty).softmax(1)

    assert audit(with_context, (X, MASK, CANDIDATES[:, :2]), checks=["order"]).passed
    assert audit(policy, (X, ~MASK * -1e9), checks=["order", "padding"]).passed


def test_candidates_do_not_take_the_mask_of_a_history_of_their_length():
    def logits(x, mask, candidates):
        return (candidates * (x * mask[..., None]).sum(1, keepdim=True)).sum(-1)

    def masked(x, mask, candidates):
        return logits(x, mask, candidates) * mask

    inputs = X, MASK, TABLE[CANDIDATES[:, :5]]
    assert audit(logits, inputs, checks=["order", "padding"]).passed
    assert audit(masked, inputs, checks=["order", "padding"]).findings


@pytest.mark.parametrize("fill", [-1e4, -1e9, -torch.inf])
def test_masked_scores_cost_no_penalty(fill):
    def scores(x, mask):
        return x[..., 0].masked_fill(~mask, fill)

    assert Birkhoff.shuffling()(scores, (X, MASK), seed=0) == 0
    assert Birkhoff.shuffling()(lambda x, mask: scores(x.cumsum(1), mask), (X, MASK), seed=0) > 0.01


def test_a_packed_batch_may_come_back_padded_to_a_fixed_width():
    def dense(x, batch):
        return torch.stack([pad(rows, (0, 0, 0, 12 - len(rows))) for rows in x.split(batch.bincount().tolist())])

    inputs, options = (X[MASK], MASK.nonzero()[:, 0]), {"returns": "b n _", "checks": ["order"], "max_size": 12}
    assert audit(dense, inputs, **options).passed
    assert audit(lambda x, batch: dense(x, batch).cumsum(1), inputs, **options).findings
