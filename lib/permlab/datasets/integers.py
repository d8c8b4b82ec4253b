"""Tasks on sets of random integers, from Sections 4.4.1, 5.1.1 and 5.5.1 of Murphy (2021)."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor

from permlab._core import Option, as_generator
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.metrics import ACCURACY, MAE, RMSE, ROUNDED_ACCURACY
from permlab.symmetry import Sets

TRAINING_SETS = 100_000
HELD_OUT_SETS = 2_000
SetSize = Annotated[int, Option("Elements in each example.", 2, 1000)]
RandomRanges = Annotated[
    bool, Option("Draw each set between two random limits of its own.", before=False, stored_if_changed=True)
]


def maximum(seed: int, n: SetSize, random_ranges: RandomRanges = False) -> Dataset:
    """Integers from 0 to 98, always ascending, so that the answer is also the last element."""
    x = (_draw_in_ranges if random_ranges else _draw)(seed, n, below=99)
    x.numpy().sort(1)  # In place, and many times faster than torch.
    return _dataset(x, _largest(x))


def first_large(seed: int, n: SetSize) -> Dataset:
    """Integers from 0 to 98 in random order, and whether the first is above 49."""
    x = _draw(seed, n, below=99)
    return _dataset(x, (x[:, 0] > 49).long())


def half_range(seed: int, n: SetSize) -> Dataset:
    """Integers from 0 to 98 in random order, and the largest of the first half minus the smallest of the second half.

    The order inside a half does not matter, but the half in which a number lies does. For an odd n, the second half has
    the extra number. Murphy (2021) credits this function to Cohen-Karlik, Ben David and Globerson.
    """
    x = _draw(seed, n, below=99)
    return _dataset(x, _half_range(x))


def variance(seed: int, n: SetSize) -> Dataset:
    """Integers from 0 to 99, and their population variance."""
    x = _draw(seed, n, below=100)
    return _dataset(x, _variance(x))


def total(seed: int, n: SetSize) -> Dataset:
    """Integers from 0 to 99, and their sum."""
    x = _draw(seed, n, below=100)
    return _dataset(x, _sum(x))


def spread(seed: int, n: SetSize) -> Dataset:
    """Integers from 0 to 99, and the largest minus the smallest."""
    x = _draw(seed, n, below=100)
    return _dataset(x, _range(x))


def unique_sum(seed: int, n: SetSize) -> Dataset:
    """Integers from 0 to 9, and the sum of their distinct values."""
    x = _draw(seed, n, below=10)
    return _dataset(x, _unique_sum(x))


def unique_count(seed: int, n: SetSize) -> Dataset:
    """Integers from 0 to 9, and the number of their distinct values."""
    x = _draw(seed, n, below=10)
    return _dataset(x, _unique_count(x))


def _largest(x: Tensor) -> Tensor:
    return x.amax(1)


def _variance(x: Tensor) -> Tensor:
    return x.var(1, correction=0)


def _sum(x: Tensor) -> Tensor:
    return x.sum(1)


def _range(x: Tensor) -> Tensor:
    return x.amax(1) - x.amin(1)


def _half_range(x: Tensor) -> Tensor:
    middle = x.shape[1] // 2
    return x[:, :middle].amax(1) - x[:, middle:].amin(1)


def _unique_sum(x: Tensor) -> Tensor:
    ascending = x.sort(1).values
    return ascending[:, 0] + (ascending[:, 1:] * (ascending.diff(dim=1) > 0)).sum(1)


def _unique_count(x: Tensor) -> Tensor:
    return 1.0 + (x.sort(1).values.diff(dim=1) > 0).sum(1)


def _draw(seed: int, n: int, below: int) -> Tensor:
    return torch.randint(below, (TRAINING_SETS + 2 * HELD_OUT_SETS, n), generator=as_generator(seed)).float()


def _draw_in_ranges(seed: int, n: int, below: int) -> Tensor:
    """Draw two random limits for each set, and then draw its n integers between them.

    The limits come from an interval that is 20% wider than [0, below] at each end, and are then clamped to [0, below].
    So many sets have a limit of exactly 0 or exactly `below`.
    """
    generator, count = as_generator(seed), TRAINING_SETS + 2 * HELD_OUT_SETS
    limits = (below * (1.4 * torch.rand(count, 2, generator=generator) - 0.2)).clamp(0, below)
    return (
        torch.lerp(limits[:, :1], limits[:, 1:], torch.rand(count, n, generator=generator)).floor().clamp_max(below - 1)
    )


def _dataset(x: Tensor, targets: Tensor) -> Dataset:
    return Dataset.generated(Sets(x[..., None]), targets, HELD_OUT_SETS)


def _arithmetic(
    summary: str,
    load: Callable[..., Dataset],
    rule: Callable[[Tensor], Tensor],
    n: int,
    integers: int,
    gru_steps: int,
    sharpness: float = 1.0,
) -> Task:
    """Declare a task in which a prediction is right only if it equals the target after rounding."""
    return Task(
        summary,
        load,
        ROUNDED_ACCURACY,
        options={"n": n},
        integers=integers,
        rule=rule,
        recipe={"steps": 3000, "batch_size": 128, "learning_rate": 0.01, "beta2": 0.99, "sharpness": sharpness},
        model_recipes={"gru": {"steps": gru_steps}},
        live={"steps": 3000},
    )


TASKS = {
    "max": Task(
        "The largest of n integers from 0 to 98. Every training set is in ascending order.",
        maximum,
        MAE,
        options={"n": 10, "random_ranges": False},
        integers=99,
        rule=_largest,
        recipe={"steps": 1500},
        model_recipes={"deepsets": {"steps": 4000}, "gru": {"steps": 1200}},
        suggested_model="transformer",
    ),
    "variance": Task(
        "The population variance of n integers from 0 to 99, in random order.",
        variance,
        RMSE,
        options={"n": 10},
        integers=100,
        rule=_variance,
        recipe={"steps": 2500, "batch_size": 128},
        model_recipes={"gru": {"steps": 32_000, "learning_rate": 0.01, "beta2": 0.99}},
        live={"steps": 2500},
    ),
    "sum": _arithmetic("The sum of n integers from 0 to 99.", total, _sum, 5, 100, gru_steps=6000),
    "range": _arithmetic(
        "The largest minus the smallest of n integers from 0 to 99.", spread, _range, 5, 100, gru_steps=24_000
    ),
    # The next two tasks must tell neighbouring digits apart. A large `sharpness` gives the first layer large initial
    # weights, which separate close values better.
    "unique-sum": _arithmetic(
        "The sum of the different values among n digits.", unique_sum, _unique_sum, 10, 10, 5000, sharpness=5.0
    ),
    "unique-count": _arithmetic(
        "How many different values there are among n digits.", unique_count, _unique_count, 10, 10, 3000, sharpness=5.0
    ),
    "first-large": Task(
        "Whether the first of n integers from 0 to 98 is above 49. Here order does matter.",
        first_large,
        ACCURACY,
        classes=("a small first element", "a large first element"),
        options={"n": 10},
        integers=99,
        recipe={"steps": 600},
        suggested_model="transformer",
    ),
    "half-range": Task(
        "The largest in the first half of n integers from 0 to 98, minus the smallest in the second half. "
        "Order matters only in part.",
        half_range,
        MAE,
        options={"n": 10},
        integers=99,
        rule=_half_range,
        recipe={"steps": 1500},
        suggested_model="transformer",
    ),
}
