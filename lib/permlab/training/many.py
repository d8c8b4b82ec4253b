"""Training many runs at once. One small model cannot keep a processor busy, and a stack of them can."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from permlab._core import Device, PermlabError, whole_number
from permlab.birkhoff.penalty import Birkhoff
from permlab.training.loop import Trainer
from permlab.training.run import Run
from permlab.training.settings import ModelLike, Settings, TaskLike
from permlab.training.stack import can_stack
from permlab.training.stacked_step import StackedStep

MAX_RUNS = 1000
_SMALLEST_STACK = 3
"""Two runs are no faster in a stack than one after the other."""
_PAIRS_IN_A_STACK = 2**22
"""Attention and soft permutations have an entry for each pair of elements. This bounds the pairs in a step."""


def train_many(
    task: TaskLike,
    model: ModelLike,
    *,
    seeds: int | Iterable[int] = 16,
    penalty: Birkhoff | None = None,
    strengths: Iterable[float] | None = None,
    device: Device = "auto",
    progress: Callable[[Run], object] | None = None,
    **options: Any,
) -> list[Run]:
    """Train a model once for each seed, as one batched computation.

    Each run has the data, the initial weights and the batches that `train` gives its seed. It rounds differently, so
    after many steps its figures differ a little. Models that cannot be batched are trained one after another;
    docs/training.md lists them.

    Args:
        task, model, penalty, device, options: As for `train`.
        seeds: The seeds, or how many to take from 0 up.
        strengths: Values of λ. Each seed is then trained at each of them, in place of the penalty's own strength.
        progress: Called with each run so far, each time its curves gain a point.

    Returns:
        A `Run` for each seed, strength after strength. A run that diverges leaves the others alone. It gets a warning,
        and comes back with no `metrics` and with the reason in its `note`.

    >>> runs = train_many("max", "mlp", seeds=range(3), steps=5)
    >>> [run.settings.seed for run in runs]
    [0, 1, 2]
    """
    seeds = list(seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, 1, MAX_RUNS)))
    base = Settings.checked(task, model, 0, penalty, options)
    penalties = [penalty] if strengths is None else [replace(base.swept_penalty, strength=s) for s in strengths]
    whole_number("the number of runs", len(seeds) * len(penalties), 1, MAX_RUNS)
    plan = [
        Settings.checked(base.definition, base.module or base.model, seed, each, options)
        for each in penalties
        for seed in seeds
    ]
    runs, failures = train_all(plan, device, progress)
    if len(failures) == len(runs):
        raise PermlabError(failures[0])
    for index, reason in failures.items():
        runs[index].note = f"{runs[index].note} This run failed: {reason}.".strip()
        warnings.warn(f"{plan[index].title}, seed {plan[index].seed}: {reason}", stacklevel=2)
    return runs


def train_all(
    plan: Sequence[Settings], device: Device = "auto", progress: Callable[[Run], object] | None = None
) -> tuple[list[Run], dict[int, str]]:
    """Train any runs, in stacks where that is possible. It also says why some failed, by their places."""
    runs: dict[int, Run] = {}
    failures: dict[int, str] = {}
    for places in stacks_of(plan):
        group = TrainerGroup([plan[place] for place in places], device)
        group.train(progress)
        runs |= zip(places, group.finish(), strict=True)
        failures |= {places[index]: reason for index, reason in group.failures.items()}
    return [runs[place] for place in range(len(plan))], failures


def stacks_of(plan: Sequence[Settings], most: int = MAX_RUNS) -> list[list[int]]:
    """The places in `plan` of the runs that train together, at `most` so many in a stack.

    The runs of a stack differ only in their seeds and their strengths.
    """
    alike: dict[str, list[int]] = {}
    for place, settings in enumerate(plan):
        shared = replace(settings, seed=0, penalty=settings.penalty and replace(settings.penalty, strength=1))
        alike.setdefault(repr(shared.to_json()), []).append(place)
    stacks = []
    for places in alike.values():
        first = plan[places[0]]
        fitting = _PAIRS_IN_A_STACK // (first.training.batch_size * first.shape.largest**2)
        size = min(most, fitting, len(places))
        if size < _SMALLEST_STACK or not can_stack(first):
            size = 1
        stacks += [places[start : start + size] for start in range(0, len(places), size)]
    return stacks


class TrainerGroup:
    """The trainers of runs of equal length, which take their steps together. It is used as a `Trainer` is."""

    def __init__(self, plan: Sequence[Settings], device: Device = "auto", points: int | None = None) -> None:
        self.trainers = [Trainer(settings, device, points) for settings in plan]
        self.failures: dict[int, str] = {}
        """Why some runs have diverged, by their places. The others go on."""
        groups = [[self.trainers[place] for place in places] for places in stacks_of(plan)]
        self._stacked = [StackedStep(group) for group in groups if len(group) > 1]
        self._single = [group[0] for group in groups if len(group) == 1]

    @property
    def steps(self) -> int:
        return self.trainers[0].run.steps

    @property
    def done(self) -> bool:
        return self.trainers[0].done or not self.healthy

    @property
    def record_is_due(self) -> bool:
        return self.trainers[0].record_is_due

    @property
    def healthy(self) -> dict[int, Trainer]:
        """The trainers that have not failed, by their places."""
        return {index: trainer for index, trainer in enumerate(self.trainers) if index not in self.failures}

    def step(self) -> None:
        for stack in self._stacked:
            stack.step()
        for trainer in self._single:
            trainer.step()

    def record(self) -> None:
        for index, trainer in self.healthy.items():
            try:
                trainer.record()
            except PermlabError as error:
                self.failures[index] = str(error)

    def train(self, progress: Callable[[Run], object] | None = None) -> None:
        """Take all the remaining steps, and record the curves."""
        while not self.done:
            self.step()
            if self.record_is_due:
                self.record()
                if progress:
                    for trainer in self.healthy.values():
                        progress(trainer.run)

    def release(self) -> None:
        """End the training, and give each run its own copy of its weights."""
        self.record()
        for stacked in self._stacked:
            stacked.stack.release()

    def finish(self) -> list[Run]:
        """Score the runs that have not failed, and return all of them."""
        self.release()
        for trainer in self.healthy.values():
            trainer.finish()
        return [trainer.run for trainer in self.trainers]
