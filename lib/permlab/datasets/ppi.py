"""The protein–protein interaction graphs of Hamilton, Ying and Leskovec (NeurIPS 2017), as DGL packs them."""

import io
import json
import zipfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from permlab._core import as_generator
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.files import DataFile
from permlab.datasets.metrics import MICRO_F1
from permlab.datasets.nodes import Nodes

FEATURES, FUNCTIONS = 50, tuple(f"function {index}" for index in range(121))


@lru_cache(maxsize=1)
def read_ppi(path: Path) -> Dataset:
    """The three parts side by side as one graph. No edge joins two parts, so test graphs are never seen in training."""
    features, labels, pairs, parts, start = [], [], [], [], 0
    with zipfile.ZipFile(path) as archive:
        files = {name.split("/")[-1]: name for name in archive.namelist()}

        def array(name: str, width: int) -> Tensor:
            values = np.load(io.BytesIO(archive.read(files[name])), allow_pickle=False)
            if values.shape[1:] != (width,):
                raise ValueError(f"{name} has shape {values.shape}, and should have {width} columns")
            return torch.from_numpy(values).float()

        for part in ("train", "valid", "test"):
            features.append(array(f"{part}_feats.npy", FEATURES))
            labels.append(array(f"{part}_labels.npy", len(FUNCTIONS)))
            links = json.loads(archive.read(files[f"{part}_graph.json"]))["links"]
            pairs.append(start + torch.tensor([(link["source"], link["target"]) for link in links]))
            parts.append(start + torch.randperm(len(features[-1]), generator=as_generator(0)))
            start += len(features[-1])
    return Dataset(Nodes.of(torch.cat(features), torch.cat(pairs)), torch.cat(labels), parts[0], parts[1], parts[2])


PPI = DataFile(
    "ppi/ppi.zip",
    "https://data.dgl.ai/dataset/ppi.zip",
    checksums={"ppi.zip": "1f5b2b09ac0f897fa6aa1338c64ab75a5473674cbba89380120bede8cddb2a6a"},
)


def ppi(seed: int) -> Dataset:
    """20 graphs for training, 2 for validation and 2 for test. The split does not depend on the seed."""
    return PPI.read(read_ppi)


TASKS = {
    "ppi": Task(
        "Which of 121 functions each protein has, in graphs of interactions.",
        ppi,
        MICRO_F1,
        kind="nodes",
        features=FEATURES,
        labels=FUNCTIONS,
        file=PPI,
        recipe={"steps": 880, "batch_size": 512, "learning_rate": 0.01},
    )
}
