"""One answer from the replies of several orders. Every tie is settled by the items' ranks in the sorted list."""

import math
from collections.abc import Sequence

from permlab.diagnosis.lists.records import Call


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
