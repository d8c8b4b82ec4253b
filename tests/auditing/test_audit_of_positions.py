"""Outputs that hold the positions of elements, and offsets that say where each set starts."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

import permlab
from permlab import Index, PermlabError, Sets

ORDER = ["order", "batch", "padding"]
X = torch.randn(4, 6, 3, generator=torch.Generator().manual_seed(0))
MASK = torch.arange(6) < torch.tensor([[6], [4], [5], [3]])
TILT = torch.linspace(0, 1, 1200)


def score(x):
    return (x + torch.tensor([0.3, 1.1, 2.6])).sin().sum(-1)


def tilted(x):
    return score(x) + 200 * TILT[: x.shape[1]].to(x.dtype)


POINTERS = {
    "argmax": lambda x, score: score(x).argmax(1),
    "argsort": lambda x, score: score(x).argsort(1),
    "topk": lambda x, score: score(x).topk(2, 1).indices,
    "max": lambda x, score: tuple(score(x).max(1)),
}


@pytest.mark.parametrize("name", POINTERS)
def test_positions_must_follow_their_elements(name):
    right, wrong = (lambda x, each=each: POINTERS[name](x, each) for each in (score, tilted))
    assert permlab.audit(right, X, checks=ORDER).passed
    assert permlab.orbit_variance(right, X).mean < 1e-10
    assert permlab.audit(wrong, X, checks=ORDER).verdict == "1 finding (order)"
    assert permlab.orbit_variance(wrong, X).mean > 0.01


def test_of_equal_elements_any_may_be_chosen_but_not_of_tied_ones():
    assert permlab.audit(lambda x: score(x).argmax(1), X).passed
    assert permlab.audit(lambda x: x[..., 0].argmax(1), X).verdict == "1 finding (ties)"


def test_positions_from_numpy_and_lists_of_neighbours():
    assert permlab.audit(lambda x: np.sin(x).sum(2).argmax(1), X.numpy(), checks=ORDER).passed
    report = permlab.audit(lambda x: torch.cdist(x, x).topk(2, largest=False).indices, (X,), checks=ORDER)
    assert report.passed and 'Index("b n _", into="n")' in report.reading


@pytest.mark.parametrize("pick", [torch.argmax, torch.argsort])
def test_a_position_in_the_padding_is_a_fault(pick):
    def right(x, mask):
        return pick(score(x).masked_fill(~mask, -torch.inf), dim=1)

    assert permlab.audit(right, Sets(X, MASK), checks=ORDER).passed
    assert permlab.audit(lambda x, mask: pick(score(x), dim=1), Sets(X, MASK), checks=ORDER).findings


@pytest.mark.parametrize("seed", range(12))
def test_a_class_that_depends_on_order_is_no_position(seed):
    generator = torch.Generator().manual_seed(seed)
    x, weights = torch.randn(1 + seed % 3, 5, 3, generator=generator), torch.randn(3, 2 + seed % 4, generator=generator)
    report = permlab.audit(lambda x: (x[:, 0] @ weights).argmax(1), x, checks=["order"])
    assert report.findings and 'returns="b"' in report.reading


@pytest.mark.parametrize("method", ["canonical", "janossy"])
@pytest.mark.parametrize("name", ["argmax", "argsort", "topk"])
def test_a_repair_keeps_the_positions_that_were_right(name, method):
    def model(x):
        return POINTERS[name](x, score)

    x = X[:2, :4]
    repaired = permlab.repair(model, x, method, checks=["order"], max_size=4).model
    assert repaired(x.flip(1)).equal(model(x.flip(1)))


def test_a_repaired_pointer_chooses_one_element_in_every_order():
    repaired = permlab.repair(lambda x: tilted(x).argmax(1), X, checks=["order"]).model
    chosen, after_a_flip = (each[range(4), repaired(each)] for each in (X, X.flip(1)))
    assert chosen.equal(after_a_flip)


@pytest.mark.parametrize("from_each_example", [False, True])
def test_positions_in_a_packed_batch_may_count_the_earlier_examples(from_each_example):
    def best(x, batch):
        is_own = batch == batch.unique()[:, None]
        return score(x).where(is_own, -torch.inf).argmax(1) - from_each_example * is_own.long().argmax(1)

    inputs = X[0], torch.tensor([0, 0, 0, 1, 1, 1])
    result = permlab.repair(best, inputs, checks=ORDER)
    assert result.before.passed and result.model(*inputs).equal(best(*inputs))


def test_padding_that_is_ranked_among_the_elements_is_a_fault():
    report = permlab.audit(lambda x, mask: (score(x) * mask).argsort(1), (X, MASK), checks=ORDER)
    assert report.verdict == "1 finding (padding)"


@pytest.mark.parametrize("measure", [permlab.Birkhoff.shuffling(), permlab.landscape])
def test_what_needs_scores_refuses_positions(measure):
    with pytest.raises(PermlabError, match="return the scores"):
        measure(lambda x: score(x).argmax(1), X[:1])


def test_a_declared_index_is_read_in_the_same_way():
    assert permlab.audit(lambda x: score(x).argmax(1), X, returns=Index("b", into="n")).passed


TOKENS = torch.tensor([3, 9, 1, 20, 7, 44, 13, 2, 31])


@pytest.mark.parametrize("offsets", [[0, 4, 6], [0, 4, 6, 9], [0, 4, 4, 6], [0, 2, 4, 6, 9]])
def test_an_embedding_bag_is_a_batch_of_sets(offsets):
    torch.manual_seed(0)
    bag, inputs = nn.EmbeddingBag(50, 4, include_last_offset=offsets == [0, 4, 6, 9]), (TOKENS, torch.tensor(offsets))
    report = permlab.audit(bag, inputs)
    assert report.passed and "batch" in report.scope.partition("Not tested")[0]
    assert permlab.orbit_variance(bag, inputs, samples=5).mean < 1e-10
    assert permlab.Birkhoff.shuffling()(bag, inputs) < 1e-5


def test_the_first_token_of_each_bag_depends_on_order():
    report = permlab.audit(lambda ids, offsets: ids[offsets].double(), (TOKENS, torch.tensor([0, 4, 6])))
    assert report.verdict == "1 finding (order)"


def test_sets_that_are_cut_at_the_wrong_offsets_leak():
    def sums(x, ptr, extra=0):
        return torch.stack([x[start : end + extra].sum(0) for start, end in pairwise(ptr)])

    inputs = X.flatten(0, 1)[:9], torch.tensor([0, 4, 6, 9])
    assert permlab.audit(sums, inputs).passed
    assert "batch" in permlab.audit(lambda x, ptr: sums(x, ptr, 1), inputs).verdict


def test_offsets_beside_other_axes_are_refused_without_a_wrong_offer():
    bag = nn.EmbeddingBag(50, 3)
    with pytest.raises(PermlabError, match="where each set starts") as refusal:
        permlab.audit(
            lambda ids, offsets, dense: bag(ids, offsets) + dense, (TOKENS, torch.tensor([0, 4, 6]), X[0, :3])
        )
    assert "axes=" not in str(refusal.value)
