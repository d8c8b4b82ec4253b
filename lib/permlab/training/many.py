"""Training many runs at once. One small model cannot keep a processor busy, and a stack of them can."""

import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from permlab._core import Device, PermlabError, whole_number
from permlab._core.layers import layer_output
from permlab.birkhoff.penalty import Birkhoff
from permlab.datasets.objectives import Units
from permlab.training.loop import Trainer, adamw, one_cycle
from permlab.training.run import Run
from permlab.training.settings import Settings, TaskLike
from permlab.training.stack import NetworkStack, can_stack
from permlab.training.stacked_batches import StackedBatches

MAX_RUNS = 1000
_PAIRS_IN_A_STACK = 2**22
"""Attention and soft permutations have an entry for each pair of elements. This bounds the pairs in a step."""


def train_many(
    task: TaskLike,
    model: str,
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
    penalties = [penalty] if strengths is None else [replace(penalty or Birkhoff(), strength=s) for s in strengths]
    whole_number("the number of runs", len(seeds) * len(penalties), 1, MAX_RUNS)
    plan = [Settings.checked(base.definition, model, seed, each, options) for each in penalties for seed in seeds]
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
    """The places in `plan` of the runs that train together. They differ only in their seeds and their strengths."""
    alike: dict[str, list[int]] = {}
    for place, settings in enumerate(plan):
        shared = replace(settings, seed=0, penalty=settings.penalty and replace(settings.penalty, strength=1))
        alike.setdefault(repr(shared.to_json()), []).append(place)
    stacks = []
    for places in alike.values():
        first = plan[places[0]]
        fitting = _PAIRS_IN_A_STACK // (first.training.batch_size * first.shape.largest**2)
        size = min(most, fitting, len(places))
        size = size if size > 1 and can_stack(first) else 1
        stacks += [places[start : start + size] for start in range(0, len(places), size)]
    return stacks


class TrainerGroup:
    """The trainers of one group from `stacks_of`, in step with each other. It is used as a `Trainer` is."""

    def __init__(self, plan: Sequence[Settings], device: Device = "auto", points: int | None = None) -> None:
        self.trainers = [Trainer(settings, device, points) for settings in plan]
        self.failures: dict[int, str] = {}
        """Why some runs have diverged, by their places. The others go on."""
        self._stacked = StackedStep(self.trainers) if len(plan) > 1 else None
        self._clock = self.trainers[0]

    @property
    def done(self) -> bool:
        return self._clock.done or len(self.failures) == len(self.trainers)

    @property
    def record_is_due(self) -> bool:
        return self._clock.record_is_due

    @property
    def healthy(self) -> dict[int, Trainer]:
        """The trainers that have not failed, by their places."""
        return {index: trainer for index, trainer in enumerate(self.trainers) if index not in self.failures}

    def step(self) -> None:
        (self._stacked or self.trainers[0]).step()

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
                for trainer in self.healthy.values() if progress else ():
                    progress(trainer.run)  # type: ignore[misc]

    def finish(self) -> list[Run]:
        """Score the runs that have not failed, and return all of them."""
        self.record()
        if self._stacked:
            self._stacked.stack.release()
        for trainer in self.healthy.values():
            trainer.finish()
        return [trainer.run for trainer in self.trainers]


class StackedStep:
    """`Trainer.step` for several runs at once. No run's weights, loss or gradient ever meets another's."""

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self.trainers, first = trainers, trainers[0]
        self.options, self.objective, self.device = first.options, first.task.objective, first.run.device
        self.stack = NetworkStack([trainer.run.model.network for trainer in trainers])
        self.batches = StackedBatches(trainers)
        self.units = Units(*map(torch.stack, zip(*(trainer.run.model.units for trainer in trainers), strict=True)))
        self.optimizer = adamw(self.stack, self.options, self.device)
        self.penalties = [trainer.settings.penalty for trainer in trainers if trainer.settings.penalty]
        self.penalty = first.settings.penalty
        if self.penalty and self.penalty.style != "projected-gradient":
            on_encoding = self.stack.encoding_name and self.penalty.on != "input"
            self.penalty = replace(self.penalty, on="encoding" if on_encoding else "input")

    @torch.enable_grad()
    def step(self) -> None:
        started, count, options = time.perf_counter(), len(self.trainers), self.options
        progress = self.trainers[0].run.steps / options.steps
        strengths = [penalty.strength_at(progress) for penalty in self.penalties]
        batch, terms = self.batches.next(strengths), list[torch.Tensor]()

        def forward() -> torch.Tensor:
            if self.penalty is None:
                return batch.sets.feed(self.stack)
            outputs, terms[:] = self.penalty.terms(self.penalty.site(self.stack, batch.sets), batch.soft_permutations)
            return outputs

        self.stack.networks[0].train()
        outputs, latent = layer_output(self.stack, "latent", forward)
        self.stack.networks[0].eval()
        by_run = outputs.unflatten(0, (count, -1)), batch.targets.unflatten(0, (count, -1))
        losses = totals = torch.vmap(self.objective.loss)(*by_run, self.units)
        for term in terms:
            totals = totals + torch.tensor(strengths).to(term, non_blocking=term.is_cuda) * term.view(count, -1).mean(1)
        if options.latent_norm:
            totals = totals + options.latent_norm * latent.flatten(1).norm(dim=1).view(count, -1).mean(1)

        self.optimizer.param_groups[0]["lr"] = options.learning_rate * one_cycle(progress)
        self.optimizer.zero_grad()
        totals.sum().backward()
        self.optimizer.step()
        seconds = (time.perf_counter() - started) / count
        for trainer, loss in zip(self.trainers, losses.detach(), strict=True):
            trainer.count_step(loss, seconds)
