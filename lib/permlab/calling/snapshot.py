"""Saving the attributes of some objects, and putting them back."""

import random
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from itertools import chain, islice
from operator import is_
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core.bytecode import UNKNOWN
from permlab.calling.discovery import is_plain_object
from permlab.calling.outer_state import OuterState, Variable

_DEPTH, _MOST_ITEMS = 3, 10_000
_CONTAINERS, _PLAIN = {dict, OrderedDict, set}, {bool, int, float, str, type(None)}
WATCHED_CODE: ContextVar[OuterState | None] = ContextVar("WATCHED_CODE", default=None)
"""What a watched model can reach, if the user has other threads."""


class Snapshot:
    """The attributes of some objects at one moment, with the containers and generators among them."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self._containers: list[Any] = []
        self._sizes: list[int] = []
        self._views: list[Iterable[Any]] = []
        """Live views of the keys, values and items of those containers."""
        self._contents: list[Any] = []
        """What all the views held, in one list. So one pass tells whether anything has changed."""
        self.seeders: list[Callable[[int], object]] = []
        """For each random generator among the attributes, a function that seeds it."""
        self._generators: list[tuple[Any, Callable[[], object]]] = []
        self.tables: set[int] = set()
        """The containers that hold the attributes of an object, by `id`."""
        self._seen: set[int] = set()

    def copy(self) -> "Snapshot":
        other = Snapshot()
        vars(other).update({name: each.copy() for name, each in vars(self).items()})
        return other

    def remember(self, value: Any, depth: int = 0) -> None:
        if id(value) in self._seen or (depth > _DEPTH and not isinstance(value, nn.Module | Tensor)):
            return
        self._seen.add(id(value))
        if isinstance(value, (dict, list, set, deque, tuple)):
            # Not every subclass of a tuple has a length.
            items = list(islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS + 1))
            if len(items) <= _MOST_ITEMS:
                self._remember_items(value, items, depth)
        elif isinstance(value, Tensor):
            self.tensors.append(value)
        elif isinstance(value, nn.Module):
            self.tables.add(id(vars(value)))
            self.remember(vars(value))
            if isinstance(value, torch.jit.ScriptModule):
                self.remember((*value.children(), *value.parameters(False), *value.buffers(False)))
                self._generators.append((value, partial(setattr, value, "training", value.training)))
        elif isinstance(value, torch.Generator | np.random.RandomState):
            self._generators.append((value, partial(value.set_state, value.get_state())))  # type: ignore[arg-type]
            self.seeders.append(value.manual_seed if isinstance(value, torch.Generator) else value.seed)
        elif isinstance(value, random.Random):
            self._generators.append((value, partial(value.setstate, value.getstate())))
            self.seeders.append(value.seed)
        elif isinstance(value, np.random.Generator):
            bits = value.bit_generator
            self._generators.append((value, partial(setattr, bits, "state", bits.state)))
            self.seeders.append(partial(_seed_bits, bits))
        elif is_plain_object(value):
            self.tables.add(id(vars(value)))
            self.remember(vars(value), depth)

    def hold(self, container: Any) -> None:
        """Remember what one container holds, without looking into its items."""
        views = (container.keys(), container.values()) if isinstance(container, dict) else (container,)
        contents = [*chain(*views)] if container else ()  # Another thread may add an item before the next line.
        self._containers.append(container)
        self._sizes.append(len(contents) // len(views))
        self._views += views
        self._contents += contents

    def _remember_items(self, container: Any, items: list[Any], depth: int) -> None:
        if not isinstance(container, tuple):
            self.hold(container)
        for item in items:
            if type(item) in _CONTAINERS and not item:  # Most attributes of a module are empty or plain.
                self._containers.append(item)
                self._sizes.append(0)
            elif type(item) not in _PLAIN:
                self.remember(item, depth + 1)

    @property
    def is_current(self) -> bool:
        """Whether every container holds the very objects that it held."""
        now = chain.from_iterable(self._views)
        return list(map(len, self._containers)) == self._sizes and all(map(is_, now, self._contents))

    @property
    def has_generators(self) -> bool:
        return bool(self._generators)

    def restore(self, generators: bool = False, code: Callable[[], OuterState | None] = WATCHED_CODE.get) -> bool:
        """Put back whatever has changed, and say whether anything had.

        If `code` tells what the model can change, any other attribute is left to the user's other threads.
        """
        if self.is_current and not (generators and self._generators):
            return False
        outer = code()
        contents, spared, has_changed = iter(self._contents), set[int](), False
        for container, size in zip(self._containers, self._sizes, strict=True):
            is_dict = isinstance(container, dict)
            items = list(islice(contents, size * (1 + is_dict)))
            now = chain(container, container.values() if is_dict else ())
            if outer and id(container) in spared and id(container) not in outer.values:
                spared.update(*(_ids_of(each) for each in items if not outer.may_change(None, each)))
            elif outer and id(container) in self.tables:
                saved = dict(zip(items[:size], items[size:], strict=True))
                for name, value in (dict.fromkeys(container, UNKNOWN) | saved).items():
                    if not (outer.may_change(name, value) or isinstance(container.get(name), Tensor)):
                        spared.update(_ids_of(value))
                    elif container.get(name, UNKNOWN) is not value:
                        Variable(container, name).write(value)
                        has_changed = True
            elif len(container) != size or not all(map(is_, now, items)):
                has_changed = True
                container.clear()
                if is_dict:
                    container.update(dict(zip(items[:size], items[size:], strict=True)))
                else:
                    (container.update if isinstance(container, set) else container.extend)(items)
        for generator, restore in self._generators if generators else ():
            if id(generator) not in spared:
                restore()
        return has_changed


def _ids_of(value: Any) -> list[int]:
    """Those of a value and of its table of attributes, or of the items of a tuple."""
    if type(value) is tuple:
        return list(chain.from_iterable(map(_ids_of, value[:_MOST_ITEMS])))
    return [id(value), id(vars(value))] if is_plain_object(value) else [id(value)]


def _seed_bits(bits: np.random.BitGenerator, seed: int) -> None:
    bits.state = type(bits)(seed).state
