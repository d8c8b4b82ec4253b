"""The loss of a training step, for one run or for a stack of runs."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from permlab._core.kernels import plain_kernels
from permlab._core.private_apis import is_batch_norm
from permlab.birkhoff import noisy_latent
from permlab.birkhoff.drawn import drawn_terms
from permlab.birkhoff.tangents import squared_slopes
from permlab.datasets.augmentation import turned
from permlab.datasets.objectives import Units
from permlab.symmetry import Batch, named_group
from permlab.training.batches import Batches, Draws
from permlab.training.stack import NetworkStack

if TYPE_CHECKING:
    from permlab.training.loop import Trainer


class Loss:
    """The runs' weights, losses and gradients stay independent of each other."""

    def __init__(self, trainers: Sequence["Trainer"], batches: Batches) -> None:
        self.first, self.batches, self.runs = trainers[0], batches, len(trainers)
        models, self.penalty = [trainer.run.model for trainer in trainers], self.first.penalty
        self.network, self.units = models[0].network, models[0].units
        self.correction = models[0].correction if models[0].correction.any() else None
        if self.runs > 1:
            stack = NetworkStack([model.network for model in models], self.penalty is not None)
            self.network, self.units = stack, Units.stacked([model.units for model in models])
            if self.penalty and stack.encoding_name and self.penalty.on != "input":
                self.penalty = replace(self.penalty, on="input" if self.penalty.acts_only_on_input else "encoding")

    def __call__(self, draws: Draws) -> tuple[Tensor, Tensor]:
        """Each run's loss, and the same with its penalties. `draws` is on the device."""
        options, task = self.first.options, self.first.task
        batch, targets = self.batches.build(draws)
        tap = noisy_latent(self.network, "latent", options.latent_noise, seed=self.first.generator)
        with tap if options.latent_noise or options.latent_norm else nullcontext() as latent:
            outputs, extras = (self._with_slopes if options.tangent_prop else self._forward)(draws, batch)
        if latent and options.latent_norm:
            extras.append(options.latent_norm * self._means(latent.norms))
        if self.runs == 1:
            outputs = outputs if self.correction is None else outputs - self.correction
            losses = task.objective.loss(outputs, targets, self.units)
        else:
            by_run = outputs.unflatten(0, (self.runs, -1)), targets.unflatten(0, (self.runs, -1))
            losses = torch.vmap(task.objective.loss)(*by_run, self.units)
        return losses.detach().view(-1), losses + reduce(torch.add, extras) if extras else losses

    def _forward(self, draws: Draws, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and any Birkhoff penalty of each run, which compares them with those on permuted examples."""
        if not self.penalty:
            return batch.feed(self.network), []
        tangents, strengths = list(draws.tensors.get("tangents", ())), draws.tensors.get("strengths", torch.zeros(()))
        outputs, terms = drawn_terms(self.penalty, self.network, batch, tangents, draws.searches)
        return outputs, [strengths.to(terms[0].dtype) * torch.stack(list(map(self._means, terms))).sum(0)]

    def _with_slopes(self, draws: Draws, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """The same with TangentProp as a further term, from the same pass."""
        group, strength = named_group(f"SO{self.first.task.coordinates}"), self.first.options.tangent_prop
        amounts = torch.zeros(len(batch), len(group.generators), dtype=torch.float64, requires_grad=True)
        separate = not self.first.settings.module and not any(map(is_batch_norm, self.network.modules()))
        with plain_kernels(batch.x.device):
            outputs, extras = self._forward(draws, turned(batch, group.along(amounts)))
            return outputs, [*extras, strength * squared_slopes(outputs, amounts, separate) / len(batch)]

    def _means(self, values: Tensor) -> Tensor:
        return values.view(self.runs, -1).mean(1)
