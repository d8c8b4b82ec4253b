"""`order_free`: Janossy pooling for any function of a list."""

import inspect
import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from permlab._core import whole_number
from permlab.diagnosis.lists import designs
from permlab.diagnosis.lists.calling import (
    Caller,
    Outcome,
    Request,
    as_items,
    complete,
    has_batch_method,
    is_deterministic,
    kind_of_reply,
    name_of,
    python_name,
)
from permlab.diagnosis.lists.designs import Design, Layout, Order, Pinned
from permlab.diagnosis.lists.merging import best_first, merged_points, merged_value
from permlab.diagnosis.lists.records import Call, ListRecord
from permlab.diagnosis.lists.replies import NO_ANSWER, RAISED


class OrderFree:
    """What `order_free` returns. Call it as you would call the function inside."""

    def __init__(self, caller: Caller, design: Design, pinned: Pinned, seed: int, abstain: bool) -> None:
        self._caller, self._design, self._pinned, self._seed = caller, design, pinned, seed
        self._abstain, self.returns = abstain, caller.returns
        inner = name_of(caller.ask) or python_name(caller.ask)
        self.name = f"order_free({inner}, orders={design!r}, seed={seed}{', abstain=True' if abstain else ''})"
        """The name in reports and caches."""
        self.failures: Counter[str] = Counter()
        """How many calls of the inner function have failed so far, by their problem."""

    @property
    def deterministic(self) -> bool:
        """The wrapper adds no noise of its own."""
        return is_deterministic(self._caller.ask)

    def count_calls(self, items: Sequence[Any]) -> int:
        """How many orders of these items one call will ask."""
        return designs.design_size(designs.layout_of(as_items("the list", items), self._pinned), self._design)

    def __call__(self, items: Sequence[Any] | None = None, *context: Any, **keywords: Any) -> Any:
        """Call the inner function on several orders of the items, and return the merged reply."""
        if items is None:  # It may be passed under the name of the inner function's first parameter.
            with suppress(TypeError, ValueError, LookupError):
                items = keywords.pop(next(iter(inspect.signature(self._caller.ask).parameters), ""))
        items = as_items("the list", items)
        layout = designs.layout_of(items, self._pinned)
        orders = designs.sorted_design(layout, self._design, self._seed)
        caller = self._caller
        if keywords and has_batch_method(caller.ask):  # The parameters of that method have other names.
            caller = replace(caller, batch_size=None)
        if keywords:
            caller = replace(caller, ask=partial(caller.ask, **keywords))
        requests = [Request(items, order, context) for order in orders]
        outcomes = list(caller.outcomes(requests, range(len(orders))).values())
        self._report_failures(outcomes)

        usable = [(order, each) for order, each in zip(orders, outcomes, strict=True) if not each.reply.problem]
        if not usable or (self._abstain and not _are_unanimous(layout, caller.returns, orders, outcomes)):
            return None
        if caller.returns == "value":
            return merged_value([outcome.original for _, outcome in usable])
        points = merged_points([Call(order, each.reply) for order, each in usable], caller.returns, layout.ranks)
        ranking = best_first(points, layout.ranks)
        if caller.returns == "scores":
            return _with_one_winner(points, layout.ranks, ranking[0])
        return ranking if caller.returns == "ranking" else ranking[0]

    def _report_failures(self, outcomes: Sequence[Outcome]) -> None:
        failed = [outcome.reply for outcome in outcomes if outcome.reply.problem]
        self.failures.update(reply.problem for reply in failed)
        if failed or not all(outcome.is_complete for outcome in outcomes):
            complete.set(False)
        if all(outcome.reply.problem == RAISED for outcome in outcomes):
            raise outcomes[0].original
        if faults := [reply for reply in failed if reply.problem != NO_ANSWER]:
            message = f"order_free left out {len(faults)} of {len(outcomes)} orders; the first: {faults[0].detail}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def fingerprint_parts(self, with_weights: bool = True) -> tuple[Any, ...]:
        """What decides the replies. A cache tells two wrappers apart by it."""
        return self._caller.ask, self._caller.returns, self._design, self._pinned, self._seed, self._abstain

    def __repr__(self) -> str:
        return self.name


def _are_unanimous(layout: Layout, returns: str, orders: Sequence[Order], outcomes: Sequence[Outcome]) -> bool:
    """Whether every order gave one and the same answer. A failure and a tie are none."""
    calls = tuple(Call(order, outcome.reply) for order, outcome in zip(orders, outcomes, strict=True))
    answer, *others = set(map(ListRecord((), None, layout, None, returns, calls).answer_of, calls))
    return not others and answer is not None and not (returns == "scores" and isinstance(answer, tuple))


def _with_one_winner(scores: list[float], ranks: Sequence[int], winner: int) -> list[float]:
    """`argmax` gives a tie to the earlier position. So a tied winner is raised to the next float."""
    if all(score < scores[winner] for score, rank in zip(scores, ranks, strict=True) if rank != ranks[winner]):
        return scores
    raised = math.nextafter(scores[winner], math.inf)
    return [raised if rank == ranks[winner] else score for score, rank in zip(scores, ranks, strict=True)]


def order_free(
    ask: Callable[..., Any],
    *,
    returns: str | None = None,
    orders: Design = "auto",
    pinned: Pinned = None,
    abstain: bool = False,
    batch_size: int | None = None,
    threads: int = 1,
    seed: int = 0,
) -> OrderFree:
    """Wrap a function of a list, so that its answer does not depend on the order given.

    The items are sorted, `ask` is called on several orders of the sorted list, and the replies are merged. Every
    listing of the same items leads to the same calls. So if `ask` is deterministic, the result is exactly invariant
    for every `orders`. This is Janossy pooling over a poly-canonical ordering (Murphy, 2021).

    Args:
        ask: Called as `ask(items, ...)`, with any further arguments that the wrapper receives.
        returns: What `ask` gives, and so how the replies are merged. `"choice"`: a position, by a vote. `"scores"`: a
            number for each item, by their means. `"ranking"`: positions, the best first, by their mean places.
            `"value"`: floats by their mean, and anything else by a vote, also inside a tuple or a dictionary, which
            keeps its shape. A tie goes to the item that sorts first. The default is the attribute `returns` of `ask`,
            or else `"choice"`.
        orders: `"all"`, `"cyclic"` for the n rotations, a number to sample, or `"auto"`: every order of up to four
            items, and otherwise about 24 rotations. `orders=1` only sorts the list.
        pinned: Positions whose items stay in place, or a function that is true for such an item. By default, options
            such as "none of these" stay, and a list whose options name letters is asked only as it is given.
        abstain: Return None unless all the orders give the same answer. A judge of two candidates then answers only
            if swapping them does not change its verdict.
        batch_size: If it is given, `ask` takes a list of at most this many lists, and returns a list of replies.
            The wrapper still takes one list. An object with its own `batch` and `batch_size` needs no argument.
        threads: How many calls run at the same time.
        seed: Fixes the sampled orders.

    Returns:
        A function that is called as `ask` is, and whose positions and scores refer to the list as it was given. It
        leaves out orders that fail, counts them in its `failures`, and returns None if none is left. If every order
        raises an error, the wrapper raises the first one. Its `count_calls(items)` says what one call costs.

    >>> steady = order_free(lambda items: max(range(2), key=lambda i: len(items[i])))  # It reads only two items.
    >>> steady(["fig", "pear", "banana"]), steady(["banana", "fig", "pear"])
    (2, 0)
    """
    caller = Caller(ask, kind_of_reply(ask, returns), batch_size, threads)
    seed = whole_number("seed", seed, 0, designs.MAX_SEED)
    return OrderFree(caller, designs.checked_design(orders), designs.checked_pins(pinned), seed, bool(abstain))
