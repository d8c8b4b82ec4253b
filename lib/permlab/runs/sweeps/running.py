"""Running a sweep: every run that is not yet stored, wherever the work is to be done."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import torch

from permlab._core import PermlabError, explained, whole_number
from permlab.runs.sweeps.cluster import on_ray
from permlab.runs.sweeps.keys import KeyedRun, Keys
from permlab.runs.sweeps.local import Answers, on_processes, worker_devices
from permlab.runs.sweeps.planned import PlannedRun
from permlab.runs.sweeps.replay import replayed
from permlab.runs.sweeps.store import Outcome, stored, sweeps_folder
from permlab.runs.sweeps.summary import run_table, summary_table
from permlab.runs.sweeps.threads import using_threads
from permlab.runs.sweeps.work import Finished, in_stacks
from permlab.training import Settings
from permlab.training.cuda_graphs import uses_cuda_graphs
from permlab.training.storage import write_run
from permlab.userdata.store import saving

if TYPE_CHECKING:
    import pandas as pd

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

    @property
    def local_device(self) -> str:
        """The device for the work of this process. A cluster may have GPUs where this machine has none."""
        return "auto" if isinstance(self.ray, str) else self.device

    def find(self, keyed: KeyedRun) -> Outcome | None:
        """The stored result of a run. An exact result serves any sweep, and a stacked one only a sweep with stacks."""
        exact, from_stack = (stored(keyed.settings, self.store / name) for name in (keyed.name, keyed.stacked_name))
        if exact or from_stack:
            return exact or (from_stack if self.stack else None)
        with using_threads(self.threads):
            earlier = replayed(keyed, self.store, self.local_device)
        return self.keep(keyed, earlier) if earlier and (self.stack or not earlier.is_stacked) else None

    def keep(self, keyed: KeyedRun, result: Finished) -> Outcome | None:
        """Store the result of a run."""
        place = self.store / (keyed.stacked_name if result.is_stacked else keyed.name)
        with saving(place, keyed.settings.definition):
            write_run(place, result.record, result.weights, {})
        return stored(keyed.settings, place)

    def answers(self, plan: Sequence[KeyedRun]) -> Answers:
        if not self.ray:
            devices = worker_devices(self.device, self.workers, self.threads)
            stacks = in_stacks(plan, len(devices), self.stack, uses_cuda_graphs(torch.device(devices[0])))
            return on_processes(stacks, devices, self.threads)
        address = None if self.ray is True else self.ray
        return on_ray(plan, address, self.device, self.workers, self.threads, self.stack)


@dataclass(frozen=True)
class SweepResult:
    """The result of `run_sweep`."""

    outcomes: tuple[Outcome, ...]
    """The finished runs, in the order in which they were declared."""
    failures: tuple[tuple[Settings, str], ...]
    """Each run that failed, with its reason. The next attempt at the sweep tries them again."""
    reused: int
    """How many of the outcomes were stored already."""

    def table(self) -> "pd.DataFrame":
        """List the runs.

        Returns:
            A pandas table with one row for each finished run.
        """
        return run_table(self.outcomes)

    def summary(self, figures: Sequence[str] = ("validation", "test", "test_permuted")) -> "pd.DataFrame":
        """Average the runs over their seeds.

        Args:
            figures: The names of the entries of `metrics` to average.

        Returns:
            A pandas table of the means, with their 95% confidence intervals.
        """
        return summary_table(self.outcomes, figures)


def run_sweep(
    runs: Iterable[Settings | PlannedRun | KeyedRun],
    *,
    device: str = "auto",
    workers: int | None = None,
    threads: int = 1,
    ray: bool | str = False,
    folder: str | os.PathLike[str] | None = None,
    stack: bool = True,
    progress: Callable[[float], object] | None = None,
) -> SweepResult:
    """Train many runs in parallel, and store each one when it ends.

    A run that is already stored with the same settings, data and code is not trained again, so an interrupted sweep
    continues where it stopped. docs/sweeps.md is the guide.

    Args:
        runs: The settings of the runs, as a list from `sweep_grid` or any list of `Settings`.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        workers: How many runs train at once. The default is one for each GPU or, on a CPU, one for every `threads`
            cores.
        threads: The number of CPU threads for each run. Changing it changes the rounding errors, and so the results
            differ slightly.
        ray: True starts a Ray instance on this machine. An address, as a string, joins an existing Ray cluster.
        folder: The folder in which runs are stored. By default all sweeps share `PERMLAB_HOME/sweeps/runs`.
        stack: Whether runs that differ only in the seed and in λ train together, as in `train_many`. That is faster,
            but changes the rounding errors. With False, each run gives exactly the results of `train`.
        progress: A function that is called with the fraction of the steps that is done, at the start and after each
            run.

    Returns:
        A `SweepResult`, with the finished runs and the failed ones. Its `table` and `summary` give pandas tables.

    >>> import tempfile
    >>> from permlab import sweep_grid
    >>> grid = sweep_grid("max", "mlp", options={"steps": 2})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result = run_sweep(grid, device="cpu", workers=1, folder=folder)
    >>> len(result.outcomes), result.failures
    (1, ())
    """
    where = Where(device, workers, threads, ray, folder, stack)
    plan = {keyed.name: keyed for keyed in with_keys(runs)}
    found = {name: where.find(keyed) for name, keyed in plan.items()}
    missing = [keyed for name, keyed in plan.items() if not found[name]]
    total, left, failures = _steps(plan.values()), _steps(missing), []
    if missing:
        _require_writable(where.store)
        if progress:
            progress(1 - left / total)
        with closing(where.answers(missing)) as answers:
            for keyed, answer in answers:
                if isinstance(answer, str):
                    failures.append((keyed.settings, answer))
                else:
                    found[keyed.name] = where.keep(keyed, answer)
                left -= _steps([keyed])
                if progress:
                    progress(1 - left / total)
    return SweepResult(tuple(filter(None, found.values())), tuple(failures), len(plan) - len(missing))


def with_keys(runs: Iterable[Settings | PlannedRun | KeyedRun]) -> list[KeyedRun]:
    """Each run with its key. That reads the data, and so downloads each data set once for all workers."""
    plan = [PlannedRun(run) if isinstance(run, Settings) else run for run in runs]
    if wrong := [run for run in plan if not isinstance(run, PlannedRun | KeyedRun)]:
        raise PermlabError(f"a sweep is a list of settings, and {wrong[0]!r} is none; make the list with sweep_grid")
    keys = Keys()
    tasks = {id(run.settings.definition): run.settings.definition for run in plan if isinstance(run, PlannedRun)}
    held = {identity: task.in_memory() for identity, task in tasks.items()}

    def keyed(run: PlannedRun) -> KeyedRun:
        return keys.of(replace(run, settings=replace(run.settings, definition=held[id(run.settings.definition)])))

    return [keyed(run) if isinstance(run, PlannedRun) else run for run in plan]


def _require_writable(folder: Path) -> None:
    """Fail before any training if nothing could be stored."""
    with explained(f"cannot store runs in {folder}", "choose another folder"):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()


def _steps(plan: Iterable[KeyedRun]) -> int:
    return sum(keyed.settings.training.steps for keyed in plan)
