"""Running a model on many rearrangements of one input."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_rows
from permlab.symmetry import Batch, Model, on_model_device


def one_example(model: Model, inputs: Any) -> Batch:
    """A batch of exactly one example, without its padding, ready for `model`."""
    batch = on_model_device(model, inputs)
    if len(batch) != 1:
        raise PermlabError(
            f"the input holds {len(batch)} examples but an orbit belongs to one; "
            "pass inputs[:1], or x[None] for a single set"
        )
    return batch.trimmed()


@torch.no_grad()
def outputs_in_orders(model: Model, example: Batch, orders: Tensor) -> Tensor:
    """The model's output for one example in each of `(m, n)` orders, as `(m, outputs)` on the CPU."""
    return _outputs(model, example, example.permute, orders)


@torch.no_grad()
def outputs_when_mixed(model: Model, example: Batch, matrices: Tensor, positions: Tensor) -> Tensor:
    """The same for `(m, k, k)` doubly stochastic matrices, which act on the k `positions` only."""
    return _outputs(model, example, lambda part: example.mix(embed(part, positions, example.n)), matrices)


def embed(matrices: Tensor, positions: Tensor, n: int) -> Tensor:
    """`(m, n, n)` matrices that act as `matrices` on `positions` and leave all others alone."""
    whole = torch.eye(n, dtype=matrices.dtype, device=matrices.device).repeat(len(matrices), 1, 1)
    whole[:, positions[:, None], positions] = matrices
    return whole


def _outputs(model: Model, example: Batch, rearrange: Callable[[Tensor], Batch], items: Tensor) -> Tensor:
    most = 512 if example.x.is_cpu else 2048  # a CPU is quickest on what fits its cache
    chunks = items.split(max(1, min(most, 2**20 // example.n**2)))
    return require_finite_outputs(torch.cat([as_rows(rearrange(each).feed(model), len(each)).cpu() for each in chunks]))


def require_finite_outputs(outputs: Tensor) -> Tensor:
    if not outputs.isfinite().all():
        raise PermlabError("the model returned NaN or infinity for this input; try less extreme values")
    return outputs
