"""Graph classification data in the TU format (Morris et al., TUDataset, 2020)."""

import io
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset, GraphList
from permlab.datasets.files import DataFile
from permlab.datasets.metrics import ACCURACY


@dataclass(frozen=True, eq=False)
class TuData:
    """The tables of a TU data set. One that the archive lacks has no columns."""

    names: np.ndarray
    """`(graphs,)`: the number that the archive gives each graph."""
    owners: np.ndarray
    """`(nodes,)`: the graph of each node, counted from 0."""
    edges: np.ndarray
    """`(edges, 2)` nodes, counted from 0. An undirected edge is listed in both directions."""
    tables: dict[str, np.ndarray]
    """By a name such as `node_labels` or `graph_attributes`, a row for each node, edge or graph."""

    @classmethod
    def of(cls, archive: zipfile.ZipFile) -> "TuData":
        """Archives differ in their folders, so a member is known by the ending of its name."""
        members = [name for name in archive.namelist() if "/._" not in name]

        def table(ending: str, dtype: type) -> np.ndarray | None:
            if not (found := [name for name in members if name.endswith(f"_{ending}.txt")]):
                return None
            if len(found) > 1:
                raise PermlabError("it holds several data sets; zip one of them")
            with io.TextIOWrapper(archive.open(found[0]), "utf-8-sig") as member:
                return np.loadtxt(member, dtype, delimiter=",", ndmin=2)

        indicator, edges = table("graph_indicator", np.int64), table("A", np.int64)
        if indicator is None or edges is None:
            raise PermlabError("it lacks NAME_A.txt or NAME_graph_indicator.txt; zip one whole TU data set")
        names, owners = np.unique(indicator[:, 0], return_inverse=True)
        if edges.size and (edges.shape[1] != 2 or edges.min() < 1 or edges.max() > len(owners)):
            raise PermlabError(
                f"its list of edges does not fit its nodes; write two nodes from 1 to {len(owners):,} a line"
            )
        edges = edges.reshape(-1, 2) - 1
        if (across := owners[edges[:, 0]] != owners[edges[:, 1]]).any():
            raise PermlabError(f"edge {across.argmax() + 1:,} joins two graphs; check the file of graph indicators")
        tables = {}
        for part, count in {"node": len(owners), "edge": len(edges), "graph": len(names)}.items():
            for name in (f"{part}_labels", f"{part}_attributes"):
                rows = table(name, np.float64)
                tables[name] = np.zeros((count, 0)) if rows is None else rows
                if len(tables[name]) != count:
                    raise PermlabError(
                        f"its {name} has {len(tables[name]):,} lines, where {count:,} are needed; zip a whole data set"
                    )
        return cls(names, owners, edges, tables)


@lru_cache(maxsize=2)
def read_tu(path: Path) -> tuple[GraphList, Tensor]:
    """Read the graphs of a zipped TU data set, with their node attributes, and each one's class index."""
    with zipfile.ZipFile(path) as archive:
        data = TuData.of(archive)
    graph_of, edges = torch.from_numpy(data.owners), torch.from_numpy(data.edges)
    sizes = graph_of.bincount()
    first_node, owner = sizes.cumsum(0) - sizes, graph_of[edges[:, 0]]
    local = (edges - first_node[owner, None])[owner.argsort()]
    adjacencies = []
    for size, pairs in zip(sizes.tolist(), local.split(owner.bincount(minlength=len(sizes)).tolist()), strict=True):
        adjacencies.append(torch.zeros(size, size).index_put_(tuple(pairs.T), torch.ones(())))
    features = torch.from_numpy(data.tables["node_attributes"]).float().split(sizes.tolist())
    labels = torch.from_numpy(data.tables["graph_labels"][:, 0])
    return GraphList(features, adjacencies), labels.unique(return_inverse=True)[1]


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
