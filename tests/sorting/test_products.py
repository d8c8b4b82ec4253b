import random
from fractions import Fraction

import numpy as np
import pytest
import sympy
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from permlab import lipschitz, random_key
from permlab.sorting.products import colliding_size, never_universal_up_to, planar_formula, product_collision

S, T = sympy.symbols("s t")
DIRECTIONS = [(1, 0), (0, 1), (1, 1), (1, S), (1, T)]


def collides(x, y, column):
    first, second = (sorted(sum(a * b for a, b in zip(column, p, strict=True)) for p in side) for side in (x, y))
    return first == second


@pytest.mark.parametrize(
    ("matchings", "gap"),
    [
        (["012", "201", "120"], 2),
        (["01234", "12340", "20413", "34021"], -3 * S * (S - 1)),
        (["012345", "120453", "234501", "305124", "451032"], -2 * S * T * (S - 1) * (T - 1) * (S - T)),
    ],
)
def test_the_formulas_are_identities_and_their_sets_differ_unless_directions_are_parallel(matchings, gap):
    count = len(matchings)
    x, y = planar_formula(count, S, T)
    for (a, b), matching in zip(DIRECTIONS, matchings, strict=False):
        assert sorted(map(int, matching)) == list(range(len(x)))
        for (p, q), j in zip(x, map(int, matching), strict=True):
            assert sympy.expand(a * (p - y[j][0]) + b * (q - y[j][1])) == 0
    moments = [sum(p * q ** (count - 1) for p, q in side) for side in (x, y)]
    assert sympy.expand(moments[0] - moments[1] - gap) == 0


@pytest.mark.parametrize(
    ("d", "columns", "size"),
    [
        *((2, columns, size) for columns, size in enumerate([1, 2, 3, 5, 6, 12, 24, 36, 60, 72], 1)),
        *((3, columns, size) for columns, size in [(4, 2), (5, 3), (6, 4), (7, 6), (9, 12)]),
        (5, 9, 3),
        (5, 13, 6),
    ],
)
def test_every_key_collides_exactly_at_the_promised_size(d, columns, size):
    assert (colliding_size(columns, d, 100), colliding_size(columns, d, size - 1)) == (size, None)
    chance = random.Random(columns)
    for reach in (1, 2, 5, 10**9) * (20 if size <= 12 else 2):  # small entries give zero and parallel columns
        key = [
            [Fraction(chance.randint(-reach, reach), chance.randint(1, reach)) for _ in range(d)]
            for _ in range(columns)
        ]
        if chance.random() < 0.25:
            key[-1] = [Fraction(-3, 7) * entry for entry in chance.choice(key)]
        x, y = product_collision(key, size)
        assert 0 < len(x) == len(y) <= size
        assert not any(point in y for point in x)
        assert all(collides(x, y, column) for column in key)
        assert not collides(x, y, [chance.randint(10**20, 10**21) for _ in range(d)])


def test_no_collision_is_promised_below_that_size_or_on_a_line():
    key = [[Fraction(1), Fraction(slope)] for slope in (0, 1, 7, -30, 211)]
    assert product_collision(key, 5) is product_collision([[Fraction(1)]], 64) is None
    assert never_universal_up_to(64, 1) == 0


def test_products_are_never_worse_than_cubes():
    assert all(never_universal_up_to(n, d) >= (d - 1) * n.bit_length() for n in range(1, 300) for d in (2, 3, 9))


@pytest.mark.parametrize(("d", "columns", "n"), [(2, 10, 72), (2, 6, 12), (3, 7, 6)])
def test_lipschitz_finds_the_product_where_a_cube_is_too_large(d, columns, n):
    assert (d - 1) * n.bit_length() < columns
    for seed in range(2):
        key = random_key(d, columns, seed=seed).double().numpy()
        result = lipschitz(key, n, starts=4, steps=4)
        assert (result.collides, result.known, result.lower_proven) == (True, True, 0)
        x, y = (side.numpy() for side in result.witness)
        costs = cdist(x, y, "sqeuclidean")
        assert costs[linear_sum_assignment(costs)].sum() == pytest.approx(1)
        assert np.abs(np.sort(x @ key, 0) - np.sort(y @ key, 0)).max() < 1e-11
