"""From a declared table to its rows and plots, by way of a sweep."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from permlab._core import PermlabError
from permlab.datasets import TASKS
from permlab.experiments.tables.declaration import TINY_CUTS, Across, Along, Arm, Curves, Line, Plot, PublishedTable
from permlab.runs import Outcome, PlannedRun, Where, run_sweep
from permlab.runs.sweeps.keys import Keys
from permlab.runs.sweeps.summary import interval

Measured = Sequence[tuple[Arm, Sequence[Outcome]]]


def absence(task: str, download: bool) -> str | None:
    """Why a task cannot be trained on here, if it cannot."""
    if (package := TASKS[task].package) and find_spec(package) is None:
        return f"it needs {package}; run pip install {package}"
    if (file := TASKS[task].file) is None or file.find():
        return None
    if not download:
        return f"{file.path} is not in PERMLAB_DATA, and was not downloaded"
    try:
        file.fetch()
    except PermlabError as error:
        return str(error)
    return None


def plan(table: PublishedTable, budget: str, download: bool) -> tuple[list[PlannedRun], dict[str, str]]:
    """The runs that can be had, and for each task without data, the reason. The tiny budget never downloads."""
    planned_runs = [planned for arm in table.all_arms(budget) for planned in arm.planned_runs(budget)]
    tasks = dict.fromkeys(planned.settings.task for planned in planned_runs)
    absent = {task: why for task in tasks if (why := absence(task, download and budget != "tiny"))}
    return [planned for planned in planned_runs if planned.settings.task not in absent], absent


def measure(
    table: PublishedTable,
    budget: str,
    where: Where | None = None,
    download: bool = True,
    progress: Callable[[float], object] | None = None,
) -> dict[str, Any]:
    """The fields of a `Reproduction` that come from training."""
    where = where or Where()
    absent, keys, arms = plan(table, budget, download)[1], Keys(), table.all_arms(budget)
    runs = [[] if arm.task in absent else list(map(keys.of, arm.planned_runs(budget))) for arm in arms]
    sweep = run_sweep([keyed for of_arm in runs for keyed in of_arm], progress=progress, **asdict(where))
    by_name = {outcome.folder.name: outcome for outcome in sweep.outcomes}
    measured = [
        (arm, [by_name[name] for keyed in of_arm for name in (keyed.name, keyed.stacked_name) if name in by_name])
        for arm, of_arm in zip(arms, runs, strict=True)
    ]
    plotted = [(arm, outcomes) for arm, outcomes in measured if outcomes and arm not in table.checks]
    plots = (_plot(drawing, budget, plotted) for drawing in table.plots)
    return {
        "rows": [_row(table, arm, figure, outcomes) for arm, outcomes in measured for figure in arm.rows],
        "plots": [plot for plot in plots if plot.lines],
        "budget": budget,
        "cuts": TINY_CUTS if budget == "tiny" else table.cuts[budget],
        "differences": list(table.differences) if budget == table.shipped else [],
        "unmeasured": [f"{task} is unmeasured: {why}." for task, why in absent.items()],
        "failures": [f"{settings.title}, seed {settings.seed}, failed: {why}." for settings, why in sweep.failures],
        "runs": len(sweep.outcomes),
        "hardware": "; ".join(sorted({outcome.hardware for outcome in sweep.outcomes})),
        "seconds": round(sum(outcome.seconds for outcome in sweep.outcomes), 1),
        "cpu_seconds": round(sum(outcome.cpu_seconds for outcome in sweep.outcomes), 1),
    }


def _row(table: PublishedTable, arm: Arm, figure: str, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    values = [outcome.metrics[figure] for outcome in outcomes]
    mean, half = interval(values) if values else (None, None)
    low, high = (None, None) if mean is None or half is None else (max(0.0, mean - half), mean + half)
    if high and TASKS[arm.task].metric.higher_is_better and not figure.endswith("variance"):
        high = min(high, 1.0)
    published, deviation = arm.rows[figure] or (None, None)
    return {
        "task": arm.task,
        "model": arm.label,
        "figure": table.headings[figure],
        "mean": mean,
        "low": low,
        "high": high,
        "published": published,
        "published_sd": deviation,
        "seeds": [outcome.settings.seed for outcome in outcomes],
        "values": values,
        "settings": outcomes[0].settings.to_json() if outcomes else None,
    }


def _plot(drawing: Curves | Across | Along | Callable[[str], Plot], budget: str, measured: Measured) -> Plot:
    if callable(drawing):
        return drawing(budget)
    if isinstance(drawing, Curves):
        lines = _curves(drawing, measured)
    else:
        lines = _across(drawing, measured) if isinstance(drawing, Across) else _along(drawing, measured)
    return replace(drawing.plot, lines=list(lines))


def _curves(drawing: Curves, measured: Measured) -> Iterator[Line]:
    for arm, outcomes in measured:
        if drawing.chosen(arm):
            points = list(zip(*(outcome.history for outcome in outcomes), strict=True))
            values = [[row[drawing.column] for row in point] for point in points]
            yield _line(arm.label, [point[0]["step"] for point in points], values)


def _across(drawing: Across, measured: Measured) -> Iterator[Line]:
    families: dict[str, dict[float, list[float]]] = {}
    for arm, outcomes in measured:
        if drawing.chosen(arm) and drawing.figure in outcomes[0].metrics:
            values = [outcome.metrics[drawing.figure] for outcome in outcomes]
            if arm.family:
                families.setdefault(arm.family, {})[arm.x] = values
            else:
                yield _line(arm.label, [], [values])
    for family, points in families.items():
        seeds = min(map(len, points.values()))  # a further seed at one place alone would bend the line there
        yield _line(family, list(points), [values[:seeds] for values in points.values()])


def _along(drawing: Along, measured: Measured) -> Iterator[Line]:
    for arm, outcomes in measured:
        if drawing.places.keys() <= outcomes[0].metrics.keys():
            values = [[outcome.metrics[figure] for outcome in outcomes] for figure in drawing.places]
            yield _line(f"{arm.task}, {arm.label}", list(drawing.places.values()), values)


def _line(name: str, x: Sequence[float], values: Sequence[Sequence[float]]) -> Line:
    """Five digits are more than a plot can show, and keep the files small."""
    return Line(name, x, *([float(f"{take(seeds):.5g}") for seeds in values] for take in (fmean, min, max)))
