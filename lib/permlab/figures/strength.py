"""A sweep over the strength of the Birkhoff penalty."""

import math
from fractions import Fraction
from typing import Any

import plotly.graph_objects as go

from permlab.experiments import StrengthSweep
from permlab.figures.table import Table, table_of
from permlab.figures.theme import BLUE, FLOOR, GREEN, GREY, INK, ORANGE, PINK, figure, logarithmic
from permlab.figures.traces import curve


def strength_figure(sweep: StrengthSweep, planned: list[float] | None = None) -> go.Figure:
    """The validation metric in each ordering against λ. `planned` reserves room for runs still to come."""
    metric = sweep.runs[0].task.metric
    curves = {
        "validation": ("given order", BLUE, "solid"),
        "validation_permuted": ("shuffled", ORANGE, "dot"),
        "validation_reversed": ("reversed", GREEN, "dash"),
    }
    yaxis = {"range": [0, 1.02]} if metric.higher_is_better else None
    drawn = _against_strength(sweep, planned, curves, f"Validation {metric.name}", yaxis)
    line = {"color": GREY, "dash": "dot", "width": 1.5}
    ends = list(drawn.layout.xaxis.range)
    drawn.add_scatter(x=ends, y=[sweep.threshold] * 2, mode="lines", line=line, name="limit of acceptable")
    columns, rows = table_of(drawn)
    drawn.layout.meta = {"table": [columns, [*rows, ("limit of acceptable", None, sweep.threshold)]]}
    return drawn if metric.higher_is_better else _with_room_for_the_label(drawn)


def strength_sensitivity_figure(sweep: StrengthSweep, planned: list[float] | None = None) -> go.Figure:
    """The sampled orbit variance, and the positional encoding's variance if there is one, against λ."""
    curves = {"orbit_variance": ("orbit variance, sampled", BLUE, "solid")}
    if "encoding_variance" in sweep.runs[0].history[-1]:
        curves["encoding_variance"] = ("positional encoding variance", PINK, "dash")
    return _with_room_for_the_label(_against_strength(sweep, planned, curves, "Sensitivity to order", None))


def _against_strength(
    sweep: StrengthSweep,
    planned: list[float] | None,
    curves: dict[str, tuple[str, str, str]],
    title: str,
    yaxis: dict[str, Any] | None,
) -> go.Figure:
    # Strengths are evenly spaced, since a logarithmic axis has no place for 0.
    strengths = sorted({*sweep.strengths, *(planned or [])})
    places = [strengths.index(strength) for strength in sweep.strengths]
    traces = [
        curve(name, places, [max(value, FLOOR) for value in sweep.figures(column)], color=colour, dash=dash)
        for column, (name, colour, dash) in curves.items()
    ]
    xaxis = {"title": "strength λ", "range": [-0.4, len(strengths) - 0.6], "tickvals": list(range(len(strengths)))}
    xaxis["ticktext"] = [str(Fraction(value)) if (value * 1024).is_integer() else f"{value:g}" for value in strengths]
    at = strengths.index(sweep.chosen)
    rows = [
        (name, strength, value)
        for column, (name, _, _) in curves.items()
        for strength, value in zip(sweep.strengths, sweep.figures(column), strict=True)
    ]
    drawn = figure(
        traces,
        420,
        table=Table(("series", "strength λ", title), rows),
        title=title,
        xaxis=xaxis,
        yaxis=yaxis or logarithmic(traces),
    )
    band = {"type": "rect", "x0": at - 0.25, "x1": at + 0.25, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
    drawn.add_shape(band, fillcolor="#FBF0C8", line_width=0)
    label = "chosen" if len(strengths) == len(sweep.runs) else "chosen so far"
    return drawn.add_annotation(text=label, x=at, y=0, yref="paper", yanchor="bottom", showarrow=False, font_color=INK)


def _with_room_for_the_label(drawn: go.Figure) -> go.Figure:
    """Extend a logarithmic axis below the curves, since the chosen run often has the lowest point."""
    powers = [math.log10(value) for trace in drawn.data for value in trace.y if 0 < value < math.inf] or [0.0]
    span = max(max(powers) - min(powers), 0.1)
    return drawn.update_yaxes(range=[min(powers) - 0.17 * span, max(powers) + 0.06 * span])
