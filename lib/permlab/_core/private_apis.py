"""Every use of a private API of Python, torch, PyTorch Geometric or Ray.

A new release of these libraries may change any of them. tests/core/test_private_apis.py says which one.
"""

import gc
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils.checkpoint import CheckpointFunction, checkpoint

_CHECKPOINT = inspect.unwrap(checkpoint).__code__
_REENTRANT = CheckpointFunction.forward.__code__
CachedFunction: Any = type(cache(int))
"""The class of what `functools.lru_cache` and `functools.cache` return."""


def is_batch_norm(layer: nn.Module) -> bool:
    """Whether a layer is any of torch's batch norms, or derives from one."""
    return isinstance(layer, nn.modules.batchnorm._BatchNorm)


def is_hooked(module: nn.Module) -> bool:
    """Whether a forward hook watches this module or a layer of it. A faster formula must then not skip them."""
    return any(layer._forward_hooks or layer._forward_pre_hooks for layer in module.modules())


def hooks_of(layers: Iterable[nn.Module]) -> list[Callable[..., Any]]:
    """The hooks that run before and after the forward and the backward pass of these layers, or of every module."""
    tables = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
    own = [hook for layer in layers for table in tables for hook in getattr(layer, table).values()]
    return own + [hook for table in tables for hook in getattr(nn.modules.module, f"_global{table}").values()]


def cached_results(cached: Any) -> dict[Any, Any]:
    """What a `CachedFunction` holds, by its own keys. Python shows that only to its garbage collector."""
    table = _table_of(cached)
    if cached.cache_parameters()["maxsize"] is None:
        return dict(table)
    links = gc.get_referents(cached)[1 : 1 + 3 * len(table)]  # Each has a key, a result and its own class.
    return dict(zip(links[::3], links[1::3], strict=True))


def copy_of_cache(cached: Any) -> Any:
    """A `CachedFunction` with the same function and the same results, and with no limit on their number."""
    twin = lru_cache(None, cached.cache_parameters()["typed"])(cached.__wrapped__)
    _table_of(twin).update(cached_results(cached))
    return twin


def _table_of(cached: Any) -> dict[Any, Any]:
    return [each for each in gc.get_referents(cached) if type(each) is dict and each is not vars(cached)][-1]


def running_frames() -> dict[int, Any]:
    """The innermost frame of each thread, by its identifier."""
    return sys._current_frames()


def unchanged_for_autograd(tensor: Tensor) -> AbstractContextManager[None]:
    """Autograd does not count what this block writes to the tensor. The block must restore the values itself."""
    return torch.autograd._unsafe_preserve_version_counter(tensor)


def before_each_write(notice: Callable[[Tensor], None]) -> AbstractContextManager[Any]:
    """A context in which `notice` gets each tensor to which an operation of this thread is about to write."""
    return _BeforeEachWrite(notice)


class _BeforeEachWrite(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, notice: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._notice = notice

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operation would load the compiler.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for place, name in _written_arguments(func):
            value = args[place] if place < len(args) else kwargs.get(name)
            for each in value if isinstance(value, list | tuple) else [value]:
                if isinstance(each, Tensor):
                    self._notice(each)
        return func(*args, **kwargs)


@cache
def _written_arguments(operation: Any) -> list[tuple[int, str]]:
    """The schema of batch norm does not say that it writes to its statistics."""
    arguments = enumerate(operation._schema.arguments if hasattr(operation, "_schema") else ())
    return [(place, each.name) for place, each in arguments if each.is_write or each.name.startswith("running_")]


def uncompiled(model: Any) -> Any:
    """The module inside the result of `torch.compile`. Any other model is returned as it is."""
    return dict(model.named_children()).get("_orig_mod", model) if isinstance(model, nn.Module) else model


def own_tensors(layer: nn.Module) -> list[Tensor]:
    """A layer's own parameters and buffers. `parameters(recurse=False)` is much slower."""
    return [each for each in (*layer._parameters.values(), *layer._buffers.values()) if each is not None]


def table_of_buffers(layer: nn.Module) -> dict[str, Tensor | None]:
    """A layer's own buffers by name, in the dictionary to which `register_buffer` adds."""
    return layer._buffers


def replace_buffers(layer: nn.Module, replacement: Callable[[Tensor], Tensor]) -> Callable[[], None]:
    """Give a layer a new table of buffers. The function that is returned puts its earlier table back."""
    earlier = layer._buffers
    vars(layer)["_buffers"] = {name: None if each is None else replacement(each) for name, each in earlier.items()}
    return lambda: vars(layer).update(_buffers=earlier)


def repeating_checkpoints(ignored: Any) -> int:
    """How many checkpoints are running, if gradients are needed. A reentrant one runs its function without them."""
    count, needs_gradients, frame = 0, torch.is_grad_enabled(), inspect.currentframe()
    while frame is not None:
        if frame.f_code is _REENTRANT:
            needs_gradients |= bool(frame.f_locals["ctx"].next_functions)
        elif frame.f_code is _CHECKPOINT:
            count += frame.f_locals["function"] is not ignored
        frame = frame.f_back
    return count if needs_gradients else 0


def base_of(tensor: Tensor) -> Tensor | None:
    """The tensor whose memory a view shows, or None for a tensor that is no view."""
    return tensor._base


def operations_are_intercepted() -> bool:
    """Whether a transform of `torch.func` or a dispatch mode is watching torch's operations."""
    return torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack() > 0


def without_function_modes() -> AbstractContextManager[Any]:
    """A context in which no `TorchFunctionMode` sees torch's operations."""
    return torch._C.DisableTorchFunction()


def compiler_is_loaded() -> bool:
    """Whether any function can have been compiled. Loading the compiler only to ask it would take seconds."""
    return "torch._dynamo" in sys.modules


def mark_as_constant(function: Callable[..., Any]) -> None:
    """As `torch.compiler.assume_constant_result`, which would spend seconds on loading the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]


def untraced() -> AbstractContextManager[Any]:
    """A context in which torch's operations give real numbers, even while `torch.export` traces their caller."""
    return _disable_current_modes()


def remembers_its_graphs(graphs: Any) -> bool:
    """Whether a PyG object was collated from a list of graphs, so that `to_data_list` can undo that."""
    try:
        return hasattr(graphs, "_slice_dict")
    except KeyError:  # A heterogeneous graph takes any name that ends in _dict for an attribute of its types.
        return False


@contextmanager
def ray_without_outside_contact() -> Iterator[None]:
    """Make `ray.init` bind to loopback and leave out Ray's API server.

    That server asks the cloud providers' metadata services where it runs, even when usage reports and the dashboard
    are off. No setting stops that, and a sweep needs no such server.
    """
    from ray._private import node, ray_constants

    with patch.object(node.Node, "start_api_server"), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield
