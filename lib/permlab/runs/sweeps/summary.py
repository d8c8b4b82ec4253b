"""From the runs of a sweep to tables."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from permlab._core import one_of
from permlab.birkhoff.penalty import penalty_text
from permlab.models.own import OwnModule
from permlab.runs.sweeps.keys import module_checksum
from permlab.runs.sweeps.store import Outcome
from permlab.training import Settings


def interval(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and half the width of its 95% interval by Student's t. One value gives no interval.

    >>> [round(part, 3) for part in interval([1, 2, 3])]
    [2.0, 2.484]
    """
    mean, count = statistics.fmean(values), len(values)
    if count == 1:
        return mean, None
    deviation = math.sqrt(sum((value - mean) ** 2 for value in values) / (count - 1))
    return mean, float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)


def run_table(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    facts = ("seconds", "cpu_seconds", "hardware")
    return pd.DataFrame(
        labels
        | {"seed": outcome.settings.seed, **outcome.metrics}
        | {name: getattr(outcome, name) for name in facts}
        | {"folder": str(outcome.folder)}
        for labels, outcome in zip(_labels([outcome.settings for outcome in outcomes]), outcomes, strict=True)
    )


def summary_table(outcomes: Sequence[Outcome], figures: Sequence[str]) -> pd.DataFrame:
    groups = defaultdict(list)
    for labels, outcome in zip(_labels([outcome.settings for outcome in outcomes]), outcomes, strict=True):
        groups[tuple(labels.items())].append(outcome)
    rows = []
    for key, group in groups.items():
        row = dict(key) | {"metric": group[0].settings.definition.metric.name, "seeds": len(group)}
        if module := group[0].settings.module:
            row["initial weights"] = "drawn by each seed" if module.builder else "the same for all seeds"
        for name in (one_of("figure", figure, group[0].metrics) for figure in figures):
            row[name], row[f"{name} ±"] = interval([outcome.metrics[name] for outcome in group])
        rows.append(row)
    return pd.DataFrame(rows)


def _module_labels(modules: dict[int, OwnModule]) -> dict[int, str]:
    """The name of the function that builds each module, or else of its class, and a checksum."""
    labels = {}
    for key, module in modules.items():
        name = getattr(module.builder, "__name__", "")
        labels[key] = f"{name if name.isidentifier() else module.name} {module_checksum(module)[:6]}"
    return labels


def _labels(runs: Sequence[Settings]) -> list[dict[str, Any]]:
    """For each run its task and model, and whatever else tells it from another run of that pair, the seed aside."""
    modules = _module_labels({id(run.module): run.module for run in runs if run.module})
    choices = [
        {"penalty": penalty_text(run.penalty), "data": run.definition.checksum, "module": modules.get(id(run.module))}
        | {name: str(value) if isinstance(value, list) else value for name, value in run.options.items()}
        for run in runs
    ]
    seen: dict[tuple[str, str, str], set[Any]] = defaultdict(set)
    for run, chosen in zip(runs, choices, strict=True):
        for name, value in chosen.items():
            seen[run.task, run.model, name].add(value)
    varied = dict.fromkeys(name for (_, _, name), values in seen.items() if len(values) > 1)
    return [
        {"task": run.task, "model": run.model} | {name: chosen.get(name) for name in varied}
        for run, chosen in zip(runs, choices, strict=True)
    ]
