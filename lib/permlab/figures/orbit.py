"""A model's output over the orders of one input."""

from collections.abc import Mapping
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.diagnosis.sensitivity import Sensitivity
from permlab.figures.table import Table
from permlab.figures.theme import (
    DEPENDS_ON_ORDER,
    DIVERGING,
    GREY,
    INK,
    INVARIANT,
    figure,
    literal,
    matrix_axes,
    share_ticks,
    span,
)
from permlab.figures.traces import Trace, curve, heatmap, scatter

BINS = 61


def shuffles_figure(answers: Mapping[str, Tensor], truth: float, height: int = 300) -> go.Figure:
    """Each model's answer as one input is shuffled again and again. The first answer is for the given order."""
    traces = [
        curve(literal(name), None, values, color=colour) | {"marker_size": size}
        for (name, values), colour, size in zip(answers.items(), (DEPENDS_ON_ORDER, INVARIANT), (17, 10), strict=True)
    ]
    return answers_figure(traces, truth, "shuffle", 10, height, {"rangemode": "tozero"})


def answers_figure(traces: list[Trace], truth: float, change: str, shown: int, height: int, yaxis: Any) -> go.Figure:
    """Answers after each `change` of one input, against the true answer. At least `shown` changes fit the axis."""
    last = max(shown, *(len(trace["y"]) - 1 for trace in traces))
    true = scatter("lines", name="true answer", x=[-1, last + 1], y=[truth] * 2, line={"color": GREY, "dash": "dash"})
    xaxis = {"title": change, "range": [-0.4, last + 0.4]}
    rows = [(trace["name"], count, float(value), truth) for trace in traces for count, value in enumerate(trace["y"])]
    table, title = Table(("model", change, "answer", "true answer"), rows), f"The answers, {change} by {change}"
    return figure([true, *traces], height, table=table, title=title, xaxis=xaxis, yaxis=yaxis)


def orbit_figure(
    result: Sensitivity,
    *others: Sensitivity,
    label: str = "output",
    colour: str | None = None,
    height: int = 320,
    over: str = "order",
) -> go.Figure:
    """Draw a histogram of a model's output over the orders of one input.

    If the output has several entries, the first is drawn.

    Args:
        result: A result of `sensitivity`.
        *others: More results of `sensitivity`. They are not drawn, but the axis covers their outputs too, so that
            several figures can be compared.
        label: The label of the horizontal axis.
        colour: The colour of the bars. By default it is blue if no order changed the output, and otherwise orange.
        height: The figure's height in pixels.
        over: What the labels call one member of the orbit, such as `"pose"`.

    Returns:
        A plotly figure.

    >>> from permlab import sensitivity
    >>> result = sensitivity(lambda x: x[:, 0], [[3.0, 1.0, 2.0]])
    >>> orbit_figure(result).layout.title.text
    'Output over all 6 orders'
    """
    colour = colour or (INVARIANT if result.within_rounding else DEPENDS_ON_ORDER)
    low, high = span(*(part for r in (result, *others) for part in (r.outputs, r.given, r.worst_output)))
    width = (high - low) / (BINS - 1)
    bins = ((result.outputs[:, 0].double() - low) / width).round().long().clamp(0, BINS - 1)
    shares = bins.bincount(minlength=BINS) / len(bins)
    centres = torch.linspace(low, high, BINS, dtype=torch.float64)
    bars = {"type": "bar", "x": centres, "y": shares, "name": f"{over}s"}
    below = scatter("markers", y=[-0.07 * float(shares.max())], marker_size=13, marker_color=INK)
    given = below | {"name": f"given {over}", "x": result.given[:1], "marker_symbol": "triangle-up"}
    worst = below | {"name": "worst", "x": result.worst_output[:1], "marker_symbol": "x-thin-open"}
    count = f"all {len(bins):,} {over}s" if result.exact else f"{len(bins):,} sampled {over}s"
    xaxis = {"title": literal(label), "range": [low - 2 * width, high + 2 * width]}
    yaxis = {"title": f"share of {over}s", **share_ticks(float(shares.max()))}
    traces = [bars | {"marker_color": colour, "showlegend": False}, given, worst]
    table = Table((label, f"share of {over}s"), list(zip(centres.tolist(), shares.tolist(), strict=True)))
    return figure(traces, height, table=table, title=f"Output over {count}", bargap=0.05, xaxis=xaxis, yaxis=yaxis)


def swap_figure(result: Sensitivity, *others: Sensitivity) -> go.Figure:
    """Draw a heat map of the change in the output when two positions are swapped.

    Args:
        result: A result of `sensitivity`.
        *others: More results of `sensitivity`. They are not drawn, but the colour scale covers their changes too.

    Returns:
        A plotly figure.

    >>> from permlab import sensitivity
    >>> result = sensitivity(lambda x: x[:, 0], [[3.0, 1.0, 2.0]])
    >>> swap_figure(result).data[0].z.shape
    (3, 3)
    """
    low, high = span(result.given)
    largest = max((high - low) / 2, *(float(r.swap_effects.abs().max()) for r in (result, *others)))
    cells = heatmap(result.swap_effects, -largest, largest, DIVERGING, 1, x0=1, y0=1)
    cells["colorbar"] = {"title": "change", "thickness": 12, "exponentformat": "e"}
    cells["hovertemplate"] = "swap %{y} and %{x}: %{z:+.3g}<extra></extra>"
    return figure([cells], 360, title="The effect of each swap", **matrix_axes(len(result.swap_effects), "position"))
