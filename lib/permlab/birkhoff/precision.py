from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from permlab._core.kernels import without_tf32

HALF_TYPES = (torch.float16, torch.bfloat16)


def is_autocast(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Switch off autocast and TF32 within the block."""
    with torch.autocast(device.type, enabled=False) if is_autocast(device) else nullcontext(), without_tf32(device):
        yield
