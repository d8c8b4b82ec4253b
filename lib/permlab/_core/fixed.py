"""Whether its source alone decides what a function does, so that it did the same in every run of that source."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from permlab._core import bytecode
from permlab._core.changes import Changes, Use
from permlab._core.introspection import defaults_of, imported_inside, is_read

_ASKING_THE_PROCESS = {"argv", "parse_args", "parse_known_args", "environ", "getenv", "input", "globals", "eval"}


def is_fixed_by_source(ask: Any, uses: list[Use]) -> bool:
    """It is so for a plain function that refers only to constants, to libraries and to other such functions."""
    changes = Changes(uses)
    with suppress(OSError, SyntaxError, ValueError):
        return any(use.function is ask for use in uses) and all(_is_fixed(use.function, changes) for use in uses)
    return False


def _is_fixed(function: FunctionType, changes: Changes) -> bool:
    code, variables = function.__code__, function.__globals__
    if bytecode.names(code) & _ASKING_THE_PROCESS or imported_inside(function) or vars(function):
        return False

    def counts(owner: Any, name: str, value: Any) -> bool:
        return not (changes.is_state(owner, name, value) or changes.is_log(value))

    if any(counts(cell, name, bytecode.held_by(cell)) for name, cell in bytecode.cells(function).items()):
        return False
    settings = {
        name: value for name, value in bytecode.globals_used(function).items() if counts(variables, name, value)
    }
    if code.co_filename.startswith("<"):  # It was made by `exec`, and has no source to compare with.
        return not settings and not defaults_of(function)
    tree = ast.parse(Path(code.co_filename).read_bytes())
    return _is_defined_once(code, tree) and all(_is_bound_once(*pair, tree) for pair in settings.items())


def _is_defined_once(code: CodeType, tree: ast.Module) -> bool:
    """Whether no other function of the file has this full name, and its defaults are constants."""
    names = [each.co_qualname for each in bytecode.with_nested(compile(tree, "", "exec", dont_inherit=True))]
    nodes = [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef | ast.Lambda)]
    arguments = [each.args for each in nodes if getattr(each, "name", "<lambda>") == code.co_name]
    defaults = [default for each in arguments for default in (*each.defaults, *each.kw_defaults) if default]
    return names.count(code.co_qualname) == 1 and all(map(_is_constant, defaults))


def _is_bound_once(name: str, value: Any, tree: ast.Module) -> bool:
    """Whether one statement gives the variable its value: a `def`, an import, or the assignment of a constant."""
    if list(_bound_names(tree)).count(name) != 1:
        return False
    for statement in tree.body:
        if name in _bound_names(statement):
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                return _is_constant(statement.value)
            if isinstance(statement, ast.FunctionDef | ast.Import | ast.ImportFrom):
                if isinstance(value, ModuleType | type):
                    return not is_read(value)
                return isinstance(value, FunctionType | BuiltinFunctionType)
    return False


def _bound_names(tree: ast.AST) -> Iterator[str]:
    """The variables that a module or a statement of it binds. Those that are local to a function are left out."""
    if isinstance(tree, ast.FunctionDef | ast.ClassDef):
        yield tree.name
        yield from (name for each in ast.walk(tree) if isinstance(each, ast.Global) for name in each.names)
    elif isinstance(tree, ast.alias):
        yield tree.asname or tree.name.partition(".")[0]
    elif isinstance(tree, ast.Name) and isinstance(tree.ctx, ast.Store):
        yield tree.id
    else:
        for child in ast.iter_child_nodes(tree):
            yield from _bound_names(child)


def _is_constant(node: Any) -> bool:
    """A list or a dictionary is none, since other code may change it."""
    with suppress(ValueError, TypeError):
        hash(ast.literal_eval(node))
        return True
    return False
