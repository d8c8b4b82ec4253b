"""Users' data under PERMLAB_HOME is private, and lasts exactly as long as a run needs it."""

import io
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from streamlit.testing.v1 import AppTest

from forms import frames
from permlab import bundled, load_run, run_sweep, train
from permlab.runs import delete_run, export_run, import_run, jobs
from permlab.training import Settings
from permlab.training.examples import held_out_examples

RELEASED = Path(__file__).parents[1] / "released" / "home"
TABLE = "set,x,label\n" + "".join(f"{row // 2},{row * row},{row // 2 % 2}\n" for row in range(20))
UPLOAD_PAGE = """
import streamlit as st
from parts import upload
upload.uploader([])
st.session_state["task"] = upload.preview(True) if upload.is_chosen() else None
"""


@pytest.fixture(scope="module", params=["file", "tensors"])
def run(request, tmp_path_factory):
    (file := tmp_path_factory.mktemp("mine") / "mine.csv").write_text(TABLE)
    x = torch.arange(30.0).view(10, 3)
    return train(file if request.param == "file" else (x, x.sum(1)), "deepsets", steps=1, width=2)


@pytest.fixture
def upload(monkeypatch):
    """Uploads a table to the dashboard's control, and returns the page."""
    monkeypatch.syspath_prepend(bundled("dashboard"))

    def uploaded(text, name="mine.csv"):
        file = io.BytesIO(text.encode())
        file.name, file.file_id = name, text
        monkeypatch.setattr("streamlit.file_uploader", lambda *arguments, **settings: file)
        page = AppTest.from_string(UPLOAD_PAGE, default_timeout=120).run()
        assert not page.exception
        return page

    return uploaded


def stored(run):
    run.save(folder := jobs.new_folder(run.settings))
    return folder.name


def data_in(home):
    return [file for file in (home / "data").rglob("*") if file.is_file()]


def folders_in(home):
    return {each.name for each in (home / "runs").iterdir() if each.is_dir()}


def test_saving_to_a_folder_writes_only_there(run, home, tmp_path):
    run.save(tmp_path / "run")
    assert not home.exists()


@pytest.mark.slow
def test_a_sweep_keeps_a_copy_only_for_the_runs_that_it_puts_in_the_store(home, tmp_path):
    x = torch.arange(30.0).view(10, 3)
    plan = [Settings.of((x, x.sum(1)), "deepsets", steps=1, width=2)]
    assert run_sweep(plan, workers=1, folder=tmp_path / "sweep").outcomes and not home.exists()
    assert run_sweep(plan, workers=1).outcomes and len(data_in(home)) == 1


def test_a_run_that_is_saved_among_the_dashboards_has_its_examples_until_it_is_replaced(run, home):
    run.save(home / "runs" / "mine")
    assert len(held_out_examples(load_run("mine").settings)) == 2
    load_run("max-mlp").save(home / "runs" / "mine", replace=True)
    assert data_in(home) == []


@pytest.mark.skipif(sys.platform == "win32", reason="it needs the permissions of POSIX")
def test_nobody_else_can_read_the_store_even_if_an_earlier_release_made_it(run, home, upload):
    shutil.copytree(RELEASED, home)
    earlier = set(data_in(home))
    stored(run)
    upload(TABLE)
    for each in [*(home / name for name in ("runs", "sweeps", "data/own", "data/uploads")), *data_in(home)]:
        assert each in earlier or each.stat().st_mode & 0o077 == 0, each


def test_a_copy_goes_with_its_last_run_and_no_sooner(run, home):
    first, second = stored(run), stored(run)
    delete_run(first)
    assert len(held_out_examples(load_run(second).settings)) == 2
    delete_run(second)
    assert data_in(home) == []


@pytest.mark.parametrize("holder", ["runs/queued/job.json", "sweeps/runs/one/run.json", "runs/damaged/run.json"])
def test_a_job_a_sweep_and_a_damaged_run_keep_their_data(run, home, holder):
    name, text = stored(run), json.dumps({"settings": run.settings.to_json()})
    (home / holder).parent.mkdir(parents=True)
    (home / holder).write_text(text[:-1] if "damaged" in holder else text)
    delete_run(name)
    assert len(data_in(home)) == 1


def test_deleting_the_runs_of_an_earlier_release_takes_their_data_and_nothing_else(home):
    shutil.copytree(RELEASED, home)
    others = {home / "data" / "own" / name for name in (f"{'0' * 16}.safetensors", "notes.txt")}
    for file in others:
        file.touch()
    for name in folders_in(home):
        assert len(held_out_examples(load_run(name).settings)) > 0
        delete_run(name)
    assert set(data_in(home)) == others and (home / "mine.csv").exists()


def test_an_upload_goes_with_its_last_run(home, upload):
    page = upload(TABLE)
    run = train(page.session_state["task"], "deepsets", steps=1, width=2)
    first, second = stored(run), stored(run)
    delete_run(first)
    assert TABLE.encode() in [file.read_bytes() for file in data_in(home)]
    delete_run(second)
    assert data_in(home) == []
    assert page.run().session_state["task"] is None


def test_an_upload_without_a_run_expires_and_leaves_no_copy(home, upload):
    with_run, without, recent = (TABLE.replace("361", number) for number in "123")
    stored(train(upload(with_run).session_state["task"], "deepsets", steps=1, width=2))
    upload(without)
    for file in data_in(home):
        os.utime(file, (0, 0))
    upload(recent)
    assert {file.read_text() for file in (home / "data" / "uploads").iterdir()} - {""} == {with_run, recent}
    assert len(list((home / "data" / "own").iterdir())) == 1


def test_an_upload_gives_its_examples_to_a_run_from_another_machine(home, upload):
    name = stored(train(upload(TABLE).session_state["task"], "deepsets", steps=1, width=2))
    content = export_run(name)
    delete_run(name)
    import_run(content, "sent.zip")
    upload(TABLE)
    assert len(held_out_examples(load_run("sent").settings)) == 2


def test_an_upload_gives_a_run_of_the_first_release_the_examples_that_it_had(home, upload):
    shutil.copytree(Path(__file__).with_name("a9bc82d") / "runs" / "forces", home / "runs" / "forces")
    upload(frames().decode(), "forces.xyz")
    run = load_run("forces")
    assert "column 5" in run.task.outline.features and len(run.settings.load_data().targets) == 12


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills a forked process")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("action", ["import", "deletion"])
def test_what_a_killed_process_leaves_goes_with_the_next_import(run, home, action):
    name, content = stored(run), export_run("recorded-max-mlp")

    def killed_while_renaming(old, new):
        if action == "deletion":
            old.replace(new)
        os._exit(0)

    if (child := os.fork()) == 0:
        try:
            Path.rename = killed_while_renaming
            torch.set_num_threads(1)
            delete_run(name) if action == "deletion" else import_run(content, "killed.zip")
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0 and len(folders_in(home) - {name}) == 1
    import_run(content, "next.zip")
    assert folders_in(home) == ({"next"} if action == "deletion" else {"next", name})
    assert len(data_in(home)) == (0 if action == "deletion" else 1)


def test_the_temporary_folders_of_an_earlier_release_go_and_a_users_folders_stay(home):
    recorded, runs = bundled("data") / "runs" / "max-mlp", home / "runs"
    shutil.copytree(recorded, runs / "tmp_attempt").chmod(0o700)
    shutil.copytree(recorded, runs / "tmp_backups" / "run").parent.chmod(0o755)
    shutil.copytree(recorded, Path(tempfile.mkdtemp(dir=runs)) / "run")
    import_run(export_run("recorded-max-mlp"), "next.zip")
    assert folders_in(home) == {"next", "tmp_attempt", "tmp_backups"}


def test_a_sweep_goes_on_when_the_last_run_on_its_data_is_deleted(run, home):
    name = stored(run)
    plan = [load_run(name).settings]
    result = run_sweep(plan, device="cpu", workers=1, progress=lambda done: done or delete_run(name))
    assert result.failures == () and result.outcomes[0].metrics == pytest.approx(run.metrics)
    assert len(held_out_examples(result.outcomes[0].load().settings)) == 2
