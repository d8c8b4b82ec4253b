"""What a measurement gets in place of an object whose use cannot be undone: a cache, an iterator, a file, and so on."""

import ast
import copy
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import count
from types import BuiltinMethodType, MethodType, MethodWrapperType
from typing import Any
from unittest.mock import patch

from torch import nn

from permlab._core import PermlabError, private_apis
from permlab._core.introspection import is_read
from permlab._core.private_apis import CachedFunction
from permlab.calling.outer_state import PLAIN, WRITERS, is_channel, is_large_array, parts_of
from permlab.watching.memory import Memory

_CAN_BE_COPIED: set[type] = {type(iter([])), type(iter(())), type(iter(range(0)))}
_OUTPUTS = {
    "write", "writelines", "writerow", "writerows", "writeheader", "flush", "put", "put_nowait", "join", "send",
    "sendall",
}  # fmt: skip
TAKES_FROM_AN_ITERATOR = (
    "the model takes items from an iterator, a queue or a file, and the training would miss them; do so only in "
    "training mode, or use a list and a counter"
)
_WAITS = (
    "the model asks another thread for an answer, or starts one, and that cannot be undone; do so only in training mode"
)


def is_used_up(value: Any) -> bool:
    """Whether using it cannot be undone: a queue, a file, or a library's iterator."""
    return is_channel(value) or (
        isinstance(value, Iterator) and not isinstance(value, nn.Module) and not is_read(type(value))
    )


def is_a_log(value: Any) -> bool:
    """Whether it is a file from which nothing can be read."""
    is_file = is_channel(value) and hasattr(value, "readable")
    return isinstance(value, WRITERS) or (is_file and (value.closed or not value.readable()))


class StandIns:
    """Each object gets one stand-in, however many variables hold it."""

    def __init__(self, stack: ExitStack, memory: Memory) -> None:
        self._stack, self._memory, self._thread, self._may_wait = stack, memory, threading.get_ident(), True
        self.made: dict[int, Any] = {}
        """By the `id` of the original."""

    def of(self, value: Any) -> Any:
        """A value that needs no stand-in is returned as it is."""
        if id(value) not in self.made:
            if isinstance(value, CachedFunction):
                self.made[id(value)] = private_apis.copy_of_cache(value)
            elif is_used_up(value):
                self.made[id(value)] = _copy_of_iterator(value) or _Withheld(value, self.forbid_waiting)
            elif is_large_array(value):
                self.made[id(value)] = self._memory.read_only(value)
        if id(value) in self.made:
            return self.made[id(value)]
        if isinstance(value, MethodWrapperType | BuiltinMethodType | MethodType) and is_used_up(value.__self__):
            owner, name = self.of(value.__self__), value.__name__
            return lambda *arguments, **options: getattr(owner, name)(*arguments, **options)
        if isinstance(value, MethodType) and isinstance(value.__func__, CachedFunction):
            return MethodType(self.of(value.__func__), value.__self__)
        if isinstance(value, staticmethod | classmethod) and isinstance(value.__func__, CachedFunction):
            return type(value)(self.of(value.__func__))
        if isinstance(value, property) and isinstance(value.fget, CachedFunction):
            return value.getter(self.of(value.fget))
        return value

    def forbid_waiting(self) -> None:
        """No other thread hears of what the measurement asks, so no answer would come."""

        def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
            def call(*arguments: Any, **options: Any) -> Any:
                if threading.get_ident() == self._thread and not self._may_wait:
                    raise PermlabError(_WAITS)
                return function(*arguments, **options)

            return call

        if self._may_wait:
            self._may_wait = False
            self._stack.callback(setattr, self, "_may_wait", True)
            for owner, name in (threading.Condition, "wait"), (threading.Thread, "start"), (time, "sleep"):
                self._stack.enter_context(patch.object(owner, name, guarded(getattr(owner, name))))


def _copy_of_iterator(iterator: Iterator[Any]) -> Iterator[Any] | None:
    if type(iterator) in _CAN_BE_COPIED:
        return copy.copy(iterator)
    if isinstance(iterator, count):  # Python 3.14 cannot copy it, and shows its state only as in "count(5, 2)".
        with suppress(ValueError):
            return count(*ast.literal_eval(f"[{repr(iterator)[6:-1]}]"))
    return None


class _Withheld:
    """An iterator, a queue or a file that gives the measurement nothing, and drops its output. Others may use it."""

    __slots__ = ("_iterator", "_on_drop", "_thread")

    def __init__(self, iterator: Iterator[Any], on_drop: Callable[[], None]) -> None:
        self._iterator, self._on_drop, self._thread = iterator, on_drop, threading.get_ident()

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self.__getattr__("__next__")()

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._iterator, name)
        if threading.get_ident() != self._thread or type(value) in PLAIN or name in ("isatty", "fieldnames"):
            return value
        if name not in _OUTPUTS:
            raise PermlabError(TAKES_FROM_AN_ITERATOR)

        def drop(*sent: Any, **options: Any) -> int | None:
            if name.startswith("put"):
                self._on_drop()
                if parts_of(sent, set()) is None:  # It may hold the queue or the lock for the answer.
                    raise PermlabError(_WAITS)
            return len(sent[0]) if name in ("write", "send") else None

        return drop
