"""Checks on distances and the sorting embedding. A check's docstring is what a right answer is told."""

import torch

from permlab.lessons.exercises.probing import Answer, Wrong, called, close, expect, result, small_sets, text
from permlab.sorting import pair_distances, sort_embedding
from permlab.symmetry import align, orbit_distance


def distance(answer: Answer) -> None:
    """It is the cost of the best one-to-one matching."""
    for x in small_sets(2):
        y = torch.randint_like(x, -4, 6)
        because = f"the best order of y is {text(align(x, y))}, at the distance"
        expect(answer, x, y, wanted=orbit_distance(x, y), because=because)


def embedding(answer: Answer) -> None:
    """Each column holds the sorted projections onto one direction of the key."""
    for key in (torch.eye(2), torch.tensor([[1.0, 0, 1], [0, 1, -2]])):
        for x in small_sets(2):
            because = f"x @ key is {text(x @ key)}, and with each column in decreasing order that is"
            expect(answer, x, key, wanted=sort_embedding(x, key), because=because)


def collision(answer: Answer) -> None:
    """The two sets differ and have the same embedding, which proves that this key is not universal."""
    key, pair = torch.tensor([[1.0, 0, 1], [0, 1, 2]]), result(answer)
    if pair.ndim != 3 or (len(pair), pair.shape[2]) != (2, 2):
        raise Wrong(
            f"You return the shape {tuple(pair.shape)}. Return two sets with equally many points in the plane, such "
            "as two lists of three pairs of numbers."
        )
    apart = orbit_distance(*pair)
    if apart <= 1e-5 * pair.abs().max():
        raise Wrong(f"{text(pair[0])} and {text(pair[1])} are the same set. Find two different ones.")
    for column, one, other in zip(key.T, *sort_embedding(pair, key).mT, strict=True):
        if (one - other).norm() > 1e-4 * apart:
            raise Wrong(f"Along {text(column)} the sorted projections differ: {text(one)} and {text(other)}.")


def stretched_pair(answer: Answer) -> None:
    """The pair's ratio is σ₁, so no smaller number is an upper constant."""
    for key in (torch.tensor([[2.0, 0], [0, 1]]), torch.tensor([[1.0, 0, 1], [0, 1, 1]]), *small_sets(4, sizes=(2, 3))):
        x = torch.randint(-4, 6, (3, len(key))).float()
        before, after = pair_distances(x, y := result(answer, x, key, shape=tuple(x.shape)), key)
        if before < 1e-4:
            raise Wrong(f"{called(answer, x, key)} gives the same set, {text(y)}. Return a different one.")
        if not close(after / before, upper := torch.linalg.matrix_norm(key, 2)):
            raise Wrong(
                f"{called(answer, x, key)} gives {text(y)}, at the ratio {text(after / before)}; σ₁ is {text(upper)}."
            )
