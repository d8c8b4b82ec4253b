"""A model's `forward` is its formula, also after its layers have been changed."""

from itertools import combinations

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab.models.deepsets import DeepSets
from permlab.models.kary import KAry
from permlab.models.layers import Shape
from permlab.models.transformers import SetTransformer, Transformer
from permlab.training.stack import NetworkStack
from support import ragged_mask, randn


@pytest.mark.parametrize("masked", [False, True])
def test_deepsets_is_rho_of_the_sum_of_phi_for_any_phi(masked):
    model, x = DeepSets(Shape(3, 2, 5), 8), randn(3, 5, 3)
    model.phi.append(nn.LayerNorm(8))
    model.double()
    mask = ragged_mask([1, 3, 5] if masked else [5, 5, 5], 5)
    sums = torch.stack([sum(map(model.phi, elements[real])) for elements, real in zip(x, mask, strict=True)])
    assert_close(model(x, mask if masked else None), model.rho(sums / 5**0.5))


class Squashed(nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh()


@pytest.mark.parametrize("build", [SetTransformer, Transformer])
def test_a_transformer_in_a_stack_calls_its_own_layers(build):
    models, x = [build(Shape(3, 2, 5), 8) for _ in range(2)], randn(2, 4, 5, 3)
    for model in models:
        model.lift = Squashed(3, 8)
        model.double()
    alone = torch.cat([model(own) for model, own in zip(models, x, strict=True)])
    assert_close(NetworkStack(models)(x.flatten(0, 1)), alone)


@pytest.mark.parametrize("layer", ["key", "value"])
def test_attention_pooling_calls_its_own_layers(layer):
    pool, x = SetTransformer(Shape(3, 2, 5), 8).pool, randn(4, 5, 8)
    setattr(pool.attend, layer, Squashed(8, 8))
    pool.double()
    assert_close(pool(x), pool.attend(pool.query, x)[:, 0])


K_ARY_CHANGES = {
    "none": lambda f: None,
    "appended": lambda f: f.append(nn.LayerNorm(8)),
    "another linear layer": lambda f: f.__setitem__(2, Squashed(100, 8)),
    "a lift that mixes the tuple": lambda f: f[0].append(nn.Softmax(-2)),
    "hooked": lambda f: f[2].register_forward_hook(lambda layer, inputs, output: 2 * output),
}


@pytest.mark.parametrize("change", K_ARY_CHANGES)
def test_k_ary_pooling_is_the_mean_of_f_for_any_f(change):
    model, x = KAry(Shape(1, 2, 4), 8, k=2), randn(3, 4, 1)
    K_ARY_CHANGES[change](model.pool.f)
    model.double()
    pairs = [x.sort(1).values[:, pair] for pair in combinations(range(4), 2)]
    assert_close(model(x), model.readout(sum(map(model.pool.f, pairs)) / 6))


@pytest.mark.parametrize("n", [5, 20])
def test_attention_is_that_of_torch_for_short_and_long_sets(n):
    torch.manual_seed(n)
    block, x = SetTransformer(Shape(3, 2, n), 8).attend.double(), torch.randn(4, n, 8, dtype=torch.float64)
    q, k, v = (layer(x).unflatten(-1, (4, 2)).transpose(1, 2) for layer in (block.query, block.key, block.value))
    h = (q + torch.nn.functional.scaled_dot_product_attention(q, k, v)).transpose(1, 2).flatten(2)
    assert_close(block(x, x), h + block.mix(h).relu())
