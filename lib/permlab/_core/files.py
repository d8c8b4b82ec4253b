"""Writing files so that a reader never sees half of one, and a user learns why a write failed."""

import errno
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from permlab._core.errors import PermlabError

T = TypeVar("T")
_ATTEMPTS, _SECONDS_BETWEEN = 40, 0.05
PARTIAL, _SECONDS_UNTIL_ABANDONED = ".permlab-*.partial", 3600


def _when_free(action: Callable[[], T]) -> T:
    """Windows refuses to replace an open file, and to open one that is being replaced. Both states are brief."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(PermissionError):
            return action()
        time.sleep(_SECONDS_BETWEEN)
    return action()


def expanded(path: str | os.PathLike[str]) -> Path:
    """The path with the user's home in place of `~`. A name such as `~draft.json` stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  `Path.expanduser` raises an error for such a name.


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


def write_atomically(path: str | os.PathLike[str], content: bytes, *, private: bool = False) -> Path:
    """Write a whole file, or leave the path as it was. A file that is replaced keeps its permissions.

    Args:
        path: The file, in a folder that exists. A `~` is expanded, and a symbolic link is followed.
        content: What the file is to hold.
        private: Whether only its owner may read it.

    Returns:
        The path, with `~` expanded.
    """
    path = expanded(path)
    file = Path(os.path.realpath(path))
    if file.exists() and not file.is_file() and not file.is_dir():  # A device or a pipe must not be replaced.
        file.write_bytes(content)
        return path
    if file.exists() and not os.access(file, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(file))
    _remove_abandoned(file.parent)
    partial = file.parent / PARTIAL.replace("*", os.urandom(8).hex())
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        with partial.open("wb") as opened:
            if not private:
                with suppress(OSError):  # There may be no such file yet, and some disks have no permissions.
                    shutil.copymode(file, partial)
            opened.write(content)
            opened.flush()
            os.fsync(opened.fileno())
        _when_free(lambda: partial.replace(file))
    finally:
        partial.unlink(missing_ok=True)
    return path


def _remove_abandoned(folder: Path) -> None:
    """Remove the unfinished files of processes that were killed while they wrote."""
    for partial in folder.glob(PARTIAL):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                partial.unlink()


def write_if_changed(path: Path, content: bytes, *, private: bool = False) -> None:
    """Make the file and its folder, unless the file already holds `content`."""
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content, private=private)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, (json.dumps(content, indent=1) + "\n").encode())
