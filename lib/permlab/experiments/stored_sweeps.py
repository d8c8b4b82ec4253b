"""Sweeps over λ that run in the background. A stored sweep is a small file that lists its runs."""

import json
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from permlab._core.errors import PermlabError
from permlab._core.files import write_json
from permlab._core.locations import bundled, home
from permlab.experiments.strength import STRENGTHS, sweep_settings
from permlab.runs import jobs
from permlab.runs.store import RECORDED, StoredRun, describe_run, run_folders
from permlab.training.settings import Settings


def start_sweep(base: Settings, strengths: Iterable[float] = STRENGTHS, device: str = "auto") -> str:
    """Queue one run for each strength, and return the sweep's name."""
    plan = sweep_settings(base, strengths)
    jobs.require_room(len(plan))
    return store_sweep(plan, [jobs.start(settings, device) for settings in plan])


def store_sweep(plan: Sequence[Settings], runs: Sequence[Path]) -> str:
    folder = home() / "sweeps"
    folder.mkdir(exist_ok=True)
    files = (folder / f"{plan[0].task}-{plan[0].model}-{number}.json" for number in count(1))
    file = next(file for file in files if not file.exists())
    write_json(
        file, {"format": 1, "runs": {run.name: settings.to_json() for run, settings in zip(runs, plan, strict=True)}}
    )
    return file.stem


def stored_sweeps() -> dict[str, Path]:
    """The user's sweeps, newest first, and then the recorded ones, which are folders of runs."""
    own = sorted((home() / "sweeps").glob("*.json"), key=lambda file: file.stat().st_mtime, reverse=True)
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
