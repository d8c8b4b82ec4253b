"""Using a model in the middle of its training, so that the training cannot tell.

The sandbox of `Subject` restores the modes, the buffers and the random generators. This file adds what only a loop
has: wrappers, autocast, the user's hooks and outer variables, weights that must not move, and other processes.
"""

import copy
import os
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, private_apis
from permlab._core.private_apis import CachedFunction
from permlab.calling import leaves_of
from permlab.calling.discovery import find_modules, references
from permlab.calling.sandbox import Snapshot, can_point_elsewhere
from permlab.watching.outer_state import OuterState

_PARALLEL = (nn.parallel.DistributedDataParallel, nn.DataParallel)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
_CHANGED_IN_PLACE = (list, dict, set, deque, *_GENERATORS)
_MOST_NUMBERS = 2**20
"""A larger tensor or array outside the model is taken for data that is only read, and is not copied."""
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
        self._model = model

    @contextmanager
    def unnoticed(self) -> Iterator[None]:
        """Leave the loop's autocast. Afterward restore the weights, and the outer variables of the model's code.

        Autocast keeps the weights that it has cast. Those from a pass without gradients would give the next step none.
        """
        with ExitStack() as stack:
            self._keep_outer_state(stack)
            self._keep_weights(stack)
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
                stack.enter_context(torch.autocast(device, enabled=False, cache_enabled=False))
            yield

    def _keep_outer_state(self, stack: ExitStack) -> None:
        """It is looked for each time, since the loop may have added a hook, or given a variable another value."""
        layers, snapshot = self.layers.values(), Snapshot()
        outer = OuterState(self._model, layers)
        for _, value in chain(*map(references, private_apis.hooks_of(layers))):
            snapshot.remember(value)
        for value in outer.values.values():
            if isinstance(value, _CHANGED_IN_PLACE):
                snapshot.remember(value)
            elif isinstance(value, Tensor) and can_point_elsewhere(value) and value.numel() <= _MOST_NUMBERS:
                _keep_tensor(stack, value)
            elif isinstance(value, np.ndarray) and value.flags.writeable and value.size <= _MOST_NUMBERS:
                stack.callback(_put_back_array, value, value.copy())
            elif isinstance(value, CachedFunction) and not value.cache_info().currsize:
                stack.callback(value.cache_clear)  # It may be called where no variable holds it, as from a list.
        stack.callback(snapshot.restore, generators=True)
        for variable in outer.assigned:
            stack.callback(variable.write, variable.read())
        copies = cache(private_apis.copy_of_cache)  # No entry can be taken out of a cache, so a copy stands in for it.
        for variable, value in [(each, each.read()) for each in outer.variables]:
            if (replacement := _with_copied_cache(value, copies)) is not value:
                stack.callback(variable.write, value)
                variable.write(replacement)

    def _keep_weights(self, stack: ExitStack) -> None:
        """A forward pass may write to them, as an embedding with `max_norm` does. A backward pass may be waiting."""
        layers = self.layers.values()
        switched = [each for each in layers if each.training and type(each).train is not nn.Module.train]
        copied = {weight for layer in switched for weight in layer.parameters()}  # The sandbox copies these.
        tensors = {each for layer in layers for each in chain(layer.parameters(False), layer.buffers(False))}
        for tensor in filter(can_point_elsewhere, tensors):
            if isinstance(tensor, nn.Parameter) and tensor not in copied:
                _keep_tensor(stack, tensor)
            else:
                stack.enter_context(private_apis.unchanged_for_autograd(tensor))


def _keep_tensor(stack: ExitStack, tensor: Tensor) -> None:
    stack.enter_context(private_apis.unchanged_for_autograd(tensor))
    stack.callback(_put_back, tensor, tensor.data, tensor.data.clone(), tensor.requires_grad)


def _put_back(tensor: Tensor, memory: Tensor, values: Tensor, required_grad: bool) -> None:
    if not memory.equal(values):
        memory.copy_(values)
    if not tensor.is_set_to(memory):
        tensor.data = memory
    if not required_grad and tensor.grad_fn and private_apis.base_of(tensor) is None:  # as after `total += output`
        tensor.detach_()


def _put_back_array(array: np.ndarray, values: np.ndarray) -> None:
    if array.tobytes() != values.tobytes():
        array[...] = values


def _with_copied_cache(value: Any, copies: Callable[[Any], Any]) -> Any:
    """A cached function or method that uses a copy of its cache. Any other value is returned as it is."""
    if isinstance(value, CachedFunction):
        return copies(value)
    if isinstance(value, MethodType) and isinstance(value.__func__, CachedFunction):
        return MethodType(copies(value.__func__), value.__self__)
    if isinstance(value, staticmethod | classmethod) and isinstance(value.__func__, CachedFunction):
        return type(value)(copies(value.__func__))
    if isinstance(value, property) and isinstance(value.fget, CachedFunction):
        return value.getter(copies(value.fget))
    return value
