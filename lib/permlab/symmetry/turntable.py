"""A grid of rotations, as on a turntable: one for each side from which a viewer can look at some points."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.symmetry.motions import Motion

STEPS = (5, 10, 15, 30, 45, 90)


@dataclass(frozen=True)
class Turntable:
    """Rotations on a grid of two angles, at one value of the third. All angles are in degrees.

    In space, x points to the right, z points up, and the viewer stands on the negative y axis. A rotation first *turns*
    the points about z, then *tilts* them about x, and then *rolls* them about the line of sight. The turn and the
    tilt choose the side that faces the viewer, which is a point of a sphere. With the roll, they give every rotation.

    In the plane there is only the turn, and its values form a circle.

    Args:
        dimension: 2 or 3.
        step: The distance between two angles of the grid.
        roll: The third angle.

    >>> grid = Turntable(3, step=90)
    >>> grid.turns, grid.tilts
    ([-90, 0, 90, 180], [-90, 0, 90])
    >>> print(grid.rotations[grid.index(turn=90, tilt=0)])
    a turn of 90° about the z axis
    """

    dimension: int
    step: int = 10
    roll: float = 0

    def __post_init__(self) -> None:
        if self.step not in STEPS:
            raise PermlabError(f"step is {self.step!r}; pass one of {', '.join(map(str, STEPS))}, in degrees")
        if not isinstance(self.roll, int | float) or not math.isfinite(self.roll):
            raise PermlabError(f"roll is {self.roll!r}; pass an angle in degrees")
        if self.roll and self.dimension == 2:
            raise PermlabError("points in the plane turn about one axis only; pass no roll")

    @property
    def turns(self) -> list[int]:
        return list(range(self.step - 180, 181, self.step))

    @property
    def tilts(self) -> list[int]:
        return list(range(-90, 91, self.step)) if self.dimension == 3 else [0]

    @property
    def angles(self) -> list[tuple[int, int]]:
        """The turn and the tilt of each of `rotations`."""
        return [(turn, tilt) for tilt in self.tilts for turn in self.turns]

    def index(self, turn: int, tilt: int = 0) -> int:
        """The place in `rotations` of the rotation with these angles."""
        if (turn, tilt) not in self.angles:
            raise PermlabError(
                f"the grid has no turn of {turn}° with a tilt of {tilt}°; pass multiples of {self.step}, with a turn "
                f"from {self.turns[0]} to 180 and a tilt from {self.tilts[0]} to {self.tilts[-1]}"
            )
        return self.angles.index((turn, tilt))

    @cached_property
    def rotations(self) -> Motion:
        """The stack of all the rotations."""
        return self._rotations(*torch.tensor(self.angles, dtype=torch.float64).T)

    @property
    def screen(self) -> Tensor:
        """The `(3, dimension)` matrix from a vector to its parts to the right, upward and toward the viewer."""
        rows = [[1, 0, 0], [0, 0, 1], [0, -1, 0]] if self.dimension == 3 else [[1, 0], [0, 1], [0, 0]]
        return torch.tensor(rows, dtype=torch.float64)

    @property
    def corners(self) -> Tensor:
        """The corners of the cells into which the grid divides the sphere, as `(tilts + 1, turns + 1, dimension)`.

        A cell lies around the direction that its rotation takes toward the viewer. In the plane the cells form a
        ring, and each lies around the direction that its rotation takes to the top.
        """
        turns = torch.tensor([*self.turns, 180 + self.step], dtype=torch.float64) - self.step / 2
        if self.dimension == 2:
            circle = self._rotations(turns, turns).inverse().turn(self.screen[None, 1])
            return torch.stack([0.7 * circle, circle])
        tilts = (torch.tensor([*self.tilts, 90 + self.step], dtype=torch.float64) - self.step / 2).clamp(-90, 90)
        tilts, turns = torch.meshgrid(tilts, turns, indexing="ij")
        back = self._rotations(turns.flatten(), tilts.flatten()).inverse()
        return back.turn(self.screen[None, 2]).view(*turns.shape, 3)

    def _rotations(self, turns: Tensor, tilts: Tensor) -> Motion:
        if self.dimension == 2:
            return Motion.about(None, turns.deg2rad())
        right, up, toward = self.screen
        roll = Motion.about(toward, torch.tensor(self.roll, dtype=torch.float64).deg2rad())
        return roll @ Motion.about(right, tilts.deg2rad()) @ Motion.about(up, turns.deg2rad())
