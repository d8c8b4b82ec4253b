"""Training batches that are gathered on the device, in a fixed shape and with no work on the host."""

import math
from collections.abc import Sequence
from functools import cache
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from permlab.datasets.examples import Inputs, joined, sizes_of
from permlab.datasets.smiles import Molecules
from permlab.symmetry import Batch
from permlab.symmetry.orders import orders_by_key
from permlab.training.prepared import PreparedRun

STEPS_AHEAD = 128
"""The random numbers of up to so many steps are sent to the device at once."""
_MAX_NUMBERS = 2**28
"""Larger data stays on the host, and is sent one batch at a time."""
_SIZE_STEP = 16
"""Molecules are padded to a multiple of this, so that few different shapes occur."""


def fits_on_device(inputs: Inputs) -> bool:
    if isinstance(inputs, Batch):
        return sum(values.numel() for values in inputs.values) <= _MAX_NUMBERS
    return isinstance(inputs, Molecules)


class DeviceBatches:
    """The batches of one run, or of the runs of a stack.

    `draw` takes the random numbers of some steps from each run's own generator on the CPU, in the sequence in which
    a single step does. A seed therefore gives the same batches on every device. `gather` builds a batch from them.
    """

    def __init__(self, trainers: Sequence[PreparedRun]) -> None:
        self.models = [trainer.run.model for trainer in trainers]
        self.sources = [(trainer.batches, trainer.generator, sizes_of(trainer.data.inputs)) for trainer in trainers]
        self.options, device = trainers[0].options, trainers[0].run.device
        self.inputs = [_shared_copy(trainer.data.inputs, device) for trainer in trainers]
        self.targets = [trainer.data.targets.to(device) for trainer in trainers]
        self.largest = max(int(sizes.max()) for _, _, sizes in self.sources)
        self.sizes_vary = any(int(sizes.min()) < self.largest for _, _, sizes in self.sources)

        shape = STEPS_AHEAD, len(trainers), min(self.options.batch_size, len(trainers[0].data.train))
        self.rows = torch.zeros(shape, dtype=torch.long, device=device)
        self.keys = torch.zeros(*shape, self.largest if self.options.pi_sgd else 0, device=device)
        """For π-SGD: a random number for each element, by which its example is reordered."""

    def draw(self, count: int) -> list[int]:
        """Prepare the next `count` steps. Returns the number of elements to which each step's examples are padded."""
        options, sizes_by_run = self.options, []
        rows, keys = (
            torch.zeros(count, *each.shape[1:], dtype=each.dtype, pin_memory=each.is_cuda)
            for each in (self.rows, self.keys)
        )
        for run, (batches, generator, sizes) in enumerate(self.sources):
            drawn = []
            for step in range(count):
                drawn.append(next(batches))
                if options.pi_sgd:
                    n = int(sizes[drawn[-1]].max()) if self.sizes_vary else self.largest
                    keys[step, run, :, :n] = torch.rand(len(drawn[-1]), n, generator=generator)
            rows[:, run] = torch.stack(drawn)
            sizes_by_run.append(sizes[rows[:, run]])
        for there, here in zip((self.rows, self.keys), (rows, keys), strict=True):
            there[:count].copy_(here, non_blocking=True)
        if not isinstance(self.inputs[0], Molecules):
            return [self.largest] * count
        needed = torch.cat(sizes_by_run, 1).amax(1).tolist()
        return [min(self.largest, _SIZE_STEP * math.ceil(n / _SIZE_STEP)) for n in needed]

    def gather(self, step: Tensor, n: int) -> tuple[Batch, Tensor]:
        """The standardised examples of a drawn step, one run's after another's, and targets of shape `(runs, batch)`.

        `step` is on the device, with shape `(1,)`.
        """
        rows, parts = self.rows[step][0], []
        for run, (inputs, model) in enumerate(zip(self.inputs, self.models, strict=True)):
            part = inputs.as_graphs(rows[run], n) if isinstance(inputs, Molecules) else inputs[rows[run]].padded(n)
            parts.append(model.standardize(part))
        batch = joined(parts)
        if self.options.pi_sgd:
            batch = batch.permute(orders_by_key(self.keys[step].flatten(0, 2)[:, :n], batch.real))
        return batch, torch.stack([targets[own_rows] for targets, own_rows in zip(self.targets, rows, strict=True)])


@cache
def _on_device() -> WeakValueDictionary[tuple[Inputs, torch.device], Batch | Molecules]:
    """Runs on the same data share one copy of it."""
    return WeakValueDictionary()


def _shared_copy(inputs: Inputs, device: torch.device) -> Batch | Molecules:
    assert isinstance(inputs, Batch | Molecules)
    if (copy := _on_device().get((inputs, device))) is None:
        copy = _on_device()[inputs, device] = (inputs.trimmed() if isinstance(inputs, Batch) else inputs).to(device)
    return copy
