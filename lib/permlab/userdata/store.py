"""Users' data under `PERMLAB_HOME`. Only its owner can read it, and it goes with the last run that needs it.

- `data/own/CHECKSUM.safetensors` is a *copy*: the numbers of a file or of tensors, for jobs and pages. A run needs the
  copy whose checksum stands in its settings.
- `data/uploads/UPLOAD` is a file that was uploaded to the dashboard, named by the checksum of its bytes. An empty file
  `UPLOAD.CHECKSUM` beside it says that it was read as the numbers of that copy.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from permlab._core import explained, home, write_if_changed
from permlab._core.files import read_shared

if TYPE_CHECKING:
    from permlab.datasets import Task

CHECKSUM = re.compile(r"[0-9a-f]{16}")
UPLOAD_SECONDS = 24 * 3600
"""An upload that no run came from is kept for this long after it was last opened."""
_COPIES, _UPLOADS = "data/own", "data/uploads"
_PRIVATE = ("runs", "sweeps", _COPIES, _UPLOADS)
"""Runs and sweeps are private too, since they hold the names of columns, classes and items."""
_FOLDERS_OF_RUNS = ("runs", "sweeps/runs")
_WRITABLE = "set PERMLAB_HOME to a folder you can write to"


def checksum_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def locked() -> Iterator[None]:
    """Make the store's folders private, and let no other process or thread add or remove data meanwhile."""
    with ExitStack() as held:
        with explained(f"cannot store runs in {home()}", _WRITABLE):
            for folder in (home() / name for name in _PRIVATE):
                folder.mkdir(0o700, parents=True, exist_ok=True)
                with suppress(PermissionError):  # Some disks have no permissions.
                    folder.chmod(0o700)
            held.enter_context(FileLock(home() / "runs" / ".store.lock", is_singleton=True))
        yield


@contextmanager
def saving(run: Path, task: "Task") -> Iterator[None]:
    """Write a run's folder within this. If it is in the store, its data is kept, and that of a replaced run goes."""
    if all(run.resolve().parent != (home() / name).resolve() for name in _FOLDERS_OF_RUNS):
        yield
        return
    with locked(), explained(f"cannot save the run in {run}", "choose another folder"):
        replaced = needed_by([run]) - {task.checksum}
        yield
        if task.checksum and not copy_path(task.checksum).exists():
            task.keep_copy()
        if replaced:
            release(replaced)


def copy_path(checksum: str) -> Path:
    return home() / _COPIES / f"{checksum}.safetensors"


def keep_copy(checksum: str, content: bytes) -> None:
    with locked(), explained(f"cannot keep the data in {home() / _COPIES}", _WRITABLE):
        write_if_changed(copy_path(checksum), content, private=True)


def needed_by(runs: Iterable[Path]) -> set[str]:
    """The checksums of the data of the runs and jobs in these folders.

    The files are searched as text, so that a damaged run, or one in a later format, keeps its data too.
    """
    found = set()
    for file in (run / name for run in runs for name in ("run.json", "job.json")):
        with suppress(FileNotFoundError, NotADirectoryError):
            found |= set(re.findall(rf'"checksum":\s*"({CHECKSUM.pattern})"', read_shared(file).decode("latin-1")))
    return found


def needed() -> set[str]:
    """The checksums of the data of all stored runs and jobs."""
    return needed_by(run for name in _FOLDERS_OF_RUNS for run in (home() / name).glob("*"))


def release(checksums: set[str]) -> None:
    """Remove these copies and their uploads, unless a run needs them. Uploads that have expired go too.

    Other copies stay, since a run outside the store may have been saved with one.
    """
    with locked(), suppress(PermissionError):  # While a run cannot be read, it may need any of the data.
        kept, uploads = needed(), home() / _UPLOADS
        for checksum in checksums - kept:
            copy_path(checksum).unlink(missing_ok=True)
        for upload in [file for file in uploads.iterdir() if CHECKSUM.fullmatch(file.name)]:
            readings = {file.suffix[1:]: file for file in uploads.glob(f"{upload.name}.*")}
            readings = {checksum: file for checksum, file in readings.items() if CHECKSUM.fullmatch(checksum)}
            has_expired = time.time() - upload.stat().st_mtime > UPLOAD_SECONDS
            if kept.isdisjoint(readings) and (has_expired or not checksums.isdisjoint(readings)):
                for file in (upload, *readings.values()):
                    file.unlink()


def keep_upload(content: bytes) -> str:
    """Store an uploaded file, and return its name in the store."""
    name = checksum_of(content)
    with locked(), explained(f"cannot keep the upload in {home() / _UPLOADS}", _WRITABLE):
        release(set())
        write_if_changed(home() / _UPLOADS / name, content, private=True)
        find_upload(name)
    return name


def find_upload(name: str) -> Path | None:
    """The upload of this name, if it is still stored. It counts as opened."""
    file = home() / _UPLOADS / name
    if not (CHECKSUM.fullmatch(name) and file.is_file()):
        return None
    with suppress(OSError):
        os.utime(file)
    return file


def note_reading(upload: str, checksum: str) -> None:
    """Note that an upload was read as the numbers with this checksum, so that it goes with their last run."""
    with locked(), explained(f"cannot keep the upload in {home() / _UPLOADS}", _WRITABLE):
        if file := find_upload(upload):
            file.with_suffix(f".{checksum}").touch(0o600)
