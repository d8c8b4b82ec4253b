"""A copy of a user's module with a few training examples, on which experiments are made."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from permlab._core import borrowed_generators, temporarily
from permlab.models.layers import Shape
from permlab.models.own.convention import Convention, rows_from
from permlab.symmetry import Batch

_ROUNDING = 1e-4
"""Outputs count as equal if they differ by this share of the largest."""


@dataclass
class CopyOnTrial:
    """The experiments may change this module."""

    module: nn.Module
    batch: Batch
    """The examples, in the form that the module reads."""
    start: Convention
    """What is known of the convention before the experiments."""
    shape: Shape

    @property
    def name(self) -> str:
        return type(self.module).__name__

    def rows(self, batch: Batch, convention: Convention, untold: str | None = None) -> Tensor:
        """The outputs for a batch. `untold` is that of `Padding`. Every call draws the same random numbers."""
        with borrowed_generators(0):
            return rows_from(self.module, batch, convention, self.start.dtype, self.shape.outputs, untold)

    @contextmanager
    def borrowed_weights(self) -> Iterator[list[nn.Parameter]]:
        """The weights that are not integers. The block may replace their `data`, and unfreeze them."""
        weights = [each for each in self.module.parameters() if each.is_floating_point() or each.is_complex()]
        with ExitStack() as stack:
            for weight in weights:
                stack.enter_context(temporarily(weight, data=weight.data, requires_grad=weight.requires_grad))
            yield weights


def outputs_agree(first: Tensor, second: Tensor) -> bool:
    rounding = _ROUNDING * float(second.detach().nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(first, second, rtol=0, atol=rounding, equal_nan=True)
