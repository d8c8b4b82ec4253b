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
_CHECKSUMS = {
    "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "ind.pubmed.y": "e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3",
    "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
    "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
    "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
    "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
    "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
    "ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
}
"""Of the files in Planetoid's repository, at its commit af6abf4."""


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
        checksums=_CHECKSUMS,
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
