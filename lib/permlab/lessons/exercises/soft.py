"""Checks on soft permutations and their penalty. A check's docstring is what a right answer is told."""

import torch
from torch import Tensor

from permlab.birkhoff.polytope import center_step, distance_from_identity, segment_step, step_toward
from permlab.lessons.exercises.probing import Answer, Wrong, called, close, expect, result, small_sets, text


def balance(answer: Answer) -> None:
    """The result is doubly stochastic, and differs from the input only by a factor for each row and column."""
    for matrix in (torch.randint(1, 10, (n, n)).float() for n in (2, 2, 3, 3, 4, 5)):
        got = result(answer, matrix, shape=tuple(matrix.shape))
        for name, sums in (("rows", got.sum(1)), ("columns", got.sum(0))):
            if not close(sums, 1):
                raise Wrong(f"The {name} of {called(answer, matrix)} sum to {text(sums)}. Each should sum to 1.")
        factors = got / matrix
        if got.min() <= 0 or not close(factors * factors[0, 0] / factors[:, :1] / factors[:1], 1):
            raise Wrong(f"{called(answer, matrix)} gives {text(got)}, which no rescaling of rows and columns reaches.")


def step(answer: Answer) -> None:
    """It lies on the way to the target, at the distance ε from the identity."""
    for target in (torch.eye(2).flip(0), torch.full((3, 3), 1 / 3), torch.eye(4).roll(1, 0)):
        for epsilon in (1.0, 0.2):
            distance = distance_from_identity(result(answer, target, epsilon, shape=tuple(target.shape)))
            if not close(distance, epsilon):
                raise Wrong(f"{called(answer, target, epsilon)} lies {text(distance)} from the identity.")
            expect(answer, target, epsilon, wanted=step_toward(target, epsilon), because="that far along the line is")


def penalty(answer: Answer) -> None:
    """It is the size of the change for each unit of ε, and a gradient flows through it."""

    def f(x: Tensor) -> Tensor:
        """x[0] ** 2 + 3 * x[-1]"""
        return x[0] ** 2 + 3 * x[-1]

    for x in small_sets(sizes=(2, 3, 4)):
        for soft in (segment_step(len(x), 2, (0, 1)).float(), center_step(len(x), 0.5).float()):
            before, after, epsilon = f(x), f(soft @ x), distance_from_identity(soft)
            because = f"f moves from {text(before)} to {text(after)} over ε = {text(epsilon)}, a penalty of"
            expect(answer, f, x, soft, wanted=(after - before).abs() / epsilon, because=because)
    weight = torch.ones((), requires_grad=True)
    if not result(answer, lambda x: weight * f(x), x, soft).requires_grad:
        raise Wrong(f"For f = w * ({f.__doc__}) the result has no gradient in w. Do not detach it, or call .item().")


def choose_strength(answer: Answer) -> None:
    """It is the strongest penalty whose accuracy is within the tolerance of the best."""
    strengths = [0.0, 1.0, 4.0, 16.0]
    cases = (
        ([1.0, 0.98, 0.7, 0.6], 0.05),
        ([0.9, 0.9, 0.89, 0.88], 0.05),
        ([0.8, 0.95, 0.92, 0.85], 0.05),
        ([0.95, 0.7, 0.93, 0.6], 0.05),
        ([1.0, 0.9, 0.85, 0.6], 0.2),
    )
    for accuracies, tolerance in cases:
        least = max(accuracies) - tolerance
        wanted = max(strength for strength, value in zip(strengths, accuracies, strict=True) if value >= least)
        because = f"the largest strength with an accuracy of at least {least:.3g} is"
        expect(answer, strengths, accuracies, tolerance, wanted=wanted, because=because)
