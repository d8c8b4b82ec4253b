"""The runs on this machine: the user's own, and the recorded ones that ship with permlab."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, bundled
from permlab.runs import jobs
from permlab.training import Settings, storage

RECORDED = "recorded-"


@dataclass(frozen=True)
class StoredRun:
    """What can be told of a run without loading its weights."""

    name: str
    folder: Path
    state: str
    """recorded, finished, stopped, failed, damaged, one of `jobs.LIVE`, or unfinished if a script saved it early."""
    settings: Settings | None = None
    """None if the folder is damaged."""
    steps: int = 0
    version: str = ""
    """Changes with every checkpoint. It is empty before the first."""
    message: str = ""
    """Why the run failed, or how it is damaged."""

    @property
    def live(self) -> bool:
        return self.state in jobs.LIVE

    @property
    def task(self) -> str | None:
        """Equal for runs on the same data. Two files may have one name."""
        return (self.settings.definition.checksum or self.settings.task) if self.settings else None


def run_folders() -> dict[str, Path]:
    """Every run's folder by name: the user's own, newest first, and then the recorded ones."""
    started: dict[Path, float] = {}
    for marker in (storage.RECORD, jobs.LOG):  # a job's log is not rewritten, so its time holds still
        for file in jobs.runs_folder().glob(f"*/{marker}"):
            if marker == storage.RECORD or file.with_name(jobs.JOB).exists():
                started[file.parent] = file.stat().st_mtime
    own = {folder.name: folder for folder in sorted(started, key=started.__getitem__, reverse=True)}
    return own | {RECORDED + folder.name: folder for folder in sorted((bundled("data") / "runs").glob("*/"))}


def stored_runs() -> list[StoredRun]:
    return [describe_run(name, folder) for name, folder in run_folders().items()]


def find_run(name: str) -> StoredRun:
    folders = run_folders()
    if name not in folders:
        raise PermlabError(f"there is no run named {name!r} in {jobs.runs_folder()}; choose another")
    return describe_run(name, folders[name])


def describe_run(name: str, folder: Path) -> StoredRun:
    try:
        # The job is read first, so that a finished state never comes with an older checkpoint.
        job = jobs.read_job(folder) if (folder / jobs.JOB).exists() else {}
        state = job.get("state", "recorded" if folder.parent != jobs.runs_folder() else "finished")
        if job and state != "finished" and not (folder / storage.RECORD).exists():
            return StoredRun(name, folder, state, Settings.from_json(job["settings"]), message=job["message"])
        record = storage.read_record(folder)
        state = state if job or record["metrics"] else "unfinished"
        version = f"{record['weights']} {len(record['metrics'])}"
        settings = Settings.from_json(record["settings"])
        return StoredRun(name, folder, state, settings, int(record["steps"]), version, job.get("message", ""))
    except PermlabError as error:
        return StoredRun(name, folder, "damaged", message=str(error))
    except (KeyError, TypeError, ValueError) as error:
        cause = f"an entry is missing or wrong ({error})"
        return StoredRun(name, folder, "damaged", message=str(storage.damaged(folder, cause)))


def records_of_seeds(run: StoredRun) -> list[dict[str, Any]]:
    """The `run.json` of this run, and of those that were started with it and differ only in their seeds.

    Runs that have failed, or have no checkpoint yet, are left out.
    """

    def differs_only_in_seed(other: StoredRun) -> bool:
        return bool(run.settings and other.settings and replace(other.settings, seed=run.settings.seed) == run.settings)

    others = (describe_run(folder.name, folder) for folder in jobs.together(run.folder))
    usable = (other for other in others if other.version and other.state != "failed" and differs_only_in_seed(other))
    return [storage.read_record(other.folder) for other in usable]
