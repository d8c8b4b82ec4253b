"""The Wasserstein distance, against an assignment between repeated points and against a linear program."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from permlab import orbit_distance, wasserstein_distance
from support import brute_wasserstein, randn, refused


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (1, 4), (3, 2), (4, 6), (5, 5), (7, 11)])
@pytest.mark.parametrize("ties", [False, True])
def test_it_is_the_best_assignment_between_repeated_points(n, m, d, ties):
    x, y = (each.round() if ties else each for each in randn(n + m, d).split([n, m]))
    assert wasserstein_distance(x, y).item() == pytest.approx(brute_wasserstein(x, y), rel=1e-12)


def test_it_solves_the_linear_program_and_is_differentiable():
    x, y = (each.requires_grad_() for each in randn(9, 2).split([4, 5]))
    sums = np.vstack([np.kron(np.eye(4), np.ones(5)), np.kron(np.ones(4), np.eye(5))])
    best = linprog(torch.cdist(x, y).square().flatten().tolist(), A_eq=sums, b_eq=[1 / 4] * 4 + [1 / 5] * 5)
    assert wasserstein_distance(x, y).item() == pytest.approx(best.fun**0.5)
    assert torch.autograd.gradcheck(wasserstein_distance, (x, y))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_it_ignores_size_and_keeps_small_differences_at_every_scale(scale):
    x = scale * randn(7, 2)
    assert wasserstein_distance(x, x.repeat(3, 1)) == 0
    shifted = x.repeat(3, 1) + 1e-9 * scale
    assert wasserstein_distance(x, shifted).item() / scale == pytest.approx(2**0.5 * 1e-9, rel=1e-5, abs=0)
    assert wasserstein_distance(x, -x) == orbit_distance(x, -x) / 7**0.5


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.ones(3), r"x\[..., None\]"),
        (torch.ones(0, 2), "not empty"),
        (torch.ones(3, 5), "shape"),
        (torch.full((3, 2), torch.nan), "NaN"),
        (torch.ones(10_001, 2), "limit of 10,000"),
    ],
)
def test_bad_input_is_named(x, message):
    with refused(message):
        wasserstein_distance(x, torch.ones(4, 2))


@pytest.mark.parametrize("scale", [1e-6, 1e-9, 1e-100])
def test_a_distant_common_point_does_not_hide_the_best_plan_for_the_others(scale):
    x, y = randn(14, 2).split(7)
    first, second = (torch.cat([scale * each, torch.ones(1, 2)]) for each in (x, y))
    expected = brute_wasserstein(x, y) * (7 / 8) ** 0.5
    assert wasserstein_distance(first, second.repeat(2, 1)).item() / scale == pytest.approx(expected, rel=1e-12)
