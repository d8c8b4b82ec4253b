"""Runs that train together against the same runs in a loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch.testing import assert_close

from permlab import Birkhoff, Run, sweep_strength, train, train_many
from permlab.experiments.strength import STRENGTHS
from permlab.training import Settings, Trainer
from permlab.training.many import TrainerGroup
from speed.timing import Comparison, Row

SEEDS = 16
MODELS = ("mlp", "deepsets", "sort", "transformer")
Training = Callable[..., Sequence[Run]]


def stacks(device: torch.device) -> Iterator[Row]:
    """Whole runs are timed, with their curves and final figures. The seeds should be 1.5 times as fast in a stack."""
    for model in MODELS:
        yield _seeds(model, device)
    yield _strengths(device)


def _seeds(model: str, device: torch.device) -> Row:
    def loop(steps: int) -> list[Run]:
        return [train("max", model, seed=seed, device=device, steps=steps) for seed in range(SEEDS)]

    def stack(steps: int) -> list[Run]:
        return train_many("max", model, seeds=SEEDS, device=device, steps=steps)

    return _compared(loop, stack, 3, device).as_fast(f"{SEEDS} seeds of `{model}`")


def _strengths(device: torch.device) -> Row:
    def loop(steps: int) -> list[Run]:
        penalties = (replace(Birkhoff(), strength=strength) for strength in STRENGTHS)
        return [train("max", "transformer", penalty=penalty, device=device, steps=steps) for penalty in penalties]

    def stack(steps: int) -> Sequence[Run]:
        return sweep_strength("max", "transformer", device=device, steps=steps).runs

    return _compared(loop, stack, 1, device).as_fast(f"The sweep over {len(STRENGTHS)} values of λ")


def _compared(loop: Training, stack: Training, rounds: int, device: torch.device) -> Comparison:
    """The two must agree after two steps."""
    assert_close(*([run.metrics["test"] for run in way(2)] for way in (loop, stack)), rtol=1e-2, atol=0)
    return Comparison.of(lambda: loop(1500), lambda: stack(1500), rounds, device)


def steps_together(device: torch.device) -> Iterator[Row]:
    """On a card only the steps are timed, so that `make gpu` stays short."""
    for model in (*MODELS, "gru"):
        plan = [Settings.of("max", model, seed=seed) for seed in range(SEEDS)]
        yield _steps_compared(plan, 200, device).as_fast(f"200 steps of {SEEDS} seeds of `{model}`")
    plan = [Settings.of("max", "transformer", penalty=Birkhoff(strength)) for strength in STRENGTHS]
    yield _steps_compared(plan, 50, device).as_fast(f"50 steps at {len(STRENGTHS)} values of λ")


def _steps_compared(plan: Sequence[Settings], count: int, device: torch.device) -> Comparison:
    alone, group = [Trainer(settings, device) for settings in plan], TrainerGroup(plan, device)

    def loop(steps: int) -> None:
        for trainer in alone:
            trainer.step(steps)

    loop(5)  # The first steps record the CUDA graphs.
    group.step(5)
    for trainer in (*alone, *group.trainers):
        trainer.record()
    assert_close(*([each.run.history[0]["loss"] for each in way] for way in (alone, group.trainers)), rtol=1e-2, atol=0)
    return Comparison.of(lambda: loop(count), lambda: group.step(count), 3, device)
