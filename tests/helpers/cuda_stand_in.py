"""CUDA's graphs and streams, imitated on the fake device.

As on a card, a capture runs the Python code but changes no tensor of the device. A replay runs no Python code, and
repeats the device's operations on the same tensors. So Python's numbers, and all that the CPU has computed or drawn,
stay as they were in the capture. A capture is refused if the host would have to wait for the device.
"""

import warnings
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from elsewhere import DEVICE, INDEXING, Elsewhere, Remote, aten

READS_BACK = (aten._local_scalar_dense, aten.equal, aten.allclose, aten.is_nonzero, aten.linalg_matrix_exp)


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def host_must_wait(func, args, kwargs, result):
    """Whether an operation reads a value back, has a shape that depends on values, or copies to or from the host."""
    places = {isinstance(each, Remote) for each in tensors_in((args, kwargs, result)) if each.ndim}
    if func.overloadpacket in (aten.copy_, aten._to_copy):
        return len({isinstance(each, Remote) for each in tensors_in((args, result))}) > 1
    if func.overloadpacket in INDEXING:
        has_mask = any(index.dtype == torch.bool for index in tensors_in(args[1]))
        return True in places and (has_mask or False in places)
    is_remote = any(isinstance(each, Remote) for each in tensors_in(args))
    return is_remote and (func.overloadpacket in READS_BACK or torch.Tag.dynamic_output_shape in func.tags)


def held(values):
    """The numbers of the device, in the shapes that they have now, and copies of the host's."""
    return tree_map_only(torch.Tensor, lambda t: t.held.detach() if isinstance(t, Remote) else t.clone(), values)


class Graph:
    def __init__(self):
        self.operations, self.first_values, self.replays = [], [], 0

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        with torch.utils._python_dispatch._disable_current_modes():
            for func, args, kwargs, result in self.operations:
                for old, new in zip(tensors_in(result), tensors_in(func(*args, **kwargs)), strict=True):
                    old.copy_(new)


class Card(Elsewhere):
    """The fake device, with CUDA's rules for a capture."""

    def __init__(self):
        super().__init__()
        self.graph, self.debug_mode = None, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, graph = kwargs or {}, self.graph
        if graph and (func._schema.is_mutable or func is aten.native_batch_norm.default):  # Its schema does not say so.
            remote = [each.held for each in tensors_in(args) if isinstance(each, Remote)]
            graph.first_values += [(each.detach(), each.clone()) for each in remote]
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if (graph or self.debug_mode) and host_must_wait(func, args, kwargs, result):
            self.wait(func)
        is_remote = any(isinstance(each, Remote) for each in tensors_in((args, result)))
        if graph and is_remote and not func.is_view and torch.Tag.inplace_view not in func.tags:
            on_cpu = kwargs | {"device": torch.device("cpu")} if "device" in kwargs else kwargs
            graph.operations.append((func, *held((args, on_cpu, result))))
        return result

    def wait(self, cause):
        if self.graph:
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({cause})")
        if self.debug_mode:
            warnings.warn(f"called a synchronizing CUDA operation ({cause})", stacklevel=2)

    @contextmanager
    def capture(self, graph, *_):
        self.graph = graph
        try:
            yield
        finally:
            self.graph = None
            with torch.utils._python_dispatch._disable_current_modes():
                for tensor, values in reversed(graph.first_values):
                    tensor.copy_(values)


class Generator(torch.Generator):
    """CUDA's global generator, whose state cannot be read during a capture."""

    def get_state(self):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("Cannot call CUDAGeneratorImpl::current_seed during CUDA graph capture")
        return super().get_state()


@contextmanager
def imitated_card(monkeypatch):
    """Within the block, runs on the fake device get CUDA graphs."""
    card = Card()
    parts = {
        "CUDAGraph": Graph,
        "graph": card.capture,
        "graph_pool_handle": lambda: None,
        "is_current_stream_capturing": lambda: card.graph is not None,
        "default_generators": (Generator(),),
        "Stream": lambda device: SimpleNamespace(synchronize=lambda: card.wait("synchronize")),
        "stream": lambda stream: nullcontext(),
        "synchronize": lambda device: card.wait("synchronize"),
        "get_sync_debug_mode": lambda: card.debug_mode,
        "set_sync_debug_mode": lambda mode: setattr(card, "debug_mode", mode),
    }
    for name, part in parts.items():
        monkeypatch.setattr(torch.cuda, name, part)
    monkeypatch.setattr(Remote, "tolist", lambda tensor: tensor.cpu().tolist())
    monkeypatch.setattr("permlab.training.executors.uses_cuda_graphs", lambda device: device == DEVICE)
    with card:
        yield DEVICE
