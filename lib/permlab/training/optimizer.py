"""The optimiser and the schedule of its learning rate."""

import math

import torch
from torch import Tensor, nn

from permlab.training.options import TrainingOptions


def one_cycle(fraction: float) -> float:
    """The learning rate as a fraction of its peak.

    It rises linearly for 15% of training, and then falls as a cosine.
    """
    return min(0.04 + fraction / 0.15 * 0.96, 0.5 + 0.5 * math.cos(math.pi * max(0, fraction - 0.15) / 0.85))


def adamw(
    model: nn.Module, options: TrainingOptions, device: torch.device, rate: Tensor | None = None
) -> torch.optim.AdamW:
    """Given `rate`, it reads its learning rate from that tensor on the device, so that a CUDA graph can hold it."""
    return torch.optim.AdamW(
        model.parameters(),
        lr=options.learning_rate if rate is None else rate,
        betas=(0.9, options.beta2),
        weight_decay=options.weight_decay,
        fused=device.type in ("cpu", "cuda"),
        capturable=rate is not None and rate.is_cuda,
    )
