"""The penalty in a user's own loop: other outputs, PyG batches, and half precision."""

import pytest
import torch
from own_architectures import CASES, shuffled_error, trained_model
from torch import nn
from torch_geometric.nn import GCNConv, global_add_pool

from audited import graphs
from permlab import Birkhoff, Sets

PENALTIES = {
    "shuffling": Birkhoff.shuffling(1.0),
    "swaps": Birkhoff(1, 2),
    "small steps": Birkhoff(1, 0.01),
    "default": Birkhoff(),
    "tangent-prop": Birkhoff(1, style="tangent-prop"),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_an_equivariant_layer_is_not_charged_and_one_that_reads_in_sequence_is(name):
    layer, x = nn.Linear(3, 4).double(), torch.randn(8, 5, 3, dtype=torch.float64)
    sets = Sets(x, torch.arange(5) < torch.randint(2, 6, (8, 1)))
    assert PENALTIES[name](lambda x, mask: layer(x), sets) < 1e-10
    assert PENALTIES[name](lambda x, mask: layer(x).cumsum(1), sets) > 0.01
    assert PENALTIES[name](lambda x, mask: layer(x), sets, output="invariant") > 0.01


@pytest.mark.parametrize("wrap", [lambda *parts: parts, lambda rows, pooled: {"rows": rows, "pooled": pooled}])
def test_every_tensor_of_a_tuple_or_a_dictionary_counts(wrap):
    x, penalty = torch.randn(8, 5, 3), Birkhoff.shuffling()
    assert penalty(lambda x: wrap(x.tanh(), x.amax(1)), x) == 0
    assert penalty(lambda x: wrap(x.tanh(), x[:, 0]), x) > 0.1
    assert penalty(lambda x: wrap(x.cumsum(1), x.amax(1)), x) > 0.1


@pytest.mark.parametrize("name", ["shuffling", "swaps", "default"])
def test_a_pyg_batch_is_relabelled_with_its_edges(name):
    convolution, batch = GCNConv(4, 3), graphs(5, 7)

    def rows(data):
        return convolution(data.x, data.edge_index)

    assert PENALTIES[name](rows, batch) < 1e-5
    assert PENALTIES[name](lambda data: global_add_pool(rows(data), data.batch), batch) < 1e-5
    assert PENALTIES[name](lambda data: rows(data).cumsum(0), batch) > 0.01


def test_a_small_step_has_the_same_gradient_under_autocast():
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(24, 32), nn.Tanh(), nn.Linear(32, 1)), torch.randn(64, 8, 3)

    def gradient(autocast):
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            cost = Birkhoff(on="input")(model, x, seed=0)
        return torch.autograd.grad(cost, model[1].weight)[0].flatten()

    assert torch.cosine_similarity(gradient(True), gradient(False), 0) > 0.999


@pytest.mark.slow
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("perceptron", "GCN"))])
def test_the_shuffling_penalty_cuts_the_shuffled_error_threefold(name, autocast):
    models = (trained_model(CASES[name], 300, each, autocast=autocast) for each in (None, Birkhoff.shuffling()))
    plain, penalised = (shuffled_error(CASES[name], model, 1) for model in models)
    assert penalised < plain / 3
