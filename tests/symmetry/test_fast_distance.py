"""Guessed prices make the assignment quicker, and never change its optimum."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from permlab import orbit_distance
from permlab.symmetry import distance
from support import randn

PAIRS, N = 16, 50
CASES = {
    "independent": lambda x: (x, randn(*x.shape)),
    "equal": lambda x: (x, x.flip(1)),
    "all one point": lambda x: (0 * x, 0 * x + 1),
    "on a grid": lambda x: (x.round(), randn(*x.shape).round()),
    "nearly equal, in tight clusters": lambda x: (x.round() + 1e-10 * x, x.round().flip(1) + 1e-10 * randn(*x.shape)),
    "an outlier": lambda x: (x, randn(*x.shape).index_fill(1, torch.tensor(0), 1e3)),
    "tiny": lambda x: (1e-15 * x, 1e-15 * randn(*x.shape)),
}


def exact(x, y):
    cost = ((x.double().numpy()[:, None] - y.double().numpy()) ** 2).sum(-1)
    return np.sqrt(cost[linear_sum_assignment(cost)].sum())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-13)])
@pytest.mark.parametrize("case", CASES)
def test_the_distance_is_that_of_the_plain_solver(case, dtype, tolerance, monkeypatch):
    prices, guessed = distance._prices, []
    monkeypatch.setattr(distance, "_prices", lambda cost: guessed.append(cost) or prices(cost))
    x, y = (points.to(dtype) for points in CASES[case](randn(PAIRS, N, 2)))
    np.testing.assert_allclose(orbit_distance(x, y), list(map(exact, x, y)), rtol=tolerance)
    assert guessed


def test_the_prices_send_more_rows_to_a_column_of_their_own():
    cost = torch.cdist(randn(PAIRS, N, 2), randn(PAIRS, N, 2)).square()

    def unwanted(costs):
        return sum(N - len(choices.unique()) for choices in costs.argmin(2))

    assert unwanted(cost - distance._prices(cost)) < 0.7 * unwanted(cost)
