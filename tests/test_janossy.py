import itertools

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import janossy
from support import orders, randn, random_batch, refused


@pytest.fixture
def reader():
    lstm = nn.LSTM(2, 3, batch_first=True).double()
    return lambda x: lstm(x)[0][:, -1]


@pytest.mark.parametrize("k", [None, 1, 2])
def test_it_is_the_mean_over_orders_of_the_real_elements(reader, k):
    batch = random_batch("sets", 2, [2, 4, 3, 2], 5)
    for result, x, mask in zip(janossy(reader, batch.x, batch.mask, k=k), batch.x, batch.mask, strict=True):
        tuples = [torch.stack(chosen) for chosen in itertools.permutations(x[mask], k)]
        assert_close(result, reader(torch.stack(tuples)).mean(0))


def test_it_makes_an_lstm_invariant(reader):
    orbit = randn(4, 2)[torch.tensor(orders(4))]
    assert janossy(reader, orbit).std(0).max() < 1e-12
    assert reader(orbit).std(0).max() > 1e-3


def test_sampling_approaches_the_exact_mean(reader):
    x = randn(3, 5, 2)
    few, many = ((janossy(reader, x, samples=count) - janossy(reader, x)).abs().max() for count in (4, 4000))
    assert many < 0.01 < few


def test_too_many_orders_are_refused_with_the_remedy(reader):
    with refused("samples=1000"):
        janossy(reader, randn(1, 30, 2))
