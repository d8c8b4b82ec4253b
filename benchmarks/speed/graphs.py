"""Steps as CUDA graphs against plain steps on the same card."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.testing import assert_close

from permlab import Birkhoff
from permlab.training import Settings, Trainer
from permlab.training.executors import PlainExecutor
from speed.timing import CPU, Comparison, Row, seconds

STEPS = 25


def without_graphs(settings: Settings, device: torch.device) -> Trainer:
    trainer = Trainer(settings, device)
    trainer.executor = PlainExecutor([trainer])
    return trainer


def penalised_steps(device: torch.device) -> Iterator[Row]:
    """The first steps record the graphs, and their losses must be those of the plain steps."""
    for task, model in ("max", "transformer"), ("digits", "transformer"), ("max", "gru"):
        settings = Settings.of(task, model, penalty=Birkhoff())
        plain, ours = without_graphs(settings, device), Trainer(settings, device)
        for trainer in (plain, ours):
            trainer.step(10)
            trainer.record()
        assert_close(ours.run.history[0]["loss"], plain.run.history[0]["loss"], rtol=1e-2, atol=0)
        comparison = Comparison.of(partial(plain.step, STEPS), partial(ours.step, STEPS), 7, device)
        yield Comparison(comparison.times / STEPS).as_fast(f"A step of `{model}` on `{task}` with `Birkhoff()`")


def throughput(device: torch.device) -> Iterator[Row]:
    """Training on the device, against one thread of the CPU. On the card, most graphs are recorded beforehand."""
    pairs = [("max", "transformer"), ("variance", "gru"), ("digits", "sort"), ("csl", "rp-gin")]
    for task, model in [*pairs, ("proteins", "ordering")]:
        settings, row = Settings.of(task, model), {"Examples a second": f"`{model}` on `{task}`"}
        trainers = {"CPU": Trainer(settings, CPU), "GPU": Trainer(settings, device)}
        trainers["GPU, without CUDA graphs"] = without_graphs(settings, device)
        trainers["GPU"].step(4 * STEPS)
        for name, trainer in trainers.items():
            spent = np.median([seconds(partial(trainer.step, STEPS), trainer.run.device) for _ in range(5)])
            row[name] = f"{STEPS * settings.options['batch_size'] / spent:,.0f}"
        yield row
