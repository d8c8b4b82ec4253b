"""Learning curves of one or more runs."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import median
from typing import Any

import plotly.graph_objects as go

from permlab.figures.theme import FLOOR, NEUTRAL, STEP_AXIS, figure, literal, logarithmic
from permlab.figures.traces import Trace, band, curve
from permlab.training import Run

NamedRuns = Mapping[str, Run | Sequence[Run]]
"""Under each name a run, or the runs of several seeds. Those are drawn as their median, in a band from the least value
to the greatest."""


def curve_figure(runs: NamedRuns, column: str, title: str, height: int = 340) -> go.Figure:
    """One column of each run's history on a logarithmic axis, such as `loss` or `orbit_variance`."""
    groups, traces = _groups(runs), []
    for (name, seeds), colour in zip(groups.items(), cycle(NEUTRAL), strict=False):
        if seeds[0].history and column in seeds[0].history[0]:
            traces += _curve(seeds, column, literal(name), colour)
    return figure(traces, height, title=title, showlegend=False, xaxis=_step_axis(groups), yaxis=logarithmic(traces))


def metric_figure(runs: NamedRuns, height: int = 340) -> go.Figure:
    """Draw the task's metric on validation data during training.

    A solid line shows it for inputs in the given order, and a dotted line for shuffled inputs. For points in space, a
    dashed line shows it for randomly rotated inputs.

    Args:
        runs: A dictionary from a name to a `Run`, or to a list of runs with different seeds. A list is drawn as its
            median, in a band from the smallest value to the largest.
        height: The figure's height in pixels.

    Returns:
        A plotly figure.

    >>> from permlab import bundled, load_run
    >>> run = load_run(bundled("data") / "runs" / "max-mlp")
    >>> [trace.name for trace in metric_figure({"MLP": run}).data]
    ['MLP, given order', 'MLP, shuffled']
    """
    groups, traces, key = _groups(runs), [], "solid: given order; dotted: shuffled"
    for (name, seeds), colour in zip(groups.items(), cycle(NEUTRAL), strict=False):
        traces += _curve(seeds, "validation", f"{literal(name)}, given order", colour)
        traces += _curve(seeds, "validation_permuted", f"{literal(name)}, shuffled", colour, "dot")
        if seeds[0].history and "validation_rotated" in seeds[0].history[0]:
            traces += _curve(seeds, "validation_rotated", f"{literal(name)}, rotated", colour, "dash")
            key = "dotted: shuffled; dashed: rotated"
    metric = next(iter(groups.values()))[0].task.metric
    title = f"{metric.name.capitalize()}<br><sup>{key}</sup>"
    yaxis = {"range": [0, 1.02]} if metric.higher_is_better else logarithmic(traces)
    return figure(traces, height, title=title, showlegend=False, xaxis=_step_axis(groups), yaxis=yaxis)


def run_legend(runs: NamedRuns) -> list[tuple[str, str]]:
    """The text and the colour of each run's curves."""
    names = (name if len(seeds) == 1 else f"{name}: {len(seeds)} seeds" for name, seeds in _groups(runs).items())
    return list(zip(names, cycle(NEUTRAL), strict=False))


def step_curve(name: str, steps: Sequence[float], values: Sequence[float], colour: str, dash: str = "solid") -> Trace:
    """One figure over the steps of a training."""
    line = curve(name, steps, values, "lines" if len(steps) > 5 else "lines+markers", color=colour, dash=dash)
    return line | {"hovertemplate": "step %{x}: %{y:.4g}<br>%{fullData.name}<extra></extra>"}


def _groups(runs: NamedRuns) -> dict[str, Sequence[Run]]:
    return {name: [each] if isinstance(each, Run) else each for name, each in runs.items()}


def _curve(seeds: Sequence[Run], column: str, name: str, colour: str, dash: str = "solid") -> list[Trace]:
    """The line, and for several seeds their band. It ends at the last step that all of them have reached."""
    points = list(zip(*(run.history for run in seeds), strict=False))
    steps = [rows[0]["step"] for rows in points]
    values = [[max(row[column], FLOOR) for row in rows] for rows in points]
    line = step_curve(name, steps, [median(each) for each in values], colour, dash)
    if len(seeds) == 1:
        return [line]
    return [line, band(name, steps, [min(each) for each in values], [max(each) for each in values], colour)]


def _step_axis(groups: Mapping[str, Sequence[Run]]) -> dict[str, Any]:
    # The axis spans the whole run from the start, so that a live curve is seen to grow.
    return STEP_AXIS | {"range": [0, max(seeds[0].settings.options["steps"] for seeds in groups.values())]}
