"""The two inputs of a witness that was turned, mirrored or shifted: a few points with their arrows, or an image."""

from typing import Any

import torch
from torch import Tensor

from permlab._core.nested import values_in
from permlab.auditing import Witness
from permlab.auditing.moving import pictures_in
from permlab.calling import Example, Points, Vectors, names_of
from permlab.calling.outputs import label
from permlab.figures.theme import BLUE, DIVERGING, GREY, ORANGE, coordinates
from permlab.figures.traces import discs_with_room, heatmap, scatter
from permlab.symmetry import Motion

MAX_POINTS, MAX_PIXELS = 24, 64
_PANELS = ("", "2")
_LONGEST_ARROW = 0.6
"""As a share of the distance from the origin to the farthest point."""
_CROWDED = 0.13
"""The least distance between two numbered points, as a share of the panel's size."""

Trace = dict[str, Any]
Drawing = tuple[list[Trace], dict[str, Any], list[dict[str, Any]]]
"""Traces, the settings of their axes, and annotations."""


def moved_panels(witness: Witness) -> Drawing | None:
    """The first two panels of a witness's figure. None if it has neither points nor an image."""
    first = witness.examples[0]
    if witness.motion is None:
        return None
    if pictures := pictures_in(first):
        return _images(witness, *next(iter(pictures.items())))
    keys = [key for key in first.schema.fields if first.coordinate_dims(key) and first.tensors[key].numel()]
    keys.sort(key=lambda key: not isinstance(first.schema.fields[key].spec, Points))
    return _clouds(witness, witness.motion, keys[0]) if keys else None


def _images(witness: Witness, key: str, dims: list[int]) -> Drawing:
    """The first channel of each image."""
    traces, layout = [], dict[str, Any]()
    for panel, example in zip(_PANELS, witness.examples, strict=True):
        pixels = example.placed().tensors[key].movedim(dims, (0, 1))[..., None].flatten(2)[..., 0].real.double()
        step = -(-max(pixels.shape) // MAX_PIXELS)
        reach = float(pixels.abs().max()) or 1.0
        cells = heatmap(pixels[::step, ::step], -reach, reach, DIVERGING, 0, showscale=False, hoverinfo="skip")
        traces.append(cells | {"xaxis": f"x{panel}", "yaxis": f"y{panel}"})
        layout[f"xaxis{panel}"] = {"visible": False}
        layout[f"yaxis{panel}"] = {"visible": False, "autorange": "reversed", "scaleanchor": f"x{panel}"}
    return traces, layout, []


def _clouds(witness: Witness, motion: Motion, key: str) -> Drawing:
    """The points in the plane of the two coordinates that the motion changes most. Each has a line to the origin."""
    change = (motion.matrix - torch.eye(motion.dimension)).abs().sum(1) + motion.shift.abs()
    plane = change.argsort(descending=True, stable=True)[:2].sort().values.tolist()
    clouds = [each.placed().coordinates(key)[:MAX_POINTS, plane].real.double() for each in witness.examples]
    reach = max(float(each.norm(dim=1).max()) for each in clouds) or 1.0
    traces, layout, notes = [], {}, []
    arrows = _arrows(witness, motion, key)
    longest = max((float(each[:, plane].norm(dim=1).max()) for side in arrows for each, _ in side), default=0.0)
    ends = [torch.zeros(1, 2), *clouds]
    for panel, points, own in zip(_PANELS, clouds, arrows, strict=True):
        on = {"xaxis": f"x{panel}", "yaxis": f"y{panel}", "showlegend": False, "hoverinfo": "skip"}
        spokes = torch.stack([0 * points, points], 1).flatten(0, 1)
        traces.append(scatter("lines", line={"color": GREY, "width": 1, "dash": "dot"}) | coordinates(spokes) | on)
        for vectors, colour in own if longest else ():
            ends.append(points + vectors[:MAX_POINTS, plane] * _LONGEST_ARROW * reach / longest)
            notes += [_arrow(panel, *pair, colour) for pair in zip(points.tolist(), ends[-1].tolist(), strict=True)]
    low, high = torch.cat(ends).aminmax(dim=0)
    gap = _CROWDED * float((high - low).max() + 2 * reach / 5)
    for panel, points in zip(_PANELS, clouds, strict=True):
        discs = discs_with_room(points, witness.counted_from, gap, GREY)
        traces.append(discs | {"xaxis": f"x{panel}", "yaxis": f"y{panel}"})
        for axis, dim, start, stop in zip(
            "xy", plane, (low - reach / 5).tolist(), (high + reach / 5).tolist(), strict=True
        ):
            title = {"text": "xyz"[dim], "standoff": 4}
            layout[f"{axis}axis{panel}"] = {
                "title": title,
                "range": [start, stop],
                "showgrid": False,
                "zeroline": True,
                "nticks": 5,
            }
        layout[f"yaxis{panel}"]["scaleanchor"] = f"x{panel}"
    return traces, layout, notes


def _arrows(witness: Witness, motion: Motion, key: str) -> tuple[list[tuple[Tensor, str]], list[tuple[Tensor, str]]]:
    """For each panel, the output's vectors with their colours. The second also has those that it should have."""
    example: Example = witness.examples[0]
    axis, (before, after) = witness.element_axis, witness.effect.outputs
    for path, spec in values_in(witness.declared.returns).items():
        is_for_points = isinstance(spec, Vectors) and not spec.pseudo and axis in names_of(spec)
        count = example.size(axis)
        if (
            is_for_points
            and len(before.get(label(path), ())) == count * motion.dimension == example.coordinates(key).numel()
        ):
            ranks = (
                example.slots[axis][example.places(axis)].argsort().argsort()
            )  # Rows come in the order of the names.
            old, new = (each[label(path)].view(count, -1)[ranks] for each in (before, after))
            return [(old, BLUE)], [(motion.turn(old), BLUE), (motion.turn(new), ORANGE)]
    return [], []


def _arrow(panel: str, start: list[float], end: list[float], colour: str) -> dict[str, Any]:
    references = {"xref": f"x{panel}", "yref": f"y{panel}", "axref": f"x{panel}", "ayref": f"y{panel}"}
    places = {"ax": start[0], "ay": start[1], "x": end[0], "y": end[1]}
    style = {"arrowcolor": colour, "arrowhead": 2, "arrowwidth": 2, "startstandoff": 7}  # It spares the point's number.
    return references | places | style | {"text": ""}
