"""What `order_effect` promises about calls: their number, their failures."""

import threading
from collections import Counter
from dataclasses import dataclass
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from permlab import order_effect, order_free
from support import refused

LISTS = [list("abc"), list("defg"), list("hijklm")]


class Counted:
    """It takes the first item."""

    def __init__(self):
        self.seen = []

    def __call__(self, items, *context):
        self.seen.append("".join(map(str, items)))
        return 0


@pytest.mark.parametrize(
    ("options", "calls"),
    [({}, 54), ({"orders": "cyclic", "repeats": 2}, 26), ({"orders": 10}, 26), ({"max_calls": 13, "repeats": 2}, 12)],
)
def test_a_dry_run_makes_no_call_and_predicts_their_number(options, calls):
    ask, shares, options = Counted(), [], options | {"deterministic": True}
    assert order_effect(pytest.fail, LISTS, dry_run=True, **options) == calls
    assert order_effect(ask, LISTS, progress=shares.append, **options).calls == len(ask.seen) == calls
    assert shares == pytest.approx([(done + 1) / calls for done in range(calls)])


@pytest.mark.parametrize("budget", [2, 5, 6, 7, 20, 53])
def test_the_budget_is_never_passed_and_is_spread_over_the_lists(budget):
    ask = Counted()
    effect = order_effect(ask, LISTS, max_calls=budget)
    assert len(set(ask.seen)) == len(ask.seen) == budget
    counts = Counter(map(len, ask.seen))
    assert len(counts) == min(3, budget // 2) and min(counts.values()) >= 2
    assert budget < 6 or abs(counts[4] - counts[6]) <= 1
    assert "The budget" in str(effect)


def test_a_budget_makes_all_orders_of_a_long_list_a_sample():
    assert order_effect(Counted(), [list(range(40))], orders="all", max_calls=9).calls == 9


def test_every_kind_of_failure_is_counted_and_reported_and_the_run_goes_on():
    def ask(items):
        return {"a": lambda: 1 / 0, "b": lambda: None, "c": lambda: -1, "d": lambda: "B"}.get(items[0], lambda: 0)()

    effect = order_effect(ask, [list("abcdef")], answers=[5], orders="cyclic")
    assert effect.failures == {"raised": 1, "no answer": 1, "out of range": 1, "malformed": 1}
    assert (effect.calls, effect.flip_rate, effect.accuracy) == (6 + 10, 1, 1 / 6)
    for report in (str(effect), effect.to_html(), effect.to_json()):
        assert "ZeroDivisionError" in report and "it returned -1; expected a position from 0 to 5" in report


@pytest.mark.parametrize(
    ("returns", "reply"),
    [
        *[("choice", each) for each in (True, 0.5, 2)],
        *[("scores", each) for each in ([1.0], [np.nan, 1], [10**400, 1], "ab")],
        *[("ranking", each) for each in ([0, 0], [], [0, 2])],
        ("value", np.nan),
    ],
)
def test_a_function_that_never_gives_a_usable_reply_has_no_flip_rate(returns, reply):
    effect = order_effect(lambda items: reply, [list("ab")], returns=returns)
    assert (sum(effect.failures.values()), effect.flip_rate, effect.interval) == (2, None, None)
    assert "Nothing can be said" in str(effect) and "Calls that failed" in effect.to_html()


def test_batches_and_threads_give_the_same_result():
    sizes, meeting = [], threading.Barrier(2, timeout=60)

    def ask(items, context):
        return (ord(items[0]) + context) % len(items)

    def batched(lists, contexts):
        sizes.append(len(lists))
        return list(map(ask, lists, contexts))

    def threaded(items, context):
        meeting.wait()  # It returns only if two calls run at once.
        return ask(items, context)

    plain = order_effect(ask, LISTS, contexts=[1, 2, 3])
    assert order_effect(batched, LISTS, contexts=[1, 2, 3], batch_size=20).records == plain.records
    assert order_effect(threaded, LISTS, contexts=[1, 2, 3], threads=2).records == plain.records
    assert sizes == [20, 20, 14]


def test_the_headline_says_first_what_could_not_be_measured():
    def ask(items):
        if "c" in items or "x" in items:
            raise ConnectionError("no server")
        return items.index(min(items))

    effect = order_effect(ask, [list("abc"), list("de"), list("xy"), list("fg")])
    headline = "8 of 12 calls failed, so 2 of 4 lists could not be measured."
    for report in (str(effect), effect.to_html()):
        assert headline in report and "No answer changed" not in report
    some = order_effect(lambda items: None if items == list("cba") else 0, [list("abc")])
    assert "1 of 6 calls failed, so not every answer could be compared. Order matters." in str(some)


@pytest.mark.parametrize("missing", [np.nan, np.float32("nan"), pd.NA])
@pytest.mark.parametrize("returns", ["value", "choice"])
def test_a_nan_among_the_answers_is_a_missing_answer(returns, missing):
    ask = min if returns == "value" else np.argmin
    effect = order_effect(ask, [[0, 5], [3, 4]], answers=[0.0, missing], returns=returns)
    assert (effect.accuracy, effect.records[1].right) == (1, None)


@dataclass
class Passage:
    text: str


class Sourced(Passage):
    def __init__(self, text, source):
        super().__init__(text)
        self.source = source


class Tagged(str):
    def __new__(cls, text, tag):
        made = super().__new__(cls, text)
        made.tag = tag
        return made


LOOKALIKES = {
    "a subclass of a dataclass": lambda i: Sourced("same", i),
    "a subclass of str": lambda i: Tagged("same", i),
    "the name of a Series": lambda i: pd.Series([1, 2], name=f"row {i}"),
    "the order of keys": lambda i: [{"a": 1, "b": 2}, {"b": 2, "a": 1}][i],
    "an attribute from a library": lambda i: Tagged("same", UUID(int=i)),
    "inside a tuple": lambda i: ("label", [Tagged("same", i)]),
    "the type of an array": lambda i: np.ones(2, [np.float32, np.float64][i]),
    "the shape of an empty array": lambda i: np.ones((0, i + 1)),
    "the type of a set": lambda i: [set, frozenset][i]("ab"),
    "the sign of zero": lambda i: [0.0, -0.0][i],
}


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_items_are_equal_only_if_a_function_could_not_tell_them_apart(kind, tmp_path):
    def first(items):
        return 0

    make, cache = LOOKALIKES[kind], tmp_path / "cache.jsonl"
    one, other = make(0), make(1)
    assert order_effect(first, [[one, other]]).flip_rate == 1
    assert order_effect(first, [[one, make(0)]]).flip_rate == 0
    assert order_free(first)([one, other]) != order_free(first)([other, one])
    assert [order_effect(first, [[make(i), "x"]], cache=cache, deterministic=True).cached for i in (0, 1, 0)] == [
        0,
        0,
        2,
    ]


def test_a_replay_does_not_mix_up_different_items_that_have_one_text():
    items = [Tagged("same", 1), Tagged("same", 0)]
    effect = order_effect(lambda items: items[0].tag, [items])
    with refused("have the same text"):
        effect.replay(items)
