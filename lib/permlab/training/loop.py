"""The training loop."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, as_generator, borrowed_generators, choose_device, describe_device
from permlab.birkhoff import Birkhoff
from permlab.models.own import OwnNetwork
from permlab.training.agreement import agrees_with_plain_steps
from permlab.training.evaluation import Curves, final_metrics
from permlab.training.executors import PlainExecutor, executor_for, take_steps, timed
from permlab.training.own_module import few_examples, note_on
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


class Trainer:
    """Training one step at a time, so that a caller can pause between any two.

    Args:
        settings: The task, the model, the seed, the penalty and the options.
        device: The device to train on.
        points: About how many points the curves get; 50 by default. Taking them never changes the training.
    """

    def __init__(self, settings: Settings, device: Device = "auto", points: int | None = None) -> None:
        chosen = choose_device(device)
        self.settings, self.task, self.options = settings, settings.definition, settings.training
        self.generator = as_generator(settings.seed)
        model, self.data = settings.build_model(), settings.load_data()
        self.penalty, note = settings.penalty, self.data.note
        if settings.module and isinstance(model.network, OwnNetwork):
            self.penalty = self.penalty and model.network.with_own_names(self.penalty)
            model.network.example = few_examples(self.task, self.data)
            note = f"{note} {note_on(settings.module, model.network, self.task, settings.seed)}".strip()
        self.penalty = self.penalty and self.penalty.for_model(model.network)
        if not model.is_own or self.data.true_log_odds is not None:
            units = self.task.units(self.data, settings.architecture.needs_constant_feature)
            model.set_units(units if self.options.standardize_target else units.with_raw_target())
        target = model.place(chosen)
        hardware = describe_device(target) + (f", {torch.get_num_threads()} thread(s)" if target.type == "cpu" else "")
        self.run = Run(settings, model.eval(), hardware, note=note)
        self.batches = self.task.batches(self.data, self.options.batch_size, self.generator)
        self.losses: list[Tensor] = []
        """Those of the steps since the last point of the curves."""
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

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.run, self.data)

    def step(self, count: int = 1) -> None:
        """Take one optimiser step, or `count` of them."""
        take_steps([self.executor], count)

    def _seeded(self) -> AbstractContextManager[object]:
        """If the model may draw, the global generators start from the run's seed in each evaluation."""
        return borrowed_generators(self.settings.seed) if self.may_draw else nullcontext()

    def complete(self, progress: Callable[[Run], object] | None = None) -> Run:
        """Take all the remaining steps, record the curves, and score the model."""
        while not self.done:
            self.step(self.steps_to_next_record)
            self.record()
            if progress:
                progress(self.run)
        return self.finish()

    def record(self) -> None:
        """Add a point to the curves, unless no step was taken since the last."""
        if not self.losses:
            return
        with timed([self]), self._seeded():
            loss = float(torch.stack(self.losses).mean())
            point = {"step": self.run.steps, "loss": loss, **self.curves.point()}
            if not all(math.isfinite(value) for value in point.values()):
                raise PermlabError(f"training diverged by step {self.run.steps}; lower the learning_rate")
            self.run.history.append(point)
            self.losses.clear()
            if self._snapshot_steps and self._snapshot_steps[0] <= self.run.steps < self.total:
                self.run.snapshots[self.run.steps] = self.run.weights()
                del self._snapshot_steps[0]

    def finish(self) -> Run:
        """Score the model as it stands on the held-out data."""
        self.record()
        with timed([self]), self._seeded():
            self.run.metrics = final_metrics(self.run, self.data)
        return self.run
