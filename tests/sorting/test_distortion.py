import itertools
import math

import numpy as np
import pytest
import torch
from torch_geometric.nn import aggr, global_max_pool

from permlab import PoolingAggregation, QuantilePooling, Sets, distortion, sort_embedding
from support import brute_distance, brute_ratio, brute_wasserstein, fan, randn, refused


def of_sizes(*sizes, d=2):
    return list(randn(sum(sizes), d).split(sizes))


def told(result):
    return " ".join(repr(result).split())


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
    padded = Sets(x.masked_fill(~mask[..., None], torch.nan), mask)
    result = distortion(lambda x: layer(x).sum(1), padded, distance="orbit", steps=30)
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
        ([torch.ones(3, 2), torch.ones(4, 2)], "apart from repeating all its points"),
        ([[[0, 1]], [[0, math.nan]]], "set 1 has NaN"),
        (torch.ones(4, 3, 5), "the key has 2 rows"),
    ],
)
def test_bad_input_is_named(sets, message):
    with refused(message):
        distortion(fan(4), sets)


def test_sets_of_all_sizes_are_paired_in_the_wasserstein_distance():
    sets, pool = of_sizes(1, 2, 3, 4, 4, 6), QuantilePooling(fan(5), 6).double()
    result = distortion(pool, sets, steps=10, starts=3)
    assert result.pairs.tolist() == [list(pair) for pair in itertools.combinations(range(6), 2)]

    def ratio(x, y):
        return (pool(x) - pool(y)).norm().item() / brute_wasserstein(x, y)

    assert result.sampled.ratios.tolist() == pytest.approx([ratio(sets[i], sets[j]) for i, j in result.pairs])
    assert [ratio(*each.witness) for each in (result.least, result.largest)] == pytest.approx(
        [result.least.ratio, result.largest.ratio]
    )
    assert result.distortion_sampled < result.distortion_witnessed
    assert result.largest.ratio <= math.sqrt(6 * 2.5) + 1e-6  # √q·σ₁, for a key that was rounded to float32
    assert (result.distance, result.sees_size, result.depends_on_order) == ("wasserstein", False, False)
    assert "15 of the 15 pairs of 6 sets of size 1 to 6, in the Wasserstein distance" in told(result)
    assert "tensor" not in told(result)


def test_a_key_compares_its_columns_as_distributions_and_keeps_its_ratios_at_equal_sizes():
    sets, key = of_sizes(3, 3, 2, 4), torch.tensor(fan(4), dtype=torch.float64)
    result = distortion(key, sets, steps=0)
    for (i, j), ratio in zip(result.pairs, result.sampled.ratios.tolist(), strict=True):
        by_column = [brute_wasserstein(sets[i] @ column[:, None], sets[j] @ column[:, None]) for column in key.T]
        assert ratio == pytest.approx(math.hypot(*by_column) / brute_wasserstein(sets[i], sets[j]))
    assert result.sampled.ratios[0].item() == pytest.approx(brute_ratio(*sets[:2], key))


def test_an_output_that_grows_with_the_set_is_compared_at_equal_sizes():
    def encoder(x):
        return sort_embedding(x, fan(4))

    sets = of_sizes(3, 2, 3)
    result = distortion(encoder, sets, steps=0)
    assert result.pairs.tolist() == [[0, 2]]
    assert result.sampled.least == pytest.approx(brute_ratio(sets[0], sets[2], fan(4)))
    assert "only sets of equal size" in told(result)
    with refused("width of the encoder's output depends"):
        distortion(encoder, sets, distance="wasserstein")
    with refused("common size"):
        distortion(encoder, sets[:2])
    with refused("distance"):
        distortion(encoder, sets, distance="euclid")


@pytest.mark.parametrize(("pooling", "sees_size"), [(aggr.SumAggregation(), True), (aggr.MeanAggregation(), False)])
def test_a_set_and_its_repetition_are_no_collision_and_no_ratio(pooling, sees_size):
    a, b = of_sizes(1, 3)
    result = distortion(pooling, [a, a.repeat(2, 1), b], steps=0)
    assert result.pairs.tolist() == [[0, 2], [1, 2]]
    assert (result.collides, result.sees_size) == (False, sees_size)
    assert math.isinf(result.distortion_witnessed) == sees_size == ("sees the size" in told(result))
    assert math.isfinite(result.distortion_sampled)


@pytest.mark.parametrize(
    ("pooling", "plain"),
    [
        (aggr.MultiAggregation(["mean", "max"]), lambda x: torch.cat([x.mean(1), x.amax(1)], 1)),
        (aggr.SoftmaxAggregation(learn=True), lambda x: (x.softmax(1) * x).sum(1)),
        (PoolingAggregation(QuantilePooling(fan(3), 4)), QuantilePooling(fan(3), 4)),
        (global_max_pool, lambda x: x.amax(1)),
        (lambda x, key_padding_mask: x.masked_fill(key_padding_mask[..., None], 0).sum(1), lambda x: x.sum(1)),
        (lambda x: x.astype(float).mean(axis=1), lambda x: x.mean(1)),
        (lambda x: x.mul_(2).mean(1), lambda x: 2 * x.mean(1)),
    ],
)
def test_a_pooling_is_called_as_it_is_written(pooling, plain):
    sets = of_sizes(2, 3, 3, 5)
    ours, expected = (distortion(each, sets, steps=0).sampled.ratios for each in (pooling, plain))
    torch.testing.assert_close(ours, expected)


def test_a_module_behind_a_function_is_evaluated_and_left_as_it_was():
    norm, dropout = torch.nn.BatchNorm1d(2), torch.nn.Dropout()
    result = distortion(lambda x: norm(dropout(x).mean(1)), of_sizes(2, 3, 3), steps=2)
    assert not result.depends_on_order
    assert norm.training and not norm.running_mean.any()


def test_dependence_on_order_is_named():
    result = distortion(aggr.GRUAggregation(2, 4), of_sizes(2, 3, 3), steps=0)
    assert result.depends_on_order and "depends on order" in told(result)
    assert brute_distance(*result.largest.witness) == 0


def power_sums(x):
    """The first n of these determine n numbers, so they have no collision."""
    return torch.cat([x.pow(power).sum(1) for power in range(1, x.shape[1] + 1)], 1)


@pytest.mark.parametrize(
    "encoder",
    [
        lambda x: x.mean(1),
        lambda x: x.amax(1),
        lambda x: (x @ x.new_tensor(fan(3)) + 0.3).tanh().mean(1),
        QuantilePooling(fan(2), 2).double(),
    ],
)
def test_the_search_ends_at_a_collision_where_there_is_one(encoder):
    result = distortion(encoder, of_sizes(5, 6, 6, 8), steps=20, starts=3)
    x, y = result.least.witness
    assert (encoder(x[None]) - encoder(y[None])).norm() < 1e-13 and brute_wasserstein(x, y) > 1e-3
    assert (result.collides, result.colliding_pair, result.distortion_witnessed) == (True, None, math.inf)
    assert "Collision" in told(result) and "converged" not in told(result)


def test_a_collision_among_the_given_sets_is_named_although_its_outputs_differ_by_rounding():
    sets = [[[0.1], [0.2]], [[5.0], [1.0]], [[0.3], [0.0]]]
    result = distortion(lambda x: x.sum(1), torch.tensor(sets, dtype=torch.float64), steps=0)
    assert 0 < result.least.ratio < 1e-15
    assert (result.colliding_pair, result.distortion_sampled) == ((0, 2), math.inf)
    assert "Collision: your sets 0 and 2" in told(result)


@pytest.mark.parametrize(
    ("encoder", "sets", "verdicts"),
    [
        ([[1, 0], [0, 1e-12]], randn(6, 1, 2), {False}),
        (lambda x: 1e-20 * x.sort(1).values, randn(6, 3, 1), {False}),
        (lambda x: 1e20 + x.sort(1).values, randn(6, 3, 1), {None}),
        (power_sums, torch.tensor([[[1], [1]], [[1 - 1e-9], [1 + 1e-9]], [[0], [2]]], dtype=torch.float64), {None}),
        (power_sums, randn(6, 4, 1), {False, None}),
        (power_sums, randn(6, 12, 1), {False, None}),
    ],
)
def test_an_injective_encoder_is_never_said_to_collide(encoder, sets, verdicts):
    result = distortion(encoder, sets, steps=30, starts=3)
    assert result.collides in verdicts and "Collision" not in told(result)
    assert ("cannot tell" in told(result)) == (result.collides is None)


def test_it_says_whether_the_search_has_converged():
    sets = randn(8, 2, 2)
    short, full = distortion(fan(4), randn(8, 3, 2), steps=2), distortion(fan(3), sets)
    assert full.distortion_witnessed == pytest.approx(math.sqrt(3), rel=0.01)  # b = √1.5 and a = √0.5, both exact
    assert full.converged and "has converged" in told(full)
    assert short.distortion_witnessed < 0.98 * math.sqrt(2) / 0.5640  # `lipschitz` finds that ratio
    assert short.converged is False and "has not converged" in told(short)
    assert distortion(fan(3), sets, steps=0).converged is None


def test_starts_that_share_a_local_minimum_are_not_taken_for_convergence():
    """From these sets, the best starts agree on a ratio of 0.42 for a key that collides, and of 0.70 for the fan."""
    for key, seed, least in ([[1, 0, 1], [0, 1, 1]], 0, 0), (fan(4), 3, 0.5639):
        sets = torch.randn(8, 3, 2, generator=torch.Generator().manual_seed(seed))
        result = distortion(lambda x, key=key: sort_embedding(x, key), sets)
        assert brute_ratio(*result.least.witness, key) == pytest.approx(least, rel=0.01, abs=1e-12)
        assert result.collides == (least == 0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_search_and_the_trials_work_at_every_scale(scale):
    sets = scale * randn(6, 3, 2)
    assert distortion(lambda x: x.mean(1), sets, steps=20, starts=2).collides
    assert distortion(lambda x: x.flatten(1), sets, steps=0).depends_on_order
    assert distortion(fan(3), sets[:, :2], starts=2).distortion_witnessed == pytest.approx(math.sqrt(3), rel=0.01)


@pytest.mark.parametrize("squash", [torch.tanh, torch.sigmoid, torch.nn.ELU(inplace=True)])
def test_saturation_is_no_collision_but_clipping_is(squash):
    sets = 40 * randn(8, 3, 1)
    assert distortion(lambda x: squash(x).sort(1).values, sets, steps=30, starts=2).collides is not True
    assert distortion(lambda x: squash(x.clamp(-1, 1)).sort(1).values, sets, steps=30, starts=2).collides


@pytest.mark.parametrize("encoder", [lambda x: (x - x.mean()).sort(1).values, lambda x: x.sort(0).values])
def test_an_encoder_that_mixes_the_sets_of_a_batch_is_refused(encoder):
    with refused("other sets in its batch"):
        distortion(encoder, randn(6, 3, 1))


def test_a_random_encoder_is_named_and_one_in_numpy_is_told_what_to_do():
    assert distortion(lambda x: x.mean(1) + torch.randn(len(x), 1), randn(6, 3, 1), steps=0).depends_on_order
    with refused("steps=0"):
        distortion(lambda x: np.sort(np.asarray(x), 1), randn(6, 3, 1))
