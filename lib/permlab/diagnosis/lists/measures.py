"""The figures that follow from the records by counting. Each is None where the records cannot give it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from permlab.diagnosis.lists.designs import Order
from permlab.diagnosis.lists.merging import merged_points, points_of
from permlab.diagnosis.lists.records import Call, ListRecord
from permlab.diagnosis.lists.replies import Reply


@dataclass(frozen=True)
class Flip:
    """A list whose answer changes, and two orders that show it."""

    index: int
    """Which of the lists it is."""
    rate: float
    """The flip rate of this list."""
    orders: tuple[Order, Order]
    """Two orders that give different answers."""
    answers: tuple[Any, Any]
    """In each of those orders, the chosen item's position in the list as given, a tuple for a tie, or the value."""


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are known."""
    known = [value for value in values if value is not None]
    return math.fsum(known) / len(known) if known else None


def _pairs(answers: Iterable[Any]) -> tuple[int, int]:
    """How many pairs the usable answers form, and how many of those differ."""
    usable = [answer for answer in answers if answer is not None]
    if len(usable) < 2:
        return 0, 0
    pairs = math.comb(len(usable), 2)
    return pairs, pairs - sum(math.comb(count, 2) for count in Counter(usable).values())


def disagreement(groups: Iterable[Sequence[Any]]) -> tuple[float | None, float | None]:
    """The share of pairs of answers that differ: of those from different groups, and of those from one group.

    >>> disagreement([["a", "a"], ["a", "b"]])
    (0.5, 0.5)
    """
    within = differ_within = 0
    joined: list[Any] = []
    for answers in groups:
        pairs, differ = _pairs(answers)
        within, differ_within = within + pairs, differ_within + differ
        joined += answers
    pairs, differ = _pairs(joined)
    between = (differ - differ_within) / (pairs - within) if pairs > within else None
    return between, differ_within / within if within else None


def witness(index: int, rate: float, record: ListRecord) -> Flip:
    """Two orders with different answers. Orders whose repeats agree are preferred, so that noise is not the cause."""
    by_steadiness = sorted(record.answers.items(), key=lambda pair: len(set(pair[1])))
    found = [(order, answer) for order, answers in by_steadiness for answer in answers if answer is not None]
    pairs = ((one, other) for one in found for other in found if one[0] != other[0] and one[1] != other[1])
    (first, first_answer), (second, second_answer) = next(pairs)
    return Flip(index, rate, (first, second), (first_answer, second_answer))


def whole_rankings(record: ListRecord) -> ListRecord:
    """A record of scores or rankings, with the whole ranking as the value of each reply.

    A value lists the items by their positions as given, the best first. Items that share a place are in a tuple.
    """

    def with_ranking(call: Call) -> Call:
        if call.reply.problem:
            return call
        points = merged_points([call], record.returns, record.layout.ranks)
        best_first = sorted(record.first_with_rank.values(), key=lambda item: (-points[item], item))
        places = [tuple(tied) for _, tied in groupby(best_first, points.__getitem__)]
        return Call(call.order, Reply(tuple(tied if len(tied) > 1 else tied[0] for tied in places)))

    calls, repeated = (tuple(map(with_ranking, each)) for each in (record.calls, record.repeated))
    return replace(record, returns="value", right=None, gains=(), calls=calls, repeated=repeated)


def position_shares(records: Sequence[ListRecord]) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    """The share of the answers at each position, and the share that no preference for a position would give."""
    longest = max(len(record.items) for record in records)
    found, expected = [0.0] * longest, [0.0] * longest
    for record in records:
        movable, moved = set(record.layout.movable), 0.0
        for call in record.usable:
            positions = record.chosen_positions(call)
            for position in positions:
                found[position] += 1 / len(positions)
                if position in movable:
                    moved += 1 / len(positions)
                else:
                    expected[position] += 1 / len(positions)
        for position in movable:
            expected[position] += moved / len(movable)
    total = round(sum(found))
    return (tuple(count / total for count in found), tuple(count / total for count in expected)) if total else None


def accuracy_by_order(record: ListRecord) -> dict[Order, float]:
    """The accuracy in each order that was asked. A call that failed counts as wrong."""
    return {order: sum(map(record.credit, answers)) / len(answers) for order, answers in record.answers.items()}


def accuracy_by_position(records: Sequence[ListRecord], longest: int) -> tuple[float | None, ...]:
    """The accuracy over the orders in which the right item stood at each position."""
    found: list[list[float]] = [[] for _ in range(longest)]
    for record in records:
        for order, accuracy in accuracy_by_order(record).items():
            found[order.index(record.right)].append(accuracy)
    return tuple(map(mean, found))


def _points_by_item(record: ListRecord) -> np.ndarray:
    """`(usable calls, n)`: the score or the Borda count of each item, in the order given."""
    calls = record.usable
    points = np.array([points_of(call, record.returns) for call in calls])
    return np.take_along_axis(points, np.argsort([call.order for call in calls], axis=1), axis=1)


def _measurements(values: Sequence[Any]) -> np.ndarray | None:
    """The values as one array, if they are numbers, or arrays of numbers that have one shape."""
    if not values or any(isinstance(value, str) for value in values):
        return None
    try:
        array = np.array(values)
    except ValueError:  # Their shapes differ.
        return None
    return array if array.dtype.kind in "iuf" else None


def spread(record: ListRecord) -> float | None:
    """The standard deviation over the calls: of the value, or the mean of that of each item's score."""
    if len(record.usable) < 2:
        return None
    if record.returns == "scores":
        values = _points_by_item(record)
    elif (found := _measurements([call.reply.value for call in record.usable])) is not None:
        values = found.reshape(len(found), -1)
    else:
        return None
    values = values[:, np.isfinite(values).all(0)]
    # Subtracting the first row makes a constant column exactly 0, so rounding errors do not show as a spread.
    return float((values - values[0]).std(0).mean()) if values.size else None


def score_by_position(records: Sequence[ListRecord], longest: int) -> tuple[float | None, ...]:
    """How far an item's score at each position lies above its own mean over the orders."""
    totals, counts = np.zeros(longest), np.zeros(longest)
    for record in records:
        if calls := record.usable:
            scores = _points_by_item(record)
            finite = np.isfinite(scores).all(0)
            scores = scores[:, finite] - scores[0, finite]
            positions = np.argsort([call.order for call in calls], axis=1)[:, finite].ravel()
            totals += np.bincount(positions, (scores - scores.mean(0)).ravel(), longest)
            counts += np.bincount(positions, minlength=longest)
    return tuple(float(total / count) if count else None for total, count in zip(totals, counts, strict=True))


def agreement(record: ListRecord) -> float | None:
    """Spearman's correlation between the rankings of two calls, as the mean over all pairs of calls."""
    count, ranks = len(record.usable), np.array(record.layout.ranks)
    if count < 2 or not ranks.any():
        return None
    # Equal items are one answer, so they share the mean of their places.
    totals = np.array([np.bincount(ranks, points) for points in _points_by_item(record)])
    centred = (totals / np.bincount(ranks))[:, ranks] - (len(ranks) - 1) / 2
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    units = centred / np.where(lengths > 0, lengths, 1)
    # The products of all pairs of different rows are the square of the rows' sum, minus the square of each row.
    products = (units.sum(0) ** 2).sum() - (units**2).sum()
    return round(float(products) / (count * (count - 1)), 12)
