"""A checksum of what decides the behaviour of a function, so that a stored result is used only for the same one."""

import gc
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from contextvars import ContextVar
from enum import Enum
from functools import cache, partial
from hashlib import sha256
from importlib import metadata
from itertools import cycle
from pathlib import PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from permlab._core import bytecode, introspection
from permlab._core.array_checksums import array_checksum
from permlab._core.changes import Changes, Place, Use, reached
from permlab._core.introspection import attributes_of, defaults_of, full_name, functions_of, inherits, is_permlabs
from permlab._core.library_objects import LibraryObjects, is_model, is_plain_record
from permlab._core.redaction import is_secret, may_be_secret
from permlab._core.surroundings import Vocabulary, lasting_part

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_SEQUENCE_ITERATORS: tuple[type, ...] = (cycle, type(iter([])), type(iter(())))
_WEAK_COLLECTIONS = (WeakKeyDictionary, WeakSet)
_DESCRIBED_BY_STR = (str, bytes, bytearray, int, float, PurePath, np.dtype)
_DESCRIBED_BY_REPR = {"datetime", "decimal", "fractions", "operator"}
"""The objects of these modules are values, which `repr` shows in full."""
_FIELDS_OF_A_SCHEMA = "__pydantic_fields__"
"""The descriptions and the docstring of such a class are sent to a language model."""


def fingerprint(
    thing: Any, follow: Collection[str] = (), values: Mapping[Place, Any] | None = None, with_libraries: bool = False
) -> str:
    """A checksum of what decides the behaviour of a function, a class or an object. It is the same in every process.

    It covers the code, the defaults and the bound arguments. It also covers what the code refers to: texts, numbers,
    collections, arrays, weights, environment variables, the data in objects of
    libraries, and the user's own functions, classes and objects, to any depth. The code of libraries is not read.

    It leaves out comments, unused docstrings, line numbers, files, random generators, passwords, readings of the
    clock, and the counters and logs that the code itself changes. Another version of Python gives another checksum.

    Args:
        thing: Any object, or a tuple of several. A class of permlab may say what counts, in `fingerprint_parts`.
        follow: The installed packages whose code is read too, such as `["permlab"]`.
        values: Values that count in the place of those that some of the `reassigned_settings` have.
        with_libraries: Whether the versions of the libraries that the code refers to count too.

    Returns:
        64 hexadecimal digits.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1), fingerprint(partial(max, 1)) == fingerprint(max)
    (True, False)
    """
    found = survey(thing, follow, values)  # While it is kept, no other object can get an `id` that it has seen.
    walk = _Walk(follow, Changes(found.uses), values)
    checksum = walk.checksum((thing,))  # Stored caches depend on this form.
    return fingerprint((checksum, walk.libraries())) if with_libraries else checksum


def reassigned_settings(thing: Any) -> dict[Place, tuple[Any, Any]]:
    """The variables that count although a call can assign them, each with its owner and its value."""
    found = survey(thing)
    changes = Changes(found.uses)
    assigned = {place: found.variables[place] for place in changes.assigned & found.variables.keys()}
    return {place: pair for place, pair in assigned.items() if not changes.is_state(pair[0], place[1], pair[1])}


def survey(thing: Any, follow: Collection[str] = (), values: Mapping[Place, Any] | None = None) -> "_Walk":
    """A finished walk, which has met all that the thing refers to. Its `uses` are those that a call can reach."""
    walk = _Walk(follow, None, values)
    walk.checksum(thing)
    walk.uses = reached(walk.uses)
    return walk


@cache
def _installed_version(package: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


class _Walk:
    """Describes an object and all that it refers to. Each object gets a number, so cycles do no harm.

    Without `changes`, the walk only collects `uses`, `variables` and `secrets`, and reads no weights.
    A walk that `is_sorting` the members of a set leaves out the objects in other sets, which may lead back to that one.
    """

    def __init__(
        self,
        follow: Collection[str],
        changes: Changes | None,
        values: Mapping[Place, Any] | None,
        is_sorting: bool = False,
    ) -> None:
        self._follow, self._is_survey, self._changes = follow, changes is None, changes or Changes([])
        self._values, self._is_sorting = values or {}, is_sorting
        self.variables: dict[Place, tuple[Any, Any]] = {}
        self.uses: list[Use] = []
        self.secrets: set[tuple[str, str]] = set()
        """The texts under names such as `API_KEY` and `token`, each after its name."""
        self._is_read = partial(introspection.is_read, follow=follow)
        self._libraries, self._vocabulary = LibraryObjects(self._is_read), Vocabulary()
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._numbers: dict[int, int] = {}
        self.met: list[Any] = []
        self._modules: list[ModuleType] = []
        self._imported: set[str] = set()

    def packages(self) -> set[str]:
        """The loaded packages from which the functions, classes and modules that were met come."""
        names = [each.__name__ for each in (*self._modules, *self.met) if issubclass(type(each), ModuleType)]
        names += [str(each.__module__) for each in self.met if issubclass(type(each), FunctionType | type)]
        return {name.partition(".")[0] for name in names} & sys.modules.keys()

    def libraries(self) -> list[str]:
        """Each library with its version, without a suffix such as `+cpu`. Some are imported only inside a function."""
        versions = {name: _installed_version(name) for name in self._imported}
        versions |= {name: vars(sys.modules[name]).get("__version__") for name in self.packages()}
        names = sorted(versions.keys() - sys.stdlib_module_names - {"permlab", "__main__"})
        return [f"{name} {str(versions[name]).partition('+')[0]}" for name in names if versions[name]]

    def checksum(self, thing: Any) -> str:
        found = sha256(ascii(self._refer(thing)).encode())
        done, texts = 0, -1
        while done < len(self.met) or texts < len(self._vocabulary.texts):  # Each part may lead to further ones.
            while done < len(self.met):
                found.update(self._description(self.met[done]).encode())
                done += 1
            texts = len(self._vocabulary.texts)
            found.update(ascii(self._surroundings()).encode())
        return found.hexdigest()

    def _description(self, thing: Any) -> str:
        try:
            return ascii(self._describe(thing))
        except Exception:  # Reading an object runs its own code. One that fails, such as a closed store, is named.
            return full_name(type(thing))

    def _surroundings(self) -> list[Any]:
        """What the code can reach by a name that is known only when it runs."""
        vocabulary = self._vocabulary
        found = [vocabulary.arguments(), self._parts(self, vocabulary.environment())]
        found += [self._parts(each, vocabulary.variables(each)) for each in self._namespaces.values()]
        if {"__doc__", "getdoc"} & vocabulary.names:  # A docstring may serve as the prompt.
            documented = (each for each in self.met if isinstance(each, FunctionType | type | ModuleType))
            found.append([each.__doc__ for each in documented if self._is_read(each)])
        if "__subclasses__" in vocabulary.names:
            classes = [each for each in self.met if isinstance(each, type) and self._is_read(each)]
            found.append([self._refer(tuple(type.__subclasses__(each))) for each in classes])
        return found

    def _refer(self, thing: Any, name: str | None = None) -> Any:
        """A plain value itself, or the number of an object that is described later."""
        if type(thing) in _PLAIN:
            if type(thing) is str:
                self._vocabulary.texts.add(thing)
            return thing
        if type(thing) is tuple:
            return tuple(self._refer(part, name) for part in thing)
        if isinstance(thing, CodeType):
            steps = bytecode.steps(thing)  # The names in them are no texts of the vocabulary.
            return [[part if type(part) is str else self._refer(part) for part in step] for step in steps]
        if self._changes.is_log(thing):
            return ["state"]
        if isinstance(thing, MethodType):
            self._note_use(thing, name)
            if self._speaks_for_itself(thing.__self__):
                return self._refer(thing.__self__)
            return [self._refer(thing.__self__, name), self._refer(thing.__func__, name)]
        self._note_use(thing, name)
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = len(self.met)
            self.met.append(thing)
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
                self.uses.append(Use(thing, name, arguments))
            if bound and (wrapped := vars(thing).get("__wrapped__")) is not None:
                self._note_use(wrapped, name, *bound, **keywords)

    def _parts(self, owner: Any, parts: Iterable[tuple[Any, Any]], are_variables: bool = True) -> list[Any]:
        """Pairs of a name and a value, without the state and the secrets."""
        found = []
        for key, held in parts:
            self._note_secret(key, held)
            if self._is_survey and isinstance(key, str):
                self.variables[id(owner), key] = owner, held
            value = self._values.get((id(owner), key), held)
            if not (self._changes.is_state(owner, key, value) or is_secret(key, value)):
                name = key if are_variables else None
                lasting = lasting_part(value) if isinstance(key, str) else value
                found.append((name or self._refer(key), self._refer(lasting, name)))
        return found

    def _note_secret(self, name: Any, value: Any) -> None:
        if self._is_survey and isinstance(name, str) and isinstance(value, str) and may_be_secret(name):
            self.secrets.add((name, value))

    def _describe(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, ModuleType):
            return self._module(thing)
        if thing is os.environ:
            self._vocabulary.names.add("environ")
            return "environ"
        if self._speaks_for_itself(thing):
            return self._refer(thing.fingerprint_parts(with_weights=not self._is_survey))
        return self._refer(type(thing)), self._content(thing), self._attributes(thing)

    def _function(self, function: FunctionType) -> Any:
        code, cells = function.__code__, bytecode.cells(function)
        if not self._is_read(function):  # It may be a decorator's wrapper around a function of the user.
            inside = [vars(function).get("__wrapped__"), *bytecode.enclosed(function).values()]
            inside += vars(function).get("registry", {}).values()  # of `functools.singledispatch`
            return full_name(function), self._refer(tuple(filter(callable, inside)))
        variables, enclosing = bytecode.globals_used(function), bytecode.enclosed(function)
        modules = [each for each in (*variables.values(), *enclosing.values()) if isinstance(each, ModuleType)]
        imported, whole = introspection.imported_inside(function, self._follow), bytecode.names_used_whole(code)
        self._modules += modules
        self._imported |= {name.partition(".")[0] for name, _, dots in bytecode.imports(code) if not dots}
        if is_permlabs(function):  # What permlab remembers about other objects only saves time.
            variables = {name: each for name, each in variables.items() if not isinstance(each, _WEAK_COLLECTIONS)}
        else:
            self._vocabulary.add(code)
            if {"globals", "eval"} & set(bytecode.arguments_of(code, "LOAD_GLOBAL")):
                self._namespaces[id(function.__globals__)] = function.__globals__
        records = [self._take_records(code, each) for each in (variables, enclosing)]
        return [
            self._refer(code),
            records,
            self._parts(self, defaults_of(function).items()),
            self._parts(function.__globals__, _named_if_only_a_prefix(variables, whole)),
            [self._parts(cells[name], [(name, value)]) for name, value in _named_if_only_a_prefix(enclosing, whole)],
            self._parts(function, [pair for pair in attributes_of(function) if not pair[0].startswith("__")]),
            self._members([*modules, *imported], bytecode.names(code), whole),
            [self._refer(module) for module in imported if module.__name__ in whole],
        ]

    def _take_records(self, code: CodeType, variables: dict[str, Any]) -> list[Any]:
        """A record that is only used as in `args.bias` counts by those attributes, and is taken out of `variables`."""
        found = []
        for name, value in list(variables.items()):
            if not self._is_survey and is_plain_record(value):  # A survey looks for secrets in all attributes.
                read, stored = bytecode.attributes_read(code, name), dict(attributes_of(value))
                if read and read <= stored.keys() and all(key != name for _, key in self._changes.assigned):
                    found.append((name, self._parts(value, [(each, stored[each]) for each in sorted(read)])))
                    del variables[name]
        return found

    def _module(self, module: ModuleType) -> Any:
        """A module of the user that is passed around as an object counts with all its members."""
        if is_permlabs(module) or not self._is_read(module):
            return module.__name__
        members = [pair for pair in sorted(vars(module).items()) if not pair[0].startswith("__")]
        return self._parts(vars(module), members)

    def _members(self, modules: list[ModuleType], names: set[str], whole: set[str]) -> list[Any]:
        """What code with these names can reach in the user's modules, as in `prompts.TEMPLATE`."""
        found = []
        for module in modules:  # The list grows during the loop.
            if self._is_read(module):
                members = [(name, getattr(module, name, None)) for name in sorted(names.intersection(dir(module)))]
                modules += [each for _, each in members if isinstance(each, ModuleType) and each not in modules]
                values = [pair for pair in members if not isinstance(pair[1], ModuleType) or pair[0] in whole]
                found.append(self._parts(vars(module), values))
        return found

    def _class(self, kind: type) -> Any:
        if not self._is_read(kind):
            return full_name(kind)
        schema = (_FIELDS_OF_A_SCHEMA, "__doc__") if hasattr(kind, _FIELDS_OF_A_SCHEMA) else ()
        members = [
            (name, functions_of(value) or value)
            for name, value in sorted(vars(kind).items())
            if functions_of(value) or not name.startswith("__") or name in schema
        ]
        for name, value in vars(kind).items():
            if isinstance(value, classmethod):
                self._note_use(value.__func__, name, kind)
        return kind.__name__, self._refer(kind.__bases__), self._parts(kind, members)

    def _content(self, thing: Any) -> Any:
        """What an object holds apart from its attributes."""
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
        if isinstance(thing, ContextVar):
            return self._refer(lasting_part(thing.get()))
        if isinstance(thing, _SEQUENCE_ITERATORS):  # What it goes through counts, and its position does not.
            return self._refer(next(each for each in gc.get_referents(thing) if not isinstance(each, type)))
        if isinstance(thing, threading.local):
            return self._parts(thing, sorted(vars(thing).items()))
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
        if isinstance(thing, _DESCRIBED_BY_STR) or inherits(thing, {"torch.dtype"}):
            return str(thing)
        if type(thing).__module__ in _DESCRIBED_BY_REPR:
            return repr(thing)
        name = getattr(thing, "__name__", None) if callable(thing) else None  # of a compiled function, such as `np.sin`
        return name if isinstance(name, str) else None

    def _set(self, members: Set[Any]) -> Any:
        """The order of a set differs between processes, so its members are sorted by a checksum of their own."""
        plain = sorted(ascii(each) for each in members if type(each) in _PLAIN)
        others = [] if self._is_sorting else [each for each in members if type(each) not in _PLAIN]
        others.sort(key=lambda each: _Walk(self._follow, self._changes, self._values, is_sorting=True).checksum(each))
        return plain, self._refer(tuple(others))

    def _array(self, array: Any) -> Any:
        if isinstance(array, np.ndarray) and array.dtype.kind in "OT":  # It holds addresses.
            return self._refer(array.tolist())
        return None if self._is_survey else array_checksum(array)

    def _attributes(self, thing: Any) -> list[Any]:
        kind, stored = type(thing), attributes_of(thing)
        if isinstance(thing, Enum | BuiltinMethodType) or kind in (list, dict):
            return []
        if self._is_read(kind):
            for base in filter(self._is_read, kind.__mro__):
                for name, value in vars(base).items():
                    if not isinstance(value, staticmethod | classmethod):
                        for function in functions_of(value):
                            self._note_use(function, name, thing)
        else:
            for name, value in stored:
                self._note_secret(name, value)
            stored = self._libraries.parts_of(thing)
        if is_model(thing):  # torch numbers all the hooks of a process, so their numbers say nothing.
            stored = [(name, _without_numbers(name, value)) for name, value in stored]
        return self._parts(thing, stored, are_variables=self._is_read(kind))


def _without_numbers(name: str, value: Any) -> Any:
    return tuple(value.values()) if "_hooks" in name and isinstance(value, dict) else value


def _named_if_only_a_prefix(variables: dict[str, Any], whole: set[str]) -> list[tuple[str, Any]]:
    """A module that is used only as in `prompts.TEMPLATE` stands for itself by name. `_members` reads those parts."""
    return [
        (name, value.__name__ if isinstance(value, ModuleType) and name not in whole else value)
        for name, value in variables.items()
    ]
