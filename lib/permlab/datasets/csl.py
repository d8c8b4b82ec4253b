"""Circulant skip link graphs (Murphy 2021, Definition 12). All are 4-regular, so message passing confuses them."""

import networkx as nx
import torch

from permlab._core import PermlabError, whole_number
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.metrics import ACCURACY
from permlab.symmetry import Graphs, random_orders

NODES, SKIPS = 41, (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)
"""The task's graphs: one skip from each of the ten isomorphism classes on 41 nodes."""
TRAINING_COPIES, HELD_OUT_COPIES = 15, 20
MAX_NODES = 10_000


def csl_graph(n: int, skip: int) -> nx.Graph:
    """Build the circulant skip link graph CSL(n, skip).

    Its n nodes lie on a circle, and node i is joined to nodes i + 1 and i + skip, modulo n. The definition is from
    Murphy (2021), Definition 12, which requires n and the skip to be coprime. This function accepts any skip that gives
    every node four neighbours.

    Args:
        n: The number of nodes, from 5 to 10,000.
        skip: The length of the skip links, from 2 to n − 2. It must not be n / 2.

    Returns:
        A networkx graph with the nodes 0 to n − 1.

    >>> sorted(csl_graph(11, 3)[0])
    [1, 3, 8, 10]
    """
    n, skip = whole_number("n", n, 5, MAX_NODES), whole_number("skip", skip, 2, n - 2)
    if 2 * skip == n:
        raise PermlabError(f"a skip of {skip} is half of {n}, which leaves each node three neighbours; choose another")
    return nx.circulant_graph(n, [1, skip])


def csl_isomorphic(n: int, skip: int, other: int) -> bool:
    """Test whether the graphs CSL(n, skip) and CSL(n, other) are isomorphic.

    They are if skip ≡ ±other, or if skip · other ≡ ±1, modulo n. Murphy (2021) gives only the first case. In the
    second, multiplying every node's label by `other` exchanges the circle and the skip links.

    Args:
        n: The number of nodes of both graphs.
        skip: The skip length of the first graph.
        other: The skip length of the second graph.

    Returns:
        True if relabelling the nodes of one graph gives the other.

    >>> csl_isomorphic(41, 2, 20), csl_isomorphic(41, 2, 3)
    (True, False)
    """
    return (skip - other) % n == 0 or (skip + other) % n == 0 or skip * other % n in (1, n - 1)


def csl(seed: int) -> Dataset:
    """Of each class, 15 uniformly relabelled copies for training, 20 for validation and 20 for test."""
    natural = torch.stack([torch.from_numpy(nx.to_numpy_array(csl_graph(NODES, skip))).float() for skip in SKIPS])
    labels = torch.arange(len(SKIPS)).repeat(TRAINING_COPIES + 2 * HELD_OUT_COPIES)
    graphs = Graphs(torch.ones(len(labels), NODES, 1), natural[labels])
    relabelled = graphs.permute(random_orders(NODES, len(labels), seed=seed))
    return Dataset.generated(relabelled, labels, HELD_OUT_COPIES * len(SKIPS))


TASKS = {
    "csl": Task(
        "The skip length of a circulant skip link graph of 41 nodes. Colour refinement sees no difference.",
        csl,
        ACCURACY,
        kind="graphs",
        classes=tuple(f"skip {skip}" for skip in SKIPS),
        largest=NODES,
        recipe={"steps": 1000, "batch_size": 30, "learning_rate": 0.01},
        model_recipes={"gin": {"layers": 8, "steps": 200, "eps": 0.3}, "rp-gin": {"layers": 8, "ids": 41}},
        suggested_model="rp-gin",
    )
}
