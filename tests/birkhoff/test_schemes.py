import math

import pytest
import torch
from scipy.stats import chisquare
from torch.testing import assert_close

from permlab import center_step, decompose, soft_permutations
from permlab.birkhoff.schemes import SCHEMES
from support import ragged_mask, refused

SAMPLED = ["sinkhorn", "stick-breaking"]


def assert_doubly_stochastic(matrices):
    assert matrices.min() >= -1e-12
    for axis in (-1, -2):
        assert_close(matrices.sum(axis), torch.ones_like(matrices[..., 0]), atol=1e-9, rtol=0)


def distances(matrices):
    return (matrices - torch.eye(matrices.shape[-1])).square().sum((-1, -2)).sqrt()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("epsilon", [1e-3, 0.3, 1.0])
@pytest.mark.parametrize("temperature", [0.01, 1, 50])
def test_every_scheme_is_doubly_stochastic_at_the_stated_distance(scheme, epsilon, temperature):
    mask = ragged_mask([1, 2, 2, 2, 3, 5, 7] * 20, 7)
    steps = soft_permutations(mask, epsilon, scheme, temperature=temperature)
    assert_doubly_stochastic(steps)
    assert_close(distances(steps), epsilon * (mask.sum(1) > 1).double())
    assert (steps.diagonal(dim1=1, dim2=2)[~mask] == 1).all()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_longest_step_stays_inside_and_a_longer_one_is_refused(scheme):
    mask, reach = torch.ones(300, 4), 2 if scheme in ("segment", "permutation") else math.sqrt(3)
    assert_doubly_stochastic(soft_permutations(mask, reach, scheme, temperature=0.1))
    with refused(f"pass an ε above 0 and at most {reach:.6g}"):
        soft_permutations(mask, reach + 0.01, scheme)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_example_gets_its_own_matrix_and_a_seed_repeats_them(scheme):
    steps = soft_permutations(torch.ones(50, 6), 0.5, scheme, seed=0)
    assert torch.equal(steps, soft_permutations(torch.ones(50, 6), 0.5, scheme, seed=0))
    if scheme == "center":
        assert_close(steps, center_step(6, 0.5).expand_as(steps))
    else:
        assert len(steps.unique(dim=0)) > 10


def test_a_segment_of_length_two_is_a_uniformly_drawn_swap():
    swaps, counts = soft_permutations(torch.ones(3000, 4), 2).unique(dim=0, return_counts=True)
    assert set(swaps.flatten().tolist()) == {0, 1}
    assert swaps.diagonal(dim1=1, dim2=2).sum(1).tolist() == [2] * 6
    assert chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("scheme", SAMPLED)
def test_temperature_moves_targets_from_the_vertices_inward(scheme):
    cold, hot = (soft_permutations(torch.ones(200, 5), None, scheme, temperature=t) for t in (0.01, 20))
    assert cold.amax(-1).mean() > 0.9
    assert hot.amax(-1).mean() < 0.6


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("n", [1, 2, 3, 6, 12])
def test_the_decomposition_rebuilds_its_matrix_within_the_bound(scheme, n):
    for matrix in soft_permutations(torch.ones(5, n), None, scheme):
        parts = decompose(matrix)
        rebuilt = sum(
            weight * torch.eye(n).double()[order] for weight, order in zip(parts.weights, parts.orders, strict=True)
        )
        assert_close(rebuilt, matrix, atol=1e-9, rtol=0)
        assert_close(parts.matrix(), rebuilt)
        assert (parts.weights > 0).all()
        assert (parts.orders.sort(1).values == torch.arange(n)).all()
        assert len(parts) <= (n - 1) ** 2 + 1


def test_the_bound_is_reached_so_fewer_do_not_always_do():
    assert len(decompose(soft_permutations(torch.ones(1, 4), None, "sinkhorn")[0])) == 10


def test_float32_matrices_decompose_within_the_bound():
    for matrix in soft_permutations(torch.ones(30, 5), 0.4, "sinkhorn", dtype=torch.float32):
        parts = decompose(matrix)
        assert len(parts) <= 17
        assert_close(parts.matrix().float(), matrix)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [([[1, 0], [1, 0]], "column . sums to"), ([[2, -1], [-1, 2]], "negative"), ([[0.5, 0.5]], r"\(n, n\) matrix")],
)
def test_other_matrices_are_refused(matrix, message):
    with refused(message):
        decompose(matrix)
