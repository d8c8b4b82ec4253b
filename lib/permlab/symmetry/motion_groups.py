"""The groups of rigid motions by name, such as `"SO3"`, and the quarter turns and flips of images."""

import math
from dataclasses import dataclass
from itertools import permutations, product

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, one_of, whole_number
from permlab.symmetry.motions import Motion, rotation_generators
from permlab.symmetry.orders import MAX_ORDERS


@dataclass(frozen=True)
class Group:
    """A group of rigid motions. `named_group` finds one by its name.

    Attributes:
        name: `"SO3"`, `"O3"`, `"SE3"`, `"E3"`, the same with 2, or for images `"C4"`, `"D4"` or `"flip"`.
        dimension: 2 or 3.
        rotations: Whether it holds rotations. Only `"flip"` has none.
        reflections: Whether it holds reflections.
        translations: Whether it holds translations.
        finite: Whether it is one of the groups for images. Their x axis points right and their y axis up, so a turn of
            90° is `torch.rot90` over the height and the width, and `"flip"` exchanges left and right.

    >>> len(named_group("D4").elements()), named_group("SE3").generators
    (8, ('turn about x', 'turn about y', 'turn about z', 'shift along x', 'shift along y', 'shift along z'))
    """

    name: str
    dimension: int
    rotations: bool = True
    reflections: bool = False
    translations: bool = False
    finite: bool = False

    def __str__(self) -> str:
        return self.name

    def signed_permutations(self) -> Motion:
        """The stack of its elements that only exchange axes and change their signs. The identity comes first.

        They move a coordinate without any rounding. O3 has 48 of them, SO3 has 24, and a finite group has no others.
        """
        if not self.rotations:
            return Motion.linear([[[1, 0], [0, 1]], [[-1, 0], [0, 1]]])
        axes = torch.eye(self.dimension, dtype=torch.float64)[torch.tensor([*permutations(range(self.dimension))])]
        signs = torch.tensor([*product((1, -1), repeat=self.dimension)])
        matrices = (axes[:, None] * signs[..., None]).flatten(0, 1) + 0.0  # Adding zero turns −0 into 0.
        return Motion.linear(matrices if self.reflections else matrices[matrices.det() > 0])

    def elements(self) -> Motion:
        """The stack of all elements of a finite group. The identity comes first."""
        if not self.finite:
            raise PermlabError(f"{self.name} has infinitely many elements; sample them, for example with samples=100")
        return self.signed_permutations()

    def random(self, count: int, *, seed: Seed = 0, shift: float = 1.0) -> Motion:
        """A stack of independent elements, whose matrices are uniformly distributed.

        Args:
            count: How many to draw, up to 1,000,000.
            seed: A number or a `torch.Generator`, which fixes the draw.
            shift: Translations have no uniform distribution. Each coordinate of a shift is normal, with this standard
                deviation. It is unused in a group without translations.
        """
        count, generator = whole_number("samples", count, 1, MAX_ORDERS), as_generator(seed)
        if self.finite:
            elements = self.elements()
            return elements[torch.randint(len(elements), (count,), generator=generator)]
        matrix = _uniform_rotations(self.dimension, count, generator)
        if self.reflections:
            matrix[:, :, 0] *= 2 * torch.randint(2, (count, 1), generator=generator) - 1
        if not (self.translations and shift):
            return Motion.linear(matrix)
        return Motion(matrix, shift * torch.randn(count, self.dimension, generator=generator, dtype=torch.float64))

    @property
    def generators(self) -> tuple[str, ...]:
        """The names of the directions in which an element can leave the identity. A finite group has none."""
        if self.finite:
            return ()
        turns = ["turn"] if self.dimension == 2 else [f"turn about {axis}" for axis in "xyz"]
        return (*turns, *(f"shift along {axis}" for axis in "xyz"[: self.dimension] if self.translations))

    def along(self, amounts: Tensor) -> Motion:
        """The element that goes `amounts[..., i]` along generator i: radians for a turn, and a length for a shift.

        It is differentiable, also at zero. So the derivative of `f(along(amounts).move(x))` at zero is the slope of f
        along each generator.
        """
        turns = rotation_generators(self.dimension)
        amounts = amounts.double()
        matrix = torch.linalg.matrix_exp(torch.tensordot(amounts[..., : len(turns)], turns, 1))
        return Motion(matrix, amounts[..., len(turns) :]) if self.translations else Motion.linear(matrix)


GROUPS = {
    group.name: group
    for group in (
        *(Group(f"SO{d}", d) for d in (3, 2)),
        *(Group(f"O{d}", d, reflections=True) for d in (3, 2)),
        *(Group(f"SE{d}", d, translations=True) for d in (3, 2)),
        *(Group(f"E{d}", d, reflections=True, translations=True) for d in (3, 2)),
        Group("C4", 2, finite=True),
        Group("D4", 2, reflections=True, finite=True),
        Group("flip", 2, rotations=False, reflections=True, finite=True),
    )
}


def named_group(name: str | Group) -> Group:
    """The group of this name. Letter case and brackets do not matter, so `"so(3)"` is `"SO3"`.

    >>> named_group("se(3)").translations
    True
    """
    if isinstance(name, Group):
        return name
    return GROUPS[one_of("group", str(name).replace("(", "").replace(")", ""), GROUPS)]


def _uniform_rotations(dimension: int, count: int, generator: torch.Generator) -> Tensor:
    if dimension == 2:
        return Motion.about(None, 2 * math.pi * torch.rand(count, generator=generator, dtype=torch.float64)).matrix
    quaternion = torch.randn(count, 4, generator=generator, dtype=torch.float64)  # Its direction is uniform.
    axis, real = quaternion[:, :3], quaternion[:, 3]
    return Motion.about(axis, 2 * torch.atan2(axis.norm(dim=1), real)).matrix
