"""The state of an object that belongs to a library: all of it for data, and only the settings for a client."""

import copyreg
import dataclasses
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from permlab._core.introspection import attributes_of, inherits

_RECORDS = {"types.SimpleNamespace", "argparse.Namespace", "string.Template", "pydantic.main.BaseModel"}
_RECORDS |= {"sklearn.base.BaseEstimator", "torch.nn.modules.module.Module", "torch.Tensor"}
"""Classes whose attributes are settings or weights, whatever else they hold."""
_NOT_REPEATABLE = {"_random.Random", "torch._C.Generator", "numpy.random.mtrand.RandomState"}
_NOT_REPEATABLE |= {"numpy.random._generator.Generator", "numpy.random.bit_generator.BitGenerator"}
_NOT_REPEATABLE |= {"torch.utils.hooks.RemovableHandle"}
"""The state of a generator that has no seed differs in every process, and so may the number of a hook."""
_RESOURCES = {"_thread.lock", "_thread.RLock", "_thread._local", "_socket.socket", "_ssl._SSLContext", "_io._IOBase"}
_RESOURCES |= {"sqlite3.Connection", "_queue.SimpleQueue", "_multiprocessing.SemLock", "asyncio.locks.Lock"}
"""An object that holds one of these, at any depth, is a client."""
_SETTING = re.compile(
    r"model|prompt|template|temperature|top_[pk]|tokens|config|name_or_path|base_url|_params|return_value"
)
_ADDRESS = re.compile(r"_(\w*_)?(id|hash|hashcode|hashvalue)_*")
_SMALLEST_ADDRESS = 2**24
"""Under such a name, a large number comes from `id` or `hash`. A small one may be the number of a token."""
_STATISTICS = {"call_count", "cv_results_", "refit_time_", "_dynamo_static_input_type"}
"""What libraries note about their own work, such as how long it took."""
_VALUES = (str, bytes, int, float, tuple, list, dict)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_WITHOUT_STATE = (type, ModuleType, FunctionType, CodeType, Iterator, np.ndarray, np.generic, str, bytes, int, float)

Parts = list[tuple[str, Any]]


class LibraryObjects:
    """Remembers what it has read, so use one only while the objects do not change."""

    def __init__(self, is_users: Callable[[Any], bool]) -> None:
        """`is_users` says whether a class or a function is the user's own."""
        self._is_users = is_users
        self._states: dict[int, tuple[Any, Parts | None]] = {}
        self._data: dict[int, Any] = {}

    def parts_of(self, thing: Any) -> Parts:
        """The parts of an object that may decide a result, by name. The members of a collection are not among them."""
        return [(name, value) for name, value in self._all_parts(thing) if not _is_of_this_process(name, value)]

    def _all_parts(self, thing: Any) -> Parts:
        if _is_record(thing):
            return attributes_of(thing)
        if (
            not isinstance(thing, Mapping | Set | deque | partial)
            and (state := self._state(thing))
            and self._is_data(thing)
        ):
            return state
        return [pair for pair in attributes_of(thing) if _SETTING.search(pair[0]) or self._is_behaviour(pair[1])]

    def _is_behaviour(self, thing: Any) -> bool:
        """Whether a part of a client is a model, or a function that the user gave to the library."""
        return (
            is_model(thing) or isinstance(thing, partial) or (isinstance(thing, FunctionType) and self._is_users(thing))
        )

    def _state(self, thing: Any) -> Parts | None:
        if id(thing) not in self._states:
            self._states[id(thing)] = thing, _pickled_state(thing)
        return self._states[id(thing)][1]

    def _is_data(self, thing: Any) -> bool:
        """Whether the object holds no lock, socket or open file, at any depth."""
        seen, waiting = {}, [thing]
        while waiting:
            each = waiting.pop()
            if each is None or type(each) in (str, int, float) or id(each) in seen or id(each) in self._data:
                continue
            seen[id(each)] = each
            if isinstance(each, dict):
                waiting += each.values()
            elif isinstance(each, _COLLECTIONS):
                waiting += each
            elif inherits(each, _RESOURCES):
                return False
            elif not (self._is_users(type(each)) or _is_record(each)):
                waiting += [value for _, value in self._state(each) or ()]
        self._data |= seen
        return True


def _is_of_this_process(name: str, value: Any) -> bool:
    is_address = type(value) is int and abs(value) >= _SMALLEST_ADDRESS and _ADDRESS.fullmatch(name)
    return bool(is_address) or name in _STATISTICS


def _pickled_state(thing: Any) -> Parts | None:
    """What the object would give to `pickle`. It is None if there is nothing that another process would find again."""
    kind = type(thing)
    if isinstance(thing, _WITHOUT_STATE) or inherits(thing, _NOT_REPEATABLE):
        return None
    reducer = copyreg.dispatch_table.get(kind)
    methods = ("__reduce_ex__", "__reduce__", "__getstate__")
    if not reducer and all(getattr(kind, name) is getattr(object, name) for name in methods):
        return attributes_of(thing)
    try:
        reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    except Exception:  # Each library refuses in its own way.
        return None
    if isinstance(reduced, str):  # the name of a global object
        return None
    arguments, state = (*reduced, None)[1:3]
    if isinstance(state, dict) and all(isinstance(name, str) for name in state):
        return [("arguments", arguments), *sorted(state.items())]
    if isinstance(state, tuple):
        state = tuple(part for part in state if not _is_raw_memory(part))
    return [("arguments", arguments), ("state", state)]


def _is_raw_memory(part: Any) -> bool:
    """A copy of the memory of compiled code, such as the nodes of SciPy's `cKDTree`, holds addresses."""
    return isinstance(part, np.ndarray) and part.dtype == "S1"


def _is_record(thing: Any) -> bool:
    is_ours = type(thing).__module__.startswith("permlab.")
    return is_ours or isinstance(thing, _VALUES) or dataclasses.is_dataclass(thing) or inherits(thing, _RECORDS)


def is_plain_record(thing: Any) -> bool:
    """Whether reading a stored attribute of the object involves none of its other attributes."""
    is_dataclass = dataclasses.is_dataclass(thing) and not isinstance(thing, type)
    return is_dataclass or inherits(thing, {"types.SimpleNamespace", "argparse.Namespace", "pydantic.main.BaseModel"})


def is_model(thing: Any) -> bool:
    return inherits(thing, {"torch.nn.modules.module.Module", "sklearn.base.BaseEstimator"})
