"""Repeating an optimiser step as a CUDA graph.

A step of a small model is about a hundred tiny kernels, and Python needs far longer to launch them than the GPU needs
to run them. A CUDA graph records the kernels once, and launches them all with one call.
"""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress

import torch
from torch import Tensor, nn

Step = Callable[[], Tensor]
"""Changes the weights, and returns the losses. It reads its inputs from tensors that stay in place."""


def uses_cuda_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class GraphedCalls:
    """Takes steps on a CUDA stream of its own, through one graph for each form of step.

    The first step of a form fills the caches. After the second it is recorded, unless the host had to wait during it.
    The third has other inputs, and is taken both ways. Only a graph that passes this check takes the later steps.
    """

    def __init__(self, network: nn.Module, states: list[Tensor], device: torch.device) -> None:
        """`states` are the tensors of the optimiser."""
        self.network, self.states, self.stream = network, states, torch.cuda.Stream(device)
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        """Each graph, with the tensors in which it leaves the losses and the gradients."""
        self._calls, self._has_failed = Counter[Hashable](), False
        self._memory = torch.cuda.graph_pool_handle()  # The graphs never run at the same time, so they share it.

    def call(self, step: Step, form: Hashable) -> Tensor:
        """Take one step, inside `torch.cuda.stream(calls.stream)`."""
        self._calls[form] += 1
        if form in self.graphs:
            if self._calls[form] == 3:
                return self._checked(step, *self.graphs[form])
            self.graphs[form][0].replay()
            return self.graphs[form][1][0].clone()
        if self._has_failed or self._calls[form] > 2:
            return step()
        losses, may_record = _without_waiting(step) if self._calls[form] == 2 else (step(), False)
        self.stream.synchronize()  # Other streams may read what this step has cached.
        if may_record:
            self._record(step, form)
        return losses

    def _record(self, step: Step, form: Hashable) -> None:
        """A recording runs no kernel, so one that fails leaves the weights and the optimiser as they were."""
        graph = torch.cuda.CUDAGraph()
        with ExitStack() as afterward, suppress(Exception):
            if gc.isenabled():  # CUDA refuses to free an old graph while a new one is recorded.
                gc.disable()
                afterward.callback(gc.enable)
            # cuBLAS keeps one workspace for each stream, so a graph is recorded on the stream that replays it.
            with torch.cuda.graph(graph, self._memory, self.stream, "thread_local"):
                results = [step(), *self._gradients()]
            self.graphs[form] = graph, results
        self._has_failed = form not in self.graphs

    def _checked(self, step: Step, graph: torch.cuda.CUDAGraph, results: list[Tensor]) -> Tensor:
        """Replay the graph, undo that, and take the plain step. If the two differ, no graph is used any more."""
        state = [each.detach() for each in (*self.network.parameters(), *self.network.buffers(), *self.states)]
        before = [each.clone() for each in state]
        graph.replay()
        replayed_losses, replayed = results[0].clone(), torch.cat([each.flatten() for each in results[1:]])
        for tensor, values in zip(state, before, strict=True):
            tensor.copy_(values)
        losses, gradient = step(), torch.cat([each.flatten() for each in self._gradients()])
        is_near = replayed.shape == gradient.shape and (replayed - gradient).norm() <= 1e-3 * gradient.norm()
        if not (is_near and torch.allclose(replayed_losses, losses, rtol=1e-4, atol=0)):
            self.graphs.clear()
            self._has_failed = True
        del results[1:]
        return losses

    def _gradients(self) -> list[Tensor]:
        return [weights.grad for weights in self.network.parameters() if weights.grad is not None]


def _without_waiting(step: Step) -> tuple[Tensor, bool]:
    """The losses of a step, and whether the host never had to wait for the GPU during it."""
    with warnings.catch_warnings(record=True) as caught, ExitStack() as afterward:
        warnings.simplefilter("always")
        afterward.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        torch.cuda.set_sync_debug_mode("warn")
        losses = step()
    return losses, not any("called a synchronizing" in str(warning.message) for warning in caught)
