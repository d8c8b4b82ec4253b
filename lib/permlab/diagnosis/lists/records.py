"""The record of one list: its items, the orders that were asked, and the replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from permlab.diagnosis.lists.content import label
from permlab.diagnosis.lists.designs import Layout, Order
from permlab.diagnosis.lists.replies import Reply


class Call(NamedTuple):
    order: Order
    reply: Reply


def chosen_position(call: Call, returns: str, ranks: Sequence[int]) -> int:
    """Where the answer stood in the list as it was asked. Of items with equal scores, the one that sorts first wins."""
    value = call.reply.value
    if returns == "choice":
        return value
    if returns == "ranking":
        return value[0]
    best = max(value)
    return min((ranks[call.order[position]], position) for position, score in enumerate(value) if score == best)[1]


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

    @cached_property
    def first_with_rank(self) -> dict[int, int]:
        """For each rank, the position of its first item. Equal items count as one answer."""
        return {rank: item for item, rank in reversed(list(enumerate(self.layout.ranks)))}

    def answer_of(self, call: Call) -> Any:
        """The chosen item's position in the list as given, or the value. None if the call failed."""
        if call.reply.problem or self.returns == "value":
            return call.reply.value
        ranks = self.layout.ranks
        return self.first_with_rank[ranks[call.order[chosen_position(call, self.returns, ranks)]]]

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

    def is_right(self, answer: Any) -> bool:
        if answer is None or self.returns == "value":
            return answer is not None and answer == self.right
        return self.layout.ranks[answer] == self.layout.ranks[self.right]

    def text_of(self, answer: Any) -> str:
        if answer is None:
            return "no usable answer"
        return label(answer) if self.returns == "value" else self.items[answer]
