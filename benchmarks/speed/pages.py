"""What the dashboard costs a run that it watches, and how soon it answers a slider. Both by the wall clock."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import BrowserContext, Page

from permlab import load_run
from permlab.runs import jobs
from permlab.training.settings import Settings
from speed.serving import Server, chromium, serving, settle, training, wait_until, window
from speed.timing import Comparison, Row

RUNS, MOVES = 3, 9

# From the key's press to the first frame after the one in which the solid's marker has moved.
_TIME_A_MOVE = """() => {
  const marker = () => {
    const solid = [...document.querySelectorAll(".js-plotly-plot")].find((plot) => plot._fullLayout?.scene);
    const last = solid?._fullLayout.scene.annotations.at(-1);
    return last && JSON.stringify([last.x, last.y, last.z]);
  };
  const before = marker(), frame = () => new Promise(requestAnimationFrame);
  window.move = new Promise((done) => addEventListener("keydown", async ({ timeStamp }) => {
    while ((marker() ?? before) === before) await frame();
    await frame();
    done([(performance.now() - timeStamp) / 1000, JSON.parse(marker())]);
  }, { once: true, capture: true }));
}"""


def watching() -> Iterator[Row]:
    with serving() as server, chromium() as browser:
        rounds = [[_train(server, each) for each in (None, browser)] for _ in range(RUNS)]
    if len({weights for pair in rounds for _, weights in pair}) > 1:
        raise AssertionError("being watched changed what a run learned")
    times = np.array([[seconds for seconds, _ in pair] for pair in rounds])
    yield Comparison(times).as_long("Training `transformer` on `max` while the Train page watches", 1.25)


def _train(server: Server, browser: BrowserContext | None) -> tuple[float, bytes]:
    with training(Settings.of("max", "transformer")) as folder:
        page = window(browser, f"{server.address}/train?run={folder.name}") if browser else None
        started = time.perf_counter()
        jobs.tell(folder, "play")
        wait_until(lambda: jobs.read_job(folder)["state"] not in jobs.LIVE)
        seconds = time.perf_counter() - started
        if page:
            page.get_by_text("Finished").wait_for()
            page.close()
        return seconds, load_run(folder, device="cpu").weights()


def slider() -> Iterator[Row]:
    with serving(Path(__file__).with_name("bare_page.py")) as bare, serving() as ours, chromium() as browser:
        pages = window(browser, bare.address), window(browser, f"{ours.address}/permutohedron")
        moves = [[_move(page) for page in pages] for _ in range(1 + MOVES)][1:]
    for (_, expected), (_, place) in moves:
        np.testing.assert_allclose(place, expected, atol=1e-9)
    times = np.array([[seconds for seconds, _ in pair] for pair in moves])
    yield Comparison(times).as_long("From the Permutohedron page's slider to the new picture", 1.5)


def _move(page: Page) -> tuple[float, list[float]]:
    handle = page.get_by_role("slider", name="Distance ε")
    handle.focus()
    page.evaluate(_TIME_A_MOVE)
    handle.press("ArrowRight")
    result = page.evaluate("window.move")
    settle(page)
    page.wait_for_timeout(500)  # the rest of this page must not be drawn on the other's time
    return result
