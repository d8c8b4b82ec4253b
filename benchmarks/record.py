"""Train the runs that ship with permlab, so that every page opens on a picture: `make recorded`."""

import json
import shutil
from typing import Any

from permlab import Birkhoff, sweep_strength, train
from permlab.experiments.universal_keys import COLUMNS, universality_map
from permlab.locations import bundled

RUNS: dict[str, dict[str, Any]] = {
    "max-mlp": {"task": "max", "model": "mlp", "width": 32},
    "max-deepsets": {"task": "max", "model": "deepsets", "width": 32},
    "max-transformer": {"task": "max", "model": "transformer"},
    "max-transformer-birkhoff": {"task": "max", "model": "transformer", "penalty": Birkhoff()},
    "digits-sort": {"task": "digits", "model": "sort", "columns": 8, "width": 32, "learning_rate": 0.01},
}


def main() -> None:
    maps = {d: universality_map(d) for d in COLUMNS}
    (bundled("data") / "universality.json").write_text(json.dumps(maps) + "\n")

    runs = {f"runs/{name}": train(**settings, device="cpu") for name, settings in RUNS.items()}
    for index, run in enumerate(sweep_strength("first-large", "transformer", device="cpu").runs):
        run.snapshots.clear()
        runs[f"sweeps/first-large/{index}"] = run
    for folder in ("runs", "sweeps"):
        shutil.rmtree(bundled("data") / folder, ignore_errors=True)
    for name, run in runs.items():
        run.save(bundled("data") / name)
        print(run)


if __name__ == "__main__":
    main()
