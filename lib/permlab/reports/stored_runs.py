"""What the Runs page and `permlab runs` say of stored runs: a row for each, and the code that loads or repeats one."""

import json
import shlex
from dataclasses import asdict
from datetime import datetime
from typing import Any

from permlab.birkhoff import Birkhoff
from permlab.datasets import TASKS
from permlab.runs.store import StoredRun
from permlab.training.settings import Settings, default_options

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
    """A program that loads the run as `run`, and trains it anew as `again`."""
    task = _literal(settings.task) if _is_in_catalogue(settings) else "run.task"
    arguments = [task, "module" if settings.module else _literal(settings.model), f"seed={settings.seed}"]
    if settings.penalty:
        arguments.append(f"penalty=permlab.Birkhoff({', '.join(_keywords(_changed_penalty(settings.penalty)))})")
    arguments += _keywords(_changed_options(settings))
    training = f"again = permlab.train({', '.join(arguments)})"
    if settings.module:
        return (
            "import copy, permlab\n"
            "# module is a new, untrained instance of your module.\n"
            f"run = permlab.load_run({_literal(name)}, module=copy.deepcopy(module))\n{training}"
        )
    return f"import permlab\nrun = permlab.load_run({_literal(name)})\n{training}"


def command_for(name: str, settings: Settings) -> str | None:
    """The command that trains the run anew. None for a user's own module, whose code is not stored."""
    if settings.module:
        return None
    if not _is_in_catalogue(settings):
        return shlex.join(["permlab", "runs", "repeat", name])
    words = ["permlab", "train", settings.task, settings.model, "--seed", str(settings.seed)]
    if settings.penalty:
        words += ["--penalty", " ".join(_assignments(_changed_penalty(settings.penalty))) or "birkhoff"]
    for option in _assignments(_changed_options(settings)):
        words += ["-o", option]
    return shlex.join(words)


def _is_in_catalogue(settings: Settings) -> bool:
    return settings.task in TASKS and not settings.definition.checksum


def _changed_options(settings: Settings) -> dict[str, Any]:
    defaults = default_options(settings.definition, settings.module or settings.model)
    return {name: value for name, value in settings.options.items() if value != defaults[name]}


def _changed_penalty(penalty: Birkhoff) -> dict[str, Any]:
    defaults = asdict(Birkhoff())
    return {name: value for name, value in asdict(penalty).items() if value != defaults[name]}


def _keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={_literal(value)}" for name, value in values.items()]


def _assignments(values: dict[str, Any]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items()]


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
