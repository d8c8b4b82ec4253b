"""Repeating a computation as a CUDA graph.

A step of a small model is about a hundred tiny kernels, and Python needs far longer to launch them than the GPU needs
to run them. A CUDA graph records the kernels once, and launches them all with one call.
"""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_PLAIN_CALLS = 2
"""Before a graph is recorded, one call fills the caches, and the next shows whether the host has to wait."""


class GraphedCalls:
    """Calls `work(size)` on a CUDA stream of its own, through one graph for each size.

    The work must read and write only tensors that stay in place. Work that reads a value back to the host cannot be
    recorded, and is called in the plain way every time. So is work whose graph gives another result than a plain call.
    Use the calls inside `with calls.stream`.
    """

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self._calls, self._can_record = Counter[int](), True
        self._memory = torch.cuda.graph_pool_handle()  # The graphs never run at the same time, so they share it.

    def call(self, work: Callable[[int], Tensor], size: int, state: Callable[[], list[Tensor]]) -> None:
        """Do the work once. It returns a result by which to check its graph, and `state` lists what it changes."""
        self._calls[size] += 1
        if size in self.graphs:
            self.graphs[size].replay()
        elif not self._can_record:
            work(size)
        elif self._calls[size] < _PLAIN_CALLS:
            work(size)
            self.stream.synchronize()  # Other streams may read what this call has cached.
        elif self._calls[size] == _PLAIN_CALLS:
            self._can_record = not _waits_for_the_gpu(lambda: work(size))
        else:
            graph = torch.cuda.CUDAGraph()
            # cuBLAS keeps one workspace for each stream, so a graph is recorded on the stream that replays it.
            with _no_garbage_collection(), torch.cuda.graph(graph, self._memory, self.stream, "thread_local"):
                result = work(size)
            if _replays_as_plain_call(graph, result, lambda: work(size), state()):
                self.graphs[size] = graph
            else:
                self.graphs.clear()
                self._can_record = False


def _replays_as_plain_call(
    graph: torch.cuda.CUDAGraph, result: Tensor, work: Callable[[], Tensor], state: list[Tensor]
) -> bool:
    """Replay the graph, undo that, and do the work in the plain way. Say whether both gave the same result."""
    before = [tensor.detach().clone() for tensor in state]
    graph.replay()
    replayed = result.clone()
    for tensor, values in zip(state, before, strict=True):
        tensor.detach().copy_(values)
    return torch.allclose(replayed, work(), rtol=1e-4, atol=0, equal_nan=True)


def _waits_for_the_gpu(work: Callable[[], object]) -> bool:
    """Do the work, and say whether the host had to wait for the GPU during it."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return any("called a synchronizing" in str(warning.message) for warning in caught)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """CUDA refuses to free an old graph while a new one is recorded."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
