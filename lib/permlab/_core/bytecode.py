"""What the compiled code of a function says: its steps, the names that it uses, and the state that it changes.

The source would be easier to read. But a function may have none, and its file may have been edited since it was loaded.
"""

import dis
import inspect
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

UNKNOWN = object()
"""Stands for a value that exists only while the function runs."""

_WITHOUT_EFFECT = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "RESUME", "NOT_TAKEN"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_COLLECTING_METHODS = ("append", "appendleft", "extend", "insert", "add")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")


@lru_cache(maxsize=4096)
def _instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    return tuple(dis.get_instructions(code))


def steps(code: CodeType) -> list[tuple[Any, ...]]:
    """The arguments and instructions of the code, without docstring, line numbers or file name."""
    kept = [each for each in _instructions(code) if each.opname not in _WITHOUT_EFFECT]
    offsets = [each.offset for each in kept]
    arguments = inspect.getargs(code)
    found: list[tuple[Any, ...]] = [(*arguments.args, code.co_argcount, arguments.varargs, arguments.varkw)]
    for each in kept:
        value = code.co_consts[each.arg] if each.opcode in dis.hasconst and each.arg is not None else each.argval
        name = "LOAD_ATTR" if each.opname in _ATTRIBUTES else each.opname  # Which one is used depends on the imports.
        found.append((name, bisect_left(offsets, value) if each.opcode in _JUMPS else value))
    for handler in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        found.append(tuple(bisect_left(offsets, offset) for offset in (handler.start, handler.end, handler.target)))
    return found


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions, classes and comprehensions that are written inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def names(code: CodeType) -> set[str]:
    """All names of variables and attributes in the code."""
    return {name for each in _with_nested(code) for name in (*each.co_names, *each.co_freevars, *each.co_varnames)}


def arguments_of(code: CodeType, *operations: str) -> list[Any]:
    """The argument of each instruction of these kinds, such as the name in each `LOAD_GLOBAL`."""
    return [each.argval for part in _with_nested(code) for each in _instructions(part) if each.opname in operations]


def imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """For each import statement in the code, the module, the names that it takes, and the number of leading dots."""
    for part in _with_nested(code):
        constants: list[Any] = []
        for each in _instructions(part):
            if each.opname in _CONSTANTS:
                constants.append(each.argval)
            elif each.opname == "IMPORT_NAME":
                yield each.argval, constants[-1] or (), constants[-2]


def cells(function: FunctionType) -> dict[str, Any]:
    """The cells that hold the variables of the enclosing functions, by name."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def held_by(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return UNKNOWN


@dataclass
class Changes:
    """The state that some functions change when they run. Objects are known by their `id`."""

    assigned: set[tuple[int, Any]] = field(default_factory=set)
    """Pairs of an object and its attribute or key, as in `self.calls += 1`."""
    read: set[tuple[int, Any]] = field(default_factory=set)
    """The pairs that are read too. A text that is both may be a setting, such as a model that has a fallback."""
    filled: set[int] = field(default_factory=set)
    """Collections that grow, as in `log.append(reply)` and `seen[prompt] = reply`."""
    consulted: set[int] = field(default_factory=set)
    """Collections that are used in some other way too. One that is sent to a model is more than a log."""

    def is_state(self, owner: Any, key: Any, value: Any) -> bool:
        pair = id(owner), key
        return pair in self.assigned and not (isinstance(value, str) and pair in self.read)

    def is_log(self, thing: Any) -> bool:
        return id(thing) in self.filled and id(thing) not in self.consulted

    def add(self, function: FunctionType, arguments: Mapping[str, Any]) -> None:
        """Add what this function changes. `arguments` holds the arguments whose values are known, such as `self`."""
        enclosing = cells(function)
        known = {name: held_by(cell) for name, cell in enclosing.items()}
        known |= {name: value for name, value in arguments.items() if not isinstance(value, str | int | None)}
        for code in _with_nested(function.__code__):
            self.assigned |= {(id(function.__globals__), name) for name in arguments_of(code, "STORE_GLOBAL")}
            self.read |= {(id(function.__globals__), name) for name in arguments_of(code, "LOAD_GLOBAL")}
            for operation, pairs in (("STORE_DEREF", self.assigned), ("LOAD_DEREF", self.read)):
                pairs |= {(id(enclosing[name]), name) for name in enclosing.keys() & arguments_of(code, operation)}
            is_nested = code is not function.__code__
            variables = {name: known[name] for name in known if not is_nested or name in code.co_freevars}
            self._follow(code, variables, function.__globals__)

    def _follow(self, code: CodeType, variables: dict[str, Any], global_variables: Mapping[str, Any]) -> None:
        """Go through the instructions once, and keep track of which known objects are on Python's stack."""
        stack: list[Any] = []
        instructions = [each for each in _instructions(code) if each.opname != "EXTENDED_ARG"]
        for place, each in enumerate(instructions):
            operation, argument = each.opname, each.argval
            stack[:0] = [UNKNOWN] * (4 - len(stack))
            results = [UNKNOWN]
            if operation in _CONSTANTS:
                results = [argument]
            elif operation == "LOAD_GLOBAL":
                results = [global_variables.get(argument, UNKNOWN)]
            elif operation.startswith(("LOAD_FAST", "LOAD_DEREF")):  # One instruction may load two variables.
                loaded = argument if isinstance(argument, tuple) else [argument]
                results = [variables.get(name, UNKNOWN) for name in loaded]
            elif operation in ("STORE_FAST", "STORE_DEREF"):
                variables[argument] = stack[-1]
            elif operation in _ATTRIBUTES:
                results = [inspect.getattr_static(stack[-1], argument, UNKNOWN)]
                self.read.add((id(stack[-1]), argument))
                grows = argument in _COLLECTING_METHODS and isinstance(stack[-1], list | set | deque)
                if grows or (argument == "update" and isinstance(stack[-1], Counter | set)):
                    self.filled.add(id(stack[-1]))
            elif operation == "BINARY_SUBSCR" or (operation, each.argrepr) == ("BINARY_OP", "[]"):
                if isinstance(stack[-1], str):
                    self.consulted.add(id(stack[-2]))
                with suppress(LookupError, TypeError):
                    self.read.add((id(stack[-2]), stack[-1]))
                    results = [stack[-2][stack[-1]] if type(stack[-2]) in (dict, list, tuple) else UNKNOWN]
            elif operation in ("DICT_MERGE", "DICT_UPDATE"):  # as in `f(**settings)`
                self.consulted.add(id(stack[-1]))
            elif operation == "COPY" and argument <= len(stack):
                results = [stack[-argument]]
            elif operation == "SWAP" and argument <= len(stack):
                stack[-argument], results = stack[-1], [stack[-argument]]
            elif operation == "STORE_ATTR":
                if isinstance(stack[-1], ModuleType):
                    self.assigned.add((id(vars(stack[-1])), argument))
                self.assigned.add((id(stack[-1]), argument))
            elif operation == "STORE_SUBSCR":
                if isinstance(stack[-1], str | int):
                    self.assigned.add((id(stack[-2]), stack[-1]))
                elif isinstance(stack[-2], Mapping):
                    self.filled.add(id(stack[-2]))
            if isinstance(results[-1], list | deque):
                is_filled = instructions[place + 1].argval in _COLLECTING_METHODS
                if not is_filled and instructions[place - 1].argval != "len":
                    self.consulted.add(id(results[-1]))
            growth = dis.stack_effect(each.opcode, each.arg, jump=False)
            stack = stack + [UNKNOWN] * growth if growth >= 0 else stack[:growth]
            stack[-len(results) :] = results
