"""Rigid motions of the plane and of space: rotations, reflections and translations, in float64."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, moved
from permlab.symmetry.batches import ArrayLike


@dataclass(frozen=True, eq=False)
class Motion:
    """A rigid motion, which takes the point x to `matrix @ x + shift`. It may also be a stack of several motions.

    Args:
        matrix: An orthogonal matrix of shape `(d, d)` in float64, where d is 2 or 3. A stack has `(count, d, d)`.
        shift: The translation, of shape `(d,)` or `(count, d)`, in float64. It comes after the matrix.

    >>> quarter = Motion.about([0, 0, 1], math.pi / 2)
    >>> quarter.move(torch.tensor([1.0, 0.0, 0.0])).round()
    tensor([0., 1., 0.])
    >>> print(quarter)
    a turn of 90° about the z axis
    """

    matrix: Tensor
    shift: Tensor

    @classmethod
    def linear(cls, matrix: ArrayLike) -> Self:
        """The motion with this matrix, or this stack of matrices, and no shift."""
        matrix = as_tensor(matrix, "matrix").double()
        return cls(matrix, matrix.new_zeros(matrix.shape[:-1]))

    @classmethod
    def identity(cls, dimension: int) -> Self:
        """The motion that moves nothing."""
        return cls.linear(torch.eye(dimension))

    @classmethod
    def translation(cls, shift: ArrayLike) -> Self:
        """The motion that adds `shift`, of shape `(d,)` or `(count, d)`, to every point."""
        shift = as_tensor(shift, "shift").double()
        return cls(torch.diag_embed(torch.ones_like(shift)), shift)

    @classmethod
    def about(cls, axis: ArrayLike | None, angle: float | ArrayLike) -> Self:
        """The counterclockwise rotation by `angle` radians about `axis`, or in the plane if `axis` is None.

        Angles of shape `(count,)`, or axes of shape `(count, 3)`, give a stack. It is differentiable in the angle.
        """
        angles = as_tensor(angle, "angle").double()[..., None, None]
        if axis is None:
            generator = rotation_generators(2)[0]
        else:
            direction = as_tensor(axis, "axis").double()
            if direction.shape[-1:] != (3,) or not (direction.norm(dim=-1) > 0).all():
                raise PermlabError(f"axis is {direction.tolist()}; pass three numbers that are not all zero")
            direction = direction / direction.norm(dim=-1, keepdim=True)
            generator = torch.tensordot(direction, rotation_generators(3), 1)
        identity = torch.eye(generator.shape[-1], dtype=torch.float64)
        return cls.linear(identity + angles.sin() * generator + (1 - angles.cos()) * generator @ generator)  # Rodrigues

    @classmethod
    def joined(cls, *motions: "Motion") -> Self:
        """One stack that holds all these motions and stacks, in this order."""
        d = motions[0].dimension
        matrices = torch.cat([motion.matrix.reshape(-1, d, d) for motion in motions])
        return cls(matrices, torch.cat([motion.shift.reshape(-1, d) for motion in motions]))

    @property
    def dimension(self) -> int:
        """2 in the plane, and 3 in space."""
        return self.matrix.shape[-1]

    @property
    def reflects(self) -> bool:
        """Whether this one motion turns a left hand into a right hand."""
        return bool(self.matrix.det() < 0)

    def __len__(self) -> int:
        if self.matrix.ndim == 2:
            raise TypeError("a single motion has no length")
        return len(self.matrix)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice | Tensor | None) -> Self:
        """Select from a stack. `motion[None]` is a stack of one."""
        return type(self)(self.matrix[index], self.shift[index])

    def __matmul__(self, first: "Motion") -> Self:
        """`second @ first` applies `first` and then `second`."""
        return type(self)(self.matrix @ first.matrix, (self.matrix @ first.shift[..., None])[..., 0] + self.shift)

    def inverse(self) -> Self:
        """The motion that undoes this one."""
        return type(self)(self.matrix.mT, -(self.matrix.mT @ self.shift[..., None])[..., 0])

    def turn(self, vectors: Tensor) -> Tensor:
        """Apply the matrix to the last axis, in the type and on the device of `vectors`. Nothing is shifted.

        A stack of `count` motions takes shape `(count, ..., d)`, with a motion for each row, or `(1, ..., d)`.
        """
        matrix = moved(self.matrix, vectors.device, vectors.dtype)
        if matrix.ndim == 2:
            return vectors @ matrix.mT
        return (vectors.reshape(len(vectors), -1, self.dimension) @ matrix.mT).reshape(len(matrix), *vectors.shape[1:])

    def move(self, points: Tensor) -> Tensor:
        """Like `turn`, and then add the shift."""
        shift = moved(self.shift, points.device, points.dtype)
        return self.turn(points) + (shift if shift.ndim == 1 else shift.view(len(shift), *[1] * (points.ndim - 2), -1))

    def axis_angle(self) -> tuple[Tensor | None, float]:
        """The unit axis of one motion's rotation, and its angle in radians. `Motion.about` is the inverse.

        In space the angle is from 0 to π. In the plane it is from −π to π, and the axis is None. A motion that reflects
        is the mirror image x → −x of the first coordinate, followed by the rotation that is returned.
        """
        matrix = self.matrix.detach().clone()
        if self.reflects:
            matrix[:, 0] *= -1
        if self.dimension == 2:
            return None, math.atan2(matrix[1, 0], matrix[0, 0])
        from scipy.spatial.transform import Rotation

        vector = torch.from_numpy(Rotation.from_matrix(matrix.numpy()).as_rotvec())
        angle = float(vector.norm())
        return vector / angle if angle else torch.tensor([0.0, 0.0, 1.0], dtype=torch.float64), angle

    def __str__(self) -> str:
        """One motion in words."""
        if self.matrix.ndim > 2:
            return f"{len(self)} motions"
        steps = []
        flipped = (self.matrix.diagonal() < -1 + 1e-12).nonzero()[:, 0].tolist()
        if self.reflects and len(flipped) == 1 and self.matrix.diagonal().abs().min() > 1 - 1e-12:
            steps.append(f"the reflection of {'xyz'[flipped[0]]}")
        else:
            axis, angle = self.axis_angle()
            steps += ["the reflection of x"] if self.reflects else []
            steps += [_turn_in_words(axis, math.degrees(angle))] if abs(angle) > 1e-12 else []
        steps += [f"a shift by {_numbers(self.shift)}"] if self.shift.any() else []
        return ", then ".join(steps) or "no motion"


def rotation_generators(dimension: int) -> Tensor:
    """The derivatives of the rotations at angle 0: `(1, 2, 2)` in the plane, and `(3, 3, 3)` about x, y and z."""
    if dimension == 2:
        return torch.tensor([[[0, -1], [1, 0]]], dtype=torch.float64)
    basis = torch.eye(3, dtype=torch.float64)
    return torch.linalg.cross(basis[:, None], basis[None]).mT


def _turn_in_words(axis: Tensor | None, degrees: float) -> str:
    if axis is None:
        return f"a turn of {degrees:.4g}°"
    largest = int(axis.abs().argmax())
    if abs(axis[largest]) > 1 - 1e-12:
        sign = 1 if axis[largest] > 0 or degrees > 180 - 1e-9 else -1
        return f"a turn of {sign * degrees:.4g}° about the {'xyz'[largest]} axis"
    return f"a turn of {degrees:.4g}° about {_numbers(axis)}"


def _numbers(vector: Tensor) -> str:
    return "(" + ", ".join(f"{round(value, 12) + 0.0:.3g}" for value in vector.tolist()) + ")"
