"""Data augmentation: noise on the features, and a fixed number of relabelled copies of each example."""

import torch
from torch import Tensor

from permlab.symmetry import Batch
from permlab.symmetry.orders import orders_by_key

_LOW_32_BITS = 2**32 - 1
_HASH_MULTIPLIER = 0x45D9F3B
"""From Thomas Mueller's 32-bit integer hash. Its products with 32-bit numbers fit in 64 bits."""


def jittered(batch: Batch, deviation: float, generator: torch.Generator) -> Batch:
    """The batch with Gaussian noise on its features."""
    noise = deviation * torch.randn(batch.x.shape, generator=generator)
    return batch.with_values(batch.x + noise.to(batch.x.device), *batch.values[1:])


def as_copies(batch: Batch, rows: Tensor, copies: Tensor, seed: int) -> Batch:
    """Each example as its copy of that number. Copy 0 is the original, and every other has one order for good.

    That is what sets augmentation apart from π-SGD, which draws a new order every time.
    The order comes from a hash of the seed, the row and the copy, so nothing has to be stored.
    """
    rows, copies = rows.to(batch.x.device)[:, None], copies.to(batch.x.device)[:, None]
    places = torch.arange(batch.n, device=batch.x.device)
    keys = _hashed(_hashed(_hashed(_hashed(rows) ^ seed) ^ copies) ^ places)
    return batch.permute(orders_by_key(keys.where(copies > 0, places).float(), batch.real))


def _hashed(numbers: Tensor) -> Tensor:
    """Numbers below 2³², mixed so that close ones give unrelated results."""
    for _ in range(2):
        numbers = ((numbers >> 16) ^ numbers) * _HASH_MULTIPLIER & _LOW_32_BITS
    return (numbers >> 16) ^ numbers
