"""Default budgets for each pair of task and model, tuned on validation data."""

from typing import Any

_BY_TASK: dict[str, dict[str, Any]] = {
    "max": {"steps": 1500, "batch_size": 64, "learning_rate": 0.005},
    "variance": {"steps": 2500, "batch_size": 128, "learning_rate": 0.005},
    "first-large": {"steps": 600, "batch_size": 64, "learning_rate": 0.005},
    "cycles": {"steps": 1000, "batch_size": 32, "learning_rate": 0.005},
    "digits": {"steps": 1500, "batch_size": 64, "learning_rate": 0.01, "jitter": 0.1},
    "qm9": {"steps": 1200, "batch_size": 64, "learning_rate": 0.005},
    "proteins": {"steps": 150, "batch_size": 32, "learning_rate": 0.002},
}

_BY_PAIR: dict[tuple[str, str], dict[str, Any]] = {
    ("max", "deepsets"): {"steps": 4000},
    ("max", "gru"): {"steps": 1200},
    ("variance", "gru"): {"steps": 4000},
    ("digits", "deepsets"): {"steps": 2000},
    ("digits", "gru"): {"steps": 400},
    ("digits", "set-transformer"): {"steps": 900},
    ("digits", "transformer"): {"steps": 900},
    ("digits", "sort"): {"steps": 1500, "learning_rate": 0.006, "columns": 24, "width": 128},
}


def recipe(task: str, model: str) -> dict[str, Any]:
    return _BY_TASK[task] | _BY_PAIR.get((task, model), {})
