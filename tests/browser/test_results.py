import csv
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from reading import changed, chart, press, settled, trace, unreadable_text

from permlab.experiments.catalogue import ENTRIES
from permlab.experiments.reproduction import load_reproduction, results_folder
from permlab.reports.results import save
from permlab.runs import jobs
from permlab.training.settings import Settings
from support import wait_until

pytestmark = pytest.mark.slow


def test_every_table_is_shown_with_its_plots(page):
    page.goto("/results?table=universal-keys")
    for name, entry in ENTRIES.items():
        page.get_by_test_id("stSidebar").get_by_text(entry.subject, exact=True).click()
        expect(page.get_by_role("heading", name=entry.title)).to_be_visible()
        if plots := load_reproduction(name).plots:
            expect(chart(page, "plot-0")).to_contain_text(plots[0].title)
        settled(page)
        expect(page.get_by_role("alert").or_(page.get_by_test_id("stException"))).to_have_count(0)


def test_a_row_is_drawn_beside_the_published_one_and_leads_to_its_run(page):
    rows = [row for row in load_reproduction("breg-max").rows if row["figure"] == "descending"]
    page.goto("/results")
    expect(page.get_by_role("heading", name="of 114 published figures are matched")).to_be_visible()
    press(page, ENTRIES["breg-max"].title)
    expect(page.get_by_text("12 of 12 published figures are matched")).to_be_visible()
    assert chart(page, "comparison").bounding_box()["width"] >= page.get_by_role("table").bounding_box()["width"]
    assert trace(page, "comparison", "published", "x") == [0.288, 31.53, 0.289, 15.136]
    assert trace(page, "comparison", "our mean", "x") == pytest.approx([row["mean"] for row in rows])
    moved = changed(lambda: trace(page, "comparison", "published", "x"))
    page.get_by_role("radio", name="shuffled").click()
    assert moved() == [0.288, 24.585, 0.291, 6.397]
    with page.expect_download() as download:
        press(page, "CSV")
    with download.value.path().open(encoding="utf-8") as file:
        assert str(rows[1]["mean"]) in [row["mean"] for row in csv.DictReader(file)]

    page.get_by_role("link", name="Set up this run").click()
    press(page, "Start a new run")
    (job,) = wait_until(jobs.live_jobs).values()
    started, wanted = Settings.from_json(job["settings"]), Settings.from_json(rows[3]["settings"])
    assert started.penalty.scheme == "center"
    assert replace(started, penalty=replace(started.penalty, on="auto")) == wanted


def test_every_row_of_a_long_comparison_has_a_readable_label(page):
    rows = [row for row in load_reproduction("breg-variance").rows if row["figure"] == "validation"]
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/results?table=breg-variance")
    expect(chart(page, "comparison").locator(".ytick")).to_have_count(len(rows))
    wait_until(lambda: not unreadable_text(page))


def test_unmeasured_rows_say_so_and_a_users_own_table_is_offered(page):
    page.goto("/results?table=graphsage&task=ppi")
    expect(page.get_by_text("ppi is unmeasured")).to_be_visible()
    expect(page.get_by_role("link", name="Set up this run")).to_have_count(0)
    save(replace(load_reproduction("csl"), budget="paper", cuts="<b>As is</b>"), results_folder("paper"))
    page.goto("/results?table=csl&source=paper")
    expect(page.get_by_text("Budget paper. <b>As is</b>")).to_be_visible()
    (results_folder("paper") / "csl.json").write_text("{")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("run permlab reproduce csl again")
    (results_folder("paper") / "csl.json").unlink()
