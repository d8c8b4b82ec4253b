"""The store of sweeps, `PERMLAB_HOME/sweeps`. Every run of a sweep is an ordinary stored run.

`run_sweep` keeps its runs in the folder `runs` there, named by a checksum, so that sweeps share them. A sweep whose
runs are in the dashboard's menus, such as one over λ, is a small file there that lists them.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from permlab._core import PermlabError, bundled, home, write_json
from permlab.runs import jobs
from permlab.runs.store import RECORDED, StoredRun, describe_run, run_folders
from permlab.runs.sweeps.planned import PlannedRun
from permlab.training import Run, Settings, load_run, storage
from permlab.training.many import stacks_of


def sweeps_folder() -> Path:
    return home() / "sweeps"


@dataclass(frozen=True)
class Outcome:
    """A finished run of a sweep, as it is stored."""

    settings: Settings
    folder: Path
    metrics: dict[str, float]
    history: list[dict[str, float]]
    hardware: str
    seconds: float
    cpu_seconds: float

    def load(self, device: str = "auto") -> Run:
        """The trained model, as from `train`."""
        return load_run(self.folder, device=device)


def stored(planned: PlannedRun, folder: Path) -> Outcome | None:
    """None if the run is missing or damaged. It is then made again."""
    place = folder / planned.name
    try:
        record = storage.read_run(place)[0]
        facts = (record[name] for name in ("metrics", "history", "hardware", "seconds", "cpu_seconds"))
        return Outcome(planned.settings, place, *facts)
    except (PermlabError, KeyError):
        return None


def start_sweep(plan: Sequence[Settings], device: str = "auto") -> str:
    """Queue a background job for each stack of runs, and return the sweep's name."""
    jobs.require_room(len(plan))
    folders: dict[int, Path] = {}
    for places in stacks_of(plan):
        folders |= zip(places, jobs.start_together([plan[place] for place in places], device), strict=True)
    return store_sweep(plan, [folders[place] for place in range(len(plan))])


def store_sweep(plan: Sequence[Settings], runs: Sequence[Path]) -> str:
    folder = sweeps_folder()
    folder.mkdir(exist_ok=True)
    files = (folder / f"{plan[0].task}-{plan[0].model}-{number}.json" for number in count(1))
    file = next(file for file in files if not file.exists())
    listed = {run.name: settings.to_json() for run, settings in zip(runs, plan, strict=True)}
    write_json(file, {"format": 1, "runs": listed})
    return file.stem


def stored_sweeps() -> dict[str, Path]:
    """The user's sweeps, newest first, and then the recorded ones, which are folders of runs."""
    own = sorted(sweeps_folder().glob("*.json"), key=lambda file: file.stat().st_mtime, reverse=True)
    recorded = sorted((bundled("data") / "sweeps").glob("*/"))
    return {file.stem: file for file in own} | {RECORDED + folder.name: folder for folder in recorded}


def sweep_runs(sweep: Path) -> list[StoredRun]:
    if sweep.is_dir():
        return [describe_run(folder.name, folder) for folder in sorted(sweep.glob("*/"))]
    try:
        planned = {name: Settings.from_json(stored) for name, stored in json.loads(sweep.read_bytes())["runs"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise PermlabError(f"the sweep in {sweep} is damaged ({error}); remove that file. Its runs are kept") from error
    # A run may have been deleted since, and its name taken by another.
    present = (describe_run(name, folder) for name, folder in run_folders().items() if name in planned)
    return [run for run in present if run.settings in (None, planned[run.name])]
