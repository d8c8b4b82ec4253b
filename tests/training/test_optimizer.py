"""The optimiser has the bits of torch's `AdamW`, which is the oracle."""

import pytest
import torch
from torch import nn

from permlab.training.optimizer import Optimizer
from permlab.training.options import TrainingOptions


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.complex64], ids=str)
def test_each_weight_is_updated_only_in_the_steps_in_which_it_has_a_gradient(dtype):
    generator, wide = torch.Generator().manual_seed(0), torch.promote_types(dtype, torch.float32)
    ours = [nn.Parameter(torch.randn(5, generator=generator, dtype=dtype)) for _ in range(2)]
    theirs = [nn.Parameter(each.detach().to(wide, copy=True)) for each in ours]
    optimizer = Optimizer(ours, TrainingOptions(beta2=0.9, weight_decay=0.1), for_graphs=False)
    oracle = torch.optim.AdamW(theirs, betas=(0.9, 0.9), weight_decay=0.1, fused=not dtype.is_complex)

    def agree():
        return all(torch.equal(mine, other.to(dtype)) for mine, other in zip(ours, theirs, strict=True))

    for rate, used in [(0.1, [0]), (0.2, []), (0.3, [0, 1]), (0.2, [1]), (0.1, [0, 1])]:
        for place in range(2):
            gradient = torch.randn(5, generator=generator, dtype=dtype)
            ours[place].grad = (gradient.to_sparse() if place else gradient) if place in used else None
            theirs[place].grad = gradient.to(wide) if place in used else None
        oracle.param_groups[0]["lr"] = rate
        oracle.step()
        assert agree() == (not used)
        optimizer.update(rate)
        assert agree()
