"""No penalty grows as ε shrinks, on inputs with equal features, as the atoms of a molecule have."""

import pytest
import torch

from permlab import Birkhoff, Graphs, PermlabError, Sets, train
from permlab.models import MODELS
from permlab.models.layers import Shape
from support import refused

N = 6
JUMPING = {"rp-duvenaud", "k-ary", "sort-pooling"}
"""They number equal nodes, or sort whole rows by one feature in which rows can tie."""


def network_and_batch(name, **options):
    model = MODELS[name]
    x = torch.randint(2, (16, N, 2)).double()
    edges = (torch.rand(16, N, N) < 0.4).triu(1).double()
    batch = Sets(x) if model.kind == "sets" else Graphs(x, edges + edges.mT)
    network = model.network(
        Shape(2, 1, N, edges=int(model.kind != "sets"), coordinates=2), {**model.options, **options}
    )
    return network.double().eval(), batch


def at_two_steps(network, batch):
    return [float(Birkhoff(1, step, on="input")(network, batch, seed=0).detach()) for step in (1e-3, 1e-6)]


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.kind != "nodes"])
def test_a_small_step_on_each_model_of_the_catalogue_has_a_limit_or_is_refused(name):
    network, batch = network_and_batch(name)
    try:
        longer, shorter = at_two_steps(network, batch)
    except PermlabError:
        assert name in JUMPING
    else:
        assert shorter == pytest.approx(longer, rel=0.2)


def test_the_refusal_names_remedies_that_work():
    network, batch = network_and_batch("rp-duvenaud")
    with refused(r"jumps.*1/ε; use Birkhoff.shuffling\(\), or id_scheme='modulo'"):
        Birkhoff(on="input")(network.float(), batch)
    assert 0 < Birkhoff()(network, batch, seed=0) == Birkhoff.shuffling()(network, batch, seed=0) < 1
    longer, shorter = at_two_steps(*network_and_batch("rp-duvenaud", id_scheme="modulo"))
    assert 0 < shorter == pytest.approx(longer, rel=0.2)


def test_ids_for_ties_are_not_refused_where_all_nodes_are_equal():
    network, batch = network_and_batch("rp-duvenaud")
    longer, shorter = at_two_steps(network, Graphs(torch.ones_like(batch.x), batch.adj))
    assert 0 < shorter == pytest.approx(longer, rel=0.2)


def test_training_refuses_a_model_that_jumps():
    with refused("jumps"):
        train("digits", "k-ary", penalty=Birkhoff(on="input"), steps=1, jitter=0)


def test_a_jump_that_appears_late_in_training_is_found_too():
    def model(x):
        return (x[:, 0] == x[:, 0].round()).float()

    penalty, x = Birkhoff(on="input", scheme="center"), torch.randn(32, 5)
    assert all(penalty(model, x) == 0 for _ in range(20))
    with refused("jumps as soon as"):
        for _ in range(16):
            penalty(model, (9 * x).round())
