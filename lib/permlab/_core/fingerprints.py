"""A checksum of what decides the behaviour of a function, so that a stored result is used only for the same one."""

import dataclasses
import inspect
import os
import re
import site
import sys
import sysconfig
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial, partialmethod
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from permlab._core import bytecode
from permlab._core.redaction import is_secret

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_DESCRIBED_BY_REPR = {"decimal", "fractions", "operator"}
"""The objects of these modules are values, which `repr` shows in full."""
_RECORDS = {"types.SimpleNamespace", "argparse.Namespace", "string.Template", "pydantic.main.BaseModel"}
_RECORDS |= {"sklearn.base.BaseEstimator", "torch.nn.modules.module.Module"}
"""Classes of libraries whose objects hold settings or weights, and no connection or clock."""
_SETTING = re.compile(r"model|prompt|template|temperature|top_[pk]|tokens|config|name_or_path|base_url|forward_params")
"""Of any other object of a library, such as a client, only the attributes with such names count."""
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__", "__init_subclass__", "__setattr__", "__setitem__"}


def fingerprint(thing: Any, follow: Collection[str] = ()) -> str:
    """A checksum of what decides the behaviour of a function, a class or an object. It is the same in every process.

    It covers the code, the defaults and the bound arguments. It also covers what the code refers to: texts, numbers,
    collections, arrays, weights, environment variables, and the user's own functions, classes and objects, to any
    depth. Installed libraries are named, and their code is not read.

    It leaves out comments, docstrings, line numbers, file names, passwords, and the counters and logs that the code
    itself changes. It cannot see the files that the code reads. Another version of Python gives another checksum.

    Args:
        thing: Any object, or a tuple of several. If it has a method `fingerprint_parts`, what that returns is used.
        follow: The installed packages whose code is read too, such as `["permlab"]`.

    Returns:
        64 hexadecimal digits.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1), fingerprint(partial(max, 1)) == fingerprint(max)
    (True, False)
    """
    survey = _Walk(follow, changes=None)
    survey.checksum(thing)
    return _Walk(follow, _changes(survey.uses)).checksum(thing)


class _Use(NamedTuple):
    """A function, as the walk met it."""

    function: FunctionType
    name: str | None
    """The variable or attribute that holds it. It is None if the function can be called without a name."""
    arguments: dict[str, Any]
    """Those that are known before the call."""


def _changes(uses: list[_Use]) -> bytecode.Changes:
    """What a call changes. A method that no call reaches, such as `set_temperature`, does not make its target state."""
    changes, reached = bytecode.Changes(), {None, "forward"}

    def is_reached(use: _Use) -> bool:
        return use.name not in _CONSTRUCTORS and (use.name in reached or str(use.name).startswith("__"))

    while ready := [use for use in uses if is_reached(use)]:
        uses = [use for use in uses if not is_reached(use)]
        for use in ready:
            changes.add(use.function, use.arguments)
            reached |= bytecode.names(use.function.__code__)
    return changes


class _Walk:
    """Describes an object and all that it refers to. Each object gets a number, so cycles do no harm.

    Without `changes`, the walk only collects the functions in `uses`, and reads no weights.
    """

    def __init__(self, follow: Collection[str], changes: bytecode.Changes | None) -> None:
        self._follow, self._is_survey, self._changes = follow, changes is None, changes or bytecode.Changes()
        self.uses: list[_Use] = []
        self._numbers: dict[int, int] = {}
        self._met: list[Any] = []

    def checksum(self, thing: Any) -> str:
        found = sha256(ascii(self._refer(thing)).encode())
        for each in self._met:  # The list grows during the loop.
            found.update(ascii(self._describe(each)).encode())
        return found.hexdigest()

    def _refer(self, thing: Any, name: str | None = None) -> Any:
        """A plain value itself, or the number of an object that is described later."""
        if type(thing) in _PLAIN:
            return thing
        if type(thing) is tuple:
            return tuple(self._refer(part, name) for part in thing)
        if isinstance(thing, CodeType):
            return self._refer(tuple(bytecode.steps(thing)))
        if isinstance(thing, Set) and not self._changes.is_log(thing):
            return sorted(ascii(part) if type(part) in _PLAIN else fingerprint(part, self._follow) for part in thing)
        if isinstance(thing, Set) or self._changes.is_log(thing):
            return ["state"]
        if isinstance(thing, MethodType):
            self._note_use(thing, name)
            if hasattr(type(thing.__self__), "fingerprint_parts"):
                return self._refer(thing.__self__)
            return [self._refer(thing.__self__, name), self._refer(thing.__func__, name)]
        self._note_use(thing, name)
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = len(self._met)
            self._met.append(thing)
        return [self._numbers[id(thing)]]

    def _note_use(self, thing: Any, name: str | None, *bound: Any, **keywords: Any) -> None:
        if isinstance(thing, partial):
            self._note_use(thing.func, name, *thing.args, *bound, **(thing.keywords | keywords))
        elif isinstance(thing, MethodType):
            self._note_use(thing.__func__, name, thing.__self__, *bound, **keywords)
        elif isinstance(thing, FunctionType) and self._is_survey:
            if self._is_read(thing):
                parameters = thing.__code__.co_varnames[: thing.__code__.co_argcount]
                arguments = _defaults(thing) | dict(zip(parameters, bound, strict=False)) | keywords
                self.uses.append(_Use(thing, name, arguments))
            if bound and (wrapped := vars(thing).get("__wrapped__")) is not None:
                self._note_use(wrapped, name, *bound, **keywords)

    def _parts(self, owner: Any, parts: Iterable[tuple[Any, Any]], are_variables: bool = True) -> list[Any]:
        """Pairs of a name and a value, without the state and the secrets."""
        return [
            (self._refer(key), self._refer(value, key if are_variables else None))
            for key, value in parts
            if (id(owner), key) not in self._changes.assigned or _is_model(value)
            if not is_secret(key, value)
        ]

    def _describe(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, ModuleType):
            return thing.__name__
        if hasattr(type(thing), "fingerprint_parts"):
            return self._refer(thing.fingerprint_parts())
        return self._refer(type(thing)), self._content(thing), self._attributes(thing)

    def _function(self, function: FunctionType) -> Any:
        code, cells = function.__code__, bytecode.cells(function)
        if not self._is_read(function):  # It may be a decorator's wrapper around a function of the user.
            inside = [bytecode.held_by(cell) for cell in cells.values()]
            return _full_name(function), self._refer(tuple(filter(callable, inside)))
        used = sorted(set(bytecode.arguments_of(code, "LOAD_GLOBAL", "LOAD_NAME")) & function.__globals__.keys())
        variables = {name: function.__globals__[name] for name in used}
        enclosing = {name: bytecode.held_by(cell) for name, cell in cells.items()}
        modules = [each for each in (*variables.values(), *enclosing.values()) if isinstance(each, ModuleType)]
        return [
            self._refer(code),
            self._parts(None, _defaults(function).items()),
            self._parts(function.__globals__, variables.items()),
            [self._parts(cells[name], [(name, value)]) for name, value in enclosing.items()],
            self._parts(function, [pair for pair in _stored(function) if not pair[0].startswith("__")]),
            self._members([*modules, *self._imported(function)], bytecode.names(code)),
            self._parts(None, _environment(code)),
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
                kept = [pair for pair in members if (id(vars(module)), pair[0]) not in self._changes.assigned]
                found.append(self._parts(module, [pair for pair in kept if not isinstance(pair[1], ModuleType)]))
        return found

    def _class(self, kind: type) -> Any:
        if not self._is_read(kind):
            return _full_name(kind)
        members = [
            (name, _functions_of(value) or value)
            for name, value in sorted(vars(kind).items())
            if _functions_of(value) or not name.startswith("__")
        ]
        for name, value in vars(kind).items():
            if isinstance(value, classmethod):
                self._note_use(value.__func__, name, kind)
        return kind.__name__, self._refer(kind.__bases__), self._parts(kind, members)

    def _content(self, thing: Any) -> Any:
        """What an object holds apart from its attributes."""
        if isinstance(thing, Counter | deque) or thing is os.environ:
            return None
        if isinstance(thing, Mapping):
            return self._parts(thing, list(thing.items()), are_variables=False)
        if isinstance(thing, list | tuple):
            return self._parts(thing, enumerate(thing), are_variables=False)
        if isinstance(thing, partial):
            name = "func"  # `_note_use` has seen the function already, with the name of the partial.
            return (
                self._refer(thing.func, name),
                self._refer(thing.args),
                self._parts(None, sorted(thing.keywords.items())),
            )
        if isinstance(thing, BuiltinMethodType):
            return thing.__name__, self._refer(thing.__self__)
        if isinstance(thing, Enum):
            return thing.name, self._refer(thing.value)
        if isinstance(thing, re.Pattern):
            return thing.pattern, thing.flags
        if isinstance(thing, np.ndarray | np.generic) or _inherits(thing, {"torch.Tensor"}):
            return self._array(thing)
        if _inherits(thing, {"pandas.core.generic.NDFrame"}):
            return self._refer((*(axis.to_numpy() for axis in thing.axes), thing.to_numpy()))
        if isinstance(thing, str | bytes | int | float | PurePath | np.dtype) or _inherits(thing, {"torch.dtype"}):
            return str(thing)
        if type(thing).__module__ in _DESCRIBED_BY_REPR:
            return repr(thing)
        return thing.__name__ if isinstance(thing, np.ufunc) else None

    def _array(self, array: Any) -> Any:
        if isinstance(array, np.ndarray) and array.dtype.kind in "OT":  # It holds addresses.
            return self._refer(array.tolist())
        return None if self._is_survey else array_checksum(array)

    def _attributes(self, thing: Any) -> list[Any]:
        kind, stored = type(thing), _stored(thing)
        if isinstance(thing, Enum) or kind in (list, dict):
            return []
        if self._is_read(kind):
            for base in filter(self._is_read, kind.__mro__):
                for name, value in vars(base).items():
                    if not isinstance(value, staticmethod | classmethod):
                        for function in _functions_of(value):
                            self._note_use(function, name, thing)
        elif dataclasses.is_dataclass(thing) or _inherits(thing, _RECORDS) or kind.__module__.startswith("permlab."):
            pass
        else:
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
        return package != "permlab" and not _is_installed(file)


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


@cache
def _is_installed(file: str) -> bool:
    path, folders = Path(file).resolve(), [sysconfig.get_path("stdlib"), *site.getsitepackages()]
    is_in_folder = any(path.is_relative_to(Path(each).resolve()) for each in folders if Path(each) != Path(sys.prefix))
    return is_in_folder or bool({"site-packages", "dist-packages"} & set(path.parts))


def _full_name(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def _inherits(thing: Any, classes: set[str]) -> bool:
    """As `isinstance`, but it needs only the names of the classes, so their libraries need not be loaded."""
    return any(_full_name(base) in classes for base in type(thing).__mro__)


def _is_model(thing: Any) -> bool:
    return _inherits(thing, {"torch.nn.modules.module.Module", "sklearn.base.BaseEstimator"})


def _defaults(function: FunctionType) -> dict[str, Any]:
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(parameters), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def _stored(thing: Any) -> list[tuple[str, Any]]:
    """The attributes in an object's dictionary and slots, by name, without those that `cached_property` has added."""
    found = {}
    with suppress(AttributeError, TypeError):
        found = dict(object.__getattribute__(thing, "__dict__"))
    for base in type(thing).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, cached_property):
                found.pop(name, None)
            elif isinstance(member, MemberDescriptorType) and "__slots__" in vars(base):
                with suppress(AttributeError):
                    found[name] = member.__get__(thing)
    return sorted((name, value) for name, value in found.items() if isinstance(name, str))


def _functions_of(member: Any) -> tuple[Any, ...]:
    """The functions that make up a method or a property."""
    if isinstance(member, property):
        return member.fget, member.fset
    if isinstance(member, staticmethod | classmethod):
        return (member.__func__,)
    if isinstance(member, cached_property | partialmethod):
        return (member.func,)
    return (member,) if isinstance(member, FunctionType) else ()


def _environment(code: CodeType) -> list[tuple[str, str]]:
    """The environment variables that the code names."""
    if not {"environ", "getenv"} & bytecode.names(code):
        return []
    texts = {constant for constant in bytecode.arguments_of(code, "LOAD_CONST") if isinstance(constant, str)}
    return [(name, os.environ[name]) for name in sorted(texts & os.environ.keys())]
