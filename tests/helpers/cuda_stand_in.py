"""CUDA's graphs and streams, imitated on the CPU.

As on a card, a capture runs the Python code but changes no tensor. A replay runs no Python code, and repeats the
captured operations on the same tensors, with the same Python numbers.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.first_values = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func._schema.is_mutable or func is torch.ops.aten.native_batch_norm.default:  # Its schema does not say so.
            self.first_values += [(tensor, tensor.clone()) for tensor in tensors_in(args)]
        result = func(*args, **kwargs or {})
        if not func.is_view and func.namespace == "aten":
            self.operations.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, result in self.operations:
            for old, new in zip(tensors_in(result), tensors_in(func(*args, **kwargs)), strict=True):
                old.data.copy_(new)


@contextmanager
def capture(graph, *_):
    with graph:
        yield
    for tensor, values in reversed(graph.first_values):
        tensor.data.copy_(values)


def imitate_cuda_graphs(monkeypatch):
    parts = {
        "CUDAGraph": Graph,
        "graph": capture,
        "graph_pool_handle": lambda: None,
        "Stream": lambda device: SimpleNamespace(synchronize=lambda: None),
        "stream": lambda stream: nullcontext(),
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: None,
    }
    for name, part in parts.items():
        monkeypatch.setattr(torch.cuda, name, part)
