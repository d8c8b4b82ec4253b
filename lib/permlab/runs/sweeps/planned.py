"""The runs of a sweep: what is asked of one, which of them train together, and how they are trained and scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from permlab.datasets import Dataset
from permlab.runs.sweeps.scoring import FIGURES
from permlab.training import Run, Settings, Trainer
from permlab.training.evaluation import final_metrics
from permlab.training.loop import EVALUATIONS
from permlab.training.many import TrainerGroup, groups_of
from permlab.training.weights import require_same_when_loaded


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

    def limit_data(self, trainer: Trainer) -> None:
        """Leave the trainer only the held-out examples that this run is scored on."""
        data, kept = trainer.data, slice(self.held_out)
        trainer.data = replace(data, validation=data.validation[kept], test=data.test[kept])

    def metrics(self, run: Run, data: Dataset) -> dict[str, float]:
        """The final results that this run asks for."""
        return {name: FIGURES[name](run, data) for name in self.figures} or final_metrics(run, data)


MAX_STACK = 16
"""On a CPU, a larger stack is little faster, and more is lost when it is interrupted."""


def stacked(
    plan: Sequence[PlannedRun], workers: int, stack: bool = True, side_by_side: bool = False
) -> list[list[int]]:
    """The places in `plan` of the runs that a worker trains at the same time.

    The groups are small enough that no worker stays idle. Without `stack`, each run is alone.
    """
    share = math.ceil(len(plan) / workers) if stack else 1
    most = share if side_by_side else min(MAX_STACK, share)
    stacks: list[list[int]] = []
    for points in dict.fromkeys(planned.points for planned in plan):
        alike = [place for place, planned in enumerate(plan) if planned.points == points]
        for group in groups_of([plan[place].settings for place in alike], side_by_side, most):
            stacks.append([alike[member] for member in group])
    # Runs on the same data are neighbours, so that a worker can keep that data in memory.
    return sorted(stacks, key=lambda places: (plan[places[0]].settings.task, plan[places[0]].settings.seed))


def trained(stack: Sequence[PlannedRun], device: str) -> list[Run | str]:
    """Each run, trained and scored, or the reason why it diverged."""
    group = TrainerGroup([planned.settings for planned in stack], device, stack[0].points)
    for planned, trainer in zip(stack, group.trainers, strict=True):
        planned.limit_data(trainer)
    group.train()
    group.release()
    for place, trainer in group.healthy.items():
        require_same_when_loaded(trainer.settings, trainer.run.model)
        trainer.run.metrics = stack[place].metrics(trainer.run, trainer.data)
    return [group.failures.get(place) or trainer.run for place, trainer in enumerate(group.trainers)]
