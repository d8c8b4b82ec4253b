"""Scoring a run on held-out data, in the given order and in others.

Evaluation has its own seeded generator, so looking at a run never changes how it trains.
"""

from collections.abc import Iterable, Iterator
from itertools import product, repeat
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from permlab._core import as_generator, tapped
from permlab.datasets.augmentation import rotated
from permlab.datasets.examples import Dataset, backward, in_chunks, shuffled
from permlab.diagnosis import encoding_variance
from permlab.training.run import Run

FINAL_EXAMPLES = 20_000
"""The most examples behind a final figure. No validation or test part of a built-in task is larger."""
_TRAINING_EXAMPLES, _CURVE_EXAMPLES, _VARIANCE_EXAMPLES, _VARIANCE_ORDERS = 2000, 200, 24, 6


def _arranged(run: Run, data: Dataset, rows: Tensor, ordering: str, generator: torch.Generator) -> Iterator[Any]:
    """Some rows as batches, each with its targets."""
    for places, batch in in_chunks(data.inputs, rows):
        if ordering == "permuted":
            batch = shuffled(batch, generator)
        elif ordering == "reversed":
            batch = backward(batch)
        elif ordering == "rotated":
            batch = rotated(batch, run.task.coordinates, generator)
        yield batch, data.targets[rows[places]]


def score(run: Run, data: Dataset, rows: Tensor, ordering: str = "given", orders: int = 1, rotations: int = 1) -> float:
    """The task's metric on some rows, with each input `given`, `permuted`, `reversed` or `rotated`."""
    generator = as_generator(run.settings.seed)
    batches = _arranged(run, data, rows, ordering, generator)
    return _metric(run, [(run.batch_scores(batch, orders, generator, rotations), truth) for batch, truth in batches])


def _metric(run: Run, scored: list[tuple[Tensor, Tensor]]) -> float:
    scores, targets = zip(*scored, strict=True)
    return float(run.task.metric.score(torch.cat([*map(run.task.objective.decide, scores)]), torch.cat(targets)))


def _in_random_orders(run: Run, data: Dataset, rows: Tensor, orders: int) -> Iterator[Iterator[Any]]:
    """Some rows as batches, each of which comes in several orders."""
    for _, batch in in_chunks(data.inputs, rows):
        yield map(shuffled, repeat(batch.to(run.device), orders), repeat(as_generator(run.settings.seed)))


def variances(run: Run, data: Dataset, rows: Tensor, orders: int) -> dict[str, float]:
    """Measure how much the outputs vary over `orders` random orders of each of some examples.

    `orbit_variance` is the mean variance of the scores. `max_prediction_variance` is the largest variance of a
    prediction, which for a classifier is its vector of probabilities. The two `unit` entries are those of Murphy
    (2021), Figure 4.6: the largest variance of the latent layer and of the scores, after each vector is scaled to
    length 1.
    """
    return _variances(run, _in_random_orders(run, data, rows, orders))


def _variances(run: Run, batches: Iterable[Iterable[Any]]) -> dict[str, float]:
    outputs, latents, seen = [], [], list[Tensor]()
    with tapped(run.model.network, "latent", lambda output: seen.append(output.clone())):
        for orders in batches:
            outputs.append(torch.stack([run.batch_scores(each, 1, 0).reshape(len(each), -1) for each in orders]))
            latents.append(torch.stack(seen).flatten(2).cpu())
            seen.clear()
    scores, latent = torch.cat(outputs, 1).double(), torch.cat(latents, 1).double()
    return {
        "orbit_variance": float(_total_variance(scores).mean()),
        "max_prediction_variance": float(_total_variance(run.task.objective.prediction(scores)).max()),
        "unit_latent_variance": _unit_variance(latent),
        "unit_output_variance": _unit_variance(scores),
    }


def _total_variance(values: Tensor) -> Tensor:
    """`values.var(0).sum(-1)`, which torch computes several times more slowly. Equal values give exactly 0."""
    differences = values - values[0]
    return (differences - differences.mean(0)).square().sum((0, -1)) / (len(values) - 1)


def _unit_variance(values: Tensor) -> float:
    return float(_total_variance(normalize(values, dim=-1) if values.shape[-1] > 1 else values).max())


class Curves:
    """Quick figures on a fixed part of the validation data. Every point uses the same orders, so they are made once."""

    def __init__(self, run: Run, data: Dataset) -> None:
        self.run, rows, seed = run, data.validation[:_CURVE_EXAMPLES], run.settings.seed
        orderings = ["given", "permuted", "rotated"] if run.task.coordinates else ["given", "permuted"]
        self.scored = {each: list(_arranged(run, data, rows, each, as_generator(seed))) for each in orderings}
        self.varied = list(map(list, _in_random_orders(run, data, rows[:_VARIANCE_EXAMPLES], _VARIANCE_ORDERS)))

    def point(self) -> dict[str, float]:
        """The figures of the model as it stands. Each metric is from a single order."""
        run, network, figures = self.run, self.run.model.network, {}
        for ordering, batches in self.scored.items():
            scored = [(run.batch_scores(_copied(batch), 1, 0), truth) for batch, truth in batches]
            figures[_name("validation", ordering)] = _metric(run, scored)
        figures |= _variances(run, (map(_copied, orders) for orders in self.varied))
        encoding = dict(network.named_parameters()).get(getattr(network, "positional_encoding", ""))
        if encoding is not None:
            figures["encoding_variance"] = encoding_variance(encoding.reshape(-1, encoding.shape[-1]))
        return figures


def _copied(batch: Any) -> Any:
    """A user's module may write to its inputs."""
    return batch.with_values(*map(Tensor.clone, batch.values))


def _name(part: str, ordering: str) -> str:
    return part if ordering == "given" else f"{part}_{ordering}"


def final_metrics(run: Run, data: Dataset) -> dict[str, float]:
    """The figures of `run.predict`, and of the best constant answer."""
    parts = {"train": data.train[:_TRAINING_EXAMPLES], "validation": data.validation, "test": data.test}
    asked = [("train", "given"), *product(("validation", "test"), ("given", "permuted", "reversed"))]
    asked += [("validation", "rotated"), ("test", "rotated")] if run.task.coordinates else []
    # A mean over uniformly drawn orders has one distribution, whatever order it starts from. Where that mean is
    # costly, three of the figures are therefore not drawn again.
    costly = run.inference_orders > 1 and len(data.test) > _TRAINING_EXAMPLES
    same = {"validation_permuted": "validation", "validation_reversed": "validation", "test_reversed": "test_permuted"}
    metrics: dict[str, float] = {}
    for part, ordering in asked:
        if (name := _name(part, ordering)) in same and costly:
            metrics[name] = metrics[same[name]]
        else:
            draws = run.inference_orders, run.inference_rotations
            metrics[name] = score(run, data, parts[part][:FINAL_EXAMPLES], ordering, *draws)
    constant = run.task.metric.best_constant(data.targets[data.train])
    return metrics | {"validation_constant": float(run.task.metric.score(constant, data.targets[data.validation]))}
