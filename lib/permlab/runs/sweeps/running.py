"""Running a sweep: every run that is not yet stored, wherever the work is to be done."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from permlab._core import PermlabError, explained, whole_number
from permlab.runs.sweeps.cluster import on_ray
from permlab.runs.sweeps.local import Answers, on_processes, worker_devices
from permlab.runs.sweeps.planned import PlannedRun, stacked
from permlab.runs.sweeps.store import Outcome, stored, sweeps_folder
from permlab.runs.sweeps.summary import run_table, summary_table
from permlab.training import Settings
from permlab.training.storage import write_run

MAX_WORKERS = 4096


@dataclass(frozen=True)
class Where:
    """Where runs are made and stored. `run_sweep` describes each field."""

    device: str = "auto"
    workers: int | None = None
    threads: int = 1
    ray: bool | str = False
    folder: str | os.PathLike[str] | None = None
    stack: bool = True

    def __post_init__(self) -> None:
        whole_number("threads", self.threads, 1, MAX_WORKERS)
        if self.workers is not None:
            whole_number("workers", self.workers, 1, MAX_WORKERS)

    @property
    def store(self) -> Path:
        return sweeps_folder() / "runs" if self.folder is None else Path(self.folder).expanduser().absolute()

    def answers(self, plan: Sequence[PlannedRun]) -> Answers:
        if not self.ray:
            devices = worker_devices(self.device, self.workers, self.threads)
            stacks = stacked(plan, len(devices), self.stack, on_cuda=devices[0].startswith("cuda"))
            return on_processes(stacks, devices, self.threads)
        address = None if self.ray is True else self.ray
        return on_ray(plan, address, self.device, self.workers, self.threads, self.stack)


@dataclass(frozen=True)
class SweepResult:
    outcomes: tuple[Outcome, ...]
    """The finished runs, in the order in which they were declared."""
    failures: tuple[tuple[Settings, str], ...]
    """Each run that failed, with its reason. The next attempt at the sweep tries them again."""
    reused: int
    """How many of the outcomes were stored already."""

    def table(self) -> Any:
        """A pandas table with one row for each finished run."""
        return run_table(self.outcomes)

    def summary(self, figures: Sequence[str] = ("validation", "test", "test_permuted")) -> Any:
        """A pandas table of means over the seeds, with their 95% intervals."""
        return summary_table(self.outcomes, figures)


def run_sweep(
    runs: Iterable[Settings | PlannedRun],
    *,
    device: str = "auto",
    workers: int | None = None,
    threads: int = 1,
    ray: bool | str = False,
    folder: str | os.PathLike[str] | None = None,
    stack: bool = True,
    progress: Callable[[float], object] | None = None,
) -> SweepResult:
    """Make each run that is not yet stored, and store it as it ends. docs/sweeps.md is the guide.

    Args:
        runs: From `sweep_grid`, or any list of `Settings`.
        workers: How many runs are made at once. By default one for each GPU, or else for each `threads` cores.
        threads: For each run. Another number rounds differently, and so trains to slightly different figures.
        ray: True starts a Ray instance on this machine. An address joins an existing cluster.
        folder: Where runs are stored. By default all sweeps share `PERMLAB_HOME/sweeps/runs`.
        stack: Whether runs that differ only in seed and λ train together, as in `train_many`. That is faster, and
            rounds differently. Without it, each run gives exactly the figures of `train`.
        progress: Called with the share of the steps that is done, at the start and as each run ends.
    """
    plan = _distinct(runs)
    where = Where(device, workers, threads, ray, folder, stack)
    found = {name: stored(planned, where.store) for name, planned in plan.items()}
    missing = [planned for name, planned in plan.items() if not found[name]]
    total, left, failures = _steps(plan.values()), _steps(missing), []
    if missing:
        _prepare(missing, where.store)
        if progress:
            progress(1 - left / total)
        with closing(where.answers(missing)) as answers:
            for planned, answer in answers:
                if isinstance(answer, str):
                    failures.append((planned.settings, answer))
                else:
                    write_run(where.store / planned.name, answer.record, answer.weights, {})
                    found[planned.name] = stored(planned, where.store)
                left -= _steps([planned])
                if progress:
                    progress(1 - left / total)
    return SweepResult(tuple(filter(None, found.values())), tuple(failures), len(plan) - len(missing))


def _distinct(runs: Iterable[Settings | PlannedRun]) -> dict[str, PlannedRun]:
    plan = [PlannedRun(run) if isinstance(run, Settings) else run for run in runs]
    if wrong := [planned for planned in plan if not isinstance(planned, PlannedRun)]:
        raise PermlabError(f"a sweep is a list of settings, and {wrong[0]!r} is none; make the list with sweep_grid")
    return {planned.name: planned for planned in plan}


def _prepare(plan: Sequence[PlannedRun], folder: Path) -> None:
    """Fail before any training if nothing could be stored, and download each data set once for all workers."""
    with explained(f"cannot store runs in {folder}", "choose another folder"):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    tasks = (planned.settings.definition for planned in plan)
    for task in {task.checksum or task.name: task for task in tasks}.values():
        task.keep_copy()
        if task.file:
            task.file.fetch()


def _steps(plan: Iterable[PlannedRun]) -> int:
    return sum(planned.settings.training.steps for planned in plan)
