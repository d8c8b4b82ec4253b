"""Downloads from a server on loopback that fails, stalls, redirects, and serves a login page."""

import gc
import pickle
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from permlab.datasets import TASKS
from support import refused

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
TABLE = b"smiles,HIV_active\nCCO,0\n"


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
    """From the answers to give in turn, the last one for good, to a data set's file on that server."""
    monkeypatch.delenv("PERMLAB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("permlab.datasets.downloads.FIRST_PAUSE", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.released = 0, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def serving(*script, task="hiv"):
            server.script = list(script)
            if "stall" in script:
                monkeypatch.setattr("permlab.datasets.downloads.SECONDS_OF_SILENCE", 0.5)
            return replace(TASKS[task].file, url=f"http://127.0.0.1:{server.server_port}/file"), server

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
        (b"Please sign in", "does not open as this data set", 1),
    ],
)
def test_a_lasting_failure_is_named_and_nothing_is_kept(serving, answer, message, requests):
    file, server = serving(answer)
    with refused(f"could not download HIV.csv.gz: .*{message}.*PERMLAB_DATA"):
        file.fetch()
    assert (server.requests, list(file.download_path.parent.iterdir())) == (requests, [])


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.file])
def test_a_data_file_can_be_sent_to_another_process_with_its_check(task):
    assert pickle.loads(pickle.dumps(TASKS[task].file)) == TASKS[task].file


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.file])
def test_no_data_set_keeps_what_does_not_open(serving, task):
    file, _ = serving(b"Please sign in", task=task)
    with refused("does not open as this data set"):
        file.fetch()
    assert file.find() is None
