"""Scoring a run on held-out data, in the given order and in others.

Evaluation has its own seeded generator, so looking at a run never changes how it trains.
"""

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
_TRAINING_EXAMPLES = 2000
CURVE_EXAMPLES, VARIANCE_EXAMPLES, VARIANCE_ORDERS = 200, 24, 6


def score(run: Run, data: Dataset, rows: Tensor, ordering: str = "given", orders: int = 1, rotations: int = 1) -> float:
    """The task's metric on some rows, with each input `given`, `permuted`, `reversed` or `rotated`."""
    generator, answers, targets = as_generator(run.settings.seed), [], []
    for places, batch in in_chunks(data.inputs, rows):
        if ordering == "permuted":
            batch = shuffled(batch, generator)
        elif ordering == "reversed":
            batch = backward(batch)
        elif ordering == "rotated":
            batch = rotated(batch, run.task.coordinates, generator)
        answers.append(run.task.objective.decide(run.batch_scores(batch, orders, generator, rotations)))
        targets.append(data.targets[rows[places]])
    return float(run.task.metric.score(torch.cat(answers), torch.cat(targets)))


def variances(run: Run, data: Dataset, rows: Tensor, orders: int) -> dict[str, float]:
    """Measure how much the outputs vary over `orders` random orders of each of some examples.

    `orbit_variance` is the mean variance of the scores. `max_prediction_variance` is the largest variance of a
    prediction, which for a classifier is its vector of probabilities. The two `unit` entries are those of Murphy
    (2021), Figure 4.6: the largest variance of the latent layer and of the scores, after each vector is scaled to
    length 1.
    """
    outputs, latents = [], []
    seen: list[Tensor] = []
    with tapped(run.model.network, "latent", lambda output: seen.append(output.clone())):
        for _, batch in in_chunks(data.inputs, rows):
            outputs.append(run.shuffled_scores(batch, orders, run.settings.seed).reshape(orders, len(batch), -1))
            latents.append(torch.stack(seen).flatten(2).cpu())
            seen.clear()
    return variance_figures(run, torch.cat(outputs, 1), torch.cat(latents, 1))


def variance_figures(run: Run, scores: Tensor, latent: Tensor) -> dict[str, float]:
    """The result of `variances`, from scores and latent layers of shape `(orders, examples, numbers)`."""
    scores, latent = scores.double(), latent.double()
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


def encoding_figures(run: Run) -> dict[str, float]:
    """The variance of the model's positional encoding. The result is empty if it has none."""
    network = run.model.network
    encoding = dict(network.named_parameters()).get(getattr(network, "positional_encoding", ""))
    if encoding is None:
        return {}
    return {"encoding_variance": encoding_variance(encoding.reshape(-1, encoding.shape[-1]))}


def curve_point(run: Run, data: Dataset) -> dict[str, float]:
    """Quick figures on a fixed part of the validation data. The metrics are each from a single order."""
    rows = data.validation[:CURVE_EXAMPLES]
    return {
        "validation": score(run, data, rows),
        "validation_permuted": score(run, data, rows, "permuted"),
        **({"validation_rotated": score(run, data, rows, "rotated")} if run.task.coordinates else {}),
        **variances(run, data, rows[:VARIANCE_EXAMPLES], VARIANCE_ORDERS),
        **encoding_figures(run),
    }


def final_metrics(run: Run, data: Dataset) -> dict[str, float]:
    """The figures of `run.predict`, and of the best constant answer."""
    parts = {
        "train": (data.train[:_TRAINING_EXAMPLES], "given"),
        "validation": (data.validation, "given"),
        "validation_permuted": (data.validation, "permuted"),
        "validation_reversed": (data.validation, "reversed"),
        "test": (data.test, "given"),
        "test_permuted": (data.test, "permuted"),
        "test_reversed": (data.test, "reversed"),
    }
    if run.task.coordinates:
        parts |= {"validation_rotated": (data.validation, "rotated"), "test_rotated": (data.test, "rotated")}
    # A mean over uniformly drawn orders has one distribution, whatever order it starts from. Where that mean is
    # costly, three of the figures are therefore not drawn again.
    costly = run.inference_orders > 1 and len(data.test) > _TRAINING_EXAMPLES
    same = {"validation_permuted": "validation", "validation_reversed": "validation", "test_reversed": "test_permuted"}
    metrics: dict[str, float] = {}
    for name, (rows, ordering) in parts.items():
        if costly and name in same:
            metrics[name] = metrics[same[name]]
        else:
            draws = run.inference_orders, run.inference_rotations
            metrics[name] = score(run, data, rows[:FINAL_EXAMPLES], ordering, *draws)
    constant = run.task.metric.best_constant(data.targets[data.train])
    return metrics | {"validation_constant": float(run.task.metric.score(constant, data.targets[data.validation]))}
