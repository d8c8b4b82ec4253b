"""The sorting embedding of the frames of principal axes is invariant, also where those axes are not unique."""

from itertools import product

import numpy as np
import pytest
import torch

from clouds import CLOUDS, GENERIC
from permlab import FramePooling, PermlabError
from permlab.symmetry import named_group
from permlab.symmetry.frames import principal_frames


def pooling(group="E3", features=4, **options):
    key = torch.randn(features, 5, generator=torch.Generator().manual_seed(1))
    return FramePooling(key, group, **options).double()


def labelled(cloud):
    """Each point gets a feature of its own, so that a symmetry of the positions hides no fault."""
    return torch.cat([cloud, torch.arange(len(cloud)).to(cloud).expand(*cloud.shape[:-1])[..., None]], -1)


def moved(x, group, count=6):
    d, order = group.dimension, torch.randperm(len(x), generator=torch.Generator().manual_seed(2))
    return torch.cat([group.random(count).move(x[None, :, :d]), x[None, :, d:].expand(count, -1, -1)], -1)[:, order]


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("group", ["E3", "SE3", "SO3", "O2", "SE2"])
def test_it_is_invariant_to_order_and_motion(name, group):
    group = named_group(group)
    x, pool = labelled(CLOUDS[name][:, : group.dimension]), pooling(group, group.dimension + 1)
    assert (pool(moved(x, group)) - pool(x)).abs().max() < 1e-9
    assert (pool.float()(moved(x, group).float()) - pool(x.float())).abs().max() < 1e-3


def test_plain_principal_axes_fail_on_a_cube_and_agree_on_a_generic_cloud():
    pool = pooling()

    def plain(x):
        centred = x[:, :3].numpy() - x[:, :3].numpy().mean(0)
        axes = np.linalg.svd(centred)[2]
        poses = [np.hstack([centred @ axes.T * signs, x[:, 3:].numpy()]) for signs in product((1, -1), repeat=3)]
        return np.mean([-np.sort(-pose @ pool.sorting.key.numpy(), 0).ravel() for pose in poses], 0)

    assert pool(labelled(GENERIC)).numpy() == pytest.approx(plain(labelled(GENERIC)))
    first, second = moved(labelled(CLOUDS["cube"]), named_group("E3"), 2)
    assert abs(plain(first) - plain(second)).max() > 0.01


def test_it_tells_shapes_apart_and_mirror_images_only_without_reflections():
    x = labelled(GENERIC)
    mirrored, shifted = x * torch.tensor([-1, 1, 1, 1]), x + torch.tensor([1, 0, 0, 0])
    assert (pooling("SE3")(x) - pooling("SE3")(mirrored)).abs().max() > 0.01
    assert (pooling("O3")(x) - pooling("O3")(shifted)).abs().max() > 0.01
    assert torch.allclose(pooling("E3")(x), pooling("E3")(mirrored))


def test_padding_never_reaches_the_result():
    pool, clouds = pooling(quantiles=4), [labelled(cloud) for cloud in CLOUDS.values()]
    x = torch.nn.utils.rnn.pad_sequence([*clouds, clouds[0][:0]], True, torch.nan).flip(1)
    expected = torch.stack([*map(pool, clouds), torch.zeros(20)])
    assert torch.allclose(pool(x, ~x[..., 0].isnan()), expected, atol=1e-9)


def test_it_is_continuous_while_two_axes_change_places():
    stretches = torch.ones(401, 1, 3).double()
    stretches[:, 0, 0] = torch.linspace(0.98, 1.02, 401)
    outputs = pooling(features=3)(CLOUDS["round without symmetry"] * stretches)
    assert outputs.diff(dim=0).norm(dim=1).max() < 0.06 * (outputs[0] - outputs[-1]).norm()


@pytest.mark.parametrize("name", ["generic", "long top", "benzene", "nearly a cube", "line", "point"])
def test_the_gradient_includes_the_turn_of_the_frames(name):
    def energy(x):
        frames = principal_frames(x[None])
        posed = frames.motions.move(x[None])
        return frames.weights @ (posed @ torch.tensor([1.0, 0.5, 0.2]).double() + torch.arange(len(x))).cos().sum(1)

    assert torch.autograd.gradcheck(energy, CLOUDS[name].clone().requires_grad_(), eps=1e-7, atol=1e-4)


def test_the_number_of_poses():
    counts = {name: len(principal_frames(CLOUDS[name][None]).motions) for name in CLOUDS}
    expected = {"generic": 8, "plane": 8, "line": 16, "point": 48, "benzene": 48, "methane": 96, "cube": 384}
    assert {name: counts[name] for name in expected} == expected


def test_refusals():
    sphere = torch.nn.functional.normalize(named_group("O3").signed_permutations().turn(GENERIC[None]), dim=-1)
    with pytest.raises(PermlabError, match="so round"):
        principal_frames(sphere.reshape(1, -1, 3))
    with pytest.raises(PermlabError, match="finite group"):
        pooling("D4")
    with pytest.raises(PermlabError, match="NaN"):
        pooling()(torch.full((3, 4), torch.nan))
