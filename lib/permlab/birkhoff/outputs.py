"""Which of a model's outputs the penalty compares, and along which axes each should move with the elements.

A shape only suggests that: an axis may have as many entries as there are elements by chance. So where an output can
be read in several ways, trials on the model decide. If they cannot, `(batch, n, d)` is equivariant and `(batch, n)` is
invariant by convention, and the user is asked about other shapes.
"""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab._core.nested import label_each, tensors_in
from permlab.birkhoff.padding import feeder
from permlab.birkhoff.passes import Feed, Passes
from permlab.symmetry.batches import Batch, Sets, zero_padding
from permlab.symmetry.orders import shuffling_orders

OUTPUTS = ("auto", "invariant", "equivariant", "ignored")
Axes = tuple[int, ...]
Reading = TypeVar("Reading")
_EXACT, _CLEAR = 1e-3, 0.5
"""A reading fits exactly, or clearly best, if its error is below this share of the error of every other."""
_ROUNDING = 1e-6


class Output(NamedTuple):
    values: Tensor
    """`(batch, ...)`, with zeros at padding."""
    axes: Axes
    """The axes that run over the elements. An invariant output has none."""


def labelled(measured: Any, output: Any) -> list[tuple[Tensor, str]]:
    """The tensors to compare, each with its label from `OUTPUTS`.

    Of several tensors, `auto` leaves out integers and scalars, such as a loss.
    """
    tensors = tensors_in(measured)
    kept = []
    for values, label in zip(tensors, label_each(output, measured, OUTPUTS), strict=True):
        is_aside = len(tensors) > 1 and label == "auto" and (values.ndim == 0 or not values.is_floating_point())
        if label != "ignored" and not is_aside:
            kept.append((values, label))
    if not kept:
        raise PermlabError(
            f"the model returned a {type(measured).__name__} with no tensor to compare; return a tensor, or a tuple "
            "or a dictionary with one that is not ignored"
        )
    return kept


def along(axes: Axes, act: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Apply `act`, which works on axis 1, along each of the axes."""
    for axis in axes:
        values = act(values) if axis == 1 else act(values.movedim(axis, 1)).movedim(1, axis)
    return values


def tried_outputs(passes: Passes, feeds: list[Feed], measured: Any, output: Any, place: int) -> list[Tensor]:
    """One output in some trials. They run without dropout, unless the model then returns other tensors."""
    first = passes.trial(feeds[0])
    is_alike = [each.ndim for each in tensors_in(first)] == [each.ndim for each in tensors_in(measured)]
    return [labelled(passes.trial(feed, is_alike), output)[place][0] for feed in feeds]


def misfit(found: Tensor, expected: Tensor) -> float:
    """The norm of the difference, or 0 if that is rounding. Values that are not finite are left out."""
    error, size = (float(each.nan_to_num(0, 0, 0).norm()) for each in (found.float() - expected.float(), found.float()))
    return error if error > _ROUNDING * size else 0.0


def best_reading(errors: Mapping[Reading, float], exactly: bool = False) -> Reading | None:
    """The reading whose error is far below all others, if there is one."""
    best, second = sorted(errors, key=errors.__getitem__)[:2]
    return best if errors[best] < (_EXACT if exactly else _CLEAR) * errors[second] else None


class DenseOutputs:
    """Calls a model on `Sets` or `Graphs`, and reads its outputs."""

    def __init__(self, passes: Passes, batch: Batch, output: Any) -> None:
        self.passes, self.batch, self.output = passes, batch, output
        self.feed = feeder(passes, batch)
        self.axes: list[Axes] | None = None
        """The element axes of each output. The first outputs that are read decide them."""
        self._is_settled = True

    def settle(self) -> None:
        """Decide the axes now, for a caller whose own passes cannot be interrupted by trials."""
        if self.output != "invariant":
            key = repr(self.output), self.batch.x.shape[1:]
            if key not in self.passes.findings:
                self.read(self.passes.trial(self.feed(self.batch), evaluating=False), self.batch)
                if self._is_settled:
                    self.passes.findings[key] = self.axes
            self.axes = self.passes.findings.get(key, self.axes)

    def read(self, measured: Any, batch: Batch) -> list[Output]:
        """The outputs to compare, from a pass on `batch`."""
        found = [(_with_batch_axis(values, len(batch)), label) for values, label in labelled(measured, self.output)]
        if self.axes is None or len(self.axes) != len(found):
            self.axes = [self._axes(measured, place, *each) for place, each in enumerate(found)]
        outputs = []
        for (values, label), axes in zip(found, self.axes, strict=True):
            has_rows = label == "invariant" and values.ndim > 2 and values.shape[1] == batch.n
            outputs.append(Output(_cleared(values, (1,) if has_rows else axes, batch), axes))
        return outputs

    def _axes(self, measured: Any, place: int, values: Tensor, label: str) -> Axes:
        n = self.batch.n
        fitting = tuple(axis for axis in range(1, values.ndim) if values.shape[axis] == n)
        if label == "equivariant" and 1 not in fitting:
            raise PermlabError(
                f"an equivariant output needs a row for each of {n} elements, and this one has shape "
                f"{tuple(values.shape)}; return (batch, n, ...), or call it 'invariant' in output="
            )
        if label == "invariant" or not fitting:
            return ()
        usual = (1,) if label == "equivariant" or (1 in fitting and values.ndim > 2) else ()
        readings = [axes for count in range(len(fitting) + 1) for axes in combinations(fitting, count)]
        readings = [axes for axes in readings if label == "auto" or 1 in axes]
        if len(readings) == 1 or n == 1:
            return usual
        key = place, label, fitting
        if key in self.passes.findings:
            return tuple(self.passes.findings[key])
        errors = self._errors(measured, place, readings)
        axes = best_reading(errors, exactly=True)
        if axes is None:
            axes = self._following_the_size(measured, place, values.shape, fitting)
        if axes is None or axes not in readings:
            if not any(errors.values()):  # A constant output fits every reading, and has no penalty.
                self._is_settled = False
                return usual
            nearest = best_reading(errors)
            if nearest is None and not usual and values.ndim > 2:
                raise PermlabError(
                    f"an output of shape {tuple(values.shape)} may have an entry for each of the {n} elements, or "
                    f"{n} entries by chance, and the model takes no other size to show which; if they belong to the "
                    "elements, return them on axis 1, and otherwise pass output='invariant'"
                )
            # Being near to invariant is no evidence: a large position embedding has that effect on any output.
            axes = nearest or usual
        self.passes.findings[key] = axes
        return axes

    def _errors(self, measured: Any, place: int, readings: list[Axes]) -> dict[Axes, float]:
        """For each reading, how far the output for a shuffled batch is from what the reading expects."""
        batch = self.batch
        orders = shuffling_orders(batch.real, seed=0)
        tried = tried_outputs(
            self.passes, [self.feed(batch), self.feed(batch.permute(orders))], measured, self.output, place
        )
        old, new = (_with_batch_axis(each, len(batch)) for each in tried)
        expected = {axes: along(axes, lambda rows: Sets(rows).permute(orders).x, old) for axes in readings}
        return {axes: misfit(*(_cleared(each, axes, batch) for each in (new, expected[axes]))) for axes in readings}

    def _following_the_size(self, measured: Any, place: int, shape: torch.Size, fitting: Axes) -> Axes | None:
        """The axes that change with the number of elements, or None if the model takes only this number."""
        batch, n = self.batch, self.batch.n
        for size in (n - 1, n + 1) if n > 2 else (n + 1,):  # A single element would be broadcast to any size.
            other = batch.select(torch.arange(len(batch)), (torch.arange(size) % n)[None])
            try:
                (values,) = tried_outputs(self.passes, [self.feed(other)], measured, self.output, place)
            except Exception:  # A model may refuse a size in any way.
                continue
            if len(resized := _with_batch_axis(values, len(batch)).shape) == len(shape):
                return tuple(axis for axis in fitting if resized[axis] == size)
        return None


def _cleared(values: Tensor, axes: Axes, batch: Batch) -> Tensor:
    return along(axes, lambda rows: zero_padding(rows, batch.mask), values)


def _with_batch_axis(values: Tensor, count: int) -> Tensor:
    if count == 1 and values.shape[:1] != (1,):
        return values[None]  # The model squeezed its batch axis away.
    if values.shape[:1] != (count,):
        raise PermlabError(
            f"the model returned shape {tuple(values.shape)} for {count} examples; put the examples on the "
            "first axis or, if it returns several tensors, call this one 'ignored' in output="
        )
    return values
