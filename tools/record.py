"""Train the runs that ship with permlab, so that every page opens on a picture: `make recorded`."""

import json
import shutil
import sys
from typing import Any

from permlab import Birkhoff, sweep_strength, train
from permlab._core import bundled
from permlab.experiments.universal_keys import COLUMNS, universality_map

RUNS: dict[str, dict[str, Any]] = {
    "max-mlp": {"task": "max", "model": "mlp", "width": 32},
    "max-deepsets": {"task": "max", "model": "deepsets", "width": 32},
    "max-transformer": {"task": "max", "model": "transformer"},
    "max-transformer-birkhoff": {"task": "max", "model": "transformer", "penalty": Birkhoff()},
    "digits-sort": {"task": "digits", "model": "sort", "columns": 8, "width": 32, "learning_rate": 0.01}
    | {"average": False},
}


WITHOUT_SNAPSHOTS: dict[str, dict[str, Any]] = {
    "max-mlp-any-range": {"task": "max", "model": "mlp", "width": 32, "random_ranges": True, "steps": 3000},
    "max-deepsets-any-range": {"task": "max", "model": "deepsets", "random_ranges": True}
    | {"width": 96, "steps": 40_000, "learning_rate": 0.003, "beta2": 0.99},
    "ethanol-offsets": {"task": "ethanol", "model": "offsets"},
    "ethanol-offsets-rotations": {"task": "ethanol", "model": "offsets", "rotations": True},
    "ethanol-distances": {"task": "ethanol", "model": "distances"},
    "csl-rp-gin": {"task": "csl", "model": "rp-gin", "steps": 800},
    "csl-rp-gin-ordinary": {"task": "csl", "model": "rp-gin", "steps": 800, "pi_sgd": False},
    "csl-rp-gin-early": {"task": "csl", "model": "rp-gin", "steps": 150},
    "qm9-identity": {"task": "qm9", "model": "identity", "width": 16},
    "tox21-duvenaud": {"task": "tox21", "model": "duvenaud", "width": 32},
    "tox21-rnn-dfs": {"task": "tox21", "model": "rnn-dfs"},
    **{
        f"range-k-ary-{k}": {"task": "range", "model": "k-ary", "k": k, "readout": "affine", "steps": 3000}
        for k in range(1, 6)
    },
}


SWEEPS = ("first-large", "half-range")
"""The tasks that have a recorded sweep over λ."""


def record_sweep(task: str) -> None:
    folder, sweep = bundled("data") / "sweeps" / task, sweep_strength(task, "transformer", device="cpu")
    shutil.rmtree(folder, ignore_errors=True)
    for index, run in enumerate(sweep.runs):
        run.snapshots.clear()
        run.save(folder / str(index), replace=True)
    print(sweep.verdict, flush=True)


def record(name: str) -> None:
    run = train(**(RUNS | WITHOUT_SNAPSHOTS)[name], device="cpu")
    if name in WITHOUT_SNAPSHOTS:
        run.snapshots.clear()
    run.save(bundled("data") / "runs" / name, replace=True)
    print(run, flush=True)


def main() -> None:
    """Record the runs and the sweeps named on the command line, or else everything."""
    for name in sys.argv[1:] or [*RUNS, *WITHOUT_SNAPSHOTS, *SWEEPS]:
        (record_sweep if name in SWEEPS else record)(name)
    if sys.argv[1:]:
        return

    maps = {d: universality_map(d) for d in COLUMNS}
    (bundled("data") / "universality.json").write_text(json.dumps(maps) + "\n")


if __name__ == "__main__":
    main()
