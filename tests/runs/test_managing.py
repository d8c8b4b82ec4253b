"""Naming, deleting, exporting and importing stored runs, and the code that repeats one."""

import io
import json
import os
import shlex
import zipfile
from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

import permlab
from permlab import Birkhoff
from permlab.cli import app
from permlab.reports.stored_runs import command_for, python_for, row
from permlab.runs import archives, delete_run, export_run, import_run, jobs, rename_run, runs_by_sweep, store_sweep
from permlab.runs.store import find_run, stored_runs
from permlab.runs.summaries import Summary
from permlab.runs.sweeps.store import missing_runs, stored_sweeps, sweep_runs
from permlab.training import Settings, Trainer
from support import refused

SMALL = {"steps": 2, "width": 4, "n": 3}


def stored(task="max", model="mlp", **options):
    run = permlab.train(task, model, **(SMALL if task == "max" else {}) | options)
    folder = jobs.new_folder(run.settings)
    run.save(folder)
    return folder.name, run


def own_names():
    return {run.name for run in stored_runs() if run.state != "recorded"}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}


def as_job(name, together, state="finished"):
    folder = find_run(name).folder
    settings = json.loads((folder / "run.json").read_bytes())["settings"]
    job = {"state": state, "pid": os.getpid(), "created": 1.0, "message": "", "together": together}
    (folder / jobs.JOB).write_text(json.dumps(job | {"settings": settings}))


def test_load_run_takes_the_name_that_the_pages_show(tmp_path, monkeypatch):
    name, run = stored()
    assert permlab.load_run(rename_run(name, " Mañana 2 ").name).weights() == run.weights()
    assert permlab.load_run("max-deepsets").weights() == permlab.load_run("recorded-max-deepsets").weights()
    with refused("a name that permlab runs lists"):
        permlab.load_run(name)
    monkeypatch.chdir(tmp_path)
    run.save("max-deepsets")
    assert permlab.load_run("max-deepsets").settings.model == "mlp"  # A folder comes before a name.


@pytest.mark.parametrize("new", ["", "../up", "a/b", "a\\b", "ends.", "x" * 81, "recorded-a", "none", "CON", "TAKEN"])
def test_a_name_that_cannot_work_everywhere_is_refused(new):
    rename_run(stored()[0], "taken")
    name, _ = stored()
    with refused("choose another"):
        rename_run(name, new)
    assert own_names() == {name, "taken"}


def test_a_recorded_or_a_live_run_is_neither_renamed_nor_deleted(monkeypatch):
    name, _ = stored()
    as_job(name, [name], "running")
    monkeypatch.setattr(jobs, "_is_working_on", lambda pid, folder: True)
    for target, cause in [(name, "while it trains"), ("recorded-max-mlp", "ships with permlab")]:
        with refused(cause):
            delete_run(target)
        with refused(cause):
            rename_run(target, "other")
    as_job(name, [name])


def test_a_sweep_and_its_seeds_follow_a_renamed_run_and_miss_a_deleted_one():
    alone, _ = stored()
    names, runs = zip(*(stored(penalty=Birkhoff(strength)) for strength in (1, 2)), strict=True)
    sweep = store_sweep([run.settings for run in runs], [find_run(name).folder for name in names])
    for name in names:
        as_job(name, list(names))
    renamed, file = rename_run(names[0], "weak"), stored_sweeps()[sweep]
    assert [folder.name for folder in jobs.together(renamed.folder)] == ["weak", names[1]]
    groups = runs_by_sweep([find_run(name) for name in ("weak", alone, names[1])])
    assert {key: [run.name for run in group] for key, group in groups.items()} == {
        None: [alone],
        sweep: ["weak", names[1]],
    }
    assert missing_runs(file) == []
    delete_run(names[1])
    assert ([run.name for run in sweep_runs(file)], missing_runs(file)) == (["weak"], [names[1]])
    delete_run("weak")
    assert sweep not in stored_sweeps() and own_names() == {alone}


def test_an_exported_run_comes_back_whole_and_replaces_nothing():
    name, run = stored()
    content = export_run(name)
    added = import_run(content, f"{name}.zip")
    back = permlab.load_run(added.name)
    assert (added.name, added.state) == (f"{name}-2", "finished")
    assert (back.weights(), back.snapshots, back.history) == (run.weights(), run.snapshots, run.history)
    assert import_run(export_run("recorded-max-mlp"), "recorded-max-mlp.zip").name == "max-mlp"


def test_a_stopped_run_stays_stopped_in_an_archive():
    _, run = stored()
    early = replace(run, settings=run.settings.with_options({"steps": 9}))
    early.save(folder := jobs.new_folder(early.settings))
    assert import_run(export_run(folder.name), "early.zip").state == "stopped"


def test_the_paths_in_an_archive_decide_nothing(home):
    files = unzipped(export_run(stored()[0]))
    before = set(home.parent.rglob("*"))
    content = zipped({f"../../{name}": data for name, data in files.items()} | {"../notes.txt": "", "job.json": "{}"})
    added = import_run(content, "../..//<b>.zip")
    assert set(home.parent.rglob("*")) - before == {added.folder, *(added.folder / name for name in files)}
    assert added.folder.parent == home / "runs"


def with_record(files, **changes):
    return zipped(files | {"run.json": json.dumps(json.loads(files["run.json"]) | changes)})


DAMAGES = {
    "not a zip file": lambda files: b"name,value\n",
    "is damaged, or": lambda files: zipped(files)[:-30],
    "holds no run": lambda files: zipped({"photo.jpg": b""}),
    "holds 2 runs": lambda files: zipped({f"{run}/{name}": data for run in "ab" for name, data in files.items()}),
    "cannot be read": lambda files: zipped({"run.json": files["run.json"]}),
    "does not match its checksum": lambda files: zipped({name: data + b" " for name, data in files.items()}),
    "states no format": lambda files: zipped({"run.json": "[]"}),
    "upgrade permlab": lambda files: with_record(files, format=99),
    "names no weights file": lambda files: with_record(files, weights="../../secret"),
    "missing or wrong": lambda files: with_record(files, metrics=[1]),
    "unpacks to over": lambda files: zipped(files | {f"weights-{'0' * 16}.safetensors": bytes(2**21)}),
}


@pytest.mark.parametrize("message", DAMAGES)
def test_a_damaged_or_foreign_archive_is_refused_and_leaves_nothing(home, message, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 2**20)
    content = DAMAGES[message](unzipped(export_run(stored()[0])))
    before = set(home.parent.rglob("*"))
    with refused(f"sent.zip.*{message}"):
        import_run(content, "sent.zip")
    assert set(home.parent.rglob("*")) == before


def test_the_code_of_every_recorded_run_asks_for_its_settings(monkeypatch):
    class Asked(Exception):
        pass

    def ask(self, settings, device):
        raise Asked(settings)

    monkeypatch.setattr(Trainer, "__init__", ask)
    cases = [(run.name, run.settings) for run in stored_runs()]
    cases.append(("max-mlp", Settings.of("max", "mlp", seed=3, penalty=Birkhoff.shuffling(), learning_rate=1e-5)))
    for name, settings in cases:
        with pytest.raises(Asked) as by_python:
            exec(python_for(name, Summary.of(settings)), {})
        by_command = CliRunner().invoke(app, shlex.split(command_for(name, Summary.of(settings)))[1:]).exception
        assert by_python.value.args == by_command.args == (settings,)


def test_a_run_on_a_file_and_one_of_a_module_repeat_to_their_weights():
    name, run = stored(permlab.bundled("data") / "samples" / "prices.csv", "deepsets", steps=2, seed=1)
    exec(python_for(name, Summary.of(run.settings)), names := {})
    assert CliRunner().invoke(app, shlex.split(command_for(name, Summary.of(run.settings)))[1:]).exit_code == 0
    (repeated,) = own_names() - {name}
    assert names["again"].weights() == permlab.load_run(repeated).weights() == run.weights()

    module, x = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3, 1)), torch.randn(60, 3, 1)
    name, run = stored((x, x.sum((1, 2))), module, steps=2)
    name = import_run(export_run(name), "mine.zip").name
    exec(python_for(name, Summary.of(run.settings)), names := {"module": module})
    assert names["again"].weights() == names["run"].weights() == run.weights()
    assert command_for(name, Summary.of(run.settings)) is None


def test_the_command_lists_renames_exports_deletes_and_imports(tmp_path, monkeypatch):
    def permlab_runs(*words, **more):
        return CliRunner().invoke(app, ["runs", *words], **more)

    monkeypatch.chdir(tmp_path)
    assert "no runs of your own" in permlab_runs().output
    name, run = stored(seed=7)
    permlab_runs("rename", name, "mine")
    (listed,) = json.loads(permlab_runs("--json").output)["runs"]
    assert listed == row(find_run("mine"), Summary.of(run.settings)) | {"sweep": None}
    assert (listed["seed"], listed["state"]) == ("7", "finished") and f"{run.metrics['test']:.3g}" in listed["result"]
    assert "permlab train max mlp --seed 7" in permlab_runs("show", "mine").output
    assert permlab_runs("export", "mine").exit_code == 0
    assert "exists already" in str(permlab_runs("export", "mine").exception)
    permlab_runs("delete", "mine", input="n\n")
    assert own_names() == {"mine"}
    permlab_runs("delete", "mine", "--yes")
    assert own_names() == set()
    permlab_runs("import", "mine.zip")
    assert permlab.load_run("mine").weights() == run.weights()


@pytest.mark.parametrize("is_job", [False, True])
def test_deleting_a_run_leaves_everything_else_in_its_folder(is_job):
    name, run = stored()
    folder = find_run(name).folder
    if is_job:
        as_job(name, [name])
    run.save(folder / "later")
    for file in ("notes.txt", "log.txt"):  # Only a job has a log of its own.
        (folder / file).write_text("mine")
    printed = CliRunner().invoke(app, ["runs", "delete", name, "--yes"]).output
    assert {file.name for file in folder.iterdir()} == {"later", "notes.txt"} | (set() if is_job else {"log.txt"})
    assert own_names() == set() and "notes.txt" in printed
    assert permlab.load_run(folder / "later").weights() == run.weights()


def test_a_run_keeps_its_identity_under_a_new_name_and_its_successor_has_another():
    name, run = stored(penalty=Birkhoff(0.0))
    first = find_run(name)
    assert rename_run(name, "best").identity == first.identity
    replace(run, settings=replace(run.settings, penalty=Birkhoff(1.0))).save(first.folder)  # with the same weights
    second = find_run(name)
    assert second.identity != first.identity and second.version != first.version
