"""Every pooling reads the same masks, and refuses the same ones."""

import pytest
import torch
from torch.testing import assert_close

from permlab import JanossyPooling, pooling
from support import refused

POOLINGS = {
    "AttentionPooling": lambda: pooling.AttentionPooling(4),
    "FramePooling": lambda: pooling.FramePooling(torch.randn(4, 3)),
    "IdentityPooling": pooling.IdentityPooling,
    "JanossyPooling": lambda: JanossyPooling(lambda x: x[:, 0], k=2),
    "KernelPooling": lambda: pooling.KernelPooling(torch.randn(3, 4)),
    "LastColumnPooling": pooling.LastColumnPooling,
    "OrderingPooling": lambda: pooling.OrderingPooling(torch.randn(4, 3)),
    "QuantilePooling": lambda: pooling.QuantilePooling(torch.randn(4, 3), 3),
    "Set2SetPooling": lambda: pooling.Set2SetPooling(4),
    "SumPooling": pooling.SumPooling,
}
MASK = torch.arange(5) < torch.tensor([[5], [3], [2]])


def test_the_list_holds_every_pooling_of_sets():
    assert set(POOLINGS) == {name for name in dir(pooling) if name.endswith("Pooling")} - {"RelationalPooling"}


@pytest.mark.parametrize("name", POOLINGS)
def test_zeros_and_ones_of_any_type_are_a_mask(name):
    pool, x = POOLINGS[name](), torch.randn(3, 5, 4)
    for mask in (MASK.long(), MASK.float(), MASK.to(torch.uint8), MASK.numpy(), MASK.tolist()):
        assert_close(pool(x, mask), pool(x, MASK))


@pytest.mark.parametrize("name", POOLINGS)
def test_other_masks_are_refused_with_the_remedy(name):
    pool, x = POOLINGS[name](), torch.randn(3, 5, 4)
    for mask in (MASK[..., None], MASK[:, None], MASK[:, :4], MASK[0], MASK[:1], MASK.T, MASK.sum(1)):
        with refused(r"pass a mask of shape \(3, 5\)"):
            pool(x, mask)
    with refused("True at real elements"):
        pool(x, torch.zeros(3, 5).masked_fill(~MASK, -torch.inf))
