"""What a function holds or names that its fingerprint leaves out: files, databases, generators and connections."""

import gc
import io
import logging
import os
import re
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path, PurePath
from types import FrameType, FunctionType, ModuleType
from typing import Any

from permlab._core import bytecode
from permlab._core.changes import Use
from permlab._core.fingerprints import survey
from permlab._core.fixed import is_fixed_by_source
from permlab._core.introspection import attributes_of, full_name, is_permlabs, is_read
from permlab._core.seeds import is_generator, seed_in, state_of

_CONNECTIONS = {"socket.socket", "ssl.SSLSocket", "ssl.SSLContext", "subprocess.Popen", "sqlite3.Connection"}
_NOT_SEARCHED = (type, ModuleType, FunctionType, FrameType, logging.Logger)
"""These lead to everything in the process, such as the sockets of a notebook."""
_NETWORK_PACKAGES = {"socket", "http", "urllib", "requests", "httpx", "subprocess"}
_LOOKING = {"exists", "lexists", "is_file", "isfile", "is_dir", "isdir", "getmtime", "getsize"}
_LOOKING |= {"glob", "iglob", "rglob", "listdir", "scandir", "iterdir", "walk"}
_LOADING_CODE = {"import_module", "__import__", "exec_module", "run_path", "run_module", "exec"}
_loaded: dict[int, tuple[Any, int]] = {}
"""For each loading of a module, the time of its file when it was first seen."""
_READING = re.compile(r"(\w+_)?(open|(im)?read|load(txt)?|genfromtxt|(from)?file|memmap|connect|execute)(_\w+)?", re.I)


class Reach:
    """Found without a call. `files_opened` adds what only the calls show."""

    def __init__(self, thing: Any) -> None:
        found = survey(thing)
        uses = [use for use in found.uses if not is_permlabs(use.function)]
        held: list[Any] = [each.connection if isinstance(each, sqlite3.Cursor) else each for each in found.met]
        self._sources = {Path(name) for use in uses if (name := use.function.__code__.co_filename)[:1] != "<"}
        """The files of the user's code. That of a notebook's cell does not exist."""
        names = {name for use in uses for name in bytecode.names(use.function.__code__)}
        self.looks_for_files = bool(names & _LOOKING)
        """Asking whether a file exists causes no audit event."""
        self.loads_code = bool(names & _LOADING_CODE)
        self.runs_outdated_code = False
        """Whether one of the `new_modules` was edited, and not loaded again."""
        self._seen_modules: set[str] = set()
        self.files, folders = _named_paths(uses, self._sources)
        """The function may have read these earlier and kept their content, or read them in compiled code."""
        self.folders = folders if self.looks_for_files else set()
        self._thing, self._uses = thing, uses
        self.databases = [each for each in held if isinstance(each, sqlite3.Connection)]
        self.generators = list(filter(is_generator, held))
        reading = set(filter(_READING.fullmatch, names))
        if self.databases or "sqlite3" in found.packages():  # Its databases count by their rows.
            reading -= {"connect", "execute"}
        self.reads_files = bool(reading)
        """Compiled code opens a file with no audit event, and a file that was read before the run is not opened."""
        self.libraries = found.libraries()
        installed = [sys.modules[name] for name in found.packages() - sys.stdlib_module_names - {"permlab"}]
        others = [each for each in held if not isinstance(each, sqlite3.Connection | list | tuple | dict)]
        inside = _resources([each for each in others if not is_read(type(each))])
        self.files |= {Path(each.name) for each in inside if _is_open_for_reading(each)}
        inside += _resources([value for each in installed if not is_read(each) for value in vars(each).values()])
        self.is_connected = any(full_name(type(each)) in _CONNECTIONS for each in inside)
        """Whether it holds a client. Using a connection that is open already causes no audit event."""
        self.may_connect = self.is_connected or bool(found.packages() & _NETWORK_PACKAGES)

    def is_unchanged_since(self, time: int) -> bool:
        """Whether the function surely did then what it does now. The time is in nanoseconds."""
        is_older = all(file.exists() and file.stat().st_mtime_ns <= time for file in self._sources | self.files)
        uses_files = self.looks_for_files or self.loads_code or may_read_files(self._thing)
        return is_older and not uses_files and is_fixed_by_source(self._thing, self._uses)

    def new_modules(self) -> list[Path]:
        """If the function `loads_code`, the files of the user's other modules that were loaded since the last time."""
        if not self.loads_code:
            return []
        names = sys.modules.copy().keys() - self._seen_modules - {"__main__"}
        self._seen_modules |= names
        modules = [each for each in map(sys.modules.get, names) if type(each) is ModuleType]
        found = []
        for module in modules:
            file = Path(vars(module).get("__file__") or "")
            if is_read(module) and file.is_file() and file not in self._sources:
                loading = vars(module).get("__spec__") or module
                _, first_seen = _loaded.setdefault(id(loading), (loading, file.stat().st_mtime_ns))
                self.runs_outdated_code |= first_seen != file.stat().st_mtime_ns
                found.append(file)
        return found


def seeds_of(thing: Any) -> list[str]:
    """The seeds of the random generators that an object holds or that its code refers to."""
    return [seed_in(state_of(each)) for each in survey(thing).met if is_generator(each)]


def may_read_files(thing: Any) -> bool:
    """Whether the user's code that a call can reach has a name such as `open`, `read_csv` or `load`."""
    codes = (use.function.__code__ for use in survey(thing).uses if not is_permlabs(use.function))
    return any(_READING.fullmatch(name) for code in codes for name in bytecode.names(code))


def _named_paths(uses: list[Use], sources: Iterable[Path]) -> tuple[set[Path], set[Path]]:
    """The files whose path is made of a folder, a name and a suffix among the values in the code. Then the folders."""
    values = []
    for function, _, arguments in uses:
        constants, names = bytecode.arguments_of(function.__code__, "LOAD_CONST"), bytecode.names(function.__code__)
        values += constants
        held = [*map(function.__globals__.get, names), *bytecode.enclosed(function).values()]
        for each in (*held, *arguments.values()):  # as in `PATH`, `self.path` and `SETTINGS["path"]`
            inside = each if type(each) is dict else dict(attributes_of(each))
            values += [each, *map(inside.get, (key for key in (*constants, *names) if type(key) is str))]
    texts = {os.fspath(value) for value in values if type(value) is str or isinstance(value, PurePath)}
    texts = {os.path.expanduser(text) for text in texts if 0 < len(text) < 1000 and text.isprintable()}  # noqa: PTH111
    bases = {Path(), *(source.parent for source in sources)}
    starts = texts | {str(Path(text).parent) for text in texts if "*" in text}
    folders = set(filter(os.path.isdir, (Path(*parts) for parts in product(bases, starts))))
    suffixes = {"", *(text for text in texts if text.startswith("."))}
    paths = (Path(folder, text + suffix) for folder, text, suffix in product(folders | bases, texts, suffixes))
    files = {path for path in filter(os.path.isfile, paths) if path.stat().st_size}  # An empty file is only a signal.
    above = {each for base in bases for each in (base.resolve(), *base.resolve().parents)}
    return files, {folder for folder in folders if folder.resolve() not in above}


def _is_open_for_reading(thing: Any) -> bool:
    with suppress(AttributeError, TypeError, ValueError):
        return thing.mode in ("r", "rb") and not thing.closed and Path(thing.name).is_file()
    return False


def _resources(waiting: list[Any]) -> list[Any]:
    """The connections and the open files that these objects hold, at any depth."""
    seen, found = {}, []
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and gc.is_tracked(each) and not issubclass(type(each), _NOT_SEARCHED):
            seen[id(each)] = each
            if full_name(type(each)) in _CONNECTIONS or issubclass(type(each), io.IOBase):
                found.append(each)
            else:
                waiting += gc.get_referents(each)
    return found
