"""Train the runs that are too long for a lesson, and keep their figures without their weights: `make recorded`."""

import json
from typing import Any

from permlab import Run, train
from permlab._core import bundled

POOLINGS = ("identity", "augmented", "sum-pooling", "kernels", "set2set", "sort-pooling", "ordering")
SEEDS = {"proteins": (0, 1, 2), "qm9": (0,)}
CURVES = ("step", "validation", "validation_permuted")


def summary(run: Run) -> dict[str, Any]:
    return {
        **{name: getattr(run.settings, name) for name in ("task", "model", "seed")},
        "steps": run.steps,
        "hardware": run.hardware,
        "metrics": {name: round(value, 4) for name, value in run.metrics.items()},
        "curves": {name: [round(row[name], 4) for row in run.history] for name in CURVES},
    }


def main() -> None:
    lines = []
    for task, seeds in SEEDS.items():
        for run in (train(task, model, seed=seed, device="cpu") for seed in seeds for model in POOLINGS):
            lines.append(json.dumps(summary(run)))
            print(run, flush=True)
    (bundled("data") / "poolings.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
