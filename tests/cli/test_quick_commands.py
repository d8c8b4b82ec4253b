"""A command that computes nothing must not wait for torch."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import permlab
from permlab.cli import app
from permlab.runs import store_sweep, summaries
from permlab.training.storage import RECORD, runs_folder

PROGRAM = """
import json, sys
from typer.testing import CliRunner
from permlab.cli import app

for words in json.loads(sys.argv[1]):
    result = CliRunner().invoke(app, words)
    print(json.dumps([result.exit_code, result.output, sorted({"torch", "pandas"} & set(sys.modules))]))
"""


def in_a_new_process(*commands):
    """The exit code and the output of each command, and the slow libraries that have been imported by then."""
    words = json.dumps([shlex.split(command) for command in commands])
    printed = subprocess.run([sys.executable, "-c", PROGRAM, words], capture_output=True, text=True, check=True).stdout
    return dict(zip(commands, map(json.loads, printed.splitlines()), strict=True))


def here(*words):
    return CliRunner().invoke(app, words).output


def listed():
    return {run["name"]: run for run in json.loads(here("runs", "--json"))["runs"]}


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PERMLAB_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PERMLAB_DEVICE", raising=False)


def test_help_the_lists_and_an_empty_store_need_no_torch():
    helps = [f"{name} --help" for name in get_command(app).commands]
    copy = "notebooks course --no-lab"
    results = in_a_new_process("--version", "--help", *helps, "runs", "runs show --help", "reproduce", copy)
    assert {command: (code, slow) for command, (code, _, slow) in results.items()} == dict.fromkeys(results, (0, []))


def test_a_dry_run_on_questions_needs_no_torch():
    file = permlab.bundled("data") / "prompts" / "questions.csv"
    ((code, printed, slow),) = in_a_new_process(f"order-effect {shlex.quote(str(file))} --model a/b --dry-run").values()
    assert code == 0 and "960 calls" in printed and "torch" not in slow


def test_runs_are_listed_shown_renamed_exported_and_deleted_without_torch():
    here("train", "max", "mlp", "--steps", "2", "--penalty", "strength=4")
    here("train", "digits", "sort", "--steps", "2", "-o", "key=[[1,0],[0,1],[1,1]]")
    names = ["max-mlp-birkhoff-1", "digits-sort-1"]
    store_sweep([permlab.load_run(name).settings for name in names], [runs_folder() / name for name in names])
    reading = ["runs --json", *(f"runs show {name}" for name in names)]
    kept = (runs_folder() / summaries.FILE).read_bytes()
    (runs_folder() / summaries.FILE).unlink()
    from_the_settings = here(*reading[0].split())
    shown = []
    for command in reading[1:]:
        (runs_folder() / summaries.FILE).unlink()
        shown.append(here(*command.split()).partition("import permlab")[2])
    (runs_folder() / summaries.FILE).write_bytes(kept)

    changing = [f"runs rename {names[0]} mine", "runs", "runs export mine"]
    results = in_a_new_process(*reading, *changing, "runs delete mine --yes", f"runs delete {names[1]} --yes")
    assert {command: (code, slow) for command, (code, _, slow) in results.items()} == dict.fromkeys(results, (0, []))
    assert results["runs --json"][1] == from_the_settings and '"sweep": "max-mlp-1"' in from_the_settings
    assert [results[command][1].partition("import permlab")[2] for command in reading[1:]] == shown and all(shown)
    assert not (runs_folder() / summaries.FILE).exists()


@pytest.mark.slow
def test_a_run_that_was_never_listed_needs_torch_once():
    permlab.train("max", "mlp", steps=2).save(runs_folder() / "mine")
    first, second = (in_a_new_process("runs --json")["runs --json"] for _ in range(2))
    assert "torch" in first[2] and second == [0, first[1], []]


def test_a_kept_summary_hides_neither_damage_nor_a_change_of_the_library(monkeypatch, tmp_path):
    (library := tmp_path / "library" / "runs").mkdir(parents=True)
    (library / "summaries.py").touch()
    monkeypatch.setattr(summaries, "__file__", str(library / "summaries.py"))
    permlab.train("max", "mlp", steps=2).save(runs_folder() / "mine")
    right, file = listed()["mine"], runs_folder() / summaries.FILE

    file.write_text(file.read_text().replace('"mlp"', '"older"'))
    assert listed()["mine"]["model"] == "older"  # So the file is what the list reads.
    os.utime(library / "summaries.py", (1e9, 1e9))
    assert listed()["mine"] == right
    file.write_text("{broken")
    assert listed()["mine"] == right

    record = runs_folder() / "mine" / RECORD
    record.write_text(record.read_text().replace('"mlp"', '"unknown"'))
    assert listed()["mine"]["state"] == "damaged" and "unknown model" in here("runs", "show", "mine")
