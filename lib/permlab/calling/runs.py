"""Whether a run of one row at an end of some examples is padding, judged by the values alone.

The chance is that of runs of this total length, among rows like the others. In `input_ids`, the padding is expected to
be one of the first four tokens. A value above all others is expected too, since a new token gets the last id.

- Padding: the chance is below 1 in 1,000, and at most a tenth of the other elements equal the value (a third, for rows
  of zeros).
- Undecided: the runs are as unlikely, but the value is common elsewhere, real numbers are sorted, a smooth series
  arrives at the value by an ordinary step, each example holds an ordinary value or a vector of its own, or one feature
  varies that is no time. Or the chance is below 1 in 50, and the value occurs nowhere else.
- Data, with a warning: the chance is below 1 in 1,000, but whole numbers are sorted, every example has a run at both
  ends or the same run of an id or a vector, a blank node has a neighbour, or real numbers vary beside the run, as the
  positions of hydrogen atoms do.
- Data: the runs are likelier.

Runs of one element are padding only if they are whole rows of one value, or the token 0 in several examples, and that
value occurs nowhere else. Another single 0, or one of the first four tokens, is undecided, unless the values are few or
it starts an example by a chance above 1 in 1,000. If every example has such a run, it is data.
"""

import math
from collections.abc import Iterator
from enum import IntEnum

import torch
from torch import Tensor

_SURE, _POSSIBLE = math.log(1e-3), math.log(0.02)
"""Runs are padding if the log of their chance is below the first number. Below the second, they are in doubt."""
_MOST_VALUES = 10_000
"""The number of values that a continuous feature is taken to choose from."""
_SPECIAL_TOKENS = 4
"""Most vocabularies start with this many special tokens, of which one is the padding."""
_SMOOTH, _NEAR = 0.5, 3
"""A series is smooth if its steps are below the first number times its spread. It reaches a value that is within the
second number of steps."""


class Run(IntEnum):
    """What a run is taken for."""

    PADDING = 0
    UNDECIDED = 1
    """Nothing tells, so an audit tries both readings."""
    DATA = 2
    """Something speaks for data, and the user gets a warning."""


def ends_of(flags: Tensor) -> tuple[Tensor, Tensor]:
    """In each row, the flags before the first False, and those after the last."""
    return flags.cummin(1).values, flags.flip(1).cummin(1).values.flip(1)


def clocks(rows: Tensor) -> Tensor:
    """The features of `(examples, n, d)` rows that tell the time or the position. They may go on in the padding."""
    steps = rows.diff(dim=1)
    counts = (steps > 0).all((0, 1)) | (steps < 0).all((0, 1))
    is_shared = (rows == rows[:1]).all((0, 1)) & (steps[:, [0, -1]] != 0).all((0, 1)) & (len(rows) > 1)
    return (counts | is_shared) & (rows.shape[1] > 2)


def is_sorted(rows: Tensor) -> bool:
    """Whether `(examples, n, d)` rows are single numbers, in the same order in every example."""
    return rows.shape[2] == 1 and bool((rows.diff(dim=1) >= 0).all() or (rows.diff(dim=1) <= 0).all())


def runs_of(
    rows: Tensor, are_edges: bool = False, are_tokens: bool = False, is_sound: bool = False
) -> Iterator[tuple[Run, float, Tensor, Tensor]]:
    """The runs in `(examples, n, d)` rows: what each is, the log of its chance, its places, and its features."""
    is_zero = ~rows[:, :2].any(2)
    if min(rows.shape[1] - 2, len(rows) - 1, rows.shape[2] - 1) > 0 and is_zero[:, 0].all() and not is_zero[:, 1].any():
        # Every example starts at the origin, as a molecule often does. That row is data, whatever follows it.
        for run, chance, hidden, kept in runs_of(rows[:, 1:], are_edges, are_tokens, is_sound):
            yield run, chance, torch.cat([torch.zeros_like(hidden[:, :1]), hidden], 1), kept
        return
    every, counting = torch.ones(rows.shape[2], dtype=torch.bool), clocks(rows)
    yield from ((*each, every) for each in _runs(rows, are_edges, are_tokens, is_sound))
    moving = (rows.diff(dim=1) != 0).all((0, 1))
    if are_edges or not (kept := ~counting if counting.any() else ~moving).any() or kept.all():
        return
    for run, chance, hidden in _runs(others := rows[..., kept], False, False, is_sound):
        is_blank = not others[hidden].any() and others[~hidden].any(1).all()
        if counting.any():
            yield run, chance, hidden, kept
        elif moving.sum() == 1 and is_blank and run == Run.PADDING:
            yield Run.UNDECIDED, chance, hidden, kept


def _runs(rows: Tensor, are_edges: bool, are_tokens: bool, is_sound: bool) -> Iterator[tuple[Run, float, Tensor]]:
    d, in_order = rows.shape[2], is_sorted(rows)
    for at_end, at_start in ((True, False), (False, True), (True, True)):
        marks = _likely_marks(rows.flip(1) if at_end else rows)
        hits = (rows == marks).all(2)
        first, last = ends_of(hits)
        real = ~(first & at_start | last & at_end)
        runs = ~real & real.any(1, keepdim=True)  # An example that is all blank is no evidence.
        elsewhere, both = float(hits[real].double().mean()), at_start and at_end
        if not runs.any() or (both and (elsewhere or not (first & runs).any())):
            continue
        # One blank row is common in data: a first point at the origin, a loop, a row of zeros after a ReLU.
        is_single, is_row = not (runs[:, 1:] & runs[:, :-1]).any(), bool(marks.diff().any())
        is_zero, used = not marks.any(), marks[runs.any(1)]
        is_blank = is_zero or (d > 1 and not is_row) or (are_tokens and marks.max() < _SPECIAL_TOKENS)
        if is_single and (are_edges or (at_start and first[:, 0].all()) or not is_blank):
            continue
        chance = _chance(rows, real, runs, marks, len(rows) * (at_start + at_end), are_tokens)
        chance += both * math.log(100)  # Padding at both ends is rare.
        norms = rows[real].abs().sum(1)
        is_one_hot = d > 1 and is_zero and len(norms) > 3 and bool(norms[0] > 0) and norms.allclose(norms[0])
        is_alike = len(rows) > 1 and (runs == runs[0]).all()
        if is_single and is_alike and are_tokens and not is_zero:  # an end token
            continue
        is_data = (
            in_order and rows.equal(rows.round()),  # as labels often are
            len(rows) > 1 and (hits[:, 0] & hits[:, -1]).all(),  # as in pictures on a black ground
            is_single and (is_alike or (rows == marks)[real].any()),
            is_single and d == 1 and chance >= _SURE and (at_start or choices(rows[real], marks) <= real.numel()),
            is_alike and not is_zero and (is_row or (d == 1 and marks.equal(marks.round()))),  # a common prefix
            is_row and are_edges,
        )
        is_own = len(used.unique(dim=0)) == len(used)
        doubts = (
            chance >= _SURE or in_order or elsewhere > (1 / 3 if d > 1 and is_zero else 0.1),
            is_single and d == 1 and not (are_tokens and is_zero and runs.sum() > 1),
            is_own and is_row,  # The last real row may be repeated.
            (is_own or is_alike) and d == 1 and not is_sound and _is_ordinary(used, rows[real]),
            not (is_sound or are_edges or are_tokens) and _settles(rows, real, runs),
        )
        if is_one_hot:
            yield Run.PADDING, min(chance, _SURE), ~real
        elif chance < (_SURE if elsewhere or in_order else _POSSIBLE):
            yield Run.DATA if any(is_data) else Run.UNDECIDED if any(doubts) else Run.PADDING, chance, ~real


def _is_ordinary(marks: Tensor, data: Tensor) -> bool:
    """Whether marks look like measurements. Padding is -1, far from the data, or near 0 as it is after scaling."""
    spread, is_continuous = data.std(correction=0), not data.equal(data.round())
    is_usual = ((marks - data.mean()).abs() < _NEAR * spread) & (marks != -1)
    return is_continuous and bool(is_usual.all() and marks.abs().max() > _SMOOTH * spread)


def _settles(rows: Tensor, real: Tensor, runs: Tensor) -> bool:
    """Whether smooth series arrive at their runs by an ordinary step. Padding begins with a jump."""
    steps, inside = rows.diff(dim=1).norm(dim=2), real[:, 1:] & real[:, :-1]
    usual, spread = steps[inside].square().mean().sqrt(), rows[real].var(0, correction=0).sum().sqrt()
    return bool(usual < _SMOOTH * spread and steps[runs.diff(dim=1)].max() <= _NEAR * usual)


def _likely_marks(rows: Tensor) -> Tensor:
    """The row with the longest runs at the start. Continuous data may have another in each example."""
    own = rows[:, :1]
    lengths = ends_of((rows == own).all(2))[0].sum(1) % rows.shape[1]  # A constant example has no run.
    is_constant = (own == own[..., :1]).all(2)[:, 0]
    values, which = own.unique(dim=0, return_inverse=True)
    scores = which.bincount((lengths - 1 + is_constant.double()).clamp(min=0)) + 0.5 * (values == 0).all(2)[:, 0]
    is_repeated = (lengths > 1) | (is_constant & (lengths * rows.shape[2] > 1))
    is_own = is_repeated & (own != own.round()).any(2)[:, 0]
    return own.where(is_own[:, None, None], values[scores.argmax()])


def choices(data: Tensor, marks: Tensor) -> float:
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
    values = choices(data, marks)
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
    if (are_tokens and marks.max() < _SPECIAL_TOKENS) or (d == 1 and marks.min() > data.max()):
        values = min(values, _SPECIAL_TOKENS)
    ways = math.lgamma(total + ends) - math.lgamma(total + 1) - math.lgamma(ends)
    free_choices = int(marks[runs.any(1)].unique(dim=0).any(2).sum())  # Any mark but 0 is one among many.
    return float(each.log().sum() + ways + free_choices * math.log(values))
