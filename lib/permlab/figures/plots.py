"""Plain charts of a few named series, for the lessons. Each asks for the labels of its axes."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.figures import theme
from permlab.figures.theme import bare_axes, figure, literal, logarithmic, matrix_axes, panel_title, share_ticks, span
from permlab.figures.traces import curve, heatmap, links, numbered, scatter

_HEIGHT = 330
# Series differ in shape as well as in colour, so that one which lies on another can still be seen.
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_SYMBOLS = ("circle", "diamond", "square", "cross", "triangle-up")
_BINS = 45
_MOST_MARKED_POINTS, _MOST_LARGE_DOTS, _MOST_LABELLED_BARS, _MOST_LABELLED_ROWS = 15, 69, 12, 7
"""With more than these, markers and labels would overlap, so they are left out or drawn smaller."""

Vector = Tensor | np.ndarray | Sequence[float]
Matrix = Tensor | np.ndarray | Sequence[Sequence[float]]


def lines(at: Vector, series: Mapping[str, Vector], x: str, y: str, title: str = "", log: str = "") -> go.Figure:
    """Draw a line chart, with one curve for each series.

    Args:
        at: `(count,)`: the horizontal positions, which all curves share.
        series: A dictionary from a curve's name to its `(count,)` values.
        x: The label of the horizontal axis.
        y: The label of the vertical axis.
        title: The figure's title.
        log: The axes that are logarithmic: `"x"`, `"y"`, `"xy"`, or `""` for none.

    Returns:
        A plotly figure.

    >>> lines([1, 2, 3], {"n!": [1, 2, 6]}, "n", "orders").data[0].y
    (1, 2, 6)
    """
    mode = "lines" if len(at) > _MOST_MARKED_POINTS else "lines+markers"
    traces = [
        curve(literal(name), _listed(at), _listed(values), mode, dash=dash)
        for (name, values), dash in zip(series.items(), cycle(_DASHES), strict=False)
    ]
    return _chart(traces, x, y, title, log)


def dots(series: Mapping[str, Matrix], x: str, y: str, title: str = "", same_scale: bool = False) -> go.Figure:
    """Draw a scatter plot, with one colour and symbol for each series.

    Args:
        series: A dictionary from a name to `(count, 2)` points.
        x: The label of the horizontal axis.
        y: The label of the vertical axis.
        title: The figure's title.
        same_scale: Whether one unit has the same length on both axes.

    Returns:
        A plotly figure.

    >>> dots({"X": [[0, 1], [2, 3]]}, "feature 0", "feature 1").data[0].x
    (0, 2)
    """
    traces: list[dict[str, Any]] = []
    for (name, points), symbol in zip(series.items(), cycle(_SYMBOLS), strict=False):
        across, up = zip(*_listed(points), strict=True)
        marker = {"symbol": symbol, "size": 13 if len(across) <= _MOST_LARGE_DOTS else 5}
        traces.append(scatter("markers", name=literal(name), x=across, y=up, marker=marker))
    drawn = _chart(traces, x, y, title)
    return drawn.update_yaxes(scaleanchor="x") if same_scale else drawn


def bars(names: Sequence[object], series: Mapping[str, Vector], x: str, y: str, title: str = "") -> go.Figure:
    """Draw a bar chart. Each category has a group of bars, with one bar from each series.

    Args:
        names: The name of each category.
        series: A dictionary from a name to one value for each category.
        x: The label of the horizontal axis.
        y: The label of the vertical axis.
        title: The figure's title.

    Returns:
        A plotly figure.

    >>> bars(["given", "shuffled"], {"MLP": [0.9, 0.4]}, "order", "accuracy").data[0].y
    (0.9, 0.4)
    """
    labels = {"texttemplate": "%{y:.3~r}", "textposition": "outside", "cliponaxis": False}
    traces = [
        {"type": "bar", "name": literal(name), "x": [literal(str(each)) for each in names], "y": _listed(values)}
        | (labels if len(names) <= _MOST_LABELLED_BARS else {})
        for name, values in series.items()
    ]
    return _chart(traces, x, y, title).update_xaxes(type="category")


def histogram(series: Mapping[str, Vector], x: str, y: str, title: str = "") -> go.Figure:
    """Draw the fraction of each series that falls in each bin. All series have the same bins.

    Args:
        series: A dictionary from a name to `(count,)` values. The counts may differ.
        x: The label of the horizontal axis.
        y: The label of the vertical axis.
        title: The figure's title.

    Returns:
        A plotly figure.

    >>> float(histogram({"MLP": [1.0, 1.0, 2.0, 3.0]}, "output", "share").data[0].y[0])
    0.5
    """
    samples = {name: torch.as_tensor(values).detach().flatten() for name, values in series.items()}
    low, high = span(*samples.values())
    edges = torch.linspace(low, high, _BINS + 1)
    traces: list[dict[str, Any]] = [
        {"type": "bar", "name": literal(name), "x": (edges[1:] + edges[:-1]) / 2, "opacity": 0.75}
        | {"y": values.double().histc(_BINS, low, high) / len(values)}
        for name, values in samples.items()
    ]
    ticks = share_ticks(max(float(trace["y"].max()) for trace in traces))
    return _chart(traces, x, y, title).update_layout(barmode="overlay", bargap=0.05, yaxis=ticks)


def heat(matrix: Matrix, x: str, y: str, title: str = "", largest: float | None = None) -> go.Figure:
    """Draw a matrix as a heat map, with rows and columns counted from 0. A small matrix also shows its numbers.

    Args:
        matrix: The `(rows, columns)` values.
        x: The label of the horizontal axis.
        y: The label of the vertical axis.
        title: The figure's title.
        largest: The value that gets the strongest colour. The default is the largest absolute value.

    Returns:
        A plotly figure.

    >>> heat([[1, 0], [0, 1]], "column", "row").data[0].type
    'heatmap'
    """
    values = torch.as_tensor(matrix).detach().double()
    top, signed = largest or float(values.abs().max()) or 1.0, bool(values.min() < -1e-9)
    trace = heatmap(values, -top * signed, top, theme.DIVERGING if signed else theme.SHADES, 1, showscale=False)
    trace |= {"texttemplate": "%{z:.2~f}"} if max(values.shape) <= _MOST_LABELLED_ROWS else {}
    axes = matrix_axes(max(values.shape))
    return figure([trace], 300, title=literal(title), **axes).update_layout(xaxis_title=x, yaxis_title=y)


def network(
    adjacency: Matrix, places: Matrix, labels: Sequence[object], title: str = "", classes: Vector | None = None
) -> go.Figure:
    """Draw an undirected graph, with a label in each node.

    Args:
        adjacency: The `(n, n)` adjacency matrix.
        places: `(n, 2)`: the position of each node in the picture.
        labels: The text of each node.
        title: The figure's title.
        classes: `(n,)`: a whole number for each node. Nodes with the same number get the same colour.

    Returns:
        A plotly figure.

    >>> network([[0, 1], [1, 0]], [[0, 0], [1, 0]], ["a", "b"]).data[1].text
    ('a', 'b')
    """
    points = torch.as_tensor(places).float()
    edges = links(*points[torch.as_tensor(adjacency).triu().nonzero().T])
    colours = (
        theme.BLUE if classes is None else [theme.PALETTE[index % len(theme.PALETTE)] for index in _listed(classes)]
    )
    nodes = numbered(points) | {"text": [literal(str(label)) for label in _listed(labels)], "cliponaxis": False}
    nodes |= {"marker": {"size": 28, "color": colours}, "textfont": {"size": 13, "color": "white"}}
    return figure([edges, nodes], 300, title=literal(title), showlegend=False, **bare_axes())


def beside(*figures: go.Figure) -> go.Figure:
    """Join figures from left to right. Series with the same name share a colour and an entry in the legend.

    Args:
        *figures: Two-dimensional figures from this package.

    Returns:
        One plotly figure, with a panel for each of the given ones.

    >>> left = lines([1, 2], {"MLP": [3, 4]}, "step", "loss")
    >>> len(beside(left, heat([[1, 0], [0, 1]], "column", "row")).data)
    2
    """
    joined = go.Figure(layout={"template": theme.TEMPLATE, "height": max(part.layout.height for part in figures)})
    width, gap = 1 / len(figures), 0.11
    colours: dict[str, str] = {}
    for index, part in enumerate(figures):
        suffix = str(index + 1) if index else ""
        left = index * width * (1 + gap)
        domain = [left, min(1.0, left + width * (1 + gap) - gap)]
        x, y = part.layout.xaxis.to_plotly_json(), part.layout.yaxis.to_plotly_json()
        y |= {"scaleanchor": f"x{suffix}"} if "scaleanchor" in y else {}
        joined.layout[f"xaxis{suffix}"] = x | {"domain": domain, "anchor": f"y{suffix}"}
        joined.layout[f"yaxis{suffix}"] = y | {"anchor": f"x{suffix}"}
        joined.update_layout({name: part.layout[name] for name in ("barmode", "bargap") if part.layout[name]})
        joined.add_annotation(panel_title(part.layout.title.text or "", domain, y=1.04, font_size=16))
        for trace in part.data:
            joined.add_trace(trace)
            copy, listed = joined.data[-1], bool(part.layout.showlegend is not False and trace.name)
            copy.update(xaxis=f"x{suffix}", yaxis=f"y{suffix}", showlegend=listed and trace.name not in colours)
            if listed:
                colour = colours.setdefault(trace.name, theme.PALETTE[len(colours) % len(theme.PALETTE)])
                copy.marker.color = colour if copy.marker.color is None else copy.marker.color
            elif trace.type != "heatmap" and trace.marker.color is None:
                copy.marker.color = theme.PALETTE[0]
    return joined.update_layout(margin_t=50)


def _listed(values: Any) -> list[Any]:
    return values.tolist() if hasattr(values, "tolist") else [_listed(v) if hasattr(v, "tolist") else v for v in values]


def _chart(traces: list[dict[str, Any]], x: str, y: str, title: str, log: str = "") -> go.Figure:
    axes: dict[str, Any] = {
        f"{axis}axis": {"title": literal(label)} | (logarithmic(traces, axis) if axis in log else {})
        for axis, label in (("x", x), ("y", y))
    }
    return figure(traces, _HEIGHT, title=literal(title), showlegend=len(traces) > 1, **axes)
