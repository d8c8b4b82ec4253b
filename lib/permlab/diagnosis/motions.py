"""Running a model on many poses of its examples: turned, mirrored and shifted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab._core.nested import Path
from permlab.calling import (
    BATCH,
    Declared,
    Example,
    Leaves,
    Points,
    as_real,
    is_data,
    named_leaves,
    names_of,
    spread_of,
    transformed,
    written,
)
from permlab.calling.declarations import element_axes
from permlab.calling.reordering import WholeBatch
from permlab.diagnosis.manner import Manner
from permlab.diagnosis.moves import Changes
from permlab.diagnosis.orbits import Orbits
from permlab.symmetry import Motion, named_group
from permlab.symmetry.batches import first_weight

_ELEMENTS_AT_ONCE, _PAIRS_AT_ONCE = 2**13, 2**16
"""A model of points often looks at all their pairs, and a CPU is quickest on what fits its cache."""
_PACKED_ELEMENTS_AT_ONCE = 2**9
"""Where the examples follow each other along one axis, a model may even look at all pairs of the whole batch."""
_TINY_ANGLES = 1e-5 * torch.arange(17.0)
"""In radians. The first gives the points as they are. The others mostly change how the numbers are rounded."""
_NOISE_MARGIN, _LEAST_UNITS, _MOST_UNITS = 10, 4, 300
"""Rounding is taken as 10 times the change under those angles, and near the origin as 4 to 300 units in the last
place."""


@dataclass(frozen=True, eq=False)
class Poses(Changes):
    """Some motions, each of one example. `Orbits` runs them as it runs the `Moves` that reorder an example."""

    motions: Motion
    positions = None

    @classmethod
    def of(cls, rows: Sequence[int], motions: Motion) -> Any:
        """An equal share of the motions for each of these examples."""
        return cls(torch.tensor(rows).repeat_interleave(len(motions) // len(rows)), motions)

    def __getitem__(self, index: slice) -> Self:
        return type(self)(self.rows[index], self.motions[index])

    def undone(self) -> Self:
        return type(self)(self.rows, self.motions.inverse() @ self.motions)


class MotionOrbits(Orbits):
    """A subject whose examples are moved by `declared.group`. It runs inside `with orbits.running()`.

    Every output is moved back before it is given out, so that of an equivariant model is the same in all poses.

    >>> orbits = MotionOrbits(lambda pos: {"top": pos[..., 1].amax(1)}, torch.eye(2)[None], Declared(group="SO2"))
    >>> with orbits.running():
    ...     orbits.parts(0, Motion.about(None, torch.tensor([0, torch.pi])))[("top",)].round().abs()
    tensor([1., 0.])
    """

    def __init__(self, model: Any, inputs: Any, declared: Declared) -> None:
        self.group = named_group(declared.group or "")
        super().__init__(model, inputs, Manner(replace(declared, group=self.group)))
        self._is_unmasked = any(axis.unmasked for axis in self.structure.schema.axes.values())
        self._layout: dict[Path, Tensor] = {}
        """Each output in the last pose that ran, for its shape and its type."""

    @property
    def reading(self) -> str:
        """How the inputs and the outputs were read, as arguments that the user can paste."""
        return f"{self.structure.reading}, returns={written(self.outputs.returns)}"

    @property
    def warnings(self) -> tuple[str, ...]:
        doubt = self.outputs.doubt
        return *self.structure.warnings, *self.outputs.warnings, *([f"{doubt[0].upper()}{doubt[1:]}."] if doubt else [])

    def at_once(self, row: int) -> int:
        n = max(1, self.sizes[row])
        most = _PACKED_ELEMENTS_AT_ONCE // n if self.structure.packed else _PAIRS_AT_ONCE // n**2
        return max(1, min(_ELEMENTS_AT_ONCE // self._elements(row), most, self.manner.most_at_once))

    def alike(self, count: int, examples: int | None = None) -> Iterator[list[int]]:
        """All examples, or the first ones, in lists of equal sizes that fit into a call with `count` poses of each."""
        members: dict[tuple[int, ...], list[int]] = {}
        for row, example in list(self._examples.items())[:examples]:
            members.setdefault(tuple(map(example.size, example.slots)), []).append(row)
        for rows in members.values():
            step = max(1, self.at_once(rows[0]) // count)
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def drawn(self, rows: Sequence[int], count: int, generator: torch.Generator) -> Motion:
        """`count` uniformly drawn elements for each example. A shift is about as long as that example is wide."""
        motions = self.group.random(count * len(rows), seed=generator)
        if not self.group.translations:
            return motions
        spreads = torch.tensor([spread_of((self.example(row),)) for row in rows], dtype=torch.float64)
        return Motion(motions.matrix, motions.shift * spreads.repeat_interleave(count)[:, None])

    def in_poses(self, row: int, motions: Motion, entry: int | None = None) -> Tensor:
        """The flat outputs of one example under a stack of motions, as `(motions, outputs)`, or only one `entry`."""
        self.example(row)
        return self.run(Poses.of([row], motions), entry)

    def parts(self, row: int, motions: Motion) -> dict[Path, Tensor]:
        """The same for each output, as `(motions, ...)` with the axes of `outputs.specs`. NaN is passed on."""
        self.example(row)
        flat = self._in_lots(Poses.of([row], motions))
        likes = {path: as_real(like) for path, like in self._layout.items()}
        columns = flat.split([like.numel() for like in likes.values()], 1)
        pairs = zip(likes.items(), columns, strict=True)
        return {path: each.reshape(len(flat), *like.shape).to(like.dtype) for (path, like), each in pairs}

    def rounding(self, row: int) -> dict[Path, float]:
        """For each output of an example, the largest change that counts as rounding.

        Tiny rotations show how much it rounds. So a large constant, as in a total energy, hides no small fault. An
        output may also jump there, which is why the estimate has an upper limit.
        """
        example, d = self.example(row), self.group.dimension
        parts = self.parts(row, Motion.about([1, 2, 3] if d == 3 else None, _TINY_ANGLES))
        weight, fields = first_weight(self.model), example.schema.fields.items()
        floats = [each.dtype for each in example.tensors.values() if each.is_floating_point()]
        coarsest = max(torch.finfo(each).eps for each in (floats if weight is None else [weight.dtype]))
        # Points that lie far from the origin lose more digits in a rotation.
        clouds = [example.coordinates(key)[:, :d] for key, field in fields if isinstance(field.spec, Points)]
        farthest = max((float(each.detach().abs().max()) for each in clouds if each.numel()), default=0.0)
        most_units = _MOST_UNITS * max(1.0, farthest / spread_of((example,)))
        levels = dict.fromkeys(parts, 0.0)
        for path, values in parts.items():
            if values.is_floating_point() and values.numel():
                values = values.nan_to_num(0, 0, 0)
                unit, size = max(coarsest, torch.finfo(values.dtype).eps), float(values.abs().max())
                measured = _NOISE_MARGIN * float((values - values[0]).abs().max())
                most = min(most_units * unit, unit**0.5) * max(size, 1.0)
                levels[path] = max(_LEAST_UNITS * unit * size, min(measured, most))
        return levels

    def flat_rounding(self, row: int) -> Tensor:
        """The same for each number of the flat output."""
        levels = self.rounding(row).items()
        return torch.cat([torch.full((as_real(self._layout[path]).numel(),), each).double() for path, each in levels])

    def find_outputs(self, answer: Leaves, declared: Declared) -> Any:
        outputs = super().find_outputs(answer, declared)
        for name in ("_whole", "_examples"):  # It may have turned out that more of the inputs have to turn.
            vars(self).pop(name, None)
        return outputs

    def _read(self, poses: Any) -> Tensor:
        outputs, place = self.outputs, self.manner.place
        rows, which = poses.rows.unique(return_inverse=True)
        examples = [self._examples[row] for row in rows.tolist()]
        examples = [each.trimmed() for each in examples] if place == "trimmed" else examples
        if len(poses) > 1:
            is_shared = self.structure.schema.shares_geometry
            if place == "in its batch" or outputs.totals or is_shared or not self.structure.can_join((*examples,) * 2):
                raise PermlabError("the model takes one pose at a time")
        if len(poses) > 1 and all(map(self._has_plain_outputs, examples)):
            parts = self._read_copies([each.map(self.style.cast) for each in examples], which, poses.motions)
        else:
            chosen = enumerate(zip(which.tolist(), poses.motions, strict=True))
            moved = tuple(replace(examples[index], name=name).moved(motion) for name, (index, motion) in chosen)
            batch, own = moved, slice(None)
            if place == "in its batch":
                batch = tuple(moved[0] if row == int(rows) else each for row, each in self._examples.items())
                own = slice(batch.index(moved[0]), batch.index(moved[0]) + 1)
            leaves = self.leaves(batch, fresh=False)
            parts = {path: torch.stack(outputs.parts(path, leaves, batch)[own]).detach() for path in outputs.specs}
        self._layout = {path: each[0] for path, each in parts.items()}
        return torch.cat([as_real(each).reshape(len(poses), -1) for each in parts.values()], 1)

    def _has_plain_outputs(self, example: Example) -> bool:
        """Whether the outputs for some copies of an example are equal parts of each tensor, with no padding."""
        specs = self.outputs.specs.values()
        is_plain = all(is_data(spec) and (BATCH in names_of(spec) or len(element_axes(spec)) == 1) for spec in specs)
        return is_plain and not self.outputs.lists and example.trimmed() is example

    def _read_copies(self, examples: Sequence[Example], which: Tensor, motions: Motion) -> dict[Path, Tensor]:
        """Each motion acts on a copy of the example that `which` names. They all share one call."""
        count, parts = len(motions), {}
        if not self.structure.packed:
            inputs = WholeBatch(self.structure.join(tuple(examples)), self.structure).of_examples(which)
        else:
            inputs = self.structure.join(tuple(examples[index] for index in which.tolist()))
        copies = WholeBatch(inputs, self.structure)
        leaves = dict(named_leaves(self.call(copies.after(motions)), numbers=True))
        for path, spec in self.outputs.specs.items():
            names, leaf = names_of(spec), leaves[path].detach().cpu()
            if BATCH in names:
                parts[path] = transformed(leaf, spec, motions.inverse()).movedim(names.index(BATCH), 0)
            else:
                dim = names.index(element_axes(spec)[0])
                each = motions.inverse()[torch.arange(count).repeat_interleave(leaf.shape[dim] // count)]
                parts[path] = transformed(leaf, spec, each, dim).unflatten(dim, (count, -1)).movedim(dim, 0)
        return parts


def motion_orbits(model: Any, inputs: Any, declared: Declared, axis: str | None) -> MotionOrbits:
    """Check the arguments of a diagnosis that has got a group."""
    if axis is not None:
        raise PermlabError("axis names a set to reorder, and with a group nothing is reordered; leave one of them out")
    return MotionOrbits(model, inputs, declared)
