"""One run of a sweep: what determines it, how it is carried out, and how it is stored."""

import hashlib
import json
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from permlab import __version__
from permlab._core.errors import PermlabError
from permlab.runs.sweeps.scoring import FIGURES
from permlab.training import storage
from permlab.training.evaluation import final_metrics
from permlab.training.loop import EVALUATIONS, Trainer
from permlab.training.run import Run, load_run
from permlab.training.settings import Settings


@dataclass(frozen=True)
class PlannedRun:
    """A run to be made. A published table needs few of a run's figures, and so can save the time of the others."""

    settings: Settings
    figures: tuple[str, ...] = ()
    """Names from `scoring.FIGURES`. With none, the run gets the metrics of `train`."""
    points: int = EVALUATIONS
    """About how many points its curves have. Taking them never changes the training."""
    held_out: int | None = None
    """Score on only so many validation and test examples."""

    @property
    def name(self) -> str:
        """The name of its folder. It holds a checksum of all that determines the result."""
        scoring = [self.figures, self.points, *([self.held_out] if self.held_out else [])]
        identity = json.dumps([__version__, self.settings.to_json(), *scoring], sort_keys=True)
        task = "own" if self.settings.own else self.settings.task
        return f"{task}-{self.settings.model}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class Finished:
    """What a worker sends back. It writes nothing itself, since it may be on another machine."""

    record: dict[str, Any]
    weights: bytes


def carry_out(trial: PlannedRun, device: str, threads: int) -> Finished | str:
    """Train and score in this process. A run that fails gives its reason, so that the others go on."""
    torch.set_num_threads(threads)
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        run = _trained(trial, device)
    except PermlabError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    record = {name: getattr(run, name) for name in ("hardware", "steps", "metrics", "history", "note")}
    times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    return Finished({"permlab": __version__, "settings": trial.settings.to_json(), **record, **times}, run.weights())


def _trained(trial: PlannedRun, device: str) -> Run:
    trainer = Trainer(trial.settings, device)
    data, kept = trainer.data, slice(trial.held_out)
    trainer.data = replace(data, validation=data.validation[kept], test=data.test[kept])
    run, every = trainer.run, math.ceil(trainer.total / trial.points)
    while not trainer.done:
        trainer.step()
        if run.steps == 1 or trainer.done or run.steps % every == 0:
            trainer.record()
    run.metrics = {name: FIGURES[name](run, trainer.data) for name in trial.figures} or final_metrics(run, trainer.data)
    return run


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


def store(trial: PlannedRun, finished: Finished, folder: Path) -> None:
    storage.write_run(folder / trial.name, finished.record, finished.weights, {})


def stored(trial: PlannedRun, folder: Path) -> Outcome | None:
    """None if the run is missing or damaged. It is then made again."""
    place = folder / trial.name
    try:
        record = storage.read_run(place)[0]
        facts = (record[name] for name in ("metrics", "history", "hardware", "seconds", "cpu_seconds"))
        return Outcome(trial.settings, place, *facts)
    except (PermlabError, KeyError):
        return None
