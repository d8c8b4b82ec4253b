"""The permutohedron, coloured by a model's output: a hexagon for three positions, and a solid for four."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go
import torch
from scipy.interpolate import griddata
from torch import Tensor
from torch.nn.functional import normalize

from permlab.diagnosis.landscape import Landscape, Tangent
from permlab.figures.theme import INK, ORANGE, PINK, SEQUENTIAL, coordinates, figure, literal, panel_title, plain, span
from permlab.figures.traces import Trace, links, scatter
from permlab.symmetry import Batch

# A little to one side of the given order's vertex.
_CAMERA = {"eye": {"x": -1.65, "y": -1.75, "z": -1.0}, "projection": {"type": "orthographic"}}
_SCENE = {"aspectmode": "manual", "aspectratio": dict.fromkeys("xyz", 1.85), "camera": _CAMERA, "dragmode": "orbit"}
LIFT = 1.012  # lines are drawn just above the faces, which would otherwise hide half of each
UNLIT = {"ambient": 1, "diffuse": 0, "specular": 0, "fresnel": 0}  # shading would falsify the colours
_PIXELS = 160
_LONGEST_NAME = 5  # characters
_IN_SPACE = {"scatter": "scatter3d", "mesh3d": "mesh3d"}
"""The type that each trace has in three dimensions."""


@dataclass(frozen=True, eq=False)
class Panel:
    """One permutohedron in a `permutohedron_figure`, and what is drawn on it.

    Args:
        title: The text above the panel.
        view: A result of `landscape`, with the model's outputs.
        tangents: The directions to draw as arrows from the chosen vertex. On a hexagon, a steeper slope has a longer
            arrow. On a solid, which the reader turns, they show only the directions. Pointing at one gives its slope.
        point: A point to mark, in the polytope's coordinates. Its shape is `(2,)` for three positions, and `(3,)` for
            four.
        field: A vector field, as points and a vector at each point. Both have the shape `(count, 2)` or `(count, 3)`.

    >>> from permlab import landscape
    >>> view = landscape(lambda x: x[:, -1], [[1.0, 2.0, 3.0]])
    >>> Panel("last element", view).title
    'last element'
    """

    title: str
    """The text above the panel."""
    view: Landscape
    """A result of `landscape`, with the model's outputs."""
    tangents: Sequence[Tangent] = ()
    """Arrows from the chosen vertex."""
    point: Tensor | None = None
    """A place to mark, in the polytope's coordinates."""
    field: tuple[Tensor, Tensor] | None = None
    """Places, and a vector to draw at each."""


def permutohedron_figure(
    panels: Sequence[Panel], vertex: int | None = None, label: str = "output", height: int = 520, blended: bool = True
) -> go.Figure:
    """Draw permutohedra side by side, coloured by the models' outputs on one colour scale.

    Each vertex is one order of the input. Three positions give a hexagon, and four give a solid.

    Args:
        panels: One `Panel` for each model.
        vertex: The index of a vertex to draw larger. The panels' tangents start there.
        label: The title of the colour bar.
        height: The figure's height in pixels.
        blended: Whether the faces show the model's output on weighted averages of the orders. With False, their colours
            are interpolated from the vertices, so an invariant model has a single colour.

    Returns:
        A plotly figure. The `customdata` of each vertex is its index.

    >>> from permlab import landscape
    >>> view = landscape(lambda x: x[:, -1], [[1.0, 2.0, 3.0]])
    >>> permutohedron_figure([Panel("last element", view)]).layout.annotations[0].text
    'last element'
    """
    faces = [panel.view.on_surface if blended else panel.view.from_vertices for panel in panels]
    low, high = span(*faces, *(panel.view.at_vertices for panel in panels))
    longest = max((float(panel.field[1].norm(dim=1).max()) for panel in panels if panel.field), default=0.0)
    steepest = max([(high - low) / 50, *(abs(tangent.slope) for panel in panels for tangent in panel.tangents)])
    bar = {"title": {"text": literal(label), "side": "right"}, "thickness": 14, "len": 0.8}
    layout: dict[str, Any] = {"coloraxis": {"colorscale": SEQUENTIAL, "cmin": low, "cmax": high, "colorbar": bar}}
    traces, titles = [], []
    for index, panel in enumerate(panels):
        suffix, domain = str(index + 1) if index else "", [index / len(panels), (index + 1) / len(panels)]
        drawn = _traces(panel, faces[index], vertex, 0.32 / max(longest, (high - low) / 50), steepest)
        if panel.view.polytope.n == 3:
            traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in drawn]
            axis = {"visible": False, "fixedrange": True, "range": [-2.1, 2.1]}
            layout[f"xaxis{suffix}"] = axis | {"domain": domain}
            layout[f"yaxis{suffix}"] = axis | {"scaleanchor": f"x{suffix}"}
        else:
            traces += [trace | {"type": _IN_SPACE[trace["type"]], "scene": f"scene{suffix}"} for trace in drawn]
            layout[f"scene{suffix}"] = scene() | {"domain": {"x": domain}, "annotations": _seen_through(panel, vertex)}
        titles.append(panel_title(literal(panel.title), domain, font_size=16))
    return figure(traces, height, showlegend=False, annotations=titles, **layout)


def scene() -> dict[str, Any]:
    """The hidden axes and the camera for the solid of four positions."""
    return _SCENE | {f"{name}axis": {"visible": False, "range": [-2.7, 2.7], "showspikes": False} for name in "xyz"}


def vertex_names(view: Landscape) -> list[str]:
    """Each vertex's order, with letters for the elements that stand at the chosen positions in the given order."""
    return ["".join("abcd"[element] for element in order) for order in view.polytope.orders.tolist()]


def element_names(view: Landscape, example: Batch | None) -> list[str]:
    """The elements at the chosen positions: themselves if they are short numbers, and otherwise letters."""
    if example is not None and len(example.values) == 1 and example.x[0].numel() == example.n:
        numbers = example.x.flatten().cpu()[view.positions].tolist()
        names = [f"{number:.3g}" for number in numbers]
        if max(map(len, names)) <= _LONGEST_NAME and len(set(names)) == len(set(numbers)):
            return names
    return list("abcd"[: view.polytope.n])


def direction_name(swap: tuple[int, int] | None) -> str:
    """The name of a tangent's direction, with positions counted from 1."""
    return "centre" if swap is None else f"swap {swap[0] + 1}↔{swap[1] + 1}"


def _traces(panel: Panel, faces: Tensor, vertex: int | None, field_scale: float, steepest: float) -> list[Trace]:
    view, flat = panel.view, panel.view.polytope.n == 3
    corners, lift = view.polytope.vertices, 1.0 if flat else LIFT
    traces = [_painted_hexagon(view, faces) if flat else _painted_solid(view, faces)]
    traces.append(links(*(lift * corners[view.polytope.edges.T]), color=INK, width=2))
    if panel.field:
        places, vectors = panel.field
        traces.append(_arrows(1.02 * places, field_scale * vectors, color="white", width=2 if flat else 3))
    if vertex is not None:
        for tangent in reversed(panel.tangents):
            length = 0.3 + 0.7 * abs(tangent.slope) / steepest if flat else lift
            start, vector = lift * corners[vertex], length * _vector(tangent, corners[vertex])
            arrow = _arrows(start[None], vector[None], color=_colour(tangent), width=4 if flat else 8)
            name = direction_name(tangent.swap)
            traces.append(arrow | {"name": name, "hovertext": f"{name}: {tangent.slope:+.3g}", "hoverinfo": "text"})
    if panel.point is not None and flat:
        diamond = {"symbol": "diamond", "size": 17, "color": "white", "line": {"color": INK, "width": 2}}
        traces.append(scatter("markers", marker=diamond, hoverinfo="skip", **coordinates(lift * panel.point[None])))

    names, chosen = vertex_names(view), torch.arange(len(corners)) == (-1 if vertex is None else vertex)
    marker = {
        "color": plain(view.at_vertices),
        "coloraxis": "coloraxis",
        "size": plain(torch.where(chosen, 32, 20)),
        "opacity": 1,
        "line": {"color": INK, "width": 2},
    }
    hover = [f"order {name}<br>output {value:.5g}" for name, value in zip(names, view.at_vertices, strict=True)]
    labels = scatter("text", text=names, textposition="middle center", textfont_size=15, hoverinfo="skip")
    vertices = scatter("markers", name="vertices", marker=marker, hovertext=hover, hoverinfo="text")
    traces.append(labels | coordinates((1.28 if flat else 1.19) * corners))
    traces.append(vertices | coordinates(lift * corners) | {"customdata": list(range(len(corners)))})
    return traces


def _colour(tangent: Tangent) -> str:
    return PINK if tangent.swap is None else ORANGE


def _vector(tangent: Tangent, start: Tensor) -> Tensor:
    return 0.95 * normalize(tangent.target - start, dim=0)


def _seen_through(panel: Panel, vertex: int | None) -> list[dict[str, Any]]:
    """What lies inside the solid, as annotations, which its faces do not hide: two tangents, dotted, and the point."""
    polytope, marks = panel.view.polytope, []
    for tangent in panel.tangents if vertex is not None else ():
        start, end = polytope.vertices[vertex], int((polytope.vertices - tangent.target).norm(dim=1).argmin())
        if tangent.swap is None or not any(vertex in face and end in face for face in polytope.faces):
            dots = (start + share * _vector(tangent, start) for share in (0.4, 0.7, 1.0, 1.3))
            marks += [(dot, "●", 13, _colour(tangent)) for dot in dots]
    if panel.point is not None:
        marks += [(panel.point, "◆", 30, INK), (panel.point, "◆", 21, "white")]
    return [
        dict(zip("xyz", place.tolist(), strict=True), text=text, showarrow=False, font={"size": size, "color": colour})
        for place, text, size, colour in marks
    ]


def _arrows(starts: Tensor, vectors: Tensor, **line: Any) -> Trace:
    """Shafts with two barbs each. In space, the barbs lie flat against the solid."""
    tips = starts + vectors
    if starts.shape[1] == 2:
        across = vectors.flip(1) * torch.tensor([1, -1])
    else:
        across = torch.linalg.cross(vectors, starts + torch.tensor([0.0, 0.0, 1e-3]).to(starts))
        across = normalize(across, dim=1) * vectors.norm(dim=1, keepdim=True)
    barbs = [tips - 0.22 * vectors + side * across for side in (0.1, -0.1)]
    return links(torch.cat([starts, *barbs]), tips.repeat(3, 1), **line)


def _painted_solid(view: Landscape, faces: Tensor) -> Trace:
    return {
        "type": "mesh3d",
        **coordinates(view.surface.points),
        **dict(zip("ijk", view.surface.triangles.int().T, strict=True)),
        "intensity": faces,
        "coloraxis": "coloraxis",
        "lighting": UNLIT,
        "hoverinfo": "skip",
    }


def _painted_hexagon(view: Landscape, faces: Tensor) -> Trace:
    grid = np.linspace(-1.42, 1.42, _PIXELS, dtype=np.float32)
    pixels = griddata(plain(view.surface.points), plain(faces), tuple(np.meshgrid(grid, grid)))
    image = {"x": grid, "y": grid, "z": pixels.astype(np.float32), "coloraxis": "coloraxis"}
    return {"type": "heatmap", "hoverinfo": "skip", **image}
