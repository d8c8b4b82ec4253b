"""The figures that a run of a sweep can be asked for, by name."""

from collections.abc import Callable
from functools import partial

import torch

from permlab.datasets.examples import Dataset, in_chunks
from permlab.training.evaluation import score, variances
from permlab.training.run import PI_SGD_ORDERS, Run

TRAINING_EXAMPLES, VARIANCE_EXAMPLES = 2000, 200
SAMPLED_ORDERS = (1, 3, 7)


def _metric(run: Run, data: Dataset, part: str, ordering: str = "given", orders: int | None = None) -> float:
    rows = data.train[:TRAINING_EXAMPLES] if part == "train" else getattr(data, part)
    return score(run, data, rows, ordering, orders or run.inference_orders, run.inference_rotations)


def voted_accuracy(run: Run, data: Dataset) -> float:
    """Test accuracy of the most frequent rounded output over 20 sampled orders, as in the code of Murphy (2021).

    `run.predict` takes the mean of the outputs, as the text of Murphy (2021) does.
    """
    right = [
        run.shuffled_scores(batch, PI_SGD_ORDERS, run.settings.seed).round().mode(0).values
        == data.targets[data.test[places]]
        for places, batch in in_chunks(data.inputs, data.test)
    ]
    return float(torch.cat(right).double().mean())


def _max_prediction_variance(run: Run, data: Dataset) -> float:
    return variances(run, data, data.validation[:VARIANCE_EXAMPLES], PI_SGD_ORDERS)["max_prediction_variance"]


FIGURES: dict[str, Callable[[Run, Dataset], float]] = {
    "train": partial(_metric, part="train"),
    "validation": partial(_metric, part="validation"),
    "test": partial(_metric, part="test"),
    "test_permuted": partial(_metric, part="test", ordering="permuted"),
    "test_reversed": partial(_metric, part="test", ordering="reversed"),
    **{f"test_{count}": partial(_metric, part="test", ordering="permuted", orders=count) for count in SAMPLED_ORDERS},
    "test_voted": voted_accuracy,
    "max_prediction_variance": _max_prediction_variance,
    "encoding_variance": lambda run, data: run.history[-1]["encoding_variance"],
}
