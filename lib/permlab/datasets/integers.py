"""Sets of random integers (Murphy 2021, Sections 4.4.1 and 5.5.1)."""

import torch
from torch import Tensor

from permlab._core.tensors import as_generator
from permlab.datasets.examples import Dataset
from permlab.symmetry.batches import Sets

TRAINING_SETS = 100_000
HELD_OUT_SETS = 2_000


def maximum(seed: int, n: int) -> Dataset:
    """Integers from 0 to 98, always ascending, so that the answer is also the last element."""
    x = _draw(seed, n, below=99).sort(1).values
    return _dataset(x, x[:, -1])


def first_large(seed: int, n: int) -> Dataset:
    """Integers from 0 to 98 in random order, and whether the first is above 49."""
    x = _draw(seed, n, below=99)
    return _dataset(x, (x[:, 0] > 49).long())


def variance(seed: int, n: int) -> Dataset:
    """Integers from 0 to 99, and their population variance."""
    x = _draw(seed, n, below=100)
    return _dataset(x, x.var(1, correction=0))


def total(seed: int, n: int) -> Dataset:
    """Integers from 0 to 99, and their sum."""
    x = _draw(seed, n, below=100)
    return _dataset(x, x.sum(1))


def spread(seed: int, n: int) -> Dataset:
    """Integers from 0 to 99, and the largest less the smallest."""
    x = _draw(seed, n, below=100)
    return _dataset(x, x.amax(1) - x.amin(1))


def unique_sum(seed: int, n: int) -> Dataset:
    """Integers from 0 to 9, and the sum of the different ones."""
    x = _draw(seed, n, below=10)
    return _dataset(x, _present(x) @ torch.arange(10.0))


def unique_count(seed: int, n: int) -> Dataset:
    """Integers from 0 to 9, and how many different ones there are."""
    x = _draw(seed, n, below=10)
    return _dataset(x, _present(x).sum(1))


def _present(digits: Tensor) -> Tensor:
    return torch.zeros(len(digits), 10).scatter(1, digits.long(), 1.0)


def _draw(seed: int, n: int, below: int) -> Tensor:
    return torch.randint(below, (TRAINING_SETS + 2 * HELD_OUT_SETS, n), generator=as_generator(seed)).float()


def _dataset(x: Tensor, targets: Tensor) -> Dataset:
    return Dataset.generated(Sets(x[..., None]), targets, HELD_OUT_SETS)
