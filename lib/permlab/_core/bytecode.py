"""What the compiled code of a function says: its steps, its statements and the names that it uses.

The source would be easier to read. But a function may have none, and its file may have been edited since it was loaded.
"""

import dis
import inspect
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

UNKNOWN = object()
"""Stands for a value that exists only while the function runs."""

_WITHOUT_EFFECT = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "RESUME", "NOT_TAKEN"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_OUTER_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT")


@lru_cache(maxsize=4096)
def instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    return tuple(dis.get_instructions(code))


def steps(code: CodeType) -> list[tuple[Any, ...]]:
    """The arguments and instructions of the code, without docstring, line numbers or file name."""
    kept = [each for each in instructions(code) if each.opname not in _WITHOUT_EFFECT]
    offsets = [each.offset for each in kept]
    arguments = inspect.getargs(code)
    found: list[tuple[Any, ...]] = [(*arguments.args, code.co_argcount, arguments.varargs, arguments.varkw)]
    for each in kept:
        value = code.co_consts[each.arg] if each.opcode in dis.hasconst and each.arg is not None else each.argval
        name = "LOAD_ATTR" if each.opname in ATTRIBUTES else each.opname  # Which one is used depends on the imports.
        found.append((name, bisect_left(offsets, value) if each.opcode in _JUMPS else value))
    for handler in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        found.append(tuple(bisect_left(offsets, offset) for offset in (handler.start, handler.end, handler.target)))
    return found


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions, classes and comprehensions that are written inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def statements(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """The instructions, in groups that each end where a value is stored, tested, returned or dropped."""
    group = []
    for each in instructions(code):
        if each.opname not in _WITHOUT_EFFECT:
            group.append(each)
        if ends_statement(each):
            yield group
            group = []


def ends_statement(instruction: dis.Instruction) -> bool:
    return instruction.opname.startswith(("STORE_", "POP_TOP", "POP_JUMP", "RETURN_", "RAISE_"))


def is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]")


def names_used_whole(code: CodeType) -> set[str]:
    """The variables and attributes that the code uses for more than taking an attribute, as `config` in `f(config)`."""
    pairs = (pair for part in with_nested(code) for statement in statements(part) for pair in pairwise(statement))
    loads = (each for each, following in pairs if following.opname not in (*ATTRIBUTES, "STORE_ATTR"))
    return {each.argval for each in loads if each.opname.startswith("LOAD_") and each.opname not in CONSTANTS}


def attributes_read(code: CodeType, variable: str) -> set[str] | None:
    """The attributes that the code reads of a global or enclosing variable. None if it uses it in another way too."""
    found = set()
    for part in with_nested(code):
        for each, following in pairwise(step for step in instructions(part) if step.opname not in _WITHOUT_EFFECT):
            if each.opname.startswith(_OUTER_LOADS) and each.argval == variable:
                if following.opname not in ATTRIBUTES:
                    return None
                found.add(following.argval)
    return None if {"locals", "vars", "eval", "exec"} & names(code) else found


def names(code: CodeType) -> set[str]:
    """All names of variables and attributes in the code."""
    return {name for each in with_nested(code) for name in (*each.co_names, *each.co_freevars, *each.co_varnames)}


def arguments_of(code: CodeType, *operations: str) -> list[Any]:
    """The argument of each instruction of these kinds, such as the name in each `LOAD_GLOBAL`."""
    return [each.argval for part in with_nested(code) for each in instructions(part) if each.opname in operations]


def imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """For each import statement in the code, the module, the names that it takes, and the number of leading dots."""
    for part in with_nested(code):
        constants: list[Any] = []
        for each in instructions(part):
            if each.opname in CONSTANTS:
                constants.append(each.argval)
            elif each.opname == "IMPORT_NAME":
                yield each.argval, constants[-1] or (), constants[-2]


def cells(function: FunctionType) -> dict[str, Any]:
    """The cells that hold the variables of the enclosing functions, by name."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def enclosed(function: FunctionType) -> dict[str, Any]:
    """The values of the variables in those cells."""
    return {name: held_by(cell) for name, cell in cells(function).items()}


def globals_used(function: FunctionType) -> dict[str, Any]:
    """The global variables that the function reads, in the order of their names."""
    used = set(arguments_of(function.__code__, "LOAD_GLOBAL", "LOAD_NAME")) - {"__file__", "__name__"}
    return {name: function.__globals__[name] for name in sorted(used & function.__globals__.keys())}


def held_by(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return UNKNOWN
