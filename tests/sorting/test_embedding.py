import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from permlab import sort_embedding
from support import brute_distance, brute_embedding, orders, randn, random_batch, refused


@pytest.mark.parametrize("n", [1, 2, 5])
def test_every_order_gives_the_sorted_projections(n):
    x, key = randn(n, 3).round(), randn(3, 4).round()  # rounding makes ties
    for order in orders(n):
        assert np.array_equal(sort_embedding(x[order], key), brute_embedding(x, key))


def test_real_rows_are_sorted_and_zeros_follow():
    batch, key = random_batch("sets", 2, [1, 3, 5], 5), randn(2, 3)
    for result, x, mask in zip(sort_embedding(batch.x, key, batch.mask), batch.x, batch.mask, strict=True):
        assert np.allclose(result[: mask.sum()], brute_embedding(x[mask], key))
        assert not result[mask.sum() :].any()


def test_gradients_reach_the_set_and_the_key():
    assert torch.autograd.gradcheck(sort_embedding, (randn(2, 4, 2).requires_grad_(), randn(2, 3).requires_grad_()))


def test_arrays_and_lists_are_accepted():
    x, key = randn(2, 3, 4, 2), [[1, 0, 1], [0, 1, 1]]
    assert_close(sort_embedding(x.numpy()[..., ::-1, :], key), sort_embedding(x, torch.tensor(key)))


def test_sorting_is_an_isometry_on_the_line_and_not_in_the_plane():
    def gap(d):
        pairs = randn(20, 2, 5, d)
        after = (sort_embedding(pairs[:, 0], torch.eye(d)) - sort_embedding(pairs[:, 1], torch.eye(d))).norm(dim=(1, 2))
        return max(abs(brute_distance(*pair) - distance) for pair, distance in zip(pairs, after, strict=True))

    assert gap(1) < 1e-12
    assert gap(2) > 0.1


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ([[1, math.nan], [0, 1]], r"NaN at index \[0, 1\]"),
        ([[1, 0]], "the key has 1 rows"),
        ([1, 0], r"\(d, D\) matrix"),
    ],
)
def test_a_bad_key_is_named(key, message):
    with refused(message):
        sort_embedding(torch.ones(3, 2), key)
