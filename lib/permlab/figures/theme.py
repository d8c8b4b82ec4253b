"""The one look of every figure. Its colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.diagnosis.rounding import rounding_level
from permlab.figures.table import Table

BLUE, ORANGE, GREEN, PINK, YELLOW, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, FAINT = "#222831", "#E8EBEF"
GREY = "#8A919C"
"""The colour of reference lines, and of anything in the background."""
PALETTE = (BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, INK)
INVARIANT, DEPENDS_ON_ORDER = BLUE, ORANGE
NEUTRAL = ("#5D3A9B", GREEN, PINK, INK, YELLOW, GREY)
"""For runs and graphs, whose colours must not suggest either of those two meanings."""
SEQUENTIAL = "Viridis"
DIVERGING = [[0, BLUE], [0.5, "#F4F4F4"], [1, ORANGE]]
SHADES = [[0, "#F4F4F4"], [1, BLUE]]

FLOOR = 1e-14
"""Zero has no place on a logarithmic axis, so smaller values are drawn here."""
CONFIG = {"displaylogo": False, "showSendToCloud": False, "modeBarButtonsToRemove": ["select2d", "lasso2d"]}
"""Plotly's settings for showing a figure, as in `figure.show(config=CONFIG)`. They remove the upload button."""

_AXIS = {
    "gridcolor": FAINT,
    "zeroline": False,
    "linecolor": GREY,
    "automargin": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 6, "font": {"size": 14}},
}
STEP_AXIS = {"title": "step", "tickformat": ","}
"""Without the format, 5,000 steps would be written as 0.5e+4."""
TEMPLATE = {
    "layout": {
        "font": {"family": '"Source Sans", "Helvetica Neue", Arial, sans-serif', "size": 14, "color": INK},
        "colorway": PALETTE,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "title": {"x": 0, "xref": "paper", "font": {"size": 16}},
        "margin": {"l": 10, "r": 10, "t": 40, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
        "xaxis": _AXIS | {"exponentformat": "e"},
        "yaxis": _AXIS | {"exponentformat": "e"},
        "hovermode": "closest",
    }
}


def figure(
    traces: Iterable[dict[str, Any]], height: int = 340, *, table: Table | None = None, **layout: object
) -> go.Figure:
    """Make a plotly figure in permlab's theme.

    As everywhere in plotly, an underscore names a nested property: `line_width=2` means `line={"width": 2}`.

    Args:
        traces: The plotly traces, as dictionaries. Their values may be tensors.
        height: The figure's height in pixels.
        table: The numbers to write when the figure is saved as a table. Pass it if they differ from the coordinates
            that are drawn.
        **layout: Properties of plotly's layout, such as `title`.

    Returns:
        A plotly figure.

    >>> figure([{"type": "scatter", "y": [1, 4, 9]}], title="Squares").layout.title.text
    'Squares'
    """
    layout |= {"meta": {"table": list(table)}} if table else {}
    data = [{name: plain(value) for name, value in trace.items()} for trace in traces]
    return go.Figure(data, {"template": TEMPLATE, "height": height, **layout})


def panel_title(text: str, domain: Sequence[float], **properties: Any) -> dict[str, Any]:
    """An annotation above a panel. `domain` holds the panel's left and right edges, as shares of the width."""
    place = {"x": sum(domain) / 2, "y": 1, "xref": "paper", "yref": "paper", "xanchor": "center", "yanchor": "bottom"}
    return {"text": text, "showarrow": False, **place, **properties}


def plain(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else value


def literal(text: str) -> str:
    """Plotly reads some HTML in its labels, so a name that a user chose passes through this."""
    return escape(text, quote=False)


def span(*values: Tensor) -> tuple[float, float]:
    """A range that holds all values, and is wide enough that mere rounding looks like no change at all."""
    joined = torch.cat([part.detach().flatten() for part in values])
    return widened(float(joined.min()), float(joined.max()), 100 * rounding_level(joined))


def widened(low: float, high: float, width: float) -> tuple[float, float]:
    """A range with at least that width. One that lies between 0 and 1 may hold probabilities, and so stays there."""
    missing = max(0.0, width - (high - low)) / 2
    start, end = low - missing, high + missing
    if low < 0 or high > 1:
        return start, end
    return max(0.0, start - max(0.0, end - 1)), min(1.0, end + max(0.0, -start))


def share_ticks(largest: float) -> dict[str, Any]:
    """The ticks of an axis of shares: whole percentages from 0 to about `largest`, and none beyond 100%."""
    step = next((each for each in (1, 2, 5, 10) if 100 * largest <= 5 * each), 20)
    return {"tickvals": [percent / 100 for percent in range(0, 101, step)], "tickformat": ".0%"}


def colour_of_orbit(outputs: Tensor) -> str:
    """The colour for a model's outputs in several orders, by whether they differ by more than rounding."""
    return INVARIANT if float(outputs.max() - outputs.min()) <= rounding_level(outputs) else DEPENDS_ON_ORDER


def segments(starts: Tensor, ends: Tensor) -> dict[str, Tensor]:
    """Compute the coordinates of one trace that draws many separate line segments.

    Args:
        starts: `(count, 2)` or `(count, 3)`: the first point of each segment.
        ends: The last point of each segment, in the same shape.

    Returns:
        The tensors `x`, `y` and, in three dimensions, `z`, each of shape `(3 * count,)`. A NaN follows each segment,
        which makes plotly leave a gap.

    >>> import torch
    >>> segments(torch.tensor([[0.0, 0.0]]), torch.tensor([[1.0, 2.0]]))["y"]
    tensor([0., 2., nan])
    """
    points = torch.stack([starts, ends, torch.full_like(starts, torch.nan)], 1).flatten(0, 1)
    return coordinates(points)


def coordinates(points: Tensor) -> dict[str, Tensor]:
    """`(count, 2)` or `(count, 3)` points as a trace's x, y and z."""
    return dict(zip("xyz", points.float().T, strict=False))


def logarithmic(traces: Iterable[dict[str, Any]], axis: str = "y") -> dict[str, Any]:
    """A logarithmic axis whose labels are as dense as these traces leave room for."""
    values = [float(value) for trace in traces for value in trace[axis] if value > 0] or [1.0]
    decades = math.log10(max(values) / min(values))
    # On a short range plotly takes equal steps, which crowd at the upper end. So it must take few.
    ticks = {"nticks": 3} if decades < 0.7 else {"dtick": "D2" if decades < 2 else math.ceil(decades / 4)}
    return {"type": "log", "minorloglabels": "complete", **ticks}


def matrix_axes(size: int, title: str = "") -> dict[str, Any]:
    """The layout of a square heat map whose first row is at the top."""
    axis = {"title": title, "showgrid": False, "constrain": "domain", "dtick": 1 + size // 13, "fixedrange": True}
    return {"xaxis": axis, "yaxis": axis | {"autorange": "reversed", "scaleanchor": "x"}}


def bare_axes() -> dict[str, Any]:
    """The layout of a drawing: no axes, and one scale in both directions."""
    hidden = {"visible": False, "fixedrange": True}
    return {"xaxis": hidden, "yaxis": hidden | {"scaleanchor": "x"}}
