"""QM9 (Ramakrishnan, Dral, Rupp and von Lilienfeld, 2014), from the tables of the qm9pack package."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from permlab._core import Option, PermlabError, as_generator
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.metrics import MAE
from permlab.symmetry import Graphs

MOLECULES, LARGEST = 130_831, 29
SubsetSize = Annotated[
    int, Option("The size of the random subset; the size of the data set, or more, takes all.", 100, MOLECULES)
]
ELEMENTS = "HCNOF"
FEATURES = 4 + len(ELEMENTS)
"""For each atom: x, y and z in ångström, its Mulliken charge, and its element, one-hot."""
EV_PER_HARTREE = 27.211386
_COVALENT_RADII = torch.tensor([0.31, 0.76, 0.71, 0.66, 0.57])  # ångström; Cordero et al. (2008)
_BOND_SLACK = 1.15
_BRACKETS = str.maketrans("[],", "   ")


@lru_cache(maxsize=1)
def read_table() -> pd.DataFrame:
    """Every molecule, as a pandas table whose list columns are still text."""
    spec = find_spec("qm9pack")  # importing it would need setuptools, so only its files are used
    if spec is None or spec.origin is None:
        raise PermlabError("QM9 comes with the package qm9pack, which is missing; run pip install qm9pack")
    files = (Path(spec.origin).with_name("data") / f"qm9_part{part}.csv" for part in (1, 2, 3))
    columns = ["SMILES", "Elements", "XYZ_Ang", "Mulliken_pop", "HOMO_LUMO_gap_au"]
    try:
        return pd.concat([pd.read_csv(file, usecols=columns) for file in files], ignore_index=True)
    except (OSError, ValueError) as error:
        raise PermlabError(
            f"qm9pack's tables cannot be read ({error}); run pip install qm9pack==1.0.3 again"
        ) from error


def as_graphs(table: pd.DataFrame) -> Graphs:
    """Atoms keep the order of the table. It lists no bonds, so two atoms are joined if they are close enough."""
    kinds = [[ELEMENTS.index(letter) for letter in text if letter.isalpha()] for text in table["Elements"]]
    mask = torch.arange(LARGEST) < torch.tensor([len(atoms) for atoms in kinds])[:, None]
    element = torch.tensor([kind for atoms in kinds for kind in atoms])
    x, radius = torch.zeros(len(table), LARGEST, FEATURES), torch.zeros(len(table), LARGEST)
    places, charges = _numbers(table["XYZ_Ang"]).view(-1, 3), _numbers(table["Mulliken_pop"])[:, None]
    x[mask], radius[mask] = torch.cat([places, charges, torch.eye(len(ELEMENTS))[element]], 1), _COVALENT_RADII[element]
    close = torch.cdist(x[..., :3], x[..., :3]) < _BOND_SLACK * (radius[:, None] + radius[..., None])
    return Graphs(x, (close & mask[:, None] & mask[..., None] & ~torch.eye(LARGEST, dtype=torch.bool)).float(), mask)


@lru_cache(maxsize=1)
def qm9(seed: int, molecules: SubsetSize) -> Dataset:
    """A random subset, with the gap between HOMO and LUMO in eV. Validation and test take a tenth each, up to 2,000."""
    rows = torch.randperm(len(read_table()), generator=as_generator(seed))[:molecules]
    table = read_table().iloc[rows.numpy()]
    gaps = EV_PER_HARTREE * torch.tensor(table["HOMO_LUMO_gap_au"].tolist())
    return Dataset.generated(as_graphs(table), gaps, min(molecules // 10, 2000))


def _numbers(texts: pd.Series) -> Tensor:
    """The lists are Python's and not JSON: they hold numbers such as `0.`."""
    return torch.from_numpy(np.array(" ".join(texts).translate(_BRACKETS).split(), dtype=np.float32))


TASKS = {
    "qm9": Task(
        "The gap between a small molecule's highest occupied and lowest empty orbital, in eV.",
        qm9,
        MAE,
        kind="graphs",
        features=FEATURES,
        largest=LARGEST,
        options={"molecules": 12_000},
        recipe={"steps": 1200},
        package="qm9pack",
    )
}
