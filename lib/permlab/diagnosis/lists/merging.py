"""One answer from the replies of several orders. A tie of items is settled by the items' ranks in the sorted list."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, MutableMapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from permlab.diagnosis.lists.content import content_key
from permlab.diagnosis.lists.records import Call
from permlab.diagnosis.lists.replies import plain_value, unwrapped_value

Place = tuple[Any, ...]
"""The keys and positions that lead to a part of a nested value."""


def points_of(call: Call, returns: str) -> Sequence[float]:
    """What each position gets from a reply: a vote, its score, or a point for each item that it was ranked above."""
    n, value = len(call.order), call.reply.value
    if returns == "scores":
        return value
    if returns == "choice":
        return [float(position == value) for position in range(n)]
    points = [(n - len(value) - 1) / 2] * n  # The items that a ranking leaves out share its last places.
    for place, position in enumerate(value):
        points[position] = n - 1 - place
    return points


def merged_points(calls: Sequence[Call], returns: str, ranks: Sequence[int]) -> list[float]:
    """For each item as given, its share of the votes, its mean score, or its mean Borda count.

    Equal items are one answer: they add their votes, and average their scores.
    """
    received: dict[int, list[float]] = {rank: [] for rank in ranks}
    for call in calls:
        for item, points in zip(call.order, points_of(call, returns), strict=True):
            received[ranks[item]].append(points)
    # fsum is exact, so its result does not depend on the order of its terms.
    means = {
        rank: math.fsum(points) / (len(calls) if returns == "choice" else len(points))
        for rank, points in received.items()
    }
    return [means[rank] for rank in ranks]


def best_first(points: Sequence[float], ranks: Sequence[int]) -> list[int]:
    """The items' positions, from the most points to the fewest."""
    return sorted(range(len(points)), key=lambda item: (-points[item], ranks[item]))


def merged_value(values: Sequence[Any]) -> Any:
    """The most frequent value, with the mean in the place of each float. Whole numbers may be labels, so they stay.

    All that is not a float is voted on together, so the result never mixes the labels of two replies.

    >>> merged_value([1.0, 2.0]), merged_value([7, 2, 7]), merged_value(["no", "yes"])
    (1.5, 7, 'no')
    >>> merged_value([{"digit": 7, "p": 1.0}, {"digit": 2, "p": 0.25}, {"digit": 7, "p": 1.0}])
    {'digit': 7, 'p': 0.75}
    """
    leaves = [_leaves(value) for value in values]
    columns: dict[Place, list[Any]] = {}
    for each in leaves:
        for place, leaf in each.items():
            columns.setdefault(place, []).append(leaf)
    averaged = {place for place, column in columns.items() if _is_measured(column)}

    ballots = [
        frozenset((place, None if place in averaged else plain_value(leaf)) for place, leaf in each.items())
        for each in leaves
    ]
    votes = Counter(ballots)
    winner = min(range(len(values)), key=lambda i: (-votes[ballots[i]], content_key(plain_value(values[i]))))
    alike = [each for each in leaves if each.keys() == leaves[winner].keys()]
    means = {}
    for place in averaged & leaves[winner].keys():
        column = sorted(float(each[place]) for each in alike)
        if column[0] != column[-1]:
            means[place] = float(np.mean(column))
    return _with_means(values[winner], means)


def _is_measured(column: Sequence[Any]) -> bool:
    """Whether these are numbers, and not all whole. A function that gives floats may give 0 for some orders."""
    are_numbers = all(isinstance(leaf, Real) and not isinstance(leaf, bool) for leaf in column)
    return are_numbers and not all(isinstance(leaf, Integral) for leaf in column)


def _parts(value: Any) -> dict[Any, Any] | None:
    """The parts of a dictionary, a sequence or an array, by key or position. Any other value has none."""
    unwrapped = unwrapped_value(value)
    if isinstance(unwrapped, Mapping):
        return dict(unwrapped)
    return dict(enumerate(unwrapped)) if isinstance(unwrapped, list | tuple) else None


def _leaves(value: Any, place: Place = ()) -> dict[Place, Any]:
    if not (parts := _parts(value)):
        return {place: unwrapped_value(value)}
    return {inner: leaf for key, part in parts.items() for inner, leaf in _leaves(part, (*place, key)).items()}


def _with_means(value: Any, means: Mapping[Place, float], place: Place = ()) -> Any:
    """A value of the same type and shape, with the means in their places."""
    if place in means:
        return means[place]
    if not means or not (parts := _parts(value)):
        return value
    merged = {key: _with_means(part, means, (*place, key)) for key, part in parts.items()}
    if all(merged[key] is part for key, part in parts.items()):
        return value
    if isinstance(value, Mapping):
        result = copy.copy(value) if isinstance(value, MutableMapping) else {}
        result.update(merged)
        return result
    listed = list(merged.values())
    if hasattr(value, "iloc"):  # a pandas Series
        return type(value)(listed, index=value.index, name=value.name)
    if hasattr(value, "new_tensor"):
        return (value if value.is_floating_point() else value.double()).new_tensor(listed)
    if hasattr(value, "tolist"):
        return np.array(listed, dtype=value.dtype if np.asarray(value).dtype.kind in "fO" else None)
    if hasattr(value, "_fields"):  # a named tuple
        return type(value)(*listed)
    return listed if isinstance(value, list) else tuple(listed)
