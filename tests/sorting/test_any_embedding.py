from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from permlab import LayerOutput, load_run, random_reduction, search_ratio, sort_embedding
from permlab._core import bundled, temporarily
from permlab.sorting.any_embedding import ratios_near_a_repeat
from permlab.sorting.smooth import polynomial_embedding, smooth_embeddings
from support import brute_distance, brute_embedding, fan, randn, refused

SMOOTH = smooth_embeddings(3, 2)


def recomputed(f, found):
    x, y = found.witness
    return float((f(x[None]) - f(y[None])).norm()) / brute_distance(x, y)


def test_the_polynomial_embedding_holds_every_monomial():
    x = randn(4, 2)
    expected = [(x[:, 0] ** a * x[:, 1] ** b).mean() for a in range(4) for b in range(4 - a) if a + b]
    assert_close(polynomial_embedding(2, 3)(x).sort().values, torch.stack(expected).sort().values)


@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_ratio_falls_in_proportion_to_the_gap_and_the_search_finds_that(name):
    f, x = SMOOTH[name], randn(3, 2)
    assert_close(f(x), f(x.flip(0)))
    wide, narrow = ratios_near_a_repeat(f, 3, 2, torch.tensor([1e-2, 1e-4]))
    assert narrow / wide == pytest.approx(1e-2, rel=0.01)
    found = search_ratio(f, 3, 2, starts=16, steps=40)
    assert found.ratio < 1e-3
    assert recomputed(f, found) == pytest.approx(found.ratio, rel=1e-4)
    assert torch.stack(found.witness).norm(dim=-1).max() <= 1 + 1e-12


def test_sorting_keeps_its_ratio_and_the_general_search_finds_its_constants():
    f = partial(sort_embedding, key=fan(5))
    wide, narrow = ratios_near_a_repeat(f, 3, 2, torch.tensor([1e-3, 1e-5]))
    assert narrow == pytest.approx(wide)
    assert search_ratio(f, 3, 2).ratio == pytest.approx(0.763995, rel=0.01)
    assert search_ratio(f, 3, 2, largest=True, steps=50).ratio == pytest.approx(1.5811, rel=0.01)


def test_a_trained_latent_layer_is_searched_and_left_untouched():
    network = load_run(bundled("data") / "runs" / "max-deepsets", device="cpu").model.network
    found = search_ratio(LayerOutput(network, "pool"), 3, 1, starts=16, steps=40)
    assert next(network.parameters()).dtype == torch.float32
    network.double().requires_grad_(False)
    assert recomputed(lambda x: network.phi(x).sum(1), found) == pytest.approx(found.ratio, abs=1e-9)
    assert found.ratio < 0.01  # a sum of ReLU features is flat along (+t, −t) near a repeated point


@pytest.mark.slow
def test_a_reduction_to_2nd_numbers_stays_bi_lipschitz_and_one_to_fewer_than_nd_does_not():
    reduced, x = random_reduction(fan(8), 3), randn(3, 2)
    assert np.allclose(reduced(x.flip(0)), reduced.matrix.numpy() @ brute_embedding(x, fan(8)).flatten())
    assert reduced(x).shape == (12,)
    constants = reduced.constants(starts=64, steps=200)
    assert 0 == constants.lower_proven < 1e-3 < constants.lower.ratio < constants.upper.ratio <= constants.upper_proven
    assert recomputed(reduced, constants.lower) == pytest.approx(constants.lower.ratio)
    assert search_ratio(random_reduction(fan(8), 3, size=5), 3, 2, starts=64, steps=200).ratio < 1e-3


class CastsItsInput(torch.nn.Linear):
    def forward(self, x):
        pooled = torch.zeros(len(x), self.out_features, dtype=torch.float32)
        pooled += super().forward(x.float()).tanh().sum(1)
        return pooled


def test_float32_weights_and_casts_are_searched_in_float64():
    layer = CastsItsInput(2, 5)
    for embedding in (layer, layer.forward, lambda x: (x @ layer.weight.T + layer.bias).tanh().sum(1)):
        found = search_ratio(embedding, 3, 2, starts=8, steps=10)
        exact = recomputed(lambda x: (x @ layer.weight.double().T + layer.bias.double()).tanh().sum(1).detach(), found)
        assert found.ratio == pytest.approx(exact, rel=1e-3)
    assert (layer.weight.dtype, layer.weight.grad) == (torch.float32, None)
    with refused(r"failed on sets of shape \(16, 3, 4\)"):
        search_ratio(layer, 3, 4, starts=8)


def test_an_embedding_without_a_gradient_is_refused():
    with refused("no gradient"):
        search_ratio(lambda x: x.detach().sum(1), 2, 2)


def test_the_search_works_with_the_precision_that_the_user_has_set():
    with temporarily(torch.backends, fp32_precision="ieee"):
        before = torch.backends.cudnn.conv.fp32_precision
        found = search_ratio(lambda x: 2 * x.sort(-2).values.flatten(1), n=2, d=1, steps=2)
        assert found.ratio == pytest.approx(2) and torch.backends.cudnn.conv.fp32_precision == before
