import re
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from playwright.sync_api import expect
from reading import changed, chart, metric, press, settled, trace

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
    plot = chart(page, "permutohedron")

    def eye():
        found = plot.evaluate("plot => plot._fullLayout.scene._scene.getCamera().eye")
        return [round(value, 4) for value in found.values()]

    start, box = eye(), plot.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 120, y + 40, steps=4)
    page.mouse.up()
    turned = [round(value, 4) for value in wait_until(lambda: plot.evaluate("plot => plot.pose?.camera.eye")).values()]
    for _ in range(2):
        changed(lambda: trace(page, "permutohedron", 0, "intensity"))()
        assert eye() == turned != start
    assert "vertex=" not in page.url  # a drag is no click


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
    expect(page.get_by_text("Range over vertices")).to_have_count(2)  # Either column may be drawn first.
    assert metric(page, "Range over", 0) < metric(page, "Range over", 1) / 10


def test_a_sweep_fills_in_live_and_ends_on_a_verdict(page):
    page.goto("/train?mode=Sweep λ&model=mlp&steps=100&strengths=0 0.01 100")
    assert len(trace(page, "strength", 0, "x")) > 3  # the recorded sweep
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
