"""TangentProp in a user's own loop."""

import pytest
import torch
from torch import nn

from clouds import GENERIC
from in_space import FORMS, in_form
from permlab import PermlabError, Vectors, sensitivity, tangent_prop

CLOUDS = [GENERIC[:4], GENERIC[1:]]


@pytest.mark.parametrize("form", FORMS)
def test_it_is_the_mean_of_the_squared_slopes_that_sensitivity_measures(form):
    model, inputs = in_form(form, CLOUDS, 0.3)
    slopes = [sensitivity(model, inputs, group="SE3", example=row, samples=2).slopes for row in range(2)]
    expected = sum(slope**2 for each in slopes for slope in each.values()) / 2
    assert tangent_prop(model, inputs, "SE3").item() == pytest.approx(expected) and expected > 0.1
    assert tangent_prop(*in_form(form, CLOUDS, 0), "SE3") < 1e-20


def test_training_with_it_removes_a_bias_on_vectors():
    layer, returns = nn.Linear(3, 3).double(), Vectors("b n xyz")
    optimiser = torch.optim.Adam(layer.parameters(), 0.03)
    for step in range(150):
        optimiser.zero_grad()
        tangent_prop(layer, torch.randn(2 + step % 2, 4 + step % 3, 3).double(), "SO3", returns=returns).backward()
        optimiser.step()
    multiple_of_the_identity = layer.weight[0, 0] * torch.eye(3)
    assert (layer.weight - multiple_of_the_identity).abs().max() < 0.01 > layer.bias.abs().max()


def test_an_invariant_model_with_dropout_and_batch_norm_pays_nothing_and_keeps_its_state():
    head = nn.Sequential(nn.Linear(7, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1)).double()
    clouds = torch.randn(5, 7, 3).double()
    assert tangent_prop(lambda pos: head(pos.norm(dim=2)), clouds, "SO3") < 1e-20
    assert tangent_prop(lambda pos: head(pos.norm(dim=2)), clouds, "SE3") > 0.01
    assert head.training and not head[1].running_mean.any()


def test_refusals():
    with pytest.raises(PermlabError, match="finite group"):
        tangent_prop(torch.sum, GENERIC[None], "D4")
    with pytest.raises(PermlabError, match="no gradient leads from the inputs"):
        tangent_prop(lambda pos: pos.detach(), GENERIC[None], "SO3", returns=Vectors("b n xyz"))
