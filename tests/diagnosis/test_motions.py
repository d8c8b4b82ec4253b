"""`orbit_variance` and `sensitivity` with a group, against formulas, a plain loop and the audit."""

import numpy as np
import pytest
import torch
from torch import nn

from clouds import GENERIC
from in_space import FORMS, in_form
from permlab import PermlabError, Vectors, audit, orbit_variance, sensitivity

CLOUDS = [GENERIC[:4], GENERIC[1:]]


def test_the_height_of_a_point_has_the_variance_slopes_and_range_of_its_formula():
    point = torch.tensor([[[1.0, 2.0, 2.0]]]).double()
    found = sensitivity(lambda pos: pos[:, 0, 2], point, group="SO3", samples=4000)
    assert found.variance == pytest.approx(3, rel=0.05) and not found.exact  # It is uniform on [−3, 3].
    assert found.slopes == pytest.approx({"turn about x": 2, "turn about y": 1, "turn about z": 0}, abs=1e-8)
    assert 5 - 1e-3 < found.worst_change <= 5
    assert float(found.worst_motion.move(point)[0, 0, 2]) == pytest.approx(float(found.worst_output))
    assert sensitivity(lambda pos: pos[:, 0, 2], point, group="E3").slopes["shift along z"] == pytest.approx(1)
    sampled = orbit_variance(lambda pos: pos[:, 0, 2], point.expand(200, 1, 3), group="O3", samples=2)
    assert sampled.mean == pytest.approx(3, rel=0.2) and sampled.samples == 2  # It is unbiased, even so.


@pytest.mark.parametrize("form", FORMS)
def test_forces_are_turned_back_and_many_poses_share_a_call(form):
    (model, inputs), (alone, _), calls = in_form(form, CLOUDS, 0.3), in_form("padded", CLOUDS, 0.3), []
    model.register_forward_hook(lambda *_: calls.append(1))
    found = sensitivity(model, inputs, group="E3", example=0, samples=200)

    def plainly(motion):
        result = alone(motion.move(CLOUDS[0])[None])
        return torch.cat([result["energy"], (result["forces"][0] @ motion.matrix).flatten()])

    assert torch.allclose(found.outputs[:10], torch.stack([*map(plainly, found.motions[:10])]))
    assert torch.allclose(found.worst_output, plainly(found.worst_motion))
    assert len(calls) < 50 and "Vectors" in found.reading


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.sampled(every=5)
@pytest.mark.parametrize("field", [0, 1e-4])
def test_they_agree_with_the_audit(form, field):
    model, inputs = in_form(form, CLOUDS, field)
    is_sound = audit(model, inputs, group="E3", checks=["rotation", "reflection", "translation"]).passed
    assert is_sound == (not field) == sensitivity(model, inputs, group="E3", example=1, samples=20).within_rounding
    assert (orbit_variance(model, inputs, group="E3", samples=10).values < 1e-20).tolist() == [is_sound] * 2


@pytest.mark.parametrize("form", FORMS)
def test_examples_that_share_a_call_get_their_own_variances(form):
    clouds = [GENERIC[:4], GENERIC[1:], 0.1 * GENERIC[3:], 0.01 * GENERIC[2:6]]
    together = orbit_variance(*in_form(form, clouds, 0.3), group="SE3", samples=40).values
    alone = [orbit_variance(*in_form("padded", [cloud], 0.3), group="SE3", samples=400).mean for cloud in clouds]
    assert together.tolist() == pytest.approx(alone, rel=0.5) and alone[3] < alone[2] / 10 < alone[0] / 100


def test_each_group_sees_only_its_own_motions():
    def moves(model, group, **options):
        return orbit_variance(model, GENERIC[None], group=group, **options).mean > 1e-20

    def volume(pos):
        return (pos[:, 1:4] - pos[:, :1]).det()

    assert [moves(volume, group) for group in ("SE3", "O3")] == [False, True]
    assert not moves(volume, "E3", returns=Vectors("b", pseudo=True))
    assert [moves(lambda pos: pos.norm(dim=2).sum(1), group) for group in ("O3", "SE3")] == [False, True]


@pytest.mark.parametrize("width", [5, 6])
def test_a_finite_group_is_exact_and_an_image_is_turned_back(width):
    net, images = nn.Conv2d(1, 2, 3, padding=1).double(), torch.randn(2, 1, 5, width).double()
    turned = [net(images.rot90(k, (2, 3))).rot90(-k, (2, 3)) for k in range(4)]
    found = orbit_variance(net, images, group="C4")
    assert found.exact and torch.allclose(found.values, torch.stack(turned).var(0, correction=0).sum((1, 2, 3)))
    worst = sensitivity(net, images, group="flip", example=0)
    assert worst.exact and worst.worst_motion.reflects and not worst.slopes
    assert orbit_variance(nn.MaxPool2d(3, 1, 1), images, group="D4").mean == 0


def test_the_model_is_measured_alone_and_left_as_it_was():
    model = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(21), nn.Dropout(), nn.Linear(21, 1)).double()
    clouds = torch.stack([GENERIC, 2 * GENERIC])
    assert orbit_variance(model, clouds, group="SO3").mean > 0.01
    assert model.training and not model[1].running_mean.any()
    leaking = orbit_variance(lambda pos: pos.norm(dim=2).sum(1) + (pos - pos.mean(0))[:, 0, 0], clouds, group="SO3")
    assert leaking.mean < 1e-20  # Other poses in the same call would have changed it.


def test_a_numpy_function():
    found = sensitivity(lambda pos: np.ptp(pos[..., 0], axis=1), GENERIC[None].numpy(), group="SO3", samples=50)
    assert found.outputs.max() <= torch.cdist(GENERIC, GENERIC).max() and not found.within_rounding


def test_refusals():
    for options, cause in (({"axis": "n"}, "nothing is reordered"), ({"scaling": "thesis"}, "pairs of orders")):
        with pytest.raises(PermlabError, match=cause):
            orbit_variance(torch.sum, GENERIC[None], group="E3", **options)
    with pytest.raises(PermlabError, match="NaN"):
        orbit_variance(lambda pos: pos[:, 0, 0].abs().log() + (pos[:, 0, 0] + 1).log(), GENERIC[None], group="SO3")
