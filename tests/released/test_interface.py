"""A program written against the last release keeps working. interface.json is its record, and is never rewritten."""

import importlib
import inspect
import json
import pickle
from pathlib import Path

import pytest
import typer

import permlab
from permlab.cli import app
from permlab.training import Settings
from released_program import ragged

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


def test_two_options_keep_their_stored_keys_and_take_only_their_own_names_as_arguments():
    settings = Settings.of("csl", "gin", beta2=0.9, eps=0.1)
    assert {"memory": 0.9, "norm_floor": 0.1}.items() <= settings.to_json()["options"].items()
    assert Settings.from_json(settings.to_json()) == settings != Settings.of("csl", "gin")
    with pytest.raises(permlab.PermlabError, match=r"unknown option .*'memory'.*beta2"):
        Settings.of("csl", "gin", memory=0.9)


@pytest.mark.parametrize(
    "task", ["sum", "hiv", permlab.bundled("data") / "samples" / "prices.csv"], ids=["sum", "hiv", "file"]
)
def test_settings_can_be_sent_to_another_process(task):
    settings = Settings.of(task, "duvenaud" if task == "hiv" else "mlp")
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_an_audits_json_has_every_key_of_format_1_and_the_same_finding():
    then = json.loads(Path(__file__).with_name("audit-e87fec3.json").read_text(encoding="utf-8"))
    now = json.loads(permlab.audit(lambda x, mask: x.mean(1), ragged()).to_json())
    assert then.keys() <= now.keys() and (now["format"], now["passed"]) == (1, then["passed"])
    (old,), (new,) = then["findings"], now["findings"]
    assert old.keys() <= new.keys() and old["witness"].keys() <= new["witness"].keys()
    assert old["kind"] == new["kind"] == "padding"
