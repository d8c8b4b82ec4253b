"""`QuantilePooling` against fswlib, which also gives sets of every size an output of one width."""

from collections.abc import Iterator
from functools import partial

import torch
from fswlib import FSWEmbedding
from torch import Tensor, nn

from permlab import QuantilePooling, random_key
from speed.library import normal
from speed.timing import CPU, Comparison, Row

BATCHES = [(256, 30, 3), (64, 126, 18), (16, 1024, 3)]
SLICES = FREQUENCIES = 16


def poolings() -> Iterator[Row]:
    for backward in (False, True):
        for batch, n, d in BATCHES:
            (x,) = normal(CPU, (batch, n, d))
            mask = torch.arange(n) < torch.linspace(n // 2, n, batch)[:, None]
            fourier = FSWEmbedding(d, num_slices=SLICES, num_frequencies=FREQUENCIES, flatten_cartesian_axes=True)
            ours = QuantilePooling(random_key(d, SLICES), FREQUENCIES)
            x.requires_grad_(backward)
            works = partial(_through, fourier, x, mask.float()), partial(_through, ours, x, mask)
            assert works[0]().shape == works[1]().shape
            passes = "Forward and backward" if backward else "Forward"
            yield Comparison.of(*works, 11).as_fast(f"{passes}: {batch} sets of {n // 2:,} to {n:,} points, d = {d}")


def _through(pooling: nn.Module, x: Tensor, mask: Tensor) -> Tensor:
    pooled = pooling(x, mask)
    if x.requires_grad:
        torch.autograd.grad(pooled.square().sum(), x)
    return pooled
