"""What the interactive permutohedron draws, as plain lists and dictionaries for the browser."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from plotly.colors import get_colorscale
from torch import Tensor

from permlab._core import PermlabError
from permlab.birkhoff.decomposition import decompose
from permlab.birkhoff.polytope import distance_from_identity
from permlab.diagnosis.encoding import encoding_name, on_encoding
from permlab.diagnosis.landscape import Landscape, gradient_field, slopes_at, tangent_targets
from permlab.figures.permutohedron import direction_name, element_names
from permlab.figures.theme import SEQUENTIAL, span
from permlab.symmetry import Batch, Model
from permlab.symmetry.orders import permutation_matrix
from permlab.symmetry.permutohedron import Permutohedron

Frame = dict[str, Any]
"""One model at one step of its training."""
_SCRIPTS = ("shapes.js", "labels.js", "solid.js", "legends.js", "controls.js")


def source() -> tuple[str, str]:
    """The JavaScript, which defines the class `Explorer`, and its style sheet."""
    folder = Path(__file__).parent
    script = "\n".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    return script, (folder / "style.css").read_text(encoding="utf-8")


def frame_data(
    model: Model,
    example: object,
    view: Landscape,
    step: int | None = None,
    *,
    tangents: bool = True,
    blended: bool = False,
    gradient: bool = False,
) -> Frame:
    """The numbers of one model on the permutohedron.

    Its slopes and blends move the input. If `on_encoding` accepts the model, the entry `encoding` holds those that move
    its positional encoding, and the picture has a switch between the two.

    Args:
        model: A model with one output.
        example: The inputs that `landscape` was given.
        view: The `landscape` of that model and example.
        step: The step of training, if the model is one of several snapshots.
        tangents: Whether to take the slope along every tangent of every vertex.
        blended: Whether the faces show the output on blends of the orders.
        gradient: Whether the faces also show the gradient of that output.
    """

    def between_vertices(view: Landscape) -> Frame:
        part: Frame = {}
        if tangents:
            part["slopes"] = slopes_at(model, example, view, range(len(view.at_vertices))).nan_to_num().tolist()
        if blended:
            part["range"] = span(view.at_vertices, view.on_surface)
            part["triangles"] = view.on_surface[view.surface.triangles].mean(1).tolist()
        if gradient:
            places, vectors = gradient_field(model, example, view)
            part["field"] = {"places": _in_space(places), "vectors": _in_space(vectors.nan_to_num())}
        return part

    frame = vertex_frame(view, step) | between_vertices(view)
    if tangents and encoding_name(model):
        with suppress(PermlabError):
            frame["encoding"] = between_vertices(on_encoding(model, example, view))
    return frame


def vertex_frame(view: Landscape, step: int | None) -> Frame:
    """The part of `frame_data` that needs no model."""
    spread = "0, to rounding" if view.within_rounding else f"{view.spread:.3g}"
    return {"step": step, "outputs": view.at_vertices.tolist(), "range": span(view.at_vertices), "spread": spread}


def explorer_data(
    view: Landscape,
    example: Batch | None,
    panels: Sequence[tuple[str, Sequence[Frame]]],
    label: str = "output",
    more_targets: Mapping[str, Tensor] | None = None,
    moves: str = "encoding",
) -> dict[str, Any]:
    """All that `Explorer.show` takes.

    Args:
        view: The `landscape` of any of the models. It gives the geometry.
        example: The batch of one, whose elements name the vertices. Without it, letters do.
        panels: For each solid, its title and its frames.
        label: What the output is.
        more_targets: Doubly stochastic matrices toward which the user can walk, besides those of the tangents.
        moves: What the tangents move at first, if every frame offers both: `"encoding"` or `"input"`.
    """
    polytope, (swaps, matrices) = view.polytope, tangent_targets(view)
    targets = dict(zip(map(direction_name, swaps), matrices, strict=True)) | dict(more_targets or {})
    elements, orders = element_names(view, example), polytope.orders.tolist()
    data = geometry(polytope) | {
        "label": label,
        "moves": moves,
        "colours": [colour for _, colour in get_colorscale(SEQUENTIAL)],
        "names": [" ".join(elements[element] for element in order) for order in orders],
        "orders": orders,
        "directions": [_direction(view, name, target) for name, target in targets.items()],
        "panels": [{"title": title, "frames": list(frames)} for title, frames in panels],
    }
    if any("triangles" in frames[0] for _, frames in panels):
        data |= {"points": _in_space(view.surface.points), "triangles": view.surface.triangles.tolist()}
    return data


def geometry(polytope: Permutohedron) -> dict[str, Any]:
    """The part of the data that every picture has. One of answers has `colours` in its frame, in place of `outputs`."""
    return {"vertices": _in_space(polytope.vertices), "faces": polytope.faces}


def _direction(view: Landscape, name: str, target: Tensor) -> dict[str, Any]:
    parts, polytope = decompose(target), view.polytope
    return {
        "name": name,
        "matrix": target.tolist(),
        "length": float(distance_from_identity(target)),
        "ends": _in_space(polytope.project(target.double() @ permutation_matrix(polytope.orders))),
        "orders": parts.orders.tolist(),
        "weights": parts.weights.tolist(),
    }


def _in_space(points: Tensor) -> list[list[float]]:
    """Points with three coordinates. Those of a hexagon lie in the plane z = 0."""
    return torch.nn.functional.pad(points.double(), (0, 3 - points.shape[1])).round(decimals=4).tolist()
