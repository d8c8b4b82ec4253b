"""How answers are scored."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Metric:
    name: str
    score: Callable[[Tensor, Tensor], Tensor]
    """From answers and targets to one number."""
    best_constant: Callable[[Tensor], Tensor]
    """From targets to the one answer that scores best on them."""
    higher_is_better: bool = False


ACCURACY = Metric(
    "accuracy",
    lambda answers, targets: (answers == targets).double().mean(),
    lambda targets: targets.mode().values,
    higher_is_better=True,
)
MAE = Metric("mean absolute error", lambda answers, targets: (answers - targets).abs().mean(), Tensor.median)
RMSE = Metric(
    "root mean squared error", lambda answers, targets: (answers - targets).square().mean().sqrt(), Tensor.mean
)
