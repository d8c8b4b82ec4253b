"""Labelled examples, and their split into training, validation and test parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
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
from permlab.symmetry.orders import reversing_orders, shuffled as shuffled_batch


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


@dataclass(frozen=True, eq=False)
class SetList:
    """Sets of mixed sizes, which are padded only when some are taken as a batch."""

    x: Tensor
    """`(all elements, features)`, one set after another."""
    sizes: Tensor

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def _starts(self) -> Tensor:
        return self.sizes.cumsum(0) - self.sizes

    def __getitem__(self, rows: Tensor) -> Sets:
        places = torch.arange(int(self.sizes[rows].max()))
        mask = places < self.sizes[rows, None]
        return Sets(self.x[(self._starts[rows, None] + places) * mask], mask).zeroed()


Inputs = Sets | SetList | Graphs | GraphList | Molecules | Nodes
Taken = TypeVar("Taken", bound=Batch | Nodes)
Joined = TypeVar("Joined", bound=Batch)
PAIRS_IN_A_BATCH = 2**22
"""Attention and adjacency have an entry for each pair of elements. This many fit in memory at once."""
_NODES_AT_ONCE, _FEW_ELEMENTS = 4096, 4096


def sizes_of(inputs: Inputs) -> Tensor:
    """The number of real elements in each example."""
    if isinstance(inputs, GraphList):
        return torch.tensor([len(x) for x in inputs.features])
    if isinstance(inputs, Nodes):
        return torch.ones_like(inputs.rows)
    if isinstance(inputs, Molecules | SetList):
        return inputs.sizes
    return torch.tensor(inputs.n).expand(len(inputs)) if inputs.mask is None else inputs.mask.sum(1).cpu()


def take(inputs: Inputs, rows: Tensor) -> Any:
    """Some examples, with no more padding than they need: a `Batch`, or some of `Nodes`."""
    return inputs[rows].trimmed() if isinstance(inputs, Batch) else inputs[rows]


def joined(parts: Sequence[Joined]) -> Joined:
    """One batch with the examples of several, padded to the largest."""
    if len(parts) == 1:
        return parts[0]
    n = max(part.n for part in parts)
    parts = [part.padded(n) for part in parts]
    values = map(torch.cat, zip(*(part.values for part in parts), strict=True))
    mask = None if all(part.mask is None for part in parts) else torch.cat([part.real for part in parts])
    return type(parts[0])(*values, mask)  # type: ignore[call-arg]


def by_size(inputs: Inputs, rows: Tensor) -> list[Tensor]:
    """Split a batch into parts of similar sizes, so that one large example does not pad all the others.

    A part's smallest example has over a quarter of the elements of its largest, unless the part is small anyway.
    Every part has two examples at least, since batch norm needs them.
    """
    sizes, order = sizes_of(inputs)[rows].sort(descending=True, stable=True)
    parts, rows = [], rows[order]
    while len(rows):
        largest = int(sizes[0])
        count = len(rows) if largest * len(rows) <= _FEW_ELEMENTS else int((4 * sizes > largest).sum())
        count = max(2, min(count, PAIRS_IN_A_BATCH // largest**2))
        count = len(rows) if count == len(rows) - 1 else count
        parts.append(rows[:count])
        rows, sizes = rows[count:], sizes[count:]
    return parts


def centred(x: Tensor, offsets: Sequence[float]) -> Tensor:
    """The `(..., features)` values minus any offsets, in float32. They are subtracted first, so no digits are lost."""
    return (x.cpu().double() - torch.tensor(offsets, dtype=torch.float64) if offsets else x).float()


def shuffled(batch: Taken, seed: Seed) -> Taken:
    """Each example in a uniformly drawn order."""
    return cast(Taken, batch.shuffled(seed) if isinstance(batch, Nodes) else shuffled_batch(batch, seed=seed))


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
    true_log_odds: Tensor | None = None
    """If the training rows favour positive labels, each label's `log_odds` in the whole data set."""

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
