"""The learning curves of a stack of runs, from one batched computation."""

import time
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from permlab._core import as_generator
from permlab.datasets.augmentation import rotated
from permlab.datasets.examples import in_chunks, joined, shuffled
from permlab.symmetry.batches import Sets
from permlab.training.evaluation import (
    CURVE_EXAMPLES,
    VARIANCE_EXAMPLES,
    VARIANCE_ORDERS,
    encoding_figures,
    variance_figures,
)
from permlab.training.loop import Trainer
from permlab.training.stack import NetworkStack


class StackedCurves:
    """`curve_point` for all runs of a stack. Every point uses the same examples and orders, so they are made once."""

    def __init__(self, trainers: Sequence[Trainer], stack: NetworkStack) -> None:
        self.trainers, self.stack = trainers, stack

    @cached_property
    def _examples(self) -> "list[_CurveExamples]":
        return [_CurveExamples(trainer) for trainer in self.trainers]

    @cached_property
    def _chunks(self) -> list[Sets]:
        """The examples in batches with an equal part for every run. At the size of a step's, they reuse its memory."""
        every_run = [examples.sets for examples in self._examples]
        count = self.trainers[0].options.batch_size
        starts = range(0, len(every_run[0]), count)
        return [joined([sets[start : start + count] for sets in every_run]) for start in starts]

    @torch.no_grad()
    def points(self) -> dict[Trainer, dict[str, float]]:
        """The figures of each run, as it stands. Each run is charged an equal share of the time."""
        started = time.perf_counter()
        results = [self.stack.with_latent(chunk.x, chunk.mask) for chunk in self._chunks]
        outputs, latents = (torch.cat(parts, 1) for parts in zip(*results, strict=True))
        points = [examples.point(outputs[run], latents[run]) for run, examples in enumerate(self._examples)]
        seconds = (time.perf_counter() - started) / len(points)
        for trainer in self.trainers:
            trainer.run.seconds += seconds
        return dict(zip(self.trainers, points, strict=True))


class _CurveExamples:
    """All that `curve_point` shows to the model of one run: for the metrics, and in the orders for the variances."""

    def __init__(self, trainer: Trainer) -> None:
        self.run, data = trainer.run, trainer.data
        rows, seed = data.validation[:CURVE_EXAMPLES], trainer.settings.seed
        given = list(in_chunks(data.inputs, rows))
        generator = as_generator(seed)
        scored = {"validation": [batch for _, batch in given]}
        scored["validation_permuted"] = [shuffled(batch, generator) for _, batch in given]
        if coordinates := trainer.task.coordinates:
            generator = as_generator(seed)
            scored["validation_rotated"] = [rotated(batch, coordinates, generator) for _, batch in given]
        self.names = list(scored)
        self.targets = torch.cat([data.targets[rows[places]] for places, _ in given])
        # Every chunk starts from the seed, as it does in `variances`.
        chunks = [(batch, as_generator(seed)) for _, batch in in_chunks(data.inputs, rows[:VARIANCE_EXAMPLES])]
        varied = [shuffled(batch, generator) for _ in range(VARIANCE_ORDERS) for batch, generator in chunks]
        batches = [batch for part in (*scored.values(), varied) for batch in part]
        self.sets = self.run.model.standardize(joined(batches).to(self.run.device))

    def point(self, outputs: Tensor, latent: Tensor) -> dict[str, float]:
        """The figures, from the network's outputs and latent layer on `sets`."""
        run, count = self.run, len(self.targets)
        end = count * len(self.names)
        scored, varied = run.model.as_scores(outputs).cpu().tensor_split([end])
        decisions = zip(self.names, map(run.task.objective.decide, scored.split(count)), strict=True)
        by_order = (VARIANCE_ORDERS, len(varied) // VARIANCE_ORDERS, -1)
        return {
            **{name: float(run.task.metric.score(decided, self.targets)) for name, decided in decisions},
            **variance_figures(run, varied.reshape(by_order), latent[end:].reshape(by_order).cpu()),
            **encoding_figures(run),
        }
