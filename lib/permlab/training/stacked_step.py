"""One optimiser step for a stack of runs."""

import time
from collections.abc import Sequence
from dataclasses import replace

import torch

from permlab._core.layers import layer_output
from permlab.training.loop import Trainer
from permlab.training.optimizer import adamw, one_cycle
from permlab.training.stack import NetworkStack, stacked_units
from permlab.training.stacked_batches import StackedBatches


class StackedStep:
    """`Trainer.step` for several runs at once. The runs' weights, losses and gradients stay independent."""

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self.trainers, first = trainers, trainers[0]
        self.options, self.objective, self.device = first.options, first.task.objective, first.run.device
        self.stack = NetworkStack([trainer.run.model.network for trainer in trainers])
        self.batches = StackedBatches(trainers)
        self.units = stacked_units([trainer.run.model for trainer in trainers])
        self.optimizer = adamw(self.stack, self.options, self.device)
        self.penalties = [trainer.settings.penalty for trainer in trainers if trainer.settings.penalty]
        self.penalty = first.settings.penalty
        if self.penalty and self.penalty.style != "projected-gradient":
            on_encoding = self.stack.encoding_name and self.penalty.on != "input"
            self.penalty = replace(self.penalty, on="encoding" if on_encoding else "input")

    @torch.enable_grad()
    def step(self) -> None:
        started, count, options = time.perf_counter(), len(self.trainers), self.options
        progress = self.trainers[0].run.steps / options.steps
        strengths = [penalty.strength_at(progress) for penalty in self.penalties]
        batch, terms = self.batches.next(strengths), list[torch.Tensor]()

        def forward() -> torch.Tensor:
            if self.penalty is None:
                return batch.sets.feed(self.stack)
            outputs, terms[:] = self.penalty.terms(self.penalty.site(self.stack, batch.sets), batch.soft_permutations)
            return outputs

        self.stack.networks[0].train()
        outputs, latent = layer_output(self.stack, "latent", forward)
        self.stack.networks[0].eval()
        by_run = outputs.unflatten(0, (count, -1)), batch.targets.unflatten(0, (count, -1))
        losses = totals = torch.vmap(self.objective.loss)(*by_run, self.units)
        for term in terms:
            totals = totals + torch.tensor(strengths).to(term, non_blocking=term.is_cuda) * term.view(count, -1).mean(1)
        if options.latent_norm:
            totals = totals + options.latent_norm * latent.flatten(1).norm(dim=1).view(count, -1).mean(1)

        self.optimizer.param_groups[0]["lr"] = options.learning_rate * one_cycle(progress)
        self.optimizer.zero_grad()
        totals.sum().backward()
        self.optimizer.step()
        seconds = (time.perf_counter() - started) / count
        for trainer, loss in zip(self.trainers, losses.detach(), strict=True):
            trainer.count_steps(1, loss, seconds)

    def release(self) -> None:
        """End the training, and give each run its own copy of its weights."""
        self.stack.release()
