"""Finding by experiment which outputs turn with the inputs, and which unnamed inputs have to turn too.

A reading is chosen only among those that the names and shapes allow. So forces are never read as scalars, and nothing
is read as a pseudo-scalar, however well that would fit.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import torch

from permlab._core.nested import Path
from permlab.calling.actions import require_fit
from permlab.calling.coordinates import free_dims, irreps_of, picture_dims, renamed, role_of
from permlab.calling.declarations import (
    XYZ,
    Geometric,
    Image,
    Irreps,
    Points,
    Spec,
    Vectors,
    element_axes,
    own_names,
    written,
)
from permlab.calling.discovery import find_modules
from permlab.calling.example import Examples
from permlab.calling.outputs import Leaves, Outputs, label, stacked
from permlab.calling.structure import Structure
from permlab.symmetry import Group, Motion

_FITS, _CLEARLY_CLOSER = 1e-4, 0.2
"""A reading fits if the outputs differ by less than the first share. It replaces a likelier one if they differ by at
most the second share of what they do with that one."""
_FEATURES = r"(.*\W)?(x|y|\w*attr\w*)\W*"
"""Beside the positions, these are PyG's names for features and targets."""
_SHIFT = 3
"""The length of the shift that is tried, in units of the points' own spread."""


def spread_of(examples: Examples) -> float:
    """The typical distance of a point from the centre of its cloud. It is 1 if there is none."""
    squares = []
    for example in examples:
        for key, field in example.schema.fields.items():
            if isinstance(field.spec, Points) and (rows := example.coordinates(key).double()).numel():
                squares.append((rows - rows.mean(0)).square().sum(1))
    spread = float(torch.cat(squares).mean().sqrt()) if squares else 0.0
    return spread if 0 < spread < torch.inf else 1.0


def types_of(spec: Spec, shape: Collection[int], group: Group) -> list[Spec]:
    """The ways in which a group may act on a tensor with these axes, apart from irreps and signs."""
    if group.finite:
        picture = picture_dims(shape, [dim for dim in free_dims(spec, shape) if dim not in free_dims(spec, shape, 1)])
        return [Image(renamed(spec, picture))] if picture else []
    dims = free_dims(spec, shape, group.dimension)
    axes = [renamed(spec, {dim: XYZ}) for dim in dims[::-1]]
    tensors = [Vectors(renamed(spec, dict.fromkeys(dims[-2:], XYZ)))] if len(dims) > 1 else []
    return [*tensors, *map(Vectors, axes), *(map(Points, axes[:1]) if group.translations else ())]


def with_types(
    outputs: Outputs, answer: Leaves, undeclared: Collection[Path], model: Any, output: str | None
) -> Outputs:
    """The outputs, with a declaration for each that turns. Their `structure` says how the inputs turn.

    It calls the model twice at most, and twice for each other reading of the inputs if the first does not fit. An
    unnamed input that stays scalars takes one more call.

    Args:
        outputs: The axes of the outputs.
        answer: What the model has returned for the given examples.
        undeclared: The outputs that `returns` does not declare.
        model: The model, whose names and attributes may tell what it returns.
        output: As for `audit`. With `"invariant"`, no undeclared output turns.
    """
    structure, leaves = outputs.structure, stacked(answer, outputs.lists)
    assert structure.group is not None
    options = {path: [spec] for path, spec in outputs.specs.items()}
    for path, spec in outputs.specs.items():
        require_fit(spec, leaves[path], structure.group, label(path))
        if path in undeclared and output != "invariant":
            options[path] = list(_options(spec, path, leaves[path], structure, model, output))
    outputs.shapes = {path: leaf.shape for path, leaf in leaves.items()}
    experiment = _Experiment(outputs, answer, options)
    reading = experiment.best_reading()
    specs = {path: experiment.best_type(reading, path) for path in options}
    settled = experiment.structures[reading].redeclared({})
    settled.other_geometries = ()
    found = outputs.redeclared(settled, specs)
    if reading:
        old, new = structure.schema.fields, settled.schema.fields
        changed = " and ".join(f"{key} as {written(new[key].spec)}" for key in old if old[key] != new[key])
        settled.warnings = [
            *settled.warnings,
            f"The outputs fit best with {changed}, so that reading was used. If it is wrong, declare axes.",
        ]
    unsure = [(key, "axes", *both) for key, both in experiment.unturned_inputs(reading).items()]
    for path, spec in specs.items():
        turning = next((each for each in options[path] if isinstance(each, Geometric)), None)
        if isinstance(spec, Geometric) or turning is None:
            continue
        if not (structure.group.finite or _seems_scalars(leaves[path], structure, model)):
            unsure.append((label(path), "returns", spec, turning))
        elif experiment.misfit(reading, 0, path, spec) < _CLEARLY_CLOSER:
            found.warnings.append(
                f"{label(path).capitalize()} does not turn, so it was read as scalars. If it should turn, that is a "
                f"fault: declare it in returns as {written(turning)}. If not, declare it as {written(spec)}."
            )
    found.doubt = ". Also, ".join(
        f"nothing says whether {name} should turn. If it should, declare it in {where} as {written(turning)}, "
        f"and otherwise as {written(spec)}"
        for name, where, spec, turning in unsure
    )
    return found


def _options(
    spec: Spec, path: Path, leaf: torch.Tensor, structure: Structure, model: Any, output: str | None
) -> Iterator[Spec]:
    """The declarations that an undeclared output may have, with the likeliest first."""
    group = structure.group
    assert group is not None
    types = types_of(spec, leaf.shape, group) if group.finite or leaf.is_floating_point() else []
    role = role_of(" ".join(key for key in path if isinstance(key, str)))
    stated = [each for each in irreps_of(model, "irreps_out", "irreps_node_output") if leaf.shape[-1:] == (each.dim,)]
    if stated and not role and group.dimension == 3 and leaf.ndim - 1 in free_dims(spec, leaf.shape):
        yield Irreps(renamed(spec, {}), stated[0])
    elif group.finite:
        sizes = _picture_sizes(structure)
        maps = [each for each in types if _size_in(each, leaf.shape) in sizes]  # A map of the input must follow it.
        yield from maps or (*types, spec)
    elif not types or role == "scalars":
        yield spec
    elif role == "pseudo":
        yield from (Vectors(each.axes, pseudo=True) for each in types if isinstance(each, Vectors))
    elif role == "points":
        yield from (each for kind in (Points, Vectors) for each in types if isinstance(each, kind))
    elif role:
        yield from (each for each in types if isinstance(each, Vectors))
    else:
        # Three numbers for each point are taken for a vector, unless something suggests scalars.
        may_be_scalars = _seems_scalars(leaf, structure, model) or not (element_axes(spec) or output == "equivariant")
        turns = not may_be_scalars or bool(_roles_of_heads(model, group.dimension) - {"scalars"})
        yield from types if turns else (spec, *types)


def _size_in(image: Spec, shape: Collection[int]) -> list[int]:
    """The height and the width of an image."""
    return [size for name, size in zip(own_names(image), shape, strict=True) if name in ("h", "w")]


def _picture_sizes(structure: Structure) -> list[list[int]]:
    fields, first = structure.schema.fields.items(), structure.examples[0]
    return [_size_in(field.spec, first.shape_of(key)) for key, field in fields if isinstance(field.spec, Image)]


def _seems_scalars(leaf: torch.Tensor, structure: Structure, model: Any) -> bool:
    """Whether an output holds probabilities, or a layer's name or an input with as many features suggests scalars."""
    assert structure.group is not None
    d, first = structure.group.dimension, structure.examples[0]
    has_features = any(
        isinstance(field.spec, str) and role_of(key) == "scalars" and free_dims(field.spec, first.shape_of(key), d)
        for key, field in structure.schema.fields.items()
    )
    values = leaf.detach().double()
    are_probabilities = any(
        (each >= 0).all() and (each.sum(-1) - 1).abs().lt(_FITS).all() for each in (values, values.exp())
    )
    return has_features or are_probabilities or _roles_of_heads(model, d) == {"scalars"}


def _roles_of_heads(model: Any, width: int) -> set[str]:
    """What the names of the layers with `width` outputs say, such as `force_head` or `classifier`."""
    layers = (named for module in find_modules(model) for named in module.named_modules())
    return {role_of(name) for name, layer in layers if getattr(layer, "out_features", None) == width} - {""}


class _Experiment:
    """The outputs under one turn, and under one shift. Each call is made once, when it is first needed."""

    def __init__(self, outputs: Outputs, answer: Leaves, options: Mapping[Path, list[Spec]]) -> None:
        self.outputs, self.answer, self.options = outputs, answer, options
        structure, group = outputs.structure, outputs.structure.group
        assert group is not None
        self.structures: list[Structure] = [structure, *map(structure.redeclared, structure.other_geometries)]
        if group.finite:
            self.motions = [Motion.linear([[0, -1], [1, 0]] if group.rotations else [[-1, 0], [0, 1]])]
        else:
            self.motions = [Motion.about([1, 2, 3] if group.dimension == 3 else None, 2.0)]
        if group.translations:
            direction = torch.tensor([0.6, -0.7, 0.4][: group.dimension])
            self.motions.append(Motion.translation(_SHIFT * spread_of(structure.examples) * direction))
        self._run = cache(self._run_once)

    def _run_once(self, reading: int, step: int) -> tuple[Leaves, Examples]:
        examples = tuple(each.moved(self.motions[step]) for each in self.structures[reading].examples)
        with suppress(Exception):  # A model may refuse these inputs, as it may an image that is not square.
            return self.outputs.call(examples), examples
        return {}, examples

    def misfit(self, reading: int, step: int, path: Path, spec: Spec) -> float:
        """How far an output is from what it should be, relative to its size."""
        structure = self.structures[reading]
        outputs = self.outputs.redeclared(structure, dict.fromkeys(self.outputs.declared) | {path: spec})
        with suppress(Exception):  # The outputs may not have these axes.
            first, second = outputs.flat(self.answer, structure.examples), outputs.flat(*self._run(reading, step))
            return float((first - second).norm() / first.norm().clamp_min(1e-9))
        return torch.inf

    def best_type(self, reading: int, path: Path) -> Spec:
        """The turn tells scalars from vectors, and then the shift tells vectors from points."""
        best, *others = self.options[path]
        for spec in others:
            if self.misfit(reading, 0, path, spec) < _CLEARLY_CLOSER * self.misfit(reading, 0, path, best):
                best = spec
        alike = [each for each in self.options[path] if getattr(each, "axes", None) == getattr(best, "axes", "")]
        if len(alike) < 2:
            return best
        return min(alike, key=lambda spec: self.misfit(reading, 1, path, spec))

    def unturned_inputs(self, reading: int) -> dict[str, tuple[Spec, Spec]]:
        """The unnamed inputs that stay scalars although their turning would matter, with both declarations."""
        found: dict[str, tuple[Spec, Spec]] = {}
        fields, tried = self.structures[reading].schema.fields, set()
        for other, structure in enumerate(self.structures):
            changed = [key for key, field in structure.schema.fields.items() if field.spec != fields[key].spec]
            if len(changed) != 1 or (key := changed[0]) in tried or isinstance(fields[key].spec, Geometric):
                continue
            tried.add(key)
            if not (role_of(key) or re.fullmatch(_FEATURES, key)) and self._differ(reading, other):
                found[key] = fields[key].spec, structure.schema.fields[key].spec
        return found

    def _differ(self, *readings: int) -> bool:
        first, second = (self._run(reading, 0)[0] for reading in readings)
        return any(
            leaf.shape != second[path].shape or not leaf.allclose(second[path], _FITS, equal_nan=True)
            for path, leaf in first.items()
            if path in second
        )

    def best_reading(self) -> int:
        def worst(reading: int, step: int) -> float:
            each = (
                min(self.misfit(reading, step, path, spec) for spec in specs) for path, specs in self.options.items()
            )
            return max(_FITS, *each)

        best = 0
        for step in range(len(self.motions)):
            for other in range(1, len(self.structures)):
                if worst(best, step) == _FITS:
                    break
                is_no_worse = not step or worst(other, 0) <= 2 * worst(best, 0)
                if is_no_worse and worst(other, step) <= max(_FITS, _CLEARLY_CLOSER * worst(best, step)) < torch.inf:
                    best = other
        return best
