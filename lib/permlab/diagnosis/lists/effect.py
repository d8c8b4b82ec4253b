"""`order_effect`: ask a function the same lists in many orders."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, Literal, overload

from permlab._core import PermlabError, one_of, plural, whole_number
from permlab._core.redaction import hiding
from permlab.diagnosis.lists import designs
from permlab.diagnosis.lists.cache import Cache
from permlab.diagnosis.lists.calling import (
    Caller,
    Outcome,
    Progress,
    Request,
    as_items,
    as_list,
    counting,
    is_deterministic,
    name_of,
    python_name,
)
from permlab.diagnosis.lists.checks import Checks
from permlab.diagnosis.lists.content import public_label
from permlab.diagnosis.lists.designs import Design, Layout, Order, Pinned
from permlab.diagnosis.lists.records import Call, ListRecord
from permlab.diagnosis.lists.replies import READERS, right_answer
from permlab.diagnosis.lists.result import OrderEffect

MAX_REPEATS = 10_000


@dataclass(frozen=True)
class _Given:
    """One list, with what came with it."""

    items: list[Any]
    context: tuple[Any, ...]
    """Empty if there are no contexts."""
    right: Any
    layout: Layout


@overload
def order_effect(
    ask: Callable[..., Any], lists: Iterable[Sequence[Any]], *, dry_run: Literal[False] = False, **options: Any
) -> OrderEffect: ...
@overload
def order_effect(
    ask: Callable[..., Any], lists: Iterable[Sequence[Any]], *, dry_run: Literal[True], **options: Any
) -> int: ...
def order_effect(  # type: ignore[misc]
    ask: Callable[..., Any],
    lists: Iterable[Sequence[Any]],
    *,
    contexts: Iterable[Any] | None = None,
    answers: Iterable[Any] | None = None,
    returns: str = "choice",
    orders: Design = "auto",
    repeats: int = 1,
    deterministic: bool | None = None,
    max_calls: int | None = None,
    cache: str | PathLike[str] | None = None,
    same_as: str | None = None,
    pinned: Pinned = (),
    name: str | None = None,
    batch_size: int | None = None,
    threads: int = 1,
    progress: Progress = True,
    dry_run: bool = False,
    seed: int = 0,
) -> OrderEffect | int:
    """Measure how the answer of any function, such as a language model, depends on the order of a list.

    Args:
        ask: Called as `ask(items)`, or as `ask(items, context)`. A call that raises or gives no usable answer is
            counted, and the run goes on.
        lists: Lists of any objects. Their lengths may differ.
        contexts: One for each list, such as its question.
        answers: For each list, the right item's position as given, or the right value. None or NaN stands for
            unknown.
        returns: What `ask` gives. `"choice"`: a position in `items`, or None. `"scores"`: a number for each item, the
            best the highest. `"ranking"`: positions, the best first. `"value"`: a number, a label or a text.
        orders: `"all"`, `"cyclic"` for the n rotations, a number to sample, or `"auto"`: every order of up to four
            items, and otherwise about 24 orders, or n, in which each item stands at each position equally often.
        repeats: How often each order is asked. With 2 or more, the function's own noise is measured.
        deterministic: Says that `ask` has no noise, so any flip is due to the order. By default, this is the
            attribute `deterministic` of `ask`, if it has one.
        max_calls: The most calls to use, with the cached ones. They are spread over the lists.
        cache: A text file that keeps each reply as it arrives, so that a later run makes only the missing and the
            failed calls. A reply serves only the function that gave it, with the same code, settings, weights, files
            and seeds. If the function asks a server, a few replies are asked again to check that they still hold.
        same_as: Says that an edit of `ask` changes no reply. Pass `"earlier"` if the cache holds one other version of
            `ask`, and otherwise the version, which the error lists. The cache remembers it, so pass it only once.
        pinned: Positions whose items stay in place, or a function that is true for such an item.
        name: The function's name in the report. Cached replies are used only if they have the same name.
        batch_size: If it is given, `ask` takes a list of at most this many lists, and a list of their contexts. It
            returns a list of replies. Each list still counts as a call. If `ask` is an object with a method
            `batch(lists, contexts)` and an attribute `batch_size`, that method is used, with no need for this argument.
        threads: How many calls run at the same time.
        progress: Whether a long run shows a bar, or a function that receives the share of the calls that is done.
        dry_run: Make no call, and return the number that would be made if the cache passes its check.
        seed: Fixes the sampled orders and the test's shuffles.

    Returns:
        An `OrderEffect`, with `flip_rate`, `interval`, `p_value`, `by_position`, `accuracy` and more. Print it, show it
        in Jupyter, or `save` it.

    >>> effect = order_effect(lambda items: 0, [["yes", "no"], ["cat", "dog", "cat"]])  # It always takes the first.
    >>> round(effect.flip_rate, 3), effect.by_position, effect.calls
    (0.767, (1.0, 0.0, 0.0), 8)
    """
    caller = Caller(ask, one_of("returns", returns, READERS), batch_size, threads)
    design, repeats = designs.checked_design(orders), whole_number("repeats", repeats, 1, MAX_REPEATS)
    seed, name = whole_number("seed", seed, 0, designs.MAX_SEED), name_of(ask) if name is None else str(name)
    with hiding(caller.sure_secrets()):
        given = _read_lists(lists, contexts, answers, caller.returns, designs.checked_pins(pinned))
        planned = _plan(given, design, repeats, max_calls, seed)

        title = public_label(name or python_name(ask))
        if cache is None and same_as is not None:
            raise PermlabError(
                "same_as (--same-as) is about the replies in a cache; pass the cache too, or leave it out"
            )
        store = None if cache is None else Cache(cache, ask, title, name, caller.returns, same_as)
        pairs = list(zip(given, planned, strict=True))
        requests = [Request(each.items, order, each.context) for each, asked in pairs for order in asked]
        owners = [index for index, asked in enumerate(planned) for _ in asked]
        caller = replace(caller, around=store.dependencies.opened.watching) if store else caller
        checks = Checks(partial(caller.outcomes, requests), max_calls)
        replies = store.replies(requests, owners, None if dry_run else checks) if store else {}
        missing = [number for number in range(len(requests)) if number not in replies]
        if dry_run:
            return len(missing)

        answered = [number for number in missing if number in checks.fresh]
        unasked = [number for number in missing if number not in checks.fresh]
        if max_calls is not None and checks.calls + len(unasked) > max_calls:  # Each list loses its last orders.
            unasked = sorted(unasked, key=lambda n: n - bisect_left(owners, owners[n]))[: max_calls - checks.calls]
        made = len(answered) + len(unasked)
        if store and not missing:
            store.record_versions(has_called=checks.calls > 0)
        with store.writing() if store and missing else nullcontext(), counting(made, progress) as count:

            def receive(number: int, outcome: Outcome) -> None:
                replies[number] = outcome.reply
                if store and outcome.is_complete:
                    store.add(number, owners[number], requests[number], outcome.reply)
                count()

            for number in answered:
                receive(number, checks.fresh[number])
            caller.run({number: requests[number] for number in unasked}, receive)

        calls: list[list[Call]] = [[] for _ in given]
        for number in sorted(replies):
            calls[owners[number]].append(Call(requests[number].order, replies[number]))
        records = tuple(_record(each, caller.returns, tuple(own)) for each, own in zip(given, calls, strict=True))
        note = store.note if store else ""
        if further := checks.calls - len(answered):
            note = f"{note} Checking the cache took {plural(further, 'further call')}.".strip()
        deterministic = is_deterministic(ask) if deterministic is None else bool(deterministic)
        return OrderEffect(title, caller.returns, design, repeats, seed, made, records, note, deterministic)


def _read_lists(lists: Any, contexts: Any, answers: Any, returns: str, pinned: Pinned) -> list[_Given]:
    listed = as_list("lists", lists, "pass a list of lists, as in [['red', 'green'], ['up', 'down']]")
    if not listed:
        raise PermlabError("lists is empty; pass at least one list")

    def one_for_each(what: str, values: Any) -> list[Any]:
        found = [None] * len(listed) if values is None else as_list(what, values, "pass one for each list")
        if len(found) != len(listed):
            raise PermlabError(f"there are {len(listed):,} lists but {len(found):,} {what}; pass one for each list")
        return found

    given = []
    columns = zip(listed, one_for_each("contexts", contexts), one_for_each("answers", answers), strict=True)
    for index, (each, context, answer) in enumerate(columns):
        items, right = as_items(f"lists[{index}]", each), right_answer(answer, returns)
        if right is not None and returns != "value":
            whole_number(f"answers[{index}], the position of the right item,", right, 0, len(items) - 1)
        given.append(_Given(items, () if contexts is None else (context,), right, designs.layout_of(items, pinned)))
    return given


def _plan(given: Sequence[_Given], design: Design, repeats: int, max_calls: int | None, seed: int) -> list[list[Order]]:
    """For each list, the order of each call. All its orders are asked once before any is asked again."""
    counts = [designs.design_size(each.layout, design) for each in given]
    if max_calls is not None:
        what = f"max_calls, which must allow two orders with repeats={repeats},"
        budget = whole_number(what, max_calls, 2 * repeats, designs.MAX_SEED) // repeats
        counts = designs.share_budget(counts, min(budget, designs.MAX_CALLS + 1), seed)
    places = sum(count * len(each.items) for each, count in zip(given, counts, strict=True))
    designs.check_size(sum(counts) * repeats, places * repeats)
    return [
        designs.choose_orders(each.layout, design, each.layout.given, count, f"{seed}/{index}") * repeats
        for index, (each, count) in enumerate(zip(given, counts, strict=True))
    ]


def _record(given: _Given, returns: str, calls: tuple[Call, ...]) -> ListRecord:
    context = public_label(given.context[0]) if given.context else None
    return ListRecord(tuple(map(public_label, given.items)), context, given.layout, given.right, returns, calls)
