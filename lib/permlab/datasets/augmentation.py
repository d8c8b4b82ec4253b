"""Data augmentation: noise, random rotations, and a fixed number of relabelled copies of each example."""

import torch
from torch import Tensor

from permlab._core import as_float
from permlab.symmetry import Batch, Motion, named_group
from permlab.symmetry.batches import zero_padding


def jittered(batch: Batch, deviation: float, generator: torch.Generator) -> Batch:
    """The batch with Gaussian noise on its features."""
    noise = deviation * torch.randn(batch.x.shape, generator=generator)
    return batch.with_values(batch.x + noise.to(batch.x.device), *batch.values[1:])


def rotated(batch: Batch, coordinates: int, generator: torch.Generator) -> Batch:
    """Each example under its own uniformly drawn rotation about the origin. Its first features are its coordinates."""
    return turned(batch, named_group(f"SO{coordinates}").random(len(batch), seed=generator))


def turned(batch: Batch, rotations: Motion) -> Batch:
    """Turn the first features of each example by its own rotation. Padding stays as it is."""
    points, others = as_float(batch.x, "x").tensor_split([rotations.dimension], -1)
    moved = rotations.turn(zero_padding(points, batch.mask))
    moved = moved if batch.mask is None else moved.where(batch.mask[..., None], points)
    return batch.with_values(torch.cat([moved, others], -1), *batch.values[1:])


def as_copies(batch: Batch, rows: Tensor, copies: Tensor, seed: int) -> Batch:
    """Replace each example by one of its reordered copies.

    Copy 0 is the original, and every other copy has one fixed order. That is the difference between augmentation and
    π-SGD, which draws a new order every time. Padding must come last.
    """
    orders = torch.arange(batch.n).repeat(len(batch), 1)
    for order, row, copy, size in zip(orders, rows.tolist(), copies.tolist(), batch.real.sum(1).tolist(), strict=True):
        if copy:
            generator = torch.Generator().manual_seed(hash((seed, row, copy)) % 2**32)
            order[:size] = torch.randperm(size, generator=generator)
    return batch.permute(orders)
