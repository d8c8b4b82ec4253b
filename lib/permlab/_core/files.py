"""Writing files so that a reader never sees half of one, and a user learns why a write failed."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from permlab._core.errors import PermlabError

T = TypeVar("T")
_ATTEMPTS, _SECONDS_BETWEEN = 40, 0.05


def _when_free(action: Callable[[], T]) -> T:
    """Windows refuses to replace an open file, and to open one that is being replaced. Both states are brief."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(PermissionError):
            return action()
        time.sleep(_SECONDS_BETWEEN)
    return action()


def read_shared(path: Path) -> bytes:
    """Read a file that another process may be replacing."""
    return _when_free(path.read_bytes)


@contextmanager
def explained(failure: str, remedy: str) -> Iterator[None]:
    """Turn an error of the operating system into a message of the form `failure (cause); remedy`."""
    try:
        yield
    except OSError as error:
        raise PermlabError(f"{failure} ({error.strerror}); {remedy}") from error


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _when_free(lambda: partial.replace(path))
    finally:
        partial.unlink(missing_ok=True)


def write_if_changed(path: Path, content: bytes) -> None:
    """Make the file and its folder, unless the file already holds `content`."""
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, (json.dumps(content, indent=1) + "\n").encode())
