"""The file of a watched run, and what the store does with it."""

import json
import shutil
import time

import pytest
import torch
from typer.testing import CliRunner

import permlab
from permlab.cli.commands.runs import runs as command
from permlab.runs import delete_run, export_run, import_run, rename_run
from permlab.runs.store import find_run
from permlab.watching import writer
from watched_loops import batch, network


@pytest.fixture
def file():
    with permlab.watch(network(), batch()[0], name="mine", every=1) as watcher:
        watcher.step(loss=1)
    return watcher.folder / "watch.json"


def edit(file, **entries):
    file.write_text(json.dumps(json.loads(file.read_text()) | entries))


def test_the_file_holds_no_input_no_target_and_no_weight():
    model, (x, y) = network(), batch()
    with permlab.watch(model, x, targets=y) as watcher:
        pass
    (file,) = watcher.folder.iterdir()
    private = torch.cat([each.flatten() for each in (x, y, model[0].weight, model[2].weight)]).tolist()
    assert not any(f"{abs(value):.9f}"[:9] in file.read_text() for value in private)
    assert f"{abs(watcher.run.orbit.given):.9f}"[:9] in file.read_text()


def test_a_second_run_of_one_name_replaces_nothing(file):
    before = file.read_bytes()
    with permlab.watch(network(), batch()[0], name="mine") as watcher:
        assert (watcher.folder.name, file.read_bytes()) == ("mine-2", before)


def test_a_copy_is_live_while_it_changes_whatever_the_other_clock_says(file):
    copy = shutil.copytree(file.parent, file.parent.with_name("copy")) / file.name
    for offset in (-7200, 7200):
        shutil.move(copy.parent, folder := copy.parent.with_name(f"copy{offset}"))
        edit(copy := folder / file.name, state="running", written=time.time() + offset)
        assert [find_run(folder.name).state for _ in range(2)] == ["silent"] * 2
        edit(copy, written=time.time() + offset + 10)
        assert find_run(folder.name).live


def test_it_can_be_renamed_exported_imported_and_deleted_but_not_while_it_trains(file):
    with permlab.watch(network(), batch()[0], name="live"), pytest.raises(permlab.PermlabError, match="its loop"):
        delete_run("live")
    content = file.read_bytes()
    copy = import_run(export_run(rename_run("mine", "ours").name), "theirs.zip")
    assert (copy.name, copy.state, (copy.folder / file.name).read_bytes()) == ("theirs", "finished", content)
    assert (delete_run("ours"), file.parent.with_name("ours").exists()) == ([], False)


def test_the_commands_list_it_and_say_why_it_cannot_be_loaded(file):
    row = json.loads(CliRunner().invoke(command, ["--json"]).output)["runs"][0]
    assert (row["model"], row["state"], row["result"][:14]) == ("Sequential", "finished", "orbit variance")
    assert CliRunner().invoke(command, ["show", "mine"]).exit_code == 0
    assert "your own loop" in str(CliRunner().invoke(command, ["repeat", "mine"]).exception)
    with pytest.raises(permlab.PermlabError, match="has no weights"):
        permlab.load_run("mine")


@pytest.mark.parametrize(
    "entries",
    [
        {"format": 2},
        {"state": "queued"},
        {"history": [{"loss": 1}]},
        {"history": [{"step": 1, "loss": "text"}]},
        {"positions": [1, 2, 3]},
        {"precision": "load"},
        {"keys": {"key": [[1], [1, 2]]}},
        {"orbit": {"step": 0, "given": 0, "outputs": [], "exact": True}},
        {"started": 1e300},
    ],
)
def test_a_damaged_or_later_file_is_named_as_such_and_can_be_deleted(file, entries):
    edit(file, **entries)
    run = find_run("mine")
    assert (run.state, "upgrade permlab" in run.message) == ("damaged", "format" in entries)
    assert delete_run("mine") == []


def test_a_long_run_keeps_a_limited_number_of_evenly_spaced_entries(monkeypatch):
    monkeypatch.setattr(writer, "MAX_ROWS", 8)
    with permlab.watch(lambda x: x[:, 0], torch.randn(1, 3), every=1, budget=1e-9) as watcher:
        for _ in range(50):
            watcher.step()
    assert [row["step"] for row in find_run("watched").watched.history] == [*range(0, 50, 8), 50]
