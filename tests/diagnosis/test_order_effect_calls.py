"""What `order_effect` promises about calls: their number, their failures, and the cache."""

import json
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import pytest

from permlab import order_effect
from support import refused

LISTS = [list("abc"), list("defg"), list("hijklm")]


class Counted:
    """It takes the first item, and raises `error` from call number `fails_at` on."""

    def __init__(self, fails_at=None, error=KeyboardInterrupt):
        self.seen, self.fails_at, self.error = [], fails_at, error

    def __call__(self, items, *context):
        if len(self.seen) == self.fails_at:
            raise self.error
        self.seen.append("".join(map(str, items)))
        return 0


@pytest.mark.parametrize(
    ("options", "calls"),
    [({}, 54), ({"orders": "cyclic", "repeats": 2}, 26), ({"orders": 10}, 26), ({"max_calls": 13, "repeats": 2}, 12)],
)
def test_a_dry_run_makes_no_call_and_predicts_their_number(options, calls):
    ask, shares = Counted(), []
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
    assert (effect.calls, effect.flip_rate, effect.accuracy) == (6, 1, 1 / 6)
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


@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
def test_an_interrupted_or_failed_run_loses_no_answer_and_repeats_no_call(error, tmp_path):
    cache, before, after = tmp_path / "cache.jsonl", Counted(17, error), Counted()
    try:
        assert order_effect(before, LISTS, cache=cache).failures == {"raised": 37}
    except KeyboardInterrupt:
        assert error is KeyboardInterrupt
    assert len([json.loads(line) for line in cache.read_text().splitlines()]) == 1 + 17
    with cache.open("a") as file:
        file.write('{"list": 1, "ord')  # as a process leaves it that is killed while it writes
    assert order_effect(after, LISTS, cache=cache, dry_run=True) == 37
    effect = order_effect(after, LISTS, cache=cache)
    assert (effect.calls, effect.cached, len(set(before.seen + after.seen))) == (37, 17, 54)
    assert effect.records == order_effect(Counted(), LISTS).records
    assert order_effect(Counted(0), LISTS, cache=cache).calls == 0


def test_killing_the_process_loses_no_cached_answer(tmp_path):
    program = f"""
import itertools, time, permlab
calls = itertools.count()
def ask(items):
    if next(calls) == 20:
        print("waiting", flush=True)
        time.sleep(600)
    return 0
permlab.order_effect(ask, {LISTS}, cache="cache.jsonl")
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
        finally:
            process.kill()
    effect = order_effect(Counted(), LISTS, cache=tmp_path / "cache.jsonl")
    assert (effect.cached, effect.calls) == (20, 34)
    assert "were given by ask. If Counted answers differently" in effect.note


def test_a_cache_serves_only_calls_with_the_same_items_context_name_and_kind(tmp_path):
    class Opaque:
        def __init__(self, value):
            self.value = value

        def __reduce__(self):
            return list, ([self.value],)

        def __repr__(self):
            return "the same text"

    def cached(lists, **options):
        return order_effect(Counted(), lists, cache=tmp_path / "cache.jsonl", **options).cached

    long, changed = np.zeros(5000), np.zeros(5000)
    changed[2500] = 1  # Both are printed alike.
    different = [["a", "b"], ["a", "c"], ["ab", ""], [1, 2], ["1", "2"], [long, 0], [changed, 0]]
    different += [[Opaque(1), 0], [Opaque(2), 0]]
    assert [cached([items]) for items in different] == [0] * len(different)
    assert cached(different[::-1]) == 2 * len(different)
    for options in ({"contexts": ["why?"]}, {"contexts": ["how?"]}, {"name": "another"}, {"returns": "value"}):
        assert cached([["a", "b"]], **options) == 0
    assert cached([["b", "a"]], repeats=3) == 2


def test_a_larger_budget_uses_the_cache_of_a_smaller_one(tmp_path):
    order_effect(Counted(), LISTS, max_calls=12, cache=tmp_path / "cache.jsonl")
    assert order_effect(Counted(), LISTS, max_calls=30, cache=tmp_path / "cache.jsonl").calls == 18


def test_a_file_that_is_no_cache_is_left_as_it_is(tmp_path):
    (tmp_path / "thesis.txt").write_text("my work")
    with refused("is not a cache"):
        order_effect(pytest.fail, LISTS, cache=tmp_path / "thesis.txt")
    with refused("cannot write to"):
        order_effect(pytest.fail, LISTS, cache=tmp_path / "thesis.txt" / "cache.jsonl")
    assert (tmp_path / "thesis.txt").read_text() == "my work"
