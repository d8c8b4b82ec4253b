"""Which differences between outputs a diagnosis puts down to rounding."""

import torch
from torch import Tensor


def rounding_level(outputs: Tensor) -> float:
    """The largest difference that counts as a rounding error: 100 units in the last place of the largest output."""
    precision = torch.finfo(outputs.dtype if outputs.is_floating_point() else torch.float64)
    return 100 * precision.eps * max(float(outputs.abs().max()), 1.0)
