"""One optimiser step for a stack of runs."""

import time
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from permlab._core.layers import layer_output
from permlab.training.loop import Trainer
from permlab.training.optimizer import adamw, one_cycle
from permlab.training.stack import NetworkStack, stacked_units
from permlab.training.stacked_batches import StackedBatch, StackedBatches


class StackedStep:
    """`Trainer.step` for several runs at once. The runs' weights, losses and gradients stay independent."""

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self.trainers, first = trainers, trainers[0]
        self.options, self.objective = first.options, first.task.objective
        self.penalty, networks = first.settings.penalty, [trainer.run.model.network for trainer in trainers]
        self.network = NetworkStack(networks, self.penalty is not None)
        self.batches = StackedBatches(trainers)
        self.units = stacked_units([trainer.run.model for trainer in trainers])
        self.optimizer = adamw(self.network.parameters(), self.options, first.run.device)
        self.penalties = [trainer.settings.penalty for trainer in trainers if trainer.settings.penalty]
        if self.penalty and self.penalty.style != "projected-gradient":
            on_encoding = self.network.encoding_name and self.penalty.on != "input"
            self.penalty = replace(self.penalty, on="encoding" if on_encoding else "input")

    def step(self, count: int) -> None:
        """Take `count` steps of every run."""
        self.network.networks[0].train()
        for _ in range(count):
            self._step()
        self.network.networks[0].eval()

    def _step(self) -> None:
        started, progress = time.perf_counter(), self.trainers[0].run.steps / self.options.steps
        strengths = [penalty.strength_at(progress) for penalty in self.penalties]
        self.optimizer.zero_grad()
        losses = self._backward(self.batches.next(strengths))
        self.optimizer.param_groups[0]["lr"] = self.options.learning_rate * one_cycle(progress)
        self.optimizer.step()
        seconds = (time.perf_counter() - started) / len(self.trainers)
        for trainer, loss in zip(self.trainers, losses.unbind(), strict=True):
            trainer.count_steps(1, loss, seconds)

    @torch.enable_grad()
    def _backward(self, batch: StackedBatch) -> Tensor:
        """Compute the gradient of all losses and penalties, and return each run's loss."""
        sets, count, terms = batch.sets, len(self.trainers), list[Tensor]()

        def forward() -> Tensor:
            if self.penalty is None:
                return sets.feed(self.network)
            site = self.penalty.site(self.network, sets)
            site.moves_weights = site.on == "encoding"  # That layer only shows a parameter of each network.
            outputs, terms[:] = self.penalty.terms(site, batch.soft_permutations)
            return outputs

        outputs, latent = layer_output(self.network, "latent", forward)
        by_run = outputs.unflatten(0, (count, -1)), batch.targets.unflatten(0, (count, -1))
        losses = totals = torch.vmap(self.objective.loss)(*by_run, self.units)
        for term in terms:
            totals = totals + batch.strengths * term.view(count, -1).mean(1)
        if self.options.latent_norm:
            totals = totals + self.options.latent_norm * latent.flatten(1).norm(dim=1).view(count, -1).mean(1)
        totals.sum().backward()
        return losses.detach()
