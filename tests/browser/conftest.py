"""A real server on loopback, and a real Chromium."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support import kill_jobs, wait_until

PATIENCE = 120_000  # milliseconds; software WebGL on a busy machine is slow
LOG_ADDRESSES = """
window.addresses = [];
for (const name of ["pushState", "replaceState"]) {
  const original = history[name].bind(history);
  history[name] = (...given) => { original(...given); addresses.push(location.search); };
}
"""


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("browser tests need chromium on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--enable-unsafe-swiftshader"])


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory, request):
    """PERMLAB_COMMAND may name another installation's `permlab`, to test a wheel with the same tests."""
    folder = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = [os.environ["PERMLAB_COMMAND"]] if "PERMLAB_COMMAND" in os.environ else [sys.executable, "-m", "permlab"]
    command = [*program, "dashboard", "--port", str(port), "--no-browser"]
    if code := getattr(request.module, "OWN_MODEL", None):
        (folder / "mine.py").write_text(code, encoding="utf-8")
        command += ["--model", "mine.py:build"]
    environment = os.environ | {"PERMLAB_HOME": str(folder), "OMP_NUM_THREADS": "1"}
    environment["PERMLAB_LANGUAGE_MODEL"] = str(folder / "language-model")  # so that no page starts a download
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=log) as process,
    ):

        def listening():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        try:
            wait_until(listening)
            yield f"http://127.0.0.1:{port}", folder
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def home(server, monkeypatch):
    """Tests share the server's stored runs, and clear them afterward."""
    monkeypatch.setenv("PERMLAB_HOME", str(server[1]))
    yield server[1]
    kill_jobs()
    for name in ("runs", "sweeps"):
        shutil.rmtree(server[1] / name, ignore_errors=True)


@pytest.fixture
def page(browser, server, home):
    """Every test also checks that its pages ask for nothing outside loopback, and that nothing crashes."""
    context = browser.new_context(base_url=server[0], viewport={"width": 1300, "height": 1000})
    context.set_default_timeout(PATIENCE)
    page, outside, errors = context.new_page(), [], []

    def is_outside(url):
        return urlsplit(url).hostname not in ("127.0.0.1", None)

    def block(route):
        outside.append(route.request.url)
        route.abort()

    context.route(is_outside, block)
    page.on("websocket", lambda connection: is_outside(connection.url) and outside.append(connection.url))
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    crashes = page.get_by_test_id("stException").count()
    context.close()
    assert (outside, errors, crashes) == ([], [], 0), (home / "log").read_text()


@pytest.fixture
def under_load(page):
    """With the test's own run, this keeps two cores busy. The page lists every address that it goes through."""
    page.add_init_script(LOG_ADDRESSES)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
        yield
        loop.kill()
