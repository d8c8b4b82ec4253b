"""How answers are scored."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Metric:
    name: str
    score: Callable[[Tensor, Tensor], Tensor]
    """From answers and targets to one number."""
    best_constant: Callable[[Tensor], Tensor]
    """From targets to the one answer that scores best on them."""
    higher_is_better: bool = False


def _accuracy(answers: Tensor, targets: Tensor) -> Tensor:
    return (answers == targets).double().mean()


def _rounded_accuracy(answers: Tensor, targets: Tensor) -> Tensor:
    return _accuracy(answers.round(), targets)


def _mae(answers: Tensor, targets: Tensor) -> Tensor:
    return (answers - targets).abs().mean()


def _rmse(answers: Tensor, targets: Tensor) -> Tensor:
    return (answers - targets).square().mean().sqrt()


def _mode(targets: Tensor) -> Tensor:
    return targets.mode().values


def _shares(targets: Tensor) -> Tensor:
    return targets.nanmean(0).nan_to_num()


def _mean_auc(answers: Tensor, targets: Tensor) -> Tensor:
    """The area under the ROC curve of each target on its measured labels, averaged over those with both classes."""
    from sklearn.metrics import roc_auc_score

    if not answers.isfinite().all():
        return torch.tensor(torch.nan)
    columns = zip(answers.expand_as(targets).T, targets.T, ~targets.T.isnan(), strict=True)
    measured = [(labels[known].numpy(), scores[known].numpy()) for scores, labels, known in columns]
    return torch.tensor([roc_auc_score(*pair) for pair in measured if len(set(pair[0])) == 2]).mean()


def _micro_f1(answers: Tensor, targets: Tensor) -> Tensor:
    """With one class for each example, this is the accuracy."""
    if targets.ndim == 1:
        return _accuracy(answers, targets)
    answers = answers.expand_as(targets).double()
    return 2 * (answers * targets).sum() / (answers.sum() + targets.sum()).clamp_min(1)


def _best_labels(targets: Tensor) -> Tensor:
    """The commonest class or, of several labels, as many of the commonest as gives the best F1."""
    if targets.ndim == 1:
        return _mode(targets)
    shares, order = targets.mean(0).sort(descending=True)
    count = (shares.cumsum(0) / (torch.arange(1, len(shares) + 1) + shares.sum())).argmax() + 1
    return torch.zeros_like(shares).index_fill(0, order[:count], 1)


ACCURACY = Metric("accuracy", _accuracy, _mode, higher_is_better=True)
ROUNDED_ACCURACY = Metric("accuracy", _rounded_accuracy, _mode, higher_is_better=True)
MAE = Metric("mean absolute error", _mae, Tensor.median)
RMSE = Metric("root mean squared error", _rmse, Tensor.mean)
MEAN_AUC = Metric("mean AUC", _mean_auc, _shares, higher_is_better=True)
MICRO_F1 = Metric("micro-F1", _micro_f1, _best_labels, higher_is_better=True)
