"""The time that `watch` adds to a training loop, at its defaults."""

import copy
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from permlab import watch
from speed.timing import Comparison, Row, duration, seconds

BLOCK = 100
"""The two loops take turns after so many steps."""


def _perceptron() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(10, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))


def _transformer(width: int, depth: int) -> nn.Module:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    return nn.Sequential(
        nn.Linear(1, width), nn.TransformerEncoder(layer, depth), nn.Flatten(), nn.Linear(10 * width, 1)
    )


def _batch(size: int) -> tuple[Tensor, Tensor]:
    x = torch.rand(size, 10, 1).sort(1).values
    return x, x.amax(1)


def _block(model: nn.Module, optimizer: torch.optim.Optimizer, size: int, after_step: Callable[..., Any]) -> None:
    for _ in range(BLOCK):
        x, y = _batch(size)
        loss = (model(x) - y).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        after_step(loss=loss)


def _row(name: str, model: nn.Module, size: int, steps: int) -> Row:
    """Everything counts: starting, every measurement, the thread that writes, and closing."""
    plain, watched = (
        partial(_block, each, torch.optim.Adam(each.parameters(), 1e-4), size) for each in (model, copy.deepcopy(model))
    )
    (x, y), elsewhere = _batch(size), 0.0

    def other_turn() -> None:
        nonlocal elsewhere
        elsewhere += seconds(partial(plain, lambda loss: None))

    # On the real clock, the other loop's turns would count as training, and so double the watcher's budget.
    with tempfile.TemporaryDirectory() as folder, patch("time.perf_counter", lambda: time.process_time() - elsewhere):
        started = time.process_time()
        watcher = watch(watched.args[0], x, targets=y, folder=folder)
        once = time.process_time() - started
        times = Comparison.of(other_turn, partial(watched, watcher.step), steps // BLOCK).times
        once += seconds(watcher.close)
    baseline, ours = times.sum(0)
    low, high = np.percentile(times[:, 1] / times[:, 0] - 1, [25, 75])
    weights = sum(weight.numel() for weight in model.parameters())
    return {
        "Model": f"{name}, {weights:,} weights, batches of {size}",
        "Steps": f"{steps:,}",
        "One step": duration(baseline / steps),
        "Time added": f"{(ours + once) / baseline - 1:.1%}",
        "Quartiles of 100 steps": f"{low:.1%} to {high:.1%}",
        "Pictures kept": str(len(watcher.run.pictures)),
    }


def watching() -> Iterator[Row]:
    torch.manual_seed(0)
    yield _row("Perceptron", _perceptron(), 32, 30_000)
    yield _row("Small transformer", _transformer(32, 2), 32, 3000)
    yield _row("Large transformer", _transformer(256, 4), 8, 1000)
