"""The files that some calls really read, and whether they go outside the process. Python tells an audit hook."""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from permlab._core.introspection import is_installed
from permlab._core.redaction import is_file_of_keys, settings_in

_CONNECTING = {"socket.connect", "socket.sendto", "http.client.send"}
_STARTING = {"subprocess.Popen", "os.system", "os.posix_spawn"}
_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.remove", "sqlite3.connect", *_CONNECTING, *_STARTING}
_LARGEST_DUMP = 50_000_000
"""A larger database counts by its bytes, which is quicker."""
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/")
_observers: ContextVar[tuple[tuple["OpenedFiles", int], ...]] = ContextVar("observers", default=())
"""Each with the time at which its call began."""
_running: list[tuple["OpenedFiles", int]] = []
"""The same for all threads. A thread that a call starts does not inherit its context."""
_is_noting = ContextVar("is_noting", default=False)


def database_checksum(database: sqlite3.Connection) -> str:
    """A checksum of the tables. The bytes of the file also change if the same rows are written again."""
    found, factory = sha256(), database.row_factory
    try:
        database.row_factory = None
        for statement in database.iterdump():
            found.update(ascii(statement).encode())
    except (sqlite3.Error, TypeError, AttributeError):
        return ""
    finally:
        database.row_factory = factory
    return found.hexdigest()


def _is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as opened:
        return opened.read(16) == b"SQLite format 3\0"
    return False


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


def _journal(path: Path) -> Path:
    """SQLite may keep the latest changes in this file."""
    return path.with_name(f"{path.name}-wal")


def _has_journal(path: Path) -> bool:
    return _journal(path).is_file() and _journal(path).stat().st_size > 0


def _database_stamp(path: Path) -> object:
    return _stamp(path), _has_journal(path) and _stamp(_journal(path))


def file_checksum(path: Path) -> str:
    """It is empty if there is no such file. A path such as `prompts/*.txt` stands for the names that match it."""
    with suppress(OSError):
        if path.name.startswith("*"):
            return sha256(ascii(sorted(each.name for each in path.parent.glob(path.name))).encode()).hexdigest()
        if path.is_file():
            if path.name == ".env":
                return sha256(ascii(settings_in(path.read_text(errors="replace"))).encode()).hexdigest()
            if path.stat().st_size < _LARGEST_DUMP and _is_database(path):
                address = f"{path.absolute().as_uri()}?mode=ro"
                with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
                    if found := database_checksum(database):
                        return found
            with path.open("rb") as opened:
                checksum = file_digest(opened, "sha256").hexdigest()
            return checksum + (file_checksum(_journal(path)) if _has_journal(path) else "")
    return ""


class OpenedFiles:
    """Notes the user's files that the code inside `watching` reads. Each path is noted as the code gives it."""

    def __init__(self, counts_code: bool = False) -> None:
        """Source code counts by its fingerprint, unless the function loads it by a name that it computes."""
        self._counts_code = counts_code
        self._news: dict[Path, str | None] = {}
        self._stamps: dict[Path, object] = {}
        self._written: set[Path] = set()
        self._listed: set[Path] = set()
        self._inputs: set[Path] = set()
        """The files that the calls have read before they wrote to them."""
        self._updatable: dict[Path, object] = {}
        self._calls_that_start_programs: set[int] = set()
        self._lock = threading.RLock()
        self.other_threads = {each for each in threading.enumerate() if not each.name.startswith("ThreadPoolExecutor")}
        """These were there before, so they do not work for the calls."""
        self.has_read = False
        self.went_outside = False
        """Whether the calls rest on a server, on another program, or on a file that changes meanwhile."""

    def expect(self, paths: Iterable[Path]) -> None:
        """Note files that the calls may read unseen."""
        for path in paths:
            with suppress(OSError):
                self._read(path, time.time_ns())

    def take_back_changed_files(self) -> None:
        """Neither SQLite nor the mode `r+` says whether a file will be written."""
        with self._lock:
            for path in [each for each, stamp in self._updatable.items() if stamp != _database_stamp(each)]:
                self._write(path)
                self.went_outside = True

    @contextmanager
    def watching(self) -> Iterator[None]:
        _add_hook()
        call = self, time.time_ns()
        before = _observers.set((*_observers.get(), call))
        _running.append(call)
        try:
            yield
        finally:
            _running.remove(call)
            _observers.reset(before)

    def news(self) -> dict[Path, str | None]:
        """The checksum of each file that was first read since the last `news`. None takes back one that was written."""
        with self._lock:
            news, self._news = self._news, {}
        return news

    def note(self, event: str, arguments: tuple[Any, ...], began: int) -> None:
        if event in _STARTING:  # A library may start a program once, for example to count the cores.
            self._calls_that_start_programs.add(began)
        if event in _CONNECTING | _STARTING:
            self.went_outside |= event in _CONNECTING or len(self._calls_that_start_programs) > 1
            return
        name = os.fsdecode((arguments[1] if event == "os.rename" else arguments[0]) or ".")
        path = Path(unquote(urlsplit(name).path) if event == "sqlite3.connect" and name.startswith("file:") else name)
        with self._lock:
            if event in ("os.listdir", "os.scandir"):
                self._listed.add(path)
            elif event == "sqlite3.connect":
                if name != ":memory:":
                    self._open_for_update(path)
            elif event != "open" or arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self.went_outside |= path.resolve() in self._inputs
                self._write(path)
            elif _is_users(path, self._counts_code):
                if arguments[2] & os.O_RDWR and path.resolve() not in self._written:
                    self._open_for_update(path)
                self._read(path, began)
                self._inputs |= {path.resolve()} - self._written
                self.has_read = True

    def _open_for_update(self, path: Path) -> None:
        self._read(path, time.time_ns())
        self._updatable.setdefault(path, _database_stamp(path))
        self.has_read = True

    def _write(self, written: Path) -> None:
        self._written.add(written.resolve())
        for path in [each for each in self._stamps if each.name in (written.name, "*")]:
            if path.with_name(written.name).resolve() == written.resolve():
                self._news[path] = None

    def _read(self, path: Path, began: int) -> None:
        stamp = _stamp(path)
        if stamp and began < stamp[0] <= time.time_ns():  # A program that this call started wrote the file.
            self._write(path)
        if path in self._stamps and self._stamps[path] == stamp:
            return
        self._stamps[path] = stamp
        if path.resolve() not in self._written and _is_users(path, self._counts_code):
            self._news.setdefault(path, file_checksum(path))
            if path.is_file() and _is_database(path):
                self._updatable.setdefault(path, _database_stamp(path))
            if path.parent in self._listed:  # A further file of this kind might be chosen in its place.
                pattern = path.with_name(f"*{path.suffix}")
                if pattern not in self._stamps:
                    self._stamps[pattern], self._news[pattern] = None, file_checksum(pattern)


def _is_users(path: Path, counts_code: bool) -> bool:
    """Libraries keep their own files in folders such as `~/.cache`."""
    whole = str(path.absolute())
    is_outside = not whole.startswith(f"{Path.cwd()}{os.sep}")
    if is_outside and whole.startswith((*_OF_THE_SYSTEM, f"{Path.home()}{os.sep}.")):
        return False
    is_code = "__pycache__" in path.parts or path.suffix == ".pyc" or (path.suffix == ".py" and not counts_code)
    return not (is_code or path.is_dir() or is_installed(whole) or is_file_of_keys(path))


@cache
def _add_hook() -> None:
    """A hook cannot be removed, so it does nothing outside `watching`."""
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _running and not _is_noting.get():
        thread = threading.current_thread()
        observers = _observers.get() or [call for call in _running.copy() if thread not in call[0].other_threads]
        before = _is_noting.set(True)  # A checksum opens its file too.
        try:
            for observer, began in observers:
                with suppress(OSError, TypeError, ValueError, RuntimeError):  # It is a descriptor, or no valid path.
                    observer.note(event, arguments, began)
        finally:
            _is_noting.reset(before)
