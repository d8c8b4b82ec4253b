"""`Birkhoff()` with nothing specified."""

from dataclasses import asdict, replace

import pytest
import torch
from own_architectures import CASES, shuffled_error, trained_model
from torch import nn
from torch.testing import assert_close

from permlab import Birkhoff, Sets
from permlab.experiments.cycles import cycle_detection
from permlab.models import MODELS
from permlab.models.layers import Shape
from permlab.models.transformers import Transformer
from permlab.training import Settings
from support import randn, random_batch

INVARIANT = [name for name, model in MODELS.items() if model.invariant and model.kind in ("sets", "graphs")]


def maximum(x):
    return x.amax(1)


@pytest.mark.parametrize("penalty", [Birkhoff(), Birkhoff(4, tangents=2), replace(Birkhoff(), strength=2)])
def test_the_maximum_is_not_charged(penalty):
    assert penalty(maximum, torch.randn(64, 10)) == 0
    assert penalty(maximum, torch.randint(9, (64, 10))) == 0


@pytest.mark.parametrize("name", INVARIANT)
def test_no_invariant_model_of_the_catalogue_is_charged(name):
    model = MODELS[name]
    shape = Shape(2, 1, 5, edges=int(model.kind == "graphs"), coordinates=2)
    network = model.network(shape, model.options).double().eval()
    assert Birkhoff()(network, random_batch(model.kind, 2, [5, 3, 4], 5), output="invariant") < 1e-10


def test_a_model_that_depends_on_order_is_charged_half_its_mean_change():
    """Half of all shuffles of (1, 5) change the first element by 4."""
    x = torch.tensor([[1.0, 5.0]]).expand(4000, 2)
    assert float(Birkhoff()(lambda x: x[:, 0], x)) == pytest.approx(0.5 * 4 / 2, rel=0.05)


def test_convolutions_on_tokens_learn_to_ignore_the_order():
    case = CASES["convolutions on tokens; four classes; cross-entropy"]
    model = trained_model(case, 300, Birkhoff())
    ids, classes = case.draw(2000, False)
    assert max(case.error(model(ids), classes), shuffled_error(case, model, 1)) < 0.05


@pytest.mark.parametrize(
    "asked", [{"on": "input"}, {"epsilon": 0.01}, {"style": "finite-differences"}, {"scheme": "segment"}]
)
def test_any_setting_of_the_step_asks_for_the_small_step_on_the_input(asked):
    """A step of ε moves the maximum of (1, 5) by ε / 2 times their gap."""
    assert float(Birkhoff(**asked)(maximum, torch.tensor([[1.0, 5.0]]).double())) == pytest.approx(16 * 4 / 2)


def test_a_positional_encoding_gets_the_small_step():
    model, x = Transformer(Shape(2, 1, 4), 8).double(), randn(5, 4, 2)
    assert_close(Birkhoff()(model, x, seed=1), Birkhoff(16, 0.01, on="encoding")(model, x, seed=1))


def test_a_penalty_of_an_earlier_release_keeps_its_small_step():
    stored = Settings.of("max", "mlp", penalty=Birkhoff()).to_json()
    assert Settings.from_json(stored).penalty(maximum, Sets(randn(8, 5))) == 0
    stored["penalty"] |= {"epsilon": 0.01, "style": "finite-differences", "scheme": "segment"}
    penalty = Settings.from_json(stored).penalty
    assert asdict(penalty) == stored["penalty"]
    assert penalty(nn.Sequential(nn.AdaptiveMaxPool1d(1)), randn(8, 5)) > 0


def test_the_experiment_on_cycles_takes_murphys_small_step(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.final_metrics", lambda run, data: {})
    monkeypatch.setattr("permlab.experiments.cycles.variances", lambda *_: {"max_prediction_variance": 0.0})
    penalty = cycle_detection("penalty", steps=1, width=2, layers=1).run.settings.penalty
    assert (penalty.style, penalty.epsilon) == ("finite-differences", 0.01)
