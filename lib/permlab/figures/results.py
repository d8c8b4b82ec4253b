"""A reproduced table and the figures of its paper."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import plotly.graph_objects as go

from permlab.experiments.tables.declaration import Line, Plot
from permlab.figures.table import Table
from permlab.figures.theme import BLUE, FLOOR, GREY, INK, ORANGE, PALETTE, STEP_AXIS, figure, literal, logarithmic
from permlab.figures.traces import band, curve, scatter

_LEVELS = ((INK, "dash"), (GREY, "dot"))


def plot_figure(plot: Plot, beside: Sequence[Plot] = ()) -> go.Figure:
    """Each line is a mean over the seeds, in a band from their least value to their greatest.

    `beside` are all the plots of the page. A line has the same colour in each of them.
    """
    places = sorted({x for line in plot.lines for x in line.x}) or [1.0]
    colours, levels = _colours([*beside, plot]), [line.name for line in reversed(plot.lines) if not line.x]
    bands, lines = [], []
    for line in plot.lines:
        colour, dash = (colours[line.name], "solid") if line.x else _LEVELS[levels.index(line.name) % 2]
        x, (y, low, high) = list(line.x or (places[0], places[-1])), _heights(line, plot.log_y)
        mode = "lines+markers" if line.x and len(x) < 9 else "lines"
        mean = curve(literal(line.name), x, y, mode, color=colour, dash=dash)
        lines.append(
            mean | {"legendgroup": line.name, "hovertemplate": "%{x}: %{y:.4g}<br>%{fullData.name}<extra></extra>"}
        )
        if low != high:
            bands.append(band(literal(line.name), x, low, high, colour) | {"legendgroup": line.name})
    ticks = {"type": "log", "tickvals": places, "ticktext": [f"{x:.3g}" for x in places]} if plot.log_x else {}
    yaxis = {"title": plot.y_title, **(logarithmic(lines) if plot.log_y else {})}
    xaxis = STEP_AXIS if plot.x_title == "step" else {"title": plot.x_title}
    layout: dict[str, Any] = {"xaxis": {**xaxis, **ticks}, "yaxis": yaxis, "legend": {"tracegroupgap": 0}}
    return figure(bands + lines, 330 + 20 * math.ceil(len(lines) / 2), title=plot.title, **layout)


def _colours(plots: Sequence[Plot]) -> dict[str, str]:
    """A colour for each name of a line. One is used again only if all are taken, and then in another plot."""
    groups = [[line.name for line in plot.lines if line.x] for plot in plots]
    colours: dict[str, str] = {}
    for name in dict.fromkeys(chain.from_iterable(groups)):
        nearby = [colours.get(other) for group in groups if name in group for other in group]
        used = list(colours.values())
        colours[name] = min((*PALETTE, GREY), key=lambda colour: (nearby.count(colour), used.count(colour)))
    return colours


def _heights(line: Line, logarithm: bool) -> list[list[float]]:
    parts = (list(part) * (1 if line.x else 2) for part in (line.y, line.low, line.high))
    return [[max(value, FLOOR) for value in part] if logarithm else part for part in parts]


def comparison_figure(rows: Sequence[dict[str, Any]]) -> go.Figure:
    """Our mean and each of our seeds, beside the published mean."""
    models = [row["model"] for row in rows]
    names = [literal(row["model"] + f"; {row['figure']}" * (models.count(row["model"]) > 1)) for row in rows]
    seeds = [(value, name) for row, name in zip(rows, names, strict=True) for value in row["values"]]
    means = [(row["mean"], name) for row, name in zip(rows, names, strict=True)]
    published = [(row["published"], name) for row, name in zip(rows, names, strict=True)]
    marks = {
        "our seeds": (seeds, {"color": BLUE, "size": 14, "symbol": "line-ns-open"}),
        "our mean": (means, {"color": BLUE, "size": 10}),
        "published": (published, {"color": ORANGE, "size": 12, "symbol": "diamond-open", "line": {"width": 2}}),
    }
    traces = []
    for name, (pairs, marker) in marks.items():
        if known := [pair for pair in pairs if pair[0] is not None]:
            x, y = zip(*known, strict=True)
            traces.append(scatter("markers", name=name, x=x, y=y, marker=marker))
    values = [x for trace in traces for x in trace["x"]]
    xaxis = logarithmic(traces, "x") if values and max(values) > 30 * min(values) > 0 and max(values) > 1 else {}
    yaxis = {"categoryorder": "array", "categoryarray": names[::-1], "type": "category", "dtick": 1}
    columns = ("task", "model", "figure", "our mean", "published")
    width = max(len(row["values"]) for row in rows)
    table = Table(
        (*columns, *(f"our run {index + 1}" for index in range(width))),
        [(row["task"], row["model"], row["figure"], row["mean"], row["published"], *row["values"]) for row in rows],
    )
    return figure(traces, 130 + 30 * len(rows), table=table, margin={"t": 10}, xaxis=xaxis, yaxis=yaxis)
