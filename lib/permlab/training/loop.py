"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property

import torch
from torch import Tensor

from permlab._core import MAX_SEED, Device, PermlabError, borrowed_generators
from permlab.birkhoff import Birkhoff, noisy_latent
from permlab.datasets.augmentation import as_copies, jittered, rotated
from permlab.datasets.examples import shuffled, take
from permlab.models.own import OwnNetwork
from permlab.symmetry import Batch
from permlab.training.agreement import agrees_with_plain_steps
from permlab.training.device_step import DeviceStep, can_step_on_device, step_side_by_side
from permlab.training.evaluation import curve_point, final_metrics
from permlab.training.optimizer import adamw, adamw_for_any_weights, one_cycle
from permlab.training.points import with_tangent_prop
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
        penalty: A `Birkhoff` penalty to add to the loss. For your own module, start with `Birkhoff.shuffling()`.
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
        self.total, model = self.options.steps, self.run.model
        make_optimizer = adamw_for_any_weights if model.is_own else adamw
        self.optimizer = make_optimizer(model.parameters(), self.options, self.run.device)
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
    def device_step(self) -> DeviceStep | None:
        """What takes the steps of this run, if they can stay on a CUDA GPU."""
        return DeviceStep([self]) if can_step_on_device(self) else None

    def step(self, count: int = 1) -> None:
        """Take one optimiser step, or `count` of them."""
        if self.device_step:
            step_side_by_side([self.device_step], count)
        else:
            for _ in range(count):
                self._step_from_host()

    def _step_from_host(self) -> None:
        progress, rows = self.run.steps / self.total, next(self.batches)
        with self._timed_and_seeded(self._seed_of_step()), torch.enable_grad():
            self.run.model.network.train()
            self.optimizer.param_groups[0]["lr"] = self.options.learning_rate * one_cycle(progress)
            self.optimizer.zero_grad()
            losses = []
            for part in self.task.parts(self.data, rows):  # There is one part, unless the sizes differ very much.
                loss, extra_terms = self._loss(part, progress)
                share = len(part) / len(rows)
                (share * (loss + extra_terms)).backward()
                losses.append(share * loss.detach())
            self.optimizer.step()
            self.run.model.network.eval()
        self.count_steps(1, torch.stack(losses).sum())

    def _loss(self, rows: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """The loss on some training examples, and what the penalties add to it."""
        options, penalty, model = self.options, self.penalty, self.run.model
        batch = model.standardize(take(self.data.inputs, rows).to(self.run.device))
        targets = self.data.targets[rows].to(self.run.device)
        if options.copies:
            copies = torch.randint(options.copies + 1, rows.shape, generator=self.generator)
            batch = as_copies(batch, rows, copies, self.settings.seed)
        if isinstance(model.network, OwnNetwork):  # A penalty on a layer must know where the elements stand.
            batch = model.network.convention.padded(batch)
        if options.pi_sgd:  # π-SGD shows each example in a new random order.
            batch = shuffled(batch, self.generator)
        if options.rotations:  # The same idea shows it in a new random pose.
            batch = rotated(batch, self.task.coordinates, self.generator)
        if options.jitter:
            batch = jittered(batch, options.jitter, self.generator)

        def forward(batch: Batch) -> tuple[Tensor, Tensor]:
            if not penalty:
                return batch.feed(model.network), torch.zeros(())
            # The Birkhoff penalty compares the outputs with those on permuted examples.
            return penalty.with_outputs(
                model.network, batch, output="invariant", progress=progress, seed=self.generator
            )

        with noisy_latent(model.network, "latent", options.latent_noise, seed=self.generator) as latent:
            if weight := options.tangent_prop:
                outputs, extra_terms = with_tangent_prop(forward, model.network, batch, self.task.coordinates, weight)
            else:
                outputs, extra_terms = forward(batch)
        if options.latent_norm:
            extra_terms = extra_terms + options.latent_norm * latent.norm
        return self.task.objective.loss(outputs - model.correction, targets, model.units), extra_terms

    @cached_property
    def _may_draw(self) -> bool:
        """Whether the model may draw from the global generators, as dropout does. The check of fast steps sees that."""
        return self.settings.module is not None or not agrees_with_plain_steps([self])

    def _seed_of_step(self) -> int:
        """The run's seed also fixes what the model draws from the global generators in this step."""
        if self.settings.module is not None:
            return int(torch.randint(MAX_SEED, (), generator=self.generator))
        return hash((self.settings.seed, self.run.steps)) % 2**32

    @contextmanager
    def _timed_and_seeded(self, seed: int) -> Iterator[None]:
        """Add the block's time to the run's. If the model may draw, the global generators start from `seed`.

        An evaluation passes the run's own seed, so that it takes nothing from the generator of the training.
        """
        started = time.perf_counter()
        with borrowed_generators(seed) if self._may_draw else nullcontext():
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
        with self._timed_and_seeded(self.settings.seed):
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
        with self._timed_and_seeded(self.settings.seed):
            self.run.metrics = final_metrics(self.run, self.data)
        return self.run
