"""A shortcut in a model gives the values and the gradients of its layers, taken one after the other."""

import pytest
import torch
from torch.testing import assert_close

from permlab._core import tapped
from permlab.models.deepsets import DeepSets
from permlab.models.layers import Shape
from permlab.models.transformers import SetTransformer


@pytest.mark.parametrize(("build", "skipped"), [(DeepSets, "phi"), (SetTransformer, "pool.attend.key")])
@pytest.mark.parametrize("n", [1, 5, 20])
@pytest.mark.parametrize("masked", [False, True])
def test_a_shortcut_changes_nothing_and_a_hook_still_sees_its_layer(build, skipped, n, masked):
    torch.manual_seed(n)
    model, x = build(Shape(3, 2, n), 8).double(), torch.randn(4, n, 3, dtype=torch.float64)
    mask = (torch.rand(4, n) < 0.6).index_fill(1, torch.tensor(n // 2), True) if masked else None

    def values_and_gradients():
        outputs = model(x, mask)
        return outputs, torch.autograd.grad(outputs.square().sum(), list(model.parameters()))

    seen, short = [], values_and_gradients()
    with tapped(model, skipped, seen.append):
        assert_close(values_and_gradients(), short)
    assert len(seen) == 1
    with tapped(model, skipped, lambda values: 3 * values):  # With one element, attention ignores the keys.
        assert torch.allclose(model(x, mask), short[0]) == (n == 1 and build is SetTransformer)


@pytest.mark.parametrize("n", [5, 20])
def test_attention_is_that_of_torch_for_short_and_long_sets(n):
    torch.manual_seed(n)
    block, x = SetTransformer(Shape(3, 2, n), 8).attend.double(), torch.randn(4, n, 8, dtype=torch.float64)
    q, k, v = (layer(x).unflatten(-1, (4, 2)).transpose(1, 2) for layer in (block.query, block.key, block.value))
    h = (q + torch.nn.functional.scaled_dot_product_attention(q, k, v)).transpose(1, 2).flatten(2)
    assert_close(block(x, x), h + block.mix(h).relu())
