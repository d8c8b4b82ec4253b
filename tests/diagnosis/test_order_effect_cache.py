"""A cached reply serves only the call that it answers, and no reply is paid for twice."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import Perceptron

import permlab
from permlab import load_order_effect, order_free
from permlab.diagnosis.lists.content import digest
from support import refused

order_effect = partial(permlab.order_effect, deterministic=True)
"""These tests count the calls that the cache saves, so none is repeated to tell noise from order."""
LISTS = [list("abc"), list("defg"), list("hijklm")]
STORED = Path(__file__).with_name("stored")
"""What permlab 0.1 wrote. Never rewrite it."""


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache.jsonl"


@pytest.fixture
def server():
    """It stands for what a function cannot see: `errors` maps the number of a call to what that call raises."""

    class Server:
        def __init__(self):
            self.seen, self.errors, self.lock = [], {}, threading.Lock()

        def __call__(self, items, *context):
            self.seen.append(items)
            if len(self.seen) in self.errors:
                raise self.errors[len(self.seen)]
            return 0

    Server.__module__ = "socket"  # So it counts as the client of a library.
    return Server()


def first(items, *context):
    return 0


def defined(source):
    """The `ask` of a notebook in which this cell was run."""
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["ask"]


def test_another_function_and_another_partial_get_their_own_replies(cache):
    def pick(items, by_position):
        return 0 if by_position else items.index(min(items))

    asks = [first, lambda items: items.index(min(items)), *(partial(pick, by_position=each) for each in (True, False))]
    for calls in (6, 0):
        effects = [order_effect(ask, [list("abc")], cache=cache) for ask in asks]
        assert [(effect.flip_rate, effect.calls) for effect in effects] == [(0.8, calls), (0, calls)] * 2


SCRIPT = '''
import collections, dataclasses, functools, os, string, threading, time

PROMPT = "Pick one."
SETTINGS = {"model": "small", "temperature": 0.5, "calls": 0}
TEMPLATE = string.Template("Question: $text")
STOP_WORDS = {"a", "the", "of", "and"}
API_KEY = "correct horse"
backup, started = "tiny", time.time()
calls, log, memo, counts, lock = 0, [], {}, collections.Counter(), threading.Lock()

@functools.cache
def score(item):
    return len(item) + 1

@dataclasses.dataclass
class Style:
    indent: int = 2

class Client:
    retries = 3

    def __init__(self, size):
        self.size, self.calls, self.sent, self.last = size, 0, [], None

    def resize(self, size):
        self.size = size

    def send(self, text):
        self.calls += 1
        self.sent.append(text)
        self.last = time.time()
        return self.size * self.retries

client, style = Client(size=10), Style()

def ask(items, limit=7):
    """Choose."""
    global calls, backup
    with lock:
        calls += 1
    SETTINGS["calls"] += 1
    counts[items[0]] += 1
    log.append(time.time() - started)
    memo[tuple(items)] = [score(item) for item in items if item not in STOP_WORDS]
    if not client.send((PROMPT, SETTINGS, TEMPLATE, style, API_KEY, backup, os.environ.get("ASKED_MODEL"))):
        backup = "none"
    return 0  # the first
'''


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return 0", "return 1"),
        ("limit=7", "limit=8"),
        ("Pick one.", "Pick the best."),
        ('"small"', '"large"'),
        ("0.5", "0.7"),
        ("Question:", "Task:"),
        ('"the", ', ""),
        ('"tiny"', '"huge"'),
        ("len(item) + 1", "len(item) - 1"),
        ("size=10", "size=11"),
        ("retries = 3", "retries = 4"),
        ("size * self", "size + self"),
        ("Style()", "Style(4)"),
    ],
)
def test_an_edit_gives_new_calls_and_going_back_finds_the_earlier_replies(before, after, cache):
    sources = [SCRIPT, SCRIPT.replace(before, after)] * 2
    assert [order_effect(defined(source), [["x", "y"]], cache=cache).calls for source in sources] == [2, 2, 0, 0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# the first", ""),
        ('    """Choose."""\n', ""),
        ("\nPROMPT", "\n\n\nUNUSED = 1\nPROMPT"),
        ("def ask(items, limit=7):", "def ask(\n    items: list,\n    limit=7,\n):"),
        ("correct horse", "battery staple"),
    ],
)
def test_an_edit_that_cannot_change_a_reply_gives_no_call(before, after, cache):
    sources = [SCRIPT, SCRIPT.replace(before, after)]
    assert sources[0] != sources[1]
    assert [order_effect(defined(source), [["x", "y"]], cache=cache).calls for source in sources] == [2, 0]


def test_counters_and_logs_are_no_part_of_a_function_but_the_environment_is(cache, monkeypatch):
    ask = defined(SCRIPT)
    assert order_effect(ask, LISTS, cache=cache).calls == 54
    ask(["tried", "by hand"])
    assert order_effect(ask, LISTS, cache=cache).calls == 0
    monkeypatch.setenv("ASKED_MODEL", "another")
    assert order_effect(ask, LISTS, cache=cache).calls == 54


def test_state_that_shows_only_when_the_function_runs_costs_no_call(cache):
    source = "log = []\ndef note(where, what): where.append(what)\ndef ask(items): return note(log, items) or 0"
    ask = defined(source)
    assert [order_effect(ask, LISTS[:n], cache=cache).calls for n in (1, 2, 2)] == [6, 24, 0]
    assert order_effect(defined(source), LISTS[:2], cache=cache).calls == 0


def test_a_new_process_pays_for_nothing_until_a_helper_in_another_file_is_edited(tmp_path):
    (tmp_path / "script.py").write_text(
        f"{SCRIPT}\nimport permlab\n"
        "def outer(items):\n    import helper\n    return ask(items) + helper.shift()\n"
        "print(permlab.order_effect(outer, [['x', 'y']], cache='cache.jsonl', deterministic=True).calls)"
    )
    found = []
    for seed, shift in enumerate([0, 0, 1]):
        (tmp_path / "helper.py").write_text(f"def shift(): return {shift}")
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        found.append(subprocess.check_output([sys.executable, "-B", "script.py"], cwd=tmp_path, env=environment))
    assert list(map(int, found)) == [2, 0, 2]


def test_weights_and_the_settings_of_an_estimator_belong_to_the_function(cache):
    network, estimator, table = torch.nn.Linear(1, 1), Perceptron(), np.zeros(5000)

    def ask(items):
        return int(network(torch.ones(1)) + table.sum() > estimator.max_iter)

    def calls():
        return order_effect(order_free(ask), [["x", "y"]], cache=cache).calls

    assert (calls(), calls()) == (2, 0)
    network.bias.data += 1
    assert (calls(), calls()) == (2, 0)
    estimator.set_params(shuffle=False)
    assert (calls(), calls()) == (2, 0)
    table[2500] = 1
    assert (calls(), calls()) == (2, 0)


def test_the_user_can_say_that_an_edit_changes_nothing(cache):
    def run(body, **options):
        return order_effect(defined(f"def ask(items): return {body}"), [["x", "y"]], cache=cache, **options)

    assert run("0").calls == 2
    written = cache.read_bytes()
    assert run("int()", same_as="earlier", dry_run=True) == 0 and cache.read_bytes() == written
    assert [run("int()", same_as="earlier").calls, run("int()").calls] == [0, 0]
    other = run("1")
    (version,) = re.findall(r"were not used: (\w+) \(ask, 2 calls\)", other.note)
    assert other.calls == 2
    with refused(f"2 other versions of ask; pass one of these, the oldest first: {version}"):
        run("len(())", same_as="earlier")
    with refused("holds no version 'typo'"):
        run("len(())", same_as="typo")
    same = run("len(())", same_as=version)
    assert (same.calls, same.by_position) == (0, (1, 0))
    assert cache.read_bytes().startswith(written)


@pytest.mark.parametrize("failure", [None, -1, "Too many requests", ConnectionError()])
@pytest.mark.parametrize("wrap", [lambda ask: ask, order_free], ids=["plain", "order_free"])
@pytest.mark.filterwarnings("ignore:order_free left out")
def test_a_failed_call_is_asked_again(failure, wrap, server, cache):
    def ask(items):
        try:
            return server(items)
        except OSError:
            return failure

    server.errors = {2: OSError()}
    effects = [order_effect(wrap(ask), [["x", "y"]], cache=cache) for _ in range(3)]
    assert [effect.calls for effect in effects] == [2, 1, 0] and not effects[1].failures


@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
def test_an_interrupted_or_failed_run_loses_no_answer_and_repeats_no_call(error, server, cache):
    server.errors = dict.fromkeys(range(18, 55), error)
    try:
        assert order_effect(server, LISTS, cache=cache).failures == {"raised": 37}
    except KeyboardInterrupt:
        assert error is KeyboardInterrupt
    assert len([json.loads(line) for line in cache.read_text().splitlines()]) == 1 + 17
    with cache.open("a") as file:
        file.write('{"list": 1, "ord')  # as a process leaves it that is killed while it writes
    server.seen, server.errors = server.seen[:17], {}
    assert order_effect(server, LISTS, cache=cache, dry_run=True) == 37
    effect = order_effect(server, LISTS, cache=cache)
    assert (effect.calls, effect.cached, len(set(map(tuple, server.seen)))) == (37, 17, 54)
    assert effect.records == order_effect(first, LISTS).records
    assert order_effect(server, LISTS, cache=cache).calls == 0


def test_killing_the_process_loses_no_cached_answer(cache):
    source = """
import itertools, os, time
calls = itertools.count()
def ask(items):
    if next(calls) == 20 and os.path.exists("slow"):
        print("waiting", flush=True)
        time.sleep(600)
    return 0
"""
    (cache.parent / "slow").touch()
    command = [sys.executable, "-c", f"{source}import permlab\npermlab.order_effect(ask, {LISTS}, cache='cache.jsonl')"]
    with subprocess.Popen(command, cwd=cache.parent, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
        finally:
            process.kill()
    effect = order_effect(defined(source), LISTS, cache=cache)
    assert (effect.cached, effect.calls) == (20, 34)


def test_a_cache_serves_only_calls_with_the_same_items_context_name_and_kind(cache):
    class Opaque:
        def __init__(self, value):
            self.value = value

        def __reduce__(self):
            return list, ([self.value],)

        def __repr__(self):
            return "the same text"

    def cached(lists, **options):
        return order_effect(first, lists, cache=cache, **options).cached

    long, changed = np.zeros(5000), np.zeros(5000)
    changed[2500] = 1  # Both are printed alike.
    different = [["a", "b"], ["a", "c"], ["ab", ""], [1, 2], ["1", "2"], [long, 0], [changed, 0]]
    different += [[Opaque(1), 0], [Opaque(2), 0]]
    assert [cached([items]) for items in different] == [0] * len(different)
    assert cached(different[::-1]) == 2 * len(different)
    for options in ({"contexts": ["why?"]}, {"contexts": ["how?"]}, {"name": "another"}, {"returns": "value"}):
        assert cached([["a", "b"]], **options) == 0
    assert cached([["b", "a"]], repeats=3) == 2


def test_a_larger_budget_uses_the_cache_of_a_smaller_one(cache):
    order_effect(first, LISTS, max_calls=12, cache=cache)
    assert order_effect(first, LISTS, max_calls=30, cache=cache).calls == 18


def test_a_file_that_is_no_cache_is_left_as_it_is(tmp_path):
    (tmp_path / "thesis.txt").write_text("my work")
    with refused("is not a cache"):
        order_effect(pytest.fail, LISTS, cache=tmp_path / "thesis.txt")
    with refused("cannot write to"):
        order_effect(pytest.fail, LISTS, cache=tmp_path / "thesis.txt" / "cache.jsonl")
    assert (tmp_path / "thesis.txt").read_text() == "my work"


def test_a_cache_of_release_0_1_serves_the_function_of_its_name_until_that_is_edited(cache):
    def run(name, reply):
        ask = defined(f"def {name}(items): return {reply}\nask = {name}")
        rows = [{"b": b, "a": a} for b, a in [(1, 2), (0, 3), (5, 1), (2, 2), (4, 0)]]
        return order_effect(ask, [["a", "b"], rows], orders=6, cache=cache)

    shutil.copy(STORED / "cache-0.1.jsonl", cache)
    assert run("another", "int()").cached == 0
    served = run("choose", 0)
    assert (served.cached, served.calls) == (7, 1)  # One call had given None.
    assert served.records[1].calls == load_order_effect(STORED / "effect-0.1.json").records[1].calls
    assert (run("choose", 1).cached, run("choose", 0).cached) == (0, 8)
    assert cache.read_bytes().startswith((STORED / "cache-0.1.jsonl").read_bytes())


def test_a_cache_of_release_0_1_does_not_mix_up_items_that_it_took_for_equal(cache):
    class Tagged(str):
        pass

    def tag(items):
        return items[0].tag

    lists = [[Tagged("x"), "y"], [Tagged("x"), "y"]]
    lists[0][0].tag, lists[1][0].tag = 1, 2
    shutil.copy(STORED / "cache-0.1.jsonl", cache)
    run = partial(order_effect, tag, pinned=[0], returns="value", cache=cache)
    assert [record.calls[0].reply.value for record in run(lists[1:]).records] == [2]
    assert [record.calls[0].reply.value for record in run(lists[::-1]).records] == [2, 1]


@pytest.mark.parametrize("name", ["effect", "ties", "rounding"])
def test_a_result_of_release_0_1_gives_the_same_numbers(name):
    effect = load_order_effect(STORED / f"{name}-0.1.json")
    stored = json.loads((STORED / f"{name}-0.1.json").read_text())
    stored["cures"] = [row for row in stored["cures"] if row["lists"] == len(stored["lists"])]  # The comparable rows.
    assert json.loads(effect.to_json()) == stored
    assert ("figures of permlab 0.1" in " ".join(str(effect).split())) == (name == "ties")


def test_a_result_is_not_saved_over_a_cache(tmp_path):
    effect = order_effect(first, LISTS, cache=tmp_path / "run.json")
    with refused("run.json is a cache"):
        effect.save(tmp_path / "run.json")
    assert order_effect(first, LISTS, cache=tmp_path / "run.json").calls == 0


@pytest.mark.parametrize("reply", [np.array([1]), torch.ones(1, 1), Decimal(1), Decimal("1.0")])
def test_a_number_is_right_in_any_form(reply, cache):
    for answer, accuracy in [(1, 1), (2, 0), (Decimal(1), 1)]:
        effect = order_effect(lambda items: reply, [["x", "y"]], returns="value", answers=[answer], cache=cache)
        assert effect.accuracy == accuracy


def test_a_decimal_in_a_cache_of_release_0_1_is_a_number(cache):
    run = partial(order_effect, lambda items: Decimal("0.5"), [["x"]], returns="value", answers=[0.5], cache=cache)
    run()
    header, line = cache.read_text().splitlines()[:2]
    old = {"function": "<lambda>", "key": json.loads(line)["key"], "reply": f"0.5 #{digest(Decimal('0.5'))[:8]}"}
    cache.write_text(f"{header}\n{json.dumps(old)}\n")
    effect = run()
    assert (effect.cached, effect.accuracy) == (1, 1)
