"""Keeping a watched run's file up to date from another thread, so that a slow disk never holds up the training."""

import atexit
import json
import logging
import math
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from permlab._core.files import write_atomically
from permlab.runs.watched import FORMAT, SECONDS_BETWEEN_SIGNS
from permlab.training.storage import WATCHED

LOG = logging.getLogger("permlab")
"""A warning of Python's could be set to raise an error, which would stop the training."""
MAX_ROWS, MAX_PICTURES = 2000, 40
_SECONDS_BETWEEN_WRITES = 1.0
_SECONDS_FOR_THE_LAST = 30.0


def encoded(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def or_none(figures: dict[str, float]) -> dict[str, float | None]:
    """JSON has no NaN and no infinity."""
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}


class Series:
    """A list of limited length. When it is full, every second entry goes. The first and the newest always stay.

    >>> series = Series(4)
    >>> for number in range(10):
    ...     series.add(number)
    >>> series.encoded()
    '[0,4,8,9]'
    """

    def __init__(self, most: int) -> None:
        self._most, self._stride, self._count = most, 1, 0
        self._kept: list[str] = []
        self._newest = ""

    def add(self, entry: Any) -> None:
        self._newest = encoded(entry)
        if self._count % self._stride == 0 and len(self._kept) == self._most:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        if self._count % self._stride == 0:
            self._kept.append(self._newest)
        self._count += 1

    def encoded(self) -> str:
        is_kept = not self._kept or self._kept[-1] is self._newest
        return f"[{','.join(self._kept if is_kept else [*self._kept, self._newest])}]"


class Record:
    """The content of `watch.json`. Each part is encoded once, so writing the file again takes almost no work."""

    def __init__(self, steps: int) -> None:
        self._lock, self._entries = threading.RLock(), dict[str, str]()
        self._series = {"history": Series(MAX_ROWS), "pictures": Series(MAX_PICTURES)}
        self.steps, self.share, self.problems = steps, 0.0, dict[str, str]()
        """These entries change often, and are encoded only when the file is written."""
        self.changes, self.ended = 0, threading.Event()
        self.set(format=FORMAT, state="running", message="", started=time.time(), about={}, precision="float32")
        self.set(positions=[], orbit=None, keys={}, sphere=None)

    def end(self, state: str = "finished", message: str = "") -> None:
        if not self.ended.is_set():
            self.set(state=state, message=message)
            self.ended.set()

    def set(self, **entries: Any) -> None:
        texts = {name: encoded(value) for name, value in entries.items()}
        with self._lock:
            self._entries |= texts
            self.changes += 1

    def add(self, series: str, entry: Any) -> None:
        with self._lock:
            self._series[series].add(entry)
            self.changes += 1

    def content(self) -> bytes:
        latest = {"steps": self.steps, "share": self.share, "problems": self.problems.copy(), "written": time.time()}
        entries = {name: encoded(value) for name, value in latest.items()}
        with self._lock:
            entries = self._entries | entries | {name: series.encoded() for name, series in self._series.items()}
        return ("{\n" + ",\n".join(f'"{name}":{text}' for name, text in entries.items()) + "\n}\n").encode()


def new_folder(parent: Path, name: str) -> Path:
    """An empty folder of that name. If the name is taken it gets a number, so no run is ever replaced."""
    parent.mkdir(0o700, parents=True, exist_ok=True)
    folder, numbers = parent / name, count(2)
    while True:
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = parent / f"{name}-{next(numbers)}"


class Writer:
    """Writes a run once a second while it changes, and otherwise often enough to show that the loop is alive."""

    def __init__(self, folder: Path, record: Record) -> None:
        self._file, self._record, self._has_failed = folder / WATCHED, record, False
        self._write()
        self._thread = threading.Thread(target=self._keep_writing, name="permlab-watch", daemon=True)
        self._thread.start()
        atexit.register(self.wait)

    def wait(self) -> None:
        """Wait for the last write, which follows `Record.end`. A disk that does not answer is given up."""
        self._thread.join(_SECONDS_FOR_THE_LAST if self._record.ended.is_set() else 0)

    def _keep_writing(self) -> None:
        while not self._record.ended.wait(_SECONDS_BETWEEN_WRITES):
            if self._record.changes != self._changes or time.monotonic() - self._written > SECONDS_BETWEEN_SIGNS:
                self._write()
        self._write()
        atexit.unregister(self.wait)

    def _write(self) -> None:
        self._changes, self._written = self._record.changes, time.monotonic()
        try:
            write_atomically(self._file, self._record.content())
        except OSError as error:
            if not self._has_failed:
                LOG.warning("permlab.watch cannot write %s (%s), and will try again", self._file, error.strerror)
            self._has_failed = True
