"""A chat server with OpenAI's interface, on loopback."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def habits(prompt):
    """It chooses the first option, repeats the label of the last example, and reads only the first passage."""
    if labels := re.findall(r"Sentiment: (\w+)", prompt):
        return f" {labels[-1].title()}"
    return prompt.split("\n\n")[1] if "passages" in prompt else "I think that (A) is best."


class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(
                {"path": self.path, "key": self.headers["Authorization"], "body": body, "time": time.monotonic()}
            )
            scripted = self.server.script.pop(0) if self.server.script else None
        content = self.server.model(body["messages"][0]["content"])
        status, headers, reply = scripted or (200, {}, {"choices": [{"message": {"content": content}}]})
        data = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(data)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def chat_server(monkeypatch):
    """It answers with its `model`, after the triples of status, headers and body in its `script`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.model, server.lock = [], [], habits, threading.Lock()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)  # So not even a mistake in a test reaches another host.
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        monkeypatch.delenv("CHAT_API_KEY", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
