"""Attention in blocks gives the result of the whole formula, and scores far fewer pairs of tokens."""

from itertools import permutations

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from permlab.language.block_attention import BlockAttention
from permlab.language.forward import tree_logits
from permlab.language.trees import SideBySide, Tree
from tiny_language import tiny_network

ITEMS = [tuple(range(start, start + 11)) for start in (16, 27, 38, 49)]
TREES = {
    "orders": Tree.of([sum(order, (5,) * 30) for order in permutations(ITEMS)]),
    "list": Tree.of([(7, 8, 9), (7, 9)], SideBySide((5,) * 10, tuple(item * 9 for item in ITEMS))),
    "one token": Tree.of([(7,)]),
}


def mask_of(visible):
    return torch.zeros(visible.shape).masked_fill(~visible, torch.finfo().min)[None, None]


def attention_inputs(tree):
    """Four heads of queries share two heads of keys and values."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(1, heads, len(tree.tokens), 8, generator=generator) for heads in (4, 2, 2)]


def formula(query, key, value, mask):
    key, value = (each.double().repeat_interleave(2, 1) for each in (key, value))
    return ((0.3 * query.double() @ key.mT + mask).softmax(-1) @ value).float()


@pytest.mark.parametrize("tree", TREES.values(), ids=TREES)
def test_blocks_give_the_result_of_the_formula(tree):
    inputs, mask = attention_inputs(tree), mask_of(tree.visible())
    with BlockAttention(mask):
        found = scaled_dot_product_attention(*inputs, attn_mask=mask, scale=0.3, enable_gqa=True)
    torch.testing.assert_close(found, formula(*inputs, mask))


def test_another_mask_is_obeyed():
    tree = TREES["orders"]
    inputs, mask = attention_inputs(tree), mask_of(tree.visible())
    causal = mask_of(torch.ones_like(tree.visible()).tril())
    with BlockAttention(mask):
        masked = scaled_dot_product_attention(*inputs, causal, scale=0.3, enable_gqa=True)
        unmasked = scaled_dot_product_attention(*inputs, is_causal=True, scale=0.3, enable_gqa=True)
    for found in (masked, unmasked):
        torch.testing.assert_close(found, formula(*inputs, causal))
        assert not torch.allclose(found, formula(*inputs, mask), atol=0.01)


@pytest.mark.parametrize("name", ["orders", "list"])
def test_a_network_scores_less_than_half_of_the_pairs(name):
    network, tree = tiny_network(), TREES[name]
    network.set_attn_implementation("sdpa")
    with torch.profiler.profile(record_shapes=True) as profile, torch.inference_mode():
        tree_logits(network, tree, [0])
    shapes = [event.input_shapes for event in profile.events() if event.name == "aten::scaled_dot_product_attention"]
    pairs = sum(query[-2] * key[-2] for query, key, *_ in shapes) / network.config.num_hidden_layers
    assert tree.visible().sum() <= pairs < len(tree.tokens) ** 2 / 2
