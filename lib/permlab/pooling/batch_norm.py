"""Keeping a batch norm from learning the statistics of the padding, or of a part of the batch."""

from typing import Any

from torch import nn
from torch.overrides import TorchFunctionMode

from permlab._core import PermlabError


class NoBatchStatistics(TorchFunctionMode):
    """In this block, a batch norm that uses the statistics of its batch raises an error.

    Normalising each size of set separately removes whatever tells the sizes apart. The stored statistics do not do
    that, so the trained model would compute another function in evaluation mode.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.batch_norm and kwargs["training"]:
            raise PermlabError(
                "f is called separately for each size of set, or for each example, so its batch norm would train on "
                "other statistics than it uses in evaluation; use nn.LayerNorm, move the batch norm out of f, or "
                "freeze it with eval()"
            )
        return func(*args, **(kwargs or {}))


class KeepStoredStatistics(TorchFunctionMode):
    """In this block, a batch norm that trains leaves its running mean and variance as they are."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.batch_norm and kwargs["training"]:
            args = (args[0], None, None)
        return func(*args, **(kwargs or {}))
