"""Saving a run never destroys another one by accident."""

import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

from permlab import load_run, train
from support import refused

TESTS = Path(__file__).parents[1]


def small(**changes):
    return train("max", "mlp", **{"steps": 3, "width": 4, "n": 3, "device": "cpu"} | changes)


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def run():
    return small()


def test_another_run_is_refused_unless_it_is_to_be_replaced(run, tmp_path):
    run.save(tmp_path)
    before, other = files_in(tmp_path), small(seed=1)
    with refused("already holds another run.*replace=True"):
        other.save(tmp_path)
    assert files_in(tmp_path) == before
    other.save(tmp_path, replace=True)
    assert load_run(tmp_path).weights() == other.weights()


def test_two_modules_of_one_class_are_two_runs(tmp_path):
    x = torch.randn(20, 3)
    first, second = (train((x, x.sum(1)), nn.Linear(3, 1), steps=2) for _ in range(2))
    assert first.settings.to_json() == second.settings.to_json()
    first.save(tmp_path)
    with refused("another run"):
        second.save(tmp_path)


def test_an_earlier_step_does_not_replace_the_finished_run(run, tmp_path):
    run.save(tmp_path)
    with refused("later stage"):
        run.at(1).save(tmp_path)
    assert load_run(tmp_path).weights() == run.weights()


def test_a_file_of_another_program_is_not_replaced(run, tmp_path):
    (tmp_path / "run.json").write_text('{"mine": 1}')
    with refused("cannot read"):
        run.save(tmp_path)
    assert files_in(tmp_path) == {"run.json": b'{"mine": 1}'}


def test_a_run_saves_over_its_checkpoints_itself_and_its_exact_repetition(run, tmp_path):
    small(progress=lambda unfinished: unfinished.save(tmp_path)).save(tmp_path)
    load_run(tmp_path).save(tmp_path)
    run.save(tmp_path)
    assert (load_run(tmp_path).weights(), load_run(tmp_path).metrics) == (run.weights(), run.metrics)


@pytest.mark.parametrize("stored", ["format-1/mlp", "released/home/runs/mine.csv-mlp-birkhoff-1"])
def test_a_run_of_an_earlier_release_saves_over_itself(stored, tmp_path):
    folder = shutil.copytree(TESTS / stored, tmp_path / "run")
    run = load_run(folder)
    run.note = "kept"
    run.save(folder)
    assert load_run(folder).note == "kept"


def test_a_function_that_builds_the_module_loads_its_run_which_saves_over_itself(tmp_path):
    def build():
        return nn.Linear(3, 1)

    x = torch.randn(20, 3)
    run = train((x, x.sum(1)), build, steps=2)
    run.save(tmp_path)
    loaded = load_run(tmp_path, module=build)
    assert torch.equal(loaded.module(x), run.module(x))
    loaded.save(tmp_path)
    with refused("module is a str; pass an nn.Module"):
        load_run(tmp_path, module="Linear")


def test_weights_that_were_changed_by_hand_do_not_replace_the_trained_ones(run, tmp_path):
    run.save(tmp_path)
    loaded = load_run(tmp_path)
    next(loaded.model.parameters()).data.zero_()
    with refused("this run with other weights.*replace=True"):
        loaded.save(tmp_path)
    assert load_run(tmp_path).weights() == run.weights()
