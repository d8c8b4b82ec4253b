"""The checks of the course's exercises. Each tests a property of the answer, and says where it fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from permlab._core import PermlabError, borrowed_generators, one_of
from permlab.lessons.exercises import graphs, lists, pooling, rotations, soft, sorting, symmetry
from permlab.lessons.exercises.probing import Blank, Wrong

CHECKS: dict[str, Callable[..., None]] = {
    "1.1": symmetry.permutation_matrix,
    "1.2": symmetry.equivariant_layer,
    "1.3": symmetry.orbit_variance,
    "2.1": pooling.variance_by_sums,
    "2.2": pooling.equal_power_sums,
    "2.3": pooling.attention,
    "3.1": pooling.k_ary,
    "3.2": pooling.variance_by_pairs,
    "3.3": symmetry.canonical_order,
    "4.1": symmetry.shuffle_each,
    "4.2": symmetry.orders_needed,
    "5.1": graphs.relabel,
    "5.2": graphs.refinement,
    "5.3": graphs.tell_apart,
    "6.1": soft.balance,
    "6.2": soft.step,
    "7.1": soft.penalty,
    "7.2": soft.choose_strength,
    "8.1": sorting.distance,
    "8.2": sorting.embedding,
    "9.1": sorting.collision,
    "9.2": sorting.stretched_pair,
    "10.1": pooling.masked_maximum,
    "10.2": graphs.standard_error,
    "11.1": pooling.masked_attention,
    "11.2": symmetry.tie_witness,
    "12.1": lists.flip_rate,
    "12.2": lists.mean_scores,
    "12.3": lists.sorted_rotations,
    "12.4": lists.side_by_side,
    "13.1": rotations.turn_about_z,
    "13.2": rotations.fingerprint,
    "13.3": rotations.slope_about_z,
}
_MARKS = {"right": "✓", "blank": "○", "wrong": "✗"}


@dataclass(frozen=True)
class Verdict:
    state: Literal["right", "blank", "wrong"]
    message: str


def judge(exercise: str, *answers: Callable[..., object]) -> Verdict:
    """Try the answers to an exercise, such as `"1.2"`. The global random state is left as it was."""
    test = CHECKS[one_of("exercise", exercise, CHECKS)]
    if len(answers) != (wanted := test.__code__.co_argcount) or not all(map(callable, answers)):
        raise PermlabError(f"exercise {exercise} is checked on {wanted} function(s); pass each without calling it")
    try:
        with borrowed_generators(0):
            test(*answers)
    except Blank:
        return Verdict("blank", "Not answered yet: the function returns nothing. The rest of the lesson runs anyway.")
    except Wrong as mistake:
        return Verdict("wrong", str(mistake))
    return Verdict("right", f"Right. {test.__doc__}")


def check(exercise: str, *answers: Callable[..., object]) -> None:
    """Test your answer to an exercise of the course, and print whether it is right.

    A wrong answer raises no error, so a notebook runs to its end with any answers.

    Args:
        exercise: The number of the exercise, as a string such as `"1.2"`.
        *answers: The functions that the exercise asks for. Pass each without calling it.

    >>> import torch
    >>> check("1.1", lambda order: torch.eye(len(order))[order])
    ✓ Exercise 1.1. Right. P @ x equals x[order] for every order of up to four elements.
    """
    verdict = judge(exercise, *answers)
    print(f"{_MARKS[verdict.state]} Exercise {exercise}. {verdict.message}")
