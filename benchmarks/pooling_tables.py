"""The table of docs/measured.md on the distortion of poolings."""

import math
from collections.abc import Callable, Iterator

import torch
from fswlib import FSWEmbedding
from torch import Tensor, nn
from torch_geometric.nn import aggr

from permlab import QuantilePooling, distortion, random_key
from permlab.datasets.tu import PROTEINS, read_tu

WIDTH, SEEDS, PAIRS = 256, range(3), 2000


def fourier(d: int, seed: int, **shape: int) -> nn.Module:
    torch.manual_seed(seed)
    return FSWEmbedding(d, **shape, flatten_cartesian_axes=True, enable_bias=False)


def quantiles(count: int, average: bool = True) -> Callable[[int, int], nn.Module]:
    return lambda d, seed: QuantilePooling(random_key(d, WIDTH // count, seed=seed), count, average=average)


POOLINGS: dict[str, Callable[[int, int], nn.Module]] = {
    "`QuantilePooling`, 16 columns × 16 quantiles": quantiles(16),
    "The same with `average=False`": quantiles(16, average=False),
    "`QuantilePooling`, 64 columns × 4 quantiles": quantiles(4),
    "fswlib, 16 slices × 16 frequencies": lambda d, seed: fourier(d, seed, num_slices=16, num_frequencies=16),
    "fswlib, 256 slices with a frequency each": lambda d, seed: fourier(d, seed, d_out=WIDTH),
    "PyG's `MeanAggregation`": lambda d, seed: aggr.MeanAggregation(),
    "PyG's `MaxAggregation`": lambda d, seed: aggr.MaxAggregation(),
}


def collections() -> dict[str, list[Tensor]]:
    generator = torch.Generator().manual_seed(0)
    clouds = [torch.randn(size, 3, generator=generator) for size in range(10, 74)]
    moved = torch.randn(100, 3, generator=generator).repeat(64, 1, 1)
    for copy in moved:
        copy[torch.randperm(100, generator=generator)[:5]] += 0.1 * torch.randn(5, 3, generator=generator)
    proteins = [each for each in PROTEINS.read(read_tu)[0].features if len(each) <= 100]
    nodes = torch.cat(proteins)
    standardised = [(each - nodes.mean(0)) / nodes.std(0) for each in proteins]
    return {"clouds": clouds, "five points moved": list(moved), "PROTEINS": standardised}


def pooling_distortion() -> Iterator[dict[str, object]]:
    """Distortion of poolings

    The sampled distortion, from `distortion(pooling, sets, pairs=2000, steps=0)`. Lower is better. Each range covers
    three seeds of the untrained pooling, on the same pairs. The sorting poolings have 256 outputs each, and PyG's have
    one for each feature. fswlib 0.9.9 computes the Fourier sliced-Wasserstein embedding (arXiv 2405.16519). The clouds
    are 64 Gaussian sets of 10 to 73 points in three dimensions. The second collection has 64 copies of one such cloud
    of 100 points, in each of which five points have moved by Gaussian steps of size 0.1. The third has the 29
    standardised attributes of the nodes of the proteins with up to 100 nodes.
    """
    sets = collections()
    for name, build in POOLINGS.items():
        row: dict[str, object] = {"pooling": name}
        for title, examples in sets.items():
            poolings = (build(examples[0].shape[1], seed) for seed in (SEEDS[:1] if "PyG" in name else SEEDS))
            figures = [distortion(each, examples, pairs=PAIRS, steps=0).distortion_sampled for each in poolings]
            ends = ("collision" if math.isinf(each) else f"{each:.3g}" for each in (min(figures), max(figures)))
            row[title] = " to ".join(dict.fromkeys(ends))
        yield row


TABLES = [pooling_distortion]
