"""`train` works on a copy of a user's module. The copy trains wholly, and the original stays as it was."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import load_run, run_sweep, sweep_grid, sweep_strength, train, train_many
from permlab.auditing import load_model
from permlab.training import Settings
from support import refused


class Linked(nn.Module):
    """`link` makes the function by which `forward` reaches the first layers."""

    def __init__(self, link=lambda self: self.a):
        super().__init__()
        torch.manual_seed(1)
        self.a, self.b = nn.Sequential(nn.Linear(4, 3, bias=False), nn.BatchNorm1d(3)), nn.Linear(3, 1)
        self.phi = [link(self)]

    def forward(self, x):
        return self.b(self.phi[0](x))

    def first(self, x):
        return self.a(x)


def hooked(self):
    relay = nn.Identity()
    relay.register_forward_hook(lambda layer, inputs, output: self.a(output))
    return relay


def through_a_list(self):
    layers = list(self.a)
    return lambda x: layers[1](layers[0](x))


LINKS = {
    "closure": lambda self: lambda x: self.a(x),
    "default": lambda self: lambda x, layer=self.a: layer(x),
    "method-in-closure": lambda self: (lambda method: lambda x: method(x))(self.first),
    "partial": lambda self: partial(lambda x: self.a(x)),
    "list": through_a_list,
    "hook": hooked,
    "compiled": lambda self: torch.compile(self.first, backend="eager"),
}


def assert_untouched(module, state):
    assert all(each.grad is None for each in module.parameters())
    assert_close(module.state_dict(), state, atol=0, rtol=0)


@pytest.mark.parametrize("link", LINKS)
def test_a_layer_behind_a_function_trains_as_any_other(link, data):
    module = Linked(LINKS[link])
    state = copy.deepcopy(module.state_dict())
    run, plain = train(data, module, steps=4), train(data, Linked(), steps=4)
    assert_untouched(module, state)
    assert_close(run.module.state_dict(), plain.module.state_dict())
    assert_close(run.at(1).predict(data[0]), plain.at(1).predict(data[0]))


def test_a_compiled_forward_trains_the_copy(data):
    module = Linked()
    module.forward = torch.compile(module.forward, backend="eager")
    state = copy.deepcopy(module.state_dict())
    assert_close(train(data, module, steps=4).module.state_dict(), train(data, Linked(), steps=4).module.state_dict())
    assert_untouched(module, state)


def test_weights_that_the_copy_cannot_own_are_refused_and_left_alone(data, monkeypatch):
    module = Linked(lambda self: lambda x: globals()["MODULE"].a(x))
    monkeypatch.setitem(globals(), "MODULE", module)
    state = copy.deepcopy(module.state_dict())
    with refused("through a global variable"):
        train(data, module, steps=2)
    assert_untouched(module, state)
    with refused(r"a weight of shape .* not registered.*nn.ModuleList"):
        train(data, Linked(lambda self: nn.Linear(4, 3)), steps=2)


@pytest.mark.parametrize("freeze", [lambda net: net.a[1].eval(), lambda net: net.eval().a.requires_grad_(False)])
def test_a_frozen_batch_norm_keeps_its_statistics(freeze, data):
    module = Linked()
    freeze(module)
    assert_close(train(data, module, steps=2).module.a[1].running_mean, torch.zeros(3), atol=0, rtol=0)


def test_a_module_that_was_only_left_in_evaluation_mode_trains_its_batch_norm(data):
    assert train(data, Linked().eval(), steps=2).module.a[1].num_batches_tracked == 2


def test_sparse_embeddings_train_as_dense_ones(data):
    def network(sparse):
        torch.manual_seed(1)
        return nn.Sequential(nn.EmbeddingBag(5, 3, sparse=sparse), nn.Tanh(), nn.Linear(3, 1))

    ids = torch.randint(5, (40, 4))
    sparse, dense = (train((ids, data[1]), network(each), steps=4).module for each in (True, False))
    assert_close(sparse.state_dict(), dense.state_dict())


def test_a_module_that_draws_in_evaluation_mode_leaves_the_global_generator_alone(data):
    module = Linked(lambda self: lambda x: self.a(x) + torch.randn(3))
    state = torch.get_rng_state()
    assert train(data, module, steps=2).metrics == train(data, module, steps=2).metrics
    assert torch.equal(torch.get_rng_state(), state)


def build():
    return nn.Linear(4, 1)


def initial_weight(seed):
    torch.manual_seed(seed)
    return build().weight


def test_a_function_gives_each_seed_its_own_initial_weights(data, tmp_path):
    still = {"steps": 1, "learning_rate": 1e-12}
    runs = train_many(data, build, seeds=3, **still)
    runs += [train(data, build, seed=7, **still), *sweep_strength(data, build, strengths=[0, 1], seed=5, **still).runs]
    assert {run.settings.seed for run in runs} == {0, 1, 2, 5, 7}
    for run in runs:
        assert_close(run.module.weight, initial_weight(run.settings.seed))
    runs[1].save(tmp_path / "run")
    assert torch.equal(load_run(tmp_path / "run", module=build).module.weight, runs[1].module.weight)


def test_a_sweep_takes_a_function_or_a_module(data, tmp_path):
    module, still = nn.Sequential(build()), {"steps": 1, "learning_rate": 1e-12}
    grid = sweep_grid([data], build, seeds=2, options=still) + sweep_grid([data], module, options=still)
    *built, given = (each.load().module for each in run_sweep(grid, workers=1, folder=tmp_path).outcomes)
    assert_close([each.weight for each in built], [initial_weight(0), initial_weight(1)])
    assert_close(given.state_dict(), module.state_dict())


def test_a_function_that_returns_the_users_one_module_does_not_change_it(data):
    module = Linked()
    state = copy.deepcopy(module.state_dict())
    train(data, lambda: module, steps=2)
    assert_untouched(module, state)


@pytest.mark.parametrize(
    ("function", "message"), [(lambda x: x, "cannot be called without arguments"), (lambda: 3, "returned a int")]
)
def test_a_function_that_builds_no_module_is_refused(function, message, data):
    with refused(message):
        train(data, function)


def test_the_command_lines_function_gives_each_seed_its_own_initial_weights(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("import torch\ndef build(): return torch.nn.Linear(4, 1), torch.randn(20, 4), torch.randn(20)")
    own = load_model(f"{file}:build")
    for seed in (0, 1):
        model = Settings.of(own.task, own.module, seed=seed).build_model()
        assert_close(model.network.module.weight, initial_weight(seed))
