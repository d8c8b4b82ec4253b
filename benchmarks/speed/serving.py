"""A server on loopback with an empty home of its own, and a Chromium to look at it."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil
from playwright.sync_api import BrowserContext, Page, sync_playwright

from permlab.cli.launcher import LOOPBACK, choose_port, port_problem, streamlit_settings
from permlab.runs import jobs
from permlab.training.settings import Settings

PATIENCE = 180  # seconds


@dataclass(frozen=True)
class Server:
    address: str
    process: psutil.Process
    log: Path


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing happened for {PATIENCE} s")
        time.sleep(0.05)


def _streamlit_flags(port: int) -> list[str]:
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, values in (streamlit_settings(LOOPBACK) | {"server.port": port}).items()
        for value in (values if isinstance(values, list) else [values])
    ]


@contextmanager
def serving(script: Path | None = None) -> Iterator[Server]:
    """The dashboard, or else a Streamlit script under the dashboard's own options."""
    port = choose_port(None)
    command = ["permlab", "dashboard", "--no-browser", "--port", str(port)]
    if script:
        command = ["streamlit", "run", str(script), *_streamlit_flags(port)]
    with (
        tempfile.TemporaryDirectory() as home,
        patch.dict(os.environ, PERMLAB_HOME=home, OMP_NUM_THREADS="1"),
        (log := Path(home, "log")).open("w") as output,
        subprocess.Popen([sys.executable, "-m", *command], stdout=output, stderr=output) as process,
    ):
        try:
            wait_until(lambda: port_problem(port) or process.poll() is not None)
            if process.poll() is not None:
                raise RuntimeError(f"the server stopped:\n{log.read_text()}")
            yield Server(f"http://{LOOPBACK}:{port}", psutil.Process(process.pid), log)
        finally:
            process.kill()


@contextmanager
def training(settings: Settings) -> Iterator[Path]:
    """A background job in the present server's home, paused after its first step."""
    folder = jobs.start(settings, "cpu", "step")
    try:
        wait_until((folder / "run.json").exists)
        yield folder
    finally:
        jobs.tell(folder, "stop")
        wait_until(lambda: jobs.read_job(folder)["state"] not in jobs.LIVE)


@contextmanager
def chromium() -> Iterator[BrowserContext]:
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_context(viewport={"width": 1300, "height": 1000}, reduced_motion="reduce")


def window(browser: BrowserContext, link: str) -> Page:
    """A window with a session of its own, once it has drawn a figure."""
    page = browser.new_page()
    page.set_default_timeout(1000 * PATIENCE)
    page.goto(link)
    page.wait_for_selector(".main-svg, .permlab-explorer circle", state="attached")
    settle(page)
    return page


def settle(page: Page) -> None:
    page.wait_for_selector('[data-test-script-state="notRunning"]', state="attached")
