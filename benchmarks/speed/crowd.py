"""Ten windows at once, while a run trains. Any error, or any window that shows what is not its own, ends it.

The windows are on Train, Sensitivity, Permutohedron, Lipschitz, Graphs and Audit, and one shows the run. In the first
three rounds, each of the other nine must show the same figures and metrics as it does alone on another server. After
the first 100 interactions the browser stops drawing the figures that it is sent, which changes nothing for the server.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from playwright.sync_api import BrowserContext, Page, TimeoutError

from permlab.runs import jobs
from permlab.training.settings import Settings
from speed.serving import Server, chromium, serving, settle, training, window
from speed.timing import Row

ROUNDS, WITH_TRAINING, COMPARED = 100, 10, 3
LOST_AFTER = 20  # seconds

_IN_THE_LINK = "([name, value]) => new URLSearchParams(location.search).get(name) === value"
_STOP_DRAWING = "() => { Plotly.react = async () => {}; }"

_SHOWN = """async () => {
  const plots = [...document.querySelectorAll(".permlab-chart")];
  while (plots.some((plot) => plot.waiting || plot.drawing)) await new Promise(requestAnimationFrame);
  const metrics = [...document.querySelectorAll('[data-testid="stMetric"]')];
  return [...plots.map((plot) => plot.shown), ...metrics.map((metric) => metric.textContent)];
}"""


@dataclass(frozen=True)
class Visitor:
    """Opens `link`, and then types one of `values` after another into a field."""

    link: str
    label: str
    setting: str
    values: range

    def value(self, turn: int) -> str:
        return str(self.values[turn % len(self.values)])

    def act(self, page: Page, turn: int) -> None:
        field = page.get_by_role("spinbutton", name=self.label, exact=True)
        field.fill(self.value(turn))
        field.press("Enter")

    def check(self, page: Page, turn: int) -> bool:
        """Whether what was typed has arrived. If not, the window must at least show a value of its own."""
        with suppress(TimeoutError):
            wanted = [self.setting, self.value(turn)]
            page.wait_for_function(_IN_THE_LINK, arg=wanted, polling=50, timeout=1000 * LOST_AFTER)
        settle(page)
        problems = page.locator('[data-testid="stException"], .notice.problem').all_inner_texts()
        typed, linked = page.get_by_role("spinbutton", name=self.label, exact=True).input_value(), _settings(page.url)
        held = {int(typed), int(linked.pop(self.setting, 0))}
        account = f"after {self.value(turn)}, {self.link} is at {page.url} with {typed} in its field"
        if problems or linked != _settings(self.link) or not held <= {0, *self.values}:
            raise AssertionError(f"{account}, and shows {problems}")
        if not (arrived := held == {int(self.value(turn))}):
            print(account, flush=True)
        return arrived


def _settings(link: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(link).query))


VISITORS = [
    Visitor("/sensitivity?run=recorded-max-transformer", "Seed", "seed", range(100, 200)),
    Visitor("/sensitivity?run=recorded-max-mlp&other=recorded-max-transformer", "Seed", "seed", range(200, 300)),
    Visitor("/permutohedron?other=none", "Validation example", "example", range(2, 42)),
    Visitor("/graphs?view=GIN and RP-GIN", "Seed", "seed", range(300, 400)),
    Visitor("/graphs?view=GIN and RP-GIN&steps=200", "Seed", "seed", range(400, 500)),
    Visitor("/graphs?view=Colour refinement", "Right skip", "right", range(4, 6)),
    Visitor("/lipschitz?view=Laboratory&key=fan5", "Points in a set, n", "n", range(4, 13)),
    Visitor("/audit", "Seed", "seed", range(500, 600)),
    Visitor("/train?run=recorded-max-mlp", "Seed", "seed", range(600, 700)),
]


def _open(browser: BrowserContext, server: Server, visitor: Visitor, errors: list[object]) -> tuple[Visitor, Page]:
    page = window(browser, server.address + visitor.link)
    page.on("pageerror", lambda error: errors.append(error))
    return visitor, page


def _round(windows: Sequence[tuple[Visitor, Page]], turn: int) -> list[bool]:
    """All act, and only then does anyone wait."""
    for visitor, page in windows:
        visitor.act(page, turn)
    return [visitor.check(page, turn) for visitor, page in windows]


def crowd() -> Iterator[Row]:
    errors: list[object] = []
    shown: dict[tuple[Visitor, int], Any] = {}
    with chromium() as browser:
        with serving() as server, training(Settings.of("max", "transformer", steps=200_000)) as folder:
            watcher = Visitor(f"/train?run={folder.name}", "Seed", "seed", range(700, 800))
            windows = [_open(browser, server, visitor, errors) for visitor in (*VISITORS, watcher)]
            memory, lost = [], 0
            jobs.tell(folder, "play")
            for turn in range(ROUNDS):
                arrived = _round(windows, turn)
                if errors or "Traceback" in server.log.read_text():
                    raise AssertionError(f"{errors}\n{server.log.read_text()}")
                if turn < COMPARED:
                    shown |= {(v, turn): page.evaluate(_SHOWN) for v, page in compress(windows[:-1], arrived)}
                if turn + 1 == WITH_TRAINING:
                    _calm_down(folder, windows)
                lost += arrived.count(False)
                memory.append(server.process.memory_info().rss / 2**20)
                if len(memory) % 10 == 0:
                    least, middle, most = np.percentile(memory[-10:], [0, 50, 100])
                    yield {
                        "Interactions": f"{len(windows) * len(memory):,}",
                        "The server's memory": f"{middle:,.0f} MiB",
                        "Range over these 100": f"{least:,.0f} to {most:,.0f}",
                        "Entries lost so far": str(lost),
                    }
            for _, page in windows:
                page.close()
        _compare_alone(browser, shown)


def _calm_down(folder: Path, windows: Sequence[tuple[Visitor, Page]]) -> None:
    """From here on only the server is of interest, so the run stops and the browser no longer draws."""
    if (job := jobs.read_job(folder))["state"] != "running":
        raise AssertionError(f"the run did not last: {job}")
    jobs.tell(folder, "stop")
    for _, page in windows:
        page.evaluate(_STOP_DRAWING)


def _compare_alone(browser: BrowserContext, shown: dict[tuple[Visitor, int], Any]) -> None:
    with serving() as server:
        for visitor in VISITORS:
            page = window(browser, server.address + visitor.link)
            page.evaluate(_STOP_DRAWING)
            for turn in range(COMPARED):
                compared = all(_round([(visitor, page)], turn)) and (visitor, turn) in shown
                if compared and page.evaluate(_SHOWN) != shown[visitor, turn]:
                    raise AssertionError(f"in company, {visitor.link} shows something else than alone")
            page.close()
