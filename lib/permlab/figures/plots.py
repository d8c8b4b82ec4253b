"""Plain charts of a few named series, for the lessons. Each asks for the labels of its axes."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import plotly.graph_objects as go
import torch

from permlab.figures import theme
from permlab.figures.theme import bare_axes, figure, literal, logarithmic, matrix_axes, panel_title, span
from permlab.figures.traces import curve, heatmap, links, numbered, scatter

_HEIGHT = 330
# Series differ in shape as well as in colour, so that one which lies on another can still be seen.
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_SYMBOLS = ("circle", "diamond", "square", "cross", "triangle-up")
_BINS = 45


def lines(at: Any, series: Mapping[str, Any], x: str, y: str, title: str = "", log: str = "") -> go.Figure:
    """One curve for each series, over the places `at`. `log` names the logarithmic axes, as in `"xy"`."""
    traces = [
        curve(literal(name), _listed(at), _listed(values), "lines" if len(at) > 15 else "lines+markers", dash=dash)
        for (name, values), dash in zip(series.items(), cycle(_DASHES), strict=False)
    ]
    return _chart(traces, x, y, title, log)


def dots(series: Mapping[str, Any], x: str, y: str, title: str = "", same_scale: bool = False) -> go.Figure:
    """A cloud for each series of `(count, 2)` points."""
    traces: list[dict[str, Any]] = []
    for (name, points), symbol in zip(series.items(), cycle(_SYMBOLS), strict=False):
        across, up = zip(*_listed(points), strict=True)
        marker = {"symbol": symbol, "size": 13 if len(across) < 70 else 5}
        traces.append(scatter("markers", name=literal(name), x=across, y=up, marker=marker))
    drawn = _chart(traces, x, y, title)
    return drawn.update_yaxes(scaleanchor="x") if same_scale else drawn


def bars(names: Sequence[Any], series: Mapping[str, Any], x: str, y: str, title: str = "") -> go.Figure:
    """A group of bars for each of `names`, with one bar from each series."""
    traces = [
        {"type": "bar", "name": literal(name), "x": [literal(str(each)) for each in names], "y": _listed(values)}
        | ({"texttemplate": "%{y:.3~r}", "textposition": "outside", "cliponaxis": False} if len(names) < 13 else {})
        for name, values in series.items()
    ]
    return _chart(traces, x, y, title).update_xaxes(type="category")


def histogram(series: Mapping[str, Any], x: str, y: str, title: str = "") -> go.Figure:
    """The share of each series that falls in each bin. All have the same bins."""
    samples = {name: torch.as_tensor(values).detach().flatten() for name, values in series.items()}
    low, high = span(*samples.values())
    edges = torch.linspace(low, high, _BINS + 1)
    traces = [
        {"type": "bar", "name": literal(name), "x": (edges[1:] + edges[:-1]) / 2, "opacity": 0.75}
        | {"y": values.double().histc(_BINS, low, high) / len(values)}
        for name, values in samples.items()
    ]
    return _chart(traces, x, y, title).update_layout(barmode="overlay", bargap=0.05, yaxis_tickformat=".0%")


def heat(matrix: Any, x: str, y: str, title: str = "", largest: float | None = None) -> go.Figure:
    """A matrix, with rows and columns counted from 0. Its entries are written in, if it is small."""
    values = torch.as_tensor(matrix).detach().double()
    top, signed = largest or float(values.abs().max()) or 1.0, bool(values.min() < -1e-9)
    trace = heatmap(values, -top * signed, top, theme.DIVERGING if signed else theme.SHADES, 1, showscale=False)
    trace |= {"texttemplate": "%{z:.2~f}"} if max(values.shape) <= 7 else {}
    axes = matrix_axes(max(values.shape))
    return figure([trace], 300, title=literal(title), **axes).update_layout(xaxis_title=x, yaxis_title=y)


def network(adjacency: Any, places: Any, labels: Sequence[Any], title: str = "", classes: Any = None) -> go.Figure:
    """A graph with a label in each node, at `(n, 2)` places. Nodes of one class, a whole number, share a colour."""
    points = torch.as_tensor(places).float()
    edges = links(*points[torch.as_tensor(adjacency).triu().nonzero().T])
    colours = (
        theme.BLUE if classes is None else [theme.PALETTE[index % len(theme.PALETTE)] for index in _listed(classes)]
    )
    nodes = numbered(points) | {"text": [literal(str(label)) for label in _listed(labels)], "cliponaxis": False}
    nodes |= {"marker": {"size": 28, "color": colours}, "textfont": {"size": 13, "color": "white"}}
    return figure([edges, nodes], 300, title=literal(title), showlegend=False, **bare_axes())


def beside(*figures: go.Figure) -> go.Figure:
    """Flat figures from left to right, as one. Series of the same name share a colour and a line of the legend."""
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
