"""Sort pooling at fixed quantiles, against NumPy's quantiles."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from permlab import PoolingAggregation, QuantilePooling, orbit_variance
from permlab.pooling import OrderingPooling
from support import randn, random_batch, refused

KEY = [[1.0, 0.0, 1.0], [0.0, 1.0, -2.0]]


def by_numpy(x, count):
    return torch.from_numpy(np.quantile(x.numpy() @ KEY, np.linspace(1, 0, count), axis=0)).flatten()


@pytest.mark.parametrize("count", [2, 5, 16])
def test_sets_of_every_size_give_their_quantiles_in_one_width(count):
    batch = random_batch("sets", 2, [1, 2, 5, 9], 9)
    expected = [by_numpy(x[mask], count) for x, mask in zip(batch.x, batch.mask, strict=True)]
    assert_close(batch.feed(QuantilePooling(KEY, count).double()), torch.stack(expected))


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
