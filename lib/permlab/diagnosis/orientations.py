"""What a model returns for one example, seen from every side."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab._core.nested import Path
from permlab.calling import BATCH, Declared, Example, Geometric, Points, Vectors, transformed
from permlab.calling.declarations import XYZ, Axes, Spec, element_axes, own_names
from permlab.diagnosis.motions import MotionOrbits
from permlab.diagnosis.responses import Orientations, Response
from permlab.symmetry import Group, Motion, named_group
from permlab.symmetry.turntable import Turntable


def orientations(
    model: Any,
    inputs: Any,
    *,
    group: str | Group = "SO3",
    example: int | None = None,
    step: int = 10,
    roll: float = 0,
    axes: Axes = None,
    returns: Axes = None,
    ordered: Any = (),
) -> Orientations:
    """Run a model on one example at each rotation of a grid, and compare its outputs with what they should be.

    The grid has one rotation for each side of the points that can face a viewer, so it forms a sphere. A rotation in
    space has a third angle, the `roll`, which is the same in the whole grid. docs/rotations.md has the details.

    Args:
        model: A module or any function. It runs in evaluation mode, and is left as it was.
        inputs: A batch in any form that `audit` takes. The points and the vectors are inferred as they are there.
        group: Only its dimension matters here. Pass `"SO2"` for points in the plane, whose rotations form a circle.
        example: Which example of the batch, counted from 0. It may be left out if there is only one.
        step: The degrees between two rotations: 5, 10, 15, 30, 45 or 90. The default gives 684 rotations in space.
        roll: The angle about the viewer's line of sight, in degrees.
        axes: Declares the inputs, as for `audit`.
        returns: Declares the outputs, as for `audit`.
        ordered: Names the axes that are sequences, as for `audit`.

    Returns:
        The `Orientations`. Each of its `outputs` has the values at every rotation, and their `errors`.

    >>> orientations(lambda x: {"size": x.norm(dim=2).sum(1), "top": x[..., 2].amax(1)}, torch.eye(3)[None], step=90)
    <Orientations: the largest error in 12 rotations is size 0, to rounding; top 1>
    """
    group = named_group(group)
    if group.finite:
        raise PermlabError(f'{group} acts on images, and this picture is one of points; pass group="SO3" or "SO2"')
    grid = Turntable(group.dimension, step, roll)
    orbits = MotionOrbits(model, inputs, Declared(axes, ordered, returns, group=named_group(f"SO{grid.dimension}")))
    return orientations_of(orbits, orbits.one(example), grid)


def orientations_of(orbits: MotionOrbits, row: int, grid: Turntable) -> Orientations:
    """`orientations` for inputs that have been read already."""
    with orbits.running():
        parts = orbits.parts(row, Motion.joined(Motion.identity(grid.dimension), grid.rotations))
        given, specs = orbits.example(row), orbits.outputs.specs
        clouds, rounding = _clouds(given, grid.dimension), orbits.rounding(row)
        reading, warnings = orbits.reading, orbits.warnings
    responses = {}
    for path, values in parts.items():
        if values.numel():
            responses[_name(path)] = _response(values.double(), specs[path], grid, clouds, rounding[path])
    if not responses:
        raise PermlabError("the model returned no number for this example; choose another example")
    return Orientations(grid, torch.cat(list(clouds.values())), responses, reading, warnings)


def _name(path: Path) -> str:
    """Such as `energy`, `output` or `output[1]`."""
    name = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
    return name[1:] if name.startswith(".") else f"output{name}"


def _clouds(example: Example, dimension: int) -> dict[tuple[str, ...], Tensor]:
    """The `(count, dimension)` points of each set, by its axes. If there are no points, vectors stand in for them."""
    for kind in (Points, Vectors):
        clouds: dict[tuple[str, ...], Tensor] = {}
        for key, field in example.schema.fields.items():
            if isinstance(field.spec, kind) and XYZ in own_names(field.spec):
                cloud = example.coordinates(key)[:, :dimension].detach().cpu().double()
                clouds.setdefault(tuple(element_axes(field.spec)), cloud)
        if clouds:
            return clouds
    raise PermlabError('the inputs hold no points to draw; declare them, as in axes=permlab.Points("b n xyz")')


def _response(
    turned_back: Tensor, spec: Spec, grid: Turntable, clouds: dict[tuple[str, ...], Tensor], rounding: float
) -> Response:
    """`turned_back` holds the output for the given points, and then that at each rotation, with the rotation undone."""
    names, rotations = [name for name in own_names(spec) if name != BATCH], grid.rotations
    is_vector = names.count(XYZ) == 1 and turned_back.shape[1 + names.index(XYZ)] == grid.dimension
    if is_vector:
        sets = element_axes(spec)
        order = sorted(range(len(names)), key=lambda dim: (names[dim] == XYZ, names[dim] not in sets))
        elements_first = turned_back.permute(0, *(1 + dim for dim in order))
        vectors, cloud = elements_first.reshape(len(turned_back), -1, grid.dimension), clouds.get(tuple(sets))
        if sets and cloud is not None and len(cloud) == elements_first.shape[1]:
            anchors = cloud.repeat_interleave(vectors.shape[1] // len(cloud), 0)
        else:
            anchors = torch.cat(list(clouds.values())).mean(0).expand_as(vectors[0])
        vectors = vectors - anchors if isinstance(spec, Points) else vectors
        given, returned = vectors[0], rotations.turn(vectors[1:])
        return Response("vectors", given, returned, rotations.turn(given[None]), rounding, anchors)

    given, returned = turned_back[0], turned_back[1:]
    expected = given.expand_as(returned)
    is_constant = not isinstance(spec, Geometric) or (isinstance(spec, Vectors) and XYZ not in names)
    if isinstance(spec, Geometric) and not is_constant:
        stacked = replace(spec, axes=" ".join([BATCH, *names]))
        returned, expected = (transformed(each, stacked, rotations) for each in (returned, expected))
    returned, expected = (each.reshape(len(rotations), -1) for each in (returned, expected))
    return Response("numbers" if is_constant else "other", given.flatten(), returned, expected, rounding)
