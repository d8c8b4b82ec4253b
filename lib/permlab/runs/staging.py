"""A folder beside the stored runs, in which a run waits while it is imported or deleted.

A run enters and leaves the store by one renaming, so that no page sees half of it. Whatever a killed process leaves in
that folder is removed when the next run is started, imported or deleted.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from permlab._core.files import PARTIAL
from permlab.training.storage import RECORD, WATCHED, WEIGHTS, runs_folder
from permlab.userdata import store

_STAGING, _IMPORTED = ".staging-", "run"
_OF_VERSION_0_1 = re.compile(r"tmp[a-z0-9_]{8}")
_FILES_OF_A_RUN = re.compile(rf"{WEIGHTS.pattern}|{re.escape(RECORD)}|{re.escape(WATCHED)}")
_FILES_OF_A_JOB = re.compile(rf"{_FILES_OF_A_RUN.pattern}|job\.json|control\.json|log\.txt")


@contextmanager
def staged(*, deleting: bool = False) -> Iterator[Path]:
    """Lock the store, and give a free path for a run. What is left there is removed, and a deleted run's data too."""
    with store.locked():
        (folder := runs_folder() / f"{_STAGING}{os.urandom(4).hex()}").mkdir()
        try:
            yield folder / ("deleted" if deleting else _IMPORTED)
        finally:
            clear_staging()


def take_out(run: Path, removed: Path) -> list[Path]:
    """Move a run to the path that `staged` gave. Whatever else its folder holds stays there, and is returned."""
    own = _FILES_OF_A_JOB if (run / "job.json").exists() else _FILES_OF_A_RUN
    entries = [] if run.is_symlink() else sorted(run.iterdir())  # Only the link goes, and not what it leads to.
    others = [entry for entry in entries if entry.is_dir() or not (own.fullmatch(entry.name) or entry.match(PARTIAL))]
    if not others:
        run.rename(removed)
        return []
    removed.mkdir()
    # The weights go last, so that no run is listed without them.
    for file in sorted(set(entries) - set(others), key=lambda file: bool(WEIGHTS.fullmatch(file.name))):
        file.rename(removed / file.name)
    return others


def clear_staging() -> None:
    with store.locked():
        for folder in filter(_is_staging, list(runs_folder().iterdir())):
            store.release(store.needed_by(run for run in folder.iterdir() if run.name != _IMPORTED))
            shutil.rmtree(folder, ignore_errors=True)  # On Windows a reader may have a file open. It goes next time.


def _is_staging(folder: Path) -> bool:
    """permlab 0.1 left temporary folders with one run inside. They are told from a user's by name, mode and content."""
    if _OF_VERSION_0_1.fullmatch(folder.name):
        with suppress(OSError):
            runs, is_private = list(folder.iterdir()), os.name == "nt" or folder.lstat().st_mode & 0o777 == 0o700
            files = [file.name for run in runs for file in run.iterdir()]
            return is_private and len(runs) <= 1 and all(map(_FILES_OF_A_JOB.fullmatch, files))
    return folder.name.startswith(_STAGING) and folder.is_dir()
