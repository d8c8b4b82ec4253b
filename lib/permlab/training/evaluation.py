"""Scoring a run on held-out data, in the given order and in others.

Evaluation has its own seeded generator, so looking at a run never changes how it trains.
"""

import torch
from torch import Tensor

from permlab.datasets.examples import Dataset, in_chunks
from permlab.diagnosis.variance import orbit_variance
from permlab.symmetry.orders import reversing_orders, shuffling_orders
from permlab.tensors import as_generator
from permlab.training.run import Run

_CURVE_EXAMPLES, _VARIANCE_EXAMPLES, _VARIANCE_ORDERS = 200, 24, 6


def score(run: Run, data: Dataset, rows: Tensor, ordering: str = "given", orders: int = 1) -> float:
    """The task's metric on some rows, with each input `given`, `permuted` or `reversed`."""
    generator, answers, targets = as_generator(run.settings.seed), [], []
    for places, batch in in_chunks(data.inputs, rows):
        if ordering == "permuted":
            batch = batch.permute(shuffling_orders(batch.real, seed=generator))
        elif ordering == "reversed":
            batch = batch.permute(reversing_orders(batch.real))
        answers.append(run.decide(run.batch_scores(batch, orders, generator)))
        targets.append(data.targets[rows[places]])
    return float(run.task.metric.score(torch.cat(answers), torch.cat(targets)))


def curve_point(run: Run, data: Dataset) -> dict[str, float]:
    """Quick figures on a fixed part of the validation data, each from a single order."""
    rows = data.validation[:_CURVE_EXAMPLES]
    variances = [
        orbit_variance(run.model, batch, samples=_VARIANCE_ORDERS, seed=run.settings.seed).values
        for _, batch in in_chunks(data.inputs, rows[:_VARIANCE_EXAMPLES])
    ]
    return {
        "validation": score(run, data, rows),
        "validation_permuted": score(run, data, rows, "permuted"),
        "orbit_variance": float(torch.cat(variances).mean()),
    }


def final_metrics(run: Run, data: Dataset) -> dict[str, float]:
    """The figures of `run.predict`. The training figure is taken on at most 2,000 examples."""
    parts = {
        "train": (data.train[:2000], "given"),
        "validation": (data.validation, "given"),
        "validation_permuted": (data.validation, "permuted"),
        "test": (data.test, "given"),
        "test_permuted": (data.test, "permuted"),
        "test_reversed": (data.test, "reversed"),
    }
    return {name: score(run, data, *part, run.inference_orders) for name, part in parts.items()}
