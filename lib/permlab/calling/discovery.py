"""Finding the modules behind any callable: a module, a bound method, or a function that refers to some."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

from torch import nn

from permlab._core.bytecode import UNKNOWN, enclosed, with_nested

_DEPTH, _MOST_ITEMS = 5, 1000
_LIBRARIES = (
    "torch", "numpy", "scipy", "sklearn", "pandas", "_pytest", "streamlit", "logging", "IPython", "lightning",
    "pytorch_lightning",
)  # fmt: skip


def find_modules(model: Any) -> dict[nn.Module, str]:
    """The outermost modules that `model` can reach, each with the name by which the code knows it."""
    if isinstance(model, nn.Module):
        return {model: "model"}
    found: dict[nn.Module, str] = {}
    seen, queue = set(), deque([("model", model, 0)])
    while queue:
        name, value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, nn.Module):
            found[value] = name
        elif depth < _DEPTH:
            queue.extend((label or name, item, depth + 1) for label, item in references(value))
    inner = {part for module in found for part in module.modules() if part is not module}
    return {module: name for module, name in found.items() if module not in inner}


def is_plain_object(value: Any) -> bool:
    """Whether this is an object of the user's own, whose attributes may hold modules."""
    if isinstance(value, type | ModuleType | FunctionType | MethodType) or not hasattr(value, "__dict__"):
        return False
    return not is_of_a_library(type(value))


def is_of_a_library(definition: Any) -> bool:
    """Whether a class or a function belongs to a library that holds nothing of the user's."""
    return str(definition.__module__).partition(".")[0] in _LIBRARIES


def references(value: Any) -> Iterator[tuple[str, Any]]:
    """What a function, a method, a container or an object refers to, each with its name if it has one."""
    if isinstance(value, MethodType):
        yield from [("", value.__self__), ("", value.__func__)]
    elif isinstance(value, partial):
        yield from [("", value.func), *(("", item) for item in value.args), *value.keywords.items()]
    elif isinstance(value, FunctionType):
        yield from ((name, item) for name, item in enclosed(value).items() if item is not UNKNOWN)
        yield from (("", item) for item in value.__defaults__ or ())
        yield from (value.__kwdefaults__ or {}).items()
        if str(value.__globals__.get("__name__")).partition(".")[0] not in _LIBRARIES:
            names = (name for code in with_nested(value.__code__) for name in code.co_names)
            yield from ((name, value.__globals__[name]) for name in names if name in value.__globals__)
    elif isinstance(value, list | tuple | dict):
        yield from (("", item) for item in islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS))
    elif is_plain_object(value):
        yield from vars(value).items()
