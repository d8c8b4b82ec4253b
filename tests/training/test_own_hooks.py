"""The copy that `train` works on keeps the hooks on a module's parameters."""

import pytest
import torch
from torch import nn

from permlab import train


def zero_gradient(weight):
    weight.grad.zero_()


@pytest.mark.parametrize("hook", ["none", "gradient", "accumulated"])
def test_a_hook_that_masks_a_gradient_keeps_its_weight_unchanged(hook):
    torch.manual_seed(0)
    x, module = torch.randn(20, 3), nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 1))
    if hook == "gradient":
        module[0].weight.register_hook(torch.zeros_like)
    elif hook == "accumulated":
        module[0].weight.register_post_accumulate_grad_hook(zero_gradient)
    trained = train((x, x.sum(1)), module, steps=3, weight_decay=0, device="cpu").module
    assert torch.equal(trained[0].weight, module[0].weight) == (hook != "none")
    assert not torch.equal(trained[1].weight, module[1].weight)
