"""Context managers that switch off some of PyTorch's fused kernels.

A fused kernel computes a whole layer in one fast operation. Some of them lack derivatives that permlab needs.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from permlab._core import devices
from permlab._core.layers import temporarily

_KERNELS = threading.RLock()  # The choice of kernels is global, so only one thread may change it at a time.


@contextmanager
def plain_kernels(device: torch.device) -> Iterator[None]:
    """Fused attention and recurrent kernels lack second derivatives, so use the plain ones."""
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    lstm = _LstmOnTheCpu() if device.type in devices.APPLE_GPUS else nullcontext()
    with (
        _KERNELS,
        sdpa_kernel(SDPBackend.MATH),
        temporarily(cudnn, enabled=False),
        temporarily(mkldnn, enabled=False),
        lstm,
    ):
        yield


@contextmanager
def differentiable(model: Any) -> Iterator[None]:
    """Switch off cuDNN if the model has a recurrent layer in evaluation mode, where cuDNN has no backward pass."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    if not any(isinstance(layer, nn.RNNBase) and not layer.training for layer in layers):
        yield
        return
    with _KERNELS, temporarily(torch.backends.cudnn, enabled=False):
        yield


class _LstmOnTheCpu(TorchFunctionMode):
    """Run `torch.lstm` on the CPU, because the fused LSTM of Apple's MPS cannot be switched off."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.lstm:
            return func(*args, **(kwargs or {}))
        return tuple(each.to(args[0].device) for each in func(*_on_the_cpu(args), **(kwargs or {})))


def _on_the_cpu(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_on_the_cpu, value))
    return value.cpu() if isinstance(value, Tensor) else value
