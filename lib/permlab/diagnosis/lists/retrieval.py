"""The figures that need to know the relevant items: the accuracy by their position, and the quality of rankings."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from statistics import fmean, pstdev
from typing import NamedTuple

from permlab.diagnosis.lists.measures import accuracy_by_order, mean
from permlab.diagnosis.lists.records import Call, ListRecord
from permlab.diagnosis.lists.significance import interval

Places = tuple[tuple[float, ...], ...]
"""The relevance of the items of a ranking, the best first. Tied items are together in one tuple."""


@dataclass(frozen=True)
class CurvePoint:
    """The accuracy when a relevant item stands at one position."""

    position: int
    """The position, counted from 0."""
    accuracy: float
    """The mean over the lists. A list with several relevant items counts each order in which one of them is here."""
    interval: tuple[float, float]
    """The 95% confidence interval of the accuracy, for other lists like these."""
    lists: int
    """How many lists were asked with a relevant item at this position."""


class Quality(NamedTuple):
    """A measure of rankings, as the mean over the lists."""

    mean: float | None = None
    spread: float | None = None


def curve(records: Sequence[ListRecord]) -> tuple[CurvePoint, ...]:
    """A point for each position at which a relevant item stood. Each list counts once in a point."""
    of_lists = defaultdict(list)
    for record in records:
        of_orders = defaultdict(list)
        for order, accuracy in accuracy_by_order(record).items():
            for item in record.gold:
                of_orders[order.index(item)].append(accuracy)
        for position, found in of_orders.items():
            of_lists[position].append(fmean(found))
    return tuple(CurvePoint(place, fmean(each), interval(each), len(each)) for place, each in sorted(of_lists.items()))


def ranking_quality(records: Sequence[ListRecord]) -> tuple[Quality, Quality]:
    """The nDCG and the reciprocal rank. A call that failed counts as 0 in a mean, and is left out of a spread."""
    means: tuple[list[float], ...] = [], []
    spreads: tuple[list[float], ...] = [], []
    for record in records:
        gains = record.relevance
        rankings = [_places(record, call, gains) for call in record.usable]
        ideal = tuple(sorted(gains, reverse=True))
        found = [ndcg(places, ideal) for places in rankings], list(map(reciprocal_rank, rankings))
        for values, of_means, of_spreads in zip(found, means, spreads, strict=True):
            of_means.append(math.fsum(values) / len(record.calls))
            if len(values) > 1:
                of_spreads.append(pstdev(values))
    return Quality(mean(means[0]), mean(spreads[0])), Quality(mean(means[1]), mean(spreads[1]))


def _places(record: ListRecord, call: Call, gains: Sequence[float]) -> Places:
    asked, reply = [gains[item] for item in call.order], call.reply.value
    if record.returns == "ranking":
        return tuple((asked[position],) for position in reply)
    best_first = sorted(zip(reply, asked, strict=True), reverse=True)
    return tuple(tuple(gain for _, gain in tied) for _, tied in groupby(best_first, lambda pair: pair[0]))


def ndcg(places: Places, ideal: tuple[float, ...]) -> float:
    """The discounted gain of a ranking, as a share of the best one's. An item that the ranking leaves out adds nothing.

    >>> round(ndcg(((0,), (1,)), ideal=(1, 0)), 3)  # The relevant item is second, which is worth 1 / log2(3).
    0.631
    """
    return _discounted_gain(places) / _discounted_gain(tuple((gain,) for gain in ideal))


@lru_cache(maxsize=4096)
def _discounted_gain(places: Places) -> float:
    """scikit-learn takes the mean over the ways to settle a tie. It needs two items, so a worthless one is added."""
    from sklearn.metrics import dcg_score  # It is slow to load.

    gains, scores = zip(*((gain, -place) for place, tied in enumerate((*places, (0,))) for gain in tied), strict=True)
    return float(dcg_score([gains], [scores], ignore_ties=False))


def reciprocal_rank(places: Places) -> float:
    """One over the place of the first relevant item, as the mean over the ways to settle a tie.

    scikit-learn has this measure only for one relevant item, and there it gives a tie to the other items.

    >>> reciprocal_rank(((0,), (1,))), reciprocal_rank(((0, 1),)), reciprocal_rank(((0,),))
    (0.5, 0.75, 0.0)
    """
    before = 0
    for tied in places:
        size = len(tied)
        if relevant := sum(gain > 0 for gain in tied):
            # If the first relevant item has place k in the tie, the others are among the size - k later places.
            ways = math.comb(size, relevant)
            return sum(math.comb(size - k, relevant - 1) / ways / (before + k) for k in range(1, size + 1))
        before += size
    return 0.0
