"""Default budgets for each pair of task and model, tuned on validation data."""

from typing import Any

_BY_TASK: dict[str, dict[str, Any]] = {
    "max": {"steps": 1500, "batch_size": 64, "learning_rate": 0.005},
    "variance": {"steps": 2500, "batch_size": 128, "learning_rate": 0.005},
    "digits": {"steps": 1500, "batch_size": 64, "learning_rate": 0.01},
    "proteins": {"steps": 500, "batch_size": 32, "learning_rate": 0.002},
}

_BY_PAIR: dict[tuple[str, str], dict[str, Any]] = {}


def recipe(task: str, model: str) -> dict[str, Any]:
    return _BY_TASK[task] | _BY_PAIR.get((task, model), {})
