"""Letting a measurement use a library's object that cannot be saved and restored, such as a trainer or a writer.

Such an object is huge, or other threads change it, and restoring it would undo their work. So the measuring thread gets
attributes of its own, each copied when it is first read, and the object itself is never changed.
"""

import copy
import ctypes
import inspect
import signal
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from enum import Enum
from functools import cached_property, partial
from types import BuiltinMethodType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from permlab._core import bytecode
from permlab._core.introspection import attributes_of
from permlab.calling.outer_state import CODE, COPIED_AT_ONCE, LOCKS, PLAIN, Variable, is_channel
from permlab.watching.stand_ins import StandIns

_C_DATA: Any = (ctypes.c_int.__base__, ctypes.Array)


class Overlay:
    """The measuring thread's own attributes of some objects, and of all the objects that it reaches through them.

    Args:
        stack: Closing it ends the overlay.
        stand_ins: For the queues, files and large arrays among the attributes.
        keep: Saves a value in place if it can, as a tensor or a generator, and says whether it is safe to use now.
    """

    def __init__(self, stack: ExitStack, stand_ins: StandIns, keep: Callable[[Any], bool]) -> None:
        self._stack, self._stand_ins, self._keep, self._thread = stack, stand_ins, keep, threading.get_ident()
        self._attributes: dict[int, dict[str, Any]] = {}
        self._made: dict[int, tuple[Any, Any]] = {}
        """Each original with what the measurement uses. The original is held so that its `id` stays its own."""
        self._kinds: set[type] = set()
        stack.callback(self._attributes.clear)

    def cover(self, thing: Any) -> None:
        self._attributes.setdefault(id(thing), {})
        if (kind := type(thing)) not in self._kinds:
            self._kinds.add(kind)
            with suppress(TypeError):  # A compiled class cannot be changed.
                self._intercept(kind)

    def _intercept(self, kind: Any) -> None:
        read, write, delete = kind.__getattribute__, kind.__setattr__, kind.__delattr__

        def getattribute(thing: Any, name: str) -> Any:
            if (own := self._own(thing)) is None:
                return read(thing, name)
            if name == "__dict__":
                if inspect.currentframe().f_back.f_globals.get("__package__") == "permlab.calling":  # type: ignore[union-attr]
                    return {}  # The sandbox has nothing to restore here.
                own.update(
                    {key: self._private(each) for key, each in read(thing, name).copy().items() if key not in own}
                )
                return own
            if name in own:
                return own[name]
            value = read(thing, name)
            return value if name == "__class__" or _is_property(thing, name) else self._private(value)

        def setattr_(thing: Any, name: str, value: Any) -> None:
            if (own := self._own(thing)) is None or _is_property(thing, name) or self._is_handling_a_signal():
                write(thing, name, value)
            else:
                own[name] = value

        def delattr_(thing: Any, name: str) -> None:
            if (own := self._own(thing)) is None:
                delete(thing, name)
            else:
                own.pop(name, None)

        for name, method in {
            "__getattribute__": getattribute,
            "__setattr__": setattr_,
            "__delattr__": delattr_,
        }.items():
            self._stack.callback(Variable(kind, name).write, Variable(kind, name).read())
            setattr(kind, name, method)

    def _own(self, thing: Any) -> dict[str, Any] | None:
        return self._attributes.get(id(thing)) if threading.get_ident() == self._thread else None

    @cached_property
    def _handlers(self) -> set[Any]:
        handlers = [getattr(each, "func", each) for each in map(signal.getsignal, signal.valid_signals())]
        functions = [each for handler in filter(callable, handlers) for each in (handler, type(handler).__call__)]
        return {getattr(each, "__code__", None) for each in functions}

    def _is_handling_a_signal(self) -> bool:
        """A handler runs in this thread too, and what it sets, such as `should_stop`, is meant for the training."""
        frame = inspect.currentframe()
        while frame and frame.f_code not in self._handlers:
            frame = frame.f_back
        return frame is not None

    def _private(self, value: Any) -> Any:
        """What the measurement may change in place of this value."""
        if type(value) in PLAIN or isinstance(value, Enum):
            return value
        if id(value) not in self._made:
            self._made[id(value)] = value, value  # It may hold itself.
            self._made[id(value)] = value, self._made_private(value)
        return self._made[id(value)][1]

    def _made_private(self, value: Any) -> Any:
        if is_channel(value) or isinstance(value, (threading.Condition, *LOCKS)):
            self._stand_ins.forbid_waiting()
        is_python_iterator = isinstance(getattr(type(value), "__next__", None), FunctionType) and not is_channel(value)
        if not is_python_iterator and (stand_in := self._stand_ins.of(value)) is not value:
            return stand_in
        if isinstance(value, np.ndarray) and value.size <= COPIED_AT_ONCE:
            return value.copy()
        if self._keep(value):
            return value
        if isinstance(value, threading.Condition):
            return threading.Condition()
        if isinstance(value, _C_DATA):
            return type(value).from_buffer_copy(value)
        if isinstance(value, dict | list | deque | set | bytearray | tuple | SimpleNamespace):
            return self._copy(value)
        if isinstance(value, MethodType | BuiltinMethodType):
            owner = self._private(value.__self__)
            return value if owner is value.__self__ else getattr(owner, value.__name__)
        if isinstance(value, weakref.ref):
            self._private(value())
        elif isinstance(value, partial):
            return partial(self._private(value.func), *self._private(value.args), **self._private(value.keywords))
        elif isinstance(value, FunctionType):
            self._private(tuple(bytecode.enclosed(value).values()))
        elif not isinstance(value, CODE) and attributes_of(value):
            self.cover(value)
        return value

    def _copy(self, items: Any) -> Any:
        if isinstance(items, tuple):
            own = list(map(self._private, items))
            is_same = all(new is old for new, old in zip(own, items, strict=True))
            return items if is_same else getattr(items, "_make", tuple)(own)
        twin = copy.copy(items)
        self._made[id(items)] = items, twin
        if not isinstance(twin, set | bytearray):
            table: Any = vars(twin) if isinstance(twin, SimpleNamespace) else twin
            for place, item in list(table.items() if isinstance(table, dict) else enumerate(table)):
                if type(item) not in PLAIN:
                    table[place] = self._private(item)
        return twin


def _is_property(thing: Any, name: str) -> bool:
    """A property runs code, which itself meets the overlay."""
    return isinstance(next((vars(base)[name] for base in type(thing).__mro__ if name in vars(base)), None), property)
