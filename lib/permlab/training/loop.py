"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, l1_loss

from permlab._core.devices import Device, choose_device, describe_device
from permlab._core.errors import PermlabError
from permlab._core.tensors import as_generator
from permlab.birkhoff.latent import noisy_latent
from permlab.birkhoff.penalty import Birkhoff
from permlab.datasets.augmentation import as_copies
from permlab.datasets.examples import in_chunks, shuffled, sizes_of, take
from permlab.models.predictor import LabelPredictor
from permlab.training.evaluation import curve_point, final_metrics
from permlab.training.run import Run
from permlab.training.settings import Settings, TaskLike

EVALUATIONS = 50
SNAPSHOTS, SNAPSHOT_BYTES = 12, 2**24
SORTED_TOGETHER = 8


def train(
    task: TaskLike,
    model: str,
    *,
    seed: int = 0,
    penalty: Birkhoff | None = None,
    device: Device = "auto",
    progress: Callable[[Run], object] | None = None,
    **options: Any,
) -> Run:
    """Train a model on a task. docs/training.md lists both, and the options of each.

    Args:
        task: A task's name. Or your own data, as a file's path or the result of `read_data`; see docs/data.md.
        seed: Fixes the data or its split, the initial weights and the batches.
        progress: Called with the run so far, each time its curves gain a point.
        options: Overrides of the tuned defaults, such as `steps`, `learning_rate` or `width`.
    """
    return Trainer(Settings.of(task, model, seed=seed, penalty=penalty, **options), device).complete(progress)


def one_cycle(fraction: float) -> float:
    """The learning rate as a share of its peak: up in a line for 15% of training, then down a cosine."""
    return min(0.04 + fraction / 0.15 * 0.96, 0.5 + 0.5 * math.cos(math.pi * max(0, fraction - 0.15) / 0.85))


def task_loss(run: Run, outputs: Tensor, targets: Tensor) -> Tensor:
    """The loss of the network's own outputs. Labels that were not measured take no part."""
    model = run.model
    if run.task.classes:
        return cross_entropy(outputs, targets)
    if not run.task.labels:
        return l1_loss(outputs[:, 0], (targets - model.target_mean) / model.target_scale)
    known, weights = (~targets.isnan()).to(outputs.dtype), (-model.target_mean).exp()
    total = binary_cross_entropy_with_logits(outputs, targets.nan_to_num(), known, reduction="sum", pos_weight=weights)
    return total / known.sum().clamp_min(1)


class Trainer:
    """Training one step at a time, so that a caller can pause between any two."""

    def __init__(self, settings: Settings, device: Device = "auto") -> None:
        target = choose_device(device)
        self.settings, self.total = settings, settings.options["steps"]
        self.generator = as_generator(settings.seed)
        model = settings.build_model()
        self.data = settings.load_data()

        if isinstance(model, LabelPredictor):
            model.fit_units(torch.empty(0), self.data.targets[self.data.train])
        else:
            sample = self.data.train[:5000]
            elements = torch.cat([batch.x[batch.real] for _, batch in in_chunks(self.data.inputs, sample)])
            model.fit_units(elements, self.data.targets[sample])
            if (elements == 1).all() and "ids" not in settings.options:
                model.input_mean.zero_()  # without features or ids, only a sum of ones can count a node's neighbours
        hardware = describe_device(target) + (f", {torch.get_num_threads()} thread(s)" if target.type == "cpu" else "")
        self.run = Run(settings, model.to(target).eval(), hardware, note=self.data.note)
        self.optimizer = torch.optim.AdamW(
            model.parameters(),
            betas=(0.9, settings.options["memory"]),
            weight_decay=settings.options["weight_decay"],
            fused=target.type in ("cpu", "cuda"),
        )
        self._batches = self._draw_batches()
        self._losses: list[Tensor] = []
        # Snapshots crowd toward the start, where a model changes fastest. A large model gets fewer.
        count = min(SNAPSHOTS, SNAPSHOT_BYTES // len(self.run.weights()))
        self._snapshot_steps = [self.total * (index / count) ** 2 for index in range(count)]

    @property
    def done(self) -> bool:
        return self.run.steps >= self.total

    @property
    def record_is_due(self) -> bool:
        return self.run.steps == 1 or self.done or self.run.steps % math.ceil(self.total / EVALUATIONS) == 0

    def complete(self, progress: Callable[[Run], object] | None = None) -> Run:
        """Train to the end."""
        while not self.done:
            self.step()
            if self.record_is_due:
                self.record()
                if progress:
                    progress(self.run)
        return self.finish()

    @torch.enable_grad()
    def step(self) -> None:
        """Take one optimiser step."""
        started, run, options = time.perf_counter(), self.run, self.settings.options
        rows = next(self._batches)
        batch = run.model.standardize(take(self.data.inputs, rows).to(run.device))
        targets = self.data.targets[rows].to(run.device)
        if copies := options.get("copies"):
            batch = as_copies(
                batch, rows, torch.randint(copies + 1, rows.shape, generator=self.generator), self.settings.seed
            )
        if options["pi_sgd"]:
            batch = shuffled(batch, self.generator)
        if options["jitter"]:
            noise = options["jitter"] * torch.randn(batch.x.shape, generator=self.generator)
            batch = batch.with_values(batch.x + noise.to(run.device), *batch.values[1:])

        network, penalty = run.model.network.train(), self.settings.penalty
        with noisy_latent(network, "latent", options["latent_noise"], seed=self.generator) as latent:
            if penalty:
                outputs, extra = penalty.with_outputs(
                    network, batch, progress=run.steps / self.total, seed=self.generator
                )
            else:
                outputs = batch.feed(network)
        loss = task_loss(run, outputs, targets)
        self._losses.append(loss.detach())
        if penalty:
            loss = loss + extra
        if options["latent_norm"]:
            loss = loss + options["latent_norm"] * latent.norm

        self.optimizer.param_groups[0]["lr"] = options["learning_rate"] * one_cycle(run.steps / self.total)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        network.eval()
        run.steps += 1
        run.seconds += time.perf_counter() - started

    def record(self) -> None:
        """Add a point to the curves, unless no step was taken since the last."""
        if not self._losses:
            return
        started, loss = time.perf_counter(), float(torch.stack(self._losses).mean())
        point = {"step": self.run.steps, "loss": loss, **curve_point(self.run, self.data)}
        if not all(math.isfinite(value) for value in point.values()):
            raise PermlabError(f"training diverged by step {self.run.steps}; lower the learning_rate")
        self.run.history.append(point)
        self._losses.clear()
        if self._snapshot_steps and self._snapshot_steps[0] <= self.run.steps < self.total:
            self.run.snapshots[self.run.steps] = self.run.weights()
            del self._snapshot_steps[0]
        self.run.seconds += time.perf_counter() - started

    def finish(self) -> Run:
        """Score the model as it stands on the held-out data."""
        self.record()
        started = time.perf_counter()
        self.run.metrics = final_metrics(self.run, self.data)
        self.run.seconds += time.perf_counter() - started
        return self.run

    def _draw_batches(self) -> Iterator[Tensor]:
        """Shuffled epochs without end, each without its last, incomplete batch.

        Molecules are batched with others of about their size, or most of a dense batch would be padding.
        """
        rows = self.data.train
        size = min(self.settings.options["batch_size"], len(rows))
        while True:
            epoch = rows[torch.randperm(len(rows), generator=self.generator)][: len(rows) // size * size]
            if self.run.task.kind == "molecules":
                sizes = sizes_of(self.data.inputs)
                epoch = torch.cat([lot[sizes[lot].argsort(stable=True)] for lot in epoch.split(SORTED_TOGETHER * size)])
                epoch = epoch.view(-1, size)[torch.randperm(len(epoch) // size, generator=self.generator)]
            yield from epoch.view(-1, size)
