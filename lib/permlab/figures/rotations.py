"""Still pictures of `orientations`: the points with their arrows, and the sphere of orientations as a flat map."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from permlab._core import PermlabError, one_of, whole_number
from permlab.diagnosis.responses import Orientations
from permlab.figures.atoms import bonds_of, elements_of
from permlab.figures.plots import beside
from permlab.figures.table import Table
from permlab.figures.theme import (
    BLUE,
    GREY,
    INK,
    SEQUENTIAL,
    bare_axes,
    coordinates,
    figure,
    literal,
    segments,
    widened,
)
from permlab.figures.traces import heatmap, links, scatter

LONGEST_ARROW = 0.7
"""The longest of the arrows as they should be, in radii of the cloud."""
ARROW_COLOUR = "#C2187A"
_NARROWEST_SCALE = 2e-5
"""As a share of the output. A model in float64 whose constants were made in float32 changes by 1e-7 of it."""


@dataclass(frozen=True)
class Shading:
    """Which number colours the sphere: one entry of an output of numbers, or else an output's error."""

    output: str
    entry: int | None
    label: str

    @classmethod
    def of(cls, view: Orientations, output: str | None = None, entry: int = 0) -> "Shading":
        """Without an `output`, it is the first one of numbers, or else the first of all."""
        output = output or [*view.names("numbers"), *view.outputs][0]
        response = view.outputs[output if output in view.outputs else one_of("output", output, view.outputs)]
        if response.kind != "numbers":
            return cls(output, None, f"largest error of {output}")
        entry = whole_number("entry", entry, 0, len(response.given) - 1)
        return cls(output, entry, output if len(response.given) == 1 else f"{output}, entry {entry + 1}")

    def values(self, view: Orientations) -> Tensor:
        """The number at each rotation."""
        response = view.outputs[self.output]
        return response.errors if self.entry is None else response.returned[:, self.entry]

    def is_flat(self, view: Orientations) -> bool:
        """Whether the number is the same at all rotations, up to rounding."""
        response = view.outputs[self.output]
        errors = self.values(view) - (0 if self.entry is None else response.given[self.entry])
        return bool((errors.abs() <= response.rounding).all())

    def spread(self, view: Orientations) -> str:
        """The range of the number over the grid, in words. That of an error starts at 0."""
        values = self.values(view)
        if not values.isfinite().all():
            return "not finite"
        size = float(values.max() - (0 if self.entry is None else values.min()))
        return "0, to rounding" if self.is_flat(view) else f"{size:.3g}"

    def limits(self, views: Sequence[Orientations]) -> tuple[float, float]:
        """The ends of one colour scale for all views. They lie so far apart that rounding changes no colour."""
        values = torch.cat([self.values(view) for view in views])
        values = values[values.isfinite()] if values.isfinite().any() else torch.zeros(1)
        responses = [view.outputs[self.output] for view in views]
        sizes = [float(each.given.nan_to_num(0, 0, 0).abs().max()) for each in responses]
        least_width = max(200 * max(each.rounding for each in responses), _NARROWEST_SCALE * max(sizes))
        least_width = least_width if values.any() else least_width or 1.0  # An output of 0 has no size to go by.
        if self.entry is None:
            return 0.0, max(float(values.max()), least_width)
        return widened(float(values.min()), float(values.max()), least_width)


def require_comparable(views: Sequence[Orientations]) -> None:
    """Models that share a picture need one grid, one example and outputs of the same names and shapes."""

    def layout(view: Orientations) -> object:
        return view.grid, view.points.tolist(), {name: (r.kind, r.given.shape) for name, r in view.outputs.items()}

    if not views:
        raise PermlabError("there is no model to draw; pass a dictionary with at least one")
    if any(layout(view) != layout(views[0]) for view in views[1:]):
        raise PermlabError("these results differ in their points, their grid or their outputs; draw each one alone")


def arrow_unit(views: Sequence[Orientations], name: str) -> float:
    """The length of the longest arrow as it should be. Where all are zero, it is that of the longest returned one."""
    responses = [view.outputs[name] for view in views]
    rounding = max(response.rounding for response in responses)
    for vectors in ([each.given for each in responses], [each.returned for each in responses]):
        longest = max(float(each.norm(dim=-1).nan_to_num(0, 0).max()) for each in vectors)
        if longest > rounding:
            return longest
    return math.inf  # Arrows that are mere rounding get no length.


def orientations_figure(
    views: Mapping[str, Orientations], output: str | None = None, entry: int = 0, height: int = 300
) -> go.Figure:
    """Draw each model's sphere of orientations as a flat map, on one colour scale. An invariant model has one colour.

    Args:
        views: A dictionary from a title to a result of `orientations`.
        output: The name of the output that gives the colour. One of numbers is shown as it is, and any other by its
            error. By default it is the first output of numbers.
        entry: Which number of that output, counted from 0.
        height: The figure's height in pixels.

    Returns:
        A plotly figure with one cell for each rotation.

    >>> from permlab import orientations
    >>> view = orientations(lambda x: x[..., 2].amax(1), torch.randn(1, 5, 3), step=90)
    >>> orientations_figure({"height": view}).data[0].z.shape
    (3, 4)
    """
    require_comparable(list(views.values()))
    first = next(iter(views.values()))
    shading, grid = Shading.of(first, output, entry), first.grid
    low, high = shading.limits(list(views.values()))
    bar = {"title": {"text": literal(shading.label), "side": "right"}, "thickness": 14}
    maps = []
    for place, (title, view) in enumerate(views.items()):
        values = shading.values(view).view(len(grid.tilts), -1)
        cells = heatmap(values, low, high, SEQUENTIAL, 0, x=grid.turns, y=grid.tilts, colorbar=bar, showscale=not place)
        axes: dict[str, Any] = {
            "xaxis": {"title": "turn in degrees", "dtick": 90},
            "yaxis": {"title": "tilt", "dtick": 90},
        }
        axes["yaxis"]["visible"] = not place
        maps.append(figure([cells], height, title=literal(title), **axes))
    return beside(*maps).update_layout(meta={"table": list(orientations_table(views, shading))})


def orientations_table(views: Mapping[str, Orientations], shading: Shading) -> Table:
    rows = [
        (title, turn, tilt, view.grid.roll, value)
        for title, view in views.items()
        for (turn, tilt), value in zip(view.grid.angles, shading.values(view).tolist(), strict=True)
    ]
    return Table(("model", "turn", "tilt", "roll", shading.label), rows)


def turned_figure(
    views: Mapping[str, Orientations], turn: int = 0, tilt: int = 0, atoms: Tensor | None = None, height: int = 400
) -> go.Figure:
    """Draw the points at one rotation, with each model's first output of vectors beside the vectors as they should be.

    Args:
        views: A dictionary from a title to a result of `orientations`.
        turn: An angle of the grid, in degrees.
        tilt: The other angle.
        atoms: For a molecule in ångström, the `(n,)` atomic numbers.
        height: The figure's height in pixels.

    Returns:
        A plotly figure with a panel for each model. Its title gives the model's first number.

    >>> from permlab import orientations
    >>> view = orientations(lambda x: x[..., 2].amax(1), torch.eye(3)[None], step=90)
    >>> turned_figure({"height": view}, turn=90).layout.annotations[0].text
    'height: 1'
    """
    require_comparable(listed := list(views.values()))
    first = listed[0]
    index, screen, centre = first.grid.index(turn, tilt), first.grid.screen, first.points.mean(0)
    matrix, radius = screen @ first.grid.rotations[index].matrix, float((first.points - centre).norm(dim=1).max()) or 1
    points = (first.points - centre) @ matrix.T
    cloud = _cloud(points, first.points, atoms)
    frame = bare_axes()
    for axis in frame.values():
        axis["range"] = [-1.3 * radius, 1.3 * radius]
    panels = []
    for title, view in views.items():
        traces = list(cloud)
        for name in view.names("vectors")[:1]:
            response, scale = view.outputs[name], LONGEST_ARROW * radius / arrow_unit(listed, name)
            assert response.anchors is not None
            starts = ((response.anchors - centre) @ matrix.T)[:, :2]
            for label, vectors, colour, width in (
                ("as they should be", response.expected, "#B9BFC8", 7),
                (literal(name), response.returned, ARROW_COLOUR, 2.5),
            ):
                traces.append(_arrows(label, starts, starts + scale * vectors[index] @ screen[:2].T, colour, width))
        number = "".join(f": {view.outputs[name].returned[index, 0]:.4g}" for name in view.names("numbers")[:1])
        panels.append(figure(traces, height, title=literal(title) + number, **frame))
    return beside(*panels)


def _cloud(seen: Tensor, points: Tensor, atoms: Tensor | None) -> list[dict[str, object]]:
    """The traces of points whose coordinates `seen` are to the right, upward and toward the viewer."""
    order = seen[:, 2].argsort()
    dots = scatter("markers", hoverinfo="skip", **coordinates(seen[order, :2]))
    if atoms is None:
        return [dots | {"marker": {"color": BLUE, "size": 7}}]
    elements = elements_of(atoms[order])
    marker = {"color": [each.colour for each in elements], "size": [10 + 22 * each.radius for each in elements]}
    bonds = links(*seen[bonds_of(points, atoms).T, :2], color=GREY, width=4)
    return [bonds, dots | {"marker": marker | {"line": {"color": INK, "width": 1}, "opacity": 1}}]


def _arrows(name: str, starts: Tensor, ends: Tensor, colour: str, width: float) -> dict[str, object]:
    heads = {"symbol": "arrow", "angleref": "previous", "color": colour, "opacity": 1, "line": {"width": 0}}
    heads["size"] = [0, 7 + 1.5 * width, 0] * len(starts)
    line = {"color": colour, "width": width}
    return scatter("lines+markers", name=name, line=line, marker=heads, hoverinfo="skip", **segments(starts, ends))
