"""The files that some calls really open for reading. Python reports each `open` to an audit hook."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from permlab._core.introspection import is_installed
from permlab._core.redaction import is_file_of_keys

_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.remove"}
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/")
_observers: ContextVar[tuple[tuple["OpenedFiles", int], ...]] = ContextVar("observers", default=())
"""Each with the time at which its call began."""


def file_checksum(path: Path) -> str:
    """It is empty if there is no such file. A path such as `prompts/*.txt` stands for the names that match it."""
    with suppress(OSError):
        if path.name.startswith("*"):
            return sha256(ascii(sorted(each.name for each in path.parent.glob(path.name))).encode()).hexdigest()
        if path.is_file():
            with path.open("rb") as opened:
                return file_digest(opened, "sha256").hexdigest()
    return ""


class OpenedFiles:
    """Notes the user's files that the code inside `watching` reads. Each path is noted as the code gives it."""

    def __init__(self) -> None:
        self._news: dict[Path, str | None] = {}
        self._stamps: dict[Path, object] = {}
        self._written: set[Path] = set()
        self._listed: set[Path] = set()
        self._lock = threading.RLock()

    @contextmanager
    def watching(self) -> Iterator[None]:
        _add_hook()
        before = _observers.set((*_observers.get(), (self, time.time_ns())))
        try:
            yield
        finally:
            _observers.reset(before)

    def news(self) -> dict[Path, str | None]:
        """The checksum of each file that was first read since the last `news`. None takes back one that was written."""
        with self._lock:
            news, self._news = self._news, {}
        return news

    def note(self, event: str, arguments: tuple[Any, ...], began: int) -> None:
        given = arguments[1] if event == "os.rename" else arguments[0]
        path = Path(os.fsdecode(given or "."))
        with self._lock:
            if event in ("os.listdir", "os.scandir"):
                self._listed.add(path)
            elif event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._written.add(path.resolve())
                self._take_back(path)
            else:
                self._read(path, began)

    def _take_back(self, written: Path) -> None:
        for path in [each for each in self._stamps if each.name == written.name]:
            if path.resolve() == written.resolve():
                self._news[path] = None

    def _read(self, path: Path, began: int) -> None:
        stamp = (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
        is_from_this_call = stamp and began < stamp[0] <= time.time_ns()  # A program that it started wrote the file.
        if is_from_this_call or (path in self._stamps and self._stamps[path] == stamp):
            return
        self._stamps[path] = stamp
        if path.resolve() not in self._written and _is_users(path):
            self._news.setdefault(path, file_checksum(path))
            if path.parent in self._listed:  # A further file of this kind might be chosen in its place.
                pattern = path.with_name(f"*{path.suffix}")
                if pattern not in self._stamps:
                    self._stamps[pattern], self._news[pattern] = None, file_checksum(pattern)


def _is_users(path: Path) -> bool:
    """Source code counts by its fingerprint. Libraries keep their own files in folders such as `~/.cache`."""
    whole = str(path.absolute())
    is_outside = not whole.startswith(f"{Path.cwd()}{os.sep}")
    if is_outside and whole.startswith((*_OF_THE_SYSTEM, f"{Path.home()}{os.sep}.")):
        return False
    return not (path.suffix in (".py", ".pyc") or path.is_dir() or is_installed(whole) or is_file_of_keys(path))


@cache
def _add_hook() -> None:
    """A hook cannot be removed, so it does nothing outside `watching`."""
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (observers := _observers.get()):
        before = _observers.set(())  # A checksum opens its file too.
        try:
            for observer, began in observers:
                with suppress(OSError, TypeError, ValueError, RuntimeError):  # It is a descriptor, or no valid path.
                    observer.note(event, arguments, began)
        finally:
            _observers.reset(before)
