"""The runs on this machine: the user's own, and the recorded ones that ship with permlab."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from permlab import training
from permlab._core import PermlabError
from permlab.runs import jobs
from permlab.runs.watched import Watched, read_watched
from permlab.training import storage
from permlab.training.storage import RECORDED, recorded_folder, runs_folder

if TYPE_CHECKING:
    from permlab.datasets.declaration import Task


@dataclass(frozen=True)
class StoredRun:
    """What is known about a run without loading its weights."""

    name: str
    folder: Path
    state: str
    """recorded, finished, stopped, failed, damaged, one of `jobs.LIVE`, unfinished if a script saved it early, or
    silent if a watched loop has stopped writing."""
    stored_settings: dict[str, Any] | None = None
    """The settings as JSON, or None if the run is watched or damaged."""
    steps: int = 0
    version: str = ""
    """Changes with every checkpoint, and if another run takes the name. It is empty before the first checkpoint."""
    message: str = ""
    """Why the run failed, or how it is damaged."""
    metrics: dict[str, float] = field(default_factory=dict, compare=False)
    """The final figures; empty until training ends."""
    watched: Watched | None = field(default=None, compare=False, repr=False)
    """The numbers of a run that `watch` has stored. Such a run has neither settings nor weights."""
    identity: str = field(default="", compare=False)
    """Tells this run from a later one of the same name. Training and renaming do not change it. Two runs without a job
    share it if they began alike, with the same settings and the same first point. It is empty if the run is damaged."""

    @cached_property
    def settings(self) -> "training.Settings | None":
        """None if the run is watched or damaged."""
        return None if self.stored_settings is None else training.Settings.from_json(self.stored_settings)

    @property
    def live(self) -> bool:
        return self.state in jobs.LIVE

    @property
    def started(self) -> float | None:
        """When the run's job began, or else when the run was saved, in seconds since 1970. None for a recorded run."""
        if self.watched:
            return self.watched.started
        if self.state != "recorded":
            for marker in (jobs.LOG, storage.RECORD):
                with suppress(OSError):
                    return (self.folder / marker).stat().st_mtime
        return None

    @property
    def task(self) -> str | None:
        """Equal for runs on the same data."""
        return data_of(self.settings.definition) if self.settings else None


def data_of(task: "Task") -> str:
    """Equal for tasks on the same data. Two files may have one name."""
    return task.checksum or task.name


def run_folders() -> dict[str, Path]:
    """Every run's folder by name: the user's own, newest first, and then the recorded ones."""
    started: dict[Path, float] = {}
    for marker in (storage.RECORD, jobs.LOG):  # A job's log is never rewritten, so its time does not change.
        for file in runs_folder().glob(f"*/{marker}"):
            if marker == storage.RECORD or file.with_name(jobs.JOB).exists():
                started[file.parent] = file.stat().st_mtime
    for file in runs_folder().glob(f"*/{storage.WATCHED}"):
        started.setdefault(file.parent, _start_of_watched(file))
    own = {folder.name: folder for folder in sorted(started, key=started.__getitem__, reverse=True)}
    return own | {RECORDED + folder.name: folder for folder in sorted(recorded_folder().glob("*/"))}


def _start_of_watched(file: Path) -> float:
    """The file's own time changes with every measurement, and would reorder the menus."""
    with suppress(OSError), file.open("rb") as opened:
        if found := re.search(rb'"started":\s*(\d+(\.\d+)?)', opened.read(1000)):
            return float(found[1])
    return 0.0


def is_watched(folder: Path) -> bool:
    return (folder / storage.WATCHED).exists() and not (folder / storage.RECORD).exists()


def stored_runs(*, check: bool = True) -> list[StoredRun]:
    return [describe_run(name, folder, check=check) for name, folder in run_folders().items()]


def find_run(name: str, *, check: bool = True) -> StoredRun:
    folders = run_folders()
    if name not in folders:
        raise PermlabError(f"there is no run named {name!r} in {runs_folder()}; choose another")
    return describe_run(name, folders[name], check=check)


def describe_run(name: str, folder: Path, *, check: bool = True) -> StoredRun:
    """Read a run's folder. With `check`, wrong settings make it damaged. Without, torch is not imported."""
    try:
        run = _as_stored(name, folder)
        if check:
            run.settings  # noqa: B018  Reading them checks them.
        return run
    except PermlabError as error:
        return StoredRun(name, folder, "damaged", message=str(error))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"an entry is missing or wrong ({error})"
        return StoredRun(name, folder, "damaged", message=str(storage.damaged(folder, cause)))


def _as_stored(name: str, folder: Path) -> StoredRun:
    if is_watched(folder):
        run = read_watched(folder)
        version, identity = str(run.written), identity_from(run.started)
        return StoredRun(name, folder, run.state, None, run.steps, version, run.message, {}, run, identity)
    # The job is read first, so that a finished state never comes with an older checkpoint.
    job = jobs.read_job(folder) if (folder / jobs.JOB).exists() else {}
    state = job.get("state", "recorded" if folder.parent != runs_folder() else "finished")
    identity = identity_from(job["created"], job["settings"]) if job else ""
    if job and state != "finished" and not (folder / storage.RECORD).exists():
        return StoredRun(name, folder, state, dict(job["settings"]), message=job["message"], identity=identity)
    record = storage.read_record(folder)
    settings, steps = dict(record["settings"]), int(record["steps"])
    metrics = {figure: float(value) for figure, value in record["metrics"].items()}
    if not job and not metrics:
        state = "unfinished"
    elif not job and state == "finished" and steps < settings["options"]["steps"]:
        state = "stopped"  # An archive holds a run without its job.
    identity = identity or identity_from(settings, record.get("history", [])[:1])
    version = f"{identity} {record['weights']} {len(metrics)}"
    return StoredRun(name, folder, state, settings, steps, version, job.get("message", ""), metrics, None, identity)


def identity_from(*facts: object) -> str:
    """A short checksum of facts that never change. `json.dumps` must be able to write them."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:8]


def records_of_seeds(run: StoredRun) -> list[dict[str, Any]]:
    """The `run.json` of this run, and of those that were started with it and differ only in their seeds.

    Runs that have failed, or have no checkpoint yet, are left out.
    """

    def differs_only_in_seed(other: StoredRun) -> bool:
        return bool(run.settings and other.settings and replace(other.settings, seed=run.settings.seed) == run.settings)

    others = (describe_run(folder.name, folder) for folder in jobs.together(run.folder))
    usable = (other for other in others if other.version and other.state != "failed" and differs_only_in_seed(other))
    return [storage.read_record(other.folder) for other in usable]
