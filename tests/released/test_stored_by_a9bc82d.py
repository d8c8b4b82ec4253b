"""What a9bc82d stored opens, and gives the same numbers.

The folder `a9bc82d` is a PERMLAB_HOME that `released_program.py` wrote with that release, and `expected.json` there
holds what the release answered. It is never rewritten.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import permlab
import released_program as program
from permlab.runs.archives import import_run
from permlab.runs.sweeps.store import stored_sweeps, sweep_runs

STORED = Path(__file__).with_name("a9bc82d")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def stored(home):
    shutil.copytree(STORED, home)


def opened(name):
    return permlab.load_run(name, device="cpu", module=program.MODULES[name]() if name in program.MODULES else None)


def assert_same_answers(run, name, home):
    answers, expected = program.answers_of(run, program.inputs_for(name, home)), EXPECTED["runs"][name]
    assert answers.pop("metrics") == expected["metrics"]
    for kind, values in answers.items():
        assert_close(torch.tensor(values), torch.tensor(expected[kind]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_run_gives_the_same_answers_also_after_it_is_saved_again(name, home):
    run = opened(name)
    assert_same_answers(run, name, home)
    run.save(home / "runs" / name)
    assert_same_answers(opened(name), name, home)


def test_another_runs_answers_would_be_noticed(home):
    with pytest.raises(AssertionError):
        assert_same_answers(opened("swept-4"), "swept-0", home)


@pytest.mark.parametrize("name", EXPECTED["splits"])
def test_a_run_on_repeated_examples_keeps_its_split(name):
    assert opened(name).settings.load_data().test.tolist() == EXPECTED["splits"][name]


def test_a_zip_file_is_imported(home):
    imported = import_run((home / "exported.zip").read_bytes(), "exported.zip")
    assert_same_answers(permlab.load_run(imported.folder, device="cpu"), "file", home)


def test_a_sweep_over_strengths_lists_its_runs():
    runs = sweep_runs(stored_sweeps()[EXPECTED["sweep"]])
    assert {run.name: run.state for run in runs} == {"swept-0": "finished", "swept-4": "finished"}


def test_a_grid_finds_its_runs():
    result = permlab.run_sweep(permlab.sweep_grid(**program.GRID), workers=1)
    assert (result.reused, result.table()["test_permuted"].tolist()) == (4, EXPECTED["grid"])


def test_a_result_of_order_effect_opens(home):
    assert program.figures_of(permlab.load_order_effect(home / "effect.json")) == EXPECTED["effect"]


def test_a_cache_answers_every_call(home):
    effect = permlab.order_effect(
        program.ask, program.LISTS, contexts=program.QUESTIONS, answers=[1, 1, 0], cache=home / "replies.jsonl"
    )
    assert (effect.calls, effect.cached) == (0, EXPECTED["calls"])
    assert program.figures_of(effect) == EXPECTED["effect"]


def test_a_certificate_proves_the_same_bound(home):
    certificate = permlab.load_certificate(home / "certificate.json")
    assert permlab.check_certificate(certificate, permlab.fan(4), n=3) == EXPECTED["proven"]
