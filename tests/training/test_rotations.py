"""Training with random rotations and with TangentProp."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import permlab
from cuda_stand_in import imitated_card
from permlab import PermlabError
from permlab.datasets.augmentation import rotated
from permlab.symmetry import Motion, Sets
from permlab.training import executors
from permlab.training.loop import Trainer
from permlab.training.settings import Settings, models_for
from permlab.training.stack import can_stack

GENERATOR = torch.Generator().manual_seed(0)
ANGLES = 0.3 * torch.randn(600, 4, generator=GENERATOR)
RADII = torch.rand(600, 1, generator=GENERATOR) + 0.5
ARCS = RADII[..., None] * torch.stack([ANGLES.cos(), ANGLES.sin()], -1)
"""Clouds that all lie near the x axis. Their target is their distance from the origin."""


class Own(nn.Module):
    def __init__(self, read=lambda x: x):
        super().__init__()
        self.read, self.layers = read, nn.Sequential(nn.LazyLinear(32), nn.SiLU(), nn.Linear(32, 1))
        self(ARCS[:1])

    def forward(self, x):
        return self.layers(self.read(x)).mean(1)


def train(model="deepsets", steps=150, **options):
    return permlab.train((ARCS, RADII[:, 0]), model, coordinates=2, steps=steps, learning_rate=0.02, **options)


def test_a_rotation_moves_only_the_coordinates_of_real_elements():
    batch = Sets(torch.randn(50, 3, 4, generator=GENERATOR), torch.tensor([True, False, True]).expand(50, 3))
    before, after = batch.x[:, ::2, :3], (turned := rotated(batch, 3, GENERATOR).x)[:, ::2, :3]
    assert torch.equal(turned[:, 1], batch.x[:, 1]) and torch.equal(turned[..., 3], batch.x[..., 3])
    assert torch.allclose(after @ after.mT, before @ before.mT, atol=1e-5) and (after - before).norm(dim=2).mean() > 1


@pytest.mark.parametrize("model", ["deepsets", Own])
def test_random_rotations_teach_the_poses_that_the_data_lacks(model):
    ordinary, turned = train(model), train(model, rotations=True)
    assert ordinary.metrics["test_rotated"] > 5 * ordinary.metrics["test"]
    assert turned.metrics["test_rotated"] < ordinary.metrics["test_rotated"] / 4
    assert torch.equal(turned.predict(ARCS[:5]), turned.scores(ARCS[:5], rotations=20))
    assert not torch.equal(turned.predict(ARCS[:5]), turned.scores(ARCS[:5]))


def test_tangent_prop_flattens_the_output_around_the_data():
    def slope(**options):
        run = permlab.train((ARCS, ANGLES.mean(1)), "deepsets", coordinates=2, steps=60, **options)
        return (run.scores(Motion.about(None, 0.01).turn(ARCS)) - run.scores(ARCS)).abs().mean() / 0.01

    assert slope(tangent_prop=10.0) < 0.1 < 0.8 < slope()


@pytest.mark.parametrize("outputs", [1, 2])
def test_tangent_prop_is_the_mean_squared_slope(outputs):
    network = nn.Sequential(nn.Flatten(), nn.Linear(12, outputs), nn.Tanh()).double()
    x = torch.randn(5, 3, 4, generator=GENERATOR).double()

    def at(axis, angle):
        return network(torch.cat([Motion.about(axis, angle).turn(x[..., :3]), x[..., 3:]], -1))

    expected = sum(((at(axis, 1e-6) - at(axis, -1e-6)) / 2e-6).square().sum(1).mean() for axis in np.eye(3))
    loss = Trainer(Settings.of("ethanol", "offsets", tangent_prop=2.0), "cpu").executor.loss
    loss.network = network
    _, (found,) = loss._with_slopes(None, Sets(x))
    assert torch.allclose(found, 2 * expected)
    gradients = (torch.autograd.grad(each, network[1].weight)[0] for each in (found, 2 * expected))
    assert torch.allclose(*gradients, atol=1e-6)


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("model", models_for("ethanol"))
def test_every_model_takes_both_beside_the_birkhoff_penalty(model):
    def weights(**options):
        trainer = Trainer(Settings.of("ethanol", model, penalty=permlab.Birkhoff(), batch_size=4, **options), "cpu")
        trainer.step(3)
        return nn.utils.parameters_to_vector(trainer.run.model.parameters())

    changed, plain = weights(tangent_prop=100.0, rotations=True), weights(rotations=True)
    assert torch.allclose(changed, plain, atol=1e-5) == (model == "distances") and changed.isfinite().all()


def test_the_fast_paths_decline_what_they_cannot_do(monkeypatch):
    for options in ({}, {"rotations": True}, {"tangent_prop": 1.0}):
        settings = Settings.of((ARCS, RADII[:, 0]), "deepsets", coordinates=2, **options)
        assert can_stack(settings) == (not options)
        with imitated_card(monkeypatch) as device:
            has_graphs = isinstance(Trainer(settings, device).executor, executors.CudaExecutor)
        assert has_graphs == ("tangent_prop" not in options)


def test_a_stack_has_the_curves_of_its_single_runs():
    options = {"coordinates": 2, "steps": 2, "device": "cpu"}
    stacked = permlab.train_many((ARCS, RADII[:, 0]), "deepsets", seeds=range(4), **options)[1]
    alone = permlab.train((ARCS, RADII[:, 0]), "deepsets", seed=1, **options)
    assert stacked.history[0]["validation_rotated"] == pytest.approx(alone.history[0]["validation_rotated"], rel=1e-4)


def test_the_options_are_stored_only_where_they_are_used(tmp_path):
    stored = Settings.of((ARCS, RADII[:, 0]), "deepsets").to_json()["options"]
    assert not {"rotations", "tangent_prop", "coordinates"} & set(stored)
    (run := train("distances", 2, rotations=True)).save(tmp_path / "run")
    loaded = permlab.load_run(tmp_path / "run")
    assert loaded.settings == run.settings and torch.equal(loaded.predict(ARCS), run.predict(ARCS))


def test_the_names_of_columns_tell_the_coordinates(tmp_path):
    def settings(*names):
        values = np.random.default_rng(0).normal(size=(90, len(names)))
        table = pd.DataFrame(values, columns=names).assign(set=np.arange(90) // 3, label=np.arange(90) // 3 % 2)
        table.to_csv(tmp_path / "clouds.csv", index=False)
        return Settings.of(tmp_path / "clouds.csv", "deepsets", rotations=True)

    assert settings("x", "y", "z", "mass").definition.coordinates == 3
    assert settings("X", "Y", "mass").options["coordinates"] == 2
    with pytest.raises(PermlabError, match="pass coordinates=3"):
        settings("red", "green", "blue")
    with pytest.raises(PermlabError, match="parts of a vector"):
        settings("x", "y", "vx", "vy")


def test_refusals():
    with pytest.raises(PermlabError, match="unknown option"):
        Settings.of("max", "deepsets", rotations=True)
    with pytest.raises(PermlabError, match="coordinates is 3"):
        Settings.of((ARCS, RADII[:, 0]), "deepsets", coordinates=3)
    faults = {
        "no gradient": torch.detach,
        "second derivatives": lambda x: torch.cdist(x, x),
        "square root": lambda x: (x[:, None] - x[:, :, None]).square().sum(-1).sqrt(),
    }
    for cause, read in faults.items():
        with pytest.raises(PermlabError, match=cause):
            train(Own(read), tangent_prop=1.0)
