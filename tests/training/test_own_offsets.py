"""A user's module on a file whose numbers have a large offset."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import Birkhoff, load_run, read_data, train
from support import refused

pytestmark = pytest.mark.usefixtures("few_points")
PRESSURE = 101325


class Net(nn.Module):
    """A linear map of three elements, between two functions."""

    def __init__(self, before=None, after=None, features=1):
        super().__init__()
        self.before, self.after = before or nn.Identity(), after or nn.Identity()
        self.linear = nn.Linear(3 * features, 1)

    def forward(self, x):
        return self.after(self.linear(self.before(x).flatten(1)))


def file_of(x, targets, folder, real=None):
    table = pd.DataFrame(x.flatten(0, 1).numpy()).add_prefix("feature")
    table["set"], table["target"] = np.repeat(range(len(x)), x.shape[1]), np.repeat(targets.numpy(), x.shape[1])
    (table if real is None else table[real.flatten().numpy()]).to_csv(folder / "sets.csv", index=False)
    return folder / "sets.csv"


def near(*offsets):
    noise = torch.randn(100, 3, len(offsets), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return (noise + torch.tensor(offsets, dtype=torch.float64)).round(decimals=2)


def folded_layer():
    layer = nn.Linear(1, 1)
    layer.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([-float(PRESSURE)])})
    return layer.requires_grad_(False)


MODULES = {
    "ordinary": Net,
    "batch norm": lambda: Net(nn.BatchNorm1d(3)),
    "own constants": lambda: Net(lambda x: x - PRESSURE, lambda y: y + PRESSURE),
    "own constant for the inputs": lambda: Net(lambda x: (x / PRESSURE - 1) * PRESSURE),
    "own constant for the target": lambda: Net(after=lambda y: y + PRESSURE),
    "constant in a layer": lambda: Net(folded_layer()),
    "logarithm": lambda: Net(lambda x: (x / PRESSURE).log() * PRESSURE),
    "limited range": lambda: Net(lambda x: x.clamp(PRESSURE - 4, PRESSURE + 4) - PRESSURE),
}


@pytest.mark.parametrize("build", MODULES.values(), ids=MODULES)
def test_a_module_learns_and_then_works_with_the_numbers_of_the_file(build, tmp_path):
    x = near(PRESSURE)
    path = file_of(x, x.mean((1, 2)), tmp_path)
    run = train(path, build(), steps=60, learning_rate=0.1)
    assert_close(run.predict(path), x.mean((1, 2)), atol=0.2, rtol=0)
    run.save(tmp_path / "run")
    filled = build().eval()
    for _ in range(2):  # The second time, the module already has the offsets.
        loaded = load_run(tmp_path / "run", module=filled)
        assert_close(loaded.predict(path), run.predict(path))
    for module in (run.module, loaded.module, filled, run.at(run.steps).module):
        for call in (module, module.forward):
            assert_close(call(x.float())[:, 0].double(), run.predict(path), atol=0.02, rtol=0)
        if build is MODULES["own constants"]:
            build().load_state_dict(module.state_dict())
        else:  # These weights would give wrong numbers without the offsets.
            with pytest.raises(RuntimeError, match="Unexpected key"):
                build().load_state_dict(module.state_dict())


def test_a_filled_module_keeps_its_parameters_and_hooks_and_follows_each_run(tmp_path):
    def build():
        module = Net()
        module.register_forward_hook(lambda module, inputs, outputs: 2 * outputs)
        return module

    x, filled = near(PRESSURE), build()
    weight, centred = filled.linear.weight, (x - PRESSURE).float()
    for task, inputs in ((file_of(x, x.mean((1, 2)), tmp_path), x), ((centred, centred.mean((1, 2))), centred)):
        run = train(task, build(), steps=2)
        run.save(tmp_path / "run", replace=True)
        load_run(tmp_path / "run", module=filled)
        assert_close(filled(inputs)[:, 0], run.predict(inputs), atol=1e-4, rtol=0)
        assert next(filled.parameters()) is weight
    assert type(filled) is Net


def test_the_module_of_a_built_in_model_works_with_the_numbers_of_the_file(tmp_path):
    x = near(PRESSURE)
    run = train(file_of(x, x.mean((1, 2)), tmp_path), "deepsets", steps=2)
    assert_close(run.module(x), run.predict(x), atol=1e-4, rtol=0)


def test_each_feature_is_decided_alone(tmp_path):
    x = near(PRESSURE, 5000, 0)
    targets = (x - x.mean((0, 1))).mean(1).sum(1)
    path = file_of(x, targets, tmp_path)
    run = train(path, Net(lambda x: x - torch.tensor([0, 5000, 0]), features=3), steps=60, learning_rate=0.1)
    assert_close(run.module(x)[:, 0].double(), targets, atol=0.1, rtol=0)


@pytest.mark.parametrize("own", [0, PRESSURE])
def test_a_classifier_learns(own, tmp_path):
    x = near(PRESSURE)
    labels = (x.mean((1, 2)) > PRESSURE).long()
    data = read_data(file_of(x, labels, tmp_path), problem="classification")
    run = train(data, Net(lambda x: (x - own).tanh(), nn.Sigmoid()), steps=60, learning_rate=0.2)
    assert ((run.module(x.float())[:, 0] > 0.5) == labels).float().mean() > 0.9


def test_timestamps_keep_their_digits_in_a_float32_module_and_in_its_copies(tmp_path):
    x = near(1.7e9)
    run = train(file_of(x, x.mean((1, 2)), tmp_path), Net(), steps=60, learning_rate=0.1, penalty=Birkhoff.shuffling())
    for module in (run.module, copy.deepcopy(run.module).double(), pickle.loads(pickle.dumps(run.module))):
        assert_close(module(x=x)[:, 0], x.mean((1, 2)), atol=0.1, rtol=0)


def test_a_module_that_subtracts_timestamps_itself_needs_float64(tmp_path):
    x = near(1.7e9)
    path, module = file_of(x, x.mean((1, 2)), tmp_path), Net(lambda x: x - 1.7e9, lambda y: y + 1.7e9)
    with refused(r"near 1,700,000,000 that float32 would lose their differences.*\.double\(\)"):
        train(path, module, steps=2)
    run = train(path, module.double(), steps=60, learning_rate=0.1)
    assert_close(run.module(x)[:, 0], x.mean((1, 2)), atol=0.1, rtol=0)


class MaskFirst(nn.Module):
    """Its convolution reads the values in the padding."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(1, 1, 3, padding=1)

    def forward(self, mask, x):
        return (self.convolution(x.mT)[:, 0] * mask).sum(1)


def test_zeros_in_the_padding_stay_zeros(tmp_path):
    x, real = near(PRESSURE), torch.arange(3) <= torch.arange(100)[:, None] % 3
    path = file_of(x, x[:, 0, 0] + x[:, 1, 0], tmp_path, real)
    run = train(path, MaskFirst(), steps=2)
    assert_close(run.module(real, x * real[..., None]), run.predict(path), atol=1e-4, rtol=0)


def test_a_trained_module_can_be_trained_again(tmp_path):
    x = near(PRESSURE)
    path = file_of(x, x.mean((1, 2)), tmp_path)
    trained = train(path, Net(), steps=60, learning_rate=0.1).module
    train(path, trained, steps=1, learning_rate=1e-6).save(tmp_path / "again")
    assert_close(load_run(tmp_path / "again", module=Net()).module(x), trained(x), atol=1e-3, rtol=0)
    centred = (x - PRESSURE).float()
    run = train((centred, centred.mean((1, 2))), trained, steps=1, learning_rate=1e-6)
    assert_close(run.module(centred)[:, 0], run.predict(centred))
