"""A stored run as one zip file. It holds `run.json` and the weights, or `watch.json`, and no data set."""

import io
import json
import re
import zipfile
import zlib
from itertools import count
from pathlib import Path, PurePosixPath

from permlab import training
from permlab._core import PermlabError, explained
from permlab._core.files import read_shared, write_atomically
from permlab.runs.managing import MAX_NAME_LENGTH, is_taken, name_problem
from permlab.runs.staging import staged
from permlab.runs.store import StoredRun, describe_run, find_run, is_watched
from permlab.runs.watched import read_watched
from permlab.training import storage
from permlab.training.storage import RECORD, RECORDED, WATCHED, runs_folder

MAX_BYTES = 2**30
"""The most that the files of an archive may hold once they are unpacked."""
_RECORDS = (RECORD, WATCHED)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)
_REMEDY = "choose a zip file that the Runs page or permlab runs export wrote"


def export_run(name: str) -> bytes:
    """The last checkpoint of a stored run, as the bytes of a zip file.

    Args:
        name: The run's name, as `permlab runs` lists it.
    """
    run = find_run(name, check=False)
    if not run.version:
        raise PermlabError(run.message if run.state == "damaged" else f"{name} has no checkpoint yet; let it train")
    if run.watched:
        files = {WATCHED: read_shared(run.folder / WATCHED)}
    else:
        record, weights, snapshots = storage.read_run(run.folder)
        files = {RECORD: json.dumps(record, indent=1).encode()}
        files |= {storage.weights_name(content): content for content in (weights, *snapshots.values())}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file, content in files.items():
            archive.writestr(f"{run.folder.name}/{file}", content)
    return buffer.getvalue()


def import_run(content: bytes, file_name: str) -> StoredRun:
    """Add the run in a zip file to the store. No stored run is replaced, and nothing is unpickled or executed.

    Args:
        content: The file's bytes.
        file_name: Its name. The run is named after it, with a number if that name is taken.

    Returns:
        The new run.
    """
    files = _run_files(content, file_name)
    remedy = "set PERMLAB_HOME to a folder you can write to"
    with explained(f"cannot store runs in {runs_folder()}", remedy), staged() as folder:
        folder.mkdir()
        for file, unpacked in files.items():
            write_atomically(folder / file, unpacked)
        _check(folder, file_name)
        name = _free_name(file_name)
        folder.rename(runs_folder() / name)
    return find_run(name)


def _run_files(content: bytes, file_name: str) -> dict[str, bytes]:
    """The files of the run by their own names. The paths in an archive never decide where anything is written."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [(PurePosixPath(member.filename).name, member) for member in archive.infolist()]
            if (runs := sum(name in _RECORDS for name, _ in members)) != 1:
                found = f"{runs} runs" if runs else f"no run, since it has no {RECORD}"
                raise PermlabError(f"{file_name} holds {found}; {_REMEDY}")
            wanted = {name: member for name, member in members if name in _RECORDS or storage.WEIGHTS.fullmatch(name)}
            if sum(member.file_size for member in wanted.values()) > MAX_BYTES:
                raise PermlabError(f"{file_name} unpacks to over {MAX_BYTES >> 20:,} MiB; copy its folder instead")
            return {name: archive.read(member) for name, member in wanted.items()}
    except PermlabError:
        raise
    except _DAMAGE as error:
        raise PermlabError(f"{file_name} is damaged, or is not a zip file ({error}); {_REMEDY}") from error


def _check(folder: Path, file_name: str) -> None:
    """Refuse a run that would not open. The weights of a user's own module can only be checked by their checksums."""
    try:
        if is_watched(folder):
            read_watched(folder)
            return
        storage.read_run(folder)
        run = describe_run(folder.name, folder)
        if run.settings is None:
            raise PermlabError(run.message)
        if not run.settings.module:
            training.load_run(folder, device="cpu")
    except PermlabError as error:
        raise PermlabError(str(error).replace(str(folder), file_name)) from error


def _free_name(file_name: str) -> str:
    room_for_a_number = 5
    stem = re.sub(r"[^\w .-]+", "", PurePosixPath(file_name).stem.removeprefix(RECORDED))
    stem = stem[: MAX_NAME_LENGTH - room_for_a_number].strip(" .-")
    stem = "run" if name_problem(stem) else stem
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if not is_taken(name))
