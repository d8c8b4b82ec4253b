"""Janossy pooling and the repairs take what the audit takes, and give back the types of the function's owner."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Data

from audited import Net
from permlab import Sets, equivariant_janossy, group_average, janossy, repair, separate_janossy
from support import orders, randn, refused

SIZES = [3, 1, 2]
MASK = torch.arange(3) < torch.tensor(SIZES)[:, None]


def sets_of(x):
    return [each[:size] for each, size in zip(x, SIZES, strict=True)]


def running_sums(x):
    """The mean over all orders of a running sum: an element itself, and half of the others."""
    return (x + x.sum(axis=0)) / 2


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
def test_a_function_of_another_library_gets_and_returns_its_own_arrays(library):
    xp = pytest.importorskip(library)
    x, seen = xp.asarray(randn(2, 3, 2).float().numpy()), set()

    def first(x):
        seen.add(type(x))
        return x[:, 0]

    shifts = [lambda x, shift=shift: xp.roll(x.copy(), shift, axis=1) for shift in range(3)]
    results = [
        (janossy(first, x), x.mean(1)),
        (janossy(lambda x: {"first": first(x)}, x)["first"], x.mean(1)),
        (janossy(first, (x,)), x.mean(1)),
        (repair(first, x, "janossy", max_calls=20).model(x), x.mean(1)),
        (repair(first, (x,), "janossy", max_calls=20).model(x), x.mean(1)),
        (group_average(first, x, shifts), x.mean(1)),
        (separate_janossy(lambda x: first(x)[:, 0], x), x.mean((1, 2))),
        (equivariant_janossy(lambda x: xp.cumsum(x, axis=1), x)[0], running_sums(x[0])),
    ]
    assert seen == {type(x)}
    for result, expected in results:
        assert type(result) is type(x)
        np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("f", [lambda x: x.select(1, 0), lambda x: x[:, :1].max(1)[0], Net(lambda s, x: x[:, 0])])
def test_a_function_for_torch_still_gets_tensors_from_a_numpy_input(f):
    x = randn(2, 3, 2)
    assert_close(janossy(f, x.numpy()), x.mean(1))


def test_a_numpy_function_does_not_drop_a_gradient_in_silence():
    with pytest.raises(RuntimeError, match="requires grad"):
        janossy(lambda x: np.asarray(x)[:, 0], randn(1, 3, 2).requires_grad_())


def test_several_arguments_are_pooled_with_gradients_and_without_a_trace_of_the_trials():
    class Weighted(nn.Module):
        def forward(self, x, weights, mask):
            self.calls += 1
            return self.scale * (x * weights[..., None])[:, 0]

    model, x, weights = Weighted(), randn(3, 3, 2), randn(3, 3)
    model.calls, model.scale = 0, nn.Parameter(torch.ones((), dtype=torch.float64))
    pooled = janossy(model, {"x": x, "weights": weights, "mask": MASK})
    expected = torch.stack([each.mean(0) for each in sets_of(x * weights[..., None])])
    assert_close(pooled, expected)
    assert_close(torch.autograd.grad(pooled.sum(), model.scale)[0], expected.sum())
    assert model.calls == 6 + 1 + 2 and model.training
    with refused("leave them out"):
        janossy(model, (x, weights, MASK), k=2)


def test_two_sets_get_independent_samples():
    x = torch.tensor([[[1.0], [-1.0]]])
    options = {"axes": ("b n _", "b m _"), "samples": 200, "seed": 0}
    assert janossy(lambda a, b: a[:, 0] * b[:, 0], (x, x), **options).abs() < 0.3  # One order for both gives 1.


def test_a_list_of_sets_comes_back_as_a_list():
    sets = sets_of(randn(3, 3, 2))
    mended = repair(lambda sets: [x.cumsum(0) for x in sets], sets, "janossy", max_calls=30, max_size=3)
    for pooled in (mended.model(sets), equivariant_janossy(mended.model.model, sets)):
        assert isinstance(pooled, list)
        assert_close(pooled, [running_sums(x) for x in sets])


def test_a_table_comes_back_with_its_labels():
    frame = pd.DataFrame({"a": [1.0, 4.0, 2.0], "b": [0.0, 1.0, 8.0]}, index=["x", "y", "z"])
    pd.testing.assert_frame_equal(equivariant_janossy(lambda frame: frame.cumsum(), frame), running_sums(frame))
    mended = repair(lambda frame: frame["a"].cumsum(), frame, "janossy", max_calls=30, max_size=3)
    assert not mended.before.passed
    pd.testing.assert_series_equal(mended.model(frame[::-1]), running_sums(frame[::-1])["a"])
    mean = janossy(lambda frame: float(frame["a"].iloc[0]), frame)
    assert isinstance(mean, float) and mean == pytest.approx(7 / 3)


def test_a_repair_tells_the_model_its_padding_in_its_own_form():
    class Last(nn.Module):
        def forward(self, x, lengths):
            return x[torch.arange(len(x)), lengths - 1]

    x = randn(3, 3, 2)
    means = torch.stack([each.mean(0) for each in sets_of(x)])
    mended = repair(Last(), Sets(x, MASK), "janossy", max_calls=30)
    assert_close(copy.deepcopy(mended.model)(x, lengths=MASK.sum(1)), means)


def test_a_repair_lines_up_both_axes_of_pairs():
    x = randn(1, 3, 2)
    pairs = lambda x: (x @ x.mT).tril()  # noqa: E731
    mended = repair(pairs, x, "janossy", output="equivariant", max_calls=30, max_size=3)
    back = [pairs(x[:, order])[0][np.argsort(order)][:, np.argsort(order)] for order in orders(3)]
    assert_close(mended.model(x)[0], torch.stack(back).mean(0))


def test_a_repair_keeps_nan_in_the_padding_from_the_model():
    x = randn(3, 3, 2).masked_fill(~MASK[..., None], torch.nan)
    mended = repair(lambda x, mask: x[:, -1], Sets(x, MASK), "janossy", max_calls=30)
    assert_close(mended.model(x, MASK), torch.stack([each.mean(0) for each in sets_of(x)]))


def test_rows_for_the_elements_of_a_table_or_a_tuple_go_back_to_their_elements():
    table = pd.DataFrame({"a": [1.0, 5.0, 3.0]})
    assert janossy(lambda each: each.a.cumsum(), table).tolist() == pytest.approx([5, 7, 6])
    x = randn(3, 3, 2) * MASK[..., None]
    found = janossy(lambda x, mask: x.cumsum(1), (x, MASK))
    assert_close(found, ((x + x.sum(1, keepdim=True)) / 2).where(MASK[..., None], x.cumsum(1)))
    graph = Data(x=x[0], edge_index=torch.tensor([[0], [1]]))
    assert_close(janossy(lambda data: data.x.cumsum(0), graph), (x[0] + x[0].sum(0)) / 2)
    assert_close(janossy(lambda x: x, x), x.mean(1, keepdim=True).expand_as(x))


def test_tokens_are_reordered_only_if_they_are_called_a_set():
    def first(input_ids, attention_mask):
        return input_ids[:, :1].float()

    tokens = {"input_ids": torch.tensor([[2, 4, 9], [7, 0, 0], [1, 3, 0]]), "attention_mask": MASK.long()}
    with refused("ordered=False"):
        janossy(first, tokens)
    assert janossy(first, tokens, ordered=False)[:, 0].tolist() == pytest.approx([5, 7, 2])
    as_sequence, as_set = repair(first, tokens), repair(first, tokens, ordered=False)
    assert as_sequence.after.passed and as_sequence.model(**tokens)[:, 0].tolist() == [2, 7, 1]
    assert as_set.after.passed and not as_set.before.passed


@pytest.mark.parametrize("form", ["lengths", "key_padding_mask"])
def test_a_function_that_requires_the_padding_is_told_that_there_is_none(form):
    last = {
        "lengths": lambda x, lengths: x[torch.arange(len(x)), lengths - 1],
        "key_padding_mask": lambda x, key_padding_mask: x[torch.arange(len(x)), (~key_padding_mask).sum(1) - 1],
    }[form]
    x = randn(3, 3, 2)
    assert_close(janossy(last, Sets(x, MASK)), torch.stack([each.mean(0) for each in sets_of(x)]))
    assert_close(janossy(last, x), x.mean(1))
