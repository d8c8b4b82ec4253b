import math

import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from permlab import train
from permlab.datasets.ethanol import ethanol
from permlab.training.settings import models_for
from support import refused


def test_the_target_is_the_repulsion_of_the_nuclei():
    data = ethanol(0)
    atoms = data.inputs.x[5].double()
    charges = pdist(atoms[:, 3:], lambda first, second: first[0] * second[0])
    assert float(data.targets[5]) == pytest.approx((charges / pdist(atoms[:, :3])).sum() * 0.529177)


@pytest.mark.parametrize(("name", "is_invariant"), [("distances", True), ("offsets", False)])
def test_only_the_network_on_distances_ignores_rotations_and_reflections_in_raw_units(name, is_invariant):
    model, x = train("ethanol", name, steps=3, width=8).model.double(), ethanol(0).inputs.x[:4].double()
    rotation = torch.tensor(Rotation.from_rotvec([0.3, math.pi / 3, 1.0]).as_matrix())
    for matrix in (rotation, -rotation):
        moved = torch.cat([x[..., :3] @ matrix.T, x[..., 3:]], -1)
        assert torch.allclose(model(moved), model(x), rtol=0, atol=1e-10) == is_invariant
    assert_close(model(x + torch.tensor([1.0, 2.0, 3.0, 0.0])), model(x))


def test_a_task_without_coordinates_refuses_them():
    assert "distances" in models_for("ethanol") and "distances" not in models_for("digits")
    with refused("distances reads points in space"):
        train("digits", "distances")
