"""The examples of docs/lists.md that call a chat server, against a stand-in on loopback whose habits are known."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

EXAMPLES = (Path(__file__).parents[2] / "docs" / "lists.md").read_text(encoding="utf-8").partition("## Examples")[2]


class StandIn(BaseHTTPRequestHandler):
    """It chooses the first option, and repeats the label of the last example. Its first request fails."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append((self.path, body["model"], self.headers["Authorization"]))
            is_first = len(self.server.requests) == 1
        if is_first:
            self.send_error(429)
            return
        labels = re.findall(r"Sentiment: (\w+)", body["messages"][0]["content"])
        content = f" {labels[-1].title()}" if labels else "(A) is my answer."
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests, server.lock = [], threading.Lock()
        settings = {
            "CHAT_URL": f"http://127.0.0.1:{server.server_port}/v1",
            "CHAT_MODEL": "stand-in",
            "CHAT_KEY": "key",
        }
        for name, value in (settings | {"no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


# The error of the failed request holds its connection open until it is collected.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_examples_find_the_habits_of_the_server(server):
    chat, few_shot, judge = re.findall(r"(?s)```py\n(.*?)```", EXAMPLES)
    names = {}
    exec(chat, names)
    assert (names["choices"].calls, names["choices"].failures) == (24, {"raised": 1})
    assert "HTTP Error 429" in str(names["choices"])
    exec(chat, names)
    choices = names["choices"]
    assert (choices.calls, len(server.requests), choices.failures) == (1, 24 + 1 + 8, {})  # 8 check the cache.
    assert (choices.by_position, choices.flip_rate, choices.noise_rate) == ((1, 0, 0), 0.8, 0)
    assert choices.p_value < 0.01
    assert set(server.requests) == {("/v1/chat/completions", "stand-in", "Bearer key")}

    exec(few_shot, names)
    assert (names["few_shot"].flip_rate, names["few_shot"].accuracy) == pytest.approx((4 * 2 / 15, 0.5))

    exec(judge, names)
    assert (names["verdicts"].flip_rate, names["verdicts"].accuracy_by_position) == (1, (1, 0))
    assert [names["fair_judge"](pair, "Any task") for pair in (["x", "y"], ["y", "x"])] == [0, 1]
