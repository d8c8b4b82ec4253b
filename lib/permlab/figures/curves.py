"""Learning curves of one or more runs."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import plotly.graph_objects as go

from permlab.figures.theme import FLOOR, PALETTE, figure, literal, logarithmic
from permlab.figures.traces import Trace, curve
from permlab.training import Run


def curve_figure(runs: Mapping[str, Run], column: str, title: str, height: int = 340) -> go.Figure:
    """One column of each run's history on a logarithmic axis, such as `loss` or `orbit_variance`."""
    traces = [
        _curve(run, column, literal(name), colour)
        for (name, run), colour in zip(runs.items(), cycle(PALETTE), strict=False)
        if run.history and column in run.history[0]
    ]
    return figure(traces, height, title=title, showlegend=False, xaxis=_step_axis(runs), yaxis=logarithmic(traces))


def metric_figure(runs: Mapping[str, Run], height: int = 340) -> go.Figure:
    """The task's metric on validation data: solid in the given order, and dotted in shuffled order."""
    traces = []
    for (name, run), colour in zip(runs.items(), cycle(PALETTE), strict=False):
        traces.append(_curve(run, "validation", f"{literal(name)}, given order", colour))
        traces.append(_curve(run, "validation_permuted", f"{literal(name)}, shuffled", colour, "dot"))
    metric = next(iter(runs.values())).task.metric
    title = f"{metric.name.capitalize()}: given order (solid) and shuffled (dotted)"
    yaxis = {"range": [0, 1.02]} if metric.higher_is_better else logarithmic(traces)
    return figure(traces, height, title=title, showlegend=False, xaxis=_step_axis(runs), yaxis=yaxis)


def _curve(run: Run, column: str, name: str, colour: str, dash: str = "solid") -> Trace:
    steps, values = [row["step"] for row in run.history], [max(row[column], FLOOR) for row in run.history]
    trace = curve(name, steps, values, "lines" if len(steps) > 5 else "lines+markers", color=colour, dash=dash)
    return trace | {"hovertemplate": "step %{x}: %{y:.4g}<br>%{fullData.name}<extra></extra>"}


def _step_axis(runs: Mapping[str, Run]) -> dict[str, Any]:
    # The axis spans the whole run from the start, so that a live curve is seen to grow.
    return {"title": "step", "range": [0, max(run.settings.options["steps"] for run in runs.values())]}
