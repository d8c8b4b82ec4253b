"""Context managers that switch off some of PyTorch's fused kernels.

A fused kernel computes a whole layer in one fast operation. Some of them lack derivatives that permlab needs, and
some round more than float32 does.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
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


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """Compute float32 in full, and not in TF32 or bfloat16. Every setting of torch is as it was afterward.

    cuDNN is switched off, and its own precision is left alone. Its initial setting cannot be restored once it has been
    changed, and `torch.backends.cudnn.flags` raises an error while it disagrees with the older `allow_tf32`.
    """
    backends: Any = torch.backends
    mkldnn, cudnn = backends.mkldnn, backends.cudnn
    operations = {"cuda": [backends.cuda.matmul], "cpu": [mkldnn.matmul, mkldnn.conv, mkldnn.rnn]}.get(device.type, [])
    with _KERNELS, ExitStack() as restore:
        if any(map(_rounds, operations)):
            _clear_precisions(restore)
        if device.type == "cuda" and (_rounds(cudnn.conv) or _rounds(cudnn.rnn)):
            restore.enter_context(temporarily(cudnn, enabled=False))
        yield


def _rounds(operation: Any) -> bool:
    return operation.fp32_precision not in ("none", "ieee")


def _clear_precisions(restore: ExitStack) -> None:
    """Remove the settings that lower the precision of oneDNN and of CUDA's matrix products, until `restore` closes.

    An operation without a setting of its own reports that of its backend, which in turn reports the general one. So
    the settings are cleared from the top down, and each value that is read belongs to the level that reports it.
    """
    backends: Any = torch.backends
    mkldnn = backends.mkldnn
    for level in (backends, backends.cudnn):
        restore.enter_context(temporarily(level, fp32_precision="none"))
    restore.callback(mkldnn.set_flags, _fp32_precision=mkldnn.fp32_precision)  # Its attribute sets the general level.
    mkldnn.set_flags(_fp32_precision="none")
    operations = (backends.cuda.matmul, mkldnn.matmul, mkldnn.conv, mkldnn.rnn)
    for operation in operations:
        restore.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
    with suppress(RuntimeError):  # torch's older setting can be read only if it agrees with the newer ones.
        restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    for operation in operations:
        operation.fp32_precision = "none"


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
