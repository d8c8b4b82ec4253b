"""Downloads from a server on loopback that fails, stalls, redirects, and serves a login page."""

import gc
import gzip
import hashlib
import logging
import pickle
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pooch
import pytest

from permlab.datasets import TASKS, suites
from support import refused, require_data, require_file

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
TABLE = b"smiles,HIV_active\n" + b"CCO,0\n" * 41_127


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        action = self.server.script.pop(0) if len(self.server.script) > 1 else self.server.script[0]
        self.server.requests += 1
        if action == "stall":
            self.server.released.wait(30)
            return
        body = action if isinstance(action, bytes) else TABLE[:5] if action == "cut" else b""
        self.send_response(action if isinstance(action, int) else 200)
        self.send_header("Content-Length", str(len(TABLE if action == "cut" else body)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serving(monkeypatch):
    """From the answers to give in turn, the last one for good, to a task's file on that server, or to TABLE."""
    monkeypatch.delenv("PERMLAB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("permlab.datasets.downloads.FIRST_PAUSE", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.released = 0, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def serving(*script, task=None):
            server.script = list(script)
            if "stall" in script:
                monkeypatch.setattr("permlab.datasets.downloads.SECONDS_OF_SILENCE", 0.5)
            file = TASKS[task or "hiv"].file
            if task is None:
                file = replace(file, checksums={"HIV.csv.gz": hashlib.sha256(TABLE).hexdigest()})
            return replace(file, url=f"http://127.0.0.1:{server.server_port}/{file.url.split('/')[-1]}"), server

        yield serving
        server.released.set()
        server.shutdown()
    gc.collect()  # pooch leaves a failed connection open, and its warning must not land in another test.


@pytest.mark.parametrize("first", [503, 429, "stall", "cut", 302])
def test_a_passing_failure_is_tried_again_and_a_redirect_is_followed(serving, first):
    file, server = serving(first, TABLE)
    assert file.fetch().is_file() and server.requests == 2


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        (503, "the server answered 503 Service Unavailable, in 3 attempts", 3),
        (404, "the server answered 404 Not Found", 1),
        ("stall", "silent for 0.5 seconds, in 3 attempts", 3),
        (302, "redirects in a circle", 31),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page arrived in its place", 1),
        (b"Please sign in", "another checksum", 1),
        pytest.param(TABLE[:618], "another checksum", 1, id="a short table"),
        pytest.param(TABLE.replace(b",0", b",1", 1), "another checksum", 1, id="one other label"),
    ],
)
def test_a_lasting_failure_is_named_and_nothing_is_kept(serving, home, answer, message, requests):
    file, server = serving(answer)
    with refused(f"could not download HIV.csv.gz: .*{message}.*PERMLAB_DATA"):
        file.fetch()
    assert (server.requests, list(home.rglob("*.*"))) == (requests, [])


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.file])
def test_a_data_file_can_be_sent_to_another_process(task):
    assert pickle.loads(pickle.dumps(TASKS[task].file)) == TASKS[task].file


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.file])
def test_every_file_of_every_data_set_has_a_checksum(serving, task):
    file, _ = serving(TABLE, task=task)
    assert set(file.members) <= set(file.checksums)
    with refused("another checksum"):
        file.fetch()
    assert file.find() is None


def test_a_checksum_may_be_an_md5(serving):
    file, _ = serving(b"abd", b"abc", task="muv")
    file = replace(file, checksums={"muv.csv.gz": "md5:900150983cd24fb0d6963f7d28e17f72"})  # Of "abc", by RFC 1321.
    with refused("another checksum"):
        file.fetch()
    assert file.fetch().read_bytes() == b"abc"


def test_tox21_is_kept_only_if_it_is_the_published_file(request):
    require_data("tox21")
    published = TASKS["tox21"].file.find().read_bytes()
    one_label_changed = gzip.compress(gzip.decompress(published).replace(b"\n0", b"\n1", 1))
    file, _ = request.getfixturevalue("serving")(one_label_changed, published, task="tox21")
    with refused("tox21.csv.gz arrived with another checksum"):
        file.fetch()
    assert file.find() is None
    assert file.fetch().read_bytes() == published


def test_cora_is_kept_only_if_every_member_is_the_published_file(request):
    require_data("cora")
    with zipfile.ZipFile(TASKS["cora"].file.find()) as archive:
        published = [archive.read(name) for name in TASKS["cora"].file.members]
    test_nodes_reversed = b"\n".join(published[-1].split()[::-1])
    file, _ = request.getfixturevalue("serving")(*published[:-1], test_nodes_reversed, *published, task="cora")
    with refused("ind.cora.test.index arrived with another checksum"):
        file.fetch()
    assert file.find() is None
    with zipfile.ZipFile(file.fetch()) as archive:
        assert [archive.read(name) for name in file.members] == published


@pytest.mark.parametrize(("name", "pairs"), [("SR25", 105), ("GRAPH8C", 61_788_286), ("BREC", 400)])
def test_a_suite_of_graphs_is_downloaded_once_and_only_if_it_is_the_published_one(request, monkeypatch, name, pairs):
    file = getattr(suites, name)
    path = require_file(file.path)
    published = [zipfile.Path(path, member).read_bytes() for member in file.members] or [path.read_bytes()]
    _, server = request.getfixturevalue("serving")(published[0][:-1], *published)
    monkeypatch.setattr(
        suites, name, replace(file, url=f"http://127.0.0.1:{server.server_port}/{file.url.split('/')[-1]}")
    )
    with refused("another checksum"):
        suites.parts_of(name)
    assert sum(part.pairs for part in suites.parts_of(name)) == pairs
    assert getattr(suites, name).fetch().is_file() and server.requests == 1 + len(published)


def test_a_download_leaves_the_level_of_poochs_log_as_it_was(serving, monkeypatch):
    monkeypatch.setattr(pooch.get_logger(), "level", logging.DEBUG)
    serving(TABLE)[0].fetch()
    assert pooch.get_logger().level == logging.DEBUG
