"""What the dashboard costs a run that it watches, and how soon it draws. All by the wall clock."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import BrowserContext, Page

from permlab import load_run, share
from permlab.runs import jobs
from permlab.training.settings import Settings
from speed.serving import PATIENCE, Server, chromium, serving, settle, training, wait_until, window
from speed.timing import Comparison, Row

RUNS, MOVES, STARTS = 3, 9, 5
BARE_PAGE = Path(__file__).with_name("bare_page.py")

# From the key's press to the first frame after the one in which the diamond has moved, and the messages sent till then.
_TIME_A_MOVE = """() => {
  const place = () => document.querySelector(".walker").getAttribute("d");
  const frame = () => new Promise(requestAnimationFrame);
  const before = place(), send = WebSocket.prototype.send;
  let early = 0;
  WebSocket.prototype.send = function (message) { early += place() === before; send.call(this, message); };
  window.move = new Promise((done) => addEventListener("keydown", async ({ timeStamp }) => {
    do await frame(); while (place() === before);
    await frame();
    WebSocket.prototype.send = send;
    done([(performance.now() - timeStamp) / 1000, early]);
  }, { once: true, capture: true }));
}"""
# One trace of each solid moves a little.
_TIME_A_RESTYLE = """async () => {
  const plot = document.querySelector(".js-plotly-plot"), frame = () => new Promise(requestAnimationFrame);
  const traces = plot._fullData.filter((trace) => trace.name === "centre"), started = performance.now();
  const x = traces.map((trace) => Array.from(trace.x, (value) => value + 0.01));
  await Plotly.restyle(plot, { x }, traces.map(({ index }) => index));
  await frame();
  await frame();
  return (performance.now() - started) / 1000;
}"""


def watching() -> Iterator[Row]:
    with serving() as server, chromium() as browser:
        rounds = [[_train(server, each) for each in (None, browser)] for _ in range(RUNS)]
    if len({weights for pair in rounds for _, weights in pair}) > 1:
        raise AssertionError("being watched changed what a run learned")
    times = np.array([[seconds for seconds, _ in pair] for pair in rounds])
    yield Comparison(times).as_long("Training `transformer` on `max` while the Train page watches")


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
    with serving(BARE_PAGE) as bare, serving() as ours, chromium() as browser:
        plain, page = window(browser, bare.address), window(browser, f"{ours.address}/permutohedron")
        moves = [[plain.evaluate(_TIME_A_RESTYLE), _move(page)] for _ in range(1 + MOVES)][1:]
    yield Comparison(np.array(moves)).as_long("From a move of ε to the new picture")


def _move(page: Page) -> float:
    handle = page.get_by_role("slider", name="Distance ε")
    handle.focus()
    page.evaluate(_TIME_A_MOVE)
    handle.press("ArrowRight")
    seconds, early_messages = page.evaluate("window.move")
    if early_messages:
        raise AssertionError("a message went to the server before the picture moved")
    page.wait_for_timeout(2000)  # the rest of this page must not be drawn on the other's time
    settle(page)
    return seconds


def first_picture() -> Iterator[Row]:
    ways = (BARE_PAGE, "/", ".js-plotly-plot canvas"), (None, "/permutohedron", ".permlab-explorer circle")
    times = np.array([[_first_picture(*way) for way in ways] for _ in range(STARTS)])
    yield Comparison(times).as_long("The first picture of the Permutohedron page, on a new server")


def shared_file() -> Iterator[Row]:
    """One run on the Train page and in its shared file, each in a new browser."""
    name, times = "recorded-max-transformer", []
    with TemporaryDirectory() as folder:
        file = Path(folder) / "run.html"
        share(name, file)
        for _ in range(RUNS):
            with serving() as server:
                link = f"{server.address}/train?run={name}"
                times.append([_live_screen(address) for address in (link, link, file.as_uri())])
    for moment, drawn in enumerate(("The first picture", "All three pictures")):
        for column, state in enumerate(("a new server", "a server that has drawn it before")):
            yield Comparison(np.array(times)[:, [column, 2], moment]).as_long(f"{drawn}, against {state}")


def _live_screen(address: str) -> tuple[float, float]:
    """The seconds until any of its pictures is drawn, and until all are."""
    pictures = (".permlab-explorer circle", ".scatterlayer .js-line", ".barlayer .point")
    with chromium() as browser:
        page, started, times = browser.new_page(), time.perf_counter(), []
        page.goto(address, wait_until="commit")
        for picture in (", ".join(pictures), *pictures):
            page.wait_for_function("picture => document.querySelector(picture)", arg=picture, timeout=1000 * PATIENCE)
            times.append(time.perf_counter() - started)
        return times[0], times[-1]


def _first_picture(script: Path | None, link: str, picture: str) -> float:
    with serving(script) as server, chromium() as browser:
        page, started = browser.new_page(), time.perf_counter()
        page.goto(server.address + link)
        page.wait_for_selector(picture, state="attached", timeout=1000 * PATIENCE)
        return time.perf_counter() - started
