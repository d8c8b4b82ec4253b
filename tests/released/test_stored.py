"""What the last release stored opens, and gives the same numbers.

The folder `home` is a PERMLAB_HOME that the release wrote, and `expected.json` there holds what it answered. It is
never rewritten.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from permlab import load_run, run_sweep, sweep_grid
from permlab.experiments import StrengthSweep
from permlab.experiments.reproduction import load_reproduction
from permlab.runs.sweeps.store import stored_sweeps, sweep_runs
from permlab.training import Trainer

STORED = Path(__file__).with_name("home")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def stored(home):
    shutil.copytree(STORED, home)


def test_a_sweep_finds_its_stored_runs_and_trains_none_again():
    runs = [load_run(folder).settings for folder in sorted((STORED / "sweeps" / "runs").iterdir())]
    result = run_sweep(runs)
    assert result.reused == len(runs) == 3
    assert sorted(result.table()["test_permuted"]) == sorted(EXPECTED["grid"])
    assert set(EXPECTED["columns"]) - set(result.table().columns) == {"memory"}  # That column is now `beta2`.


def test_the_same_grid_finds_them_too():
    assert run_sweep(sweep_grid("max", "mlp", options={"steps": 4, "width": 4, "beta2": [0.9, 0.99]})).reused == 2


@pytest.mark.parametrize("folder", sorted(STORED.glob("**/runs/*/")), ids=lambda folder: folder.name)
def test_the_settings_of_a_stored_run_train_to_its_weights(folder):
    """Another processor rounds differently, so the comparison leaves room for that."""
    run = load_run(folder, device="cpu")
    trainer = Trainer(run.settings, "cpu")
    ours, stored = (each.model.network.readout.state_dict() for each in (trainer.run, run))
    assert max((ours[name] - stored[name]).abs().max() for name in ours) > 1e-3  # before training they differ
    trainer.complete()
    assert [row["loss"] for row in trainer.run.history] == pytest.approx([row["loss"] for row in run.history], rel=1e-4)
    assert_close(ours, stored, atol=1e-4, rtol=0)


def test_a_sweep_over_strengths_on_a_users_file_keeps_its_verdict_and_its_scores(home):
    runs = sweep_runs(stored_sweeps()[EXPECTED["sweep"]])
    assert [run.state for run in runs] == ["finished"] * 3
    sweep = StrengthSweep.of(load_run(run.folder, device="cpu") for run in runs)
    assert (sweep.order_matters, sweep.figures("validation")) == (None, EXPECTED["validation"])
    assert sweep.verdict.startswith(EXPECTED["verdict"].replace("order matters", "order matters in mine.csv"))
    assert_close(sweep.run.scores(home / "mine.csv"), torch.tensor(EXPECTED["scores"]))
    assert sweep.run.settings.own.outline.name == "mine.csv"


def test_a_table_opens_whole():
    written = json.loads((STORED / "results" / "quick" / "csl.json").read_text(encoding="utf-8"))
    opened = json.loads(json.dumps(load_reproduction("csl", "quick").to_json()))
    assert written.items() <= opened.items()
