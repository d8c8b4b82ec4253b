"""A program written against the last release keeps working. interface.json is its record, and is never rewritten."""

import importlib
import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import permlab
from permlab._core.aliases import OLD_MODULE_PATHS
from permlab.cli import app
from permlab.training import Settings

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def losses(thing, released):
    """What the release offered on a function or class, and `thing` does not."""
    lost = [name for name in released["members"] if not hasattr(thing, name) and name not in annotated_names(thing)]
    if released["parameters"]:
        parameters = inspect.signature(thing).parameters
        positional = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
        lost += [name for name in released["parameters"] if name not in parameters]
        lost += [name for place, name in enumerate(released["positional"]) if positional[place : place + 1] != [name]]
    return lost


def annotated_names(cls):
    return {name for base in cls.__mro__ for name in inspect.get_annotations(base)}


@pytest.mark.parametrize("path", RELEASED["names"])
def test_a_released_name_keeps_its_parameters_and_members(path):
    module, name = path.split(":")
    assert losses(getattr(importlib.import_module(module), name), RELEASED["names"][path]) == []


def test_a_lost_or_moved_parameter_would_be_noticed():
    assert losses(lambda y, x: None, RELEASED["names"]["permlab:orbit_distance"])
    assert "predict" in losses(Settings, RELEASED["names"]["permlab:Run"])


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_released_command_keeps_its_flags(command):
    offered = {flag for parameter in typer.main.get_command(app).commands[command].params for flag in parameter.opts}
    assert set(RELEASED["flags"][command]) <= offered


@pytest.mark.parametrize(("old", "new"), OLD_MODULE_PATHS.items())
def test_an_old_module_path_gives_the_same_module_as_its_new_one(old, new):
    assert importlib.import_module(old) is importlib.import_module(new)
    assert importlib.import_module(old).__spec__.name == new


def test_an_old_path_works_as_a_programs_first_import():
    code = "import permlab.locations; print(permlab.locations.bundled('data').is_dir())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True"


def test_a_renamed_option_is_taken_read_and_stored_under_its_old_name():
    old, new = Settings.of("csl", "gin", memory=0.9, norm_floor=0.1), Settings.of("csl", "gin", beta2=0.9, eps=0.1)
    assert old == new != Settings.of("csl", "gin")
    assert (old.options["memory"], old.options.get("norm_floor"), "memory" in old.options) == (0.9, 0.1, True)
    assert {"memory": 0.9, "norm_floor": 0.1}.items() <= new.to_json()["options"].items()
    assert "norm_floor" not in Settings.of("max", "mlp").options


@pytest.mark.parametrize(
    "task", ["sum", "hiv", permlab.bundled("data") / "samples" / "prices.csv"], ids=["sum", "hiv", "file"]
)
def test_settings_can_be_sent_to_another_process(task):
    settings = Settings.of(task, "duvenaud" if task == "hiv" else "mlp")
    assert pickle.loads(pickle.dumps(settings)) == settings
