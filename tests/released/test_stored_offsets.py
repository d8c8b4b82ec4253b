"""Runs that a9bc82d trained on a file with large offsets give the predictions that they gave.

`released_offsets.py` wrote the folder `a9bc82d-offsets` with that release. It is never rewritten.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import permlab
from released_offsets import module

STORED = Path(__file__).with_name("a9bc82d-offsets")
EXPECTED = json.loads((STORED / "expected.json").read_text())
TOLERANCE = 1e-4
"""It is absolute, since any share of the offset would hide the differences between the predictions."""


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_with_offsets_gives_the_same_predictions_also_after_it_is_saved_again(name, home):
    shutil.copytree(STORED, home)
    expected = EXPECTED[name]["predictions"]
    assert np.ptp(expected) > 100 * TOLERANCE
    for _ in range(2):
        run = permlab.load_run(name, device="cpu", module=module() if name == "module" else None)
        assert run.metrics == EXPECTED[name]["metrics"]
        assert run.predict(home / "offsets.csv").tolist() == pytest.approx(expected, abs=TOLERANCE, rel=0)
        data = run.settings.load_data()
        errors = run.predict(home / "offsets.csv") - run.task.target_offset - data.targets
        assert float(errors[data.test].abs().mean()) == pytest.approx(run.metrics["test"], abs=TOLERANCE)
        run.save(home / "runs" / name)


def test_the_stored_module_works_with_the_numbers_of_the_file(home):
    shutil.copytree(STORED, home)
    x = np.loadtxt(home / "offsets.csv", delimiter=",", skiprows=1)[:, 1:3].reshape(30, 3, 2)
    outputs = permlab.load_run("module", device="cpu", module=module()).module(torch.from_numpy(x))
    assert outputs.flatten().tolist() == pytest.approx(EXPECTED["module"]["predictions"], abs=TOLERANCE, rel=0)
