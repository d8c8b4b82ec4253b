"""What a function holds or names that its fingerprint leaves out: files, databases, generators and connections."""

import gc
import io
import logging
import os
import re
import sqlite3
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path, PurePath
from types import FrameType, FunctionType, ModuleType
from typing import Any

from permlab._core import bytecode
from permlab._core.changes import Use
from permlab._core.fingerprints import survey
from permlab._core.introspection import attributes_of, full_name, is_permlabs
from permlab._core.seeds import is_generator, seed_in, state_of

_CONNECTIONS = {"socket.socket", "ssl.SSLSocket", "ssl.SSLContext", "subprocess.Popen", "sqlite3.Connection"}
_NOT_SEARCHED = (type, ModuleType, FunctionType, FrameType, io.IOBase, logging.Logger)
"""These lead to everything in the process, such as the sockets of a notebook."""
_NETWORK_PACKAGES = {"socket", "http", "urllib", "requests", "httpx", "subprocess"}
_READING = re.compile(r"(\w+_)?(open|(im)?read|load(txt)?|genfromtxt|(from)?file|memmap|connect|execute)(_\w+)?", re.I)


class Reach:
    """Found without a call. `files_opened` adds what only the calls show."""

    def __init__(self, thing: Any) -> None:
        found = survey(thing)
        uses = [use for use in found.reached_uses() if not is_permlabs(use.function)]
        held: list[Any] = [each.connection if isinstance(each, sqlite3.Cursor) else each for each in found.met]
        self._sources = {Path(name) for use in uses if (name := use.function.__code__.co_filename)[:1] != "<"}
        """The files of the user's code. That of a notebook's cell does not exist."""
        self.files = _named_files(uses, self._sources)
        """The function may have read these earlier and kept their content, or read them in compiled code."""
        self.databases = [each for each in held if isinstance(each, sqlite3.Connection)]
        self.generators = list(filter(is_generator, held))
        memos = (each for each in held if full_name(type(each)) == "functools._lru_cache_wrapper")
        self.remembers_files = any(each.cache_info().currsize and may_read_files(each.__wrapped__) for each in memos)
        """Whether a helper under `functools.cache` has read files before, and will not open them again."""
        self.libraries = found.libraries()
        installed = [sys.modules[name] for name in found.packages() - sys.stdlib_module_names - {"permlab"}]
        others = [each for each in held if not isinstance(each, sqlite3.Connection | list | tuple | dict)]
        self.is_connected = _holds_connection(
            [each for each in others if not found.is_read(type(each))]
            + [value for module in installed if not found.is_read(module) for value in vars(module).values()]
        )
        """Whether it holds a client. Using a connection that is open already causes no audit event."""
        self.may_connect = self.is_connected or bool(found.packages() & _NETWORK_PACKAGES)

    def is_edited_since(self, time: int) -> bool:
        """Whether the code, or a file that it names, may have changed after a time, which is in nanoseconds."""
        return any(not file.exists() or file.stat().st_mtime_ns > time for file in self._sources | self.files)


def seeds_of(thing: Any) -> list[str]:
    """The seeds of the random generators that an object holds or that its code refers to."""
    return [seed_in(state_of(each)) for each in survey(thing).met if is_generator(each)]


def may_read_files(thing: Any) -> bool:
    """Whether the user's code that a call can reach has a name such as `open`, `read_csv` or `load`."""
    codes = (use.function.__code__ for use in survey(thing).reached_uses() if not is_permlabs(use.function))
    return any(_READING.fullmatch(name) for code in codes for name in bytecode.names(code))


def _named_files(uses: list[Use], sources: Iterable[Path]) -> set[Path]:
    """The files whose path is made of a folder, a name and a suffix among the constants and variables of the code."""
    values = []
    for function, _, arguments in uses:
        constants, names = bytecode.arguments_of(function.__code__, "LOAD_CONST"), bytecode.names(function.__code__)
        values += constants
        held = [*map(function.__globals__.get, names), *map(bytecode.held_by, bytecode.cells(function).values())]
        for each in (*held, *arguments.values()):  # as in `PATH`, `self.path` and `SETTINGS["path"]`
            inside = each if type(each) is dict else dict(attributes_of(each))
            values += [each, *map(inside.get, (key for key in (*constants, *names) if type(key) is str))]
    texts = {os.fspath(value) for value in values if type(value) is str or isinstance(value, PurePath)}
    texts = {os.path.expanduser(text) for text in texts if 0 < len(text) < 1000 and text.isprintable()}  # noqa: PTH111
    bases = {"", *(str(source.parent) for source in sources)}
    folders = bases | set(filter(os.path.isdir, (str(Path(*parts)) for parts in product(bases, texts))))
    suffixes = {"", *(text for text in texts if text.startswith("."))}
    paths = (Path(folder, text + suffix) for folder, text, suffix in product(folders, texts, suffixes))
    return {path for path in filter(os.path.isfile, paths) if path.stat().st_size}  # An empty file is only a signal.


def _holds_connection(waiting: list[Any]) -> bool:
    seen = {}
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and gc.is_tracked(each) and not issubclass(type(each), _NOT_SEARCHED):
            if full_name(type(each)) in _CONNECTIONS:
                return True
            seen[id(each)] = each
            waiting += gc.get_referents(each)
    return False
