"""The optimiser and the schedule of its learning rate."""

import math
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.optim import AdamW

from permlab.birkhoff.precision import HALF_TYPES
from permlab.training.options import TrainingOptions


def one_cycle(fraction: float) -> float:
    """The learning rate as a fraction of its peak.

    It rises linearly for 15% of training, and then falls as a cosine.
    """
    return min(0.04 + fraction / 0.15 * 0.96, 0.5 + 0.5 * math.cos(math.pi * max(0, fraction - 0.15) / 0.85))


def adamw(weights: Iterable[Tensor], options: TrainingOptions, rate: Tensor | None = None) -> AdamW:
    """Given `rate`, it reads its learning rate from that tensor on the device, so that a CUDA graph can hold it.

    Sparse gradients are made dense. A 16-bit weight is updated through a float32 copy, as in mixed-precision training,
    because AdamW's small steps and squared gradients would be rounded to 0 in its own type.
    """
    trained = [weight for weight in weights if weight.requires_grad]
    copies = {weight: weight.detach().float() for weight in trained if weight.dtype in HALF_TYPES}

    def before_step(*_: Any) -> None:
        for weight in trained:
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.to_dense()
        for weight, wide in copies.items():
            wide.grad, weight.grad = None if weight.grad is None else weight.grad.float(), None

    def after_step(*_: Any) -> None:
        for weight, wide in copies.items():
            weight.detach().copy_(wide)

    optimizer = AdamW(
        [copies.get(weight, weight) for weight in trained],
        lr=options.learning_rate if rate is None else rate,
        betas=(0.9, options.beta2),
        weight_decay=options.weight_decay,
        fused=all((each.is_cpu or each.is_cuda or rate is not None) and not each.is_complex() for each in trained),
        capturable=rate is not None and rate.is_cuda,
    )
    optimizer.register_step_pre_hook(before_step)
    optimizer.register_step_post_hook(after_step)
    return optimizer
