"""scikit-learn's handwritten digits, as sets of points."""

from typing import Any

import torch

from permlab._core import PermlabError, as_tensor
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.metrics import ACCURACY
from permlab.symmetry import Sets


def digit_sets(images: Any) -> Sets:
    """Turn `(batch, 8, 8)` images with ink from 0 to 16 into sets of (x, y, ink) points.

    Each inked pixel is a point, listed in reading order. x runs rightward and y upward, from 0 to 7.
    """
    ink = as_tensor(images, "images").float()
    if ink.shape[1:] not in ((8, 8), (64,)):
        raise PermlabError(f"images has shape {tuple(ink.shape)}; pass (batch, 8, 8) or (batch, 64)")
    ink, pixel = ink.flatten(1), torch.arange(64.0, device=ink.device)
    return Sets(torch.stack(torch.broadcast_tensors(pixel % 8, 7 - pixel // 8, ink), -1), ink > 0).trimmed()


def digits(seed: int) -> Dataset:
    """1,797 digits: 1,257 for training, 180 for validation and 360 for test."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    return Dataset.stratified(digit_sets(images), torch.tensor(labels).long(), 180, 360, seed)


TASKS = {
    "digits": Task(
        "Which handwritten digit a set of (x, y, ink) points shows. Points come in reading order.",
        digits,
        ACCURACY,
        features=3,
        classes=tuple(f"digit {digit}" for digit in range(10)),
        largest=64,
        recipe={"steps": 1500, "learning_rate": 0.01, "jitter": 0.1},
        model_recipes={
            "deepsets": {"steps": 2000},
            "gru": {"steps": 400},
            "set-transformer": {"steps": 900},
            "transformer": {"steps": 900},
            "sort": {"learning_rate": 0.006, "columns": 24, "width": 128},
        },
    )
}
