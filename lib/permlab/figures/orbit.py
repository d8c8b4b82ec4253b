"""A model's output over the orders of one input."""

from collections.abc import Mapping
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.diagnosis.sensitivity import Sensitivity
from permlab.figures.theme import BLUE, DIVERGING, GREY, INK, PALETTE, figure, literal, matrix_axes, span
from permlab.figures.traces import Trace, curve, heatmap, scatter

BINS = 61


def shuffles_figure(answers: Mapping[str, Tensor], truth: float, height: int = 300) -> go.Figure:
    """Each model's answer as one input is shuffled again and again. The first answer is for the given order."""
    traces = [
        curve(literal(name), None, values, color=colour) | {"marker_size": size}
        for (name, values), colour, size in zip(answers.items(), PALETTE[1::-1], (17, 10), strict=True)
    ]
    return answers_figure(traces, truth, "shuffle", 10, height, {"rangemode": "tozero"})


def answers_figure(traces: list[Trace], truth: float, change: str, shown: int, height: int, yaxis: Any) -> go.Figure:
    """Answers after each `change` of one input, against the true answer. At least `shown` changes fit the axis."""
    last = max(shown, *(len(trace["y"]) - 1 for trace in traces))
    true = scatter("lines", name="true answer", x=[-1, last + 1], y=[truth] * 2, line={"color": GREY, "dash": "dash"})
    xaxis = {"title": change, "range": [-0.4, last + 0.4]}
    return figure([true, *traces], height, title=f"The answers, {change} by {change}", xaxis=xaxis, yaxis=yaxis)


def orbit_figure(result: Sensitivity, *others: Sensitivity, label: str = "output", colour: str = BLUE) -> go.Figure:
    """A histogram of the first output over the orbit, on an axis that also holds the `others`."""
    low, high = span(*(part for r in (result, *others) for part in (r.outputs, r.given, r.worst_output)))
    width = (high - low) / (BINS - 1)
    bins = ((result.outputs[:, 0].double() - low) / width).round().long().clamp(0, BINS - 1)
    shares = bins.bincount(minlength=BINS) / len(bins)
    bars = {"type": "bar", "x": torch.linspace(low, high, BINS, dtype=torch.float64), "y": shares, "name": "orders"}
    below = scatter("markers", y=[-0.07 * float(shares.max())], marker_size=13, marker_color=INK)
    given = below | {"name": "given order", "x": result.given[:1], "marker_symbol": "triangle-up"}
    worst = below | {"name": "worst", "x": result.worst_output[:1], "marker_symbol": "x-thin-open"}
    count = f"all {len(bins):,} orders" if result.exact else f"{len(bins):,} sampled orders"
    xaxis = {"title": literal(label), "range": [low - 2 * width, high + 2 * width]}
    yaxis = {"title": "share of orders", "tickformat": ".0%"}
    traces = [bars | {"marker_color": colour, "showlegend": False}, given, worst]
    return figure(traces, 320, title=f"Output over {count}", bargap=0.05, xaxis=xaxis, yaxis=yaxis)


def swap_figure(result: Sensitivity, *others: Sensitivity) -> go.Figure:
    """The change in output when two positions trade places, on a colour scale shared with the `others`."""
    low, high = span(result.given)
    largest = max((high - low) / 2, *(float(r.swap_effects.abs().max()) for r in (result, *others)))
    cells = heatmap(result.swap_effects, -largest, largest, DIVERGING, 1, x0=1, y0=1)
    cells["colorbar"] = {"title": "change", "thickness": 12, "exponentformat": "e"}
    cells["hovertemplate"] = "swap %{y} and %{x}: %{z:+.3g}<extra></extra>"
    return figure([cells], 360, title="The effect of each swap", **matrix_axes(len(result.swap_effects), "position"))
