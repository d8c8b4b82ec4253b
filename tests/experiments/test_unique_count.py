"""Why the 2-ary model with an affine readout stays near an accuracy of 0.645 on unique-count.

That model is a sum over pairs of digits. The L1 loss is convex in the value of each pair, and renaming the digits does
not change the task. So one of the best models is a line in P, the number of pairs of equal digits.
"""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy.optimize import linprog

from permlab.experiments.reproduction import load_reproduction


@pytest.fixture(scope="module")
def cases():
    """Each possible P with its number of distinct digits, and the exact probability of the two."""
    ways = Counter()
    for digits in combinations_with_replacement(range(10), 10):
        counts = [count for count in map(digits.count, range(10)) if count]
        orders = math.factorial(10) // math.prod(map(math.factorial, counts))
        ways[sum(math.comb(count, 2) for count in counts), len(counts)] += orders
    assert ways.total() == 10**10
    return (*np.array(list(ways)).T, np.array(list(ways.values())) / 10**10)


def accuracy(cases, intercept, slope):
    pairs, distinct, probability = cases
    return probability @ (np.round(intercept + slope * pairs) == distinct)


def test_the_line_with_the_least_absolute_error_leaves_its_accuracy_to_rounding(cases):
    pairs, distinct, probability = cases
    # The variables are the intercept, the slope, and the positive and negative part of each error.
    equations = np.column_stack([np.ones(len(pairs)), pairs, np.eye(len(pairs)), -np.eye(len(pairs))])
    bounds = [(None, None)] * 2 + [(0, None)] * (2 * len(pairs))
    best = linprog([0, 0, *probability, *probability], A_eq=equations, b_eq=distinct, bounds=bounds).x[:2]
    assert best == pytest.approx([8.5, -0.5])

    by_side = sorted(accuracy(cases, 8.5 + shift, -0.5) for shift in (-0.01, 0.01))
    assert by_side == pytest.approx([0.535, 0.757], abs=0.005)
    rows = load_reproduction("arithmetic").rows
    (row,) = (row for row in rows if (row["task"], row["model"]) == ("unique-count", "2-ary, affine readout"))
    assert row["mean"] == pytest.approx(np.mean(by_side), abs=0.01)


def test_the_line_with_the_least_squared_error_has_no_such_tie(cases):
    pairs, distinct, probability = cases
    slope, intercept = np.polyfit(pairs, distinct, 1, w=probability**0.5)
    assert accuracy(cases, intercept, slope) == pytest.approx(0.77, abs=0.005)
