"""Turning what users pass into tensors and generators."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from permlab._core.errors import PermlabError, whole_number

Seed = int | torch.Generator
MAX_SEED = 2**32 - 1


def as_tensor(value: Any, name: str) -> Tensor:
    """Accept a tensor, a NumPy array or nested lists."""
    if isinstance(value, Tensor):
        return value
    try:
        return torch.from_numpy(np.array(value, order="C"))
    except (TypeError, ValueError):
        raise PermlabError(
            f"{name} is not a rectangular array of numbers that fit in 64 bits; "
            "pass a tensor, a NumPy array, or nested lists whose rows have equal length"
        ) from None


def as_float(value: Any, name: str) -> Tensor:
    """Like `as_tensor`, with integers converted to the default floating-point type."""
    tensor = as_tensor(value, name)
    return tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype())


def as_mask(mask: Any, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Check a mask against the shape `(..., n)` of the sets that it describes."""
    result = as_tensor(mask, "mask")
    if result.shape != shape:
        raise PermlabError(
            f"mask has shape {tuple(result.shape)} but x holds sets of {shape[-1]} elements; "
            f"pass a mask of shape {tuple(shape)}"
        )
    if result.dtype == torch.bool and result.device == device:
        return result
    if result.dtype != torch.bool and not torch.compiler.is_compiling() and not ((result == 0) | (result == 1)).all():
        raise PermlabError("mask holds values other than 0 and 1; pass True at real elements, False at padding")
    return result.to(device, torch.bool)


def require_finite(tensor: Tensor, name: str) -> Tensor:
    """Refuse NaN and infinity, naming the first such entry."""
    bad = ~tensor.isfinite()
    if bad.any():
        where = tuple(bad.nonzero()[0].cpu().tolist())
        kind = "NaN" if tensor[where].isnan() else "an infinite value"
        raise PermlabError(f"{name} has {kind} at index {list(where)}; replace it with a finite number")
    return tensor


def as_generator(seed: Seed) -> torch.Generator:
    """A CPU generator. Drawing on the CPU gives a seed the same meaning on every device."""
    if isinstance(seed, torch.Generator):
        return seed
    return torch.Generator().manual_seed(whole_number("seed", seed, 0, MAX_SEED))


def fresh_generator(seed: Seed | None) -> torch.Generator:
    """A CPU generator for code that serves training. Without a seed, it takes one from torch's global generator.

    So every call draws new numbers, and `torch.manual_seed` fixes them all, as it does for dropout.
    """
    return as_generator(int(torch.randint(MAX_SEED, (), device="cpu")) if seed is None else seed)


def as_rows(outputs: Tensor, count: int) -> Tensor:
    """One flat row for each of `count` examples."""
    if not isinstance(outputs, Tensor) or outputs.shape[:1] != (count,):
        found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        raise PermlabError(
            f"the model returned {found} for {count} examples; "
            "wrap it in a function that returns one tensor, with the examples on its first axis"
        )
    return outputs.reshape(count, -1)
