"""Running a user's embedding in float64, so that rounding errors do not decide the ratio of two close sets."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from permlab._core import PermlabError, moved
from permlab.sorting.smooth import Embedding

_NARROWING = Tensor.float, Tensor.half, Tensor.bfloat16


def in_float64(embedding: Embedding, device: torch.device) -> Embedding:
    """A version of `embedding` for float64 sets on `device`, with one flat row of outputs for each set."""
    if isinstance(embedding, nn.Module):
        embedding = copy.deepcopy(embedding).to(device).double().eval().requires_grad_(False)

    def embed(sets: Tensor) -> Tensor:
        try:
            with _Float64(device):
                outputs = embedding(sets)
        except (RuntimeError, TypeError, IndexError) as error:
            raise PermlabError(
                f"the embedding failed on sets of shape {tuple(sets.shape)} on {device} ({error}); "
                "pass one that takes a tensor of shape (batch, n, d)"
            ) from error
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != sets.shape[:1]:
            raise PermlabError(
                "the embedding must return one tensor, with the sets on its first axis; wrap it in a function"
            )
        return outputs.reshape(len(sets), -1).double()

    return embed


class _Float64(TorchFunctionMode):
    """Converts what copying a module would miss: the weights that a function uses, and casts like `x.float()`."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        func = Tensor.double if func in _NARROWING else func
        result = func(*self._widened(args), **{name: self._widened(value) for name, value in (kwargs or {}).items()})
        # A new tensor is widened at once, so that what is later written into it is not lost in a copy.
        return self._widened(result) if isinstance(result, Tensor) and func is not Tensor.cpu else result

    def _widened(self, value: Any) -> Any:
        if isinstance(value, Tensor) and value.is_floating_point():
            return moved(value, self.device, torch.float64)
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        if type(value) in (list, tuple):
            return type(value)(map(self._widened, value))
        return value
