"""Looking into functions, classes and objects without calling them, and telling whose code they are."""

import site
import sys
import sysconfig
from collections.abc import Collection
from contextlib import suppress
from functools import cache, cached_property, partialmethod
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from permlab._core import bytecode


@cache
def is_installed(file: str) -> bool:
    """Whether a file belongs to Python itself, or to a library that was installed into it."""
    path, folders = Path(file).resolve(), [sysconfig.get_path("stdlib"), *site.getsitepackages()]
    is_in_folder = any(path.is_relative_to(Path(each).resolve()) for each in folders if Path(each) != Path(sys.prefix))
    return is_in_folder or bool({"site-packages", "dist-packages"} & set(path.parts))


def is_read(thing: FunctionType | type | ModuleType, follow: Collection[str] = ()) -> bool:
    """Whether a fingerprint reads this code. It reads that of the user, and that of the packages in `follow`."""
    if isinstance(thing, FunctionType):
        variables = thing.__globals__
    elif module := thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__):
        variables = vars(module)
    else:
        return True
    return _is_users(str(variables.get("__name__")).partition(".")[0], variables.get("__file__"), follow)


def _is_users(package: str, file: str | None, follow: Collection[str]) -> bool:
    if package in follow or package == "__main__":
        return True
    if file is None or file in ("built-in", "frozen"):
        return package not in sys.stdlib_module_names
    return package != "permlab" and not is_installed(file)


def imported_inside(function: FunctionType, follow: Collection[str] = ()) -> list[ModuleType]:
    """The user's modules that are imported inside the function. They are loaded here, as a call would load them."""
    modules = []
    for name, taken, dots in bytecode.imports(function.__code__):
        package = name.partition(".")[0]
        with suppress(Exception):  # The function will meet the same error, or it does without this module.
            if dots or ((spec := find_spec(package)) and _is_users(package, spec.origin, follow)):
                modules.append(__import__(name, function.__globals__, None, taken, dots))
    return modules


def is_permlabs(thing: FunctionType | ModuleType) -> bool:
    variables = thing.__globals__ if isinstance(thing, FunctionType) else vars(thing)
    return str(variables.get("__name__")).partition(".")[0] == "permlab"


def full_name(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def inherits(thing: Any, classes: set[str]) -> bool:
    """As `isinstance`, but it needs only the names of the classes, so their libraries need not be loaded."""
    return any(full_name(base) in classes for base in type(thing).__mro__)


def defaults_of(function: FunctionType) -> dict[str, Any]:
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(parameters), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def attributes_of(thing: Any) -> list[tuple[str, Any]]:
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


def functions_of(member: Any) -> tuple[Any, ...]:
    """The functions that make up a method or a property."""
    if isinstance(member, property):
        return member.fget, member.fset
    if isinstance(member, staticmethod | classmethod):
        return (member.__func__,)
    if isinstance(member, cached_property | partialmethod):
        return (member.func,)
    return (member,) if isinstance(member, FunctionType) else ()
