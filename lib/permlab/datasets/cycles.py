"""Does a sparse graph hold a cycle of length 8? After Vignac, Loukas and Frossard (NeurIPS 2020)."""

import random
from functools import lru_cache

import torch

from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.metrics import ACCURACY
from permlab.symmetry import Graphs

LENGTH = 8
SMALLEST, LARGEST = 24, 32
TRAINING_GRAPHS, HELD_OUT_GRAPHS = 6000, 1000

Edges = list[tuple[int, int]]


@lru_cache(maxsize=2)
def cycles(seed: int) -> Dataset:
    """Connected graphs, each a random tree with two to four more edges, and uniformly relabelled.

    They come in pairs with the same numbers of nodes and edges, one with the cycle and one without, so those
    counts say nothing about the label.
    """
    chance, count = random.Random(seed), TRAINING_GRAPHS + 2 * HELD_OUT_GRAPHS
    sizes, entries = [], []
    for pair in range(0, count, 2):
        n, extra = chance.randint(SMALLEST, LARGEST), chance.randint(2, 4)
        found: dict[bool, Edges] = {}
        while len(found) < 2:
            edges, label = _draw(n, extra, chance)
            found.setdefault(label, edges)
        for label, edges in found.items():
            name = chance.sample(range(n), n)
            entries += [(pair + label, name[i], name[j]) for i, j in edges]
        sizes += [n, n]
    adj = torch.zeros(count, LARGEST, LARGEST).index_put_(tuple(torch.tensor(entries).T), torch.ones(()))
    graphs = Graphs(torch.ones(count, LARGEST, 1), adj + adj.mT, torch.arange(LARGEST) < torch.tensor(sizes)[:, None])
    return Dataset.generated(graphs, torch.arange(count) % 2, HELD_OUT_GRAPHS)


def _draw(n: int, extra: int, chance: random.Random) -> tuple[Edges, bool]:
    """Each extra edge closes one cycle of the tree, and every cycle is a sum of those, modulo 2."""
    edges = [(node, chance.randrange(max(0, node - 8), node)) for node in range(1, n)]
    to_root = [0]  # for each node, the edges on its way to the root, one bit each
    for index, (_, parent) in enumerate(edges):
        to_root.append(to_root[parent] | 1 << index)
    sums = [0]
    while len(edges) < n - 1 + extra:
        j, i = sorted(chance.sample(range(n), 2))
        if (i, j) not in edges:
            sums += [bits ^ to_root[i] ^ to_root[j] ^ 1 << len(edges) for bits in sums]
            edges.append((i, j))
    # Eight edges form one cycle, unless they are two shorter ones, and then those are sums too.
    candidates = (bits for bits in sums if bits.bit_count() == LENGTH)
    return edges, any(all(part in (0, bits) or part & ~bits for part in sums) for bits in candidates)


TASKS = {
    "cycles": Task(
        "Whether a sparse graph of 24 to 32 nodes holds a cycle of length 8.",
        cycles,
        ACCURACY,
        kind="graphs",
        classes=("no 8-cycle", "an 8-cycle"),
        largest=LARGEST,
        recipe={"batch_size": 32},
        suggested_model="rp-gin",
    )
}
