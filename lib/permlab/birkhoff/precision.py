"""Full float32 precision for the passes that measure the effect of a small step.

A step of ε = 0.01 changes a value by less than one part in a hundred. bfloat16 holds two to three digits, and float16
and TF32 hold three to four, so the difference of two such passes is mostly rounding error.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from permlab._core import temporarily

HALF_TYPES = (torch.float16, torch.bfloat16)
_LOCK = threading.RLock()  # All threads share the precision of the backends.


def is_autocast(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Switch off autocast and TF32 within the block."""
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    backends = {
        "cuda": (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn),  # type: ignore[attr-defined]
        "cpu": (mkldnn.matmul, mkldnn.conv, mkldnn.rnn),  # type: ignore[attr-defined]
    }
    with _LOCK, ExitStack() as stack:
        if is_autocast(device):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        for backend in backends.get(device.type, ()):
            if backend.fp32_precision not in ("none", "ieee"):
                stack.enter_context(temporarily(backend, fp32_precision="ieee"))
        yield
