"""The Runs page, and what a sweep says once it has lost a run."""

import pytest
from playwright.sync_api import expect
from reading import chart, link, press

import permlab
from permlab.runs import jobs, store_sweep
from support import wait_until

pytestmark = pytest.mark.slow


def stored(**options):
    run = permlab.train("max", "mlp", steps=2, width=4, **options)
    run.save(folder := jobs.new_folder(run.settings))
    return folder, run


def upload(page, name, content):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "application/zip", "buffer": content})
    press(page, "Add it to the runs")


def test_a_run_is_named_downloaded_deleted_and_reopened(page, home):
    _, run = stored(seed=5)
    page.goto("/runs")
    chosen = page.locator(".runs .chosen")
    expect(chosen).to_contain_text("max-mlp-1")
    page.get_by_role("textbox", name="Name").fill("a/b")
    press(page, "Rename")
    expect(page.get_by_role("alert")).to_contain_text("cannot be named 'a/b'")
    page.get_by_role("textbox", name="Name").fill("my best")
    press(page, "Rename")
    expect(chosen).to_contain_text("my best")
    expect(page.get_by_test_id("stCode").first).to_contain_text('permlab.load_run("my best")')

    with page.expect_download() as download:
        press(page, "Download")
    content = download.value.path().read_bytes()
    press(page, "Delete")
    press(page, "Yes, delete")
    expect(page.locator(".runs")).not_to_contain_text("my best")
    assert list((home / "runs").glob("*/")) == []

    upload(page, download.value.suggested_filename, content)
    expect(chosen).to_contain_text("my best")
    assert permlab.load_run("my best").weights() == run.weights()
    wait_until(lambda: link(page).get("run") == "my best")
    page.get_by_role("link", name="Its curves").click()
    chart(page, "metric")


def test_a_foreign_archive_gets_a_message(page, home):
    page.goto("/runs")
    upload(page, "holiday.zip", b"PK\x03\x04 and then nothing")
    expect(page.get_by_role("alert")).to_contain_text("is damaged, or is not a zip file")
    assert list(home.glob("runs/*")) == []


def test_a_sweep_lists_its_runs_and_says_which_was_deleted(page):
    folders, runs = zip(*(stored(penalty=permlab.Birkhoff(strength)) for strength in (0, 1, 2)), strict=True)
    sweep = store_sweep([run.settings for run in runs], folders)
    page.goto(f"/runs?run={folders[2].name}")
    expect(page.locator(".runs .group").first).to_have_text(f"Sweep {sweep}")
    press(page, "Delete")
    press(page, "Yes, delete")
    expect(page.locator(".runs")).not_to_contain_text(folders[2].name)
    page.goto(f"/train?mode=Sweep λ&sweep={sweep}")
    expect(page.get_by_role("alert")).to_contain_text(f"all 3 runs. {folders[2].name} is left out: it was deleted")
