"""With every core busy and a run in training, each of 20 uses of a control has exactly its one effect."""

import os
import re
import subprocess
import sys
from itertools import pairwise

import pytest
from playwright.sync_api import expect
from reading import chart, click_vertex, link, press, solid

from permlab.runs import jobs
from permlab.training.settings import Settings
from support import wait_until

pytestmark = pytest.mark.slow

USES = 20
ENDLESS = {"width": 8, "steps": 500_000}
# Every address that the page goes through, so that a change which undoes itself is seen too.
LOG_ADDRESSES = """
window.addresses = [];
for (const name of ["pushState", "replaceState"]) {
  const original = history[name].bind(history);
  history[name] = (...given) => { original(...given); addresses.push(location.search); };
}
"""


@pytest.fixture(autouse=True)
def busy_cores(page):
    """The run keeps one core busy, and loops keep the others busy, up to two cores in all."""
    page.add_init_script(LOG_ADDRESSES)
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(min(2, os.cpu_count()) - 1)]
    yield
    for loop in loops:
        loop.kill()
        loop.wait()


def use(page, setting, action, values):
    """Call `action` with each value. The setting must go through exactly those values, and then stay."""
    page.evaluate("addresses.length = 0")
    before, values = link(page).get(setting), [str(value) for value in values]
    assert len(values) == USES
    for value in values:
        action(value)
        wait_until(lambda value=value: link(page).get(setting) == value)
    page.wait_for_timeout(1000)
    seen = [before, *page.evaluate("name => addresses.map((each) => new URLSearchParams(each).get(name))", setting)]
    assert [now for last, now in pairwise(seen) if now != last] == values


def count_up(page, label, setting, start):
    field = page.get_by_test_id("stNumberInput").filter(has=page.get_by_label(label, exact=True))
    use(
        page, setting, lambda _: field.get_by_test_id("stNumberInputStepUp").click(), range(start + 1, start + USES + 1)
    )


def flip(page, label, setting):
    use(page, setting, lambda _: page.get_by_role("switch", name=label).press("Space"), [True, False] * (USES // 2))


def button(page, name):
    return page.get_by_role("button", name=re.compile(rf"(^|\s){name}$")).first


def test_train(page):
    page.goto("/train?model=mlp&width=8&steps=5000000")
    for count in range(1, USES + 1):  # Each round starts a run, and stops it.
        button(page, "Play" if count % 2 else "Start a new run").click()
        wait_until(lambda count=count: link(page).get("run") == f"max-mlp-{count}")
        if count < USES:
            button(page, "Stop").click()
            expect(page.get_by_text("Stopped ·")).to_be_visible()
    assert len(list(jobs.runs_folder().glob("*/"))) == USES

    folder = jobs.runs_folder() / link(page)["run"]
    for _ in range(USES):
        expect(page.get_by_text("Running ·")).to_be_visible()
        button(page, "Pause").click()
        expect(page.get_by_text("Paused ·")).to_be_visible()
        line = page.get_by_text(re.compile(r"step [\d,]+ of")).first.inner_text()
        steps = int(re.search(r"step ([\d,]+)", line)[1].replace(",", ""))
        button(page, "Step").click()
        expect(page.get_by_text(f"Paused · step {steps + 1:,} of")).to_be_visible()
        button(page, "Play").click()
    assert link(page)["run"] == folder.name and len(jobs.live_jobs()) == 1

    def type_seed(seed):
        field = page.get_by_role("spinbutton", name="Seed", exact=True)
        field.fill(seed)
        field.press("Enter")

    use(page, "seed", type_seed, range(1, USES + 1))


def test_sweep(page):
    page.goto("/train?mode=Sweep λ&task=max&model=mlp&width=8&steps=5000000&strengths=0 1 16")
    press(page, "Start the sweep")
    expect(page.get_by_text("of 3 runs are done")).to_be_visible()
    count_up(page, "Seed", "seed", 0)
    assert (link(page)["sweep"], len(jobs.live_jobs())) == ("max-mlp-1", 3)


def test_sensitivity(page):
    folder = jobs.start(Settings.of("max", "mlp", **ENDLESS), "cpu")
    page.goto(f"/sensitivity?run={folder.name}&other=none&example=1&samples=100")
    chart(page, "orbit-0")
    count_up(page, "Validation example", "example", 1)
    count_up(page, "Seed", "seed", 0)


def test_permutohedron(page):
    folder = jobs.start(Settings.of("max", "mlp", **ENDLESS), "cpu")
    page.goto(f"/permutohedron?run={folder.name}&other=none&input=1 2 3 4 5 6 7 8 9 10&positions=8/9/10&epsilon=0.2")
    names = ["8 9 10", "8 10 9", "9 8 10", "9 10 8", "10 8 9", "10 9 8"]
    vertices = [count % 6 for count in range(1, USES + 1)]
    use(page, "vertex", lambda vertex: click_vertex(page, names[int(vertex)]), vertices)
    menu = solid(page).get_by_role("combobox", name="Vertex")
    use(page, "vertex", lambda vertex: menu.select_option(value=vertex), [(vertex + 2) % 6 for vertex in vertices])
    slider = page.get_by_role("slider", name="Distance ε")
    use(page, "epsilon", lambda _: slider.press("ArrowRight"), [(21 + count) / 100 for count in range(USES)])
    toward = page.get_by_role("combobox", name="Walk toward")
    use(page, "toward", lambda name: toward.select_option(name), ["swap 8↔9", "swap 9↔10"] * (USES // 2))
    time = page.get_by_role("slider", name="Training time")
    expect(time).to_be_enabled()
    use(page, "time", lambda _: time.press("ArrowLeft"), range(99, 99 - USES, -1))
    flip(page, "Show blended inputs", "blended")
    flip(page, "Draw the gradient", "gradient")


def test_lipschitz(page):
    folder = jobs.start(Settings.of("digits", "sort", columns=3, **ENDLESS), "cpu")
    page.goto(f"/lipschitz?run={folder.name}&n=2")
    chart(page, "distances")
    count_up(page, "Seed", "seed", 0)


def test_graphs(page):
    jobs.start(Settings.of("max", "mlp", **ENDLESS), "cpu")
    page.goto("/graphs?view=GIN and RP-GIN&steps=5000")
    press(page, "Train")
    expect(page.get_by_text(re.compile(r"Step [1-9]\d* of"))).to_be_visible()
    use(page, "relabellings", lambda _: button(page, "Relabel").click(), range(1, USES + 1))
    sides = ["right", "left"] * (USES // 2)
    use(page, "side", lambda side: page.get_by_role("radio", name=side, exact=True).click(), sides)
