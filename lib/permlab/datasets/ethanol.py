"""Distorted molecules of ethanol, as points in space. Every one stands upright, as data from one source often does."""

import torch
from torch import Tensor

from permlab._core import as_generator
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.metrics import MAE
from permlab.symmetry import Sets

ATOMS = torch.tensor(
    [
        [-1.02, 0.00, 0.20, 6],
        [0.39, 0.00, -0.37, 6],
        [1.34, 0.00, 0.70, 8],
        [-1.74, 0.00, -0.61, 1],
        [-1.16, 0.89, 0.81, 1],
        [-1.16, -0.89, 0.81, 1],
        [0.53, 0.89, -0.98, 1],
        [0.53, -0.89, -0.98, 1],
        [2.23, 0.00, 0.34, 1],
    ]
)
"""The molecule with usual bond lengths and angles: x, y and z in ångström, and the atomic number. z points up."""
DISPLACEMENT = 0.1
"""The standard deviation of the noise on each coordinate, in ångström."""
STRETCH = 0.05
"""A molecule is also made larger or smaller, by up to this share of its size."""
BOHR = 0.529177
"""The atomic unit of length, in ångström."""
TRAINING_MOLECULES, HELD_OUT_MOLECULES = 10_000, 1000


def nuclear_repulsion(x: Tensor) -> Tensor:
    r"""The energy $\sum_{i < j} Z_i Z_j / \|p_i - p_j\|$ in hartree, from `(batch, n, 4)` atoms to `(batch,)`."""
    first, second = x[:, torch.triu_indices(x.shape[1], x.shape[1], 1)].unbind(1)
    distances = (first[..., :3] - second[..., :3]).norm(dim=-1) / BOHR
    return (first[..., 3] * second[..., 3] / distances).sum(1)


def ethanol(seed: int) -> Dataset:
    """Molecules that are stretched a little, and whose atoms are moved a little. None is rotated."""
    generator, count = as_generator(seed), TRAINING_MOLECULES + 2 * HELD_OUT_MOLECULES
    x = ATOMS.repeat(count, 1, 1)
    x[..., :3] *= 1 + STRETCH * (2 * torch.rand(count, 1, 1, generator=generator) - 1)
    x[..., :3] += DISPLACEMENT * torch.randn(count, len(ATOMS), 3, generator=generator)
    return Dataset.generated(Sets(x), nuclear_repulsion(x), HELD_OUT_MOLECULES)


TASKS = {
    "ethanol": Task(
        "The energy with which the nuclei of a distorted ethanol molecule repel each other, from (x, y, z, atomic "
        "number) points. Every molecule stands upright.",
        ethanol,
        MAE,
        features=4,
        largest=len(ATOMS),
        coordinates=3,
        is_molecular=True,
        recipe={"steps": 6000, "learning_rate": 0.01, "batch_size": 32},
        suggested_model="offsets",
    )
}
