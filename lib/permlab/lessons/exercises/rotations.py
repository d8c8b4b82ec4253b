"""The exercises of lesson 13, on points in space."""

import math

import torch

from permlab.lessons.exercises.probing import Answer, Wrong, called, close, expect, repeatable, small_sets, text
from permlab.symmetry import Motion

_UP = [0, 0, 1]


def turn_about_z(answer: Answer) -> None:
    """Every point is turned counterclockwise about the z axis."""
    for points in (torch.eye(3)[:1], *small_sets(3, sizes=(2, 3))):
        for angle in (math.pi / 2, 1.0, -2.5):
            wanted = Motion.about(_UP, angle).turn(points).round(decimals=5)
            expect(answer, points, angle, wanted=wanted, because="the counterclockwise turn gives")


def fingerprint(answer: Answer) -> None:
    """No order, rotation or translation changes it, and it tells apart the clouds that were tried."""
    quarter, oblique = Motion.about(_UP, math.pi / 2), Motion.about([1, 2, 3], 1.0)
    for points in small_sets(3, sizes=(3, 4)):
        first = repeatable(answer, points)
        changes = {
            "in another order": points.roll(1, 0),
            "shifted": points + torch.tensor([1.0, 0, 2]),
            "turned by 90°": quarter.turn(points).round(),
            "turned": oblique.turn(points),
        }
        for how, changed in changes.items():
            if (other := repeatable(answer, changed)).shape != first.shape or not close(other, first):
                raise Wrong(
                    f"{called(answer, points)} gives {text(first)}, but the same points {how}, {text(changed)}, "
                    f"give {text(other)}."
                )
    # The first two differ only in size. The last two have the same distances from their centres.
    square = torch.tensor([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
    rectangle = torch.tensor([[0.6, 0.8, 0], [-0.6, 0.8, 0], [-0.6, -0.8, 0], [0.6, -0.8, 0]])
    for other in (2 * square, rectangle):
        one, two = repeatable(answer, square), repeatable(answer, other)
        if one.shape == two.shape and close(one, two):
            raise Wrong(f"It gives {text(one)} for both {text(square)} and {text(other)}, which have other shapes.")


def slope_about_z(answer: Answer) -> None:
    """It is the derivative of the function as its points turn about the z axis."""
    for points in small_sets(3, sizes=(1, 2, 3)):
        gradient, angle = torch.randint(-3, 4, points.shape).float(), torch.zeros((), requires_grad=True)
        with torch.enable_grad():
            (slope,) = torch.autograd.grad((gradient * Motion.about(_UP, angle).turn(points)).sum(), angle)
        expect(answer, points, gradient, wanted=slope, because="a function with that gradient has the slope")
