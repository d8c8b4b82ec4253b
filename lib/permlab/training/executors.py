"""The two ways to take optimiser steps: from Python, or as CUDA graphs. Both compute the same `Loss`."""

import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from permlab._core import MAX_SEED, borrowed_generators
from permlab._core.layers import TrainingMode
from permlab._core.randomness import seed_generators
from permlab.training.batches import Batches, Draws
from permlab.training.cuda_graphs import GraphedCalls, uses_cuda_graphs
from permlab.training.loss import Loss
from permlab.training.optimizer import Optimizer, one_cycle
from permlab.training.stack import needs_host

if TYPE_CHECKING:
    from permlab.training.loop import Trainer


class PlainExecutor:
    """Takes the steps of one run, or of a stack of runs."""

    def __init__(self, trainers: Sequence["Trainer"], for_graphs: bool = False) -> None:
        self.trainers, self.first, self.device = trainers, trainers[0], trainers[0].run.device
        self.batches = Batches(trainers, for_graphs)
        self.loss, self.mode = Loss(trainers, self.batches), TrainingMode(self.first.run.model.network)
        self.may_draw = len(trainers) == 1 and self.first.may_draw  # A stack has been checked.
        self.trained = self.first.run.model if len(trainers) == 1 else self.loss.network
        self.optimizer = Optimizer(self.trained.parameters(), self.first.options, for_graphs)

    def step(self) -> None:
        """Take the next step of every run, within `take_steps`."""
        first, steps = self.first, self.first.run.steps
        rows = [next(trainer.batches) for trainer in self.trainers]
        if first.settings.module:  # The run's seed also fixes what a model draws from the global generators.
            seed_generators(int(torch.randint(MAX_SEED, (), generator=first.generator)))
        elif self.may_draw:
            seed_generators(hash((first.settings.seed, steps)) % 2**32)
        progress = steps / first.options.steps
        losses = self._step(rows, progress, first.options.learning_rate * one_cycle(progress))
        for trainer, loss in zip(self.trainers, losses.unbind(), strict=True):
            trainer.losses.append(loss)
            trainer.run.steps += 1

    def _step(self, rows: list[Tensor], progress: float, rate: float) -> Tensor:
        parts = self.first.task.parts(self.first.data, rows[0])  # There is one, unless the sizes differ very much.
        draws = (self.batches.draw([part, *rows[1:]], progress) for part in parts)
        sent = draws if self.device.type == "cpu" else (each.to(self.device) for each in draws)
        return self._update(sent, sum(map(torch.numel, rows)), rate)

    def _update(self, parts: Iterable[Draws], examples: int, rate: float | Tensor) -> Tensor:
        """Change the weights by the gradient on so many examples, and return each run's loss."""
        self.mode.begin_step()
        for weights in self.optimizer.weights:
            weights.grad = None
        shares = []
        for draws in parts:
            share, (losses, totals) = draws.tensors["rows"].numel() / examples, self.loss(draws)
            totals.backward(torch.full_like(totals, share))
            shares.append(losses if share == 1 else share * losses)
        self.optimizer.update(rate)
        return shares[0] if len(shares) == 1 else torch.stack(shares).sum(0)


class CudaExecutor(PlainExecutor):
    """The host only draws, and then starts the whole step as one CUDA graph, without waiting for it."""

    def __init__(self, trainers: Sequence["Trainer"]) -> None:
        super().__init__(trainers, for_graphs=True)
        self.rate = torch.zeros((), device=self.device)
        self.calls = GraphedCalls(self.trained, [*chain(*self.optimizer.states)], self.device)
        self.inputs: dict[Hashable, Draws] = {}
        """For each form of step, the tensors that its graph reads."""

    def _step(self, rows: list[Tensor], progress: float, rate: float) -> Tensor:
        draws = self.batches.draw(rows, progress)
        form = draws.n, draws.searches, *draws.tensors
        with torch.cuda.stream(self.calls.stream):
            if form not in self.inputs:
                self.inputs[form] = draws.to(self.device)
            for there, here in zip(self.inputs[form].all_tensors, draws.all_tensors, strict=True):
                there.copy_(here, non_blocking=True)
            step = partial(self._update, [self.inputs[form]], sum(map(torch.numel, rows)), self.rate.fill_(rate))
            return self.calls.call(step, form)


def executor_for(trainers: Sequence["Trainer"]) -> PlainExecutor:
    """The fastest executor that the runs of a stack can use. docs/training.md lists the runs that get no graph."""
    first = trainers[0]
    can_repeat = uses_cuda_graphs(first.run.device) and not needs_host(first.settings) and not first.may_draw
    return CudaExecutor(trainers) if can_repeat else PlainExecutor(trainers)


def take_steps(executors: Sequence[PlainExecutor], count: int) -> None:
    """Take `count` steps of each, in turn, so that their graphs overlap on a GPU."""
    trainers = [trainer for each in executors for trainer in each.trainers]
    with timed(trainers), ExitStack() as afterward, torch.enable_grad():
        for each in executors:
            afterward.callback(each.mode.end)
            if each.may_draw:
                afterward.enter_context(borrowed_generators())
            if isinstance(each, CudaExecutor):  # It has a stream of its own.
                torch.cuda.synchronize(each.device)
                afterward.callback(torch.cuda.synchronize, each.device)
        for _ in range(count):
            for each in executors:
                each.step()


@contextmanager
def timed(trainers: Sequence["Trainer"]) -> Iterator[None]:
    """Add an equal share of the block's time to each run."""
    started = time.perf_counter()
    yield
    seconds = (time.perf_counter() - started) / len(trainers)
    for trainer in trainers:
        trainer.run.seconds += seconds
