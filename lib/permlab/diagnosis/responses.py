"""The result of `orientations`: what a model returns at each rotation of a grid, beside what it should return."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from permlab.symmetry.turntable import Turntable


@dataclass(frozen=True, eq=False)
class Response:
    """One output of a model, for one example, at each rotation of a `Turntable`."""

    kind: Literal["numbers", "vectors", "other"]
    """Numbers should not change, and vectors should turn with the points. Any other output, such as a stress, has a
    rule of its own."""
    given: Tensor
    """The output for the points as they were given. It has the shape `(entries,)`, or `(count, d)` for vectors."""
    returned: Tensor
    """The output at each rotation, as `(rotations, *given.shape)`."""
    expected: Tensor
    """What `given` becomes under each rotation, in the same shape."""
    rounding: float
    """The largest error that counts as rounding."""
    anchors: Tensor | None = None
    """For vectors, the `(count, d)` places at which they start: the points if there is one for each, or else their
    centre. An output of positions is held as the vectors from these places to those positions."""

    @property
    def errors(self) -> Tensor:
        """`(rotations,)`: the largest error of a number, or the largest distance between two vectors."""
        differences = self.returned - self.expected
        return (differences.norm(dim=-1) if self.kind == "vectors" else differences.abs()).amax(1)

    @property
    def within_rounding(self) -> bool:
        """Whether no rotation of the grid gives a larger error than rounding does."""
        return bool((self.errors <= self.rounding).all())


@dataclass(frozen=True, eq=False)
class Orientations:
    """The result of `orientations`. Every number in it was computed by the model, and none is interpolated."""

    grid: Turntable
    """The rotations."""
    points: Tensor
    """The example's points as they were given, of shape `(n, d)`."""
    outputs: Mapping[str, Response]
    """Each output of the model, by its name."""
    reading: str
    """How the inputs and the outputs were read, as arguments that you can paste and correct."""
    warnings: tuple[str, ...]
    """What is doubtful in that reading."""

    def names(self, kind: str) -> list[str]:
        """The names of the outputs of one `Response.kind`."""
        return [name for name, response in self.outputs.items() if response.kind == kind]

    def __repr__(self) -> str:
        def largest(response: Response) -> str:
            return "0, to rounding" if response.within_rounding else f"{float(response.errors.max()):.3g}"

        errors = "; ".join(f"{name} {largest(response)}" for name, response in self.outputs.items())
        return f"<Orientations: the largest error in {len(self.grid.angles):,} rotations is {errors}>"
