"""Take the manual's pictures from the real dashboard and the real command: `make pictures`.

Arguments may name some of the pictures. Without any, all are taken.
"""

import html
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from live_pages import run_first_example
from PIL import Image
from playwright.sync_api import BrowserContext
from speed.serving import chromium, serving, settle

from permlab import share

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs" / "pictures"
LINKS = {
    "home": "/?shuffles=5",
    "audit": "/audit?",
    "prompts": "/prompts?question=37",
    "prompts-parallel": "/prompts?scoring=parallel",
    "prompts-retrieval": "/prompts?view=Retrieval&question=4&position=5",
    "train": "/train?run=recorded-max-mlp",
    "watch": "/train?run=mine",
    "sensitivity": "/sensitivity?",
    "choice-of-k": "/sensitivity?view=The+choice+of+k",
    "permutohedron": "/permutohedron?",
    "lipschitz": "/lipschitz?source=[I+1]&n=3",
    "rotations": "/rotations?turn=-130&tilt=20",
    "expressivity": "/graphs?view=Expressivity",
    "runs": "/runs?",
    "results": "/results?table=breg-max",
}
SHARED = {"share": "recorded-max-transformer"}
COMMANDS = {"inspect": "permlab inspect data/samples/prices.csv --no-sweep"}

SCREEN_WIDTH, SCREEN_HEIGHT, PICTURE_WIDTH = 1280, 720, 1024
PATIENCE, DRAWING_TIME = 180_000, 4000  # milliseconds
MAX_BYTES = 60_000
PALETTE_SIZES = (128, 96, 64, 48, 32, 24, 16)
TERMINAL_STYLE = "margin: 0; padding: 20px; font: 18px/1.4 monospace; white-space: pre-wrap; background: #f4f5f7"


def dashboard_picture(browser: BrowserContext, link: str) -> bytes:
    with browser.new_page() as page:
        page.set_default_timeout(PATIENCE)
        page.set_viewport_size({"width": SCREEN_WIDTH, "height": SCREEN_HEIGHT})
        page.goto(f"{link}&present=true")
        page.wait_for_selector(
            '.main-svg, .permlab-explorer circle, [data-testid="stDataFrame"], table', state="attached"
        )
        settle(page)
        page.wait_for_timeout(DRAWING_TIME)
        return page.screenshot()


def shared_picture(browser: BrowserContext, run: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder, browser.new_page() as page:
        share(run, file := Path(folder) / "run.html")
        page.set_viewport_size({"width": SCREEN_WIDTH, "height": SCREEN_HEIGHT})
        page.goto(file.as_uri())
        page.wait_for_selector(".barlayer .point", state="attached", timeout=PATIENCE)
        page.wait_for_timeout(DRAWING_TIME)
        return page.screenshot()


def terminal_picture(browser: BrowserContext, command: str) -> bytes:
    environment = os.environ | {"COLUMNS": "110"}
    printed = subprocess.check_output([sys.executable, "-m", *command.split()], cwd=ROOT, env=environment, text=True)
    with browser.new_page() as page:
        page.set_content(f'<pre style="{TERMINAL_STYLE}"><b>$ {command}</b>\n{html.escape(printed)}</pre>')
        return page.locator("pre").screenshot()


def save_small(name: str, screenshot: bytes) -> None:
    """Save a PNG with as many colours as fit into `MAX_BYTES`."""
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    picture.thumbnail((PICTURE_WIDTH, PICTURE_WIDTH), Image.Resampling.LANCZOS)
    file = FOLDER / f"{name}.png"
    for colours in PALETTE_SIZES:
        picture.quantize(colours, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(file, optimize=True)
        if file.stat().st_size <= MAX_BYTES:
            break
    print(f"{file.name}: {file.stat().st_size:,} bytes", flush=True)


def main(names: list[str]) -> None:
    if unknown := set(names) - {*LINKS, *SHARED, *COMMANDS}:
        sys.exit(f"There is no picture called {min(unknown)}. Choose from: {', '.join([*LINKS, *SHARED, *COMMANDS])}.")
    FOLDER.mkdir(exist_ok=True)
    with serving() as server, chromium() as browser:
        for name in names or [*LINKS, *SHARED, *COMMANDS]:
            if name == "watch":
                run_first_example("watch.md")
            if name in LINKS:
                save_small(name, dashboard_picture(browser, server.address + LINKS[name]))
            elif name in SHARED:
                save_small(name, shared_picture(browser, SHARED[name]))
            else:
                save_small(name, terminal_picture(browser, COMMANDS[name]))


if __name__ == "__main__":
    main(sys.argv[1:])
