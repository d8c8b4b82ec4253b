"""Padding that comes without a mask: a run of one row at the start or the end of some examples.

Ordinary data has such runs too. So a run counts only if its value is known to mean padding, or if it is too long for
chance, given the rest of the batch.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import plural
from permlab.calling.declarations import IGNORED
from permlab.calling.discovery import find_modules
from permlab.calling.example import Example, Examples
from permlab.calling.guessing import is_integer, names_a_sequence

_SURE, _POSSIBLE = math.log(1e-3), math.log(0.02)
"""Runs are padding if the log of their chance is below the first number. Below the second, the user is warned."""
_MOST_VALUES = 10_000
"""The number of values that a continuous feature is taken to choose from."""
_SPECIAL_TOKENS = 4
"""Most vocabularies start with this many special tokens, of which one is the padding."""


@dataclass
class Unmasked:
    """The examples of a batch, with the padding that their values reveal."""

    examples: Examples
    notes: list[str]
    warnings: list[str]
    marks: dict[tuple[str, str], dict[int, Tensor]] = field(default_factory=dict)
    """For a tensor and an axis, the value or the row in the padding of each example. Each may have its own."""

    def search(self, model: Any) -> None:
        schema = self.examples[0].schema
        for axis in (name for name, each in schema.axes.items() if not (each.padded or each.shared)):
            lists = [key for key, each in schema.fields.items() if schema.edges_of(each) == axis]
            keys = lists + schema.features(axis)
            rows = {key: torch.stack([each.rows(key, axis).detach() for each in self.examples]) for key in keys}
            rows = {key: each for key, each in rows.items() if each.numel() and not each.is_complex()}
            if len(self.examples[0].real[axis]) > 1 and rows:
                self._search_along(axis, rows, model)

    def _search_along(self, axis: str, rows: dict[str, Tensor], model: Any) -> None:
        schema, first = self.examples[0].schema, next(iter(rows))
        for key, given in ((key, each) for key, each in rows.items() if each.dtype != torch.bool):
            values, is_codes = _flat(given), is_integer(given) and given.ndim == 2
            ignored = _ignored(given, beside_tokens=key != first and is_integer(rows[first]))
            known = _padding_tokens(given, model) if is_codes and key == first else ()
            guessed = _runs(values, not schema.fields[key].is_data, is_codes and names_a_sequence(key))
            if not (runs := [(False, -math.inf, each) for each in (*ignored, *known)] or list(guessed)):
                continue
            in_doubt, chance, hidden = min(runs, key=lambda each: each[:2])
            marks = {other: found for other in rows if (found := _marks(rows[other], hidden))}
            mark = next(iter(marks[key].values()))
            if mark.ndim and len(schema.fields[key].element_dims) > 1:  # Such a row has no fixed length.
                continue
            if chance > -math.inf:
                if first not in marks:  # Labels may well be blank where the input is not.
                    continue
                # An atom's type is repeated, but its position is not.
                is_beside_data = any(rows[other].is_floating_point() for other in rows if other not in marks)
                in_doubt |= is_beside_data and bool(mark.ndim or values.shape[2] == 1)
            seen = (
                f"{key} has a run of {'one row' if mark.ndim else f'{mark.item():.4g}'} at an end of the axis {axis} "
                f"in {plural(int(hidden.any(1).sum()), 'example')}"
            )
            if not in_doubt and not any(map(_is_linked, self.examples, [axis] * len(hidden), hidden)):
                self.marks |= {(other, axis): found for other, found in marks.items()}
                self.notes.append(f"{seen}, which was read as padding. A mask of all True would say that it is data.")
                self._hide(axis, hidden)
                return
            if key == first:
                self.warnings.append(f"{seen}. It was read as data. If it is padding, pass a mask.")

    def _hide(self, axis: str, hidden: Tensor) -> None:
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
                    values = mark.where(example.padding(described.dims, axis), values)
        return values


def _flat(rows: Tensor) -> Tensor:
    """As `(examples, n, d)` numbers, among which NaN equals itself."""
    return rows[..., None].flatten(2).double().nan_to_num(1e300)


def _marks(rows: Tensor, hidden: Tensor) -> dict[int, Tensor]:
    """The one value, or else the one row, that each padded example has in its padding. Empty if some has several."""
    marks, flat = {}, _flat(rows)
    for index in hidden.any(1).nonzero()[:, 0].tolist():
        part, row = flat[index, hidden[index]], rows[index, hidden[index]][0]
        if (part != part[0]).any():
            return {}
        marks[index] = row.flatten()[0] if (part == part[0, 0]).all() else row
    return marks


def _is_linked(example: Example, axis: str, hidden: Tensor) -> bool:
    """Whether a hidden node has a neighbour. Then it is a real node whose features are blank."""
    links = example.links(axis)
    return links is not None and bool(hidden[links[:, links[0] != links[1]]].any())


def _ends(flags: Tensor) -> tuple[Tensor, Tensor]:
    """In each row, the flags before the first False, and those after the last."""
    return flags.cummin(1).values, flags.flip(1).cummin(1).values.flip(1)


def _ignored(labels: Tensor, beside_tokens: bool) -> Iterator[Tensor]:
    """The labels that a loss ignores after the last real one. Others that it ignores belong to real elements."""
    are_classes = is_integer(labels) and labels.long().min() == -1 and (labels.long().abs() != 1).any()
    hits = _flat(labels)[..., 0] == (-1 if are_classes else IGNORED)
    prompt, last = _ends(hits)
    # A model that predicts some tokens reads the others too, also those after the last label.
    allowed = last if beside_tokens else last | prompt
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
        first, last = _ends(hits)
        if first[:, 0].all():  # One token starts every example, as the padding token starts T5's decoder.
            first = first & first.roll(-1, 1)
        if token in stops and (last[:, -1].all() or token not in pads):
            last = last & last.roll(1, 1)
        hidden = (first | last) & ~hits.all(1, keepdim=True)
        is_rare = hits[~hidden].sum() <= len(tokens) + 0.1 * (~hidden).sum()
        if is_rare and hidden.sum(1).max() > (token not in pads):
            yield hidden


def _runs(rows: Tensor, are_edges: bool, are_tokens: bool) -> Iterator[tuple[bool, float, Tensor]]:
    """The runs in `(examples, n, d)` rows that may be padding: whether they are in doubt, their chance, and where."""
    d, steps = rows.shape[2], rows.diff(dim=1)
    is_sorted = d == 1 and bool((steps >= 0).all() or (steps <= 0).all())
    for at_end, at_start in ((True, False), (False, True), (True, True)):
        marks = _likely_marks(rows.flip(1) if at_end else rows)
        hits = (rows == marks).all(2)
        first, last = _ends(hits)
        real = ~(first & at_start | last & at_end)
        runs = ~real & real.any(1, keepdim=True)  # An example that is all blank is no evidence.
        elsewhere, both = float(hits[real].double().mean()), at_start and at_end
        if not runs.any() or (both and (elsewhere or not (first & runs).any())):
            continue
        # One blank row is common in data: a first point at the origin, a loop, a row of zeros after a ReLU.
        is_single, is_row = not (runs[:, 1:] & runs[:, :-1]).any(), bool(marks.diff().any())
        is_zero, used = not marks.any(), marks[runs.any(1)]
        if is_single and (are_edges or (at_start and first[:, 0].all()) or not (is_zero or (d > 1 and not is_row))):
            continue
        chance = _chance(rows, real, runs, marks, len(rows) * (at_start + at_end), are_tokens)
        chance += both * math.log(100)  # Padding at both ends is rare.
        norms = rows[real].abs().sum(1)
        is_one_hot = d > 1 and is_zero and len(norms) > 3 and bool(norms[0] > 0) and norms.allclose(norms[0])
        is_alike = len(rows) > 1 and (runs == runs[0]).all()
        doubts = (
            elsewhere > (1 / 3 if d > 1 and is_zero else 0.1),
            is_sorted,
            len(rows) > 1 and (hits[:, 0] & hits[:, -1]).all(),  # as in pictures on a black ground
            is_single and (is_alike or (rows == marks)[real].any() or (d == 1 and (not are_tokens or runs.sum() == 1))),
            is_alike and not is_zero and (is_row or (d == 1 and marks.equal(marks.round()))),  # a common prefix
            is_row and (are_edges or len(used.unique(dim=0)) == len(used)),  # The last real row may be repeated.
        )
        if is_one_hot:
            yield False, min(chance, _SURE), ~real
        elif chance < (_SURE if elsewhere or is_sorted else _POSSIBLE):
            yield bool(chance >= _SURE or any(doubts)), chance, ~real


def _likely_marks(rows: Tensor) -> Tensor:
    """The row with the longest runs at the start. Continuous data may have another in each example."""
    own = rows[:, :1]
    lengths = _ends((rows == own).all(2))[0].sum(1) % rows.shape[1]  # A constant example has no run.
    is_constant = (own == own[..., :1]).all(2)[:, 0]
    values, which = own.unique(dim=0, return_inverse=True)
    scores = which.bincount((lengths - 1 + is_constant.double()).clamp(min=0)) + 0.5 * (values == 0).all(2)[:, 0]
    is_repeated = (lengths > 1) | (is_constant & (lengths * rows.shape[2] > 1))
    is_own = is_repeated & (own != own.round()).any(2)[:, 0]
    return own.where(is_own[:, None, None], values[scores.argmax()])


def _choices(data: Tensor, marks: Tensor) -> float:
    """How many values an entry may take: the steps of a grid, or very many if the data is continuous."""
    span = float(torch.maximum(data.max(), marks.max()) - torch.minimum(data.min(), marks.min()))
    for scale in (1, 10, 100):
        if (scale * data - (scale * data).round()).abs().max() < 1e-4:
            return min(scale * span + 1, _MOST_VALUES)
    is_clipped = data.min() >= 0 and not marks.any()  # After a ReLU, 0 is no rare value.
    distinct = len(data.flatten()[:_MOST_VALUES].unique())
    return _MOST_VALUES if distinct > 0.9 * data.numel() and not is_clipped else distinct


def _chance(rows: Tensor, real: Tensor, runs: Tensor, marks: Tensor, ends: int, are_tokens: bool) -> float:
    """The log of the chance that rows like the real ones form runs of this total length at so many `ends`.

    It follows Laplace's rule of succession: each row that equals the mark makes the next such row more likely.
    """
    data, equal = rows[real], (rows == marks)[real]
    (n, d), total = data.shape, int(runs.sum())
    values = _choices(data, marks)
    shares = equal.sum(0).clamp(min=0.5).double() / n if equal.any() else rows.new_full((d,), 1 / (n + values))
    kinds = 1 / max(float(shares.prod()), 1e-100)
    if marks.diff().any():  # The features of a row depend on each other, as they do in an embedding.
        distinct = len(data.unique(dim=0))
        kinds = values = distinct if distinct < n else n**2
    earlier = torch.arange(total, dtype=torch.float64)
    each = (equal.all(1).sum() + 1 + earlier) / (n + kinds + earlier)
    if are_tokens and not (marks.any() or equal.any()):  # Most vocabularies keep 0 for padding.
        each[0] /= 5
    else:  # A series may tend to repeat its last row.
        each = each.clamp(min=((rows.diff(dim=1) == 0).all(2) & real[:, 1:] & real[:, :-1]).sum() / n)
    if are_tokens and marks.max() < _SPECIAL_TOKENS:
        values = _SPECIAL_TOKENS
    ways = math.lgamma(total + ends) - math.lgamma(total + 1) - math.lgamma(ends)
    free_choices = int(marks[runs.any(1)].unique(dim=0).any(2).sum())  # Any mark but 0 is one among many.
    return float(each.log().sum() + ways + free_choices * math.log(values))


def has_run(x: Tensor, model: Any = None) -> bool:
    """Whether a batch of shape `(examples, n, ...)` has a run that may be read as padding. The usual no is quick."""
    if x.shape[1] < 2 or not x.numel() or x.is_complex() or x.dtype == torch.bool:
        return False
    ends = x.detach().index_select(1, torch.tensor([0, 1, x.shape[1] - 2, x.shape[1] - 1]).to(x.device))
    rows = ends.cpu().double().nan_to_num(1e300).numpy().reshape(len(x), 4, -1)
    if x.ndim == 2 and (is_integer(x) or IGNORED in rows):
        tokens = _padding_tokens(x.cpu(), model) if is_integer(x) else ()
        if [*_ignored(x.cpu(), beside_tokens=False), *tokens]:
            return True
    # Any other run begins with two equal rows, or with a row that has one value in several entries.
    is_blank = rows.shape[2] > 1 and (rows == rows[..., :1]).all(2).any()
    if not (is_blank or (rows[:, ::2] == rows[:, 1::2]).all(2).any()) or (x == x[:, :1]).all():
        return False
    return not all(in_doubt for in_doubt, _, _ in _runs(_flat(x.detach().cpu()), are_edges=False, are_tokens=False))
