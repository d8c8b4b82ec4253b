"""The error of a model on the watched batch."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab.calling import BATCH, OTHER, names_of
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


def _next_tokens(targets: Tensor, model: Any, batch: Any) -> Tensor:
    """A causal language model of Hugging Face takes its input as labels, and compares each output with the next."""
    tokens = batch.get("input_ids") if isinstance(batch, Mapping) else None
    if not isinstance(tokens, Tensor) or tokens.shape != targets.shape or not hasattr(model, "can_generate"):
        return targets
    are_the_input = ((targets == tokens.cpu()) | (targets == IGNORED)).all()
    if not are_the_input or not model.can_generate() or model.config.is_encoder_decoder:
        return targets
    return torch.nn.functional.pad(targets[:, 1:], (0, 1), value=IGNORED)


class Targets:
    """The targets of each example, lined up with its outputs, and the metric that compares the two."""

    def __init__(self, targets: Any, orbits: Orbits, metric: Metric | None, batch: Any) -> None:
        self.metric, values, sizes = metric, as_tensor(targets, "targets").detach().cpu(), orbits.sizes
        self._orbits, values = orbits, _next_tokens(values, orbits.model, batch)
        self._classes_first: tuple[int, int] | None = None
        """If the classes come before the targets' axes, the number of classes and that of the targets after them."""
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
            targets = torch.stack([self._like_the_output(row).flatten() for row in rows])
            targets = self._lined_up[key] = targets.repeat_interleave(len(outputs) // len(rows), 0)
        self.metric = self.metric or self._usual_metric(outputs.shape[1], targets)
        if self._classes_first:
            outputs = outputs.view(len(outputs), -1, *self._classes_first).mT.flatten(1)
        weight: float = len(rows)
        if self.metric is accuracy and self._has_ignored:  # Each target that counts weighs the same, as in the loss.
            weight *= int((targets != IGNORED).sum()) / len(targets)
        return float(self.metric(outputs, targets)) if weight else 0.0, weight

    @cached_property
    def _output_axes(self) -> list[tuple[str, int]] | None:
        """The name and the length of each axis of one example's output. None if the model returns several tensors."""
        orbits = self._orbits
        if len(specs := orbits.outputs.specs) != 1:
            return None
        ((path, spec),) = specs.items()
        leaf = orbits.leaves(orbits.given).get(path)
        orbits.undo()
        if leaf is None or leaf.ndim != len(names_of(spec)):
            return []
        return [(name, length) for name, length in zip(names_of(spec), leaf.shape, strict=True) if name != BATCH]

    def _like_the_output(self, row: int) -> Tensor:
        """A flat output has the axes of the elements first, and no padding."""
        orbits, values = self._orbits, self._rows[row]
        if values.numel() == 1:
            return values
        axes = self._output_axes or []
        dims = [dim for dim, (name, _) in enumerate(axes) if name != OTHER]
        others = [(dim, length) for dim, (name, length) in enumerate(axes) if name == OTHER]
        if values.ndim == len(axes) and all(values.shape[dim] == length for dim, length in others):
            values = values.movedim(dims, list(range(len(dims))))
        names = [axes[dim][0] for dim in dims] if axes else [orbits.axis] * orbits.outputs.follows(orbits.axis)
        for dim, name in enumerate(names[: values.ndim]):
            example = orbits.example(row)
            if name in example.slots and values.shape[dim] == example.width(name) != example.size(name):
                values = values.index_select(dim, example.places(name))
        return values

    def _find_the_classes(self, classes: int) -> None:
        """torch's losses have them before the axes of the targets, and Hugging Face's models after those."""
        if self._output_axes is None:
            raise PermlabError(
                "the model returns several tensors, and it is not clear which one the classes belong to; watch a "
                f"function that returns that one, or {_OWN_METRIC}"
            )
        lengths = [length for name, length in self._output_axes if name == OTHER and length > 1]
        if len(lengths) < 2:
            return
        given = [length for length in self._rows[0].shape if length > 1][1 - len(lengths) :]
        are_first, are_last = lengths == [classes, *given], lengths == [*given, classes]
        if are_first == are_last:
            raise PermlabError(f"it is not clear which axis of the output holds the classes; {_OWN_METRIC}")
        self._classes_first = (classes, math.prod(given)) if are_first else None

    def _usual_metric(self, width: int, targets: Tensor) -> Metric:
        classes, rest = divmod(width, targets.shape[1])
        if not rest and classes > 1 and self._are_classes and targets.max() < classes:
            self._find_the_classes(classes)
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
