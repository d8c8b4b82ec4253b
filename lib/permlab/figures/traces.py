"""The kinds of trace that several figures draw. Each is a dictionary of plotly's properties, so `|` adds more."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from permlab.figures.theme import BLUE, GREY, coordinates, segments

Trace = dict[str, Any]


def scatter(mode: str, **properties: Any) -> Trace:
    """A trace of points. `mode` says whether they are drawn as `lines`, `markers`, `text` or several of these."""
    return {"type": "scatter", "mode": mode, **properties}


def curve(name: str, x: Any, y: Any, mode: str = "lines+markers", **line: Any) -> Trace:
    """A named series, drawn with a thick line."""
    return scatter(mode, name=name, x=x, y=y, line={"width": 2.5, **line})


def band(name: str, x: list[float], low: list[float], high: list[float], colour: str) -> Trace:
    """A pale area around the series `name`, from its least value over the seeds to its greatest."""
    outline = scatter("none", name=f"{name}, range over seeds", x=x + x[::-1], y=low + high[::-1])
    outline["meta"] = [f"{name}, {edge} over seeds" for edge in ("least", "greatest")]  # the names in a saved table
    return outline | {"fill": "toself", "fillcolor": colour, "opacity": 0.15, "showlegend": False, "hoverinfo": "skip"}


def links(starts: Tensor, ends: Tensor, **line: Any) -> Trace:
    """A separate line from each start to its end, such as the edges of a graph."""
    return scatter("lines", line={"color": GREY, **line}, hoverinfo="skip", **segments(starts, ends))


def heatmap(values: Tensor, low: float, high: float, colours: Any, gap: int, **properties: Any) -> Trace:
    """A matrix whose `colours` run from `low` to `high`, with `gap` pixels between its cells."""
    scale = {"zmin": low, "zmax": high, "colorscale": colours}
    return {"type": "heatmap", "z": values, "xgap": gap, "ygap": gap, **scale, **properties}


def labelled_bars(x: Any, y: Any, **properties: Any) -> Trace:
    """Bars with a label beyond the end of each."""
    return {"type": "bar", "x": x, "y": y, "textposition": "outside", "cliponaxis": False, **properties}


def discs_with_room(points: Tensor, first: int, gap: float, colours: Any, wanted: Sequence[int] = ()) -> Trace:
    """Discs that are numbered from `first`. A point within `gap` of a numbered one is a dot, which names itself when it
    is pointed at. The `wanted` points get their numbers before the others."""
    kept: list[int] = []
    for index in dict.fromkeys([*wanted, *range(len(points))]):
        if all((points[index] - points[other]).abs().max() >= gap for other in kept):
            kept.append(index)
    numbers = [str(first + index) for index in range(len(points))]
    texts = [number if index in kept else "" for index, number in enumerate(numbers)]
    marker = {"size": [24 if text else 6 for text in texts], "color": colours, "opacity": 1}
    style = {"marker": marker, "textfont": {"color": "white", "size": 12}, "cliponaxis": False, "showlegend": False}
    return scatter("markers+text", text=texts, hovertext=numbers, hoverinfo="text", **style, **coordinates(points))


def numbered(points: Tensor) -> Trace:
    """A trace of discs, each with its position in the input."""
    positions = [str(position + 1) for position in range(len(points))]
    style = {"marker": {"size": 21, "color": BLUE}, "textfont": {"color": "white", "size": 11}}
    return scatter("markers+text", text=positions, hoverinfo="skip", **style, **coordinates(points))
