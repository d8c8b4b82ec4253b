"""Cora and Pubmed, from the files of Yang, Cohen and Salakhutdinov (ICML 2016)."""

import io
import pickle
import zipfile
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.files import DataFile
from permlab.datasets.metrics import MICRO_F1
from permlab.datasets.nodes import Nodes

_PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
CORA_TOPICS = tuple(f"topic {index}" for index in range(7))
PUBMED_TOPICS = CORA_TOPICS[:3]
VALIDATION_NODES = 500


class _Matrix:
    """Holds the fields of a stored SciPy matrix."""

    data: Any
    indices: Any
    indptr: Any
    _shape: tuple[int, int]

    def dense(self) -> Any:
        return csr_array((self.data, self.indices, self.indptr), self._shape).toarray()


class _ArraysOnly(pickle.Unpickler):
    """The files are Python 2 pickles. This reader builds arrays, lists and dictionaries, and refuses all else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "csr_matrix": _Matrix,
            "_reconstruct": np.empty(0).__reduce__()[0],
            "ndarray": np.ndarray,
            "dtype": np.dtype,
            "defaultdict": defaultdict,
            "list": list,
        }
        if name not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is no part of a data set")
        return allowed[name]


@lru_cache(maxsize=2)
def read_planetoid(path: Path) -> Dataset:
    """The published 500 validation and 1,000 test nodes, with all others for training, as in Murphy (2021)."""
    with zipfile.ZipFile(path) as archive:
        files = {name.split("/")[-1].split(".", 2)[-1]: name for name in archive.namelist() if "/._" not in name}
        test = torch.from_numpy(np.loadtxt(io.BytesIO(archive.read(files["test.index"])), np.int64))
        y, allx, ally, tx, ty, graph = (
            _ArraysOnly(io.BytesIO(archive.read(files[part])), encoding="latin1").load() for part in _PARTS[:-1]
        )
    place = torch.cat([torch.arange(len(ally)), test]).argsort()  # row i of tx belongs to node test[i]
    x = torch.from_numpy(np.concatenate([allx.dense(), tx.dense()])).float()[place]
    labels = torch.from_numpy(np.concatenate([ally, ty]).argmax(1))[place]
    pairs = torch.tensor([(node, other) for node, others in graph.items() for other in others])
    first, validation, rest = torch.arange(len(ally)).tensor_split([len(y), len(y) + VALIDATION_NODES])
    return Dataset(Nodes.of(x, pairs), labels, torch.cat([first, rest]), validation, test)


CORA, PUBMED = (
    DataFile(
        f"planetoid/{name}.zip",
        "https://github.com/kimiyoung/planetoid/raw/master/data/",
        tuple(f"ind.{name}.{part}" for part in _PARTS),
        check=read_planetoid,
    )
    for name in ("cora", "pubmed")
)


def cora(seed: int) -> Dataset:
    """2,708 papers, of which 1,208 are for training. The split does not depend on the seed."""
    return CORA.read(read_planetoid)


def pubmed(seed: int) -> Dataset:
    """19,717 papers, of which 18,217 are for training. The split does not depend on the seed."""
    return PUBMED.read(read_planetoid)


TASKS = {
    "cora": Task(
        "The topic of each paper in a citation graph of machine learning, from its words and its neighbours.",
        cora,
        MICRO_F1,
        kind="nodes",
        features=1433,
        classes=CORA_TOPICS,
        file=CORA,
        recipe={"steps": 200, "batch_size": 256, "learning_rate": 0.02, "weight_decay": 3.0, "dropout": 0.7},
    ),
    "pubmed": Task(
        "The topic of each paper in a citation graph on diabetes.",
        pubmed,
        MICRO_F1,
        kind="nodes",
        features=500,
        classes=PUBMED_TOPICS,
        file=PUBMED,
        recipe={"steps": 200, "batch_size": 256, "learning_rate": 0.01, "dropout": 0.3},
    ),
}
