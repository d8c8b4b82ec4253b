"""Graph classification data in the TU format (Morris et al., TUDataset, 2020)."""

import io
import zipfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset, GraphList
from permlab.datasets.files import DataFile
from permlab.datasets.metrics import ACCURACY


def tu_table(archive: zipfile.ZipFile, ending: str, dtype: type) -> np.ndarray | None:
    """One member as rows of numbers, if it is there. Archives differ in their folders, so it is known by its ending."""
    names = [name for name in archive.namelist() if name.endswith(ending) and "/._" not in name]
    if not names:
        return None
    with io.TextIOWrapper(archive.open(names[0]), "utf-8-sig") as member:
        return np.loadtxt(member, dtype, delimiter=",", ndmin=2)


@lru_cache(maxsize=2)
def read_tu(path: Path) -> tuple[GraphList, Tensor]:
    """Read the graphs of a zipped TU data set, with their node attributes, and each one's class index."""
    with zipfile.ZipFile(path) as archive:

        def table(ending: str, dtype: type) -> Tensor:
            if (rows := tu_table(archive, ending, dtype)) is None:
                raise ValueError(f"it has no file ending in {ending}")
            return torch.from_numpy(rows)

        graph_of = table("_graph_indicator.txt", np.int64)[:, 0] - 1
        edges = table("_A.txt", np.int64) - 1
        features = table("_node_attributes.txt", np.float32)
        labels = table("_graph_labels.txt", np.int64)[:, 0]

    sizes = graph_of.bincount()
    first_node, owner = sizes.cumsum(0) - sizes, graph_of[edges[:, 0]]
    local = (edges - first_node[owner, None])[owner.argsort()]
    adjacencies = []
    for size, pairs in zip(sizes.tolist(), local.split(owner.bincount(minlength=len(sizes)).tolist()), strict=True):
        adjacencies.append(torch.zeros(size, size).index_put_(tuple(pairs.T), torch.ones(())))
    return GraphList(features.split(sizes.tolist()), adjacencies), labels.unique(return_inverse=True)[1]


PROTEINS = DataFile(
    "tu/PROTEINS_full.zip",
    "https://www.chrsmrrs.com/graphkerneldatasets/PROTEINS_full.zip",
    checksums={"PROTEINS_full.zip": "3b7782403ce98754df3330a67e9b2aff32e69520aa1245bf515c48cc0119c562"},
)


def proteins(seed: int) -> Dataset:
    """1,113 proteins: 813 for training, 100 for validation and 200 for test."""
    return PROTEINS.read(lambda path: Dataset.stratified(*read_tu(path), 100, 200, seed))


TASKS = {
    "proteins": Task(
        "Whether a protein, a graph with 29 attributes at each node, is an enzyme.",
        proteins,
        ACCURACY,
        kind="graphs",
        features=29,
        classes=("enzyme", "non-enzyme"),
        largest=620,
        file=PROTEINS,
        recipe={"steps": 150, "batch_size": 32, "learning_rate": 0.002},
        model_recipes={"mlp": {"width": 8}},
    )
}
