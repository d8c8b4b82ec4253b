"""One run of a sweep: what determines it, and how it is carried out."""

import hashlib
import json
import time
from dataclasses import dataclass, replace
from typing import Any

import torch

from permlab import __version__
from permlab._core import PermlabError
from permlab.datasets import TASKS
from permlab.runs.sweeps.scoring import FIGURES
from permlab.training import Run, Settings
from permlab.training.evaluation import final_metrics
from permlab.training.loop import EVALUATIONS, Trainer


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
        task = self.settings.task if self.settings.task in TASKS else "own"
        return f"{task}-{self.settings.model}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class Finished:
    """What a worker sends back. It writes nothing itself, since it may be on another machine."""

    record: dict[str, Any]
    weights: bytes


def carry_out(planned: PlannedRun, device: str, threads: int) -> Finished | str:
    """Train and score in this process. A run that fails gives its reason, so that the others go on."""
    torch.set_num_threads(threads)
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        run = _trained(planned, device)
    except PermlabError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    record = {name: getattr(run, name) for name in ("hardware", "steps", "metrics", "history", "note")}
    times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    return Finished({"permlab": __version__, "settings": planned.settings.to_json(), **record, **times}, run.weights())


def _trained(planned: PlannedRun, device: str) -> Run:
    trainer = Trainer(planned.settings, device, planned.points)
    kept = slice(planned.held_out)
    data = trainer.data = replace(trainer.data, validation=trainer.data.validation[kept], test=trainer.data.test[kept])
    trainer.train()
    run = trainer.run
    run.metrics = {name: FIGURES[name](run, data) for name in planned.figures} or final_metrics(run, data)
    return run
