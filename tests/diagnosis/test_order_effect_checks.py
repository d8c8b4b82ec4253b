"""A cache notices changes that no code shows: in a server, a database, a seed, a library, or since permlab 0.1."""

import json
import os
import random
import runpy
import shutil
import socket
import sqlite3
import threading
import time
from contextlib import closing
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch

import permlab
from permlab.diagnosis.lists.calling import Outcome
from permlab.diagnosis.lists.checks import Checks
from permlab.diagnosis.lists.replies import Reply

order_effect = partial(permlab.order_effect, deterministic=True)
"""These tests count the calls that the cache saves, so none is repeated to tell noise from order."""
LISTS = [list("abc"), list("defg")]
STORED = Path(__file__).with_name("stored")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def defined(source, **names):
    names["__name__"] = "__main__"
    exec(source, names)
    return names["ask"]


def run(ask, lists=LISTS, **options):
    return order_effect(ask, lists, cache="cache.jsonl", **options)


def first(items):
    return 0


def smallest(items):
    return items.index(min(items))


@pytest.fixture
def server():
    """A server on this machine. It answers with its `model`, and counts its `requests`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_GET(self):
            found.requests += 1
            body = json.dumps(found.model(list(self.path[1:]))).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as found:
        found.model, found.requests, found.url = first, 0, f"http://127.0.0.1:{found.server_port}/"
        source = "import json, urllib.request\nopener = urllib.request.build_opener(urllib.request.ProxyHandler({}))\n"
        source += "def ask(items):\n with opener.open(url + ''.join(items)) as reply: return json.load(reply)"
        found.ask = defined(source, url=found.url)
        threading.Thread(target=found.serve_forever, args=(0.01,)).start()
        yield found
        found.shutdown()


@pytest.mark.parametrize("threads", [1, 4])
def test_a_server_that_swaps_its_model_is_asked_anew_and_no_reply_is_lost(server, threads):
    found = []
    for server.model in (first, first, smallest, smallest, first):
        before, effect = server.requests, run(server.ask, threads=threads)
        assert effect.records == order_effect(server.model, LISTS).records
        found.append((effect.calls, server.requests - before))
    assert [calls for calls, _ in found] == [30, 0, 30, 0, 0]
    assert found[1] == found[3] == (0, 8) and found[2][1] < 46


def test_a_swap_is_noticed_over_a_connection_that_was_open_before(server):
    with socket.create_connection(server.server_address) as connection:
        source = "def ask(items):\n it.sendall(f'GET /{str().join(items)} HTTP/1.1\\r\\n\\r\\n'.encode())\n"
        ask = defined(f"{source} return int(it.recv(9999)[-1:])", it=connection)
        ask(["a"])
        assert run(ask).flip_rate > 0
        server.model = smallest
        assert run(ask).flip_rate == 0


def test_a_check_keeps_to_the_budget_and_an_outage_leaves_the_replies_in_use(server):
    run(server.ask, max_calls=20)
    assert (run(server.ask, max_calls=20, dry_run=True), server.requests) == (0, 20)
    server.model = lambda items: None
    offline = run(server.ask, max_calls=20)
    assert offline.cached == 20 and "could not be checked" in offline.note
    server.model, server.requests = smallest, 0
    assert (run(server.ask, max_calls=20, same_as="earlier").cached, server.requests) == (20, 0)
    swapped = run(server.ask, max_calls=20)
    assert (swapped.flip_rate, swapped.cached, server.requests) == (0, 0, 20)


def share_changed(before, after):
    """How often a check of 200 stored replies finds a change, in 300 trials."""
    rng, verdicts = random.Random(0), []
    for _ in range(300):
        checks = Checks(lambda numbers: {each: Outcome(Reply(after(rng)), None) for each in numbers}, None)
        verdicts.append(checks.has_changed({number: Reply(before(rng)) for number in range(200)}))
    return sum(verdicts) / len(verdicts)


def coin(chance):
    return lambda rng: int(rng.random() < chance)


def test_noise_is_seldom_taken_for_a_change_and_a_change_shows_through_noise():
    for noisy in (*map(coin, (0.01, 0.03, 0.1, 0.5)), lambda rng: (rng.random(), rng.random())):
        assert share_changed(noisy, noisy) < 0.07
    assert share_changed(coin(0.05), coin(0.95)) > 0.95
    assert share_changed(lambda rng: rng.gauss(0, 1), lambda rng: rng.gauss(5, 1)) > 0.95
    assert share_changed(coin(0.5), coin(0)) > 0.97


QUERY = "execute('select position from t').fetchone()[0]"
DATABASES = {
    "opened": f"def ask(items):\n with closing(sqlite3.connect(f'{{len(items) > 0}}.db')) as it: return it.{QUERY}",
    "address": f"def ask(items):\n with closing(sqlite3.connect('file:True.db?mode=ro', uri=True)) as it:"
    f" return it.{QUERY}",
    "held": f"def ask(items): return held.{QUERY}",
    "in memory": f"def ask(items): return copy.{QUERY}",
}


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("case", DATABASES)
def test_an_edited_table_gives_new_replies_and_an_unedited_one_no_call(case, journal):
    with closing(sqlite3.connect("True.db")) as held, closing(sqlite3.connect(":memory:")) as copy:
        held.executescript(f"pragma journal_mode={journal}; create table t(position); insert into t values (0)")
        ask = defined(DATABASES[case], sqlite3=sqlite3, closing=closing, held=held, copy=copy)
        for position, calls in [(0, 30), (1, 30), (0, 0), (1, 0)]:
            held.executescript(f"update t set position = {position}")
            held.backup(copy)
            effect = run(ask)
            assert (effect.by_position[position], effect.calls) == (1, calls) and "further" not in effect.note


def test_a_database_that_the_calls_write_is_checked_by_asking():
    with closing(sqlite3.connect("True.db", isolation_level=None)) as held:
        held.executescript("pragma synchronous=0; create table t(position); insert into t values (0)")
        ask = defined(f"def ask(items): return held.execute('insert into t values (9)') and held.{QUERY}", held=held)
        assert [run(ask).calls, run(ask).calls] == [30, 0]
        held.execute("update t set position = 1")
        assert run(ask).by_position[1] == 1


GENERATORS = {
    "Random": "it = random.Random(@)\ndef ask(o): return it.random()",
    "RandomState": "it = np.random.RandomState(@)\ndef ask(o): return it.rand()",
    "Generator": "it = np.random.default_rng(@)\ndef ask(o): return it.random()",
    "torch.Generator": "it = torch.Generator().manual_seed(@)\ndef ask(o): return torch.rand((), generator=it)",
    "random": "random.seed(@)\ndef ask(o): return random.random()",
    "numpy, after many draws": "np.random.seed(@), np.random.rand(100_000)\ndef ask(o): return np.random.rand()",
    "torch": "torch.manual_seed(@)\ndef ask(o): return torch.rand(())",
}


@pytest.mark.parametrize("case", GENERATORS)
def test_another_seed_gives_new_replies_and_the_same_seed_no_call(case):
    for seed, calls in [("1", 30), ("2", 30), ("1", 0)]:
        source, names = GENERATORS[case].replace("@", seed), {"random": random, "np": np, "torch": torch}
        expected, ask = order_effect(defined(source, **names), LISTS, returns="value"), defined(source, **names)
        effects = [run(ask, returns="value") for _ in range(2)]
        assert [(each.calls, each.records) for each in effects] == [(calls, expected.records), (0, expected.records)]


@pytest.mark.parametrize(
    "source",
    [
        "it = random.Random()\ndef ask(o): return it.randrange(2)",
        "def ask(o): return 0",
        "def ask(o):\n random.seed(ord(o[0]))\n return random.randrange(2)",
    ],
    ids=["no seed", "no draw", "seeds itself"],
)
def test_a_seed_that_decides_nothing_costs_no_call(source):
    for seed, calls in [(1, 30), (2, 0)]:
        random.seed(seed)
        effect = run(defined(source, random=random))
        assert (effect.calls, effect.note) == (calls, "")


@pytest.mark.parametrize(
    "source",
    [
        "import functools, pathlib\nD = pathlib.Path('.')\n@functools.cache\n"
        "def text(name): return (D / f'{name}.txt').read_text()\ndef ask(o): return int(text('p0'))\nask([])",
        "import pathlib\nfrom concurrent.futures import ThreadPoolExecutor\ndef ask(o):\n"
        " with ThreadPoolExecutor() as pool: return int(pool.submit(pathlib.Path(f'p{0}.txt').read_text).result())",
        "import functools, pathlib\n@functools.cache\n"
        "def text(n): return pathlib.Path(f'p{n}.txt').read_text()\ndef ask(o): return int(text(0))\nask([])",
    ],
    ids=["before the run", "in a thread", "before the run, by a computed path"],
)
def test_a_file_counts_if_it_is_read(source):
    for position, calls in [(0, 30), (1, 30), (0, 0)]:
        Path("p0.txt").write_text(str(position))
        effect = run(defined(source))
        assert (effect.by_position[position], effect.calls) == (1, calls)


UNSEEN = {
    "by compiled code": "import pyarrow.csv\n"
    "def ask(o): return len(pyarrow.csv.read_csv(f'p{len(o) // 9}.txt').column_names) - 1",
    "before the run, into a dictionary": "import pathlib\nheld = {}\ndef ask(o):\n"
    " if (n := len(o) // 9) not in held: held[n] = pathlib.Path(f'p{n}.txt').read_text()\n"
    " return held[n].count(',')\nask([])",
}


@pytest.mark.parametrize("case", UNSEEN)
@pytest.mark.parametrize("beside", ["", " + len(pathlib.Path('other.txt').read_text())"], ids=["alone", "with another"])
def test_an_edit_of_a_file_that_is_opened_unseen_is_found_by_asking(case, beside):
    Path("other.txt").touch()
    source = f"import pathlib\n{UNSEEN[case]}\ninner = ask\ndef ask(o): return inner(o){beside}"
    for position, calls in [(0, 30), (0, 0), (1, 30), (0, 0)]:
        Path("p0.txt").write_text(["a\n", "a,b\n"][position])
        effect = run(defined(source))
        assert (effect.by_position[position], effect.calls) == (1, calls)


def test_an_upgrade_of_a_library_is_checked_once(monkeypatch):
    ask = defined("def ask(items): return int(np.argmin(items))", np=np)
    run(ask)
    monkeypatch.setattr(np, "__version__", "90.0")
    assert [run(ask).note, run(ask).note] == ["Checking the cache took 8 further calls.", ""]
    monkeypatch.setattr(np, "__version__", "91.0")
    monkeypatch.setattr(np, "argmin", first)
    assert run(ask).by_position[0] == 1


@pytest.mark.parametrize(
    ("is_edited", "reply", "cached", "asked"), [(False, 0, 1, 1), (True, 0, 1, 2), (True, 1, 0, 3)]
)
def test_a_cache_of_release_0_1_is_checked_if_the_function_was_edited_since(is_edited, reply, cached, asked):
    Path("mine.py").write_text(f"log = []\ndef choose(items): return log.append(items) or {reply}")
    shutil.copy(STORED / "cache-0.1.jsonl", "cache.jsonl")
    os.utime("mine.py", (time.time() + (100 if is_edited else -100),) * 2)
    script = runpy.run_path("mine.py")
    effect = run(script["choose"], [["a", "b"]])  # The cache holds a reply for one of the two orders.
    assert (effect.by_position[reply], effect.cached, len(script["log"])) == (1, cached, asked)
    assert (run(script["choose"], [["a", "b"]]).cached, len(script["log"])) == (2, asked)


VARYING = {
    "argument": "import sys\ndef choose(items): return int(sys.argv[1])",
    "computed": "import sys\nB = int(sys.argv[1])\ndef choose(items): return B",
    "overridden": "import sys\nB = 0\nif sys.argv[1] == '1': B = 1\ndef choose(items): return B",
    "entry": "import sys\nB = [0]\nB[0] = int(sys.argv[1])\ndef choose(items): return B[0]",
    "default": "import sys\ndef choose(items, b=int(sys.argv[1])): return b",
    "closure": "import sys\ndef make(b):\n def choose(items): return b\n return choose\n"
    "choose = make(int(sys.argv[1]))",
    "object": "import sys\nclass It:\n def choose(self, items): return self.b\n"
    "it = It()\nit.b, choose = int(sys.argv[1]), it.choose",
    "branch": "import sys\ndef choose(items): return 0\nif sys.argv[1] == '1':\n def choose(items): return 1",
}


def old_script(source):
    Path("mine.py").write_text(source)
    os.utime("mine.py", (time.time() - 100,) * 2)
    shutil.copy(STORED / "cache-0.1.jsonl", "cache.jsonl")


@pytest.mark.parametrize("case", VARYING)
def test_a_cache_of_release_0_1_is_checked_if_unchanged_source_may_do_something_else(case, monkeypatch):
    old_script(VARYING[case])
    for reply, cached in [(1, 0), (0, 1)]:  # The function that fails the check leaves the reply to the other.
        monkeypatch.setattr("sys.argv", ["mine.py", str(reply)])
        effect = run(runpy.run_path("mine.py")["choose"], [["a", "b"]])
        assert (effect.by_position[reply], effect.cached) == (1, cached)


def test_a_cache_of_release_0_1_is_not_checked_for_constants_helpers_and_counters():
    old_script(
        "import math\nB, calls = 0.5, 0\ndef helper(b=-1): return math.floor(B)\n"
        "def choose(items):\n global calls\n calls += 1\n return helper()"
    )
    effect = run(runpy.run_path("mine.py")["choose"], [["a", "b"]])
    assert effect.cached == 1 and "further" not in effect.note


def test_a_global_that_a_check_loads_does_not_change_the_version_of_another_function():
    Path("prompt.txt").write_text("Choose")
    source = """
import pathlib, subprocess, sys
TEMPLATE = None
def template():
    global TEMPLATE
    if TEMPLATE is None:
        TEMPLATE = pathlib.Path("prompt.txt").read_text()
    return TEMPLATE
def checked(options):
    subprocess.run([sys.executable, "-S", "-c", ""])
    return len(template()) % 2
def pure(options):
    return len(template()) % 2
ask = checked, pure
"""
    calls = [[run(each, [list("ab")]).calls for each in defined(source)] for _ in range(2)]
    assert calls == [[2, 2], [0, 0]]
