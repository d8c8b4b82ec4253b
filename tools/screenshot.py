"""Take the README's picture: `make screenshot`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from permlab.cli.launcher import choose_port, port_problem


def main() -> None:
    port = choose_port(None)
    command = [sys.executable, "-m", "permlab", "dashboard", "--no-browser", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, env=os.environ | {"PERMLAB_HOME": home}) as server,
    ):
        try:
            time.sleep(2)
            while not port_problem(port) and server.poll() is None:
                time.sleep(1)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1400, "height": 735})
                page.goto(f"http://127.0.0.1:{port}/permutohedron")
                page.wait_for_selector('[data-name="permutohedron"] canvas', timeout=90_000)
                page.wait_for_timeout(4000)
                page.screenshot(path=Path(__file__).parents[1] / "docs" / "screenshot.png")
        finally:
            server.kill()


if __name__ == "__main__":
    main()
