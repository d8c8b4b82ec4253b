"""Designs: which orders of a list are asked. An order is a tuple of positions, and `[items[i] for i in order]`."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, permutations
from random import Random
from typing import Any

from permlab._core import PermlabError, one_of, whole_number
from permlab.diagnosis.lists.content import sorted_ranks
from permlab.diagnosis.lists.references import fixed_positions

Order = tuple[int, ...]
Design = str | int
Pinned = Collection[int] | Callable[[Any], bool] | None
"""None stands for the rule that options which refer to others stay in place."""

DESIGNS = ("auto", "all", "cyclic")
MAX_SEED = 2**63 - 1
MAX_CALLS = 2_000_000
MAX_PLACES = 100_000_000
"""The most items in the lists of all calls together."""
AUTO_ALL = 4
"""`auto` takes every order of up to this many items, and at least as many orders of a longer list."""


@dataclass(frozen=True)
class Layout:
    """All that a design needs to know about a list."""

    ranks: tuple[int, ...]
    """The rank of each item in the sorted list. Equal items share one."""
    movable: tuple[int, ...]
    """The positions whose items are not pinned."""

    @property
    def given(self) -> Order:
        return tuple(range(len(self.ranks)))

    @property
    def canonical(self) -> Order:
        """The order that sorts the movable items."""
        return self.placed(sorted(self.movable, key=self.ranks.__getitem__))

    def placed(self, moved: Sequence[int]) -> Order:
        """The order that has these items at the movable positions, and the pinned items in their own places."""
        if len(moved) == len(self.ranks):
            return tuple(moved)
        order = list(self.given)
        for position, item in zip(self.movable, moved, strict=True):
            order[position] = item
        return tuple(order)

    def rotations(self, order: Order) -> Iterator[Order]:
        """The order itself, and then each shift of it. Every movable item stands once at every movable position."""
        moved = [order[position] for position in self.movable]
        return (self.placed(moved[shift:] + moved[:shift]) for shift in range(max(1, len(moved))))


def layout_of(items: Sequence[Any], pinned: Pinned) -> Layout:
    n = len(items)
    if pinned is None:
        fixed = fixed_positions(items)
    elif callable(pinned):
        fixed = {position for position, item in enumerate(items) if pinned(item)}
    else:
        fixed = {whole_number(f"a pinned position in a list of {n}", each, -n, n - 1) % n for each in pinned}
    return Layout(sorted_ranks(items), tuple(position for position in range(n) if position not in fixed))


def checked_pins(pinned: Any) -> Pinned:
    if pinned is None or hasattr(pinned, "is_the_rule"):
        return None
    if callable(pinned) or (isinstance(pinned, Collection) and not isinstance(pinned, str)):
        return pinned
    raise PermlabError(f"pinned is {pinned!r}; pass positions, as in [0, -1], or a function that tests an item")


def checked_design(orders: Any) -> Design:
    if isinstance(orders, str):
        return one_of("orders", orders, DESIGNS)
    return whole_number("orders", orders, 1, MAX_CALLS)


def count_orders(layout: Layout) -> int:
    """How many orders the list has. Past 20 movable items, the count stops growing, far above every limit."""
    return math.factorial(min(len(layout.movable), 20))


def design_size(layout: Layout, design: Design) -> int:
    m = len(layout.movable)
    if isinstance(design, int):
        return min(design, count_orders(layout))
    if design == "cyclic":
        return max(1, m)
    if design == "all" or m <= AUTO_ALL:
        return count_orders(layout)
    return m * math.ceil(math.factorial(AUTO_ALL) / m)


def check_size(calls: int, places: int) -> None:
    if calls > MAX_CALLS or places > MAX_PLACES:
        raise PermlabError(
            f"these orders need more than {MAX_CALLS:,} calls, or more than {MAX_PLACES:,} items in all calls "
            "together; sample the orders, as in orders=100"
        )


def choose_orders(layout: Layout, design: Design, start: Order, count: int, seed: str) -> list[Order]:
    """`count` different orders of the design that is built on the order `start`.

    Fewer than the whole design are a uniform sample of it. A larger sample begins with the smaller one, so cached
    replies are used again when the budget is raised.
    """
    size = design_size(layout, design)
    if count == count_orders(layout):
        return [layout.placed(moved) for moved in permutations(start[position] for position in layout.movable)]
    generator = Random(seed)
    if size == count_orders(layout) or isinstance(design, int):
        return list(islice(_without_repeats(_random_orders(layout, generator)), count))

    # The rotations of two orders are either the same or have no order in common, so each start adds all or none.
    starts = chain([start, layout.canonical], _random_orders(layout, generator))
    orders = list(islice(_without_repeats(chain.from_iterable(map(layout.rotations, starts))), size))
    if count < size:
        generator.shuffle(orders)
    return orders[:count]


def _random_orders(layout: Layout, generator: Random) -> Iterator[Order]:
    """They are drawn as shuffles of the sorted list, so they do not depend on the order given."""
    moved = sorted(layout.movable, key=layout.ranks.__getitem__)
    while True:
        yield layout.placed(generator.sample(moved, len(moved)))


def _without_repeats(orders: Iterator[Order]) -> Iterator[Order]:
    seen = set()
    for order in orders:
        if order not in seen:
            seen.add(order)
            yield order


def sorted_design(layout: Layout, design: Design, seed: int) -> list[Order]:
    """The orders of `order_free`. They are built on the sorted list, and the first is the sorted list itself."""
    size = design_size(layout, design)
    check_size(size, size * len(layout.ranks))
    orders = choose_orders(layout, design, layout.canonical, size, str(seed))
    if isinstance(design, int) and size < count_orders(layout):
        orders = list(islice(_without_repeats(chain([layout.canonical], orders)), size))
    return orders


def share_budget(sizes: Sequence[int], budget: int, seed: int) -> list[int]:
    """How many orders each list gets, if it wants `sizes` and all together may have `budget`.

    One order of a list shows no flip. So each list first gets two, in a random sequence for as long as the budget
    lasts, and then they get one more each in turn.

    >>> share_budget([24, 2, 24], 12, seed=0)
    [5, 2, 5]
    """
    if sum(sizes) <= budget:
        return list(sizes)
    shares, waiting = [0] * len(sizes), Random(seed).sample(range(len(sizes)), len(sizes))
    for index in waiting:
        if (first := min(2, sizes[index])) <= budget:
            shares[index], budget = first, budget - first
    while budget and (waiting := [index for index in waiting if 0 < shares[index] < sizes[index]][:budget]):
        for index in waiting:
            shares[index] += 1
        budget -= len(waiting)
    return shares
