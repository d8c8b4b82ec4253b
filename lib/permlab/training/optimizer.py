"""The optimiser and the schedule of its learning rate."""

import math
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from permlab.birkhoff.precision import HALF_TYPES
from permlab.training.options import TrainingOptions


def one_cycle(fraction: float) -> float:
    """The learning rate as a fraction of its peak.

    It rises linearly for 15% of training, and then falls as a cosine.
    """
    return min(0.04 + fraction / 0.15 * 0.96, 0.5 + 0.5 * math.cos(math.pi * max(0, fraction - 0.15) / 0.85))


class Optimizer:
    """AdamW through torch's function, since the class around it takes longer than the update of a small model.

    Sparse gradients are made dense. A 16-bit weight is updated through a float32 copy, as in mixed-precision training,
    because AdamW's small steps and squared gradients would be rounded to 0 in its own type.
    """

    def __init__(self, weights: Iterable[Tensor], options: TrainingOptions, for_graphs: bool) -> None:
        self.weights = [weight for weight in weights if weight.requires_grad]
        has_complex = any(each.is_complex() for each in self.weights)
        fused = not has_complex and (for_graphs or all(each.is_cpu or each.is_cuda for each in self.weights))
        self.states: list[tuple[Tensor, ...]] = []
        """For each weight: its value in at least 32 bits, its two moments, and the number of its updates."""
        for weight in self.weights:
            value = weight.detach().float() if weight.dtype in HALF_TYPES else weight
            count = torch.zeros((), dtype=torch.float32, device=weight.device if fused or for_graphs else "cpu")
            self.states.append((value, torch.zeros_like(value), torch.zeros_like(value), count))
        method = partial(adamw, fused=fused, capturable=for_graphs, has_complex=has_complex, amsgrad=False)
        self._adamw = partial(method, beta1=0.9, beta2=options.beta2, eps=1e-8, weight_decay=options.weight_decay)

    @torch.no_grad()
    def update(self, rate: float | Tensor) -> None:
        """Change the weights that have a gradient. A CUDA graph needs the learning rate as a tensor on its device."""
        used = [each for each in zip(self.weights, self.states, strict=True) if each[0].grad is not None]
        values, means, squares, counts = ([state[part] for _, state in used] for part in range(4))
        gradients = [_gradient(weight) for weight, _ in used]
        self._adamw(values, gradients, means, squares, [], counts, lr=rate, maximize=False)
        for weight, (value, *_) in used:
            if value is not weight:
                weight.copy_(value)


def _gradient(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    gradient = weight.grad.to_dense() if weight.grad.is_sparse else weight.grad
    return gradient.float() if weight.dtype in HALF_TYPES else gradient
