"""Repeating a computation on the CPU as a recorded list of operations.

In a step of a stack, a sixth of the time goes to Python's modules, to `torch.vmap` and to autograd, which decide anew
which operations to run. A trace records those operations once. Repeating them changes at most the rounding.
"""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
Layouts = tuple[tuple[torch.Size, tuple[int, ...]] | None, ...]
"""The shape and the strides of each argument."""
PLAIN_CALLS = 30
"""Recording takes as long as some dozens of calls, so it is not done for a shape that is rare."""
_RECORDING = threading.Lock()  # Recording changes some of torch's global state, so only one thread may do it at a time.


class TracedCalls(Generic[Result]):
    """Calls `work(*tensors)`, through one trace for each set of shapes.

    All that changes between calls must be an argument, or a tensor that is changed in place. The work may not read
    the value of a tensor into Python. It may take gradients, but its result has none.
    """

    def __init__(self, work: Callable[..., Result]) -> None:
        self.work = work
        self.traces: dict[Layouts, Callable[..., Result]] = {}
        self._calls = Counter[Layouts]()

    def __call__(self, *tensors: Tensor | None) -> Result:
        layouts = tuple(None if tensor is None else (tensor.shape, tensor.stride()) for tensor in tensors)
        if layouts not in self.traces:
            self._calls[layouts] += 1
            if self._calls[layouts] <= PLAIN_CALLS:
                return self.work(*tensors)
            self.traces[layouts] = self._trace(tensors)
        with torch.inference_mode():
            return self.traces[layouts](*tensors)

    def _trace(self, tensors: tuple[Tensor | None, ...]) -> Callable[..., Result]:
        from torch.fx.experimental.proxy_tensor import make_fx  # The import takes a second.

        with _RECORDING:
            trace = make_fx(lambda *arguments: self.work(*arguments))(*tensors)
        trace.graph.eliminate_dead_code()
        trace.recompile()
        return trace.forward
