"""The sphere of orientations as plain numbers, and back. Only what the picture draws is kept."""

from collections.abc import Mapping
from typing import Any

import torch

from permlab._core import PermlabError
from permlab.diagnosis.motions import MotionOrbits
from permlab.diagnosis.orientations import orientations_of
from permlab.diagnosis.responses import Orientations, Response
from permlab.symmetry.turntable import Turntable

MAX_POINTS, MAX_ARROWS = 200, 64
_FEW_POINTS = 16
"""More points than these get a coarser grid."""


def sphere_numbers(orbits: MotionOrbits, row: int, step: int) -> dict[str, Any]:
    """The first output of numbers, and the first other output, for one example at each rotation of a grid."""
    grid = Turntable(orbits.group.dimension, 15 if orbits.sizes[row] <= _FEW_POINTS else 30)
    view = orientations_of(orbits, row, grid)
    names = [*view.names("numbers")[:1], *[*view.names("vectors"), *view.names("other")][:1]]
    points = view.points[:: 1 + (len(view.points) - 1) // MAX_POINTS]
    outputs = {name: _response_numbers(view.outputs[name]) for name in names}
    return {"step": step, "degrees": grid.step, "points": points.tolist(), "outputs": outputs}


def _response_numbers(response: Response) -> dict[str, Any]:
    kind, given, returned, anchors = response.kind, response.given, response.returned, response.anchors
    if not returned.isfinite().all():
        raise PermlabError("the model returned NaN or infinity for this input")
    if kind == "numbers":
        given, returned = given[:1], returned[:, :1]
    elif kind == "other" or len(given) > MAX_ARROWS:
        kind, given, returned, anchors = "other", given.abs().max()[None], response.errors[:, None], None
    numbers = {"given": given.tolist(), "returned": returned.tolist(), "rounding": response.rounding}
    return numbers | {"kind": kind, "anchors": None if anchors is None else anchors.tolist()}


def as_orientations(stored: Mapping[str, Any]) -> tuple[Orientations, int]:
    """What `sphere_numbers` has stored, and its step of training. Of a large output, only the errors are known."""
    try:
        points = _tensor(stored["points"])
        if points.ndim != 2 or points.shape[1] not in (2, 3) or not stored["outputs"]:
            raise ValueError("no points or no output")
        grid = Turntable(points.shape[1], stored["degrees"])
        outputs = {name: _response(each, grid) for name, each in stored["outputs"].items()}
        return Orientations(grid, points, outputs, "", ()), int(stored["step"])
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, OverflowError) as error:
        raise PermlabError(f"the stored sphere is damaged ({error}); restore the run from a copy") from error


def _response(stored: Mapping[str, Any], grid: Turntable) -> Response:
    kind, shape = stored["kind"], (-1, grid.dimension) if stored["kind"] == "vectors" else (1,)
    given = _tensor(stored["given"]).view(shape)
    returned, anchors = _tensor(stored["returned"]).view(len(grid.angles), *given.shape), None
    if kind == "vectors":
        expected, anchors = grid.rotations.turn(given[None]), _tensor(stored["anchors"]).view_as(given)
    else:
        expected = {"numbers": given.expand_as(returned), "other": torch.zeros_like(returned)}[kind]
    return Response(kind, given, returned, expected, float(stored["rounding"]), anchors)


def _tensor(numbers: Any) -> torch.Tensor:
    values = torch.tensor(numbers, dtype=torch.float64)
    if not values.isfinite().all():
        raise ValueError("a number that is not finite")
    return values
