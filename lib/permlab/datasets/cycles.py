"""Does a sparse graph hold a cycle of length 8? After Vignac, Loukas and Frossard (NeurIPS 2020)."""

import random
from functools import lru_cache
from typing import Annotated, Literal

import torch

from permlab._core import Option
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.metrics import ACCURACY
from permlab.symmetry import Graphs

LENGTH = 8
SMALLEST, LARGEST = 24, 32
TRAINING_GRAPHS, HELD_OUT_GRAPHS = 6000, 1000
SHORT_LENGTHS = (3, 4, 5)

Edges = list[tuple[int, int]]
Family = Annotated[
    Literal["one-cycle", "many-cycles"],
    Option(
        "With one-cycle, a graph's only cycle has 8 edges, or 3 to 5. With many-cycles, GIN and RP-GIN learn little.",
        before="many-cycles",
        stored_if_changed=True,
    ),
]


@lru_cache(maxsize=2)
def cycles(seed: int, family: Family = "one-cycle") -> Dataset:
    """Connected graphs, uniformly relabelled. Each is a random tree with one more edge, or with two to four more.

    They come in pairs with the same numbers of nodes and edges, one with the cycle and one without, so those
    counts say nothing about the label.
    """
    chance, count = random.Random(seed), TRAINING_GRAPHS + 2 * HELD_OUT_GRAPHS
    sizes, entries = [], []
    for pair in range(0, count, 2):
        n, extra = chance.randint(SMALLEST, LARGEST), chance.randint(2, 4)
        found: dict[bool, Edges] = {}
        while len(found) < 2:
            edges, label = _with_one_cycle(n, chance) if family == "one-cycle" else _with_many_cycles(n, extra, chance)
            found.setdefault(label, edges)
        for label, edges in found.items():
            name = chance.sample(range(n), n)
            entries += [(pair + label, name[i], name[j]) for i, j in edges]
        sizes += [n, n]
    adj = torch.zeros(count, LARGEST, LARGEST).index_put_(tuple(torch.tensor(entries).T), torch.ones(()))
    graphs = Graphs(torch.ones(count, LARGEST, 1), adj + adj.mT, torch.arange(LARGEST) < torch.tensor(sizes)[:, None])
    return Dataset.generated(graphs, torch.arange(count) % 2, HELD_OUT_GRAPHS)


def _random_tree(n: int, chance: random.Random) -> tuple[Edges, list[int]]:
    """Its edges and, for each node, the edges on its way to the root, as one bit each."""
    edges = [(node, chance.randrange(max(0, node - 8), node)) for node in range(1, n)]
    to_root = [0]
    for index, (_, parent) in enumerate(edges):
        to_root.append(to_root[parent] | 1 << index)
    return edges, to_root


def _with_one_cycle(n: int, chance: random.Random) -> tuple[Edges, bool]:
    """A new edge closes a cycle with the path between its ends."""
    while True:
        edges, to_root = _random_tree(n, chance)
        i, j = chance.sample(range(n), 2)
        length = (to_root[i] ^ to_root[j]).bit_count() + 1
        if length in (*SHORT_LENGTHS, LENGTH):
            return [*edges, (i, j)], length == LENGTH


def _with_many_cycles(n: int, extra: int, chance: random.Random) -> tuple[Edges, bool]:
    """Each extra edge closes one cycle of the tree, and every cycle is a sum of those, modulo 2."""
    edges, to_root = _random_tree(n, chance)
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
        options={"family": "one-cycle"},
        recipe={"batch_size": 32},
        suggested_model="rp-gin",
    )
}
