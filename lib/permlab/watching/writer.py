"""Keeping a watched run's file up to date from another thread, so that a slow disk never holds up the training."""

import json
import math
import threading
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from permlab._core.files import write_atomically
from permlab.runs.watched import FORMAT, SECONDS_BETWEEN_SIGNS
from permlab.training.storage import WATCHED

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

    def __init__(self) -> None:
        self._lock, self._entries = threading.Lock(), dict[str, str]()
        self._series = {"history": Series(MAX_ROWS), "pictures": Series(MAX_PICTURES)}
        self.changes = 0
        self.set(format=FORMAT, state="running", message="", started=time.time(), steps=0, about={}, share=0.0)
        self.set(precision="float32", problems={}, positions=[], orbit=None, keys={}, sphere=None)

    def set(self, **entries: Any) -> None:
        texts = {name: encoded(value) for name, value in entries.items()}
        with self._lock:
            self._entries |= texts
            self.changes += 1

    def add(self, series: str, entry: Any) -> None:
        with self._lock:
            self._series[series].add(entry)
            self.changes += 1

    def content(self, **latest: Any) -> bytes:
        entries = {name: encoded(value) for name, value in (latest | {"written": time.time()}).items()}
        with self._lock:
            entries = self._entries | entries | {name: series.encoded() for name, series in self._series.items()}
        return ("{\n" + ",\n".join(f'"{name}":{text}' for name, text in entries.items()) + "\n}\n").encode()


def new_folder(parent: Path, name: str) -> Path:
    """An empty folder of that name. If the name is taken it gets a number, so no run is ever replaced."""
    parent.mkdir(0o700, parents=True, exist_ok=True)
    for number in count(1):
        folder = parent / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError("unreachable")


class Writer:
    """Writes a run once a second while it changes, and otherwise often enough to show that the loop is alive.

    Args:
        content: Gives the bytes of the file.
        record: Shows whether there is news.
        complain: Hears of each failure. The next write is tried all the same.
    """

    def __init__(
        self, folder: Path, content: Callable[[], bytes], record: Record, complain: Callable[[Exception], None]
    ) -> None:
        self.folder, self._content, self._record, self._complain = folder, content, record, complain
        self._ended = threading.Event()
        self._write()
        self._thread = threading.Thread(target=self._keep_writing, name="permlab-watch", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Write for the last time. A disk that does not answer is given up after a while."""
        self._ended.set()
        self._thread.join(_SECONDS_FOR_THE_LAST)

    def _keep_writing(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_WRITES):
            if self._record.changes != self._changes or time.monotonic() - self._written > SECONDS_BETWEEN_SIGNS:
                self._write()
        self._write()

    def _write(self) -> None:
        self._changes, self._written = self._record.changes, time.monotonic()
        try:
            write_atomically(self.folder / WATCHED, self._content())
        except Exception as error:
            self._complain(error)
