"""A stored run of a user's module gives the predictions that it gave."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close

from permlab import Sets, load_run, train
from support import refused


class Shifted(nn.Module):
    """Each subclass holds its random `shift` in another way."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 1)
        self.hold(torch.randn(4))

    def forward(self, x):
        return self.linear(x + self.shift())


class NonPersistent(Shifted):
    def hold(self, values):
        self.register_buffer("values", values, persistent=False)

    def shift(self):
        return self.values


class Plain(NonPersistent):
    def hold(self, values):
        self.values = values


class Nested(Shifted):
    def hold(self, values):
        self.parts = {"array": values.numpy(), 1: [values, values.tolist()]}

    def shift(self):
        return torch.from_numpy(self.parts["array"]) + self.parts[1][0] * torch.tensor(self.parts[1][1])


class Annealed(Shifted):
    def hold(self, values):
        self.temperature = 1.0

    def shift(self):
        self.temperature *= 0.5 if self.training else 1
        return self.temperature


class ExtraState(Shifted):
    def hold(self, values):
        self.set_extra_state({"text": (str(float(values[0])), None), "more": [values, np.arange(2)]})

    def get_extra_state(self):
        return self.state

    def set_extra_state(self, state):
        self.state = state

    def shift(self):
        return float(self.state["text"][0]) + self.state["more"][0]


class Complex(Shifted):
    def hold(self, values):
        self.values = nn.Parameter(torch.complex(values, values.flip(0)))

    def shift(self):
        return self.values.abs()


@pytest.mark.parametrize("kind", [NonPersistent, Plain, Nested, Annealed, ExtraState, Complex])
def test_a_loaded_run_and_the_module_that_received_it_predict_as_the_saved_one(kind, data, tmp_path):
    run, fresh = train(data, kind(), steps=4), kind().eval()
    run.save(tmp_path / "run")
    loaded, x = load_run(tmp_path / "run", module=fresh), data[0]
    assert_close(loaded.predict(x), run.predict(x))
    assert_close(fresh(x)[:, 0], run.predict(x))
    assert_close(loaded.at(1).predict(x), run.at(1).predict(x))


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_complex_weights_stay_complex_and_both_parts_train(data):
    module = Complex()
    values = train(data, module, steps=2).module.values
    assert values.dtype == torch.complex64
    assert (torch.view_as_real(values - module.values) != 0).all()


def test_extra_state_that_needs_a_pickle_is_refused(data):
    module = ExtraState()
    module.state["path"] = Path("here")
    with refused(r"_extra_state in your module's state_dict holds a \w*Path, and a run stores no pickle"):
        train(data, module, steps=2)


def test_what_a_call_leaves_in_a_module_is_not_stored(data, tmp_path):
    class Remembering(Plain):
        def forward(self, x):
            self.last_input = x
            return super().forward(x)

    run, fresh = train(data, Remembering(), steps=2), Remembering()
    run.save(tmp_path / "run")
    assert not hasattr(load_run(tmp_path / "run", module=fresh).module, "last_input")


class KeepsLast(Plain):
    def hold(self, values):
        self.values, self.last = values, torch.zeros(1)

    def forward(self, x):
        self.last = x.detach()
        return super().forward(x)


class KeepsFirst(Plain):
    def forward(self, x):
        self.first = getattr(self, "first", x.detach())
        return super().forward(x)


class KeepsAll(Plain):
    def forward(self, x):
        self.seen = [*getattr(self, "seen", []), x.detach().numpy()]
        return super().forward(x)


class KeepsBesideItsShift(Shifted):
    def hold(self, values):
        self.parts = {"shift": values, "last": torch.zeros(1)}

    def shift(self):
        return self.parts["shift"]

    def forward(self, x):
        self.parts["last"] = x.detach()
        return super().forward(x)


@pytest.mark.parametrize("kind", [KeepsLast, KeepsFirst, KeepsAll, KeepsBesideItsShift])
def test_no_example_reaches_the_weights_or_the_snapshots_through_an_attribute(kind, data, tmp_path):
    module, x = kind(), data[0]
    module(x[:5])
    run = train(data, module, steps=4)
    run.save(tmp_path / "run")
    files = list((tmp_path / "run").glob("*.safetensors"))
    stored = torch.cat([each.flatten() for file in files for each in safetensors.torch.load_file(file).values()])
    assert len(files) > 1 and not torch.isin(x, stored).any()
    loaded = load_run(tmp_path / "run", module=kind())
    assert_close(loaded.predict(x), run.predict(x))
    assert loaded.weights() == run.weights()


@pytest.mark.parametrize("use", [lambda x, held: x[:, held.argsort()], lambda x, held: x * (x > held + 9) + x])
def test_an_attribute_that_only_orders_or_limits_the_inputs_is_stored(use, data, tmp_path):
    class Using(Plain):
        def forward(self, x):
            return self.linear(use(x, self.values))

    run = train(data, Using(), steps=2)
    run.save(tmp_path / "run")
    assert torch.equal(load_run(tmp_path / "run", module=Using()).module.values, run.module.values)


class DrawnLater(Shifted):
    def hold(self, values):
        self.values = None

    def shift(self):
        self.values = torch.randn(4) if self.values is None else self.values
        return self.values


class InText(Shifted):
    def hold(self, values):
        self.text = str(random.random())

    def shift(self):
        return float(self.text)


class Growing(DrawnLater):
    def hold(self, values):
        self.register_buffer("values", None)


@pytest.mark.parametrize(
    ("kind", "message"),
    [(DrawnLater, "other outputs after loading"), (InText, "other outputs after loading"), (Growing, "would not load")],
)
def test_a_run_that_would_load_differently_is_not_saved(kind, message, data, tmp_path):
    run = train(data, kind if kind is InText else kind(), steps=2)
    with refused(message):
        run.save(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_run_without_a_stored_convention_is_called_as_when_it_was_stored(data, tmp_path):
    """The mask is True at the real elements, the output is a logit, and the weights are float32."""

    class Network(nn.Linear):
        def forward(self, x, key_padding_mask):
            return super().forward(x * ~key_padding_mask).sigmoid()

    sets = Sets(data[0], torch.arange(4) < torch.randint(1, 5, (40, 1))).zeroed()
    train((sets, data[1] > 0), Network(4, 1), steps=2).save(tmp_path / "run")
    record = json.loads((tmp_path / "run" / "run.json").read_bytes())
    record["settings"]["module"] = {"name": "Network"}
    (tmp_path / "run" / "run.json").write_text(json.dumps(record))
    run = load_run(tmp_path / "run", module=Network(4, 1).double())
    assert_close(run.scores(sets)[:, 1], run.module(sets.x, sets.mask)[:, 0])
    assert run.settings.to_json()["module"] == {"name": "Network"}
