"""The runs of a sweep: what determines one, which of them train together, and how they are carried out."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from permlab import __version__
from permlab._core import PermlabError
from permlab.datasets import TASKS
from permlab.runs.sweeps.scoring import FIGURES
from permlab.training import Run, Settings
from permlab.training.evaluation import final_metrics
from permlab.training.loop import EVALUATIONS
from permlab.training.many import TrainerGroup, groups_of


@dataclass(frozen=True)
class PlannedRun:
    """A run that is still to be trained. It may ask for only some of the final results, which saves time."""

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


Stack = Sequence[PlannedRun]
"""The runs that one worker trains at the same time."""
MAX_STACK = 16
"""On a CPU, a larger stack is little faster, and more is lost when it is interrupted."""


def stacked(plan: Sequence[PlannedRun], workers: int, stack: bool = True, side_by_side: bool = False) -> list[Stack]:
    """Group the runs into stacks, which are small enough that no worker stays idle. Without `stack`, each is alone."""
    share = math.ceil(len(plan) / workers) if stack else 1
    most = share if side_by_side else min(MAX_STACK, share)
    stacks: list[Stack] = []
    for points in dict.fromkeys(planned.points for planned in plan):
        alike = [planned for planned in plan if planned.points == points]
        for places in groups_of([planned.settings for planned in alike], side_by_side, most):
            stacks.append([alike[place] for place in places])
    # Runs on the same data are neighbours, so that a worker can keep that data in memory.
    return sorted(stacks, key=lambda runs: (runs[0].settings.task, runs[0].settings.seed))


def carry_out(stack: Stack, device: str, threads: int) -> list[Finished | str]:
    """Train and score in this process. A run that fails gives its reason, so that the others go on."""
    torch.set_num_threads(threads)
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        runs = _trained(stack, device)
    except PermlabError as error:
        return [str(error)] * len(stack)
    except Exception as error:
        return [f"{type(error).__name__}: {error}"] * len(stack)
    times = {  # Each run is charged an equal share.
        "seconds": (time.perf_counter() - wall) / len(stack),
        "cpu_seconds": (time.process_time() - cpu) / len(stack),
    }
    return [run if isinstance(run, str) else _finished(run, times) for run in runs]


def _finished(run: Run, times: dict[str, float]) -> Finished:
    record = {name: getattr(run, name) for name in ("hardware", "steps", "metrics", "history", "note")}
    return Finished({"permlab": __version__, "settings": run.settings.to_json(), **record, **times}, run.weights())


def _trained(stack: Stack, device: str) -> list[Run | str]:
    group = TrainerGroup([planned.settings for planned in stack], device, stack[0].points)
    for planned, trainer in zip(stack, group.trainers, strict=True):
        data, kept = trainer.data, slice(planned.held_out)
        trainer.data = replace(data, validation=data.validation[kept], test=data.test[kept])
    group.train()
    group.release()
    for place, trainer in group.healthy.items():
        run, data = trainer.run, trainer.data
        run.metrics = {name: FIGURES[name](run, data) for name in stack[place].figures} or final_metrics(run, data)
    return [group.failures.get(place) or trainer.run for place, trainer in enumerate(group.trainers)]
