"""The store of sweeps, `PERMLAB_HOME/sweeps`. Every run of a sweep is an ordinary stored run.

`run_sweep` keeps its runs in the folder `runs` there, named by a checksum, so that sweeps share them. A sweep whose
runs are in the dashboard's menus, such as one over λ, is a small file there that lists them.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from permlab import training
from permlab._core import PermlabError, bundled, home, write_json
from permlab.runs import jobs
from permlab.runs.store import RECORDED, StoredRun, describe_run, identity_from, run_folders
from permlab.training import storage

if TYPE_CHECKING:
    from permlab.training import Run, Settings


def sweeps_folder() -> Path:
    return home() / "sweeps"


@dataclass(frozen=True)
class Outcome:
    """A finished run of a sweep, as it is stored."""

    settings: "Settings"
    """The task, the model, the seed, the penalty and the options."""
    folder: Path
    """The folder in which the run is stored."""
    metrics: dict[str, float]
    """The final results, as in `Run.metrics`."""
    history: list[dict[str, float]]
    """The learning curves, as in `Run.history`."""
    hardware: str
    """The processor or GPU that was used."""
    seconds: float
    """The wall-clock time of the run."""
    cpu_seconds: float
    """The processor time of the run."""

    def load(self, device: str = "auto") -> "Run":
        """Read the trained model from the run's folder.

        Args:
            device: The device for the model, as for `train`.

        Returns:
            The `Run`.
        """
        own = self.settings.module
        return training.load_run(self.folder, device=device, module=None if own is None else own.new_module)


def stored(settings: "Settings", place: Path) -> Outcome | None:
    """None if the run is missing or damaged. It is then made again."""
    try:
        record = storage.read_run(place)[0]
        facts = (record[name] for name in ("metrics", "history", "hardware", "seconds", "cpu_seconds"))
        return Outcome(settings, place, *facts)
    except (PermlabError, KeyError):
        return None


def start_sweep(plan: Sequence["Settings"], device: str = "auto") -> str:
    """Queue a background job for each stack of runs, and return the sweep's name."""
    from permlab.training.many import stacks_of

    jobs.require_room(len(plan))
    folders: dict[int, Path] = {}
    for places in stacks_of(plan):
        folders |= zip(places, jobs.start_together([plan[place] for place in places], device), strict=True)
    return store_sweep(plan, [folders[place] for place in range(len(plan))])


def store_sweep(plan: Sequence["Settings"], runs: Sequence[Path]) -> str:
    folder = sweeps_folder()
    folder.mkdir(exist_ok=True)
    files = (folder / f"{plan[0].task}-{plan[0].model}-{number}.json" for number in count(1))
    file = next(file for file in files if not file.exists())
    listed = {run.name: settings.to_json() for run, settings in zip(runs, plan, strict=True)}
    write_json(file, {"format": 1, "created": time.time(), "runs": listed})
    return file.stem


def stored_sweeps() -> dict[str, Path]:
    """The user's sweeps, newest first, and then the recorded ones, which are folders of runs."""
    own = sorted(sweeps_folder().glob("*.json"), key=lambda file: file.stat().st_mtime, reverse=True)
    recorded = sorted((bundled("data") / "sweeps").glob("*/"))
    return {file.stem: file for file in own} | {RECORDED + folder.name: folder for folder in recorded}


def planned_runs(sweep: Path) -> dict[str, dict[str, Any]]:
    """The name and the stored settings of every run that a user's sweep began with."""
    try:
        return {name: dict(stored) for name, stored in json.loads(sweep.read_bytes())["runs"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise PermlabError(f"the sweep in {sweep} is damaged ({error}); remove that file. Its runs are kept") from error


def sweep_identity(sweep: Path) -> str:
    """Tells a user's sweep from a later one of the same name. It is empty if the sweep is damaged."""
    try:
        plan = sorted(identity_from(settings) for settings in planned_runs(sweep).values())
        return identity_from(json.loads(sweep.read_bytes()).get("created"), plan)  # Version 0.1.0 stored no time.
    except (PermlabError, OSError):
        return ""


def sweep_runs(sweep: Path, *, check: bool = True) -> list[StoredRun]:
    """The runs of a sweep that are still stored."""
    if sweep.is_dir():
        return [describe_run(folder.name, folder) for folder in sorted(sweep.glob("*/"))]
    planned = planned_runs(sweep)
    present = (describe_run(name, folder, check=check) for name, folder in run_folders().items() if name in planned)
    return [run for run in present if _is_planned(run, planned)]


def missing_runs(sweep: Path) -> list[str]:
    """The names of a sweep's runs that have been deleted."""
    present = {run.name for run in sweep_runs(sweep)}
    return [] if sweep.is_dir() else [name for name in planned_runs(sweep) if name not in present]


def runs_by_sweep(runs: Sequence[StoredRun]) -> dict[str | None, list[StoredRun]]:
    """Group runs under the name of the user's sweep that holds them. Those of no sweep come first, under None."""
    plans = _readable_plans()
    groups: dict[str | None, list[StoredRun]] = {None: []}
    for run in runs:
        sweep = next((file.stem for file, planned in plans.items() if _is_planned(run, planned)), None)
        groups.setdefault(sweep, []).append(run)
    return {sweep: members for sweep, members in groups.items() if members}


def rename_in_sweeps(run: StoredRun, new_name: str) -> None:
    for file, planned in _readable_plans().items():
        if _is_planned(run, planned):
            sweep = json.loads(file.read_bytes())
            others = {name: settings for name, settings in sweep["runs"].items() if name != run.name}
            write_json(file, sweep | {"runs": others | {new_name: sweep["runs"][run.name]}})


def drop_empty_sweeps(deleted: str) -> None:
    """Remove each sweep whose last run was the one named `deleted`."""
    for file, planned in _readable_plans().items():
        if deleted in planned and not sweep_runs(file, check=False):
            file.unlink()


def _is_planned(run: StoredRun, planned: dict[str, dict[str, Any]]) -> bool:
    """The settings must agree too, since another run may have taken the name of a deleted one."""
    if run.name not in planned or run.watched:
        return False
    if run.stored_settings in (None, planned[run.name]):  # This usual case needs no torch.
        return True
    with suppress(PermlabError, KeyError, TypeError, ValueError, AttributeError):
        return run.settings == training.Settings.from_json(planned[run.name])
    return False


def _readable_plans() -> dict[Path, dict[str, dict[str, Any]]]:
    plans = {}
    for file in stored_sweeps().values():
        with suppress(PermlabError):  # A recorded sweep has no plan. The page of a damaged one says what is wrong.
            plans[file] = planned_runs(file)
    return plans
