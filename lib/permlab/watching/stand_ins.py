"""What a measurement gets in place of an object whose use cannot be undone: a cache, an iterator or a queue."""

import ast
import copy
import io
import multiprocessing.queues
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from types import MethodType, MethodWrapperType
from typing import Any

from torch import nn

from permlab._core import PermlabError, private_apis
from permlab._core.introspection import is_read
from permlab._core.private_apis import CachedFunction

_CAN_BE_COPIED: set[type] = {type(iter([])), type(iter(())), type(iter(range(0)))}
_QUEUES = (queue.Queue, queue.SimpleQueue, multiprocessing.queues.Queue, multiprocessing.queues.SimpleQueue)
TAKES_FROM_AN_ITERATOR = (
    "the model takes items from an iterator, a queue or a file, and the training would miss them; do so only in "
    "training mode, or use a list and a counter"
)


def is_used_up(value: Any) -> bool:
    """Whether using it cannot be undone: a queue, a file that is read, or a library's iterator."""
    if isinstance(value, _QUEUES):
        return True
    if isinstance(value, io.IOBase):  # A file that can be written to is taken for a log.
        return not (value.closed or value.writable())
    return isinstance(value, Iterator) and not isinstance(value, nn.Module) and not is_read(type(value))


class StandIns:
    """Each object gets one stand-in, however many variables hold it."""

    def __init__(self) -> None:
        self.made: dict[int, Any] = {}
        """By the `id` of the original."""

    def of(self, value: Any) -> Any:
        """A value that needs no stand-in is returned as it is."""
        if isinstance(value, CachedFunction) or is_used_up(value):
            if id(value) not in self.made:
                self.made[id(value)] = (
                    _copy_of_iterator(value) if is_used_up(value) else private_apis.copy_of_cache(value)
                )
            return self.made[id(value)]
        if isinstance(value, MethodWrapperType) and value.__name__ == "__next__" and is_used_up(value.__self__):
            return self.of(value.__self__).__next__
        if isinstance(value, MethodType) and isinstance(value.__func__, CachedFunction):
            return MethodType(self.of(value.__func__), value.__self__)
        if isinstance(value, staticmethod | classmethod) and isinstance(value.__func__, CachedFunction):
            return type(value)(self.of(value.__func__))
        if isinstance(value, property) and isinstance(value.fget, CachedFunction):
            return value.getter(self.of(value.fget))
        return value


def _copy_of_iterator(iterator: Iterator[Any]) -> Iterator[Any]:
    if type(iterator) in _CAN_BE_COPIED:
        return copy.copy(iterator)
    if isinstance(iterator, count):  # Python 3.14 cannot copy it, and shows its state only as in "count(5, 2)".
        with suppress(ValueError):
            return count(*ast.literal_eval(f"[{repr(iterator)[6:-1]}]"))
    return _Withheld(iterator)


class _Withheld:
    """An iterator or a queue that refuses the measurement. Any other thread may go on using it."""

    __slots__ = ("_iterator", "_thread")

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._iterator, self._thread = iterator, threading.get_ident()

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self.__getattr__("__next__")()

    def __getattr__(self, name: str) -> Any:
        if threading.get_ident() == self._thread and hasattr(self._iterator, name):
            raise PermlabError(TAKES_FROM_AN_ITERATOR)
        return getattr(self._iterator, name)
