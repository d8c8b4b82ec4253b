import re
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from playwright.sync_api import expect
from reading import changed, chart, link, metric, press, settled, solid, spread, trace, turn_solid

from permlab import load_run
from permlab.runs import jobs
from permlab.training.settings import Settings
from support import wait_until

pytestmark = pytest.mark.slow


def followed_run(page):
    page.wait_for_url(re.compile("run="))
    return jobs.runs_folder() / parse_qs(urlsplit(page.url).query)["run"][0]


def test_a_run_grows_survives_a_reload_obeys_its_buttons_and_fails_visibly_when_killed(page):
    page.goto("/train?model=mlp&width=8&steps=60000")
    assert len(trace(page, "loss", 0, "x")) > 40  # the recorded run
    press(page, "Play")
    folder = followed_run(page)
    expect(page.get_by_text("Running")).to_be_visible()

    def points():
        return len(trace(page, "loss", folder.name, "x"))

    wait_until(lambda: chart(page, "loss").evaluate("plot => plot._fullData[0].name") == folder.name)
    before = changed(points)()
    page.reload()
    expect(page.get_by_text("Running")).to_be_visible()
    assert changed(points)() > before

    press(page, "Pause")
    expect(page.get_by_text("Paused")).to_be_visible()
    steps = load_run(folder).steps
    page.get_by_role("button", name="Step").filter(has_not_text="Steps").click()
    expect(page.get_by_text(f"step {steps + 1:,} of")).to_be_visible()

    psutil.Process(jobs.read_job(folder)["pid"]).kill()
    expect(page.get_by_role("alert")).to_contain_text(f"last checkpoint, from step {steps + 1:,}, is intact")
    assert load_run(folder).steps == steps + 1


def test_the_colours_change_during_training_while_the_camera_stays(page):
    folder = jobs.start(Settings.of("max", "mlp", width=8, steps=60_000), "cpu")
    page.goto(f"/permutohedron?run={folder.name}&other=none")

    def places():
        return solid(page).locator("circle").evaluate_all("discs => discs.map((disc) => disc.getAttribute('cx'))")

    start = places()
    turn_solid(page, 120, 40)
    turned = places()
    for _ in range(2):
        changed(lambda: spread(page))()
        assert places() == turned != start
    assert "camera" in link(page) and "vertex" not in link(page)  # a drag is no click


def test_every_view_of_the_live_screen_follows_the_run_and_fits_a_small_screen(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    folder = jobs.start(Settings.of("digits", "sort", columns=4, width=8, steps=30_000, learning_rate=0.03), "cpu")
    page.goto(f"/train?run={folder.name}")
    readings = (
        lambda: trace(page, "metric", 1, "y"),
        lambda: solid(page).locator("circle").first.text_content(),
        lambda: trace(page, "orbit", "given order", "x"),
        lambda: trace(page, "bracket", 0, "x"),
    )
    for wait in [changed(read) for read in readings]:
        wait()
    for figure in (solid(page), *(chart(page, name) for name in ("metric", "orbit", "bracket"))):
        expect(figure).to_be_in_viewport(ratio=0.999)
    expect(page.get_by_role("button", name="Pause")).to_be_in_viewport()
    for name in ("Its permutohedron", "Its sensitivity", "Its key"):
        expect(page.get_by_role("link", name=name)).to_have_attribute("href", re.compile(f"run={folder.name}"))


def test_the_lipschitz_figures_change_as_a_key_is_learned(page):
    folder = jobs.start(Settings.of("digits", "sort", columns=5, width=8, steps=30_000, learning_rate=0.03), "cpu")
    page.goto(f"/lipschitz?run={folder.name}")
    readings = (
        lambda: metric(page, "Upper constant"),
        lambda: trace(page, "distances", "worst pair found", "y"),
        lambda: trace(page, "pair", "X", "x"),
    )
    for wait in [changed(read) for read in readings]:
        wait()
    assert jobs.read_job(folder)["state"] == "running"


def test_a_penalised_run_started_from_the_page_ends_with_far_closer_vertices(page):
    page.goto("/train?steps=600")
    settled(page)
    page.get_by_text("Birkhoff", exact=True).and_(page.get_by_test_id("stSidebar").locator("*")).click()
    expect(page.get_by_label("Strength λ")).to_be_visible()
    press(page, "Start a new run")
    folder = followed_run(page)
    expect(page.get_by_text("Finished")).to_be_visible()
    assert load_run(folder).settings.penalty.strength == 16
    page.goto(f"/permutohedron?run={folder.name}&other=recorded-max-transformer&positions=8/9/10")
    assert spread(page, 0) < spread(page, 1) / 10


def test_a_sweep_fills_in_live_and_ends_on_a_verdict(page):
    page.goto("/train?mode=Sweep λ&model=mlp&steps=100&strengths=0 0.01 100")
    expect(page.get_by_text("the verdict on mlp and first-large appears here")).to_be_visible()
    press(page, "Start the sweep")
    expect(page.get_by_text("of 3 runs are done")).to_be_visible()
    expect(page.get_by_role("status").filter(has_text="maximum acceptable strength is λ = 0.01")).to_be_visible()
    wait_until(lambda: len(trace(page, "strength", 0, "x")) == 3)


def test_several_seeds_are_drawn_as_their_median_in_a_band(page):
    page.goto("/train?model=mlp&width=8&steps=100&seed=4&seeds=3")
    press(page, "Play")
    folders = jobs.together(followed_run(page))
    expect(page.get_by_text("medians of 3 seeds")).to_be_visible()
    expect(page.get_by_text("Finished")).to_be_visible()
    runs = [load_run(folder) for folder in folders]
    assert [run.settings.seed for run in runs] == [4, 5, 6]
    least, middle, greatest = sorted(run.history[-1]["loss"] for run in runs)
    wait_until(lambda: trace(page, "loss", 0, "y")[-1] == middle)
    outline = trace(page, "loss", 1, "y")
    assert outline[len(outline) // 2 - 1 :][:2] == [least, greatest]
    legend, next_column = page.locator(".swatches span").first, page.get_by_role("link", name="Its permutohedron")
    legend.evaluate("legend => legend.append(' with a name that is too long for one line')")
    box = wait_until(legend.bounding_box)
    assert box["x"] + box["width"] <= wait_until(next_column.bounding_box)["x"]
