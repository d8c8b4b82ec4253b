"""What the Runs page and `permlab runs` say of stored runs: a row for each, and the code that loads or repeats one."""

import json
import math
import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

from permlab.runs.store import StoredRun
from permlab.runs.summaries import Summary
from permlab.training.storage import RECORD, locate

HEADINGS = ("name", "task", "model", "penalty", "seed", "date", "state", "result")


def row(run: StoredRun, summary: Summary | None) -> dict[str, str]:
    """The run under each of `HEADINGS`. What is not known is empty."""
    cells = dict.fromkeys(HEADINGS, "") | {"name": run.name, "state": run.state}
    if run.started is not None:
        cells["date"] = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
    if run.watched:
        cells["task"], cells["model"] = "your own loop", run.watched.about.get("model", "")
        for last in run.watched.history[-1:]:
            variance = last.get("orbit_variance", math.nan)
            cells["result"] = "" if math.isnan(variance) else f"orbit variance {variance:.3g}"
    if summary:
        cells["task"], cells["seed"] = summary.task, str(summary.seed)
        cells["model"] = summary.model
        cells["penalty"] = "none" if summary.strength is None else f"λ = {summary.strength:g}"
        if {"test", "test_permuted"} <= run.metrics.keys():
            given, shuffled = run.metrics["test"], run.metrics["test_permuted"]
            cells["result"] = f"{summary.metric} {given:.3g}, shuffled {shuffled:.3g}"
    return cells


def python_for(name: str, summary: Summary) -> str:
    """A program that loads the run as `run`, and trains it anew as `again`. Before a checkpoint, it only trains."""
    is_saved = (locate(Path(name)) / RECORD).is_file()
    own_task = "run.task" if is_saved else f"permlab.runs.store.find_run({_literal(name)}).settings.definition"
    task = _literal(summary.task) if summary.is_in_catalogue else own_task
    arguments = [task, "module" if summary.is_own_module else _literal(summary.model), f"seed={summary.seed}"]
    if summary.strength is not None:
        arguments.append(f"penalty=permlab.Birkhoff({', '.join(_keywords(summary.penalty_arguments))})")
    arguments += _keywords(summary.changed_options)
    lines, loaded = ["import permlab"], _literal(name)
    if summary.is_own_module:
        lines = [
            "import copy, permlab",
            "# module is what you gave to train: a new module, or the function that builds one.",
        ]
        loaded += ", module=copy.deepcopy(module)"
    if is_saved:
        lines.append(f"run = permlab.load_run({loaded})")
    return "\n".join([*lines, f"again = permlab.train({', '.join(arguments)})"])


def command_for(name: str, summary: Summary) -> str | None:
    """The command that trains the run anew. None for a user's own module, whose code is not stored."""
    if summary.is_own_module:
        return None
    if not summary.is_in_catalogue:
        return shlex.join(["permlab", "runs", "repeat", *(["--"] if name.startswith("-") else []), name])
    words = ["permlab", "train", summary.task, summary.model, "--seed", str(summary.seed)]
    if summary.strength is not None:
        words += ["--penalty", summary.penalty_text]
    for option, value in summary.changed_options.items():
        words += ["-o", f"{option}={value}"]
    return shlex.join(words)


def _keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={_literal(value)}" for name, value in values.items()]


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
