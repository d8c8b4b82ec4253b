"""Running a user's embedding in float64, so that rounding errors do not decide the ratio of two close sets."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from permlab._core import PermlabError, moved
from permlab.calling import Subject, as_real, named_leaves
from permlab.calling.padding import parameters_of, requires_padding
from permlab.sorting.smooth import Embedding
from permlab.symmetry import Sets

_NARROWING = Tensor.float, Tensor.half, Tensor.bfloat16
_NO_GRADIENT = (
    "the embedding has no gradient, which the search needs; write it with torch operations, or call distortion with "
    "steps=0"
)


@contextmanager
def in_float64(embedding: Callable[..., Any], device: torch.device) -> Iterator[Embedding]:
    """A version of `embedding` for float64 sets on `device`, with one flat row of outputs for each set.

    Inside the block, the modules that it uses are in evaluation mode. Afterward they are as they were.
    """
    if isinstance(embedding, nn.Module):
        embedding = copy.deepcopy(embedding).to(device).double().requires_grad_(False)
    subject = Subject(embedding, torch.empty(0))
    takes_index = [each.name for each in parameters_of(embedding, 1)][1:2] in (["index"], ["batch"])
    takes_mask = not takes_index and requires_padding(embedding, Sets(torch.empty(0, 0)))

    def inputs(sets: Tensor) -> Any:
        if takes_index:  # PyTorch Geometric pools one table of rows, with the number of the set of each row.
            return sets.flatten(0, 1), torch.arange(len(sets), device=device).repeat_interleave(sets.shape[1])
        return Sets(sets, torch.ones_like(sets[..., 0], dtype=torch.bool)) if takes_mask else sets

    def embed(sets: Tensor) -> Tensor:
        try:
            with _Float64(device):
                result = subject.call(inputs(sets.clone()))  # The embedding may write to its input.
        except PermlabError:
            raise
        except (RuntimeError, TypeError, IndexError, ValueError, AssertionError) as error:
            if "numpy() on Tensor that requires grad" in str(error):
                raise PermlabError(_NO_GRADIENT) from error
            raise PermlabError(
                f"the embedding failed on sets of shape {tuple(sets.shape)} on {device} ({error}); "
                "pass one that takes a tensor of shape (batch, n, d), or an aggregation of PyTorch Geometric"
            ) from error
        outputs = [leaf for _, leaf in named_leaves(result, numbers=True)]
        if len(outputs) != 1 or outputs[0].shape[:1] != sets.shape[:1] or not outputs[0].numel():
            raise PermlabError(
                "the embedding must return one tensor, with the sets on its first axis; wrap it in a function"
            )
        if sets.requires_grad and torch.is_grad_enabled() and not outputs[0].requires_grad:
            raise PermlabError(_NO_GRADIENT)
        return as_real(outputs[0]).reshape(len(sets), -1).to(device, torch.float64)

    with subject.sandboxed():
        yield embed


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
