"""What a model's code can change outside its modules: global and enclosing variables, objects, and caches."""

import io
import queue
import socket
import sys
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.utils.data import DataLoader

from permlab._core import bytecode, private_apis
from permlab._core.bytecode import UNKNOWN
from permlab._core.introspection import attributes_of, functions_of, is_read
from permlab.calling.discovery import is_of_a_library, is_plain_object, references

_CALLED_WITHOUT_NAME = {
    "forward", "backward", "train", "__call__", "__wrapped__", "__getattr__", "__getitem__", "__enter__", "__exit__",
    "__next__",
}  # fmt: skip
_PLAIN = {bool, int, float, str, type(None), object}
_MOST_ITEMS = 100
"""A longer collection is taken for data, and its items are not searched."""
_MOST_PARTS = 5000
"""A library's object with more parts is taken for a trainer or a data set."""
_SHARED_WITH_THE_WORLD = (
    io.IOBase, socket.socket, threading.Thread, queue.SimpleQueue, type(threading.Lock()), type(threading.RLock()),
    Iterator, DataLoader,
)  # fmt: skip
_CODE = (type, ModuleType, FunctionType)
_WRITE_IN_PLACE = {
    "fill", "put", "copyto", "at", "shuffle", "out", "append", "appendleft", "extend", "insert", "add", "update",
    "setdefault", "pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse", "rotate",
    "move_to_end", "heappush", "heappop", "insort",
}  # fmt: skip
_ASSIGN_BY_NAME = {"setattr", "delattr", "vars", "__dict__", "__setattr__"}


class Variable(NamedTuple):
    """An item of a dictionary or a list, or an attribute of a class, a cell or a slot. A missing one is `UNKNOWN`."""

    owner: Any
    name: Any

    def read(self) -> Any:
        if isinstance(self.owner, CellType):
            return bytecode.held_by(self.owner)
        if isinstance(self.owner, list):
            return self.owner[self.name]
        return _table(self.owner).get(self.name, UNKNOWN)

    def write(self, value: Any) -> None:
        if self.read() is value:
            return
        if isinstance(self.owner, dict) and value is UNKNOWN:
            del self.owner[self.name]
        elif isinstance(self.owner, dict | list):
            self.owner[self.name] = value
        elif value is UNKNOWN:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)


def _table(owner: Any) -> Any:
    if isinstance(owner, dict):
        return owner
    return vars(owner) if isinstance(owner, type) else dict(attributes_of(owner))


class OuterState:
    """Follows the names in a model's code, without calling it.

    It reads the user's code, and the files that define the `forward` of some layer. Of an object it follows only the
    attributes that this code names, since that object may be the whole trainer, with its data and its threads. It
    does not read a library's other code. So a library's object is taken whole, unless others may be using it: it has
    a thread, a lock, a file or a stream of data.
    """

    def __init__(self, callables: Iterable[Any], layers: Iterable[nn.Module]) -> None:
        self.values: dict[int, Any] = {}
        """All that the code can reach, by its `id`."""
        self.parts: dict[int, Any] = {}
        """All that the objects of libraries among them consist of."""
        self.variables: list[Variable] = []
        """The variables through which it does so."""
        self.assigned: list[Variable] = []
        """The variables that it can assign. Any other, such as a flag that a signal sets, must not be put back."""
        self.writes_in_place = False
        """Whether the code has any statement that could write into a tensor, an array or a collection."""
        self._objects: list[dict[str, Any]] = []
        self._names, self._assigned_attributes = set(_CALLED_WITHOUT_NAME), set[str]()
        self._owners: list[tuple[Any, set[str]]] = []
        """The classes and the dictionaries of attributes, each with the names that have been followed in it."""
        self._layers = set(layers)
        kinds = {base for kind in set(map(type, self._layers)) for base in kind.__mro__ if not _is_foreign(base)}
        self._files = {kind.__module__ for kind in kinds if "forward" in vars(kind)}
        self.hooks = private_apis.hooks_of(self._layers)
        self._waiting = deque([*callables, *kinds, *self._layers, *self.hooks])
        while self._waiting:
            while self._waiting:
                self._visit(self._waiting.pop())
            self._follow_attributes()
        self.assigned += [Variable(owner, name) for owner, _ in self._owners for name in self._assigned_attributes]
        if self._names & _ASSIGN_BY_NAME:  # Any attribute may be meant.
            self.values |= {id(attributes): attributes for attributes in self._objects}

    def _follow(self, owner: Any, name: Any) -> None:
        variable = Variable(owner, name)
        if type(value := variable.read()) in _PLAIN:
            return
        self.variables.append(variable)
        self._waiting.append(value)
        if isinstance(value, cached_property):
            self._assigned_attributes.add(name)

    def _follow_attributes(self) -> None:
        for owner, followed in self._owners:
            for name in _table(owner).keys() & (self._names - followed):
                followed.add(name)
                self._follow(owner, name)

    def _visit(self, value: Any) -> None:
        if type(value) in _PLAIN or id(value) in self.values:
            return
        self.values[id(value)] = value
        if isinstance(value, nn.Module):
            self._visit_layer(value)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, list | tuple | dict):
            self._visit_items(value)
        elif isinstance(value, BuiltinMethodType | MethodWrapperType):
            self._waiting += [] if isinstance(value.__self__, ModuleType) else [value.__self__]
        elif isinstance(value, np.random.Generator):
            self._waiting.append(value.bit_generator.seed_seq)  # It counts the generators that it has spawned.
        elif isinstance(value, MethodType | partial):
            self._waiting += (item for _, item in references(value))
        elif functions := functions_of(value):
            self._waiting += functions
        elif isinstance(value, private_apis.CachedFunction):
            self._waiting += [value.__wrapped__, list(private_apis.cached_results(value).values())]
        elif isinstance(value, type):
            self._owners += [(value, set())] if is_read(value) or value.__module__ in self._files else []
            self._waiting += value.__bases__
        elif isinstance(value, ModuleType):
            self._owners += [(vars(value), set())] if is_read(value) else []
        elif not isinstance(value, Tensor | np.ndarray):
            self._visit_object(value)

    def _visit_items(self, items: list[Any] | tuple[Any, ...] | dict[Any, Any]) -> None:
        if type(items) in (list, dict, defaultdict, OrderedDict) and len(items) <= _MOST_ITEMS:
            for place in range(len(items)) if isinstance(items, list) else list(items):
                self._follow(items, place)
        elif len(items) <= _MOST_ITEMS:
            self._waiting += (item for _, item in references(items))

    def _visit_object(self, value: Any) -> None:
        kind: type = type(value)
        if not _is_foreign(kind):
            self._waiting.append(kind)
            if is_plain_object(value):
                self._objects.append(vars(value))
                self._owners.append((vars(value), set()))
            if _has_slots(kind):
                self._owners.append((value, set()))
        if _inherits_from_a_library(kind):
            self._take_whole(value)

    def _take_whole(self, value: Any) -> None:
        self.parts |= _parts(value, self._layers)

    def _visit_layer(self, layer: nn.Module) -> None:
        if layer not in self._layers:  # The code calls a module that is no part of the model.
            self._waiting += [type(layer), *layer.children(), *layer.buffers(recurse=False)]
            self._take_whole(layer)
        if layer not in self._layers or not _is_foreign(type(layer)):
            self._owners.append((vars(layer), set()))
        for name, value in vars(layer).items():  # A library's layer may be given a function, such as its activation.
            if callable(value):
                self._follow(vars(layer), name)

    def _visit_function(self, function: FunctionType) -> None:
        cells, code = bytecode.cells(function), _summary(function.__code__) if self._reads(function) else None
        if code is None:  # It may be a decorator's wrapper around the user's function.
            for cell in cells.values():
                if callable(bytecode.held_by(cell)):
                    self._follow(cell, "cell_contents")
            return
        self._names |= code.names | (code.globals_read & _ASSIGN_BY_NAME)
        self.writes_in_place |= code.writes_in_place
        self._assigned_attributes |= code.assigned_attributes
        self._owners.append((vars(function), set()))
        for cell in cells.values():
            self._follow(cell, "cell_contents")
        for name in code.globals_read:
            self._follow(function.__globals__, name)
        self.assigned += [Variable(function.__globals__, name) for name in code.assigned_globals]
        self.assigned += [Variable(cells[name], "cell_contents") for name in code.assigned_cells & cells.keys()]
        self._waiting += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._waiting += map(sys.modules.get, code.imports)

    def _reads(self, function: FunctionType) -> bool:
        return is_read(function) or function.__globals__.get("__name__") in self._files


def _is_foreign(kind: type) -> bool:
    """Whether a class is known to keep no state outside its objects."""
    return is_of_a_library(kind) or str(kind.__module__).partition(".")[0] in ("permlab", "builtins")


@lru_cache(maxsize=1024)
def _has_slots(kind: type) -> bool:
    members = (each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).values())
    return is_read(kind) and any(isinstance(each, MemberDescriptorType) for each in members)


@lru_cache(maxsize=1024)
def _inherits_from_a_library(kind: type) -> bool:
    """Whether its objects may have methods that are not read. Those of Python itself and of permlab do not count."""
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__ if not is_read(base)}
    return bool(packages - sys.stdlib_module_names - {"permlab"})


def _parts(whole: Any, layers: set[nn.Module]) -> dict[int, Any]:
    """All that an object consists of, apart from these layers. Nothing, if it is huge or the world can see it."""
    found: dict[int, Any] = {}
    waiting = [whole]
    while waiting:
        if type(part := waiting.pop()) in _PLAIN or id(part) in found or isinstance(part, _CODE):
            continue
        if isinstance(part, _SHARED_WITH_THE_WORLD) or len(found) + len(waiting) > _MOST_PARTS:
            return {}
        if isinstance(part, nn.Module) and part in layers:
            continue
        found[id(part)] = part
        if isinstance(part, dict | list | tuple | deque):
            items = islice(part.values() if isinstance(part, dict) else part, _MOST_PARTS)
            waiting += [item for item in items if type(item) not in _PLAIN]
        elif not isinstance(part, Tensor | MethodType) and hasattr(part, "__dict__"):
            waiting.append(vars(part))
    return found


class _Summary(NamedTuple):
    names: set[str]
    globals_read: set[str]
    assigned_globals: set[str]
    assigned_cells: set[str]
    assigned_attributes: set[str]
    imports: set[str]
    writes_in_place: bool


@lru_cache(maxsize=4096)
def _summary(code: CodeType) -> _Summary:
    def arguments(*operations: str) -> set[str]:
        return set(bytecode.arguments_of(code, *operations))

    names = arguments(*bytecode.ATTRIBUTES, "LOAD_SUPER_ATTR", "IMPORT_FROM")
    texts = {each for each in bytecode.arguments_of(code, "LOAD_CONST") if isinstance(each, str)}  # as for `getattr`
    constants = [each for part in bytecode.with_nested(code) for each in part.co_consts]
    keywords = {each for some in constants if type(some) is tuple for each in some}
    steps = [each for part in bytecode.with_nested(code) for each in bytecode.instructions(part)]
    writes_in_place = (
        any(each.opname in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR") for each in steps)
        or any(each.opname == "BINARY_OP" and each.argrepr.endswith("=") for each in steps)
        or any(name.endswith("_") and not name.endswith("__") for name in names)
        or bool((names | keywords | arguments("LOAD_GLOBAL")) & _WRITE_IN_PLACE)
    )
    return _Summary(
        names | texts,
        arguments("LOAD_GLOBAL"),
        arguments("STORE_GLOBAL", "DELETE_GLOBAL"),
        arguments("STORE_DEREF", "DELETE_DEREF"),
        arguments("STORE_ATTR", "DELETE_ATTR"),
        arguments("IMPORT_NAME"),
        writes_in_place,
    )
