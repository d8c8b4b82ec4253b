"""A network together with the units of its task."""

from itertools import zip_longest

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, moved
from permlab._core.devices import with_float64
from permlab.datasets import Task
from permlab.datasets.examples import Taken
from permlab.datasets.objectives import Units
from permlab.models.items import ItemEmbedding
from permlab.models.layers import RandomTable, Shape
from permlab.models.own import OwnNetwork
from permlab.models.own.shift import Elements, Shifted


class Predictor(nn.Module):
    """Takes raw inputs, standardises them for `network`, and returns scores in the task's own units.

    Scores are `(batch,)` for regression, and logits of shape `(batch, classes)` or `(batch, labels)` otherwise.
    A user's own module gets its inputs unscaled and keeps its own units, so that it works alone after training.
    """

    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_scale: Tensor
    training_mean: Tensor
    correction: Tensor
    """The part of `target_mean` that undoes oversampling. A user's module learns it, as the loss subtracts it."""

    def __init__(self, network: nn.Module, task: Task, shape: Shape, any_size: bool = True) -> None:
        super().__init__()
        self.network, self.largest = network, None if any_size else shape.largest
        self.on_nodes, self.has_labels = task.kind == "nodes", bool(task.labels)
        self.is_own = isinstance(network, OwnNetwork)
        self.reads_integers = task.has_integer_inputs
        embeds = task.vocabularies and not self.is_own
        self.items = ItemEmbedding(task.features, task.vocabularies) if embeds else None
        self.register_buffer("input_mean", torch.zeros(task.features))
        self.register_buffer("input_scale", torch.ones(task.features))
        self.register_buffer("target_mean", torch.zeros(shape.outputs if self.on_nodes or self.has_labels else 1))
        self.register_buffer("target_scale", torch.ones(1))
        for name in ("training_mean", "correction"):  # Only the loss reads these, so they are not stored.
            self.register_buffer(name, torch.zeros_like(self.target_mean), persistent=False)

    @property
    def units(self) -> Units:
        return Units(self.input_mean, self.input_scale, self.target_mean, self.target_scale, self.training_mean)

    def set_units(self, units: Units) -> None:
        if self.is_own:
            self.correction.copy_(units.target_mean - units.training_mean)
            return
        if any(isinstance(layer, RandomTable) for layer in self.network.modules()):  # It looks up the raw integers.
            units = units._replace(input_mean=torch.zeros(1), input_scale=torch.ones(1))
        for buffer, values in zip(self.units, units, strict=True):
            buffer.copy_(values)

    def standalone(self, task: Task) -> nn.Module:
        """The user's module, or else this model, for the numbers of the file. `Shifted` applies what it lacks."""
        own = self.network if isinstance(self.network, OwnNetwork) else None
        kept, kept_target = (own.convention.offsets, own.convention.target_offset) if own else ((), 0.0)
        offsets = [whole - part for whole, part in zip_longest(task.offsets, kept, fillvalue=0.0)]
        offsets.append(task.target_offset - kept_target)
        module, elements = (own.module, own.elements) if own else (self, Elements("x", 0, "input_mean"))
        return Shifted(module, torch.tensor(offsets, dtype=torch.float64), elements) if any(offsets) else module

    def place(self, device: torch.device) -> torch.device:
        """Move to a device, and return it. A module in float64 stays on the CPU if the device lacks that type."""
        if any(each.dtype.to_real() == torch.float64 for each in (*self.parameters(), *self.buffers())):
            device = with_float64(device)
        self.to(device)
        return device

    def standardize(self, batch: Taken) -> Taken:
        return batch.with_values(self._standardized(batch.x), *batch.values[1:])  # type: ignore[return-value]

    def forward(self, x: Tensor, *rest: Tensor | None) -> Tensor:
        device = self.input_mean.device
        x = moved(x, device, self.input_mean.dtype if x.is_floating_point() else None)
        rest = tuple(each.to(device) if isinstance(each, Tensor) else each for each in rest)
        x = x[..., None] if x.ndim == 2 and not self.on_nodes else x
        masked = bool(rest) and rest[-1] is not None and rest[-1].ndim == 2
        if self.largest and not masked and x.shape[1] > self.largest:
            raise PermlabError(f"this model has weights for {self.largest} positions; pass no more, not {x.shape[1]}")
        if self.items is not None:
            self.items.check(x)
        return self.as_scores(self.network(self._standardized(x), *rest))

    def as_scores(self, outputs: Tensor) -> Tensor:
        """The network's outputs in the task's own units."""
        scores = outputs * self.target_scale + self.target_mean
        return scores if self.has_labels else scores.squeeze(-1)

    def _standardized(self, x: Tensor) -> Tensor:
        """A task on nodes passes its whole graph in every call, and never scales it."""
        if self.is_own and self.reads_integers:
            if x.is_floating_point() and (x != x.round()).any():
                raise PermlabError("this module reads integers, which cannot be blended; use Birkhoff.shuffling()")
            return x.long()
        x = x.to(self.input_mean.dtype)
        if self.on_nodes or self.is_own:
            return x
        x = (x - self.input_mean) / self.input_scale
        return x if self.items is None else self.items(x)


class ClassProbability(nn.Module):
    """One number to plot for a classifier: the probability that it gives to class or label `label`."""

    def __init__(self, classifier: nn.Module, task: Task, label: int) -> None:
        super().__init__()
        self.classifier, self.objective, self.label = classifier, task.objective, label

    def forward(self, *inputs: Tensor | None) -> Tensor:
        return self.objective.prediction(self.classifier(*inputs))[:, self.label]
