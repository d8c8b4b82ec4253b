"""Runs in a stack against the same runs in a loop. Whole runs are timed, with their curves and final figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch.testing import assert_close

from permlab import Birkhoff, Run, sweep_strength, train, train_many
from permlab.experiments.strength import STRENGTHS
from speed.timing import Comparison, Row

SEEDS = 16
MODELS = ("mlp", "deepsets", "sort", "transformer")
Training = Callable[..., Sequence[Run]]


def stacks(device: torch.device) -> Iterator[Row]:
    for model in MODELS:
        yield _seeds(model, device)
    yield _strengths(device)


def _seeds(model: str, device: torch.device) -> Row:
    def loop(steps: int) -> list[Run]:
        return [train("max", model, seed=seed, device=device, steps=steps) for seed in range(SEEDS)]

    def stack(steps: int) -> list[Run]:
        return train_many("max", model, seeds=SEEDS, device=device, steps=steps)

    return _compared(loop, stack, device).as_fast(f"{SEEDS} seeds of `{model}`", 2)


def _strengths(device: torch.device) -> Row:
    def loop(steps: int) -> list[Run]:
        penalties = (replace(Birkhoff(), strength=strength) for strength in STRENGTHS)
        return [train("max", "transformer", penalty=penalty, device=device, steps=steps) for penalty in penalties]

    def stack(steps: int) -> Sequence[Run]:
        return sweep_strength("max", "transformer", device=device, steps=steps).runs

    return _compared(loop, stack, device).as_fast(f"The sweep over {len(STRENGTHS)} values of λ", 1.5)


def _compared(loop: Training, stack: Training, device: torch.device) -> Comparison:
    """The two must agree after two steps. On a card the runs are shorter, so that `make gpu` stays short."""
    assert_close(*([run.metrics["test"] for run in way(2)] for way in (loop, stack)), rtol=1e-2, atol=0)
    steps = 1500 if device.type == "cpu" else 300
    return Comparison.of(lambda: loop(steps), lambda: stack(steps), 1, device)
