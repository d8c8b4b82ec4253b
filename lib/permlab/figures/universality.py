"""The map of universal keys."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from permlab.experiments.universal_keys import always_universal_from
from permlab.figures.table import Table
from permlab.figures.theme import BLUE, GREY, INK, ORANGE, figure
from permlab.figures.traces import curve, scatter
from permlab.sorting.products import never_universal_up_to

_KINDS = {
    True: ("universal, proven", BLUE, "square"),
    False: ("a collision, proven", ORANGE, "x"),
    None: ("undecided", GREY, "circle-open"),
}


def universality_figure(cells: Sequence[Mapping[str, Any]], d: int, chosen: int | None = None) -> go.Figure:
    """Draw which keys are universal, by the number n of points and the number D of columns.

    A key is universal if different sets always get different embeddings. Two lines show proven bounds on D.

    Args:
        cells: One dictionary for each cell, with the entries `n`, `columns` and `universal`. The last is True, False,
            or None for undecided.
        d: The dimension of the points.
        chosen: The index of a cell to outline.

    Returns:
        A plotly figure. The `customdata` of each cell is its index in `cells`.

    >>> cells = [{"n": 2, "columns": 2, "universal": False}, {"n": 2, "columns": 3, "universal": True}]
    >>> universality_figure(cells, d=2).layout.title.text
    'One key for each D, in 2 dimensions'
    """
    sizes, counts = (sorted({cell[name] for cell in cells}) for name in ("n", "columns"))
    bounds = {
        "full spark works above": ([always_universal_from(n, d) - 0.5 for n in sizes], BLUE),
        "all keys collide below": ([never_universal_up_to(n, d) + 0.46 for n in sizes], ORANGE),
    }
    ends = [n - 0.5 for n in sizes] + [sizes[-1] + 0.5]
    traces = [
        curve(name, ends, [*heights, heights[-1]], "lines", color=colour, shape="hv", width=3) | {"hoverinfo": "skip"}
        for name, (heights, colour) in bounds.items()
    ]
    for verdict, (name, colour, symbol) in _KINDS.items():
        if indices := [index for index, cell in enumerate(cells) if cell["universal"] is verdict]:
            x, y = [cells[i]["n"] for i in indices], [cells[i]["columns"] for i in indices]
            outline = {"color": INK, "width": [4 if index == chosen else 0 for index in indices]}
            marker = {"size": 26 if len(sizes) < 8 else 20, "color": colour, "symbol": symbol, "line": outline}
            hover = {"hovertemplate": f"n = %{{x}}, D = %{{y}}: {name}<extra></extra>"}
            traces.append(scatter("markers", name=name, x=x, y=y, marker=marker, customdata=indices) | hover)
    axis = {"dtick": 1, "showgrid": False, "fixedrange": True}
    xaxis = axis | {"title": "points n"}
    yaxis = axis | {"title": "columns D", "range": [counts[0] - 0.6, counts[-1] + 0.6]}
    rows = [(cell["n"], cell["columns"], _KINDS[cell["universal"]][0]) for cell in cells]
    table = Table(("points n", "columns D", "verdict"), rows)
    return figure(traces, 540, table=table, title=f"One key for each D, in {d} dimensions", xaxis=xaxis, yaxis=yaxis)
