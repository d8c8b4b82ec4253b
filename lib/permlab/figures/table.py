"""The numbers behind a figure, as a tidy table: one row for each point, and a name for each column."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
from torch import Tensor


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


def edge_table(adjacency: Tensor) -> Table:
    """The edges of an undirected graph, with its nodes counted from 1."""
    edges = adjacency.triu().nonzero().tolist()
    return Table(("node", "other node", "weight"), [(i + 1, j + 1, float(adjacency[i, j])) for i, j in edges])


def table_of(figure: go.Figure) -> Table:
    """The table that a figure carries or, for a plain chart, its points under the titles of its axes.

    Where the vertical axis has no title, the figure's own title names the quantity. A figure whose coordinates only
    place things on the page, as those of a graph or a projection do, must carry its own table.
    """
    layout = figure.layout
    if layout.meta:
        return Table(*layout.meta["table"])
    x = layout.xaxis.title.text or "horizontal axis"
    y = layout.yaxis.title.text or (layout.title.text or "vertical axis").partition("<br>")[0]
    x, y = (f"{x} (column)", f"{y} (row)") if x == y else (x, y)
    bars = (trace.colorbar.title.text for trace in figure.data if trace.type == "heatmap")
    columns = ("series", x, y, next(bars, None) or "entry", "error above", "error below")
    rows = [row for trace in figure.data for row in _rows(figure, trace)]
    used = [place for place in range(len(columns)) if any(row[place] is not None for row in rows)]
    return Table([columns[place] for place in used], [[row[place] for place in used] for row in rows])


def _rows(figure: go.Figure, trace: Any) -> Iterator[tuple[Any, ...]]:
    x, y, z = (_listed(trace, field) for field in "xyz")
    if trace.type == "heatmap":
        x = x or [(trace.x0 or 0) + column for column in range(max(map(len, z), default=0))]
        y = y or [(trace.y0 or 0) + row for row in range(len(z))]
        points: Any = ((x[j], y[i], value, None, None) for i, row in enumerate(z) for j, value in enumerate(row))
    elif any(isinstance(value, float) and math.isnan(value) for value in x):
        return  # Separate lines only join points that other traces hold.
    else:
        above, below = (_listed(getattr(trace, "error_y", None), side) for side in ("array", "arrayminus"))
        points = zip_longest(x or range(len(y)), y, z, above, below or above)
    across, up = (_tick_names(figure, trace, axis) for axis in "xy")
    for index, (at_x, at_y, *rest) in enumerate(points):
        name = trace.name
        if trace.meta:  # The outline of a band runs out along its lower edge, and back along its upper one.
            name = trace.meta[index >= len(x) // 2]
        yield name, across.get(at_x, at_x), up.get(at_y, at_y), *rest


def _listed(holder: Any, field: str) -> list[Any]:
    """A field that holds one value for each point. It is empty if there is one value for all, or none."""
    value = getattr(holder, field, None)
    return np.asarray(value, dtype=object).tolist() if isinstance(value, tuple | np.ndarray) else []


def _tick_names(figure: go.Figure, trace: Any, axis: str) -> dict[Any, Any]:
    """Where an axis gives its own names to places, as that of a sweep does, the names are the data."""
    suffix = (getattr(trace, f"{axis}axis", None) or axis)[1:]
    ticks = getattr(figure.layout, f"{axis}axis{suffix}", None)
    return dict(zip(_listed(ticks, "tickvals"), _listed(ticks, "ticktext"), strict=False))
