"""The gradients of a model's parameters, as one short vector that can be compared like any output."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import pad

from permlab.auditing.runtime.scale import Output

GRADIENTS = "the gradients"
"""The key of that vector among the outputs."""
_ENTRIES_PER_PARAMETER = 64
_CHEAP_ENTRIES = 2**21
_GOLDEN_ANGLE = 2.399963


def objective(outputs: Mapping[int, Output]) -> Tensor:
    """A stand-in for the user's loss: a weighted sum of the outputs at the real elements.

    An entry's weight depends on the names of its example and its element, so it is the same on both sides of a trial.
    """
    total = torch.zeros((), dtype=torch.float64)
    for name, output in outputs.items():
        for part in output.values():
            total = total + part.where(part.isfinite(), 0) @ _weights(len(part), name)
    return total


def smallest(parameters: Sequence[Tensor]) -> list[Tensor]:
    """As many of the smallest parameters as are cheap. Their gradients have passed through the large ones too."""
    by_size = sorted(parameters, key=Tensor.numel)
    totals = accumulate(each.numel() for each in by_size)
    return by_size[: max(1, sum(total <= _CHEAP_ENTRIES for total in totals))]


def gradients_of(total: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """The gradient for each tensor, on the CPU. It is infinite where it is not a number, so that it can be compared."""
    found: Sequence[Tensor | None] = [None] * len(tensors)
    if total.requires_grad and tensors:
        found = torch.autograd.grad(total, tensors, allow_unused=True)
    dense = (
        torch.zeros(tensor.shape) if each is None else each.to_dense()
        for tensor, each in zip(tensors, found, strict=True)
    )
    return [each.real.cpu().double().nan_to_num(torch.inf, torch.inf, torch.inf) for each in dense]


def summary(gradients: Sequence[Tensor]) -> Tensor:
    """A few weighted sums of each gradient. All share one scale, since a gradient may be zero but for rounding."""
    sums = [torch.zeros(0, dtype=torch.float64)]
    for gradient in gradients:
        columns = max(1, min(gradient.numel(), _ENTRIES_PER_PARAMETER))
        rows = pad(gradient.flatten(), (0, -gradient.numel() % columns)).view(-1, columns)
        sums.append((1 + _weights(len(rows), 0) / 2) @ rows)
    return torch.cat(sums)


def _weights(count: int, offset: int) -> Tensor:
    """Numbers between −1 and 1 that follow no pattern which a model could have."""
    return torch.cos(_GOLDEN_ANGLE * torch.arange(count, dtype=torch.float64) + offset)
