"""The figures of a run that `watch` has stored. They need only its numbers, and no model."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab.diagnosis.landscape import from_vertices
from permlab.diagnosis.sensitivity import Sensitivity
from permlab.figures.curves import step_curve
from permlab.figures.explorer import explorer_data, vertex_frame
from permlab.figures.orbit import orbit_figure
from permlab.figures.table import Table
from permlab.figures.theme import DEPENDS_ON_ORDER, FLOOR, NEUTRAL, STEP_AXIS, figure, literal, logarithmic
from permlab.figures.traces import heatmap
from permlab.runs.watched import RESERVED, Watched

_LEAST_CHANGE = -5
"""The layers' colours run from this power of ten up to 1."""
_LONGEST_NAME, _PIXELS_FOR_A_LAYER = 28, 17


def curve_names(runs: Mapping[str, Watched]) -> list[str]:
    """The figures that have a curve: the orbit variance, the metric if there were targets, and then the user's own."""
    rows = (row for run in runs.values() for row in run.history)
    found = dict.fromkeys(name for row in rows for name, value in row.items() if not math.isnan(value))
    return ["orbit_variance", *(["metric"] if "metric" in found else []), *(n for n in found if n not in RESERVED)]


def watched_curves(runs: Mapping[str, Watched], name: str, height: int = 300) -> go.Figure:
    """One of the `curve_names` for each run."""
    about = next(iter(runs.values())).about
    title, columns, group = literal(name[:1].upper() + name[1:]), {name: ("", "solid")}, about.get("group")
    if name == "orbit_variance":
        title = f"Orbit variance{f' under {literal(group)}' if group else ''}"
        title += "" if about.get("samples") == "all" else ", sampled"
    elif name == "metric":
        columns |= {"metric_permuted": (", shuffled", "dot"), "metric_rotated": (", rotated", "dash")}
        key = "solid: as given; dashed: rotated" if group else "solid: given order; dotted: shuffled"
        title = f"{literal(about.get('metric', 'metric').capitalize())}<br><sup>{key}</sup>"
    traces = []
    for (label, run), colour in zip(runs.items(), cycle(NEUTRAL), strict=False):
        for column, (suffix, dash) in columns.items():
            if rows := [row for row in run.history if not math.isnan(row.get(column, math.nan))]:
                values = [max(row[column], FLOOR) if name == "orbit_variance" else row[column] for row in rows]
                traces.append(step_curve(literal(label) + suffix, [row["step"] for row in rows], values, colour, dash))
    yaxis = logarithmic(traces) if all(min(trace["y"]) > 0 for trace in traces) else {}
    yaxis = {"range": [0, 1.02]} if name == "metric" and about.get("metric") == "accuracy" else yaxis
    return figure(traces, height, title=title, showlegend=False, xaxis=STEP_AXIS, yaxis=yaxis)


def watched_permutohedron(run: Watched) -> dict[str, Any] | None:
    """The `explorer_data` of every stored picture, or None if the run has no permutohedron."""
    if not (pictures := [each for each in run.pictures if each.outputs]):
        return None
    views = [from_vertices(run.positions, _outputs(run, each.outputs)) for each in pictures]
    frames = [vertex_frame(view, each.step) for view, each in zip(views, pictures, strict=True)]
    if all(each.slopes for each in pictures):
        frames = [frame | {"slopes": each.slopes} for frame, each in zip(frames, pictures, strict=True)]
    title = f"The last {len(run.positions)} elements in every order"
    return explorer_data(views[-1], None, [(title, frames)], run.about.get("output", "output"))


def watched_orbit(run: Watched, height: int = 300) -> go.Figure | None:
    """The newest histogram of one output over the orbit of one example."""
    if run.orbit is None:
        return None
    given, outputs = _outputs(run, [run.orbit.given]), _outputs(run, run.orbit.outputs)[:, None]
    worst, unknown = outputs[(outputs - given).abs().argmax()], torch.zeros(0)
    result = Sensitivity(given, unknown, outputs, run.orbit.exact, unknown, unknown, worst)
    label = f"{run.about.get('output', 'output')} at step {run.orbit.step:,}"
    return orbit_figure(result, label=label, height=height, over="pose" if "group" in run.about else "order")


def watched_layers(run: Watched, height: int = 300) -> go.Figure | None:
    """How much each layer's output changes, with a column for each picture. It is taller if there are many layers."""
    if not (pictures := [each for each in run.pictures if each.layers]):
        return None
    names = list(pictures[-1].layers)
    changes = torch.tensor([[each.layers.get(name, math.nan) for each in pictures] for name in names])
    powers = changes.log10().clamp(_LEAST_CHANGE + 0.5, 0).where(changes != 0, _LEAST_CHANGE)
    ticks = {"tickvals": [_LEAST_CHANGE, -4, -3, -2, -1, 0], "ticktext": ["none", "0.01%", "0.1%", "1%", "10%", "100%"]}
    cells = heatmap(powers, _LEAST_CHANGE, 0, [[0, "#F4F4F4"], [0.1, "#FBE3D0"], [1, DEPENDS_ON_ORDER]], 1)
    steps = [f"{each.step:,}" for each in pictures]
    cells |= {"x": steps, "customdata": changes, "colorbar": {"thickness": 12, **ticks}}
    cells["hovertemplate"] = "step %{x}: %{customdata:.3g}<extra></extra>"
    labels = [
        literal(name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :].lstrip(".")) for name in names
    ]
    yaxis = {"tickvals": list(range(len(names))), "ticktext": labels, "autorange": "reversed", "tickfont_size": 12}
    yaxis["showgrid"] = False
    xaxis = {"title": "step", "type": "category", "nticks": 5, "tickangle": 0, "showgrid": False}
    rows = [(name, each.step, change) for each in pictures for name, change in each.layers.items()]
    title = {"text": f"Each layer's change in another {'pose' if 'group' in run.about else 'order'}"}
    layout = {"title": title | {"xref": "container"}, "xaxis": xaxis, "yaxis": yaxis | {"title": "layer"}}
    height = max(height, 100 + _PIXELS_FOR_A_LAYER * len(names))
    return figure([cells], height, table=Table(("layer", "step", "relative change"), rows), **layout)


def _outputs(run: Watched, values: list[float]) -> Tensor:
    """In the model's own type, by which the figures tell a change from rounding.

    With 16 bits they would take most real changes for rounding, so all changes are drawn.
    """
    dtype = torch.promote_types(getattr(torch, run.precision), torch.float32)
    return torch.tensor(values, dtype=torch.float64).clamp(torch.finfo(dtype).min, torch.finfo(dtype).max).to(dtype)
