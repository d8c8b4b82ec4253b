"""The lists of a run, each with what came with it. They are checked before any call is made."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from permlab._core import PermlabError, whole_number
from permlab.diagnosis.lists import designs
from permlab.diagnosis.lists.calling import as_items, as_list
from permlab.diagnosis.lists.content import label, public_label
from permlab.diagnosis.lists.designs import Layout, Pinned
from permlab.diagnosis.lists.grading import Grader, Metric
from permlab.diagnosis.lists.records import Call, ListRecord
from permlab.diagnosis.lists.references import naming_letters
from permlab.diagnosis.lists.replies import right_answer, unwrapped_value


@dataclass(frozen=True)
class Given:
    """One list, with what came with it."""

    items: list[Any]
    context: tuple[Any, ...]
    """Empty if there are no contexts."""
    right: Any
    layout: Layout
    gains: tuple[float, ...]
    grader: Grader | None
    is_left_out: bool

    def record(self, returns: str, calls: Iterable[Call]) -> ListRecord:
        items, context = tuple(map(public_label, self.items)), public_label(self.context[0]) if self.context else None
        return ListRecord(
            *(items, context, self.layout, self.right, returns, self.graded(calls)),
            gains=self.gains,
            grades=self.grader.grades if self.grader else None,
            is_left_out=self.is_left_out,
        )

    def graded(self, calls: Iterable[Call]) -> tuple[Call, ...]:
        return self.grader.graded(tuple(calls)) if self.grader else tuple(calls)


def read_lists(
    lists: Any, contexts: Any, answers: Any, gold: Any, metric: Metric | None, returns: str, pinned: Pinned
) -> list[Given]:
    listed = as_list("lists", lists, "pass a list of lists, as in [['red', 'green'], ['up', 'down']]")
    if not listed:
        raise PermlabError("lists is empty; pass at least one list")
    if metric is not None and not callable(metric):
        raise PermlabError(f"metric is {metric!r}; pass a function that takes a reply and the right answer")
    if metric is not None and returns != "value":
        raise PermlabError(f"a metric judges texts and other values, but returns is {returns!r}; pass returns='value'")
    if gold is not None and answers is None and returns == "value":
        raise PermlabError("gold says where the relevant items are, but not which reply is right; pass answers too")
    if gold is not None and pinned is None:  # Passages do not refer to each other, whatever their words.
        pinned = ()

    def one_for_each(what: str, values: Any) -> list[Any]:
        found = [None] * len(listed) if values is None else as_list(what, values, "pass one for each list")
        if len(found) != len(listed):
            raise PermlabError(f"there are {len(listed):,} lists but {len(found):,} {what}; pass one for each list")
        return found

    given = []
    columns = one_for_each("contexts", contexts), one_for_each("answers", answers), one_for_each("gold entries", gold)
    for index, (each, context, answer, relevant) in enumerate(zip(listed, *columns, strict=True)):
        items, right = as_items(f"lists[{index}]", each), right_answer(answer, returns)
        if isinstance(right, str) and returns != "value":
            raise PermlabError(
                f"answers[{index}], the position of the right item, is {right!r}; pass a whole number from 0 to "
                f"{len(items) - 1}. If your function gives texts, pass a metric or returns='value'"
            )
        if right is not None and returns != "value":
            whole_number(f"answers[{index}], the position of the right item,", right, 0, len(items) - 1)
        given.append(
            Given(
                items=items,
                context=() if contexts is None else (context,),
                right=right,
                layout=designs.layout_of(items, pinned),
                gains=read_gains(f"gold[{index}]", relevant, len(items)),
                grader=None if metric is None else Grader(metric, None if right is None else answer),
                is_left_out=pinned is None and naming_letters(items) is not None,
            )
        )
    if all(each.is_left_out for each in given):
        raise PermlabError(
            f"no list can be reordered, since options such as {label(naming_letters(given[0].items))!r} name other "
            "options by their letters; write those options out, or say with pinned (--pin) which positions stay"
        )
    return given


def read_gains(what: str, relevant: Any, n: int) -> tuple[float, ...]:
    """The relevance of each of `n` items, from a position, several, or a dictionary. It is empty if none is relevant.

    >>> read_gains("gold", 1, 3), read_gains("gold", {0: 2, 2: 1}, 3), read_gains("gold", None, 3)
    ((0.0, 1.0, 0.0), (2.0, 0.0, 1.0), ())
    """
    relevant = unwrapped_value(relevant)
    if isinstance(relevant, Mapping):
        pairs = list(relevant.items())
    elif isinstance(relevant, Iterable) and not isinstance(relevant, str):
        pairs = [(position, 1) for position in relevant]
    else:
        pairs = [] if right_answer(relevant, "choice") is None else [(relevant, 1)]
    gains: dict[int, float] = {}
    for given, gain in pairs:
        position = whole_number(f"a position in {what}", right_answer(given, "choice"), 0, n - 1)
        if position in gains:
            raise PermlabError(f"{what} holds {position} twice; pass the positions of the relevant items, not a mask")
        if not isinstance(gain, Real) or not 0 <= float(gain) < math.inf:
            raise PermlabError(f"{what} gives an item the relevance {gain!r}; pass a number of 0 or more")
        gains[position] = float(gain)
    return tuple(gains.get(position, 0.0) for position in range(n)) if any(gains.values()) else ()
