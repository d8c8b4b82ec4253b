"""What a model's code can change outside its modules: global and enclosing variables, objects, and caches."""

import sys
from collections import deque
from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from torch import nn

from permlab._core import bytecode, private_apis
from permlab._core.bytecode import UNKNOWN
from permlab._core.introspection import functions_of, is_read
from permlab.calling.discovery import is_of_a_library, is_plain_object, references

_CALLED_WITHOUT_NAME = {
    "forward", "backward", "train", "__call__", "__wrapped__", "__getattr__", "__getitem__", "__enter__", "__exit__",
    "__next__",
}  # fmt: skip
_PLAIN = {bool, int, float, str, type(None), object}
_MOST_ITEMS = 100
"""A longer collection is taken for data, and its items are not searched."""


class Variable(NamedTuple):
    """A name in a dictionary of variables, or an attribute of a class or a cell. A missing one reads as `UNKNOWN`."""

    owner: Any
    name: str

    def read(self) -> Any:
        if isinstance(self.owner, CellType):
            return bytecode.held_by(self.owner)
        return (vars(self.owner) if isinstance(self.owner, type) else self.owner).get(self.name, UNKNOWN)

    def write(self, value: Any) -> None:
        if self.read() is value:
            return
        if isinstance(self.owner, dict) and value is UNKNOWN:
            del self.owner[self.name]
        elif isinstance(self.owner, dict):
            self.owner[self.name] = value
        elif value is UNKNOWN:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)


class OuterState:
    """Follows the names in a model's code, without calling it.

    It reads the user's code, and the files that define the `forward` of some layer. Of an object it follows only the
    attributes that this code names, since that object may be the whole trainer, with its data and its threads.
    """

    def __init__(self, model: Any, layers: Iterable[nn.Module]) -> None:
        self.values: dict[int, Any] = {}
        """All that the code can reach, by its `id`."""
        self.variables: list[Variable] = []
        """The variables through which it does so."""
        self.assigned: list[Variable] = []
        """The variables that it can assign. Any other, such as a flag that a signal sets, must not be put back."""
        self._names, self._assigned_attributes = set(_CALLED_WITHOUT_NAME), set[str]()
        self._owners: list[tuple[Any, set[str]]] = []
        """The classes and the dictionaries of attributes, each with the names that have been followed in it."""
        self._layers = set(layers)
        kinds = {base for kind in set(map(type, self._layers)) for base in kind.__mro__ if not _is_foreign(base)}
        self._files = {kind.__module__ for kind in kinds if "forward" in vars(kind)}
        self._waiting = deque([model, *kinds, *self._layers, *private_apis.hooks_of(self._layers)])
        while self._waiting:
            while self._waiting:
                self._visit(self._waiting.pop())
            self._follow_attributes()
        self.assigned += [Variable(owner, name) for owner, _ in self._owners for name in self._assigned_attributes]

    def _follow(self, owner: Any, name: str) -> None:
        self.variables.append(variable := Variable(owner, name))
        self._waiting.append(value := variable.read())
        if isinstance(value, cached_property):
            self._assigned_attributes.add(name)

    def _follow_attributes(self) -> None:
        for owner, followed in self._owners:
            for name in (vars(owner) if isinstance(owner, type) else owner).keys() & (self._names - followed):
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
            self._waiting += (item for _, item in references(value)) if len(value) <= _MOST_ITEMS else ()
        elif isinstance(value, MethodType | partial):
            self._waiting += (item for _, item in references(value))
        elif functions := functions_of(value):
            self._waiting += functions
        elif isinstance(value, private_apis.CachedFunction):
            self._waiting += [value.__wrapped__, list(private_apis.cached_results(value).values())]
        elif isinstance(value, type):
            self._owners += [(value, set())] if is_read(value) or value.__module__ in self._files else []
            self._waiting += value.__bases__
        elif is_read(value) if isinstance(value, ModuleType) else _has_own_attributes(value):
            self._owners.append((vars(value), set()))
            self._waiting.append(type(value))

    def _visit_layer(self, layer: nn.Module) -> None:
        if layer not in self._layers:  # The code calls a module that is no part of the model.
            self._waiting += [type(layer), *layer.children(), *layer.buffers(recurse=False)]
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
        self._names |= code.names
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


def _has_own_attributes(value: Any) -> bool:
    return is_plain_object(value) and not _is_foreign(type(value))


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
