"""Running a model on many poses of its examples: turned, mirrored and shifted."""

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
    Geometric,
    Leaves,
    Subject,
    as_real,
    is_data,
    named_leaves,
    names_of,
    spread_of,
    transformed,
    written,
)
from permlab.calling.declarations import element_axes
from permlab.calling.isolation import is_built_in
from permlab.calling.reordering import WholeBatch
from permlab.diagnosis.orbits import Manner, Orbits
from permlab.symmetry import Motion, named_group


@dataclass(frozen=True, eq=False)
class Poses:
    """Some motions of one example. `Orbits` runs them as it runs the `Moves` that reorder an example."""

    row: int
    motions: Motion
    positions = None

    @property
    def rows(self) -> Tensor:
        return torch.tensor(self.row).expand(len(self))

    def __len__(self) -> int:
        return len(self.motions)

    def __getitem__(self, index: slice) -> Self:
        return type(self)(self.row, self.motions[index])

    def undone(self) -> Self:
        return type(self)(self.row, self.motions.inverse() @ self.motions)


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
        Subject.__init__(self, model, inputs, declared := replace(declared, group=self.group))
        self.manner, self._libraries, self.doubts_mask = Manner(declared), self.conversions, not is_built_in(model)
        self.batch = None
        self.axis = self.structure.schema.main
        self._is_unmasked = any(axis.unmasked for axis in self.structure.schema.axes.values())
        examples = map(self._examples.get, range(max(self._examples) + 1))
        self.sizes = [example.size(self.axis) if example else 0 for example in examples]
        self._layout: dict[Path, Tensor] = {}
        """Each output in the last pose that ran, for its shape and its type."""

    @property
    def reading(self) -> str:
        """How the inputs and the outputs were read, as arguments that the user can paste."""
        return f"{self.structure.reading}, returns={written(self.outputs.returns)}"

    @property
    def warnings(self) -> tuple[str, ...]:
        return *self.structure.warnings, *self.outputs.warnings

    def example(self, row: int) -> Example:
        if row not in self._examples:
            raise PermlabError(f"example {row} is empty; choose one that has elements")
        return self._examples[row]

    def drawn(self, row: int, count: int, generator: torch.Generator) -> Motion:
        """Uniformly drawn elements of the group. A shift is about as long as the example is wide."""
        return self.group.random(count, seed=generator, shift=spread_of((self.example(row),)))

    def in_poses(self, row: int, motions: Motion, entry: int | None = None) -> Tensor:
        """The flat outputs of one example under a stack of motions, as `(motions, outputs)`, or only one `entry`."""
        self.example(row)
        return self.run(Poses(row, motions), entry)  # type: ignore[arg-type]

    def parts(self, row: int, motions: Motion) -> dict[Path, Tensor]:
        """The same for each output, as `(motions, ...)` with the axes of `outputs.specs`. NaN is passed on."""
        self.example(row)
        poses: Any = Poses(row, motions)
        size = self.at_once(row)
        flat = torch.cat([self._quickly(poses[start : start + size]) for start in range(0, len(poses), size)])
        likes = {path: as_real(like) for path, like in self._layout.items()}
        columns = flat.split([like.numel() for like in likes.values()], 1)
        pairs = zip(likes.items(), columns, strict=True)
        return {path: each.reshape(len(flat), *like.shape).to(like.dtype) for (path, like), each in pairs}

    def find_outputs(self, answer: Leaves, declared: Declared) -> Any:
        outputs = super().find_outputs(answer, declared)
        for name in ("_whole", "_examples"):  # It may have turned out that more of the inputs have to turn.
            vars(self).pop(name, None)
        return outputs

    def _read(self, poses: Any) -> Tensor:
        outputs, place = self.outputs, self.manner.place
        example = self._examples[poses.row].trimmed() if place == "trimmed" else self._examples[poses.row]
        if len(poses) > 1:
            is_shared = any(each.shared and isinstance(each.spec, Geometric) for each in example.schema.fields.values())
            if place == "in its batch" or outputs.totals or is_shared or not self.structure.can_join((example,) * 2):
                raise PermlabError("the model takes one pose at a time")
        if len(poses) > 1 and self._has_plain_outputs(example):
            parts = self._read_copies(example, poses.motions)
        else:
            moved = tuple(replace(example, name=name).moved(each) for name, each in enumerate(poses.motions))
            batch, own = moved, slice(None)
            if place == "in its batch":
                batch = tuple(moved[0] if row == poses.row else each for row, each in self._examples.items())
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

    def _read_copies(self, example: Example, motions: Motion) -> dict[Path, Tensor]:
        """Many poses in one call, with no work in Python for each."""
        count, parts = len(motions), {}
        copies = WholeBatch(self.structure.join((example.map(self.style.cast),) * count), self.structure)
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
