"""The groups of rigid motions, against scipy and against their definitions."""

import math

import pytest
import torch
from scipy import stats
from scipy.spatial.transform import Rotation

from permlab import PermlabError
from permlab.symmetry import GROUPS, Motion, generated_group, named_group


@pytest.mark.parametrize("group", GROUPS.values(), ids=str)
def test_random_elements_belong_to_the_group_and_have_inverses(group):
    motions = group.random(200)
    undone = motions.inverse() @ motions
    assert torch.allclose(undone.matrix, torch.eye(group.dimension).double(), atol=1e-14)
    assert undone.shift.abs().max() < 1e-14
    assert any(one.reflects for one in motions) == group.reflections
    assert bool(motions.shift.any()) == group.translations


def test_random_rotations_are_uniform():
    matrices = named_group("SO3").random(3000).matrix
    angles = Rotation.from_matrix(matrices.numpy()).magnitude()
    assert stats.kstest(angles, lambda t: (t - torch.tensor(t).sin().numpy()) / math.pi).pvalue > 0.01
    assert stats.kstest(angles, stats.uniform(0, math.pi).cdf).pvalue < 1e-9
    assert stats.kstest(matrices[:, 0, 2], stats.uniform(-1, 2).cdf).pvalue > 0.01  # Archimedes


@pytest.mark.parametrize(("name", "count"), [("O3", 48), ("SE3", 24), ("D4", 8), ("C4", 4), ("flip", 2)])
def test_the_signed_permutations_are_a_group(name, count):
    matrices = named_group(name).signed_permutations().matrix
    assert len(matrices) == len(generated_group(list(matrices))) == count
    assert torch.equal(matrices[0], torch.eye(len(matrices[0])).double())


def test_axis_and_angle_agree_with_scipy_and_come_back():
    motion = Motion.about([1, 2, 2], 0.7)
    assert motion.matrix.numpy() == pytest.approx(Rotation.from_rotvec([0.7 / 3, 1.4 / 3, 1.4 / 3]).as_matrix())
    for one in [*named_group("O3").random(10), *named_group("O2").random(10)]:
        mirror = torch.diag(torch.tensor([-1.0 if one.reflects else 1.0, 1, 1])[: one.dimension])
        assert torch.allclose((Motion.about(*one.axis_angle()) @ Motion.linear(mirror)).matrix, one.matrix)


def test_a_stack_moves_each_row_by_its_own_motion():
    motions, x = named_group("E3").random(4), torch.randn(4, 2, 5, 3, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(motions.move(x), torch.stack([g.move(row) for g, row in zip(motions, x, strict=True)]))
    assert torch.allclose(motions.move(x[:1]), torch.stack([g.move(x[0]) for g in motions]))


def test_the_derivative_along_the_generators_is_the_cross_product_and_the_axes():
    point, axes = torch.tensor([1.0, 2.0, 3.0]).double(), torch.eye(3).double()
    slopes = torch.autograd.functional.jacobian(lambda t: named_group("SE3").along(t).move(point), torch.zeros(6))
    assert torch.allclose(slopes.T.double(), torch.cat([torch.linalg.cross(axes, point[None]), axes]))


def test_motions_in_words():
    assert str(Motion.identity(3)) == "no motion"
    assert str(Motion.about([0, -1, 0], math.pi / 6)) == "a turn of -30° about the y axis"
    assert str(Motion.linear(torch.diag(torch.tensor([1, 1, -1])))) == "the reflection of z"
    assert str(Motion.translation([1, 0]) @ Motion.about(None, math.pi / 2)) == "a turn of 90°, then a shift by (1, 0)"


def test_an_unknown_group_is_refused_with_the_choices():
    with pytest.raises(PermlabError, match="choose one of: SO3"):
        named_group("SO4")
