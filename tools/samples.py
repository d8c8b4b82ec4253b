"""Writes the small files in data/samples. All of them are made up, from seed 0."""

import networkx as nx
import numpy as np
import pandas as pd

from permlab._core import bundled


def shapes(random: np.random.Generator) -> pd.DataFrame:
    """Points on a ring or a cross, listed from left to right. Their order says nothing."""
    sets = []
    for number in range(300):
        shape, n = ("ring", "cross")[random.integers(2)], random.integers(8, 13)
        turn = random.uniform(0, 2 * np.pi, n) if shape == "ring" else random.integers(2, size=n) * np.pi / 2
        radius = 1 if shape == "ring" else random.uniform(-1, 1, n)
        points = (radius * np.stack([np.cos(turn), np.sin(turn)])).T + random.normal(0, 0.05, (n, 2))
        frame = pd.DataFrame(points.round(2) + 0, columns=["x", "y"]).sort_values("x")
        sets.append(frame.assign(set=number + 1, shape=shape)[["set", "x", "y", "shape"]])
    return pd.concat(sets)


def prices(random: np.random.Generator) -> pd.DataFrame:
    """Five daily prices, and how far they rose. That depends on their order."""
    walks = (50 + random.normal(0, 2, (400, 5)).cumsum(1)).round(1)
    rises = (walks[:, -1] - walks[:, 0]).round(1)
    return pd.DataFrame({"week": np.arange(1, 401).repeat(5), "price": walks.ravel(), "rise": rises.repeat(5)})


def networks(random: np.random.Generator) -> pd.DataFrame:
    """Trees that grew around hubs, and trees that grew at one end. Their nodes are numbered at random."""
    rows = []
    for number in range(160):
        label, n, seed = (
            ("hubs", "chain")[random.integers(2)],
            int(random.integers(12, 17)),
            int(random.integers(10**9)),
        )
        chain = nx.Graph([(node, max(0, node - int(random.integers(1, 3)))) for node in range(1, n)])
        graph = nx.barabasi_albert_graph(n, 1, seed) if label == "hubs" else chain
        names = random.permutation(n) + 1
        rows += sorted((number + 1, names[i], names[j], label) for i, j in graph.edges())
    return pd.DataFrame(rows, columns=["graph", "source", "target", "label"])


if __name__ == "__main__":
    folder = bundled("data") / "samples"
    folder.mkdir(exist_ok=True)
    for make in (shapes, prices, networks):
        make(np.random.default_rng(0)).to_csv(folder / f"{make.__name__}.csv", index=False, lineterminator="\n")
