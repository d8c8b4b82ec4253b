import itertools
import random
from collections import Counter

import numpy as np
import pytest
import torch

from permlab import lipschitz, random_key
from permlab.sorting.search.enumeration import _matchings, enumerated_starts, solvable_columns
from support import brute_ratio, randn

ORDERS = list(itertools.permutations(range(5)))


def relabellings(choice):
    """With the first matching kept as the identity: rename the points of both sets alike, and perhaps swap the sets."""
    swapped = [tuple(matching.index(i) for i in range(5)) for matching in choice]
    for name, matchings in itertools.product(ORDERS, (choice, swapped)):
        yield tuple(tuple(name.index(matching[name[i]]) for i in range(5)) for matching in matchings)


def test_each_choice_of_matchings_is_listed_once_unless_it_makes_two_points_equal():
    orders, heads, _ = _matchings()
    listed = {tuple(map(tuple, head)) for head in orders[heads].tolist()}
    draw, counts = random.Random(0), []
    for _ in range(100):
        choice = [ORDERS[0], *draw.choices(ORDERS, k=3)]
        most_meetings = max(Counter(pair for matching in choice for pair in enumerate(matching)).values())
        counts.append(len(listed.intersection(relabellings(choice))))
        assert counts[-1] == (most_meetings < 3)
    assert set(counts) == {0, 1}


@pytest.mark.slow
def test_enumerated_pairs_agree_in_five_columns_and_not_in_the_others():
    key = torch.logspace(0, -2, 3).double()[:, None] * randn(3, 8)
    chosen = solvable_columns(key)[0]
    seen = np.sort(enumerated_starts(key, chosen, torch.Generator().manual_seed(0)).numpy() @ key.numpy(), 2)
    gaps = np.abs(seen[:, 0] - seen[:, 1]).max(1) / np.abs(seen).max((1, 2))
    assert len(gaps) > 1000
    assert np.quantile(gaps[:, chosen[:5]].max(1), 0.99) < 1e-4
    assert np.median(np.delete(gaps, chosen, 1)) > 1e-3


def test_columns_that_cannot_fix_a_pair_are_never_chosen():
    key = randn(3, 8)
    key[:, 1], key[:, 2] = 0, -2 * key[:, 0]
    assert sorted(map(sorted, solvable_columns(key))) == [[0, 3, 4, 5, 6, 7], [2, 3, 4, 5, 6, 7]]
    assert solvable_columns(randn(3, 5)) == solvable_columns(randn(3, 2) @ randn(2, 9)) == []


@pytest.mark.slow
def test_the_default_search_finds_the_needle_of_a_key_with_few_columns():
    key, steps = random_key(3, 8), []
    result = lipschitz(key, 5, progress=steps.append)
    assert result.lower_witnessed / result.upper < 1.01 * 3.626e-3  # the best pair known; the next best is 13% worse
    assert brute_ratio(*result.witness, key) == pytest.approx(result.lower_witnessed, abs=1e-10)
    assert [step.done for step in steps] == sorted(step.done for step in steps)
