"""Avoiding the fused kernels that lack a derivative which permlab needs."""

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

_KERNELS = threading.RLock()  # All threads share the choice of kernels.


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
    """Let a recurrent layer in evaluation mode have a backward pass. cuDNN's has none."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    if not any(isinstance(layer, nn.RNNBase) and not layer.training for layer in layers):
        yield
        return
    with _KERNELS, temporarily(torch.backends.cudnn, enabled=False):
        yield


class _LstmOnTheCpu(TorchFunctionMode):
    """MPS has no switch for its fused LSTM, so that one operation runs on the CPU."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.lstm:
            return func(*args, **(kwargs or {}))
        return tuple(each.to(args[0].device) for each in func(*_on_the_cpu(args), **(kwargs or {})))


def _on_the_cpu(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_on_the_cpu, value))
    return value.cpu() if isinstance(value, Tensor) else value
