import itertools
import math

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from permlab import design_key, full_spark, lipschitz, random_key, sample_ratios, universality
from permlab.sorting.bounds import proven_lower_bound
from permlab.sorting.search.padding import padded
from support import brute_ratio, fan, randn, refused

I1 = [[1, 0, 1], [0, 1, 1]]

# key, n, σ₁, the best pair known, the Birkhoff bound or the exact value
KNOWN = [
    (I1, 2, 1.7321, 0.618034, 0.618034),
    (I1, 3, 1.7321, 0, 0),
    (fan(3), 2, 1.2247, 0.707107, 0.707107),
    (fan(4), 3, 1.4142, 0.563932, 0),
    (fan(4), 4, 1.4142, 0, 0),
    (fan(5), 3, 1.5811, 0.763995, 0.437016),
    (fan(5), 5, 1.5811, 0, 0),
    (fan(8), 4, 2.0000, 0.855601, 0.390181),
    (fan(12), 5, 2.4495, 1.032704, 0.319723),
]


def awkward_key(kind, d, columns):
    key = randn(d, columns)
    if kind == "skewed":
        key = torch.logspace(0, -2, d).double()[:, None] * key
    elif kind == "zero column":
        key[:, 1] = 0
    elif kind == "parallel columns":
        key[:, 1] = -2 * key[:, 0]
    elif kind == "low rank":
        key[-1] = 0.3 * key[0]
    return key


KINDS = ["plain", "skewed", "zero column", "parallel columns", "low rank"]


@pytest.mark.parametrize(("key", "n", "upper", "best", "proven"), KNOWN)
@pytest.mark.sampled(every=5)
def test_the_known_constants(key, n, upper, best, proven):
    result = lipschitz(key, n, proof_nodes=0)
    assert result.upper == pytest.approx(upper, abs=1e-4)
    assert result.lower_witnessed <= max(1.01 * best, 1e-6)
    assert result.collides == (best == 0)
    assert proven - 1e-6 <= result.lower_proven <= result.lower_witnessed
    assert brute_ratio(*result.witness, key) == pytest.approx(result.lower_witnessed, abs=1e-12)


def test_random_pairs_miss_a_collision():
    sampled = sample_ratios(I1, 3)
    assert 0.2 < sampled.least < 0.7
    assert sampled.ratios.max() <= math.sqrt(3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "columns"), [(2, 4), (3, 7)])
def test_two_points_meet_the_phase_retrieval_constant(kind, d, columns):
    key = awkward_key(kind, d, columns).numpy()

    def least(chosen):
        return np.linalg.eigvalsh(key[:, chosen] @ key[:, chosen].T)[0]

    splits = map(np.array, itertools.product([False, True], repeat=columns))
    exact = math.sqrt(max(0, min(least(split) + least(~split) for split in splits)))
    result = lipschitz(key, 2)
    assert (result.lower_proven, result.lower_witnessed) == pytest.approx((exact, exact), abs=2e-7)
    assert result.proof.startswith("exact")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d", "columns"), [(1, 3, 4), (4, 1, 3), (3, 2, 7), (4, 2, 4), (3, 3, 10), (5, 3, 6)])
def test_proven_witnessed_and_upper_are_in_order_and_the_witness_is_real(kind, n, d, columns):
    key = awkward_key(kind, d, columns)
    result = lipschitz(key, n, starts=32, steps=40, proof_nodes=50)
    assert 0 <= result.lower_proven <= result.lower_witnessed <= result.upper
    assert result.upper == pytest.approx(np.linalg.norm(key.numpy(), 2))
    assert result.witness[0].shape == (n, d)
    assert brute_ratio(*result.witness, key) == pytest.approx(result.lower_witnessed, abs=1e-10)


@pytest.mark.parametrize(("n", "d", "columns"), [(3, 2, 4), (5, 2, 4), (5, 2, 5), (3, 3, 5), (3, 3, 6), (4, 3, 6)])
def test_the_search_collides_exactly_where_the_key_is_not_universal(n, d, columns):
    key = (20 * randn(d, columns)).round()
    assert lipschitz(key, n, starts=32, steps=40, proof_nodes=0).collides == (not universality(key, n).universal)


@pytest.mark.parametrize(("kind", "n", "d", "columns"), [("skewed", 4, 2, 6), ("parallel columns", 3, 3, 8)])
@pytest.mark.slow
def test_a_much_longer_search_does_no_better(kind, n, d, columns):
    key = awkward_key(kind, d, columns)
    usual, longer = lipschitz(key, n, proof_nodes=0), lipschitz(key, n, starts=1024, steps=150, seed=1, proof_nodes=0)
    assert usual.lower_witnessed <= 1.01 * longer.lower_witnessed


def test_the_upper_constant_is_reached_by_a_translation():
    key, x = randn(3, 5), randn(4, 3)
    assert brute_ratio(x, x + torch.linalg.svd(key).U[:, 0], key) == pytest.approx(lipschitz(key, 1).upper)


def test_the_birkhoff_bound_is_positive_from_its_threshold_on():
    for n, d in [(3, 2), (4, 2), (3, 3), (8, 2)]:
        threshold = (d - 1) * ((n + 1) ** 2 // 4)
        assert proven_lower_bound(random_key(d, threshold + 1), n)[0] > 0
        assert proven_lower_bound(random_key(d, threshold), n)[0] == 0


def test_the_best_bound_is_at_least_balans_where_his_applies():
    key = random_key(2, 7)  # 1 + (d − 1)·n! columns for n = 3
    balans = min(np.linalg.svd(key[:, pair].numpy())[1][-1] for pair in itertools.combinations(range(7), 2))
    assert proven_lower_bound(key, 3)[0] >= balans * (1 - 1e-9)


def test_progress_is_reported_and_changes_nothing():
    steps = []
    watched = lipschitz(fan(5), 4, starts=16, steps=30, proof_nodes=200, progress=steps.append)
    assert [step.done for step in steps] == sorted(step.done for step in steps)
    assert (len(steps) > 5, steps[-1].done) == (True, 1)
    assert watched.lower_witnessed == lipschitz(fan(5), 4, starts=16, steps=30, proof_nodes=0).lower_witnessed
    assert all(brute_ratio(*step.pair, fan(5)) == pytest.approx(step.ratio, rel=1e-3) for step in steps)


def ratio_by_assignment(x, y, key):
    x, y, key = x.numpy(), y.numpy(), key.numpy()
    costs = cdist(x, y, "sqeuclidean")
    return np.linalg.norm(np.sort(x @ key, 0) - np.sort(y @ key, 0)) / np.sqrt(
        costs[linear_sum_assignment(costs)].sum()
    )


def test_a_thousand_points_in_64_dimensions_get_sigma_and_a_real_collision():
    key = random_key(64, 256)
    result = lipschitz(key, 1000)
    assert result.upper == pytest.approx(np.linalg.norm(key.numpy(), 2))
    assert (result.witness[0].shape, result.collides, result.lower_proven) == ((1000, 64), True, 0)
    assert ratio_by_assignment(*result.witness, key) == pytest.approx(result.lower_witnessed, abs=1e-13)


@pytest.mark.parametrize(("d", "columns", "n"), [(40, 400, 300), (256, 2048, 100), (2, 2048, 14)])
@pytest.mark.slow
def test_a_large_witness_that_is_no_collision_gives_its_ratio(d, columns, n):
    key = random_key(d, columns)
    result = lipschitz(key, n, starts=4, steps=4)
    assert result.lower_proven <= result.lower_witnessed == pytest.approx(ratio_by_assignment(*result.witness, key))
    assert not result.collides
    assert (result.lower_proven > 0) == (d == 2)


@pytest.mark.slow
def test_the_largest_size_is_answered():
    key = random_key(256, 2048)
    result = lipschitz(key, 10_000)
    x, y = result.witness
    differs = (x != y).any(1)
    assert (x.shape, int(differs.sum())) == ((10_000, 256), 256)
    assert ratio_by_assignment(x[differs], y[differs], key) < 1e-12


@pytest.mark.parametrize(("d", "columns", "sizes"), [(50, 400, (1, 2, 3, 4, 5)), (2, 14, (2, 3, 5, 6, 7, 11, 13, 40))])
@pytest.mark.sampled(every=2)
def test_the_witness_never_rises_with_n_even_in_a_short_search(d, columns, sizes):
    key = randn(d, columns)
    ratios = [lipschitz(key, n, starts=3, steps=2, proof_nodes=0).lower_witnessed for n in sizes]
    assert all(later <= earlier * (1 + 1e-12) for earlier, later in itertools.pairwise(ratios))
    assert ratios[-1] < ratios[0]


def test_common_points_are_distinct_and_change_neither_distance():
    for key in (randn(3, 40), awkward_key("zero column", 3, 5)):
        pair = randn(2, 3, 3)
        x, y = padded(pair, 30, key)
        assert len(x.unique(dim=0)) == 30
        assert ratio_by_assignment(x, y, key) == pytest.approx(brute_ratio(*pair, key), rel=1e-9)


def test_full_spark():
    assert full_spark(fan(9))
    assert full_spark(random_key(3, 12))
    assert not any(full_spark(awkward_key(kind, 3, 6)) for kind in KINDS[2:])
    assert not full_spark([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0]])  # no two are parallel, but three lie in a plane


@pytest.mark.slow
def test_the_designer_beats_its_start_and_the_fan_that_collides():
    design = design_key(4, 2, 4, rounds=4)
    assert lipschitz(fan(4), 4).collides
    assert design.constants.distortion < min(12, design.start_constants.distortion / 1.5)
    assert design.constants.distortion <= design.distortion_proven < 2 * design.constants.distortion
    assert lipschitz(design.key, 4, seed=5).distortion == pytest.approx(design.constants.distortion, rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lipschitz([[1, math.nan]], 2), "NaN"),
        (lambda: lipschitz(I1, 0), "from 1 to 10,000"),
        (lambda: lipschitz(I1, 10**6), "from 1 to 10,000"),
        (lambda: lipschitz(torch.ones(100, 2049), 9), "use a smaller key"),
        (lambda: lipschitz(I1, 3, proof_nodes=-1), "proof_nodes is -1"),
        (lambda: full_spark(random_key(20, 60)), "too many subsets"),
        (lambda: design_key(4, 2, 3), "pass more than 3 columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with refused(message):
        call()
