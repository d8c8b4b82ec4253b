"""The training batches of several runs, gathered on the device as one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from permlab.datasets.examples import joined, sizes_of
from permlab.symmetry.batches import Sets
from permlab.symmetry.orders import shuffling_orders
from permlab.training.loop import Trainer


@dataclass(frozen=True)
class StackedBatch:
    """One equal part for each run, in the order of the runs."""

    sets: Sets
    targets: Tensor
    strengths: Tensor
    """The penalty's λ for each run. It is empty without a penalty."""
    soft_permutations: list[Tensor]
    """For each tangent of the penalty, a `(runs · batch, n, n)` tensor."""


class StackedBatches:
    """Holds the standardised data of all runs on the device.

    Random numbers come from each run's own generator on the CPU, in the sequence in which `Trainer.step` draws them.
    A seed therefore gives the same batches in a stack as alone, on every device. They are sent without waiting.
    """

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self.trainers, self.options, self.device = trainers, trainers[0].options, trainers[0].run.device
        data = [cast(Sets, trainer.data.inputs).trimmed() for trainer in trainers]
        self.first_rows = torch.tensor([0, *map(len, data[:-1])]).cumsum(0)
        models = [trainer.run.model for trainer in trainers]
        sets = joined([model.standardize(each.to(self.device)) for model, each in zip(models, data, strict=True)])
        self.x, self.sizes, self.sizes_vary = sets.x, sizes_of(sets), sets.mask is not None
        self.targets = torch.cat([trainer.data.targets for trainer in trainers]).to(self.device)

    def next(self, strengths: Sequence[float]) -> StackedBatch:
        """The next batch of each run. A run whose penalty has the strength 0 draws no soft permutations."""
        rows = torch.stack([next(trainer.batches) for trainer in self.trainers]) + self.first_rows[:, None]
        if self.sizes_vary:
            sizes = self.sizes[rows]
            mask = torch.arange(int(sizes.max())) < sizes[..., None]
            # Alone, a run would cut its batch to its own largest set, and draw only for those positions.
            masks = [each[:, :largest] for each, largest in zip(mask, sizes.amax(1).tolist(), strict=True)]
        else:
            mask = torch.ones(*rows.shape, self.x.shape[1], dtype=torch.bool)
            masks = [mask[0]] * len(mask)
        n, generators = mask.shape[2], [trainer.generator for trainer in self.trainers]

        rows = self._sent(rows.flatten())
        x = self.x.index_select(0, rows)[:, :n]
        if self.options.pi_sgd:
            orders = torch.arange(n).repeat(*mask.shape[:2], 1)
            for order, own_mask, generator in zip(orders, masks, generators, strict=True):
                order[:, : own_mask.shape[1]] = shuffling_orders(own_mask, seed=generator)
            x = x.take_along_dim(self._sent(orders.flatten(0, 1))[..., None], 1)
        if self.options.jitter:
            noise = [
                pad(torch.randn(*own_mask.shape, x.shape[2], generator=generator), (0, 0, 0, n - own_mask.shape[1]))
                for own_mask, generator in zip(masks, generators, strict=True)
            ]
            x = x + self.options.jitter * self._sent(torch.cat(noise))
        sets = Sets(x, self._sent(mask.flatten(0, 1)) if self.sizes_vary else None)
        targets, soft_permutations = self.targets.index_select(0, rows), self._soft_permutations(masks, n, strengths)
        return StackedBatch(sets, targets, self._sent(torch.tensor(strengths, dtype=x.dtype)), soft_permutations)

    def _soft_permutations(self, masks: Sequence[Tensor], n: int, strengths: Sequence[float]) -> list[Tensor]:
        penalty = self.trainers[0].settings.penalty
        if penalty is None or not any(strengths):
            return []
        matrices = torch.eye(n).repeat(penalty.tangents, len(masks), len(masks[0]), 1, 1)
        for index, (trainer, mask, strength) in enumerate(zip(self.trainers, masks, strengths, strict=True)):
            if strength:
                own_n = mask.shape[1]
                matrices[:, index, :, :own_n, :own_n] = torch.stack(penalty.draw(mask, trainer.generator))
        return list(self._sent(matrices.flatten(1, 2)))

    def _sent(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")
