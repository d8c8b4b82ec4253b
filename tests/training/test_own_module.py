"""Training a user's own module, and training on their own tensors."""

import copy
import json

import pytest
import torch
from torch import nn

from permlab import Birkhoff, Graphs, Sets, load_run, sweep_strength, train, train_many
from support import refused


class Positional(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.positions = nn.Linear(1, 16), nn.Parameter(0.5 * torch.randn(6, 16))
        self.dropout, self.head = nn.Dropout(0.05), nn.Linear(16, 1)

    def forward(self, x):
        return self.head(self.dropout(self.lift(x) + self.positions).tanh().amax(1))


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(3, 4), nn.Linear(4, 3, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, ids, mask):
        assert (ids.dtype, ids.shape[1:]) == (torch.long, (5,))
        return self.head((self.embedding(ids) * mask[..., None]).sum(1))


def ascending(count=600):
    x = torch.randn(count, 6, 1).sort(1).values
    return x, x[:, -1, 0]


@pytest.fixture(autouse=True)
def short_curves(monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 2)


def test_a_copy_is_trained_and_works_alone_and_the_seed_fixes_its_dropout():
    module, data = Positional(), ascending()
    weights, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    run, again = (train(data, module, steps=40) for _ in range(2))
    assert all(torch.equal(value, module.state_dict()[name]) for name, value in weights.items())
    assert torch.equal(state, torch.get_rng_state())
    assert run.metrics == again.metrics and run.history[-1]["loss"] < run.history[0]["loss"]
    torch.testing.assert_close(run.module(data[0])[:, 0], run.predict(data[0]))


@pytest.mark.parametrize("remedy", [{"penalty": Birkhoff.shuffling()}, {"pi_sgd": True}], ids=["penalty", "pi-sgd"])
@pytest.mark.sampled(every=2)
def test_the_penalty_and_pi_sgd_lower_the_shuffled_error(remedy):
    module, data = Positional(), ascending()
    plain, mended = (train(data, module, steps=300, learning_rate=0.02, **each) for each in ({}, remedy))
    assert mended.metrics["test_permuted"] < plain.metrics["test_permuted"] / 2


def test_a_penalty_names_the_modules_own_parts():
    assert train(ascending(50), Positional(), steps=2, penalty=Birkhoff(on="positions", measure="head")).metrics
    with refused("Positional has no parameter or layer named 'encoding'"):
        train(ascending(50), Positional(), penalty=Birkhoff(on="encoding"))


def test_the_default_penalty_is_zero_for_an_invariant_module():
    class Largest(nn.Linear):
        def forward(self, x):
            return super().forward(x).amax(1)

    module, data = Largest(1, 1), ascending(50)
    plain, penalised = (train(data, module, steps=3, penalty=each) for each in (None, Birkhoff()))
    torch.testing.assert_close(penalised.module.state_dict(), plain.module.state_dict())


def test_a_run_holds_no_code_and_loads_into_the_module_supplied(tmp_path):
    ids, mask = torch.randint(3, (60, 5)), torch.arange(5) < torch.randint(1, 6, (60, 1))
    run = train((Sets(ids, mask), ids[:, 0]), Tokens(), steps=3, penalty=Birkhoff.shuffling())
    run.save(tmp_path / "run")
    assert {file.suffix for file in (tmp_path / "run").iterdir()} == {".json", ".safetensors"}
    assert json.loads((tmp_path / "run" / "run.json").read_bytes())["settings"]["module"]["name"] == "Tokens"
    fresh = Tokens()
    assert torch.equal(load_run(tmp_path / "run", module=fresh).scores(Sets(ids, mask)), run.scores(Sets(ids, mask)))
    assert torch.equal(fresh.embedding.weight, run.module.embedding.weight)
    with refused(r"^this run holds the weights of your own Tokens.*module=Tokens"):
        load_run(tmp_path / "run")
    with refused("do not fit this module"):
        load_run(tmp_path / "run", module=Positional())


def test_either_may_be_the_users_alone():
    flat = nn.Sequential(nn.Flatten(), nn.Linear(10, 1))
    assert train("first-large", flat, steps=2).predict(torch.ones(3, 10)).shape == (3,)
    x, adj = torch.randn(30, 4, 2), (torch.rand(30, 4, 4) < 0.5).float()
    assert train((Graphs(x, adj), adj.sum((1, 2))), "gin", steps=2).predict(Graphs(x, adj)).shape == (30,)
    assert len(train_many(ascending(30), "deepsets", seeds=3, steps=2)) == 3


@pytest.mark.slow
def test_a_sweep_on_a_users_module_finds_that_order_matters():
    x = torch.randn(1500, 6, 1)
    module = nn.Sequential(nn.Flatten(), nn.Linear(6, 2))
    sweep = sweep_strength((x, (x[:, 0, 0] > 0).long()), module, strengths=(0, 16), steps=200, learning_rate=0.05)
    assert (sweep.order_matters, sweep.runs[-1].settings.penalty.style) == (True, "shuffle")


@pytest.mark.parametrize(
    ("data", "module", "message"),
    [
        (lambda: ascending(20), lambda: nn.Linear(1, 1), r"returned shape \(8, 6, 1\).*one number for each example"),
        (lambda: ascending(20), lambda: nn.Linear(3, 1), r"raised RuntimeError on inputs of shape \(8, 6, 1\)"),
        (lambda: ascending(20), lambda: torch.jit.script(nn.Linear(1, 1)), "TorchScript"),
        (lambda: ascending(20), nn.Flatten, "no trainable parameter"),
        (lambda: (torch.ones(20, 6, 1), torch.ones(19)), Positional, "20 examples, but the targets"),
        (lambda: ([torch.randn(5 + k % 2, 1) for k in range(20)], torch.randn(20)), Positional, "takes no mask"),
        (lambda: (torch.randn(20, 6, 2, 2), torch.randn(20)), lambda: "deepsets", "pass your own module"),
    ],
)
def test_what_cannot_be_trained_is_refused(data, module, message):
    with refused(message):
        train(data(), module(), steps=2)
