"""Padding that comes without a mask: a run of one value at the start or the end of some examples.

Ordinary data has such runs too. So a run counts only if it is too long for chance, given the rest of the batch.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from permlab._core import plural
from permlab.calling.declarations import IGNORED
from permlab.calling.example import Example, Examples

_SURE, _POSSIBLE = math.log(1e-3), math.log(0.02)
"""Runs are padding if the log of their chance is below the first number. Below the second, the user is warned."""
_MOST_ELSEWHERE = 0.1
"""The largest share of the real elements that may equal the padding."""
_MOST_VALUES = 10_000
"""The number of values that a continuous feature is taken to choose from."""


@dataclass
class Unmasked:
    """The examples of a batch, with the padding that their values reveal."""

    examples: Examples
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    marks: dict[tuple[str, str], dict[int, Tensor]] = field(default_factory=dict)
    """For a tensor and an axis, the value in the padding of each example. A speech processor gives each its own."""

    def search(self) -> None:
        schema = self.examples[0].schema
        for axis in (name for name, each in schema.axes.items() if not (each.padded or each.shared)):
            lists = [key for key, each in schema.fields.items() if schema.edges_of(each) == axis]
            if len(self.examples[0].real[axis]) > 1 and (keys := lists + schema.features(axis)):
                self._search_along(axis, keys, are_edges=bool(lists))

    def _search_along(self, axis: str, keys: list[str], are_edges: bool) -> None:
        rows = {key: torch.stack([each.rows(key, axis).detach() for each in self.examples]) for key in keys}
        rows = {key: each[..., None].flatten(2) for key, each in rows.items() if each.numel() and not each.is_complex()}
        for key in (key for key in rows if rows[key].dtype != torch.bool):
            if not (runs := list(_runs(rows[key].double().nan_to_num(1e300), are_edges))):
                continue
            in_doubt, _, hidden = min(runs, key=lambda each: each[:2])
            marks = {other: found for other in rows if (found := _marks(rows[other], hidden))}
            if keys[0] not in marks:  # Labels may well be blank where the input is not.
                continue
            seen = (
                f"{key} has a run of {next(iter(marks[key].values())).item():.4g} at an end of the axis {axis} in "
                f"{plural(int(hidden.any(1).sum()), 'example')}"
            )
            if not in_doubt and not any(map(_is_linked, self.examples, [axis] * len(hidden), hidden)):
                self.marks |= {(other, axis): found for other, found in marks.items()}
                self.notes.append(f"{seen}, which was read as padding. A mask of all True would say that it is data.")
                self._hide(axis, hidden)
                return
            if key == keys[0]:
                self.warnings.append(f"{seen}. It was read as data. If it is padding, pass a mask.")

    def _hide(self, axis: str, hidden: Tensor) -> None:
        schema = self.examples[0].schema
        schema = replace(schema, axes={**schema.axes, axis: replace(schema.axes[axis], padded=True, unmasked=True)})
        pairs = zip(self.examples, hidden, strict=True)
        self.examples = tuple(replace(each, schema=schema, real={**each.real, axis: ~own}) for each, own in pairs)

    def marked(self, example: Example, key: str) -> Tensor:
        """A tensor whose padding holds its mark, whatever was done to it. The model may look for that very value."""
        values, described = example.tensors[key], example.schema.fields[key]
        for axis in described.dims:
            if marks := self.marks.get((key, axis)):
                mark = marks.get(example.name, next(iter(marks.values()))).item()
                if not described.into or mark <= 0:  # Any other node is renumbered, and may be gone.
                    values = values.masked_fill(example.padding(described.dims, axis), mark)
        return values


def _marks(rows: Tensor, hidden: Tensor) -> dict[int, Tensor]:
    """The one value that each padded example has throughout its padding. Empty if some example has several."""
    parts = {index: rows[index, own].flatten() for index, own in enumerate(hidden) if own.any()}
    is_blank = all(part.isnan().all() or (part == part[0]).all() for part in parts.values())
    return {index: part[0] for index, part in parts.items()} if is_blank else {}


def _is_linked(example: Example, axis: str, hidden: Tensor) -> bool:
    """Whether a hidden node has a neighbour. Then it is a real node whose features are blank."""
    links = example.links(axis)
    return links is not None and bool(hidden[links[:, links[0] != links[1]]].any())


def _leading(flags: Tensor) -> Tensor:
    """In each row, the flags before the first False."""
    return flags.cummin(1).values


def _runs(rows: Tensor, are_edges: bool) -> Iterator[tuple[bool, float, Tensor]]:
    """The runs in `(examples, n, d)` rows that may be padding: whether they are in doubt, their chance, and where."""
    d, steps = rows.shape[2], rows.diff(dim=1)
    is_sorted = d == 1 and bool((steps >= 0).all() or (steps <= 0).all())
    if d == 1 and (ignored := _leading(rows[..., 0].flip(1) == IGNORED).flip(1)).any():
        yield False, -math.inf, ignored  # No real label has that value.
        return
    for at_end, at_start in ((True, False), (False, True), (True, True)):
        marks = _likely_marks(rows.flip(1) if at_end else rows)
        hits = (rows == marks).all(2)
        first, last = _leading(hits) & at_start, _leading(hits.flip(1)).flip(1) & at_end
        real = ~(first | last)
        runs = ~real & real.any(1, keepdim=True)  # An example that is all blank is no evidence.
        if not runs.any():
            continue
        elsewhere, both = float(hits[real].double().mean()), at_start and at_end
        # One blank row is common in data: a first point at the origin, a loop, a row of zeros after a ReLU.
        is_single = not (runs[:, 1:] & runs[:, :-1]).any()
        if both and (elsewhere or not (first & runs).any()):
            continue
        if is_single and (are_edges or first[:, 0].all() or (d == 1 and (at_start or marks.any()))):
            continue
        is_weak = is_single and (d == 1 or at_start or last[:, -1].all() or (rows == marks)[real].any())
        is_frame = len(rows) > 1 and (hits[:, 0] & hits[:, -1]).all()  # as in pictures on a black ground
        chance = _chance(rows, real, runs, marks, ends=len(rows) * (at_start + at_end))
        chance += both * math.log(100)  # Padding at both ends is rare.
        if chance < (_SURE if elsewhere or is_sorted else _POSSIBLE):
            is_odd = elsewhere > _MOST_ELSEWHERE or is_weak or is_sorted or is_frame
            yield bool(chance >= _SURE or is_odd), chance, ~real


def _likely_marks(rows: Tensor) -> Tensor:
    """The value with the longest runs at the start. Continuous data may have another in each example."""
    own = rows[:, :1, :1]
    lengths = _leading((rows == own).all(2)).sum(1) % rows.shape[1]  # A constant example has no run.
    values, which = own.flatten().unique(return_inverse=True)
    usual = values[(which.bincount(lengths) + 0.5 * (values == 0)).argmax()]
    return own.where((own != own.round()) & (lengths * rows.shape[2] > 1)[:, None, None], usual)


def _choices(data: Tensor, marks: Tensor) -> float:
    """How many values an entry may take: the steps of a grid, or very many if the data is continuous."""
    span = float(torch.maximum(data.max(), marks.max()) - torch.minimum(data.min(), marks.min()))
    for scale in (1, 10, 100):
        if (scale * data - (scale * data).round()).abs().max() < 1e-4:
            return min(scale * span + 1, _MOST_VALUES)
    is_clipped = data.min() >= 0 and not marks.any()  # After a ReLU, 0 is no rare value.
    distinct = len(data.flatten()[:_MOST_VALUES].unique())
    return _MOST_VALUES if distinct > 0.9 * data.numel() and not is_clipped else distinct


def _chance(rows: Tensor, real: Tensor, runs: Tensor, marks: Tensor, ends: int) -> float:
    """The log of the chance that rows like the real ones form runs of this total length at so many `ends`.

    It follows Laplace's rule of succession: each row that equals the mark makes the next such row more likely.
    """
    data, equal = rows[real], (rows == marks)[real]
    (n, d), total = data.shape, int(runs.sum())
    values = _choices(data, marks)
    shares = equal.sum(0).clamp(min=0.5).double() / n if equal.any() else rows.new_full((d,), 1 / (n + values))
    earlier = torch.arange(total, dtype=torch.float64)
    each = (equal.all(1).sum() + 1 + earlier) / (n + 1 / shares.prod().clamp(min=1e-100) + earlier)
    if d == 1:  # A series may tend to repeat its last value.
        each = each.clamp(min=((rows.diff(dim=1) == 0)[..., 0] & real[:, 1:] & real[:, :-1]).sum() / n)
    ways = math.lgamma(total + ends) - math.lgamma(total + 1) - math.lgamma(ends)
    free_choices = int(marks[runs.any(1)].unique().count_nonzero())  # Any value but 0 is one among many.
    return float(each.log().sum() + ways + free_choices * math.log(values))


def has_run(x: Tensor) -> bool:
    """Whether a batch of shape `(examples, n, ...)` has a run that may be read as padding. The usual no is quick."""
    if x.shape[1] < 2 or not x.numel() or x.is_complex() or x.dtype == torch.bool:
        return False
    rows = x.detach().reshape(*x.shape[:2], -1)
    # Such a run begins with two blank rows, or else it is a last row of several entries or an ignored label.
    first, last = rows[:, :2].flatten(1), rows[:, -2:, 0] if rows.shape[2] == 1 else rows[:, -1]
    ends = (each.cpu().double().nan_to_num(1e300).numpy() for each in (first, last))
    if not any((each == each[:, :1]).all(1).any() or IGNORED in each for each in ends):
        return False
    return not all(in_doubt for in_doubt, _, _ in _runs(rows.cpu().double().nan_to_num(1e300), False))
