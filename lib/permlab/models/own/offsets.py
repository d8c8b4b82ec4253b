"""Finding by experiment which of a file's large offsets a module deals with itself.

An ordinary module learns only from numbers without such an offset. One that standardises with its own constants needs
the numbers of the file.

The rules are:

- A feature keeps its offset if the module subtracts it. Then some intermediate result is at least 10 times smaller with
  the offset than both without it and with twice the offset. For a result that depends on trainable weights, the factor
  is 100.
- All features keep their offsets if the module otherwise fails, gives outputs that are not finite, or makes all
  elements equal before they reach a trainable weight. A logarithm can do that, and so can `clamp`.
- The target keeps its offset if the untrained outputs are nearer to that offset than to 0.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from permlab.datasets import Task
from permlab.models.own.convention import Convention, in_module_form
from permlab.models.own.copy_on_trial import CopyOnTrial
from permlab.symmetry import Batch

_SMALLER, _SMALLER_AFTER_WEIGHTS = 10, 100
"""By this factor a result must shrink at the file's numbers. Random weights could reach the first by chance."""


def find_offsets(twin: CopyOnTrial, convention: Convention, centred: Batch, task: Task) -> Convention:
    """The convention with the offsets that the module must get back. `centred` holds examples as the task has them."""
    twin.module.eval()
    trials = _Trials(twin, convention, centred)
    offsets = trials.input_offsets(task.offsets) if any(task.offsets) else ()
    rows = trials.call(offsets).rows if task.target_offset else None
    adds_offset = rows is not None and (rows - task.target_offset).abs().mean() < rows.abs().mean()
    return replace(convention, offsets=offsets, target_offset=task.target_offset if adds_offset else 0.0)


class _Call(NamedTuple):
    """What one call of the module has computed."""

    steps: list[Tensor]
    rows: Tensor | None
    """The outputs, or None if the call has failed."""


@dataclass
class _Trials:
    """Calls of the module on the same examples with different offsets."""

    twin: CopyOnTrial
    convention: Convention
    centred: Batch

    def call(self, offsets: Sequence[float]) -> _Call:
        batch = in_module_form(self.centred, self.twin.shape, self.twin.start.dtype, offsets)
        recorder, rows = _Recorder(), None
        with suppress(Exception), recorder:  # The module may be unable to read these numbers.
            rows = self.twin.rows(batch, self.convention).detach()
        return _Call(recorder.results, rows)

    def input_offsets(self, offsets: tuple[float, ...]) -> tuple[float, ...]:
        """The offset of each feature that the module needs, and 0 for the others. It is empty if all are 0."""
        without = self.call([0.0] * len(offsets))

        def is_subtracted(feature: int) -> bool:
            alone = [offset if place == feature else 0.0 for place, offset in enumerate(offsets)]
            once, twice = self.call(alone), self.call([2 * offset for offset in alone])
            return any(map(_vanishes_between, without.steps, once.steps, twice.steps))

        found = tuple(offset if offset and is_subtracted(feature) else 0.0 for feature, offset in enumerate(offsets))
        if not self._can_read(found) and self._can_read(offsets):
            return offsets  # The module takes a logarithm, for example, or limits its inputs to a range.
        return found if any(found) else ()

    def _can_read(self, offsets: Sequence[float]) -> bool:
        """Whether the outputs are finite, and the differences between the elements reach a trainable weight."""
        blank = self.centred.with_values(torch.zeros_like(self.centred.x), *self.centred.values[1:])
        given, constant = self.call(offsets), replace(self, centred=blank).call(offsets)
        if given.rows is None or not given.rows.isfinite().all():
            return False
        pairs = zip(given.steps, constant.steps, strict=False)
        return any(first.requires_grad and not torch.equal(first, second) for first, second in pairs)


def _vanishes_between(without: Tensor, once: Tensor, twice: Tensor) -> bool:
    """Whether a result is far smaller with an offset than both without it and with twice as much, as `x - mean` is."""
    if not without.shape == once.shape == twice.shape:
        return False
    factor, changed = _SMALLER_AFTER_WEIGHTS if once.requires_grad else _SMALLER, without != once
    left, middle, right = (each[changed].float().abs().mean() for each in (without, once, twice))
    return bool(factor * middle < torch.minimum(left, right))


class _Recorder(TorchFunctionMode):
    """Keeps the result of every torch function, since a module may standardise outside its layers."""

    def __init__(self) -> None:
        super().__init__()
        self.results: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_dense = type(result) is Tensor and result.layout == torch.strided and not result.is_nested
        if is_dense and result.is_floating_point():
            self.results.append(result.detach().clone().requires_grad_(result.requires_grad))
        return result
