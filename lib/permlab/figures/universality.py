"""The map of universal keys."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from permlab.experiments.universal_keys import always_universal_from, never_universal_up_to
from permlab.figures.theme import BLUE, GREY, INK, ORANGE, figure

_KINDS = {
    True: ("universal, proven", BLUE, "square"),
    False: ("a collision, proven", ORANGE, "x"),
    None: ("undecided", GREY, "circle-open"),
}


def universality_figure(cells: Sequence[Mapping[str, Any]], d: int, chosen: int | None = None) -> go.Figure:
    """The verdicts of `universality_map`, between the published bounds. A cell's `customdata` is its index."""
    sizes, counts = (sorted({cell[name] for cell in cells}) for name in ("n", "columns"))
    bounds = {
        "published: always universal above": ([always_universal_from(n, d) - 0.5 for n in sizes], BLUE),
        "published: never universal below": ([never_universal_up_to(n, d) + 0.46 for n in sizes], ORANGE),
    }
    traces: list[dict[str, Any]] = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": name,
            "hoverinfo": "skip",
            "line": {"color": colour, "shape": "hv", "width": 3},
        }
        | {"x": [n - 0.5 for n in sizes] + [sizes[-1] + 0.5], "y": [*heights, heights[-1]]}
        for name, (heights, colour) in bounds.items()
    ]
    for verdict, (name, colour, symbol) in _KINDS.items():
        if indices := [index for index, cell in enumerate(cells) if cell["universal"] is verdict]:
            outline = {"color": INK, "width": [4 if index == chosen else 0 for index in indices]}
            traces.append(
                {"type": "scatter", "mode": "markers", "name": name, "customdata": indices}
                | {"x": [cells[i]["n"] for i in indices], "y": [cells[i]["columns"] for i in indices]}
                | {"marker": {"size": 26, "color": colour, "symbol": symbol, "line": outline}}
                | {"hovertemplate": f"n = %{{x}}, D = %{{y}}: {name}<extra></extra>"}
            )
    axis = {"dtick": 1, "showgrid": False, "fixedrange": True}
    yaxis = axis | {"title": "columns D", "range": [counts[0] - 0.6, counts[-1] + 0.6]}
    return figure(
        traces, 540, title=f"One key for each D, in {d} dimensions", xaxis=axis | {"title": "points n"}, yaxis=yaxis
    )
