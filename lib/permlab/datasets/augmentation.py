"""Data augmentation: relabelled copies, random orders, random rotations and noise."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from permlab._core import as_float
from permlab.symmetry import Batch, Motion, named_group
from permlab.symmetry.batches import zero_padding
from permlab.symmetry.orders import orders_by_key


@dataclass(frozen=True)
class Augmentation:
    """The random changes of a training batch. They are drawn on the CPU, and can then be applied on any device."""

    shuffles: bool
    """π-SGD shows each example in a new random order."""
    coordinates: int
    """The same idea shows it in a new random pose, if so many of its first features are turned."""
    jitter: float
    """The standard deviation of Gaussian noise on the features."""

    def draw(self, shape: tuple[int, ...], n: int, generator: torch.Generator) -> dict[str, Tensor]:
        """The random numbers for examples of shape `(batch, positions, ...)`, which are padded to `n` positions."""
        drawn, padding = {}, (0, n - shape[1])
        if self.shuffles:
            drawn["keys"] = pad(torch.rand(shape[:2], generator=generator), padding)
        if self.coordinates:
            drawn["rotations"] = named_group(f"SO{self.coordinates}").random(shape[0], seed=generator).matrix.float()
        if self.jitter:
            drawn["noise"] = pad(torch.randn(shape, generator=generator), (0, 0) * (len(shape) - 2) + padding)
        return drawn

    def apply(self, batch: Batch, drawn: dict[str, Tensor]) -> Batch:
        if self.shuffles:
            batch = batch.permute(orders_by_key(drawn["keys"], batch.mask))
        if self.coordinates:
            batch = turned(batch, Motion(drawn["rotations"], shift=torch.zeros(())))
        if self.jitter:
            batch = batch.with_values(batch.x + self.jitter * drawn["noise"], *batch.values[1:])
        return batch


def rotated(batch: Batch, coordinates: int, generator: torch.Generator) -> Batch:
    """Each example under its own uniformly drawn rotation about the origin. Its first features are its coordinates."""
    return turned(batch, named_group(f"SO{coordinates}").random(len(batch), seed=generator))


def turned(batch: Batch, rotations: Motion) -> Batch:
    """Turn the first features of each example by its own rotation. Padding stays as it is."""
    points, others = as_float(batch.x, "x").tensor_split([rotations.dimension], -1)
    moved = rotations.turn(zero_padding(points, batch.mask))
    moved = moved if batch.mask is None else moved.where(batch.mask[..., None], points)
    return batch.with_values(torch.cat([moved, others], -1), *batch.values[1:])


def orders_of_copies(sizes: Tensor, n: int, rows: Tensor, copies: Tensor, seed: int) -> Tensor:
    """The `(batch, n)` orders that turn each example of the given size into one of its copies.

    Copy 0 is the original, and every other copy has one fixed order. That is the difference between augmentation and
    π-SGD, which draws a new order every time. Padding must come last.
    """
    orders = torch.arange(n).repeat(len(rows), 1)
    for order, row, copy, size in zip(orders, rows.tolist(), copies.tolist(), sizes.tolist(), strict=True):
        if copy:
            generator = torch.Generator().manual_seed(hash((seed, row, copy)) % 2**32)
            order[:size] = torch.randperm(size, generator=generator)
    return orders
