"""A network together with the units of its task."""

from typing import Any

import torch
from torch import Tensor, nn

from permlab._core.errors import PermlabError
from permlab.models.layers import Shape
from permlab.symmetry.batches import Batch


class Predictor(nn.Module):
    """Takes raw inputs, standardises them for `network`, and returns scores in the task's own units.

    Scores are `(batch,)` for regression, and logits of shape `(batch, classes)` or `(batch, labels)` otherwise.
    """

    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_scale: Tensor

    def __init__(self, network: nn.Module, shape: Shape, any_size: bool = True) -> None:
        super().__init__()
        self.network, self.largest = network, None if any_size else shape.largest
        for name, size in (("input", shape.features), ("target", 1)):
            self.register_buffer(f"{name}_mean", torch.zeros(size))
            self.register_buffer(f"{name}_scale", torch.ones(size))

    def fit_units(self, elements: Tensor, targets: Tensor) -> None:
        """Take the means and deviations from `(count, features)` training elements, and from their targets."""
        deviation, self.input_mean = torch.std_mean(elements, dim=0)
        self.input_scale = deviation.where(deviation > 0, 1)
        if targets.is_floating_point():
            self.target_scale, self.target_mean = torch.std_mean(targets[:, None], dim=0)

    def standardize(self, batch: Batch) -> Batch:
        x, *rest = batch.values
        return batch.with_values((x - self.input_mean) / self.input_scale, *rest)

    def forward(self, x: Tensor, *rest: Tensor | None) -> Tensor:
        x = x[..., None] if x.ndim == 2 else x
        masked = bool(rest) and rest[-1] is not None and rest[-1].ndim == 2
        if self.largest and not masked and x.shape[1] > self.largest:
            raise PermlabError(f"this model has weights for {self.largest} positions; pass no more, not {x.shape[1]}")
        outputs = self.network((x.to(self.input_mean.dtype) - self.input_mean) / self.input_scale, *rest)
        return (outputs * self.target_scale + self.target_mean).squeeze(-1)


class LabelPredictor(Predictor):
    """For several yes-or-no answers. Training gives a rare answer more weight, and `target_mean` takes that back out,
    so that the scores are the logits of probabilities."""

    def __init__(self, network: nn.Module, shape: Shape, any_size: bool = True) -> None:
        super().__init__(network, shape, any_size)
        self.target_mean = torch.zeros(shape.outputs)

    def fit_units(self, elements: Tensor, targets: Tensor) -> None:
        """Features are left as they are. A yes is weighted by the square root of the odds against it."""
        self.target_mean = (((targets == 1).sum(0) + 1) / ((targets == 0).sum(0) + 1)).log() / 2

    def forward(self, x: Tensor, *rest: Tensor | None) -> Tensor:
        return self.network(x.to(self.input_mean.dtype), *rest) + self.target_mean

    def standardize(self, batch: Any) -> Any:
        return batch


class NodePredictor(LabelPredictor):
    """For the class of each node. Features are left as they are, since scaling would inflate the rarest words."""

    def fit_units(self, elements: Tensor, targets: Tensor) -> None:
        pass


class ClassProbability(nn.Module):
    """One number to plot for a classifier: the probability that it gives to class or label `label`."""

    def __init__(self, classifier: nn.Module, label: int, independent: bool = False) -> None:
        super().__init__()
        self.classifier, self.label, self.independent = classifier, label, independent

    def forward(self, *inputs: Tensor | None) -> Tensor:
        logits = self.classifier(*inputs)
        return (logits.sigmoid() if self.independent else logits.softmax(-1))[:, self.label]
