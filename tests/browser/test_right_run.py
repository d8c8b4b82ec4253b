"""A page shows and starts the run that the user means, whatever has happened to the stored runs in between."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from reading import answered, button, chart, go_to, link, press, select, settled

import permlab
from permlab.runs import delete_run, jobs, rename_run, store_sweep
from permlab.training.settings import Settings
from permlab.userdata.store import keep_upload
from support import wait_until

pytestmark = pytest.mark.slow
RELEASED = Path(__file__).parents[1] / "released"


def stored(seed=0, **options):
    run = permlab.train("max", "mlp", seed=seed, steps=2, width=4, **options)
    run.save(folder := jobs.new_folder(run.settings))
    return folder, run.settings


def stored_sweep(seed):
    folders, plan = zip(*(stored(seed, penalty=permlab.Birkhoff(strength)) for strength in (0, 1)), strict=True)
    return store_sweep(plan, folders), folders


def verdict(page):
    return page.get_by_role("status").filter(has_text="maximum acceptable strength")


def test_a_link_that_sets_up_a_run_starts_it_and_leaves_a_paused_run_paused(page):
    paused = jobs.start(Settings.of("max", "mlp", width=8, steps=10**6), "cpu", "pause")
    page.goto(f"/train?run={paused.name}")
    expect(page.get_by_text("Paused ·")).to_be_visible()
    go_to(page, "Results")
    press(page, "The Birkhoff penalty on the maximum")
    page.get_by_role("link", name="Set up this run").click()
    expect(page.get_by_role("heading", name="Train")).to_be_visible()
    button(page, "Play").click()
    answered(page)
    assert jobs.read_control(paused)[0] == "pause"
    (started,) = (job["settings"] for folder, job in jobs.live_jobs().items() if folder != paused)
    assert (started["model"], started["penalty"]["scheme"]) == ("transformer", "center")


def test_train_follows_a_renamed_run_and_keeps_the_overlays_of_a_deleted_one(page):
    for seed in range(3):
        stored(seed)
    page.goto("/train?run=max-mlp-1&overlay=max-mlp-2/max-mlp-3/recorded-max-mlp")
    legend = page.locator(".swatches span")
    expect(legend).to_have_count(4)

    def leave_and_return(change):
        go_to(page, "Runs")
        expect(page.locator(".runs")).to_be_visible()
        change()
        go_to(page, "Train")

    leave_and_return(lambda: (rename_run("max-mlp-1", "best"), delete_run("max-mlp-2")))
    expect(legend).to_have_text(["best", "max-mlp-3", "recorded-max-mlp"])
    expect(page.get_by_role("status")).to_have_text("The run max-mlp-2 was deleted, or is on another machine.")
    leave_and_return(lambda: delete_run("best"))
    expect(legend).to_have_text(["max-mlp-3", "recorded-max-mlp"])
    expect(page.get_by_role("alert")).to_have_count(0)

    page.goto("/train?run=max-mlp-3&overlay=never-stored/recorded-max-mlp")
    expect(legend).to_have_text(["max-mlp-3", "recorded-max-mlp"])
    assert page.get_by_role("alert").inner_text().endswith("was ignored: there is no run named 'never-stored'.")


def test_an_old_link_does_not_open_a_later_run_or_sweep_of_the_same_name(page):
    def link_after_opening(address, setting):
        page.goto(address)  # This is a link of version 0.1.0, which holds only the name.
        expect(page.get_by_text("seed 5").first).to_be_visible()
        wait_until(lambda: setting in link(page))
        return page.evaluate("location.href")

    sweep, folders = stored_sweep(seed=5)
    of_run = link_after_opening(f"/train?run={folders[0].name}", "run_ids")
    of_sweep = link_after_opening(f"/train?mode=Sweep λ&sweep={sweep}", "sweep_ids")
    expect(page.get_by_role("combobox", name="Task")).to_have_value("max")
    for folder in folders:
        delete_run(folder.name)
    assert stored_sweep(seed=6) == (sweep, folders)
    for address in (of_run, of_sweep):
        page.goto(address)
        expect(page.get_by_text("that now has this name is another one")).to_be_visible()
        answered(page)
        expect(page.get_by_text("seed 6")).to_have_count(0)


def test_back_finds_a_renamed_run_and_forward_still_works(page):
    stored()
    page.goto("/runs?run=max-mlp-1")
    wait_until(lambda: "run_ids" in link(page))
    go_to(page, "Results")
    expect(page.get_by_role("heading", name="Results")).to_be_visible()
    rename_run("max-mlp-1", "best")
    page.go_back()
    expect(page.locator(".runs .chosen")).to_contain_text("best")
    answered(page)
    page.go_forward()
    expect(page.get_by_role("heading", name="Results")).to_be_visible()


def test_a_verdict_is_shown_only_with_its_own_task_and_model(page):
    page.goto("/train?mode=Sweep λ")
    expect(verdict(page)).to_be_visible()
    answered(page)
    expect(page.get_by_text("differ from the settings in the sidebar")).to_have_count(0)
    select(page, "Task", "variance")
    expect(page.get_by_text("on transformer and variance appears here")).to_be_visible()
    expect(verdict(page)).to_have_count(0)

    select(page, "Sweep", "first-large")
    expect(verdict(page)).to_be_visible()
    expect(page.get_by_role("combobox", name="Task")).to_have_value("first-large")
    page.get_by_label("Seed", exact=True).fill("3")
    page.keyboard.press("Enter")
    expect(page.get_by_text("differ from the settings in the sidebar: seed 0, not 3.")).to_be_visible()
    select(page, "Model", "mlp")
    expect(verdict(page)).to_have_count(0)

    page.goto("/train?mode=Sweep λ&task=your own file&sweep=recorded-first-large")
    expect(page.get_by_text("The verdict on your data appears here")).to_be_visible()
    expect(verdict(page)).to_have_count(0)


def test_a_released_sweep_of_a_file_opens_with_its_file_or_alone_but_not_below_another(page, home):
    for folder in ("runs", "sweeps", "data"):
        shutil.copytree(RELEASED / "home" / folder, home / folder, dirs_exist_ok=True)
    content = (RELEASED / "home" / "mine.csv").read_bytes()
    about, sweep = page.locator(".own-table.about"), "mine.csv-mlp-1"
    page.goto(f"/train?mode=Sweep λ&task=your own file&file={keep_upload(content)}/mine.csv&model=mlp&sweep={sweep}")
    expect(verdict(page)).to_be_visible()

    other = {"name": "mine.csv", "mimeType": "text/csv", "buffer": content.replace(b"2.5", b"3.5")}
    page.locator("input[type=file]").set_input_files(other)
    expect(verdict(page)).to_have_count(0)
    expect(about).to_be_visible()
    select(page, "Sweep", sweep)
    expect(verdict(page)).to_be_visible()
    expect(about).to_have_count(0)
    expect(page.get_by_test_id("stSidebar").get_by_text("mine.csv")).to_have_count(0)

    page.goto("/train?run=mine.csv-mlp-1&overlay=mine.csv-mlp-birkhoff-2")
    expect(page.locator(".swatches span")).to_have_text(["mine.csv-mlp-1", "mine.csv-mlp-birkhoff-2"])


def test_the_choice_of_k_shows_no_curves_of_another_task(page):
    page.goto("/sensitivity?view=The choice of k")
    chart(page, "quality")
    select(page, "Task", "variance")
    expect(page.get_by_text("Press Train these, and the results of k-ary on variance")).to_be_visible()
    expect(page.locator(".permlab-chart")).to_have_count(0)


@pytest.mark.parametrize(
    ("address", "start", "runs"),
    [
        ("/train?model=mlp&width=8&steps=2", "Start a new run", 1),
        ("/train?mode=Sweep λ&model=mlp&width=8&steps=2&strengths=0 1", "Start the sweep", 2),
        ("/sensitivity?view=The choice of k&arities=1&steps=2", "Train these", 1),
    ],
    ids=["one run", "sweep", "choice of k"],
)
def test_a_double_click_starts_the_work_once(page, address, start, runs):
    page.goto(address)
    settled(page)
    button(page, start).dblclick(delay=100)
    answered(page)
    assert len(list(jobs.runs_folder().glob("*/"))) == runs


@pytest.mark.parametrize("present", ["false", "true"])
def test_the_table_of_runs_fits_a_small_screen(page, present):
    rename_run(stored(penalty=permlab.Birkhoff(0.0625))[0].name, "a_long_name_without_spaces_" * 2)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"/runs?present={present}")
    expect(page.locator(".runs .chosen")).to_contain_text("shuffled")
    wait_until(lambda: page.locator(".runs").evaluate("table => table.scrollWidth <= table.clientWidth"), 20)
