"""A network together with the units of its task."""

import torch
from torch import Tensor, nn

from permlab._core import PermlabError
from permlab.datasets import Task
from permlab.datasets.examples import Taken
from permlab.datasets.objectives import Units
from permlab.models.layers import RandomTable, Shape


class Predictor(nn.Module):
    """Takes raw inputs, standardises them for `network`, and returns scores in the task's own units.

    Scores are `(batch,)` for regression, and logits of shape `(batch, classes)` or `(batch, labels)` otherwise.
    """

    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_scale: Tensor

    def __init__(self, network: nn.Module, task: Task, shape: Shape, any_size: bool = True) -> None:
        super().__init__()
        self.network, self.largest = network, None if any_size else shape.largest
        self.on_nodes, self.has_labels = task.kind == "nodes", bool(task.labels)
        self.register_buffer("input_mean", torch.zeros(shape.features))
        self.register_buffer("input_scale", torch.ones(shape.features))
        self.register_buffer("target_mean", torch.zeros(shape.outputs if self.on_nodes or self.has_labels else 1))
        self.register_buffer("target_scale", torch.ones(1))

    @property
    def units(self) -> Units:
        return Units(self.input_mean, self.input_scale, self.target_mean, self.target_scale)

    def set_units(self, units: Units) -> None:
        if any(isinstance(layer, RandomTable) for layer in self.network.modules()):  # It looks up the raw integers.
            units = units._replace(input_mean=torch.zeros(1), input_scale=torch.ones(1))
        for buffer, values in zip(self.units, units, strict=True):
            buffer.copy_(values)

    def standardize(self, batch: Taken) -> Taken:
        return batch.with_values(self._standardized(batch.x), *batch.values[1:])  # type: ignore[return-value]

    def forward(self, x: Tensor, *rest: Tensor | None) -> Tensor:
        x = x[..., None] if x.ndim == 2 and not self.on_nodes else x
        masked = bool(rest) and rest[-1] is not None and rest[-1].ndim == 2
        if self.largest and not masked and x.shape[1] > self.largest:
            raise PermlabError(f"this model has weights for {self.largest} positions; pass no more, not {x.shape[1]}")
        outputs = self.network(self._standardized(x.to(self.input_mean.dtype)), *rest)
        scores = outputs * self.target_scale + self.target_mean
        return scores if self.has_labels else scores.squeeze(-1)

    def _standardized(self, x: Tensor) -> Tensor:
        """A task on nodes passes its whole graph in every call, and never scales it."""
        return x if self.on_nodes else (x - self.input_mean) / self.input_scale


class ClassProbability(nn.Module):
    """One number to plot for a classifier: the probability that it gives to class or label `label`."""

    def __init__(self, classifier: nn.Module, task: Task, label: int) -> None:
        super().__init__()
        self.classifier, self.objective, self.label = classifier, task.objective, label

    def forward(self, *inputs: Tensor | None) -> Tensor:
        return self.objective.prediction(self.classifier(*inputs))[:, self.label]
