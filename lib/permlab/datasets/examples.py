"""Labelled examples, and their split into training, validation and test parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from permlab._core import Seed
from permlab.datasets.nodes import Nodes
from permlab.datasets.smiles import Molecules
from permlab.symmetry import Batch, Graphs, Sets
from permlab.symmetry.orders import reversing_orders, shuffling_orders


@dataclass(frozen=True, eq=False)
class GraphList:
    """Graphs of mixed sizes, which are padded only when some are taken as a batch."""

    features: Sequence[Tensor]
    adjacencies: Sequence[Tensor]

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Tensor) -> Graphs:
        features, adjacencies = ([part[i] for i in rows.tolist()] for part in (self.features, self.adjacencies))
        sizes = torch.tensor([len(x) for x in features])
        n = int(sizes.max())
        adj = torch.stack([pad(a, (0, n - len(a), 0, n - len(a))) for a in adjacencies])
        return Graphs(pad_sequence(features, batch_first=True), adj, torch.arange(n) < sizes[:, None])


Inputs = Sets | Graphs | GraphList | Molecules | Nodes
Taken = TypeVar("Taken", bound=Batch | Nodes)
_NODES_AT_ONCE = 4096


def sizes_of(inputs: Inputs) -> Tensor:
    """The number of real elements in each example."""
    if isinstance(inputs, GraphList):
        return torch.tensor([len(x) for x in inputs.features])
    if isinstance(inputs, Nodes):
        return torch.ones_like(inputs.rows)
    return inputs.sizes if isinstance(inputs, Molecules) else inputs.real.sum(1).cpu()


def take(inputs: Inputs, rows: Tensor) -> Any:
    """Some examples, with no more padding than they need: a `Batch`, or some of `Nodes`."""
    return inputs[rows].trimmed() if isinstance(inputs, Batch) else inputs[rows]


def shuffled(batch: Taken, seed: Seed) -> Taken:
    """Each example in a uniformly drawn order."""
    if isinstance(batch, Nodes):
        return cast(Taken, batch.shuffled(seed))
    return cast(Taken, batch.permute(shuffling_orders(batch.real, seed=seed)))


def backward(batch: Taken) -> Taken:
    """Each example in reverse order."""
    return cast(Taken, batch.reversed() if isinstance(batch, Nodes) else batch.permute(reversing_orders(batch.real)))


def in_chunks(inputs: Inputs, rows: Tensor | None = None) -> Iterator[tuple[Tensor, Any]]:
    """Yield examples in batches of bounded memory and similar sizes, each with its places in `rows`."""
    rows = torch.arange(len(inputs)) if rows is None else rows
    sizes = sizes_of(inputs)[rows]
    remaining = sizes.argsort(descending=True, stable=True)
    while len(remaining):
        count = max(1, min(2048, 2**19 // max(1, int(sizes[remaining[0]])) ** 2))
        count = _NODES_AT_ONCE if isinstance(inputs, Nodes) else count
        places, remaining = remaining[:count], remaining[count:]
        yield places, take(inputs, rows[places])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Raw inputs, their targets, and the rows of each part of the split."""

    inputs: Inputs
    targets: Tensor
    train: Tensor
    validation: Tensor
    test: Tensor
    note: str = ""
    """What a user should know of how the data was read."""
    texts: Sequence[str] = ()
    """For molecules, the SMILES string of each."""

    @classmethod
    def generated(cls, inputs: Inputs, targets: Tensor, held_out: int) -> "Dataset":
        """Split independent draws: `held_out` each for validation and test, and the rest for training."""
        validation, test, train = torch.arange(len(targets)).tensor_split([held_out, 2 * held_out])
        return cls(inputs, targets, train, validation, test)

    @classmethod
    def stratified(cls, inputs: Inputs, labels: Tensor, validation: int, test: int, seed: int) -> "Dataset":
        """Split at random, with each class in the same proportion in every part."""
        from sklearn.model_selection import train_test_split

        classes = labels.numpy()
        rest, tested = train_test_split(np.arange(len(classes)), test_size=test, stratify=classes, random_state=seed)
        trained, held = train_test_split(rest, test_size=validation, stratify=classes[rest], random_state=seed)
        return cls(inputs, labels, torch.from_numpy(trained), torch.from_numpy(held), torch.from_numpy(tested))
