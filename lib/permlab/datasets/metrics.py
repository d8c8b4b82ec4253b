"""How answers are scored."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Metric:
    name: str
    score: Callable[[Tensor, Tensor], Tensor]
    """From answers and targets to one number."""
    higher_is_better: bool = False


ACCURACY = Metric("accuracy", lambda answers, targets: (answers == targets).double().mean(), higher_is_better=True)
MAE = Metric("mean absolute error", lambda answers, targets: (answers - targets).abs().mean())
RMSE = Metric("root mean squared error", lambda answers, targets: (answers - targets).square().mean().sqrt())
