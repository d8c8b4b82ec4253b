"""The files that some functions read when they run, as far as their code and their variables name them.

This needs no call. So it serves the keys of a sweep, and finds a file that a function has read before and keeps in
memory. `files_opened` finds the files whose paths are computed.
"""

import inspect
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dis import Instruction
from itertools import pairwise, product
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

from permlab._core import bytecode
from permlab._core.changes import Use
from permlab._core.files_opened import file_checksum
from permlab._core.redaction import is_file_of_keys

_READING = re.compile(r"open|read(_\w+)?|load(txt|_\w+)?|genfromtxt|from_?file")
_WRITING = re.compile(r"write_(text|bytes)|to_(csv|parquet|pickle)|save(txt|z)?")
_WRITING_MODE = re.compile(r"[wax][bt+]{0,2}|r[bt]?\+[bt]?")
_LONGEST_PATH = 1000


def checksums_of_files(uses: Iterable[Use]) -> list[str]:
    """A checksum of each file that the functions read. A file that they also write, such as a log, is left out."""
    texts: dict[str, set[str]] = defaultdict(set)
    for use in uses:
        known = {name: bytecode.held_by(cell) for name, cell in bytecode.cells(use.function).items()}
        local_texts: dict[str, set[str]] = {}
        for code in bytecode.with_nested(use.function.__code__):
            for statement in bytecode.statements(code):
                values = _values(statement, known | use.arguments, use.function.__globals__)
                found = {os.fspath(value) for value in values if isinstance(value, str | PurePath)}
                found = found.union(*(local_texts.get(name, ()) for each in statement for name in _locals(each)))
                if access := _access(statement) or _access_of_helpers(values):
                    texts[access] |= found
                elif statement[-1].opname in ("STORE_FAST", "STORE_DEREF"):
                    local_texts.setdefault(statement[-1].argval, set()).update(found)
    checksums = []
    for file in sorted(_files(texts["read"]) - _files(texts["write"])):
        with suppress(OSError):
            if not is_file_of_keys(file):
                checksums.append(file_checksum(file))
    return checksums


def _locals(instruction: Instruction) -> tuple[str, ...]:
    """The local variables that an instruction loads."""
    if not instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
        return ()
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)


def _values(statement: list[Instruction], variables: Mapping[str, Any], module: Mapping[str, Any]) -> list[Any]:
    """The values in a statement that are known before the call, such as that of `self.settings["file"]`."""
    values: list[Any] = [bytecode.UNKNOWN] * 2
    for each in statement:
        if each.opname in bytecode.CONSTANTS:
            values.append(each.argval)
        elif each.opname == "LOAD_GLOBAL":
            values.append(module.get(each.argval))
        elif each.opname in bytecode.ATTRIBUTES:
            values.append(inspect.getattr_static(values[-1], each.argval, None))
        elif bytecode.is_subscript(each):
            if isinstance(table := values[-2], dict):  # Any entry may be meant if the key is not known.
                values += [table.get(values[-1])] if isinstance(values[-1], str) else table.values()
        else:
            values += map(variables.get, _locals(each))
    return values


def _access(statement: list[Instruction]) -> str | None:
    """Whether a statement can `read` or `write` a file."""
    names = [each.argval for each in statement if each.opname in ("LOAD_GLOBAL", *bytecode.ATTRIBUTES)]
    has_mode = "open" in names and any(
        each.opname == "LOAD_CONST" and _WRITING_MODE.fullmatch(str(each.argval)) and following.opname != "BINARY_OP"
        for each, following in pairwise(statement)
    )
    if has_mode or any(map(_WRITING.fullmatch, names)):
        return "write"
    return "read" if any(map(_READING.fullmatch, names)) else None


def _access_of_helpers(values: list[Any]) -> str | None:
    """A statement may pass the name of a file to a function that only reads files, or that only writes them."""
    codes = (each.__code__ for each in values if isinstance(each, FunctionType))
    kinds = [set(map(_access, bytecode.statements(code))) - {None} for code in codes]
    return next((access for access in ("read", "write") if {access} in kinds), None)


def _files(texts: set[str]) -> set[Path]:
    """The files whose path is one of the texts, or is made of a folder, a name and a suffix among them."""
    texts = {text for text in texts if 0 < len(text) < _LONGEST_PATH and text.isprintable()}
    names = {os.path.expanduser(text) for text in texts}  # noqa: PTH111  It raises no error for any text.
    scripts = {name for name in names if name.endswith(".py")}  # as in `Path(__file__).parent`
    bases = {"", *(str(Path(script).parent) for script in scripts), *filter(os.path.isdir, names)}
    folders = bases | set(filter(os.path.isdir, (str(Path(base, name)) for base, name in product(bases, names))))
    suffixes = {"", *(name for name in names if name.startswith("."))}
    files = [name + suffix for name, suffix in product(names - scripts, suffixes)]
    paths = (Path(folder, file.lstrip("/") if folder else file) for folder, file in product(folders, files))
    return {path.resolve() for path in filter(os.path.isfile, paths)}
