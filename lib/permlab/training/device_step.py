"""Optimiser steps that run on a CUDA GPU from start to end, several runs side by side."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from permlab.training.agreement import agrees_with_plain_steps
from permlab.training.cuda_graphs import GraphedCalls
from permlab.training.device_batches import STEPS_AHEAD, DeviceBatches, fits_on_device
from permlab.training.optimizer import adamw, one_cycle
from permlab.training.prepared import PreparedRun
from permlab.training.stack import NetworkStack, stacked_units


def uses_cuda_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


def can_step_on_device(trainer: PreparedRun) -> bool:
    """Whether a run can use `DeviceStep`. docs/training.md lists those that cannot."""
    settings, options = trainer.settings, trainer.options
    has_extra_terms = settings.penalty or options.jitter or options.latent_noise or options.latent_norm
    is_special = settings.module or options.copies or trainer.task.vocabularies or trainer.task.typical_size
    turns = options.rotations or options.tangent_prop
    return (
        uses_cuda_graphs(trainer.run.device)
        and not (has_extra_terms or is_special or turns)
        and fits_on_device(trainer.data.inputs)
        and agrees_with_plain_steps([trainer])
    )


class DeviceStep:
    """`Trainer.step` for one run or for a stack of runs, with its data, its schedule and its losses on the device.

    On a CUDA GPU each step is then one CUDA graph. On other devices it gives the same results and saves no time.
    """

    def __init__(self, trainers: Sequence[PreparedRun]) -> None:
        self.trainers, first = trainers, trainers[0]
        self.options, self.objective, device = first.options, first.task.objective, first.run.device
        networks = [trainer.run.model.network for trainer in trainers]
        self.network = NetworkStack(networks) if len(networks) > 1 else networks[0]
        self.batches, self.units = DeviceBatches(trainers), stacked_units([trainer.run.model for trainer in trainers])
        self.rates, self.rate = torch.zeros(STEPS_AHEAD, device=device), torch.zeros((), device=device)
        self.position = torch.zeros(1, dtype=torch.long, device=device)
        """Which of the prepared steps comes next."""
        self.loss_sums = torch.zeros(len(trainers), device=device)
        self.optimizer = adamw(self.network.parameters(), self.options, device, self.rate)
        self.calls = GraphedCalls(device) if device.type == "cuda" else None

    def on_own_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self.calls.stream) if self.calls else nullcontext()

    def prepare(self, first_step: int, count: int) -> list[int]:
        """Send what the next `count` steps need. Returns the size to pass to `launch` for each."""
        fractions = (step / self.options.steps for step in range(first_step, first_step + count))
        rates = [self.options.learning_rate * one_cycle(fraction) for fraction in fractions]
        with self.on_own_stream():
            self.rates[:count].copy_(torch.tensor(rates, pin_memory=self.rates.is_cuda), non_blocking=True)
            self.position.zero_()
            return self.batches.draw(count)

    def launch(self, size: int) -> None:
        """Start the next step, without waiting for it."""
        with self.on_own_stream():
            if self.calls:
                self.calls.call(self._step, size, self._state)
            else:
                self._step(size)

    def _state(self) -> list[Tensor]:
        """Every tensor that a step changes, and that a later step reads."""
        of_optimizer = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
        return [*self.network.parameters(), *self.network.buffers(), *of_optimizer, self.loss_sums, self.position]

    @torch.enable_grad()
    def _step(self, size: int) -> Tensor:
        """Take the next step, and return each run's loss."""
        batch, targets = self.batches.gather(self.position, size)
        first_network = self.trainers[0].run.model.network.train()
        outputs = batch.feed(self.network).unflatten(0, (len(self.trainers), -1))
        first_network.eval()
        losses = torch.vmap(self.objective.loss)(outputs, targets, self.units)
        losses.sum().backward()
        self.rate.copy_(self.rates[self.position][0])
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.loss_sums += losses.detach()
        self.position += 1
        return losses.detach()


def step_side_by_side(steps: Sequence[DeviceStep], count: int) -> None:
    """Take `count` steps of each. Their kernels overlap on the GPU, and the host waits only at the end."""
    started, taken, device = time.perf_counter(), steps[0].trainers[0].run.steps, steps[0].rate.device
    for each in steps:
        each.loss_sums.zero_()
    _wait_for(device)
    for first_step in range(taken, taken + count, STEPS_AHEAD):
        sizes = [each.prepare(first_step, min(STEPS_AHEAD, taken + count - first_step)) for each in steps]
        for sizes_of_one_step in zip(*sizes, strict=True):
            for each, size in zip(steps, sizes_of_one_step, strict=True):
                each.launch(size)
    _wait_for(device)
    seconds = (time.perf_counter() - started) / sum(len(each.trainers) for each in steps)
    for each in steps:
        for trainer, loss in zip(each.trainers, each.loss_sums / count, strict=True):
            trainer.count_steps(count, loss, seconds)


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
