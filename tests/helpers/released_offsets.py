"""A user's program. Run with the code of a9bc82d, it wrote tests/released/a9bc82d-offsets."""

import json
import os
import sys
from pathlib import Path

import torch
from torch import nn

import permlab


def module():
    return nn.Sequential(nn.Flatten(), nn.Linear(6, 4), nn.Tanh(), nn.Linear(4, 1))


def table():
    """Times, pressures and total energies. In each column the offset is far larger than the spread."""
    rows = ["set,time,pressure,energy"]
    for k in range(30):
        for place in range(3):
            number = 3 * k + place
            rows.append(
                f"{k},{1_700_000_000 + number * 37 % 101},{101_300 + number * 17 % 53},{-76_400 - k * 7 % 31 / 8}"
            )
    return "\n".join(rows) + "\n"


def main(home):
    torch.manual_seed(0)
    os.environ["PERMLAB_HOME"] = str(home)
    home.mkdir()
    (file := home / "offsets.csv").write_text(table())
    data, expected = permlab.read_data(file, target="energy"), {}
    for name, model, options in (("deepsets", "deepsets", {"width": 4}), ("module", module(), {})):
        run = permlab.train(data, model, steps=6, **options)
        run.snapshots = {}
        run.save(home / "runs" / name)
        expected[name] = {"predictions": run.predict(file).tolist(), "metrics": run.metrics}
    (home / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
