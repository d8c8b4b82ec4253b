"""What a model's code can change outside its modules: global and enclosing variables, objects, and caches."""

import csv
import io
import multiprocessing.queues
import queue
import socket
import sys
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice
from multiprocessing.sharedctypes import SynchronizedBase
from traceback import walk_stack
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
from permlab._core.introspection import attributes_of, defaults_of, full_name, functions_of, is_read
from permlab.calling.discovery import is_of_a_library, is_plain_object, references

_CALLED_WITHOUT_NAME = {
    "forward", "backward", "train", "__call__", "__wrapped__", "__getattr__", "__getitem__", "__enter__", "__exit__",
    "__next__",
}  # fmt: skip
PLAIN = {bool, int, float, str, type(None), object}
_MOST_ITEMS = 100
"""A longer collection is taken for data, and its items are not searched."""
_MOST_PARTS = 5000
"""A library's object with more parts is not saved whole."""
COPIED_AT_ONCE = 2**22
WRITERS = (type(csv.writer(io.StringIO())), csv.DictWriter)
QUEUES = (queue.Queue, queue.SimpleQueue, multiprocessing.queues.Queue, multiprocessing.queues.SimpleQueue)
LOCKS = (type(threading.Lock()), type(threading.RLock()))
_FOR_THREADS = (threading.Event, threading.Semaphore, SynchronizedBase)
_SHARED_WITH_THE_WORLD = (threading.Thread, Iterator, DataLoader, *LOCKS, *_FOR_THREADS)
CODE = (type, ModuleType, FunctionType)
_ASSIGN_BY_NAME = {"setattr", "delattr", "vars", "__dict__", "__setattr__"}
_POOLS = {"concurrent.futures.thread", "multiprocessing.pool"}


def is_large_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.flags.writeable and value.size > COPIED_AT_ONCE


def has_users_threads() -> bool:
    """Whether another thread runs the user's code, or belongs to a pool. Those of Jupyter and of loggers do not."""
    if threading.active_count() == 1:
        return False
    stacks = (frame for thread, frame in private_apis.running_frames().items() if thread != threading.get_ident())
    modules = {frame.f_globals.get("__name__", "") for last in stacks for frame, _ in walk_stack(last)}
    return any(name in _POOLS or (name in sys.modules and is_read(sys.modules[name])) for name in modules)


def is_channel(value: Any) -> bool:
    """Whether it is a file, a writer of CSV, a socket or a queue."""
    return _is_channel(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _is_channel(kind: type) -> bool:
    is_named_file = full_name(kind) == "tempfile._TemporaryFileWrapper"
    return is_named_file or issubclass(kind, (io.IOBase, socket.socket, *WRITERS, *QUEUES))


class Variable(NamedTuple):
    """An item of a dictionary or a list, or an attribute of a class, a cell or a slot. A missing one is `UNKNOWN`."""

    owner: Any
    name: Any

    def read(self) -> Any:
        if isinstance(self.owner, CellType):
            return bytecode.held_by(self.owner)
        if isinstance(self.owner, list):
            return next(islice(self.owner, self.name, None), UNKNOWN)  # Another thread may have shortened it.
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
    does not read a library's other code. So a library's object is taken whole, or else listed as shared: it is huge,
    or it has a thread, a lock, a file or a stream of data.
    """

    def __init__(self, callables: Iterable[Any], layers: Iterable[nn.Module]) -> None:
        self.values: dict[int, Any] = {}
        """All that the code can reach, by its `id`."""
        self.parts: dict[int, Any] = {}
        """All that the objects of libraries among them consist of."""
        self.shared: list[Any] = []
        """The objects of libraries that cannot be saved and restored."""
        self.fixed: list[Any] = []
        """What it reaches where nothing else can be put: in a tuple, in a default, or in a `partial`."""
        self.variables: list[Variable] = []
        """The variables through which it does so."""
        self.assigned: list[Variable] = []
        """The variables that it can assign. Any other, such as a flag that a signal sets, must not be put back."""
        self._of_shared: set[int] = set()
        """The attributes of shared objects, by `id`. Other threads may change them, so only code is followed there."""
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

    def is_saved(self, value: Any) -> bool:
        """Whether it is a layer of the model, or a collection that the model's own code reaches."""
        if isinstance(value, nn.Module):
            return value in self._layers
        return isinstance(value, list | dict | set | deque) and id(value) in self.values

    def may_change(self, name: Any, value: Any) -> bool:
        """Whether a pass may change an attribute with this name and value. If not, a change is another thread's."""
        is_reached = id(value) in self.values or id(value) in self.parts or isinstance(value, Tensor | nn.Module)
        return is_reached or name in self._usable or "cache" in str(name) or bool(self._names & _ASSIGN_BY_NAME)

    @cached_property
    def _usable(self) -> set[str]:
        """The attributes that the code names. Of a library's class, any method may run."""
        functions = [value for value in self.values.values() if isinstance(value, FunctionType)]
        kinds = {base for kind in set(map(type, self.values.values())) for base in kind.__mro__} - {nn.Module}
        return self._names.union(vars(nn.Module()), *map(_names_in, functions), *map(_names_in_library_class, kinds))

    def _follow(self, owner: Any, name: Any) -> None:
        variable = Variable(owner, name)
        if type(value := variable.read()) in PLAIN:
            return
        self.variables.append(variable)
        self._waiting.append(value)
        if isinstance(value, cached_property):
            self._assigned_attributes.add(name)

    def _follow_fixed(self, values: Iterable[Any]) -> None:
        self.fixed += (values := list(values))
        self._waiting += values

    def _follow_attributes(self) -> None:
        for owner, followed in self._owners:
            for name in _table(owner).keys() & (self._names - followed):
                followed.add(name)
                value = _table(owner)[name]
                if id(owner) not in self._of_shared or callable(value) or is_read(type(value)):
                    self._follow(owner, name)

    def _visit(self, value: Any) -> None:
        if type(value) in PLAIN or id(value) in self.values:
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
        elif isinstance(value, MethodType):
            self._waiting += [value.__self__, value.__func__]
        elif isinstance(value, partial):
            self._follow_fixed(item for _, item in references(value))
        elif functions := functions_of(value):
            self._waiting += functions
        elif isinstance(value, private_apis.CachedFunction):
            self._waiting += [value.__wrapped__, list(private_apis.cached_results(value).values())]
        elif isinstance(value, type):
            self._owners += [(value, set())] if is_read(value) or value.__module__ in self._files else []
            self._waiting += value.__bases__
        elif isinstance(value, ModuleType):
            self._owners += [(vars(value), set())] if is_read(value) else []
        elif not (isinstance(value, Tensor | np.ndarray) or is_channel(value)):
            self._visit_object(value)

    def _visit_items(self, items: list[Any] | tuple[Any, ...] | dict[Any, Any]) -> None:
        if type(items) in (list, dict, defaultdict, OrderedDict) and len(items) <= _MOST_ITEMS:
            for place in range(len(items)) if isinstance(items, list) else list(items):
                self._follow(items, place)
        elif len(items) <= _MOST_ITEMS:
            self._follow_fixed(item for _, item in references(items))

    def _visit_object(self, value: Any) -> None:
        kind: type = type(value)
        if not _is_foreign(kind):
            self._waiting.append(kind)
            if is_plain_object(value):
                self._objects.append(vars(value))
                self._owners.append((vars(value), set()))
            if _has_slots(kind):
                self._owners.append((value, set()))
        if _inherits_from_a_library(kind) or isinstance(value, _FOR_THREADS):
            self._take_whole(value)

    def _take_whole(self, value: Any) -> None:
        apart = self._layers.union(value.children()) if isinstance(value, nn.Module) else self._layers
        if (parts := parts_of(value, apart)) is None:
            self.shared.append(value)
            self._of_shared.add(id(getattr(value, "__dict__", value)))
        else:
            self.parts |= parts

    def _visit_layer(self, layer: nn.Module) -> None:
        if layer not in self._layers:  # The code calls a module that is no part of the model.
            self._waiting += [type(layer), *layer.children(), *layer.buffers(recurse=False)]
            self._take_whole(layer)
        if layer not in self._layers or not _is_foreign(type(layer)):
            self._owners.append((vars(layer), set()))
        for name, value in list(vars(layer).items()):  # A library's layer may use its activation or its trainer.
            if callable(value) or _inherits_from_a_library(type(value)):  # type: ignore[arg-type]
                self._follow(vars(layer), name)

    def _visit_function(self, function: FunctionType) -> None:
        cells, code = bytecode.cells(function), _summary(function.__code__) if self._reads(function) else None
        if code is None:  # It may be a decorator's wrapper around the user's function.
            for cell in cells.values():
                if callable(bytecode.held_by(cell)):
                    self._follow(cell, "cell_contents")
            return
        self._names |= code.names | (code.globals_read & _ASSIGN_BY_NAME)
        self._assigned_attributes |= code.assigned_attributes
        self._owners.append((vars(function), set()))
        for cell in cells.values():
            self._follow(cell, "cell_contents")
        for name in code.globals_read:
            self._follow(function.__globals__, name)
        self.assigned += [Variable(function.__globals__, name) for name in code.assigned_globals]
        self.assigned += [Variable(cells[name], "cell_contents") for name in code.assigned_cells & cells.keys()]
        self._follow_fixed(defaults_of(function).values())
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


def parts_of(whole: Any, layers: set[nn.Module]) -> dict[int, Any] | None:
    """All that an object consists of, apart from these layers. None, if it is huge or the world can see it."""
    found: dict[int, Any] = {}
    waiting = [whole]
    while waiting:
        if type(part := waiting.pop()) in PLAIN or id(part) in found or isinstance(part, CODE):
            continue
        if isinstance(part, _SHARED_WITH_THE_WORLD) or is_channel(part):
            return None
        if is_large_array(part) or len(found) + len(waiting) > _MOST_PARTS:
            return None
        if isinstance(part, nn.Module) and part in layers:
            continue
        found[id(part)] = part
        if isinstance(part, dict | list | tuple | deque):
            items = list(part.values() if isinstance(part, dict) else part)
            waiting += islice((item for item in items if type(item) not in PLAIN), _MOST_PARTS + 2)
        elif not isinstance(part, Tensor | MethodType) and hasattr(part, "__dict__"):
            waiting.append(vars(part))
    return found


def _names_in(function: FunctionType) -> set[str]:
    return (code := _summary(function.__code__)).names | code.assigned_attributes


@lru_cache(maxsize=1024)
def _names_in_library_class(kind: type) -> set[str]:
    methods = () if is_read(kind) else (each for member in vars(kind).values() for each in functions_of(member))
    return {name for each in methods if isinstance(each, FunctionType) for name in _names_in(each)}


class _Summary(NamedTuple):
    names: set[str]
    globals_read: set[str]
    assigned_globals: set[str]
    assigned_cells: set[str]
    assigned_attributes: set[str]
    imports: set[str]


@lru_cache(maxsize=4096)
def _summary(code: CodeType) -> _Summary:
    def arguments(*operations: str) -> set[str]:
        return set(bytecode.arguments_of(code, *operations))

    names = arguments(*bytecode.ATTRIBUTES, "LOAD_SUPER_ATTR", "IMPORT_FROM")
    texts = {each for each in bytecode.arguments_of(code, "LOAD_CONST") if isinstance(each, str)}  # as for `getattr`
    return _Summary(
        names | texts,
        arguments("LOAD_GLOBAL"),
        arguments("STORE_GLOBAL", "DELETE_GLOBAL"),
        arguments("STORE_DEREF", "DELETE_DEREF"),
        arguments("STORE_ATTR", "DELETE_ATTR"),
        arguments("IMPORT_NAME"),
    )
