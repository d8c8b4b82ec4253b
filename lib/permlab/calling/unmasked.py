"""Padding that comes without a mask: a run of one row at the start or the end of some examples.

Ordinary data has such runs too. So a run counts only if its value is known to mean padding, or if it is too long for
chance, given the rest of the batch.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import plural
from permlab.calling.clues import is_integer, names_a_sequence
from permlab.calling.declarations import IGNORED
from permlab.calling.discovery import find_modules
from permlab.calling.ends import alike_ends
from permlab.calling.example import Example, Examples
from permlab.calling.runs import Run, clocks, ends_of, runs_of

_FEATURES_AT_A_GLANCE, _ENDS = 8, [0, 1, -2, -1]


@dataclass
class Unmasked:
    """The examples of a batch, with the padding that their values reveal."""

    examples: Examples
    notes: list[str]
    warnings: list[str]
    marks: dict[tuple[str, str], dict[int, Tensor]] = field(default_factory=dict)
    """For a tensor and an axis, the value or the row in the padding of each example. Each may have its own."""
    features: dict[tuple[str, str], Tensor] = field(default_factory=dict)
    """The features that hold the mark, where others still vary in the padding."""
    undecided: list[str] = field(default_factory=list)
    """The runs that were read as data, though nothing tells that they are."""

    def search(self, model: Any, assumed: bool = False) -> None:
        """With `assumed`, every run that may be padding is read so."""
        for axis in (name for name, each in self.examples[0].schema.axes.items() if not (each.padded or each.shared)):
            if len(self.examples[0].real[axis]) > 1 and (rows := self._rows(axis)):
                self._search_along(axis, rows, model, assumed)

    def _rows(self, axis: str) -> dict[str, Tensor]:
        schema = self.examples[0].schema
        keys = [key for key, each in schema.fields.items() if schema.edges_of(each) == axis] + schema.features(axis)
        rows = {key: torch.stack([each.rows(key, axis).detach() for each in self.examples]) for key in keys}
        return {key: each for key, each in rows.items() if each.numel() and not each.is_complex()}

    def _search_along(self, axis: str, rows: dict[str, Tensor], model: Any, assumed: bool) -> None:
        rows = {key: each for key, each in rows.items() if not _is_clock(key, each)} or rows
        schema, first, is_settled = self.examples[0].schema, next(iter(rows)), False
        for key, given in ((key, each) for key, each in rows.items() if each.dtype != torch.bool):
            values, is_codes, is_named = _flat(given), is_integer(given) and given.ndim == 2, names_a_sequence(key)
            ignored = _ignored(given, None if key == first else rows[first])
            known = _padding_tokens(given, model) if is_codes and key == first else ()
            guessed = runs_of(values, not schema.fields[key].is_data, is_codes and is_named, is_named and not is_codes)
            runs = [(Run.PADDING, -math.inf, each, torch.tensor([True])) for each in (*ignored, *known)] or [*guessed]
            if not runs:
                continue
            run, chance, hidden, kept = min(runs, key=lambda each: each[:2])
            if not assumed and not (hidden := hidden & ~_typed_at_the_origin(given, hidden, rows)).any():
                continue
            blanked = rows if kept.all() else rows | {key: _without(given, hidden, kept)}
            marks = {other: found for other in rows if (found := _marks(blanked[other], hidden))}
            mark = next(iter(marks[key].values()))
            if (mark.ndim or not kept.all()) and len(schema.fields[key].element_dims) > 1:  # It has no fixed length.
                continue
            if chance > -math.inf:
                if first not in marks:  # Labels may well be blank where the input is not.
                    continue
                # An atom's type is repeated, but its position is not.
                is_beside_data = any(rows[other].is_floating_point() for other in rows if other not in marks)
                run = Run.DATA if is_beside_data and (mark.ndim or values.shape[2] == 1) else run
            run = Run.DATA if any(map(_is_linked, self.examples, [axis] * len(hidden), hidden)) else run
            seen = (
                f"{key} has a run of {'one row' if mark.ndim else f'{mark.item():.4g}'}"
                f"{'' if kept.all() else ', in all but ' + plural(int((~kept).sum()), 'feature') + ','} "
                f"at an end of the axis {axis} in {plural(int(hidden.any(1).sum()), 'example')}"
            )
            if run == Run.PADDING or assumed:
                self.notes.append(f'{seen}, which was read as padding. If it is data, pass assume="data".')
                self.features |= {} if kept.all() else {(key, axis): kept.view(given.shape[2:])}
                self.hide(axis, hidden, blanked)
                return
            if key == first:
                self.warnings.append(f'{seen}. It was read as data. If it is padding, pass a mask or assume="padding".')
                self.undecided += [seen] * (run == Run.UNDECIDED)
                is_settled = True
        are_rows = all(len(schema.fields[key].element_dims) == 1 for key in rows)
        if are_rows and not (is_settled or schema.axes[axis].of_edges):
            self._search_ends(axis, rows, assumed)

    def _search_ends(self, axis: str, rows: dict[str, Tensor], assumed: bool) -> None:
        """Look for padding that forms no run. An element may be such padding only if all its tensors agree."""
        is_only_axis = len(self.examples[0].schema.axes) == 1  # Otherwise the user may have meant another one.
        hidden = alike_ends(torch.cat([_flat(each) for each in rows.values()], 2), assumed and is_only_axis)
        if not hidden.any() or any(map(_is_linked, self.examples, [axis] * len(hidden), hidden)):
            return
        count = plural(int(hidden.any(1).sum()), "example")
        seen = f"{next(iter(rows))} has rows that are alike at an end of the axis {axis} in {count}"
        if assumed:
            self.notes.append(f"{seen}, which were read as padding.")
            self.hide(axis, hidden, rows)
        else:
            self.warnings.append(
                f'{seen}. They were read as data. If they are padding, pass a mask or assume="padding".'
            )
            self.undecided.append(seen)

    def hide(self, axis: str, hidden: Tensor, rows: dict[str, Tensor] | None = None) -> None:
        """Read these `(examples, n)` positions as padding, and note what marks them."""
        self.marks |= {(key, axis): _marks(each, hidden) for key, each in (rows or self._rows(axis)).items()}
        schema = self.examples[0].schema
        schema = replace(schema, axes={**schema.axes, axis: replace(schema.axes[axis], padded=True, unmasked=True)})
        pairs = zip(self.examples, hidden, strict=True)
        self.examples = tuple(replace(each, schema=schema, real={**each.real, axis: ~own}) for each, own in pairs)

    def marked(self, example: Example, key: str) -> Tensor:
        """A tensor whose padding holds its mark, whatever was done to it. The model may look for that very value."""
        values, described = example.tensors[key], example.schema.fields[key]
        for dim, axis in enumerate(described.dims):
            if marks := self.marks.get((key, axis)):
                mark = marks.get(example.name, next(iter(marks.values()))).to(values)
                if mark.ndim and (described.into or len(described.element_dims) > 1):
                    continue
                if not described.into or mark <= 0:  # Any other node is renumbered, and may be gone.
                    mark = mark.unsqueeze(dim) if mark.ndim else mark
                    hidden = example.padding(described.dims, axis)
                    if (key, axis) in self.features:
                        hidden = hidden & self.features[key, axis].unsqueeze(dim)
                    values = mark.where(hidden, values)
        return values


def _flat(rows: Tensor) -> Tensor:
    """As `(examples, n, d)` numbers, among which NaN equals itself."""
    return rows[..., None].flatten(2).double().nan_to_num(1e300)


def _is_clock(key: str, rows: Tensor) -> bool:
    return not names_a_sequence(key) and bool(clocks(_flat(rows)).all())


def _without(rows: Tensor, hidden: Tensor, kept: Tensor) -> Tensor:
    """Rows whose padding has, in the features that are not `kept`, the value of the first that is."""
    flat = rows.flatten(2)
    return flat.where(kept | ~hidden[..., None], flat[..., kept][..., :1]).view(rows.shape)


def _marks(rows: Tensor, hidden: Tensor) -> dict[int, Tensor]:
    """The one value, or else the one row, that each padded example has in its padding. Empty if some has several."""
    marks, flat = {}, _flat(rows)
    for index in hidden.any(1).nonzero()[:, 0].tolist():
        part, row = flat[index, hidden[index]], rows[index, hidden[index]][0]
        if (part != part[0]).any():
            return {}
        marks[index] = row.flatten()[0] if (part == part[0, 0]).all() else row
    return marks


def _typed_at_the_origin(points: Tensor, hidden: Tensor, rows: dict[str, Tensor]) -> Tensor:
    """The hidden points that lie at the origin and have a type, as an atom does. Each example has one at most."""
    if points.is_floating_point() and points.shape[2:] in ((2,), (3,)):
        for types in (each for each in rows.values() if is_integer(each) and each.ndim == 2):
            typed = hidden & ~points.any(2) & (types > 0)
            if typed.sum(1).max() == 1:
                return typed
    return torch.zeros_like(hidden)


def _is_linked(example: Example, axis: str, hidden: Tensor) -> bool:
    """Whether a hidden node has a neighbour. Then it is a real node whose features are blank."""
    links = example.links(axis)
    return links is not None and bool(hidden[links[:, links[0] != links[1]]].any())


def _ignored(labels: Tensor, beside: Tensor | None = None) -> Iterator[Tensor]:
    """The labels that a loss ignores after the last real one. Others that it ignores belong to real elements."""
    is_whole = is_integer(labels) or (beside is not None and labels.equal(labels.round()))
    are_classes = is_whole and labels.long().min() == -1 and (labels.long().abs() != 1).any()
    hits = _flat(labels)[..., 0] == (-1 if are_classes else IGNORED)
    prompt, last = ends_of(hits)
    # A model that predicts some tokens reads the others too, also those after the last label.
    allowed = last if beside is not None and is_integer(beside) else last | prompt
    if labels.ndim == 2 and (last & ~prompt).any() and hits.equal(allowed):
        yield last


def _padding_tokens(tokens: Tensor, model: Any) -> Iterator[Tensor]:
    """The runs of a token that the model calls padding, or of its end token, with which many tokenizers pad."""
    parts = [part for module in find_modules(model) for part in module.modules()]
    configs = [part.config for part in parts if hasattr(part, "config")]
    pads = [getattr(each, "pad_token_id", None) for each in configs]
    pads += [part.padding_idx for part in parts if isinstance(part, nn.Embedding)]
    stops = [getattr(each, "eos_token_id", None) for each in configs]
    for token in dict.fromkeys(each for each in pads + stops if isinstance(each, int)):
        hits = tokens.long() == token
        first, last = ends_of(hits)
        if first[:, 0].all():  # One token starts every example, as the padding token starts T5's decoder.
            first = first & first.roll(-1, 1)
        if token in stops and (last[:, -1].all() or token not in pads):
            last = last & last.roll(1, 1)
        hidden = (first | last) & ~hits.all(1, keepdim=True)
        is_rare = hits[~hidden].sum() <= len(tokens) + 0.1 * (~hidden).sum()
        if is_rare and hidden.sum(1).max() > (token not in pads):
            yield hidden


def has_run(x: Tensor, model: Any = None) -> bool:
    """Whether a batch of shape `(examples, n, ...)` has a run that may be read as padding. The usual no is quick."""
    if x.shape[1] < 2 or not x.numel() or x.is_complex() or x.dtype == torch.bool:
        return False
    step = x.shape[2:].numel() // _FEATURES_AT_A_GLANCE
    some = x.flatten(2)[..., ::step] if step > 1 else x
    if x.is_cpu and x.itemsize > 2:  # NumPy is quicker on small arrays, but it has no bfloat16.
        ends = some.numpy(force=True).take(_ENDS, 1)
    else:
        ends = torch.cat([some[:, :2], some[:, -2:]], 1).cpu().double().numpy(force=True)
    rows = np.fmin(ends, 1e300, dtype=float).reshape(len(ends), 4, -1)  # NaN then equals itself.
    if x.ndim == 2 and (is_integer(x) or IGNORED in rows):
        tokens = _padding_tokens(x.cpu(), model) if is_integer(x) else ()
        if [*_ignored(x.cpu()), *tokens]:
            return True
    # Any other run begins with two equal rows, or with a row that has one value in several entries.
    repeated, is_wide = rows[:, ::2] == rows[:, 1::2], rows.shape[2] > 1
    if not (repeated.any() or (is_wide and (np.diff(np.sort(rows)) == 0).any())):
        return False
    if (x == x[:, :1]).all():
        return False
    values, is_blank = _flat(x.detach().cpu()), is_wide and (rows == rows[..., :1]).all(2).any()
    may_have_run = is_blank or repeated.all(2).any() or clocks(values).any()
    return bool(may_have_run) and any(run == Run.PADDING for run, *_ in runs_of(values))
