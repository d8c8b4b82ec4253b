"""What the interactive picture of rotations draws, as plain lists and dictionaries for the browser."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from plotly.colors import get_colorscale
from torch import Tensor

from permlab._core import one_of
from permlab.diagnosis.responses import Orientations, Response
from permlab.figures.atoms import bonds_of, elements_of
from permlab.figures.rotations import ARROW_COLOUR, LONGEST_ARROW, Shading, arrow_unit, require_comparable
from permlab.figures.theme import SEQUENTIAL
from permlab.symmetry.turntable import Turntable

MAX_POINTS, MAX_ARROWS = 1000, 48
"""The most that are drawn. The model reads all points, and the errors cover all arrows."""
_SCRIPTS = ("explorer/shapes.js", "explorer/labels.js", "explorer/legends.js", "turntable/scene.js")
_STYLES = ("explorer/style.css", "turntable/style.css")


def source() -> tuple[str, str]:
    """The JavaScript, which defines the class `Turntable`, and its style sheet."""

    def joined(*names: str) -> str:
        return "\n".join((Path(__file__).parents[1] / name).read_text(encoding="utf-8") for name in names)

    return joined(*_SCRIPTS, "turntable/controls.js"), joined(*_STYLES)


def turntable_data(
    views: Mapping[str, Orientations],
    shading: Shading | None = None,
    arrows: str | None = None,
    *,
    atoms: Tensor | None = None,
    steps: Sequence[int | None] | None = None,
    truth: float | None = None,
) -> dict[str, Any]:
    """All that `Turntable.show` takes.

    Args:
        views: For each panel, its title and the `orientations` of its model.
        shading: The number that colours the spheres. By default it is the first.
        arrows: The name of the output of vectors that is drawn. By default it is the first, if there is one.
        atoms: For a molecule in ångström, the `(n,)` atomic numbers.
        steps: For models in training, the step of each.
        truth: The true value of the number, if it is known.
    """
    require_comparable(listed := list(views.values()))
    first, grid = listed[0], listed[0].grid
    shading, offered = shading or Shading.of(first), first.names("vectors")
    arrows = (
        next(iter(offered), None) if not arrows else arrows if arrows in offered else one_of("arrows", arrows, offered)
    )
    centre, drawn = first.points.mean(0), _evenly(len(first.points), MAX_POINTS)
    radius = float((first.points - centre).norm(dim=1).max()) or 1.0
    panels = [_panel(title, view, shading) for title, view in views.items()]
    data = {
        **_geometry(grid),
        "points": _listed((first.points[drawn] - centre) / radius, 4),
        "label": shading.label,
        "truth": truth,
        "isError": shading.entry is None,
        "colours": [colour for _, colour in get_colorscale(SEQUENTIAL)],
        "range": shading.limits(listed),
        "panels": [panel | {"step": step} for panel, step in zip(panels, steps or [None] * len(panels), strict=True)],
    }
    left_out = [f"{len(drawn):,} of {len(first.points):,} points"] if len(drawn) < len(first.points) else []
    if atoms is not None:
        sizes = [(each.colour, (0.1 + 0.25 * each.radius) / radius) for each in elements_of(atoms[drawn])]
        data["atoms"] = [{"colour": colour, "radius": size} for colour, size in sizes]
        data["bonds"] = bonds_of(first.points[drawn], atoms[drawn]).tolist()
    if arrows:
        anchors, unit = first.outputs[arrows].anchors, arrow_unit(listed, arrows) / LONGEST_ARROW
        assert anchors is not None
        rows = _evenly(len(anchors), MAX_ARROWS)
        left_out += [f"{len(rows)} of {len(anchors):,} arrows"] if len(rows) < len(anchors) else []
        data |= {"arrows": arrows, "arrowColour": ARROW_COLOUR, "showsErrorOfArrows": shading.output == arrows}
        data["anchors"] = _listed((anchors[rows] - centre) / radius, 4)
        for panel, view in zip(data["panels"], listed, strict=True):
            panel["arrows"] = _arrows(view.outputs[arrows], rows, unit, grid)
    return data | {"caption": _caption(grid) + (f" {' and '.join(left_out)} are drawn." if left_out else "")}


def _geometry(grid: Turntable) -> dict[str, Any]:
    return {
        "step": grid.step,
        "turns": grid.turns,
        "tilts": grid.tilts,
        "roll": grid.roll,
        "given": None if grid.roll % 360 else grid.index(0, 0),
        "rotations": _listed(grid.screen @ grid.rotations.matrix, 4),
        "corners": _listed(grid.corners, 4),
    }


def _caption(grid: Turntable) -> str:
    count = f"Each cell is one of {len(grid.angles):,} computed rotations, {grid.step}° apart"
    if grid.dimension == 2:
        return f"{count}."
    return f"{count}: the side that faces you. The third angle, the roll, is {grid.roll:g}° in all."


def _panel(title: str, view: Orientations, shading: Shading) -> dict[str, Any]:
    """A number is written with enough digits to show its changes, and with too few to show rounding."""
    response, values = view.outputs[shading.output], shading.values(view)
    finite = values[values.isfinite()] if values.isfinite().any() else torch.zeros(1)
    size, spread = float(finite.abs().max()), float(finite.max() - finite.min())
    digits = 2 + math.ceil(math.log10(size / spread)) if spread and not shading.is_flat(view) else 0
    return {
        "title": title,
        "spread": shading.spread(view),
        "values": _listed(values),
        "isFlat": shading.is_flat(view),
        "given": None if shading.entry is None else _listed(response.given)[shading.entry],
        "digits": max(4, digits),
        "rounding": response.rounding,
    }


def _arrows(response: Response, rows: Tensor, unit: float, grid: Turntable) -> dict[str, Any]:
    """In radii of the cloud. Of the returned arrows, only the parts to the right and upward are needed."""
    return {
        "given": _listed(response.given[rows] / unit, 3),
        "returned": _listed((response.returned[:, rows] @ grid.screen[:2].T / unit).flatten(1), 3),
        "errors": _listed(response.errors),
        "rounding": response.rounding,
    }


def _evenly(count: int, most: int) -> Tensor:
    return torch.linspace(0, count - 1, min(count, most), dtype=torch.float64).round().long()


def _listed(values: Tensor, decimals: int | None = None) -> list[Any]:
    """Nested lists, with None for a number that is not finite, since JSON has no such numbers."""
    numbers = (values.double() if decimals is None else values.double().round(decimals=decimals)).numpy()
    return np.where(np.isfinite(numbers), numbers, None).tolist()  # type: ignore[call-overload]
