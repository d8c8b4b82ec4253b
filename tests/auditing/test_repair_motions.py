"""`repair` with a group: means over frames and over the group, for invariant and for equivariant outputs."""

import numpy as np
import pytest
import torch
from torch import nn

from clouds import CLOUDS, GENERIC
from in_space import FORMS, in_form
from permlab import PermlabError, Points, Sets, Vectors, orbit_variance, repair
from permlab.symmetry import named_group

MOTIONS = ["rotation", "reflection", "translation"]
G = named_group("E3").random(1, seed=3)[0]


class Careless(nn.Module):
    """It treats coordinates as features, and returns a number, a displaced point and a tensor for each point."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(7, 16), nn.Tanh(), nn.Linear(16, 13)).double()

    def forward(self, pos, velocity, label):
        number, point, tensor = self.layers(torch.cat([pos, velocity, label], 2)).split([1, 3, 9], 2)
        return number.sum((1, 2)), point, tensor.unflatten(2, (3, 3))


AXES = Points("b n xyz"), Vectors("b n xyz"), "b n _"
RETURNS = "b", Points("b n xyz"), Vectors("b n xyz xyz")


def inputs_for(cloud, speed):
    return cloud[None], speed * torch.randn_like(cloud)[None], torch.arange(len(cloud)).to(cloud).view(1, -1, 1)


@pytest.fixture(scope="module")
def over_frames():
    torch.manual_seed(0)
    return repair(Careless(), inputs_for(GENERIC, 1), group="E3", axes=AXES, returns=RETURNS, checks=MOTIONS)


def test_the_audit_passes_the_mean_over_frames(over_frames):
    assert not over_frames.before.passed and over_frames.after.passed
    assert over_frames.method == "frames" and "which is exact" in repr(over_frames)


@pytest.mark.parametrize("speed", [0, 1])
@pytest.mark.parametrize("name", CLOUDS)
def test_frames_are_equivariant_also_where_the_axes_are_not_unique(over_frames, name, speed):
    pos, velocity, label = inputs_for(CLOUDS[name], speed)
    number, point, tensor = over_frames.model(pos, velocity, label)
    found = over_frames.model(G.move(pos), G.turn(velocity), label)
    torch.testing.assert_close(found, (number, G.move(point), G.matrix @ tensor @ G.matrix.T), atol=1e-9, rtol=0)


def test_the_gradient_of_the_repaired_model_includes_the_turn_of_the_frames(over_frames):
    pos, *others = inputs_for(GENERIC[:4].clone(), 1)
    assert torch.autograd.gradcheck(lambda x: over_frames.model(x, *others)[0], pos.requires_grad_(), fast_mode=True)


@pytest.mark.sampled(every=3, rest="slow")
@pytest.mark.parametrize("form", FORMS)
def test_a_batch_of_several_sizes_is_repaired_and_a_sound_model_is_unchanged(form):
    clouds = [GENERIC[:4], CLOUDS["line"], GENERIC[1:]]
    model, inputs = in_form(form, clouds, 0.3)
    repaired = repair(model, inputs, group="E3", checks=MOTIONS)
    assert not repaired.before.passed and repaired.after.passed
    model.field = 0
    args, kwargs = (
        ((inputs.x, inputs.mask), {}) if form == "padded" else ((), inputs) if form == "flat" else ((inputs,), {})
    )
    torch.testing.assert_close(repaired.model(*args, **kwargs), model(*args, **kwargs))


def test_a_finite_group_is_averaged_exactly_in_one_call_for_each_element():
    net, images, calls = nn.Conv2d(1, 2, 3, padding=1), torch.randn(3, 1, 5, 6), []
    repaired = repair(net, images, group="C4", checks=["rotation"])
    expected = torch.stack([net(images.rot90(k, (2, 3))).rot90(-k, (2, 3)) for k in range(4)]).mean(0)
    net.register_forward_hook(lambda *_: calls.append(1))
    assert torch.allclose(repaired.model(images), expected, atol=1e-6) and len(calls) == 4
    assert repaired.after.passed and repaired.method == "average"


def test_a_sampled_mean_is_only_nearly_invariant_and_says_so():
    def height(pos):
        return pos[..., 2].max(axis=1)

    clouds = GENERIC[None].numpy()
    repaired = repair(height, clouds, group="SE3", samples=16, checks=["rotation", "translation"])
    assert [finding.kind for finding in repaired.after.findings] == ["rotation"]
    assert "not exactly invariant" in repr(repaired) and isinstance(repaired.model(clouds), np.ndarray)
    before, after = (orbit_variance(each, clouds, group="SO3", samples=20).mean for each in (height, repaired.model))
    assert after < before / 4


def test_padding_without_a_mask_is_no_part_of_the_frames():
    def height(pos):
        return (pos[..., 2].cos() * pos.any(2)).sum(1)

    clouds = Sets(torch.stack([GENERIC, GENERIC + 1]), torch.arange(7) < torch.tensor([[7], [4]])).zeroed().x
    repaired = repair(height, clouds, group="E3", checks=MOTIONS)
    assert repaired.after.passed and torch.allclose(repaired.model(clouds)[1:], repaired.model(GENERIC[None, :4]))


def test_a_tensor_that_could_tell_the_turn_about_a_line_is_refused():
    axes = Points("b n xyz"), Vectors("b xyz xyz")
    inputs = GENERIC[None], torch.randn(1, 3, 3).double()
    model = repair(lambda pos, strain: strain[:, 0, 0], inputs, group="SO3", axes=axes, checks=["rotation"]).model
    with pytest.raises(PermlabError, match="lie on one line"):
        model(CLOUDS["line"][None], inputs[1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "average", "group": "E3"}, "infinitely many"),
        ({"method": "frames", "group": "D4"}, "is finite"),
        ({"method": "birkhoff", "group": "E3"}, "tangent_prop"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(PermlabError, match=cause):
        repair(torch.sum, GENERIC[None], **options)
