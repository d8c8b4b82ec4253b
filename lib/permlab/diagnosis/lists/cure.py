"""The cost and the gain of removing the order effect. They are computed from the recorded replies, with no new call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from permlab.diagnosis.lists.designs import Order, count_orders
from permlab.diagnosis.lists.measures import disagreement, mean
from permlab.diagnosis.lists.merging import best_first, merged_points, merged_value
from permlab.diagnosis.lists.priors import Prior, debiased, estimate_priors, shape_of
from permlab.diagnosis.lists.records import Call, ListRecord
from permlab.diagnosis.lists.replies import Reply


@dataclass(frozen=True)
class Cure:
    """One way to merge the replies of several orders, with its cost and its results."""

    method: str
    """The name of the method."""
    orders: str | int | None
    """The argument of `order_free` that does this. It is None for a method that still depends on the order given."""
    calls: float
    """The calls that one answer takes, as the mean over the lists."""
    accuracy: float | None
    """The share of right answers, or None if the right answers are not known."""
    flip_rate: float | None
    """The flip rate that remains. Under `order_free` it comes only from noise, which needs `repeats` to measure."""
    lists: int
    """How many lists the figures are over. It is the same in every row."""


class _Outcome(NamedTuple):
    """The result of one method on one list."""

    calls: int
    answers: list[Any]
    """One for each repeat, for the list in the order given."""
    flip_rate: float | None


def merged_answer(record: ListRecord, calls: Sequence[Call]) -> Any:
    """The answer that these calls give together, in the form of `ListRecord.answer_of`."""
    usable, ranks = [call for call in calls if not call.reply.problem], record.layout.ranks
    if not usable:
        return None
    if record.grades:  # `order_free` knows no metric, so it votes on the replies as they are.
        return merged_value([call.reply.value for call in usable])
    if record.returns == "value":
        return merged_value([record.answer_of(call) for call in usable])
    points = merged_points(usable, record.returns, ranks)
    if record.returns == "scores":  # A tie stays one, since it is luck which item sorts first.
        return record.answer_of(Call(record.layout.given, Reply(points)))
    return best_first(points, ranks)[0]


class _Replay:
    """Merges the recorded replies of one list, as `order_free` would."""

    def __init__(self, record: ListRecord) -> None:
        self.record, self.layout = record, record.layout
        self.calls: dict[Order, list[Call]] = {}
        for call in record.calls:
            self.calls.setdefault(call.order, []).append(call)
        self.complete = len(self.calls) == count_orders(self.layout)

    def merged(self, orders: Iterable[Order]) -> list[Any] | None:
        """The merged answer of each repeat, or None if one of the orders was not asked."""
        asked = []
        for order in orders:
            if order not in self.calls:
                return None
            asked.append(self.calls[order])
        answers = [merged_answer(self.record, calls) for calls in zip(*asked, strict=False)]
        if not (grades := self.record.grades):
            return answers
        if any(answer is not None and answer not in grades for answer in answers):
            return None  # The metric has not seen this mean of several replies.
        return [None if answer is None else grades[answer].same_as for answer in answers]

    def as_given(self) -> _Outcome | None:
        answers = self.record.answers.get(self.layout.given)
        return _Outcome(1, answers, disagreement(self.record.answers.values())[0]) if answers else None

    def given_rotations(self) -> _Outcome | None:
        """The flip rate compares all the orders that could have been given, so it needs them all."""
        answers = self.merged(self.layout.rotations(self.layout.given))
        if answers is None:
            return None
        from_start: dict[Order, list[Any]] = {}
        for start in self.calls if self.complete else ():
            if start not in from_start:
                rotations = list(self.layout.rotations(start))
                from_start |= dict.fromkeys(rotations, self.merged(rotations) or [])
        flip_rate = disagreement(from_start.values())[0]
        return _Outcome(max(1, len(self.layout.movable)), answers, flip_rate)

    def pride(self, prior: Prior) -> _Outcome | None:
        record = self.record
        calls = [
            call if call.reply.problem else Call(call.order, Reply(debiased(call.reply.value, prior)))
            for call in record.calls
        ]
        return _Replay(replace(record, calls=tuple(calls))).as_given()

    def order_free(self, design: str | int) -> _Outcome | None:
        if design == "all":
            orders: Iterable[Order] = self.calls
            size = len(self.calls) if self.complete else 0
        elif design == "cyclic":
            orders, size = self.layout.rotations(self.layout.canonical), max(1, len(self.layout.movable))
        else:
            orders, size = [self.layout.canonical], 1
        answers = self.merged(orders) if size else None
        return None if answers is None else _Outcome(size, answers, disagreement([answers])[1] or 0.0)


_METHODS: list[tuple[str, str | int | None, Callable[[_Replay], _Outcome | None]]] = [
    ("One order, as given", None, _Replay.as_given),
    ("Rotations of the given order", None, _Replay.given_rotations),
    ("One order, sorted", 1, partial(_Replay.order_free, design=1)),
    ("Rotations of the sorted list", "cyclic", partial(_Replay.order_free, design="cyclic")),
    ("All orders", "all", partial(_Replay.order_free, design="all")),
]


def cures(records: Sequence[ListRecord]) -> tuple[Cure, ...]:
    """A row for each method whose orders were asked of every list. So all the rows can be compared."""
    asked = [record for record in records if record.calls]
    replays = list(map(_Replay, asked))
    rows = [_row(method, orders, asked, map(outcome_of, replays)) for method, orders, outcome_of in _METHODS]
    priors = estimate_priors(asked) if len(asked) > 1 else {}  # One list would only be corrected by its own replies.
    if all(shape_of(record.layout) in priors for record in asked):
        row = _row("PriDe", None, asked, (replay.pride(priors[shape_of(replay.layout)]) for replay in replays))
        further = sum(prior.further_calls for prior in priors.values()) / len(asked)
        rows.insert(1, row and replace(row, calls=row.calls + further))
    return tuple(filter(None, rows))


def _row(
    method: str, orders: str | int | None, records: Sequence[ListRecord], outcomes: Iterable[_Outcome | None]
) -> Cure | None:
    found = []
    for record, outcome in zip(records, outcomes, strict=True):
        if outcome is None:
            return None
        found.append((record, outcome))
    calls = sum(outcome.calls for _, outcome in found) / len(found)
    accuracy = mean(mean(map(record.credit, outcome.answers)) for record, outcome in found if record.is_labelled)
    # Every flip rate is over the lists that have usable answers in two orders.
    rates = [outcome.flip_rate for record, outcome in found if len({call.order for call in record.usable}) > 1]
    return Cure(method, orders, calls, accuracy, None if None in rates else mean(rates), len(found))
