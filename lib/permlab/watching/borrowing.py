"""Using a model in the middle of its training, so that the training cannot tell.

The sandbox of `Subject` restores the modes, the buffers and the random generators. This file adds what only a loop
has: wrappers, autocast, the user's hooks and outer variables, weights that must not move, and other processes.
"""

import copy
import math
import mmap
import os
import random
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from traceback import walk_tb
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, private_apis
from permlab._core.introspection import inherits
from permlab._core.private_apis import CachedFunction
from permlab._core.randomness import IS_WATCHING
from permlab.calling import leaves_of
from permlab.calling.discovery import find_modules, references
from permlab.calling.outer_state import OuterState, Variable, has_users_threads, is_large_array
from permlab.calling.sandbox import can_point_elsewhere
from permlab.calling.snapshot import WATCHED_CODE, Snapshot
from permlab.watching.memory import TOO_LARGE, Memory
from permlab.watching.overlay import Overlay
from permlab.watching.stand_ins import TAKES_FROM_AN_ITERATOR, StandIns, is_a_log, is_used_up

_PARALLEL = (nn.parallel.DistributedDataParallel, nn.DataParallel)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
_COLLECTIONS = (list, dict, set, deque)
_OF_LIGHTNING = {f"{package}.core.module.LightningModule" for package in ("lightning.pytorch", "pytorch_lightning")}
"""What such a module logs reaches the trainer, and with it the schedule and the early stopping."""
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
    """A model that is in training, with all that a call of it or of the metric may change outside the sandbox."""

    def __init__(self, model: Any, metric: Any = None) -> None:
        self._model, self._metric = model, metric
        self.layers: dict[str, nn.Module] = {}
        """Those that the model had when it was last borrowed. The loop may add or replace some."""

    @contextmanager
    def unnoticed(self) -> Iterator[None]:
        """Leave the loop's autocast. Afterward restore the weights, and the outer variables of the model's code.

        Autocast keeps the weights that it has cast. Those from a pass without gradients would give the next step none.
        The variables are looked for each time, since the loop may have added a hook, or given one another value.
        """
        if (layers := layers_of(self._model)) != self.layers:
            require_own_weights(layers)
            self.layers = layers
        outer = OuterState([self._model, self._metric], layers.values())
        with ExitStack() as stack:
            stack.callback(IS_WATCHING.reset, IS_WATCHING.set(True))
            stack.callback(WATCHED_CODE.reset, WATCHED_CODE.set(outer if has_users_threads() else None))
            memory = Memory(stack)
            stand_ins = StandIns(stack, memory)
            self._keep_weights(memory)
            self._keep_values(stack, outer, memory)
            self._keep_variables(stack, outer, stand_ins)
            overlay = Overlay(stack, stand_ins, partial(self._keep, stack, outer, memory))
            for thing in outer.shared:
                overlay.cover(thing)
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
                stack.enter_context(torch.autocast(device, enabled=False, cache_enabled=False))
            try:
                yield
            except ValueError as error:
                if "read-only" not in str(error) or not memory.has_read_only_arrays:
                    raise
                raise PermlabError(TOO_LARGE) from error
            except SystemExit as error:
                if not _comes_from(error, outer.values.values()):  # A signal's handler has asked for it.
                    raise
                raise PermlabError("the model calls sys.exit when it is measured; let it raise an error") from error

    def _keep_values(self, stack: ExitStack, outer: OuterState, memory: Memory) -> None:
        snapshot = Snapshot()
        for _, value in chain(*map(references, outer.hooks)):
            if not any(value is each for each in outer.shared):
                snapshot.remember(value)
        fixed = set(map(id, outer.fixed))
        for key, value in (outer.values | outer.parts).items():
            if isinstance(value, _COLLECTIONS):
                snapshot.hold(value)
                if key in outer.values:
                    snapshot.remember(value)
            elif not is_large_array(value):
                self._keep(stack, outer, memory, value)
            elif key in fixed:  # No read-only view can take its place.
                memory.keep_array(value)
        for tensor in snapshot.tensors:  # Those in a long collection are probably data.
            memory.keep_tensor(tensor, at_once=0)
        stack.callback(snapshot.restore, generators=True)

    def _keep(self, stack: ExitStack, outer: OuterState, memory: Memory, value: Any) -> bool:
        """Save one value where it is, and say whether a change of it will be undone."""
        if isinstance(value, Tensor):
            memory.keep_tensor(value)
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            memory.keep_array(value)
        elif isinstance(value, _GENERATORS):
            (snapshot := Snapshot()).remember(value)
            stack.callback(snapshot.restore, generators=True)
        elif isinstance(value, np.random.SeedSequence):
            stack.callback(np.random.SeedSequence.__init__, value, **value.state)
        elif isinstance(value, mmap.mmap) and not value.closed:
            stack.callback(value.seek, value.tell())
        elif isinstance(value, CachedFunction) and not value.cache_info().currsize:
            stack.callback(value.cache_clear)  # It may be called where no variable holds it, as from a tuple.
        else:
            return outer.is_saved(value)
        return True

    def _keep_variables(self, stack: ExitStack, outer: OuterState, stand_ins: StandIns) -> None:
        for variable in outer.assigned:
            stack.callback(variable.write, variable.read())
        changes = [(variable, stand_ins.of(variable.read())) for variable in outer.variables]
        unnamed = [value for key, value in outer.values.items() if key not in stand_ins.made] + outer.fixed
        if any(is_used_up(value) and not is_a_log(value) for value in unnamed):
            raise PermlabError(TAKES_FROM_AN_ITERATOR)  # No variable holds it, so nothing can stand in for it.
        modules: list[Any] = [layer for layer in self.layers.values() if inherits(layer, _OF_LIGHTNING)]
        logs = [Variable(vars(module), "log") for module in modules]
        logs += [Variable(vars(logger), "log_metrics") for module in modules for logger in module.loggers]
        for variable, value in changes + [(log, _log_nothing) for log in logs]:
            if (original := variable.read()) is not value:
                stack.callback(variable.write, original)
                variable.write(value)

    def _keep_weights(self, memory: Memory) -> None:
        """A forward pass may write to them, as an embedding with `max_norm` does. A backward pass may be waiting."""
        layers = self.layers.values()
        switched = [each for each in layers if each.training and type(each).train is not nn.Module.train]
        copied = {weight for layer in switched for weight in layer.parameters()}  # The sandbox copies these.
        tensors = {each for layer in layers for each in private_apis.own_tensors(layer)}
        for tensor in filter(can_point_elsewhere, tensors):
            if isinstance(tensor, nn.Parameter) and tensor not in copied:
                memory.keep_tensor(tensor, at_once=math.inf)
            else:
                memory.keep_history(tensor)


def _log_nothing(*arguments: Any, **options: Any) -> None:
    pass


def _comes_from(error: BaseException, values: Iterable[Any]) -> bool:
    """Whether one of these functions has raised the error. The built-in `exit` has a frame of its own."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__) if frame.f_globals.get("__name__") != "_sitebuiltins"]
    return any(isinstance(each, FunctionType) and each.__code__ is frames[-1].f_code for each in values)
