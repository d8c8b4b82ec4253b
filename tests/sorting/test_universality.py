import itertools
import json
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.linalg import null_space
from scipy.optimize import linprog

from permlab import (
    admissibility,
    decode,
    full_spark,
    lipschitz,
    orbit_distance,
    random_key,
    sort_embedding,
    universality,
)
from permlab._core import bundled
from permlab.experiments.universal_keys import always_universal_from, key_of, least_columns
from permlab.sorting.products import never_universal_up_to
from support import brute_distance, brute_embedding, brute_ratio, fan, orders, randn, refused

PLANE = [(1, 0), (0, 1), (1, 1), (37, 101), (-53, 211), (307, -89)]
AXES = [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
I1 = [[1, 0, 1], [0, 1, 1]]
LARGEST_N = [
    (PLANE[:2], 1),
    (PLANE[:3], 2),
    ([*PLANE[:3], (1, -1)], 3),
    (PLANE[:4], 4),
    (PLANE[:5], 5),
    ([*AXES, (1, 1, 1)], 1),
    ([*AXES, (1, 2, 4), (3, -1, 2), (-2, 5, 1)], 3),
    ([*AXES, (1, 1, 1), (1, 2, 3), (2, -1, 1)], 2),
]


def assert_collides_exactly(result, columns):
    x, y = result.exact_collision
    assert len(x) == len(y) == result.n
    assert sorted(x) != sorted(y)
    for column in columns:
        projections = [sorted(sum(Fraction(a) * b for a, b in zip(column, p, strict=True)) for p in s) for s in (x, y)]
        assert projections[0] == projections[1]


@pytest.mark.parametrize(("columns", "largest"), LARGEST_N)
def test_the_largest_n_for_which_a_key_is_universal(columns, largest):
    key = np.array(columns).T
    assert universality(key, largest).universal is True
    for n in (largest + 1, largest + 2):
        result = universality(key, n)
        assert (result.universal, result.cleared) == (False, largest)
        assert_collides_exactly(result, columns)
        assert brute_ratio(*result.collision, key) == 0


@pytest.mark.parametrize(
    ("key", "n", "is_found"),
    [
        ([[0.3, 0.3, 0.7], [0.9, 0.9 + 1e-13, 0.1]], 3, False),
        ([[0.3, 0.3, 0.7], [0.9, 0.9 + 1e-13, 0.1]], 4, True),
        ([[0.2, 0.3, 0.7, 0.3], [-0.6, 0.9, 0.1, 0.9 + 1e-13]], 6, True),
        ([[1, 3, 0], [0, 1e-13, 1]], 3, True),  # These floats hold the smallest collision exactly.
        ([[0.3, 0.5, 0.7], [0.9, 0.2, 0.1]], 3, True),
    ],
)
def test_sets_that_rounding_has_separated_are_not_called_a_collision(key, n, is_found):
    result = universality(key, n)
    assert_collides_exactly(result, list(zip(*key, strict=True)))
    assert (result.collision is not None) == ("float64" not in result.verdict) == is_found
    assert not is_found or brute_ratio(*result.collision, key) < 1e-14


def brute_universal(key, n):
    """Balan's own test: for every tuple of permutations, do all solutions have Y equal to one reordering of X?"""
    d, columns = key.shape
    matrices = [np.eye(n)[order] for order in orders(n)]
    for chosen in itertools.product(matrices, repeat=columns - 1):
        blocks = zip([np.eye(n), *chosen], key.T, strict=True)
        solutions = null_space(np.vstack([np.kron(np.hstack([np.eye(n), -p]), a) for p, a in blocks]))
        if brute_distance(*(solutions @ np.cos(np.arange(solutions.shape[1]) ** 2 + 1.0)).reshape(2, n, d)) > 1e-7:
            return False
    return True


@pytest.mark.parametrize(("n", "d", "columns"), [(2, 2, 3), (3, 2, 4), (2, 3, 5), (3, 3, 5), (2, 3, 6)])
def test_brute_force_agrees_on_small_keys(n, d, columns):
    keys = [torch.randint(-reach, reach + 1, (d, columns)).numpy() for reach in (1, 2, 5) * 5]
    verdicts = [universality(key, n).universal for key in keys]
    assert verdicts == [brute_universal(key, n) for key in keys]
    assert False in verdicts
    assert True in verdicts or (n, d) == (3, 3)


@pytest.mark.slow
def test_brute_force_agrees_where_the_search_and_no_theorem_gives_the_answer():
    key = np.array(PLANE[:4]).T
    assert brute_universal(key, 4) is universality(key, 4).universal is True


@pytest.mark.parametrize(("n", "d"), [(6, 2), (3, 3)])
def test_the_default_budget_decides_keys_of_up_to_six_columns(n, d):
    keys = [torch.randint(-reach, reach + 1, (d, columns)) for columns in range(1, 7) for reach in (1, 3, 10**12)]
    for key in [*keys, (2**60 * random_key(d, 6) * torch.logspace(0, 30, 6)).round()]:
        result = universality(key, n)
        assert result.universal is not None
        assert result.nodes < 100_000
        if not result.universal:
            assert_collides_exactly(result, key.T.tolist())


@pytest.mark.parametrize(
    ("key", "n"), [(fan(4), 4), (fan(5), 5), (torch.tensor(fan(4)), 4), ([[1, 0, 0.1, 0.3], [0, 1, 0.3, 0.9]], 3)]
)
def test_a_key_that_is_universal_only_through_rounding_says_so(key, n):
    result = universality(key, n)
    assert (result.universal, result.only_by_rounding) == (True, True)
    assert "only through rounding" in result.verdict
    assert brute_ratio(*result.near_collision, key) < 1e-5


@pytest.mark.parametrize("key", [fan(4), [[1, 0, 1, 0.5], [0, 1e-12, 1e-12, -0.7e-12]]])
def test_a_soundly_universal_key_does_not(key):
    result = universality(key, 3)
    assert (result.universal, result.only_by_rounding) == (True, False)


def typed(key, digits):
    return [[float(f"{entry:.{digits}f}") for entry in row] for row in np.array(key)]


@pytest.mark.parametrize(
    ("key", "n"),
    [
        (typed(fan(5), 6), 5),
        (typed(fan(5), 3), 5),
        ([[10**6, 0, 10**6, 10**6], [0, 10**6, 10**6, -(10**6) - 1]], 4),  # whole numbers
        ([[1, 0, 1, 1e-9], [0, 1, 1, -1e-9]], 3),  # only a tiny column sees the collision of [I 1]
    ],
)
@pytest.mark.sampled(every=2)
def test_a_key_that_is_universal_only_just_says_so(key, n):
    result = universality(key, n)
    assert (result.universal, result.only_just, result.only_by_rounding) == (True, True, False)
    assert "only just" in result.verdict
    assert brute_ratio(*result.weak_pair.witness, key) == pytest.approx(result.weak_pair.ratio, rel=1e-4)
    assert result.weak_pair.ratio < 1e-3 * np.linalg.norm(np.array(key, float), 2)


def test_the_weak_pair_of_a_skewed_key_is_as_bad_as_the_worst_pair():
    key = [[1, 0, 1, 1000], [0, 1, 1, 1]]
    result = universality(key, 3)
    assert brute_ratio(*result.weak_pair.witness, key) == pytest.approx(lipschitz(key, 3).lower_witnessed, rel=0.01)
    assert "the ratio 0.0012, witnessed, while the largest ratio is σ₁ = 1000" in result.verdict


def test_a_key_with_room_to_spare_does_not_even_if_one_column_is_long():
    assert universality(np.array(PLANE[:4]).T, 3).verdict == "Universal for n = 3, proven in exact arithmetic."


def test_a_product_decides_what_the_search_cannot():
    result = universality(np.array(PLANE).T, 40, budget=20_000)
    assert (result.universal, result.cleared, result.collision_size) == (False, 6, 12)
    assert "size 12 collide exactly. Smaller ones may too" in result.verdict
    assert_collides_exactly(result, PLANE)
    assert "Smaller" not in universality(np.array(PLANE[:5]).T, 40).verdict


@pytest.mark.slow
def test_the_least_numbers_of_columns():
    rows = {(row["d"], row["n"]): row for row in least_columns()}
    assert [rows[2, n]["least D"] for n in range(2, 10)] == ["3", "4", "4", "5", "6", "6", "6", "6 to 10"]
    assert [rows[3, n]["least D"] for n in range(2, 6)] == ["5", "6", "7", "7 to 11"]
    assert [rows[5, n]["least D"] for n in range(2, 4)] == ["9", "10"]
    assert (rows[2, 8]["enough"], rows[3, 4]["enough"]) == ("6, proved by a recorded search", "7, proved")


def test_the_common_points_of_a_collision_are_distinct():
    x, y = universality(I1, 7).exact_collision
    assert len(set(map(tuple, x + y))) == 3 + 3 + 4


def test_past_its_budget_it_says_how_far_it_got():
    result = universality(np.array(PLANE).T, 11, budget=20_000)
    assert (result.universal, result.collision, result.cleared, result.nodes) == (None, None, 6, 20_000)
    assert "Undecided" in result.verdict
    assert universality(torch.randint(-99, 99, (8, 200)), 64, budget=20_000).universal is None


@pytest.mark.parametrize("d", [2, 3, 4])
def test_no_key_of_the_axes_and_one_vector_is_universal_for_three_points(d):
    for b in [*randn(5, d, 1), torch.zeros(d, 1).double()]:
        key = torch.cat([torch.eye(d), b], 1)
        assert_collides_exactly(universality(key, 3), key.T.tolist())
    assert universality([[1, 0, 3], [0, 1, -7]], 2).universal


def test_the_recorded_map_is_true_and_lies_within_the_bounds():
    for d, cells in json.loads((bundled("data") / "universality.json").read_text()).items():
        for cell in cells:
            n, key, d = cell["n"], key_of(int(d), cell["columns"]), int(d)
            assert full_spark(key)
            assert cell["universal"] or cell["columns"] < always_universal_from(n, d)
            assert cell["universal"] is False or cell["columns"] > never_universal_up_to(n, d)
            assert n * d > 11 or universality(key, n).universal is cell["universal"]


@pytest.mark.parametrize(("columns", "n"), [*LARGEST_N, (PLANE, 7)])
def test_decoding_inverts_encoding_for_universal_keys(columns, n):
    key = np.array(columns).T
    for x in (
        randn(n, len(key)),
        randn(n, len(key)).round(),
        torch.ones(n, len(key)).double(),
        torch.randn(n, len(key)),
    ):
        (decoded,) = decode(sort_embedding(x, key), key)
        assert orbit_distance(decoded, x.double()) < (1e-9 if x.dtype == torch.float64 else 1e-4)


def test_decoding_tells_rounding_from_difference():
    for x in (torch.randn(3, 2) + 1e4 for _ in range(20)):
        assert len(decode(sort_embedding(x, fan(7)), fan(7))) == 1
    for x in torch.randn(20, 3, 2):
        x[1] = x[0] + 1e-5 * torch.randn(2)
        (decoded,) = decode(sort_embedding(x, fan(7)).tolist(), fan(7))
        assert orbit_distance(decoded, x) < 1e-3
    x, key = 10**6 + torch.tensor([[0, 0], [1, 3], [4, 2]]), [[1, 0, 1, 1], [0, 1, 1, -1]]
    assert orbit_distance(decode(sort_embedding(x, key), key), x) < 1e-6


def test_decoding_returns_every_candidate_once():
    x = randn(4, 2)
    candidates = decode(sort_embedding(x, torch.eye(2)), torch.eye(2))
    assert len(candidates) == 24  # any pairing of the first coordinates with the second
    assert (orbit_distance(candidates[:, None], candidates[None]) > 1e-6).sum() == 24 * 23
    assert len(decode([[0, 0, 5]], I1)) == 0


@pytest.mark.parametrize(("scale", "shift"), [(0.5, 1e6), (0.1, 1e6), (2.0**-10, 1024), (0.25, 1e12)])
def test_a_collision_far_from_the_origin_is_still_one(scale, shift):
    x, y = torch.tensor([[[1, -1], [-1, 0], [0, 1]], [[1, 0], [-1, 1], [0, -1]]]).double() * scale + shift
    result = admissibility(I1, x)
    assert not result.admissible
    assert brute_distance(result.other, y) < 1e-2 * scale
    found = decode(sort_embedding(x, I1), I1)
    assert sorted(int(orbit_distance(torch.stack([x, y]), each).argmin()) for each in found) == [0, 1]
    assert all(min(brute_distance(each, x), brute_distance(each, y)) < 1e-2 * scale for each in found)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_decoded_to_its_own_precision_or_refused(dtype):
    for x in torch.randn(10, 3, 2).to(dtype):
        found = decode(sort_embedding(x, fan(5)), fan(5))
        assert orbit_distance(found, x.double()).max() < 20 * torch.finfo(dtype).eps
    with refused("float32 or float64"):
        decode(torch.tensor([[0, 0, 5]], dtype=dtype), I1)


def test_the_talks_example_is_not_separated():
    x, y = [[1, -1], [-1, 0], [0, 1]], [[1, 0], [-1, 1], [0, -1]]
    result = admissibility(I1, x)
    assert not result.admissible
    assert brute_distance(result.other, y) < 1e-9
    blind = admissibility([[1, 2], [0, 0]], x)
    assert not blind.admissible
    assert np.allclose(brute_embedding(blind.other, [[1, 2], [0, 0]]), brute_embedding(x, [[1, 2], [0, 0]]))


@pytest.mark.parametrize("d", [2, 3])
def test_almost_every_key_with_a_spare_column_is_admissible_for_a_given_set(d):
    x = torch.tensor([[1, -1, 0], [-1, 0, 0], [0, 1, 1], [0, 1, 1]])[:, :d]
    assert all(admissibility(random_key(d, d + 1, seed=seed), x).admissible for seed in range(30))
    assert not any(admissibility(random_key(d, d, seed=seed), x).admissible for seed in range(30))


def test_the_axes_and_a_vector_without_zeros_separate_almost_every_set():
    for b, separates in (([1, 1, 1], True), ([2, -1, 0.5], True), ([1, 1, 0], False)):
        key = torch.cat([torch.eye(3), torch.tensor(b)[:, None]], 1)
        assert {admissibility(key, randn(6, 3)).admissible for _ in range(30)} == {separates}


@pytest.mark.parametrize("n", [2, 5, 9])
def test_the_relaxed_assignment_problem_is_exact(n):
    x, y = randn(2, n, 3)
    sums = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    relaxed = -linprog(-(x @ y.T).flatten().numpy(), A_eq=sums, b_eq=np.ones(2 * n)).fun
    assert orbit_distance(x, y).square() == pytest.approx(x.square().sum() + y.square().sum() - 2 * relaxed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decode(torch.ones(3, 2), I1), r"\(n, 3\)"),
        (lambda: decode(torch.ones(3, 2), [[1, 2], [1, 2]]), "do not span"),
        (lambda: decode(randn(30, 2), torch.eye(2), most=10), "more than 10 sets"),
        (lambda: decode(randn(100, 5), torch.eye(5)), "decode a smaller set"),
        (lambda: universality(I1, 65), "from 1 to 64"),
    ],
)
def test_bad_input_is_named(call, message):
    with refused(message):
        call()
