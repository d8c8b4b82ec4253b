"""The uncertainty of the flip rate: a confidence interval, and a permutation test against the function's noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, variance

import numpy as np
from scipy.special import stdtrit

from permlab.diagnosis.lists.content import content_key
from permlab.diagnosis.lists.records import ListRecord, items_in

LEVEL = 0.05
SHUFFLES, SHUFFLES_OF_A_LARGE_RUN, LARGE_RUN = 999, 199, 20_000
_CLASSES = 8
"""The test puts the answers of one list in at most this many classes, with neighbouring numbers together."""
_CELLS = 2_000_000
"""The most counts that are held at once."""


def interval(rates: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean of rates from 0 to 1, each of which comes from an independent list.

    The standard error is that of resampling the lists. It gives the number of coin tosses that would be as precise,
    and the interval is Wilson's for that number, with Student's quantile. So it stays between 0 and 1, and does not
    shrink to a point when no list flips.
    """
    count, centre = len(rates), fmean(rates)
    if count < 2:
        return 0.0, 1.0
    squared_error = variance(rates) / count
    if squared_error == 0 and 0 < centre < 1:
        return centre, centre
    tosses = centre * (1 - centre) / squared_error if squared_error else count
    weight = float(stdtrit(count - 1, 0.975)) ** 2 / tosses
    middle, reach = centre + weight / 2, math.sqrt(weight * centre * (1 - centre) + weight**2 / 4)
    low, high = (middle - reach) / (1 + weight), (middle + reach) / (1 + weight)
    return (min(max(low, 0.0), centre) if centre else 0.0), max(min(high, 1.0), centre)


@dataclass
class _Calls:
    """The usable calls of all lists whose answer varies. Each field has an entry for each call, except `positions`."""

    owners: list[int] = field(default_factory=list)
    answers: list[int] = field(default_factory=list)
    """The answer's number among the different answers of its list."""
    classes: list[int] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)
    """Three numbers: one that calls with the same order share, one for the same first item, one for the same last."""
    starts: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    """`positions[starts[call] + answer]` is where that answer's item stood in that call."""

    def add(self, record: ListRecord) -> None:
        answered = [(order, each) for order, answers in record.answers.items() for each in answers if each is not None]
        different = sorted({answer for _, answer in answered}, key=content_key)
        if len(different) < 2 or len(record.answers) < 2:
            return
        number_of = {answer: number for number, answer in enumerate(different)}
        owner, movable = len(self.owners), record.layout.movable
        first_calls: dict[tuple[str, object], int] = {}
        for call, (order, answer) in enumerate(answered, owner):
            self.owners.append(owner)
            self.answers.append(number_of[answer])
            self.classes.append(number_of[answer] * _CLASSES // len(different))
            shared = [("order", order), ("first", order[movable[0]]), ("last", order[movable[-1]])]
            self.groups.append([first_calls.setdefault(each, call) for each in shared])
            if record.returns != "value":
                position_of = {item: position for position, item in enumerate(order)}
                self.starts.append(len(self.positions))
                self.positions += [position_of[items_in(each)[0]] for each in different]


def p_value(records: Sequence[ListRecord], seed: int) -> float:
    """The probability of a pattern at least this strong, if the answers of each list do not depend on its order.

    Under that hypothesis, shuffling the answers of a list among its calls changes nothing, whatever the noise is like.
    Four statistics are compared with their values under such shuffles: how often two answers agree when the order is
    the same, when the first item is, and when the last item is; and the χ² of the positions at which the answers stood.
    The test uses the largest of the four in standard deviations, so it needs no correction for looking at several.
    """
    calls = _Calls()
    for record in records:
        calls.add(record)
    if not calls.owners:
        return 1.0
    owners, answers, classes = np.array(calls.owners), np.array(calls.answers), np.array(calls.classes)
    groupings = [np.unique(column, return_inverse=True)[1] for column in np.array(calls.groups).T]
    groupings = [groups for groups in groupings if groups.max() + 1 < len(owners)]  # Groups of one show nothing.
    starts, positions = np.array(calls.starts, dtype=int), np.array(calls.positions, dtype=int)

    draws = 1 + (SHUFFLES if len(owners) <= LARGE_RUN else SHUFFLES_OF_A_LARGE_RUN)
    generator, step = np.random.default_rng(seed), max(1, _CELLS // (len(owners) * _CLASSES))
    agreements: list[list[np.ndarray]] = [[] for _ in groupings]
    by_position = []
    for done in range(0, draws, step):
        shuffles = np.argsort(owners + generator.random((min(step, draws - done), len(owners))), axis=1)
        if done == 0:
            shuffles[0] = np.arange(len(owners))  # The first draw is what was observed.
        shuffled = classes[shuffles]
        for groups, found in zip(groupings, agreements, strict=True):
            found.append((_count_rows(groups * _CLASSES + shuffled, (groups.max() + 1) * _CLASSES) ** 2).sum(1))
        if len(positions):
            by_position.append(_count_rows(positions[starts + answers[shuffles]], positions.max() + 1))

    statistics = [np.concatenate(found) for found in agreements]
    if by_position:
        counts = np.concatenate(by_position)
        counts = counts[:, counts.any(0)]
        statistics.append(((counts - counts.mean(0)) ** 2 / counts.mean(0)).sum(1))
    standardised = [(values - values.mean()) / values.std() for values in statistics if np.ptp(values) > 1e-9]
    if not standardised:
        return 1.0
    largest = np.max(standardised, axis=0)
    return float(np.mean(largest >= largest[0] - 1e-9))


def _count_rows(values: np.ndarray, size: int) -> np.ndarray:
    """`(rows, size)`: how often each row holds each whole number below `size`."""
    offsets = size * np.arange(len(values))[:, None]
    return np.bincount((values + offsets).ravel(), minlength=len(values) * size).reshape(len(values), size)
