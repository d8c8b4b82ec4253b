"""Using a model in the middle of its training, so that the training cannot tell.

The sandbox of `Subject` restores the modes, the buffers and the random generators. This file adds what only a loop
has: wrappers, autocast, the user's hooks and outer variables, weights that must not move, and other processes.
"""

import copy
import inspect
import os
import random
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, private_apis
from permlab.calling import leaves_of
from permlab.calling.discovery import find_modules, is_of_a_library, references
from permlab.calling.sandbox import Snapshot, can_point_elsewhere

_PARALLEL = (nn.parallel.DistributedDataParallel, nn.DataParallel)
_OUTER_STATE = (list, dict, set, deque, random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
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


class Loan:
    """A model that is in training, with all that a call of it may change outside the sandbox."""

    def __init__(self, model: Any) -> None:
        self.layers = layers_of(model)
        require_own_weights(self.layers)
        attributes = [value for layer in self.layers.values() for value in vars(layer).values()]
        forwards = [inspect.getattr_static(kind, "forward") for kind in set(map(type, self.layers.values()))]
        self._functions = _own_functions([model, *attributes, *forwards])

    @contextmanager
    def unnoticed(self) -> Iterator[None]:
        """Leave the loop's autocast. Afterward restore the weights, and the outer variables of the model's code.

        Autocast keeps the weights that it has cast. Those from a pass without gradients would give the next step none.
        """
        with ExitStack() as stack:
            outer = Snapshot()
            for _, value in chain(*map(references, private_apis.forward_hooks(self.layers.values()))):
                outer.remember(value)
            for _, value in chain(*map(references, self._functions)):
                if isinstance(value, _OUTER_STATE):  # Another object may be the whole trainer, with its threads.
                    outer.remember(value)
            stack.callback(outer.restore, generators=True)
            self._keep_weights(stack)
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
                stack.enter_context(torch.autocast(device, enabled=False, cache_enabled=False))
            yield

    def _keep_weights(self, stack: ExitStack) -> None:
        """A forward pass may write to them, as an embedding with `max_norm` does. A backward pass may be waiting."""
        layers = self.layers.values()
        switched = [each for each in layers if each.training and type(each).train is not nn.Module.train]
        copied = {weight for layer in switched for weight in layer.parameters()}  # The sandbox copies these.
        tensors = {each for layer in layers for each in chain(layer.parameters(False), layer.buffers(False))}
        for tensor in filter(can_point_elsewhere, tensors):
            stack.enter_context(private_apis.unchanged_for_autograd(tensor))
            if isinstance(tensor, nn.Parameter) and tensor not in copied:
                stack.callback(_put_back, tensor, tensor.data, tensor.data.clone())


def _put_back(weight: Tensor, memory: Tensor, values: Tensor) -> None:
    if not memory.equal(values):
        memory.copy_(values)
    if not weight.is_set_to(memory):
        weight.data = memory


def _own_functions(values: list[Any]) -> list[FunctionType]:
    """The functions among these values, and those of the same file that they call. The libraries' are left out."""
    found = [each for each in dict.fromkeys(filter(inspect.isfunction, values)) if not is_of_a_library(each)]
    for function in found:  # The list grows meanwhile.
        called = [value for _, value in references(function) if inspect.isfunction(value)]
        found += {each for each in called if each.__module__ == function.__module__} - set(found)
    return found
