"""The state that functions change when they run, such as counters and logs. It is told apart from their settings."""

import dis
import inspect
import re
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from permlab._core import bytecode
from permlab._core.bytecode import ATTRIBUTES, CONSTANTS, UNKNOWN
from permlab._core.introspection import is_permlabs
from permlab._core.library_objects import is_model

_CALLED_WITHOUT_NAME = {None, "forward", "__call__", "__wrapped__", "__enter__", "__exit__", "__next__"}
_COLLECTING_METHODS = ("append", "appendleft", "extend", "insert", "add")
_NO_COUNTER = re.compile(r"temperature|top_[pk]|^max_|seed")
"""Such an entry is a setting even if the code never reads it by name, as in `post(json=settings)`."""

Place = tuple[int, Any]
"""The `id` of an object, and one of its attributes or keys."""


class Use(NamedTuple):
    """A function, as the walk met it."""

    function: Any
    name: str | None
    """The variable or attribute that holds it. It is None if the function can be called without a name."""
    arguments: dict[str, Any]
    """Those that are known before the call."""


def reached(uses: list[Use]) -> list[Use]:
    """The functions that a call can reach. A method that no code names, such as `set_temperature`, is left out."""
    found, names = [], set(_CALLED_WITHOUT_NAME)
    while ready := [use for use in uses if use.name in names]:
        uses = [use for use in uses if use.name not in names]
        for use in ready:
            names |= bytecode.names(use.function.__code__) - {"__init__"}
        found += ready
    return found


class Changes:
    """The state that some functions change when they run. Objects are known by their `id`."""

    def __init__(self, uses: list[Use]) -> None:
        self.assigned: set[Place] = set()
        """As in `self.calls += 1`."""
        self.read: set[Place] = set()
        """A text that is assigned and read may be a setting, such as a model that has a fallback."""
        self.used: set[Place] = set()
        """What the user's code reads for more than its own update. Its value is a setting of any type."""
        self.filled: set[int] = set()
        """Collections that grow, as in `log.append(reply)` and `seen[prompt] = reply`."""
        self.consulted: set[int] = set()
        """Collections that are used in some other way too. One that is sent to a model is more than a log."""
        for use in uses:
            self._add(use.function, use.arguments)

    def is_state(self, owner: Any, key: Any, value: Any) -> bool:
        place = id(owner), key
        if place not in self.assigned or place in self.used or is_model(value):
            return False
        return not (place in self.read and (isinstance(value, str) or _NO_COUNTER.search(str(key))))

    def is_log(self, thing: Any) -> bool:
        return id(thing) in self.filled and id(thing) not in self.consulted

    def _add(self, function: FunctionType, arguments: Mapping[str, Any]) -> None:
        """Add what this function changes. `arguments` holds the arguments whose values are known, such as `self`."""
        known = bytecode.enclosed(function)
        known |= {name: value for name, value in arguments.items() if not isinstance(value, str | int | None)}
        for code in bytecode.with_nested(function.__code__):
            is_nested = code is not function.__code__
            variables = {name: known[name] for name in known if not is_nested or name in code.co_freevars}
            self._follow(code, variables, function)

    def _follow(self, code: CodeType, variables: dict[str, Any], function: FunctionType) -> None:
        """Go through the instructions once, and keep track of which known objects are on Python's stack."""
        stack: list[Any] = []
        global_variables, enclosing = function.__globals__, bytecode.cells(function)
        accesses: list[tuple[Place, bool]] = []
        instructions = [each for each in bytecode.instructions(code) if each.opname != "EXTENDED_ARG"]
        for place, each in enumerate(instructions):
            operation, argument = each.opname, each.argval
            stack[:0] = [UNKNOWN] * (4 - len(stack))
            results = [UNKNOWN]
            accesses += _accesses(each, stack, global_variables, enclosing)
            if operation in CONSTANTS:
                results = [argument]
            elif operation == "LOAD_GLOBAL":
                results = [global_variables.get(argument, UNKNOWN)]
            elif operation.startswith(("LOAD_FAST", "LOAD_DEREF")):  # One instruction may load two variables.
                loaded = argument if isinstance(argument, tuple) else [argument]
                results = [variables.get(name, UNKNOWN) for name in loaded]
            elif operation in ("STORE_FAST", "STORE_DEREF"):
                variables[argument] = stack[-1]
            elif operation in ATTRIBUTES:
                results = [inspect.getattr_static(stack[-1], argument, UNKNOWN)]
                grows = argument in _COLLECTING_METHODS and isinstance(stack[-1], list | set | deque)
                if grows or (argument == "update" and isinstance(stack[-1], Counter | set)):
                    self.filled.add(id(stack[-1]))
            elif bytecode.is_subscript(each):
                if isinstance(stack[-1], str):
                    self.consulted.add(id(stack[-2]))
                with suppress(LookupError, TypeError):
                    results = [stack[-2][stack[-1]] if type(stack[-2]) in (dict, list, tuple) else UNKNOWN]
            elif operation in ("DICT_MERGE", "DICT_UPDATE"):  # as in `f(**settings)`
                self.consulted.add(id(stack[-1]))
            elif operation == "COPY" and argument <= len(stack):
                results = [stack[-argument]]
            elif operation == "SWAP" and argument <= len(stack):
                stack[-argument], results = stack[-1], [stack[-argument]]
            elif (
                operation == "STORE_SUBSCR" and isinstance(stack[-2], Mapping) and not isinstance(stack[-1], str | int)
            ):
                self.filled.add(id(stack[-2]))
            if isinstance(results[-1], list | deque):
                is_filled = instructions[place + 1].argval in _COLLECTING_METHODS
                if not is_filled and instructions[place - 1].argval != "len":
                    self.consulted.add(id(results[-1]))
            growth = dis.stack_effect(each.opcode, each.arg, jump=False)
            stack = stack + [UNKNOWN] * growth if growth >= 0 else stack[:growth]
            stack[-len(results) :] = results
            if bytecode.ends_statement(each):
                self._note(accesses, is_users=not is_permlabs(function))
                accesses = []

    def _note(self, accesses: list[tuple[Place, bool]], is_users: bool) -> None:
        """Add what one statement reads and assigns."""
        assigned = {place for place, is_assigned in accesses if is_assigned}
        read = {place for place, is_assigned in accesses if not is_assigned}
        self.assigned |= assigned
        self.read |= read
        if is_users:  # What permlab's own code keeps between calls only saves time.
            self.used |= read - assigned


def _accesses(
    instruction: dis.Instruction, stack: list[Any], global_variables: Mapping[str, Any], enclosing: Mapping[str, Any]
) -> list[tuple[Place, bool]]:
    """The place that an instruction reads or assigns, if there is one, and whether it assigns it."""
    operation, key = instruction.opname, instruction.argval
    if operation in ("LOAD_GLOBAL", "STORE_GLOBAL"):
        owner = global_variables
    elif operation in ("LOAD_DEREF", "STORE_DEREF") and key in enclosing:
        owner = enclosing[key]
    elif operation in (*ATTRIBUTES, "STORE_ATTR"):
        owner = vars(stack[-1]) if isinstance(stack[-1], ModuleType) else stack[-1]
    elif (operation == "STORE_SUBSCR" or bytecode.is_subscript(instruction)) and isinstance(stack[-1], str | int):
        owner, key = stack[-2:]
    else:
        return []
    return [((id(owner), key), operation.startswith("STORE_"))]
