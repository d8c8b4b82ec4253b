"""The record of one list: its items, the orders that were asked, and the replies."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from permlab._core.rounding import replaced, representatives
from permlab.diagnosis.lists.content import label
from permlab.diagnosis.lists.designs import Layout, Order
from permlab.diagnosis.lists.replies import Reply


class Call(NamedTuple):
    order: Order
    reply: Reply


class Grade(NamedTuple):
    """What a user's metric says of one reply."""

    same_as: Any
    """The reply that stands for all those that are the same answer."""
    score: float | None
    """From 0 to 1, or None if the right answer is not known."""


@dataclass(frozen=True)
class ListRecord:
    items: tuple[str, ...]
    """The text of each item, in the order given."""
    context: str | None
    layout: Layout
    right: Any
    """The right item's position in the list as given, or the right value. None if it is not known."""
    returns: str
    calls: tuple[Call, ...]
    shares_ties: bool = True
    """False in a file of permlab 0.1. There a tie goes to the item that sorts first, and floats must be equal."""
    gains: tuple[float, ...] = ()
    """The relevance of each item as given, from the argument `gold`. It is empty if no item is relevant."""
    grades: Mapping[Any, Grade] | None = field(default=None, hash=False)
    """What the metric says of each reply, or None if there was no metric."""
    repeated: tuple[Call, ...] = ()
    """Further calls that told noise from order. They count in no other figure."""
    is_left_out: bool = False
    """Whether the list was not asked, since one of its options names others by their letters."""

    @property
    def gold(self) -> tuple[int, ...]:
        """The positions of the relevant items, in the list as given."""
        return tuple(item for item, gain in enumerate(self.gains) if gain)

    @property
    def is_labelled(self) -> bool:
        """Whether it is known which answers are right. A choice of any relevant item is, unless `right` names one."""
        return self.right is not None or (bool(self.gains) and self.returns != "value")

    @cached_property
    def relevance(self) -> tuple[float, ...]:
        """The `gains`, or else 1 for the right item. A copy of an item is as relevant as the item."""
        gains = self.gains or [float(item == self.right) for item in self.layout.given]
        by_rank = dict(sorted(zip(self.layout.ranks, gains, strict=True)))  # The largest gain of a rank comes last.
        return tuple(by_rank[rank] for rank in self.layout.ranks)

    @cached_property
    def first_with_rank(self) -> dict[int, int]:
        """For each rank, the position of its first item. Equal items count as one answer."""
        return {rank: item for item, rank in reversed(list(enumerate(self.layout.ranks)))}

    @cached_property
    def rounding(self) -> dict[float, float]:
        """The floats among the values that differ from another one only by rounding errors, each with that one."""
        is_rounded = self.returns == "value" and self.shares_ties and self.grades is None
        return representatives(call.reply.value for call in self.calls + self.repeated) if is_rounded else {}

    @property
    def hides_ties(self) -> bool:
        """Whether the rule of permlab 0.1 has settled a tie."""
        is_old = self.returns == "scores" and not self.shares_ties
        return is_old and self.answers != replace(self, shares_ties=True).answers

    def chosen_positions(self, call: Call) -> list[int]:
        """Where the answer stood in the list as it was asked. There are several positions if their scores are tied."""
        value = call.reply.value
        if self.returns != "scores":
            return [value if self.returns == "choice" else value[0]]
        best = max(value)
        tied = [position for position, score in enumerate(value) if score == best]
        return tied if self.shares_ties else [min(tied, key=lambda position: self.layout.ranks[call.order[position]])]

    def answer_of(self, call: Call) -> Any:
        """The chosen item's position in the list as given, a tuple for a tie, or the value. None if the call failed."""
        if self.grades and not call.reply.problem:
            return self.grades[call.reply.value].same_as
        if call.reply.problem or self.returns == "value":
            return replaced(call.reply.value, self.rounding)
        positions, ranks = self.chosen_positions(call), self.layout.ranks
        different = sorted({self.first_with_rank[ranks[call.order[position]]] for position in positions})
        return different[0] if len(different) == 1 else tuple(different)

    @cached_property
    def answers(self) -> dict[Order, list[Any]]:
        """For each order that was asked, the answer of each repeat."""
        answers: dict[Order, list[Any]] = {}
        for call in self.calls:
            answers.setdefault(call.order, []).append(self.answer_of(call))
        return answers

    @property
    def usable(self) -> list[Call]:
        return [call for call in self.calls if not call.reply.problem]

    def in_order(self, order: Order) -> tuple[str, ...]:
        """The texts of the items, as the function received them."""
        return tuple(self.items[item] for item in order)

    def credit(self, answer: Any) -> float:
        """It is 1 for the right answer and 0 for a wrong one. Tied items share it, as if one were drawn at random."""
        if answer is None:
            return 0.0
        if self.grades:
            return self.grades.get(answer, Grade(answer, None)).score or 0.0
        if self.returns == "value":
            if not self.shares_ties:
                return float(answer == self.right)
            answer, right = _only_part(answer), _only_part(self.right)
            same = representatives([answer, right]) if isinstance(answer, float | tuple) else {}
            return float(replaced(answer, same) == replaced(right, same))
        items, ranks = items_in(answer), self.layout.ranks
        if self.right is None:
            return sum(self.relevance[item] > 0 for item in items) / len(items)
        return sum(ranks[item] == ranks[self.right] for item in items) / len(items)

    def text_of(self, answer: Any) -> str:
        if answer is None:
            return "no usable answer"
        if self.returns == "value":
            return label(answer)
        texts = [self.items[item] for item in items_in(answer)]
        return texts[0] if len(texts) == 1 else f"a tie: {', '.join(texts)}"


def _only_part(value: Any) -> Any:
    """An estimator's `predict` gives an array, even for one example."""
    return _only_part(value[0]) if isinstance(value, tuple) and len(value) == 1 else value


def items_in(answer: int | tuple[int, ...]) -> tuple[int, ...]:
    """The positions of the chosen item, or of the tied items."""
    return answer if isinstance(answer, tuple) else (answer,)
