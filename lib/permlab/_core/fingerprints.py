"""A checksum of what decides the behaviour of a function, so that a stored result is used only for the same one."""

import dataclasses
import inspect
import os
import re
import sys
import time
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from datetime import datetime
from enum import Enum
from functools import partial
from hashlib import sha256
from importlib.util import find_spec
from pathlib import PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from permlab._core import bytecode
from permlab._core.introspection import attributes_of, defaults_of, full_name, functions_of, inherits, is_installed
from permlab._core.redaction import is_secret, may_be_secret

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_DESCRIBED_BY_REPR = {"datetime", "decimal", "fractions", "operator"}
"""The objects of these modules are values, which `repr` shows in full."""
_RECORDS = {"types.SimpleNamespace", "argparse.Namespace", "string.Template", "pydantic.main.BaseModel"}
_RECORDS |= {"sklearn.base.BaseEstimator", "torch.nn.modules.module.Module", "torch.Tensor"}
"""Classes of libraries whose objects hold settings or weights, and no connection or clock."""
_SETTING = re.compile(
    r"model|prompt|template|temperature|top_[pk]|tokens|config|name_or_path|base_url|_params|return_value"
)
"""Of any other object of a library, such as a client, only the attributes with such names count."""
_CALLED_WITHOUT_NAME = {None, "forward", "__call__", "__wrapped__", "__enter__", "__exit__", "__next__"}
_SECONDS_IN_A_MONTH = 30 * 24 * 3600
_VALUES = (str, bytes, int, float, tuple, list, dict)


def fingerprint(thing: Any, follow: Collection[str] = ()) -> str:
    """A checksum of what decides the behaviour of a function, a class or an object. It is the same in every process.

    It covers the code, the defaults and the bound arguments. It also covers what the code refers to: texts, numbers,
    collections, arrays, weights, environment variables, and the user's own functions, classes and objects, to any
    depth. Installed libraries are named, and their code is not read.

    It leaves out comments, docstrings, line numbers, file names, passwords, readings of the clock, and the counters
    and logs that the code itself changes. It cannot see the files that the code reads. Another version of Python gives
    another checksum.

    Args:
        thing: Any object, or a tuple of several. A class of permlab may say what counts, in `fingerprint_parts()`.
        follow: The installed packages whose code is read too, such as `["permlab"]`.

    Returns:
        64 hexadecimal digits.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1), fingerprint(partial(max, 1)) == fingerprint(max)
    (True, False)
    """
    survey = _Walk(follow, changes=None)
    survey.checksum(thing)
    return _Walk(follow, _changes(survey.uses)).checksum(thing)


def secrets_of(thing: Any) -> set[str]:
    """The texts that a function or an object refers to under names such as `API_KEY`, `token` and `password`."""
    survey = _Walk((), changes=None)
    survey.checksum(thing)
    return survey.secrets


class _Use(NamedTuple):
    """A function, as the walk met it."""

    function: Any
    name: str | None
    """The variable or attribute that holds it. It is None if the function can be called without a name."""
    arguments: dict[str, Any]
    """Those that are known before the call."""


def _changes(uses: list[_Use]) -> bytecode.Changes:
    """What a call changes. A method that no call reaches, such as `set_temperature`, does not make its target state."""
    changes, reached = bytecode.Changes(), set(_CALLED_WITHOUT_NAME)
    while ready := [use for use in uses if use.name in reached]:
        uses = [use for use in uses if use.name not in reached]
        for use in ready:
            changes.add(use.function, use.arguments)
            reached |= bytecode.names(use.function.__code__) - {"__init__"}
    return changes


class _Walk:
    """Describes an object and all that it refers to. Each object gets a number, so cycles do no harm.

    Without `changes`, the walk only collects `uses` and `secrets`, and reads no weights.
    A walk that `is_sorting` the members of a set leaves out the objects in other sets, which may lead back to that one.
    """

    def __init__(self, follow: Collection[str], changes: bytecode.Changes | None, is_sorting: bool = False) -> None:
        self._follow, self._is_survey, self._changes = follow, changes is None, changes or bytecode.Changes()
        self._is_sorting = is_sorting
        self.uses: list[_Use] = []
        self.secrets: set[str] = set()
        self._numbers: dict[int, int] = {}
        self._met: list[Any] = []

    def checksum(self, thing: Any) -> str:
        found = sha256(ascii(self._refer(thing)).encode())
        for each in self._met:  # The list grows during the loop.
            try:
                description = ascii(self._describe(each))
            except Exception:  # Reading an object runs its own code. One that fails, such as a closed store, is named.
                description = full_name(type(each))
            found.update(description.encode())
        return found.hexdigest()

    def _refer(self, thing: Any, name: str | None = None) -> Any:
        """A plain value itself, or the number of an object that is described later."""
        if type(thing) in _PLAIN:
            return thing
        if type(thing) is tuple:
            return tuple(self._refer(part, name) for part in thing)
        if isinstance(thing, CodeType):
            return self._refer(tuple(bytecode.steps(thing)))
        if self._changes.is_log(thing):
            return ["state"]
        if isinstance(thing, MethodType):
            self._note_use(thing, name)
            if self._speaks_for_itself(thing.__self__):
                return self._refer(thing.__self__)
            return [self._refer(thing.__self__, name), self._refer(thing.__func__, name)]
        self._note_use(thing, name)
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = len(self._met)
            self._met.append(thing)
        return [self._numbers[id(thing)]]

    def _speaks_for_itself(self, thing: Any) -> bool:
        return hasattr(type(thing), "fingerprint_parts") and not self._is_read(type(thing))

    def _note_use(self, thing: Any, name: str | None, *bound: Any, **keywords: Any) -> None:
        if isinstance(thing, partial):
            self._note_use(thing.func, name, *thing.args, *bound, **(thing.keywords | keywords))
        elif isinstance(thing, MethodType):
            self._note_use(thing.__func__, name, thing.__self__, *bound, **keywords)
        elif isinstance(thing, FunctionType) and self._is_survey:
            if self._is_read(thing):
                parameters = thing.__code__.co_varnames[: thing.__code__.co_argcount]
                arguments = defaults_of(thing) | dict(zip(parameters, bound, strict=False)) | keywords
                self.uses.append(_Use(thing, name, arguments))
            if bound and (wrapped := vars(thing).get("__wrapped__")) is not None:
                self._note_use(wrapped, name, *bound, **keywords)

    def _parts(self, owner: Any, parts: Iterable[tuple[Any, Any]], are_variables: bool = True) -> list[Any]:
        """Pairs of a name and a value, without the state and the secrets."""
        found = []
        for key, value in parts:
            if self._is_survey and isinstance(key, str) and isinstance(value, str) and may_be_secret(key):
                self.secrets.add(value)
            is_state = self._changes.is_state(owner, key, value) and not _is_model(value)
            if not (is_state or is_secret(key, value) or (are_variables and _is_clock_reading(value))):
                found.append((self._refer(key), self._refer(value, key if are_variables else None)))
        return found

    def _describe(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, ModuleType):
            return thing.__name__
        if self._speaks_for_itself(thing):
            return self._refer(thing.fingerprint_parts())
        return self._refer(type(thing)), self._content(thing), self._attributes(thing)

    def _function(self, function: FunctionType) -> Any:
        code, cells = function.__code__, bytecode.cells(function)
        if not self._is_read(function):  # It may be a decorator's wrapper around a function of the user.
            inside = [vars(function).get("__wrapped__"), *map(bytecode.held_by, cells.values())]
            return full_name(function), self._refer(tuple(filter(callable, inside)))
        used = sorted(set(bytecode.arguments_of(code, "LOAD_GLOBAL", "LOAD_NAME")) & function.__globals__.keys())
        variables = {name: function.__globals__[name] for name in used if name not in ("__file__", "__name__")}
        enclosing = {name: bytecode.held_by(cell) for name, cell in cells.items()}
        modules = [each for each in (*variables.values(), *enclosing.values()) if isinstance(each, ModuleType)]
        return [
            self._refer(code),
            self._parts(self, defaults_of(function).items()),
            self._parts(function.__globals__, variables.items()),
            [self._parts(cells[name], [(name, value)]) for name, value in enclosing.items()],
            self._parts(function, [pair for pair in attributes_of(function) if not pair[0].startswith("__")]),
            self._members([*modules, *self._imported(function)], bytecode.names(code)),
            self._parts(self, _environment(code)),
            function.__doc__ if "__doc__" in code.co_names else None,  # It may serve as the prompt.
        ]

    def _imported(self, function: FunctionType) -> list[ModuleType]:
        """The user's modules that are imported inside the function. They are loaded here, as a call would load them."""
        modules = []
        for name, taken, dots in bytecode.imports(function.__code__):
            package = name.partition(".")[0]
            with suppress(Exception):  # The function will meet the same error, or it does without this module.
                if dots or ((spec := find_spec(package)) and self._is_users(package, spec.origin)):
                    modules.append(__import__(name, function.__globals__, None, taken, dots))
        return modules

    def _members(self, modules: list[ModuleType], names: set[str]) -> list[Any]:
        """What code with these names can reach in the user's modules, as in `prompts.TEMPLATE`."""
        found = []
        for module in modules:  # The list grows during the loop.
            if self._is_read(module):
                members = [(name, getattr(module, name, None)) for name in sorted(names.intersection(dir(module)))]
                modules += [each for _, each in members if isinstance(each, ModuleType) and each not in modules]
                values = [pair for pair in members if not isinstance(pair[1], ModuleType)]
                found.append(self._parts(vars(module), values))
        return found

    def _class(self, kind: type) -> Any:
        if not self._is_read(kind):
            return full_name(kind)
        members = [
            (name, functions_of(value) or value)
            for name, value in sorted(vars(kind).items())
            if functions_of(value) or not name.startswith("__")
        ]
        for name, value in vars(kind).items():
            if isinstance(value, classmethod):
                self._note_use(value.__func__, name, kind)
        return kind.__name__, self._refer(kind.__bases__), self._parts(kind, members)

    def _content(self, thing: Any) -> Any:
        """What an object holds apart from its attributes."""
        if thing is os.environ:
            return None
        if isinstance(thing, Mapping):
            return self._parts(thing, list(thing.items()), are_variables=False)
        if isinstance(thing, Set):
            return self._set(thing)
        if isinstance(thing, list | tuple | deque):
            return self._parts(thing, enumerate(thing), are_variables=False)
        if isinstance(thing, partial):
            # `_note_use` has seen the function already, under the name of the partial.
            keywords = self._parts(self, sorted(thing.keywords.items()))
            return self._refer(thing.func, "func"), self._refer(thing.args), keywords
        if isinstance(thing, BuiltinMethodType):
            return thing.__name__, self._refer(thing.__self__)
        if isinstance(thing, Enum):
            return thing.name, self._refer(thing.value)
        if isinstance(thing, re.Pattern):
            return thing.pattern, thing.flags
        if isinstance(thing, np.ndarray | np.generic) or inherits(thing, {"torch.Tensor"}):
            return self._array(thing)
        if inherits(thing, {"pandas.core.generic.NDFrame"}):
            axes = [(tuple(axis.names), axis.to_numpy()) for axis in thing.axes]
            name, types = (thing.name, [thing.dtype]) if thing.ndim == 1 else (None, list(thing.dtypes))
            return self._refer((*axes, name, repr(types), thing.attrs, thing.to_numpy()))
        if isinstance(thing, str | bytes | bytearray | int | float | PurePath | np.dtype) or inherits(
            thing, {"torch.dtype"}
        ):
            return str(thing)
        if type(thing).__module__ in _DESCRIBED_BY_REPR:
            return repr(thing)
        name = getattr(thing, "__name__", None) if callable(thing) else None  # of a compiled function, such as `np.sin`
        return name if isinstance(name, str) else None

    def _set(self, members: Set[Any]) -> Any:
        """The order of a set differs between processes, so its members are sorted by a checksum of their own."""
        plain = sorted(ascii(each) for each in members if type(each) in _PLAIN)
        others = [] if self._is_sorting else [each for each in members if type(each) not in _PLAIN]
        others.sort(key=lambda each: _Walk(self._follow, self._changes, is_sorting=True).checksum(each))
        return plain, self._refer(tuple(others))

    def _array(self, array: Any) -> Any:
        if isinstance(array, np.ndarray) and array.dtype.kind in "OT":  # It holds addresses.
            return self._refer(array.tolist())
        return None if self._is_survey else array_checksum(array)

    def _attributes(self, thing: Any) -> list[Any]:
        kind, stored = type(thing), attributes_of(thing)
        if isinstance(thing, Enum) or kind in (list, dict):
            return []
        if _is_model(thing):  # torch numbers all the hooks of a process, so their numbers say nothing.
            stored = [(name, _without_numbers(name, value)) for name, value in stored]
        if self._is_read(kind):
            for base in filter(self._is_read, kind.__mro__):
                for name, value in vars(base).items():
                    if not isinstance(value, staticmethod | classmethod):
                        for function in functions_of(value):
                            self._note_use(function, name, thing)
        elif not _is_record(thing):
            stored = [(name, value) for name, value in stored if _SETTING.search(name) or self._is_behaviour(value)]
        return self._parts(thing, stored, are_variables=self._is_read(kind))

    def _is_behaviour(self, thing: Any) -> bool:
        """Whether a part of a library's object is a model, or a function that the user gave to the library."""
        return _is_model(thing) or isinstance(thing, partial) or (inspect.isfunction(thing) and self._is_read(thing))

    def _is_read(self, thing: FunctionType | type | ModuleType) -> bool:
        """Whether the code of a function, a class or a module counts."""
        if isinstance(thing, FunctionType):
            variables = thing.__globals__
        elif module := thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__):
            variables = vars(module)
        else:
            return True
        return self._is_users(str(variables.get("__name__")).partition(".")[0], variables.get("__file__"))

    def _is_users(self, package: str, file: str | None) -> bool:
        if package in self._follow or package == "__main__":
            return True
        if file is None or file in ("built-in", "frozen"):
            return package not in sys.stdlib_module_names
        return package != "permlab" and not is_installed(file)


def array_checksum(array: Any) -> str:
    """A checksum of the type, the shape and the values of a NumPy array or a tensor."""
    if isinstance(array, np.ndarray | np.generic):
        values = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    else:
        import torch

        if torch.nn.parameter.is_lazy(array) or array.is_meta:
            return "no values"
        dense = array.detach().cpu().to_dense()
        dense = dense.dequantize() if dense.is_quantized else dense.resolve_conj().resolve_neg()
        values = dense.reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    return f"{array.dtype} {tuple(array.shape)} {sha256(values.data).hexdigest()}"


def _is_record(thing: Any) -> bool:
    """Whether all the attributes of a library's object count."""
    is_ours = type(thing).__module__.startswith("permlab.")
    return is_ours or isinstance(thing, _VALUES) or dataclasses.is_dataclass(thing) or inherits(thing, _RECORDS)


def _is_model(thing: Any) -> bool:
    return inherits(thing, {"torch.nn.modules.module.Module", "sklearn.base.BaseEstimator"})


def _is_clock_reading(value: Any) -> bool:
    """Whether a variable holds a reading of the clock, such as the time at which a script began."""
    if type(value) is datetime:
        return value.microsecond != 0
    return type(value) is float and not value.is_integer() and 0 <= time.time() - value < _SECONDS_IN_A_MONTH


def _without_numbers(name: str, value: Any) -> Any:
    return tuple(value.values()) if "_hooks" in name and isinstance(value, dict) else value


def _environment(code: CodeType) -> list[tuple[str, str]]:
    """The environment variables that the code names."""
    if not {"environ", "getenv"} & bytecode.names(code):
        return []
    texts = {constant for constant in bytecode.arguments_of(code, "LOAD_CONST") if isinstance(constant, str)}
    return [(name, os.environ[name]) for name in sorted(texts & os.environ.keys())]
