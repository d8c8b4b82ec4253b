"""Declaring a sweep as every combination of tasks, models, penalties, options and seeds."""

import math
import os
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import pandas as pd
from torch import nn

from permlab._core import PermlabError, one_of, whole_number
from permlab.birkhoff import Birkhoff
from permlab.datasets import Task
from permlab.models import MODELS
from permlab.models.own import OwnModule
from permlab.training.settings import ModelLike, Settings, TaskLike, as_task, default_options, models_for, option_names
from permlab.userdata import OwnData

MAX_RUNS = 100_000
_SINGLE = str | nn.Module | pd.DataFrame
"""These can be iterated, but each is one value."""


def sweep_grid(
    tasks: TaskLike | Iterable[TaskLike],
    models: ModelLike | Iterable[ModelLike],
    *,
    seeds: int | Iterable[int] = 1,
    penalties: Birkhoff | Iterable[Birkhoff | None] | None = None,
    options: Mapping[str, object] | None = None,
) -> list[Settings]:
    """List the settings of every combination of tasks, models, penalties, options and seeds, for `run_sweep`.

    Each model is combined only with the tasks whose inputs it can read. Each option is applied only to the tasks and
    models that have it. To join several grids, add their lists with `+`.

    Args:
        tasks: One task or a list of tasks. Each is a name or your own data, as for `train`.
        models: One model or a list of models. Each is a name, your own module, or a function that builds one.
        seeds: A list of seeds, or a number k for the seeds 0 to k − 1.
        penalties: One `Birkhoff` penalty or a list of them. None stands for no penalty.
        options: A dictionary from the name of an option of `train` to a list of values, or to a single value.

    Returns:
        A list with the `Settings` of each run.

    >>> len(sweep_grid("max", ["deepsets", "k-ary"], seeds=2, options={"k": [2, 3], "steps": 100}))
    6
    """
    seeds = _listed("seeds", seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, 1, MAX_RUNS)))
    penalised = _listed("penalties", penalties)
    values: dict[str, list[Any]] = {}
    for name, given in (options or {}).items():
        values.setdefault(one_of("option", name, option_names()), []).extend(_listed(name, given))
    definitions = [as_task(task) for task in _listed("tasks", [tasks] if _is_inputs_and_targets(tasks) else tasks)]
    pairs = _pairs(definitions, [_model(model) for model in _listed("models", models)])
    taken = [{name: values[name] for name in values if name in default_options(*pair)} for pair in pairs]
    if unused := [name for name in values if not any(name in chosen for chosen in taken)]:
        raise PermlabError(f"none of these tasks and models has the option {unused[0]}; leave it out")
    count = len(seeds) * len(penalised) * sum(math.prod(map(len, chosen.values())) for chosen in taken)
    if count > MAX_RUNS:
        raise PermlabError(f"this sweep has {count:,} runs, and the limit is {MAX_RUNS:,}; split it")
    return [
        Settings.checked(task, model, seed, penalty, dict(zip(chosen, combination, strict=True)))
        for (task, model), chosen in zip(pairs, taken, strict=True)
        for penalty, *combination, seed in product(penalised, *chosen.values(), seeds)
    ]


def _listed(what: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, _SINGLE) else [given]
    if not values:
        raise PermlabError(f"the list of {what} is empty; give at least one")
    return values


def _is_inputs_and_targets(given: object) -> bool:
    """Tells the one task `(inputs, targets)` from a list of two tasks."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        return False
    is_pair = all(isinstance(part, tuple | list) and len(part) == 2 for part in given)
    are_tables = all(isinstance(part, pd.DataFrame) for part in given)
    return not (is_pair or are_tables or any(isinstance(part, str | os.PathLike | OwnData | Task) for part in given))


def _model(given: Any) -> str | OwnModule:
    return OwnModule.of(given) if callable(given) else one_of("model", given, MODELS)


def _reads(model: str | OwnModule, task: Task) -> bool:
    return task.kind in model.architecture.kinds if isinstance(model, OwnModule) else model in models_for(task)


def _pairs(tasks: list[Task], models: list[str | OwnModule]) -> list[tuple[Task, str | OwnModule]]:
    pairs = [(task, model) for task in tasks for model in models if _reads(model, task)]
    for task, model in product(tasks, models):
        if task not in (pair[0] for pair in pairs) or model not in (pair[1] for pair in pairs):
            Settings.of(task, model)  # it refuses, and names the models that fit
    return pairs
