"""The error of a model on the watched batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab.diagnosis.orbits import Orbits

Metric = Callable[[Tensor, Tensor], Any]
"""From outputs and targets, with one flat row for each example, to their mean score."""
IGNORED = -100
"""The class of a target that does not count, as in torch's `cross_entropy` and in Hugging Face's labels."""
_OWN_METRIC = "pass metric=, a function of the outputs and the targets"


def accuracy(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs.view(*targets.shape, -1).argmax(-1) == targets)[targets.long() != IGNORED].double().mean()


def mean_absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs.double() - targets).abs().mean()


class Targets:
    """The targets of each example, lined up with its outputs, and the metric that compares the two."""

    def __init__(self, targets: Any, orbits: Orbits, metric: Metric | None) -> None:
        self.metric, values, sizes = metric, as_tensor(targets, "targets").detach().cpu(), orbits.sizes
        self._orbits = orbits
        if values.shape[:1] == (len(sizes),):
            self._rows = list(values)
        elif values.shape[:1] == (sum(sizes),):
            self._rows = list(values.split(sizes))
        else:
            raise PermlabError(
                f"targets has shape {tuple(values.shape)} but the batch holds {len(sizes)} examples; "
                "pass one row for each example, or for each node of a batch of graphs"
            )
        counted = values if values.is_floating_point() else values[values.long() != IGNORED]
        self._is_binary = bool(((counted == 0) | (counted == 1)).all())
        self._are_classes = not values.is_floating_point() and bool((counted >= 0).all())
        self._has_ignored = counted.numel() < values.numel()
        self._lined_up: dict[tuple[int, ...], Tensor] = {}

    @property
    def name(self) -> str:
        name = getattr(self.metric, "__name__", "")
        return name.replace("_", " ") if name.isidentifier() else "metric"

    def score(self, outputs: Tensor, rows: list[int]) -> tuple[float, float]:
        """The metric of flat outputs, which hold equally many rows for one of these examples after another.

        The second number is its weight in a mean over several calls. An ignored target has none.
        """
        if (targets := self._lined_up.get(key := (*rows, len(outputs)))) is None:
            targets = torch.stack([self._without_padding(row).flatten() for row in rows])
            targets = self._lined_up[key] = targets.repeat_interleave(len(outputs) // len(rows), 0)
        self.metric = self.metric or self._usual_metric(outputs.shape[1], targets)
        weight: float = len(rows)
        if self.metric is accuracy and self._has_ignored:  # Each target that counts weighs the same, as in the loss.
            weight *= int((targets != IGNORED).sum()) / len(targets)
        return float(self.metric(outputs, targets)) if weight else 0.0, weight

    def _without_padding(self, row: int) -> Tensor:
        orbits, values = self._orbits, self._rows[row]
        if not values.ndim or len(values) == orbits.sizes[row]:
            return values
        example = orbits.example(row)
        has_rows = len(values) == example.width(orbits.axis) and orbits.outputs.follows(orbits.axis)
        return values[example.places(orbits.axis)] if has_rows else values

    def _usual_metric(self, width: int, targets: Tensor) -> Metric:
        classes, rest = divmod(width, targets.shape[1])
        if not rest and classes > 1 and self._are_classes and targets.max() < classes:
            return accuracy
        if width != targets.shape[1]:
            raise PermlabError(
                f"the model returns {width} numbers for an example, which has {targets.shape[1]} as its target, and "
                f"those are no classes; {_OWN_METRIC}"
            )
        if self._is_binary:
            raise PermlabError(
                f"the targets are 0 and 1, and the outputs may be logits or probabilities; {_OWN_METRIC}"
            )
        return mean_absolute_error
