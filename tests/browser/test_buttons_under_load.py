"""With two cores busy and a run in training, each press of a button or use of a picture has exactly its one effect."""

import re

import pytest
from playwright.sync_api import expect
from reading import answered, button, chart, click_vertex, link, saved, solid, turn_solid
from repeating import USES, alternating, endless_run, use

from permlab.runs import jobs
from support import wait_until

pytestmark = [pytest.mark.load, pytest.mark.usefixtures("under_load")]

COUNTS = range(1, USES + 1)
LONG_RUN = "task=max&model=mlp&width=8&steps=5000000"


def count_runs():
    return len(list(jobs.runs_folder().glob("*/")))


@pytest.mark.parametrize("start", ["Play", "Start a new run"])
def test_starting_and_stopping_a_run(page, start):
    page.goto(f"/train?{LONG_RUN}")
    for count in COUNTS:
        button(page, start).click()
        wait_until(lambda count=count: link(page).get("run") == f"max-mlp-{count}")
        button(page, "Stop").click()
        expect(page.get_by_text("Stopped ·")).to_be_visible()
    assert count_runs() == USES


def test_pause_step_and_play(page):
    run = endless_run()
    page.goto(f"/train?run={run}")
    for _ in COUNTS:
        expect(page.get_by_text("Running ·")).to_be_visible()
        button(page, "Pause").click()
        expect(page.get_by_text("Paused ·")).to_be_visible()
        line = page.get_by_text(re.compile(r"step [\d,]+ of")).first.inner_text()
        steps = int(re.search(r"step ([\d,]+)", line)[1].replace(",", ""))
        button(page, "Step").click()
        expect(page.get_by_text(f"Paused · step {steps + 1:,} of")).to_be_visible()
        button(page, "Play").click()
    assert (link(page)["run"], count_runs()) == (run, 1)


def test_cancelling_a_run_that_waits(page):
    run = endless_run()
    page.goto(f"/train?run={run}")
    for _ in COUNTS:
        waiting = endless_run()
        page.reload()
        button(page, "Cancel").click()
        wait_until(lambda waiting=waiting: waiting not in {folder.name for folder in jobs.live_jobs()})
        assert [folder.name for folder in jobs.live_jobs()] == [run]


@pytest.mark.parametrize(
    ("address", "start", "stop", "runs"),
    [
        (f"/train?mode=Sweep λ&{LONG_RUN}&strengths=0 1 16", "Start the sweep", "Stop the sweep", 3),
        ("/sensitivity?view=The choice of k&arities=1&steps=1000000", "Train these", "Stop", 1),
        ("/sensitivity?view=π-SGD&task=max&model=mlp&steps=1000000", "Train both", "Stop", 2),
    ],
    ids=["sweep", "choice of k", "pi-sgd"],
)
def test_starting_and_stopping_several_runs(page, address, start, stop, runs):
    page.goto(address)
    for _ in COUNTS:
        button(page, start).click()
        expect(page.get_by_text(f"0 of {runs} runs are done")).to_be_visible()
        assert len(jobs.live_jobs()) == runs
        button(page, stop).click()
        wait_until(lambda: not jobs.live_jobs())
        expect(page.get_by_text(f"of {runs} runs are done")).to_be_hidden()
    assert count_runs() == USES * runs


def test_uploading(page):
    page.goto(f"/train?run={endless_run()}")
    page.get_by_text("Upload your own data").click()
    page.evaluate("addresses.length = 0")
    for count in COUNTS:
        content = "set,x,target\n" + "".join(f"{row // 3},{row * count % 7},{row // 3}.5\n" for row in range(60))
        file = {"name": f"sets-{count}.csv", "mimeType": "text/csv", "buffer": content.encode()}
        page.get_by_test_id("stSidebar").locator("input[type=file]").set_input_files(file)
        expect(page.locator(".own-table.about")).to_contain_text(file["name"])
    names = page.evaluate("addresses.map((each) => new URLSearchParams(each).get('file')?.split('/')[1])")
    assert names == sorted(names, key=lambda name: int(re.search(r"\d+", name)[0])) and len(set(names)) == USES


def test_saving_a_figure(page):
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    page.goto(f"/train?run={endless_run()}")
    beginnings = {"PNG": b"\x89PNG", "SVG": b"<svg", "Data": b"PK"}
    for figure in (chart(page, "metric"), solid(page)):
        for name, beginning in beginnings.items():
            assert all(saved(page, figure, name).startswith(beginning) for _ in COUNTS)
    answered(page)
    assert len(downloads) == 2 * len(beginnings) * USES


def test_the_arrows_of_a_number_field(page):
    page.goto(f"/sensitivity?run={endless_run()}&other=none&samples=100")
    field = page.get_by_test_id("stNumberInput").filter(has=page.get_by_label("Seed", exact=True))
    use(page, "seed", lambda _: field.get_by_test_id("stNumberInputStepUp").click(), COUNTS)
    use(page, "seed", lambda _: field.get_by_test_id("stNumberInputStepDown").click(), reversed(range(USES)))


def test_the_controls_of_the_permutohedron(page):
    run = endless_run(steps=1_000_000)  # The slider of the training time waits for the second checkpoint.
    page.goto(f"/permutohedron?run={run}&other=none&input=1 2 3 4 5 6 7 8 9 10&positions=8/9/10&epsilon=0.2")
    names = ["8 9 10", "8 10 9", "9 8 10", "9 10 8", "10 8 9", "10 9 8"]
    vertices = [count % 6 for count in COUNTS]
    use(page, "vertex", lambda vertex: click_vertex(page, names[int(vertex)]), vertices)
    menu = solid(page).get_by_role("combobox", name="Vertex")
    use(page, "vertex", lambda vertex: menu.select_option(value=vertex), [(vertex + 2) % 6 for vertex in vertices])
    slider = page.get_by_role("slider", name="Distance ε")
    use(page, "epsilon", lambda _: slider.press("ArrowRight"), [(20 + count) / 100 for count in COUNTS])
    toward = page.get_by_role("combobox", name="Walk toward")
    use(page, "toward", lambda name: toward.select_option(name), alternating("swap 8↔9", "swap 9↔10"))
    time = page.get_by_role("slider", name="Training time")
    expect(time).to_be_enabled()
    use(page, "time", lambda _: time.press("ArrowLeft"), [100 - count for count in COUNTS])

    play = solid(page).locator("button[name=play]")
    for _ in COUNTS:  # From near its end, the training is played to the end, and the button is ready again.
        time.fill("90")
        wait_until(lambda: link(page)["time"] == "90")
        play.click()
        wait_until(lambda: link(page)["time"] == "100")
        expect(play).to_have_text("Play")
    for _ in COUNTS:  # Pause holds the picture, and puts its time into the link.
        time.fill("0")
        play.click()
        expect(time).not_to_have_value("0")
        play.click()
        expect(play).to_have_text("Play")
        wait_until(lambda: link(page)["time"] == time.input_value())


def test_turning_the_permutohedron(page):
    page.goto(f"/permutohedron?run={endless_run()}&other=none&camera=200/0")
    use(page, "camera", lambda _: turn_solid(page, 20, 0), [f"{200 - 10 * count}/0" for count in COUNTS])


def test_gin_and_rp_gin(page):
    endless_run()
    page.goto("/graphs?view=GIN and RP-GIN&steps=5000")
    for _ in COUNTS:
        expect(page.get_by_text("Step 0 of")).to_be_visible()
        button(page, "Train").click()
        expect(page.get_by_text(re.compile(r"Step [1-9][\d,]* of"))).to_be_visible()
        button(page, "Start again").click()
    answered(page)
    expect(page.get_by_text("Step 0 of")).to_be_visible()

    button(page, "Train").click()
    use(page, "relabellings", lambda _: button(page, "Relabel").click(), COUNTS)
    use(
        page,
        "side",
        lambda side: page.get_by_role("radio", name=side, exact=True).click(),
        alternating("right", "left"),
    )


def test_another_order_of_a_molecule(page):
    endless_run()
    page.goto("/graphs?view=Molecule")
    use(page, "order", lambda _: button(page, "Another order").click(), COUNTS)
