"""A user's module with sampled poolings that a9bc82d stored. `expected.json` holds what that release predicted."""

import json
from pathlib import Path

import torch
from torch.testing import assert_close

from permlab import load_run, train
from sampling_program import SETS, Sampled, X

STORED = Path(__file__).with_name("sampled")


def test_it_gives_the_same_predictions_also_after_it_is_saved_again(tmp_path):
    expected = torch.tensor(json.loads((STORED / "expected.json").read_text()))
    run = load_run(STORED, module=Sampled, device="cpu")
    assert_close(run.predict(SETS), expected)
    run.save(tmp_path / "again")
    assert_close(load_run(tmp_path / "again", module=Sampled, device="cpu").predict(SETS), expected)


def test_a_new_run_gives_a_set_one_answer(tmp_path):
    def build():
        return Sampled().pool

    train((SETS, X[:, 0, 0]), build, steps=1).save(tmp_path / "run")
    run = load_run(tmp_path / "run", module=build)
    assert_close(run.predict(SETS[7:9]), run.predict(SETS)[7:9])
