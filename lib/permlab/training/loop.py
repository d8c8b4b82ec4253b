"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property

import torch

from permlab._core import Device, PermlabError, borrowed_generators
from permlab.birkhoff import Birkhoff
from permlab.training.agreement import agrees_with_plain_steps
from permlab.training.evaluation import curve_point, final_metrics
from permlab.training.executors import PlainExecutor, executor_for, take_steps
from permlab.training.prepared import PreparedRun
from permlab.training.run import Run
from permlab.training.settings import ModelLike, Settings, TaskLike

EVALUATIONS = 50
SNAPSHOTS, SNAPSHOT_BYTES = 12, 2**24


def train(
    task: TaskLike,
    model: ModelLike,
    *,
    seed: int = 0,
    penalty: Birkhoff | None = None,
    device: Device = "auto",
    progress: Callable[[Run], object] | None = None,
    **options: object,
) -> Run:
    """Train a model on a task. docs/training.md lists the tasks, the models, and the options of each.

    Args:
        task: The name of a task, or your own data. That is a file's path, the result of `read_data`, or a tuple
            `(inputs, targets)` with one target for each example; see docs/data.md.
        model: The name of a model, your own `nn.Module`, or a function that builds one from no arguments. A copy of
            your module is trained, and becomes `run.module`; see docs/own-module.md.
        seed: Fixes the data or its split, the batches and, unless you pass a finished module, the initial weights.
        penalty: A `Birkhoff` penalty to add to the loss. Try `pi_sgd=True` first; docs/birkhoff.md compares them.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        progress: A function that is called with the unfinished `Run` whenever its curves gain a point.
        **options: Values that replace the tuned defaults, such as `steps`, `learning_rate` or `width`.

    Returns:
        A `Run`, with the trained model, its learning curves and its final results.

    >>> from torch import nn
    >>> x = torch.randn(50, 4)
    >>> train((x, x.amax(1)), nn.Linear(4, 1), steps=3).predict(x).shape
    torch.Size([50])
    """
    return Trainer(Settings.of(task, model, seed=seed, penalty=penalty, **options), device).complete(progress)


class Trainer(PreparedRun):
    """Training one step at a time, so that a caller can pause between any two.

    Args:
        settings: The task, the model, the seed, the penalty and the options.
        device: The device to train on.
        points: About how many points the curves get; 50 by default. Taking them never changes the training.
    """

    def __init__(self, settings: Settings, device: Device = "auto", points: int | None = None) -> None:
        super().__init__(settings, device)
        self.total = self.options.steps
        self._steps_between_points = math.ceil(self.total / (points or EVALUATIONS))
        # Snapshots are more frequent at the start, where a model changes fastest. A large model gets fewer.
        count = min(SNAPSHOTS, SNAPSHOT_BYTES // len(self.run.weights()))
        self._snapshot_steps = [self.total * (index / count) ** 2 for index in range(count)]

    @property
    def done(self) -> bool:
        return self.run.steps >= self.total

    @property
    def record_is_due(self) -> bool:
        return self.run.steps == 1 or self.done or self.run.steps % self._steps_between_points == 0

    @property
    def steps_to_next_record(self) -> int:
        steps, between = self.run.steps, self._steps_between_points
        return min(between - steps % between, self.total - steps) if steps else 1

    @cached_property
    def may_draw(self) -> bool:
        """Whether the model may draw from the global generators, as dropout does. The check of fast steps sees that."""
        return self.settings.module is not None or not agrees_with_plain_steps([self])

    @cached_property
    def executor(self) -> PlainExecutor:
        """What takes the steps of this run, unless it is part of a stack."""
        return executor_for([self])

    def step(self, count: int = 1) -> None:
        """Take one optimiser step, or `count` of them."""
        take_steps([self.executor], count)

    @contextmanager
    def _timed_and_seeded(self) -> Iterator[None]:
        """Add an evaluation's time to the run's. If the model may draw, the global generators start from its seed."""
        started = time.perf_counter()
        with borrowed_generators(self.settings.seed) if self.may_draw else nullcontext():
            yield
        self.run.seconds += time.perf_counter() - started

    def train(self, progress: Callable[[Run], object] | None = None) -> None:
        """Take all the remaining steps, and record the curves."""
        while not self.done:
            self.step(self.steps_to_next_record)
            self.record()
            if progress:
                progress(self.run)

    def complete(self, progress: Callable[[Run], object] | None = None) -> Run:
        """Train to the end, and score the model."""
        self.train(progress)
        return self.finish()

    @property
    def has_new_steps(self) -> bool:
        """Whether a step was taken since the last point of the curves."""
        return bool(self._losses)

    def record(self, figures: dict[str, float] | None = None) -> None:
        """Add a point to the curves, unless no step was taken since the last. A stack passes its `curve_point`."""
        if not self.has_new_steps:
            return
        with self._timed_and_seeded():
            loss = float(torch.stack(self._losses).mean())
            point = {"step": self.run.steps, "loss": loss, **(figures or curve_point(self.run, self.data))}
            if not all(math.isfinite(value) for value in point.values()):
                raise PermlabError(f"training diverged by step {self.run.steps}; lower the learning_rate")
            self.run.history.append(point)
            self._losses.clear()
            if self._snapshot_steps and self._snapshot_steps[0] <= self.run.steps < self.total:
                self.run.snapshots[self.run.steps] = self.run.weights()
                del self._snapshot_steps[0]

    def finish(self) -> Run:
        """Score the model as it stands on the held-out data."""
        self.record()
        with self._timed_and_seeded():
            self.run.metrics = final_metrics(self.run, self.data)
        return self.run
