"""`order_effect`: ask a function the same lists in many orders."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, overload

from permlab._core import PermlabError, plural, whole_number
from permlab._core.redaction import hiding
from permlab.diagnosis.lists import designs, repeating
from permlab.diagnosis.lists.asking import Asking
from permlab.diagnosis.lists.cache import Cache
from permlab.diagnosis.lists.calling import Caller, Progress, is_deterministic, kind_of_reply, name_of, python_name
from permlab.diagnosis.lists.content import public_label
from permlab.diagnosis.lists.designs import Design, Order, Pinned
from permlab.diagnosis.lists.given import Given, read_lists
from permlab.diagnosis.lists.grading import Metric
from permlab.diagnosis.lists.result import OrderEffect
from permlab.diagnosis.lists.significance import LEVEL

MAX_REPEATS = 10_000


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
    gold: Iterable[Any] | None = None,
    metric: Metric | None = None,
    returns: str | None = None,
    orders: Design = "auto",
    repeats: int = 1,
    deterministic: bool | None = None,
    max_calls: int | None = None,
    cache: str | PathLike[str] | None = None,
    same_as: str | None = None,
    pinned: Pinned = None,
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
        gold: For each list, the position of its relevant item, or the positions of several, or a dictionary from
            positions to grades of relevance. The result then has a `curve` of the accuracy by position, and the
            nDCG of rankings. `orders="auto"` asks only the n rotations.
        metric: Judges a value, such as a free text. It is called as `metric(reply, answer)`, and gives a number from
            0 for wrong to 1 for right. It also says which replies are the same answer: all that are right, and two
            others if it gives 1 for the pair.
        returns: What `ask` gives. `"choice"`: a position in `items`, or None. `"scores"`: a number for each item, the
            best the highest. `"ranking"`: positions, the best first. `"value"`: a number, a label or a text.
            The default is the attribute `returns` of `ask`, or else `"value"` with a metric and `"choice"` without.
        orders: `"all"`, `"cyclic"` for the n rotations, a number to sample, or `"auto"`: every order of up to four
            items, and otherwise about 24 orders, or n, in which each item stands at each position equally often.
        repeats: How often each order is asked. With 2 or more, the function's own noise is measured. With 1, if
            answers change and noise could explain that, 10 calls are repeated to find out.
        deterministic: Says that `ask` has no noise, so any flip is due to the order. By default, this is the
            attribute `deterministic` of `ask`, if it has one.
        max_calls: The most calls to use, with the cached and the repeated ones. They are spread over the lists.
        cache: A text file that keeps each reply as it arrives, so that a later run makes only the missing and the
            failed calls. A reply serves only the function that gave it, with the same code, settings, weights, files
            and seeds. If the function asks a server, a few replies are asked again to check that they still hold.
        same_as: Says that an edit of `ask` changes no reply. Pass `"earlier"` if the cache holds one other version of
            `ask`, and otherwise the version, which the error lists. The cache remembers it, so pass it only once.
        pinned: Positions whose items stay in place, or a function that is true for such an item. By default, options
            such as "none of these" stay, and a list is left out if an option names letters, as "both A and B" does.
            Pass `()` to move everything.
        name: The function's name in the report. Cached replies are used only if they have the same name.
        batch_size: If it is given, `ask` takes a list of at most this many lists, and a list of their contexts. It
            returns a list of replies. Each list still counts as a call. If `ask` is an object with a method
            `batch(lists, contexts)` and an attribute `batch_size`, that method is used, with no need for this argument.
        threads: How many calls run at the same time.
        progress: Whether a long run shows a bar, or a function that receives the share of the calls that is done.
        dry_run: Make no call, and return the most that would be made if the cache passes its check. That includes
            the 10 repeated calls, if they may be needed.
        seed: Fixes the sampled orders and the test's shuffles.

    Returns:
        An `OrderEffect`, with `flip_rate`, `interval`, `p_value`, `by_position`, `accuracy` and more. Print it, show it
        in Jupyter, or `save` it.

    >>> effect = order_effect(lambda items: 0, [["yes", "no"], ["cat", "dog", "cat"]])  # It always takes the first.
    >>> round(effect.flip_rate, 3), effect.by_position, effect.calls  # 2 and 6 orders, and 10 repeated calls
    (0.767, (1.0, 0.0, 0.0), 18)
    """
    returns = kind_of_reply(ask, returns, "choice" if metric is None else "value")
    caller = Caller(ask, returns, batch_size, threads)
    design, repeats = designs.checked_design(orders), whole_number("repeats", repeats, 1, MAX_REPEATS)
    design = "cyclic" if design == "auto" and gold is not None else design
    seed, name = whole_number("seed", seed, 0, designs.MAX_SEED), name_of(ask) if name is None else str(name)
    deterministic = is_deterministic(ask) if deterministic is None else bool(deterministic)
    if cache is None and same_as is not None:
        raise PermlabError("same_as (--same-as) is about the replies in a cache; pass the cache too, or leave it out")

    with hiding(caller.sure_secrets()):
        given = read_lists(lists, contexts, answers, gold, metric, returns, designs.checked_pins(pinned))
        planned = _plan(given, design, repeats, max_calls, seed)
        title = public_label(name or python_name(ask))
        store = None if cache is None else Cache(cache, ask, title, name, returns, same_as)
        asking = Asking(caller, store, given, planned, max_calls, checks_cache=not dry_run)
        may_repeat = repeats == 1 and not deterministic and any(len(orders) > 1 for orders in planned)
        if dry_run:
            may_repeat = may_repeat and bool(asking.missing) and asking.has_room_for(repeating.CALLS)
            return len(asking.missing) + repeating.CALLS * may_repeat

        with asking.storing():
            calls = asking.ask_planned(progress)
            records = tuple(each.record(returns, own) for each, own in zip(given, calls, strict=True))
            note = store.note if store else ""
            if further := asking.checking_calls:
                note = f"{note} Checking the cache took {plural(further, 'further call')}.".strip()
            effect = OrderEffect(title, returns, design, repeats, seed, asking.made, records, note, deterministic)
            if may_repeat and asking.has_room_for(repeating.CALLS) and effect.judged and effect.p_value >= LEVEL:
                repeated = asking.ask_again(repeating.orders_to_repeat(effect.judged[0].flips))
                columns = zip(given, records, repeated, strict=True)
                records = tuple(replace(record, repeated=each.graded(own)) for each, record, own in columns)
                effect = replace(effect, calls=asking.made, records=records)
        return effect


def _plan(given: Sequence[Given], design: Design, repeats: int, max_calls: int | None, seed: int) -> list[list[Order]]:
    """For each list, the order of each call. All its orders are asked once before any is asked again."""
    counts = [0 if each.is_left_out else designs.design_size(each.layout, design) for each in given]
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
