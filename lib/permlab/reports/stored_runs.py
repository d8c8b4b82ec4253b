"""What the Runs page and `permlab runs` say of stored runs: a row for each, and the code that loads or repeats one."""

import json
import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

from permlab.birkhoff.penalty import penalty_text
from permlab.datasets import TASKS
from permlab.runs.store import StoredRun
from permlab.training.settings import Settings, default_options
from permlab.training.storage import RECORD, locate

HEADINGS = ("name", "task", "model", "penalty", "seed", "date", "state", "result")


def row(run: StoredRun) -> dict[str, str]:
    """The run under each of `HEADINGS`. What is not known is empty."""
    cells = dict.fromkeys(HEADINGS, "") | {"name": run.name, "state": run.state}
    if run.started is not None:
        cells["date"] = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
    if settings := run.settings:
        cells["task"], cells["seed"] = settings.task, str(settings.seed)
        cells["model"] = settings.module.name if settings.module else settings.model
        cells["penalty"] = f"λ = {settings.penalty.strength:g}" if settings.penalty else "none"
        if {"test", "test_permuted"} <= run.metrics.keys():
            given, shuffled = run.metrics["test"], run.metrics["test_permuted"]
            cells["result"] = f"{settings.definition.metric.name} {given:.3g}, shuffled {shuffled:.3g}"
    return cells


def python_for(name: str, settings: Settings) -> str:
    """A program that loads the run as `run`, and trains it anew as `again`. Before a checkpoint, it only trains."""
    is_saved = (locate(Path(name)) / RECORD).is_file()
    own_task = "run.task" if is_saved else f"permlab.runs.store.find_run({_literal(name)}).settings.definition"
    task = _literal(settings.task) if _is_in_catalogue(settings) else own_task
    arguments = [task, "module" if settings.module else _literal(settings.model), f"seed={settings.seed}"]
    if settings.penalty:
        arguments.append(f"penalty=permlab.Birkhoff({', '.join(_keywords(settings.penalty.arguments))})")
    arguments += _keywords(_changed_options(settings))
    lines, loaded = ["import permlab"], _literal(name)
    if settings.module:
        lines = [
            "import copy, permlab",
            "# module is what you gave to train: a new module, or the function that builds one.",
        ]
        loaded += ", module=copy.deepcopy(module)"
    if is_saved:
        lines.append(f"run = permlab.load_run({loaded})")
    return "\n".join([*lines, f"again = permlab.train({', '.join(arguments)})"])


def command_for(name: str, settings: Settings) -> str | None:
    """The command that trains the run anew. None for a user's own module, whose code is not stored."""
    if settings.module:
        return None
    if not _is_in_catalogue(settings):
        return shlex.join(["permlab", "runs", "repeat", *(["--"] if name.startswith("-") else []), name])
    words = ["permlab", "train", settings.task, settings.model, "--seed", str(settings.seed)]
    if settings.penalty:
        words += ["--penalty", penalty_text(settings.penalty)]
    for option, value in _changed_options(settings).items():
        words += ["-o", f"{option}={value}"]
    return shlex.join(words)


def _is_in_catalogue(settings: Settings) -> bool:
    return settings.task in TASKS and not settings.definition.checksum


def _changed_options(settings: Settings) -> dict[str, Any]:
    defaults = default_options(settings.definition, settings.module or settings.model)
    return {name: value for name, value in settings.options.items() if value != defaults[name]}


def _keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={_literal(value)}" for name, value in values.items()]


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
