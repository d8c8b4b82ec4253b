"""A user's module with a `QuantilePooling` that a9bc82d stored. `expected.json` holds what that release predicted."""

import json
from pathlib import Path

import torch
from torch.testing import assert_close

from permlab import load_run, train
from quantile_program import Quantiles
from sampling_program import SETS, X

STORED = Path(__file__).with_name("quantiles")


def test_it_gives_the_same_predictions_also_after_it_is_saved_again(tmp_path):
    expected = torch.tensor(json.loads((STORED / "expected.json").read_text()))
    run = load_run(STORED, module=Quantiles, device="cpu")
    assert_close(run.predict(SETS), expected)
    run.save(tmp_path / "again")
    again = load_run(tmp_path / "again", module=Quantiles(), device="cpu")
    assert_close(again.predict(SETS), expected)
    assert not again.module.pool.average


def test_a_new_run_averages_also_after_it_is_loaded(tmp_path):
    run = train((SETS, X[:, 0, 0]), Quantiles, steps=1)
    run.save(tmp_path / "run")
    loaded = load_run(tmp_path / "run", module=Quantiles)
    assert loaded.module.pool.average
    assert_close(loaded.predict(SETS), run.predict(SETS))
