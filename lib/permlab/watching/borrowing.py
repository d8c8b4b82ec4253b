"""Using a model in the middle of its training, so that the training cannot tell.

The sandbox of `Subject` restores the modes, the buffers and the random generators. This file adds what only a loop
has: wrappers, autocast, the user's hooks, and other processes.
"""

import copy
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, private_apis
from permlab.calling import leaves_of
from permlab.calling.discovery import find_modules, references
from permlab.calling.sandbox import Snapshot

_PARALLEL = (nn.parallel.DistributedDataParallel, nn.DataParallel)
_OF_SHARDS = ("torch.distributed.fsdp", "torch.distributed.tensor", "torch.distributed._composable", "deepspeed")


def is_first_process() -> bool:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank() == 0
    return os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) in ("0", "-1")


def unwrapped(model: Any) -> Any:
    """The module inside `torch.compile`, `DistributedDataParallel` and `DataParallel`."""
    inner = model.module if isinstance(model, _PARALLEL) else private_apis.uncompiled(model)
    return model if inner is model else unwrapped(inner)


def layers_of(model: Any) -> dict[str, nn.Module]:
    """Every module of a model, by its name. In a function, a name begins with that of the module's variable."""
    prefixes = {model: ""} if isinstance(model, nn.Module) else find_modules(model)
    return {name: layer for root, prefix in prefixes.items() for name, layer in root.named_modules(prefix=prefix)}


def require_own_weights(layers: dict[str, nn.Module]) -> None:
    """A call that talks to the other processes would wait for them forever."""
    for layer in layers.values():
        if isinstance(layer, nn.parallel.DistributedDataParallel):
            raise PermlabError(
                "the model calls a DistributedDataParallel, which waits for the other processes; call its .module"
            )
        kinds = (*type(layer).__mro__, *map(type, layer.parameters(recurse=False)))
        is_split = any(hasattr(weight, "ds_id") for weight in layer.parameters(recurse=False))  # DeepSpeed's mark
        if is_split or any(kind.__module__.startswith(_OF_SHARDS) for kind in kinds):
            raise PermlabError("the weights are split among processes; watch a model that one process holds whole")


def own_copy(batch: Any) -> Any:
    """A loader may write its next batch into the same memory. Of a slice, only the slice is copied."""
    copies: dict[int, Tensor] = {id(tensor): tensor.detach().clone() for tensor in leaves_of(batch)}
    try:
        return copy.deepcopy(batch, copies)
    except Exception:  # The batch holds something that cannot be copied, such as an open file.
        return batch


@contextmanager
def unnoticed(layers: dict[str, nn.Module]) -> Iterator[None]:
    """Leave the loop's autocast, and afterward restore the lists and objects in which the user's hooks collect values.

    Autocast keeps the weights that it has cast. Those from a pass without gradients would give the next step none.
    """
    with ExitStack() as stack:
        if hooks := private_apis.forward_hooks(layers.values()):
            collected = Snapshot()
            for _, value in (reference for hook in hooks for reference in references(hook)):
                collected.remember(value)
            stack.callback(collected.restore, generators=True)
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(device, enabled=False, cache_enabled=False))
        yield
