"""The Python and the command that are shown for a stored run ask for exactly its settings."""

import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import permlab
from permlab import Birkhoff
from permlab._core import write_json
from permlab.birkhoff.penalty import STYLES, parse_penalty
from permlab.birkhoff.schemes import SCHEMES
from permlab.cli import app
from permlab.models import MODELS
from permlab.reports.stored_runs import command_for, python_for
from permlab.runs import jobs
from permlab.runs.store import stored_runs
from permlab.runs.summaries import Summary
from permlab.runs.sweeps.summary import penalty_text
from permlab.training import Settings, Trainer
from permlab.training.settings import declared_options, default_options, models_for

PENALTIES = [
    Birkhoff(),
    Birkhoff(0),
    Birkhoff(epsilon=None),
    Birkhoff(epsilon=0.01),
    Birkhoff(scheme="segment"),
    Birkhoff(1e300, 1e-7, tangents=3, temperature=1 / 3, warmup=0.5),
    Birkhoff(on="input", measure="latent"),
    Birkhoff(on="0.10", measure="1e3"),
    Birkhoff.shuffling(),
    *(Birkhoff(2, None, style=style, scheme=scheme) for style, scheme in zip(STYLES, SCHEMES, strict=False)),
]
RELEASED = Path(__file__).parents[1] / "released"


class Asked(Exception):
    pass


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    def ask(self, settings, *_):
        raise Asked(settings)

    monkeypatch.setattr(Trainer, "__init__", ask)


def assert_both_ask_for(name, settings):
    with pytest.raises(Asked) as by_python:
        exec(python_for(name, Summary.of(settings)), {})
    by_command = CliRunner().invoke(app, shlex.split(command_for(name, Summary.of(settings)))[1:]).exception
    assert by_python.value.args == by_command.args == (settings,)


def other_value(option, default):
    if option.choices:
        return next(choice for choice in option.choices if choice != default)
    if option.type is float:
        return default / 3 or 1e-5
    if option.type is int:
        return default + 1 if default < option.most else default - 1
    return not default if option.type is bool else [[0.1, -1e-9, 1 / 3]]


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_every_penalty(penalty):
    assert_both_ask_for("max-mlp", Settings.of("max", "mlp", seed=3, penalty=penalty))
    assert parse_penalty(penalty_text(penalty)) == penalty


@pytest.mark.parametrize("model", MODELS)
def test_every_option_of_every_model(model):
    task = next(task for task in ("max", "cycles", "cora", "ethanol") if model in models_for(task))
    defaults = default_options(task, model)
    changed = {name: other_value(option, defaults[name]) for name, option in declared_options(task, model).items()}
    assert_both_ask_for("max-mlp", Settings.of(task, model, **changed))


@pytest.mark.parametrize("release", ["home", "a9bc82d"])
def test_the_runs_that_a_release_stored(home, release):
    shutil.copytree(RELEASED / release, home)
    runs = [run for run in stored_runs() if run.state != "recorded" and not run.settings.module]
    assert runs
    for run in runs:
        assert_both_ask_for(run.name, run.settings)


@pytest.mark.parametrize("file", ["prices.csv", "-l'été 1.csv"])
def test_a_run_on_a_file_that_has_no_checkpoint_yet(tmp_path, file):
    shutil.copy(permlab.bundled("data") / "samples" / "prices.csv", tmp_path / file)
    settings = Settings.of(tmp_path / file, "mlp", seed=1, penalty=Birkhoff(epsilon=None))
    folder = jobs.new_folder(settings)
    (folder / jobs.LOG).touch()
    write_json(folder / jobs.JOB, {"state": "failed", "created": 0, "message": "", "settings": settings.to_json()})
    assert_both_ask_for(folder.name, settings)
