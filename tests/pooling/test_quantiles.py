"""Sort pooling with one width, against NumPy's means and quantiles."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from permlab import PoolingAggregation, QuantilePooling, orbit_variance, wasserstein_distance
from permlab.pooling import OrderingPooling
from permlab.training.settings import Settings
from support import randn, random_batch, refused

KEY = [[1.0, 0.0, 1.0], [0.0, 1.0, -2.0]]


def by_numpy(x, count, average=True):
    columns = x.numpy() @ KEY
    if not average:
        return torch.from_numpy(np.quantile(columns, np.linspace(1, 0, count), axis=0)).flatten()
    repeated = -np.sort(-columns.repeat(count, axis=0), axis=0)  # Now each interval holds whole entries.
    return torch.from_numpy(repeated.reshape(count, len(x), -1).mean(1)).flatten()


@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize("count", [2, 5, 16])
def test_sets_of_every_size_give_their_quantiles_in_one_width(count, average):
    batch = random_batch("sets", 2, [1, 2, 5, 9], 9)
    expected = [by_numpy(x[mask], count, average) for x, mask in zip(batch.x, batch.mask, strict=True)]
    assert_close(batch.feed(QuantilePooling(KEY, count, average=average).double()), torch.stack(expected))


def test_it_is_invariant_at_ties_differentiable_and_the_whole_embedding_at_its_own_size():
    pool, x = QuantilePooling(KEY, 4).double(), randn(3, 4, 2)
    assert orbit_variance(pool, x.round()).mean == pytest.approx(0, abs=1e-24)
    assert torch.equal(pool(x), OrderingPooling(KEY).double()(x))
    assert torch.autograd.gradcheck(pool, randn(2, 7, 2).requires_grad_())
    assert not pool(x, torch.zeros(3, 4, dtype=torch.bool)).any()
    with refused("quantiles is 1"):
        QuantilePooling(KEY, 1)


def test_as_an_aggregation_it_needs_no_size():
    index = torch.tensor([0] * 40 + [2] * 3 + [3])[torch.randperm(44)]
    x = randn(44, 2)
    pooled = PoolingAggregation(QuantilePooling(KEY, 5).double())(x, index, dim_size=4)
    assert_close(pooled[[0, 2, 3]], torch.stack([by_numpy(x[index == group], 5) for group in (0, 2, 3)]))
    assert not pooled[1].any()


def test_it_sees_five_of_100_points_being_moved():
    x = torch.arange(100.0, dtype=torch.float64)[:, None]
    moved = x.clone()
    moved[1:6] += 0.4  # These lie between the first two of 16 evenly spaced ranks.
    pool, at_ranks = QuantilePooling([[1.0]]).double(), QuantilePooling([[1.0]], average=False).double()
    assert (pool(moved) - pool(x)).sum().item() == pytest.approx(5 * 0.4 * 16 / 100)
    assert torch.equal(at_ranks(moved), at_ranks(x))
    weights = torch.autograd.grad(pool(x.requires_grad_()).mean(), x)[0]
    assert_close(weights, torch.full_like(x, 1 / 100))


def test_it_depends_only_on_the_distribution_and_is_lipschitz_in_the_wasserstein_distance():
    pool, sets = QuantilePooling(KEY, 4).double(), randn(20, 2).split([1, 3, 7, 9])
    upper = 4**0.5 * np.linalg.norm(KEY, 2)
    for x in sets:
        assert_close(pool(x.repeat(3, 1)), pool(x))
        assert all((pool(x) - pool(y)).norm() <= upper * wasserstein_distance(x, y) for y in sets)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_large_set_keeps_its_precision_in_16_bits(dtype):
    pooled = QuantilePooling([[1.0]], 3).to(dtype)(torch.ones(100_000, 1, dtype=dtype))
    assert_close(pooled, torch.ones(3, dtype=dtype))


@pytest.mark.parametrize("average", [True, False])
def test_saved_weights_keep_their_way_of_reading(average):
    loaded = QuantilePooling(KEY, average=not average)
    loaded.load_state_dict(QuantilePooling(KEY, average=average).state_dict())
    assert loaded.average is average
    loaded.load_state_dict({}, strict=False)
    assert loaded.average is average


@pytest.mark.parametrize("average", [True, False])
def test_the_model_sort_reads_every_element_of_a_large_set(average):
    options = {} if average else {"average": False}
    network, x = Settings.of("max", "sort", n=100, **options).build_model().network, torch.randn(1, 100, 1)
    (gradient,) = torch.autograd.grad(network(x.requires_grad_()).sum(), x)
    assert bool(gradient.all()) is average


@pytest.mark.parametrize("average", [False, True])
def test_sets_without_rows_give_zeros(average):
    pool = QuantilePooling([[1.0, 2.0]], 3, average=average)
    assert torch.equal(pool(torch.zeros(2, 0, 1)), torch.zeros(2, 6))
    assert pool(torch.zeros(0, 4, 1)).shape == (0, 6)


def test_a_module_that_was_pickled_without_the_choice_reads_ranks():
    pool = QuantilePooling([[1.0]], 2)
    del pool.average  # This is the state that torch.load restores from version 0.1.0.
    assert pool(torch.tensor([[1.0], [7.0], [2.0], [4.0]])).tolist() == [7, 1]
