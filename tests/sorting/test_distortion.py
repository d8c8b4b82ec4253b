import itertools
import math

import numpy as np
import pytest
import torch

from permlab import Sets, distortion
from support import brute_distance, brute_ratio, fan, randn, refused


def test_every_pair_is_measured_and_the_search_stays_between_the_constants():
    sets = randn(8, 3, 2)
    result = distortion(fan(5), sets, steps=30)
    assert result.pairs.tolist() == [list(pair) for pair in itertools.combinations(range(8), 2)]
    assert result.sampled.ratios.tolist() == pytest.approx([brute_ratio(*sets[pair], fan(5)) for pair in result.pairs])
    assert 0.618 < result.least.ratio < 0.9 * result.sampled.least
    assert result.sampled.ratios.max() <= result.largest.ratio <= math.sqrt(2.5) + 1e-9
    assert 1 < result.distortion_sampled < result.distortion_witnessed
    for found in (result.least, result.largest):
        assert brute_ratio(*found.witness, fan(5)) == pytest.approx(found.ratio)
        assert torch.equal(found.witness[0], found.witness[0].clamp(sets.amin((0, 1)), sets.amax((0, 1))))


def test_a_float32_encoder_on_padded_sets_of_several_sizes():
    layer, x = torch.nn.Linear(2, 4), 50 + torch.randn(7, 4, 2)
    sizes = [4, 3, 4, 3, 2, 4, 4]
    x[5] = x[0].flip(0)
    mask = torch.arange(4) < torch.tensor(sizes)[:, None]
    result = distortion(lambda x: layer(x).sum(1), Sets(x.masked_fill(~mask[..., None], torch.nan), mask), steps=30)
    assert sorted(result.pairs.tolist()) == [[0, 2], [0, 6], [1, 3], [2, 5], [2, 6], [5, 6]]
    x, y = result.least.witness
    assert result.least.ratio == pytest.approx(
        (layer.weight.double() @ (x - y).sum(0)).norm().item() / brute_distance(x, y)
    )
    assert result.least.ratio < 0.1 * result.sampled.least  # a sum of linear features sees only the centroid


def test_a_sample_holds_different_pairs_and_needs_no_gradient():
    def encoder(x):
        return torch.from_numpy(np.sort(x.detach().numpy(), 1))

    sets = [each.tolist() for each in randn(30, 5, 1)]
    result = distortion(encoder, sets, pairs=100, steps=0)
    assert len(result.pairs.unique(dim=0)) == 100
    assert result.distortion_witnessed == pytest.approx(1)
    with refused("no gradient"):
        distortion(encoder, sets)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (torch.ones(1, 3, 2), "two sets or more"),
        (torch.ones(4, 3), r"x\[..., None\]"),
        (torch.ones(4, 3, 2), "the same set twice"),
        ([torch.ones(3, 2), torch.ones(4, 2)], "common size"),
        ([[[0, 1]], [[0, math.nan]]], "set 1 has NaN"),
        (torch.ones(4, 3, 5), "the key has 2 rows"),
    ],
)
def test_bad_input_is_named(sets, message):
    with refused(message):
        distortion(fan(4), sets)
