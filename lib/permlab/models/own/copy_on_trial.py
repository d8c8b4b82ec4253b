"""A copy of a user's module with a few training examples, on which experiments are made."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor, nn

from permlab._core import borrowed_generators
from permlab.models.layers import Shape
from permlab.models.own.convention import Convention, rows_from
from permlab.symmetry import Batch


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
        before = [(each.data, each.requires_grad) for each in weights]
        try:
            yield weights
        finally:
            for weight, (data, requires_grad) in zip(weights, before, strict=True):
                weight.data, weight.requires_grad = data, requires_grad
