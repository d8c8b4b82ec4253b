"""Tangents on a positional encoding."""

import pytest
import torch
from torch import nn

from permlab import Birkhoff, PermlabError, Sets, landscape, load_run, train
from permlab.diagnosis.encoding import on_encoding, penalises_encoding
from permlab.diagnosis.landscape import slopes_at, tangent_targets, walk

X = torch.tensor([[7.0, 12, 23, 35, 41, 48, 56, 69, 74, 88]])[..., None]


class Encoded(nn.Module):
    positional_encoding = "table"

    def __init__(self, last=0.0):
        super().__init__()
        self.table, self.last = nn.Parameter(torch.linspace(-1, 2, 6, dtype=torch.float64)[:, None]), last

    def forward(self, x):
        return encoded(x, self.table) + self.last * x[:, -1, 0]


def encoded(x, table):
    return (x * table[: x.shape[1]]).sin().sum((1, 2))


def test_a_slope_is_that_of_the_model_in_a_vertexs_order_as_its_encoding_moves():
    model, x = Encoded(), torch.tensor([[0.3, 1.1, -0.7, 2.0, 0.9]], dtype=torch.float64)[..., None]
    on_input = landscape(model, x, [1, 2, 4], faces=False)
    view, before = on_encoding(model, x, on_input), model.table.detach().clone()
    slopes = slopes_at(model, x, view, range(6))
    for vertex in range(6):
        given = x[:, view.order_at(vertex, 5)]
        for index, target in enumerate(tangent_targets(view)[1]):
            moved = before.clone()
            moved[[1, 2, 4]] += 1e-6 * (target - torch.eye(3)) @ before[[1, 2, 4]] / (target - torch.eye(3)).norm()
            slope = (encoded(given, moved) - encoded(given, before)) / 1e-6
            assert slopes[vertex, index] == pytest.approx(float(slope), abs=5e-3)
    assert not torch.allclose(slopes, slopes_at(model, x, on_input, range(6)), atol=0.05)
    assert torch.equal(model.table, before) and model.table.grad is None

    cycle = torch.eye(3, dtype=torch.float64)[[1, 2, 0]]  # It is not symmetric, so a transpose would show.
    ends = [walk(model, x, each, 1, cycle, 6**0.5).output for each in (view, on_input)]
    assert ends[0] == pytest.approx(ends[1])


def test_the_penalty_flattens_the_encodings_slopes_and_not_the_inputs():
    steepest = {}
    for name in ("max-transformer", "max-transformer-birkhoff"):
        model = load_run(f"recorded-{name}", device="cpu").model
        view = landscape(model, X, faces=False)
        steepest[name] = [slopes_at(model, X, each, [0]).abs().max() for each in (view, on_encoding(model, X, view))]
    (usual_input, usual_encoding), (penalised_input, penalised_encoding) = steepest.values()
    assert penalised_encoding < usual_encoding / 10 and penalised_input > usual_input / 2


def test_a_classifier_and_a_padded_example_have_them_too():
    run = train("first-large", "transformer", steps=2, width=8, n=5, device="cpu")
    mask = torch.tensor([[True, False, True, True, True]])
    for example in (Sets(X[:, :5]), Sets(X[:, :5], mask)):
        view = on_encoding(run.output(0), example, landscape(run.output(0), example, faces=False))
        assert slopes_at(run.output(0), example, view, [0]).abs().max() > 0


def test_a_model_that_depends_on_order_in_another_way_or_has_no_encoding_is_refused():
    x = X[:, :5].double()
    for model, message in ((Encoded(last=1.0), "in another way"), (lambda x: x[:, 0, 0], "positional_encoding")):
        with pytest.raises(PermlabError, match=message):
            on_encoding(model, x, landscape(model, x, faces=False))


def test_only_a_small_step_that_is_not_sent_elsewhere_acts_on_the_encoding():
    network = load_run("recorded-max-transformer", device="cpu").model.network
    assert penalises_encoding(network, None) and penalises_encoding(network, Birkhoff(on="encoding"))
    assert not any(penalises_encoding(network, each) for each in (Birkhoff(on="input"), Birkhoff.shuffling()))
    assert not penalises_encoding(nn.Linear(1, 1), Birkhoff(epsilon=0.01))
