"""The batches of one run, or of the runs of a stack: drawn on the CPU, and then built on the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from permlab.birkhoff.drawn import drawn_tangents, searches_by_step
from permlab.datasets.augmentation import Augmentation, orders_of_copies
from permlab.datasets.examples import joined, sizes_of, take
from permlab.datasets.nodes import Nodes
from permlab.datasets.smiles import Molecules
from permlab.models.own import OwnNetwork
from permlab.models.own.convention import Convention
from permlab.symmetry import Batch

if TYPE_CHECKING:
    from permlab.training.loop import Trainer

_MAX_NUMBERS = 2**26
"""The data of a single run stays on the host if it is larger, and is sent one batch at a time."""


@dataclass(frozen=True)
class Draws:
    """All that changes from one step to the next. Each tensor has an equal part for every run."""

    n: int
    """The number of positions to which the examples are padded."""
    tensors: dict[str, Tensor]
    examples: Any = None
    """The raw examples, unless the data is on the device."""
    searches: bool = False
    """Whether the penalty looks for a jump in the outputs."""

    @property
    def all_tensors(self) -> list[Tensor]:
        return [*self.tensors.values(), *([*self.examples.values, self.examples.real] if self.examples else [])]

    def to(self, device: torch.device) -> "Draws":
        tensors = {name: each.to(device) for name, each in self.tensors.items()}
        return replace(self, tensors=tensors, examples=self.examples and self.examples.to(device))


class Batches:
    """Each run draws from its own generator, so a seed gives the same batches alone, in a stack and on every device.

    With `for_graphs`, the examples are padded to one of a few sizes, since each size needs its own CUDA graph.
    """

    def __init__(self, trainers: Sequence["Trainer"], for_graphs: bool) -> None:
        self.trainers, self.for_graphs, first = trainers, for_graphs, trainers[0]
        self.model, options, inputs, device = first.run.model, first.options, first.data.inputs, first.run.device
        self.convention = self.model.network.convention if isinstance(self.model.network, OwnNetwork) else Convention()
        shuffles = options.pi_sgd and not isinstance(inputs, Nodes)
        self.augmentation = Augmentation(shuffles, first.task.coordinates if options.rotations else 0, options.jitter)
        self.sizes = [sizes_of(each.data.inputs) for each in trainers]
        self.smallest, self.largest = map(int, torch.cat(self.sizes).aminmax())
        self.first_rows = torch.tensor([0, *map(len, self.sizes[:-1])]).cumsum(0)[:, None]
        self.targets = torch.cat([each.data.targets for each in trainers]).to(device)
        self.element = self.model.standardize(take(inputs, first.data.train[:1]).to(device)).x.shape[2:]
        is_double = any(each.dtype == torch.float64 for each in (*self.model.parameters(), *self.model.buffers()))
        self.dtype = torch.float64 if is_double else torch.float32
        self.searches = searches_by_step(first.penalty, self.model.network, options.batch_size)

        self.on_device: Any = inputs.to(device) if for_graphs and isinstance(inputs, Molecules) else None
        fits = isinstance(inputs, Batch) and sum(map(torch.numel, inputs.values)) <= _MAX_NUMBERS
        if len(trainers) > 1 or (fits and (for_graphs or self.model.is_own)):  # A user's module needs no scaled copy.
            data: list[Any] = [(each.run.model, each.data.inputs) for each in trainers]
            self.on_device = joined([model.standardize(examples.trimmed().to(device)) for model, examples in data])

    def draw(self, rows: list[Tensor], progress: float) -> Draws:
        """Draw what a step needs for some rows of each run's data. The device is not used."""
        first, widths = self.trainers[0], [self.largest] * len(rows)
        if self.smallest < self.largest:  # A run draws only for the positions of its largest example, as it does alone.
            widths = [int(sizes.index_select(0, own).max()) for sizes, own in zip(self.sizes, rows, strict=True)]
        examples = take(first.data.inputs, rows[0]) if self.on_device is None else None
        widths = [max(width, self.convention.width) for width in widths]
        n, runs = max(widths), list(zip(self.trainers, self.sizes, rows, widths, strict=True))
        if self.for_graphs:  # Up to 128 elements these are the multiples of 16, and then four sizes for each doubling.
            multiple = max(16, 2 ** n.bit_length() // 8)
            n = min(self.largest, multiple * math.ceil(n / multiple))
            examples = examples and examples.padded(n)
        if isinstance(examples, Nodes):  # Their order is that of the graph's edges, and noise covers the whole graph.
            examples = examples.shuffled(first.generator) if first.options.pi_sgd else examples
            noise = self.augmentation.draw(examples.x.shape, examples.x.shape[1], first.generator)
            return Draws(n, {"rows": rows[0], **noise}, examples)

        tensors = {"rows": rows[0] if len(rows) == 1 else (torch.stack(rows) + self.first_rows).flatten()}
        if first.options.copies:  # Such a run is never stacked.
            copies = torch.randint(first.options.copies + 1, rows[0].shape, generator=first.generator)
            tensors["copies"] = orders_of_copies(self.sizes[0][rows[0]], n, rows[0], copies, first.settings.seed)
        shapes = [((len(own), width, *self.element), trainer.generator) for trainer, _, own, width in runs]
        changes = [self.augmentation.draw(shape, n, generator) for shape, generator in shapes]
        tensors |= {name: torch.cat([each[name] for each in changes]) for name in changes[0]}
        strengths = [each.penalty.strength_at(progress) for each in self.trainers if each.penalty]
        if not any(strengths):
            return Draws(n, tensors, examples)
        tangents = [self._tangents(trainer, sizes[own], width, n, progress) for trainer, sizes, own, width in runs]
        tensors |= {"tangents": torch.cat(tangents, 1), "strengths": torch.tensor(strengths, dtype=tangents[0].dtype)}
        return Draws(n, tensors, examples, next(self.searches))

    def _tangents(self, trainer: "Trainer", sizes: Tensor, width: int, n: int, progress: float) -> Tensor:
        assert trainer.penalty
        mask = torch.arange(width) < sizes[:, None]
        mask = mask.flip(1) if self.convention.pads_left else mask
        return drawn_tangents(trainer.penalty, progress, mask, n, trainer.generator, self.dtype)

    def build(self, draws: Draws) -> tuple[Batch, Tensor]:
        """The standardised examples and their targets, from draws on the device. The host computes nothing here."""
        rows = draws.tensors["rows"]
        if isinstance(self.on_device, Batch):
            batch = self.on_device[rows].cut_to(draws.n)
        else:
            batch = self.model.standardize(draws.examples or self.on_device.as_graphs(rows, draws.n))
        if "copies" in draws.tensors:
            batch = batch.permute(draws.tensors["copies"])
        if self.model.is_own:  # A penalty on a layer must know where the elements stand.
            batch = self.convention.padded(batch)
        return self.augmentation.apply(batch, draws.tensors), self.targets.index_select(0, rows)
