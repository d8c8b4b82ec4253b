"""Naming and deleting the user's stored runs. A run's name is that of its folder."""

import re
from pathlib import Path

from permlab._core import PermlabError, explained, write_json
from permlab.runs import jobs, summaries
from permlab.runs.staging import staged, take_out
from permlab.runs.store import StoredRun, find_run, run_folders
from permlab.runs.sweeps.store import drop_empty_sweeps, rename_in_sweeps
from permlab.training.storage import RECORDED, runs_folder
from permlab.userdata.store import locked

MAX_NAME_LENGTH = 80
_NAME = re.compile(r"\w([\w .-]*\w)?")
_RESERVED = re.compile(rf"{RECORDED}.*|none|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
"""The names that the dashboard's menus use, and those that Windows keeps for its devices."""
_IS_OPEN = "close any program that has its folder open"


def name_problem(name: str) -> str:
    """Why `name` cannot be given to a run, or nothing if it can. It must be a valid folder name on every system."""
    if not _NAME.fullmatch(name) or len(name) > MAX_NAME_LENGTH:
        return (
            f"a name has 1 to {MAX_NAME_LENGTH} letters, digits, spaces, dashes and points, "
            "and begins and ends with a letter or a digit"
        )
    if _RESERVED.fullmatch(name):
        return "that name is reserved"
    return ""


def is_taken(name: str) -> bool:
    """Letter case is ignored, as it is by the disks of Windows and macOS."""
    return name.casefold() in {each.casefold() for each in run_folders()} or (runs_folder() / name).exists()


def rename_run(name: str, new_name: str) -> StoredRun:
    """Give a stored run another name. Its sweep, and the seeds that were trained with it, still find it.

    Args:
        name: The run's name, as `permlab runs` lists it.
        new_name: Letters, digits, spaces, dashes and points.

    Returns:
        The run under its new name.
    """
    run, new_name = _changeable(name, "renamed"), new_name.strip()
    if problem := name_problem(new_name):
        raise PermlabError(f"a run cannot be named {new_name!r}: {problem}; choose another")
    if new_name.casefold() != name.casefold() and is_taken(new_name):
        raise PermlabError(f"there is already a run named {new_name!r}; choose another name")
    companions = [] if run.state == "damaged" else [folder.name for folder in jobs.together(run.folder)]
    with explained(f"cannot rename the run {name}", _IS_OPEN), locked():
        run.folder.rename(run.folder.with_name(new_name))
        if len(companions) > 1:
            _list_as_together([new_name if each == name else each for each in companions])
        rename_in_sweeps(run, new_name)
    return find_run(new_name, check=False)


def delete_run(name: str) -> list[Path]:
    """Remove a stored run for good. A sweep, a copy of data and an upload each go with their last run.

    Args:
        name: The run's name, as `permlab runs` lists it.

    Returns:
        The files and folders in the run's folder that are not part of the run. They stay where they are.
    """
    run = _changeable(name, "deleted")
    with explained(f"cannot delete the run {name}", _IS_OPEN), staged(deleting=True) as removed:
        kept = take_out(run.folder, removed)
        drop_empty_sweeps(name)
        summaries.forget(run.stored_settings)
    return kept


def _changeable(name: str, change: str) -> StoredRun:
    run = find_run(name, check=False)
    if run.folder.parent != runs_folder():
        raise PermlabError(f"{name} ships with permlab, and cannot be {change}; choose a run of your own")
    if run.watched and run.live:
        raise PermlabError(f"{name} cannot be {change} while its loop trains; end the loop, or let it finish")
    if run.state != "damaged" and not jobs.live_jobs().keys().isdisjoint(jobs.together(run.folder)):
        raise PermlabError(f"{name} cannot be {change} while it trains; stop it, or let it finish")
    return run


def _list_as_together(names: list[str]) -> None:
    for folder in (runs_folder() / name for name in names):
        write_json(folder / jobs.JOB, jobs.read_job(folder) | {"together": names})
