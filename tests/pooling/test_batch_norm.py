"""A batch norm inside a pooling must see the whole batch in training."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import JanossyPooling, janossy, separate_janossy
from support import refused

X = torch.randn(4, 8, 2, generator=torch.Generator().manual_seed(0))
MASK = torch.arange(8) < torch.tensor([[2], [2], [3], [3]])


class NormedSum(nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x.flatten(1, -2).sum(1))


@pytest.mark.parametrize(
    "pool",
    [
        lambda f: janossy(f, X, MASK),
        lambda f: janossy(lambda x: f(x), X),
        lambda f: separate_janossy(f, X.view(4, 4, 2, 2)),
    ],
    ids=["two sizes", "many orders", "matrices"],
)
def test_a_batch_norm_that_sees_a_part_of_the_batch_is_refused_until_it_is_frozen(pool):
    with refused("batch norm.*LayerNorm"):
        pool(NormedSum(2))
    assert pool(NormedSum(2).eval()).shape == (4, 2)


def test_an_exported_pooling_with_a_mask_is_refused_too():
    with refused("padding would reach the statistics"):
        torch.export.export(JanossyPooling(NormedSum(2), samples=1), (X, MASK), strict=False)


@pytest.mark.parametrize(("mask", "k"), [(None, None), (MASK, 3)])
def test_a_batch_norm_that_sees_the_whole_batch_trains(mask, k):
    sums = (X if mask is None else X * mask[..., None]).sum(1)
    expected = (sums - sums.mean(0)) / sums.std(0, correction=0)
    assert_close(janossy(NormedSum(2), X, mask, k=k, samples=2), expected, atol=1e-3, rtol=0)
