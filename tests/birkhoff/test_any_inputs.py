"""The shuffling penalty takes what the audit takes, and is zero where the audit passes."""

from collections import UserDict
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import SAGEConv, global_add_pool
from torch_geometric.utils import to_dense_batch

from permlab import Birkhoff, Index, Lengths, Mask, Sets, audit, train
from support import refused

SHUFFLING = Birkhoff.shuffling(1.0)
DRAW = torch.Generator().manual_seed(0)
X, Y = torch.randn(5, 6, 3, generator=DRAW), torch.randn(5, 4, 3, generator=DRAW)
LENGTHS = torch.tensor([5, 3, 4, 2, 5])
REAL = torch.arange(6) < LENGTHS[:, None]
FULL = torch.arange(6) < torch.tensor([[6], [3], [4], [2], [5]])
TOKENS, TABLE = torch.randint(1, 20, (5, 6), generator=DRAW) * FULL, torch.randn(20, 3, generator=DRAW)
NEIGHBOURS = torch.randint(6, (5, 6, 2), generator=DRAW)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def total(x, real):
    return (x.tanh() * real[..., None]).sum(1)


def total_loss(x, mask):
    return total(x, mask).sum()


def graph(n, **more):
    edges = torch.randint(n, (2, 3 * n), generator=DRAW)
    return Data(torch.randn(n, 3, generator=DRAW), edges, torch.randn(3 * n, 1, generator=DRAW), **more)


def convolved(x, edge_index, weights=1):
    return x.index_add(0, edge_index[1], x[edge_index[0]].tanh() * weights)


def typed(users, items):
    data = HeteroData()
    data["user"].x, data["item"].x = (torch.randn(n, 3, generator=DRAW) for n in (users, items))
    data["user", "item"].edge_index = torch.stack([torch.randint(n, (9,), generator=DRAW) for n in (users, items)])
    return data


def bought(users, data):
    source, target = data["user", "item"].edge_index
    return data["item"].x.index_add(0, target, users[source])


GRAPHS = Batch.from_data_list([graph(n) for n in (4, 7, 5)])
LINKED = Batch.from_data_list([graph(n, edge_label_index=torch.randint(n, (2, n - 2), generator=DRAW)) for n in (4, 7)])
EQUIVARIANT = {"output": "equivariant"}
# Each case makes a model from `f`, which is the identity or else depends on the order along an axis.
CASES = {
    "a tuple": (lambda f: lambda x, mask: total(f(x, 1), mask), (X, FULL), {}),
    "an opposite mask": (lambda f: lambda x, pad: total(f(x, 1), ~pad), (X, ~FULL), {}),
    "NumPy": (
        lambda f: lambda x, mask: total(f(torch.as_tensor(x), 1), torch.as_tensor(mask)),
        (X.numpy(), FULL.numpy()),
        {},
    ),
    "a list of lengths": (
        lambda f: lambda x, lengths: total(f(x, 1), torch.arange(x.shape[1]) < torch.tensor(lengths)[:, None]),
        {"x": X, "lengths": LENGTHS.tolist()},
        {},
    ),
    "tokens": (
        lambda f: lambda input_ids, attention_mask: {"logits": total(f(TABLE[input_ids], 1), attention_mask)},
        UserDict(input_ids=TOKENS, attention_mask=FULL.long()),
        {"ordered": False},
    ),
    "time first": (
        lambda f: lambda x, lengths: f(x, 0)[: max(lengths)].tanh(),
        (X.transpose(0, 1), LENGTHS),
        {"axes": ("n b _", Lengths("b", of="n")), "returns": "n b _"},
    ),
    "only the real rows": (lambda f: lambda x, mask: f(x, 1)[mask], (X, REAL), {"axes": ("b n _", Mask("b n"))}),
    "two sets": (lambda f: lambda x, y: x @ f(y, 1).mT, (X, Y), {"axes": ("b n _", "b m _")}),
    "one is ordered": (
        lambda f: lambda x, y: f(x, 1) @ y.cumsum(1).mT,
        (X, Y),
        {"axes": ("b n _", "b t _"), "ordered": "t"},
    ),
    "a shared set": (lambda f: lambda x, y: x @ f(y, 0).T, (X, Y[0]), {"axes": ("b n _", "m _")}),
    "neighbours": (
        lambda f: lambda x, near: f(x, 1)[torch.arange(len(x))[:, None, None], near].sum(2),
        (X, NEIGHBOURS),
        {"axes": ("b n _", Index("b n _", into="n"))},
    ),
    "a list of sets": (
        lambda f: lambda sets: torch.stack([f(x, 0).tanh().sum(0) for x in sets]),
        [x[:n] for x, n in zip(X, LENGTHS, strict=True)],
        {},
    ),
    "packed tensors": (
        lambda f: lambda x, edge_index, batch: global_add_pool(convolved(f(x, 0), edge_index), batch),
        (GRAPHS.x, GRAPHS.edge_index, GRAPHS.batch),
        {},
    ),
    "the edges of a graph": (
        lambda f: lambda data: convolved(data.x, data.edge_index, f(data.edge_attr, 0)).sum(0),
        graph(6),
        {},
    ),
    "a row for each edge": (lambda f: lambda data: f(data.x, 0)[data.edge_index[0]], GRAPHS, EQUIVARIANT),
    "padded rows of graphs": (lambda f: lambda data: to_dense_batch(f(data.x, 0), data.batch)[0], GRAPHS, EQUIVARIANT),
    "types of nodes": (lambda f: lambda data: bought(f(data["user"].x, 0), data), typed(4, 6), {}),
    "a batch of those": (
        lambda f: lambda data: bought(f(data["user"].x, 0), data),
        Batch.from_data_list([typed(4, 6), typed(3, 5)]),
        {},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_penalty_is_zero_where_the_audit_passes_and_has_a_gradient_where_it_finds_order(name):
    build, inputs, options = CASES[name]
    weight = torch.tensor(0.3, requires_grad=True)
    right, wrong = build(lambda x, dim: x * weight.float()), build(lambda x, dim: x + weight.float() * x.cumsum(dim))
    found = (
        audit(each, inputs, checks=("order", "edge-order"), max_calls=40, **options).findings for each in (right, wrong)
    )
    assert [bool(each) for each in found] == [False, True]
    for _ in range(2):  # The second call uses what the first has found.
        assert SHUFFLING(right, inputs, **options) < 1e-5
        charged = SHUFFLING(wrong, inputs, **options)
        assert charged > 0.01 and torch.autograd.grad(charged, weight)[0].abs() > 0


@pytest.mark.parametrize("read", [lambda x, mask: total(x.cumsum(1), mask), lambda x, mask: x.cumsum(1)])
def test_every_form_of_one_batch_gets_the_same_penalty(read):
    expected = SHUFFLING(read, Sets(X, FULL), seed=0)
    assert_close(SHUFFLING(read, (X, FULL), seed=0), expected)
    assert_close(SHUFFLING(lambda x, pad: read(x, ~pad), {"x": X, "pad": ~FULL}, seed=0), expected)


@pytest.mark.parametrize("penalty", [SHUFFLING, Birkhoff(1, 2)], ids=["shuffling", "swaps"])
def test_one_example_may_lose_its_batch_axis(penalty):
    assert penalty(lambda x: x.squeeze(), X[:1]) < 1e-5 < penalty(lambda x: x.cumsum(1).squeeze(), X[:1], seed=0)


def test_an_output_may_end_with_the_longest_example_or_be_a_declared_loss():
    assert SHUFFLING(lambda x, mask: x[:, : int(mask.sum(1).max())], Sets(X, REAL)) == 0
    assert SHUFFLING(total_loss, (X, FULL), returns="") < 1e-5 < SHUFFLING(lambda x: x[:, 0].sum(), X, returns="")


def test_a_batch_may_hold_more_graphs_than_an_audit_takes(monkeypatch):
    for module in ("calling.structure", "birkhoff.passes"):
        monkeypatch.setattr(f"permlab.{module}.MAX_EXAMPLES", 2)
    assert SHUFFLING(lambda data: data.x, GRAPHS) == 0 < SHUFFLING(lambda data: data.x.cumsum(0), GRAPHS)


def test_later_batches_may_have_other_sizes_and_an_opposite_mask():
    def model(x, mask):
        real = mask if mask[0, 0] else ~mask
        return total(x, torch.arange(x.shape[1]) < real.sum(1, keepdim=True))

    for inputs in ((X, FULL), (X[:3, :5], FULL[:3, :5]), (X, ~FULL)):
        assert SHUFFLING(model, inputs) < 1e-5


def test_edges_that_came_sorted_by_target_stay_sorted():
    data, sequential, mean = GRAPHS.sort(sort_by_row=False), SAGEConv(3, 3, "lstm"), SAGEConv(3, 3)
    assert SHUFFLING(sequential, data) > 1e-3 > 100 * SHUFFLING(mean, data)


def test_the_pairs_of_a_batch_keep_their_order():
    assert SHUFFLING(lambda data: data.x[data.edge_label_index].prod(0).sum(1), LINKED) < 1e-5
    assert SHUFFLING(lambda data: data.x.cumsum(0)[data.edge_label_index].prod(0).sum(1), LINKED) > 0.01


def test_a_model_may_differentiate_inside_its_forward_pass():
    def forces(data):
        x = data.x.requires_grad_()
        return torch.autograd.grad(convolved(x, data.edge_index).square().sum(), x, create_graph=True)[0]

    assert SHUFFLING(forces, GRAPHS) < 1e-4


def test_what_cannot_be_shuffled_is_refused():
    data = Batch.from_data_list([graph(n, pairs=torch.randn(n * n)) for n in (4, 5)])
    assert SHUFFLING(lambda data: data.x, data) == 0
    with refused('reads "pairs".*declare it in axes'):
        SHUFFLING(lambda data: data.x * data.pairs[0], data)
    with refused("no axis to shuffle"):
        SHUFFLING(lambda x: x.sum(1), X, ordered=True)
    with refused("takes only Sets.*Birkhoff.shuffling"):
        Birkhoff(epsilon=0.01)(total, (X, FULL))


@pytest.mark.parametrize("inputs", [X, (X,)], ids=["tensor", "tuple"])
def test_a_pooling_with_as_many_queries_as_elements_is_not_charged(inputs):
    assert SHUFFLING(lambda x: (X[0] @ x.mT).softmax(-1) @ x, inputs) < 1e-5


class DeepSets(nn.Module):
    def __init__(self, dropout, ordered=False, call=lambda f, x: f(x)):
        super().__init__()
        torch.manual_seed(1)
        self.phi = nn.Sequential(nn.Linear(3, 8), nn.Dropout(dropout), nn.Tanh())
        self.rho, self.ordered, self.call = nn.Sequential(nn.BatchNorm1d(8), nn.Linear(8, 1)), ordered, call

    def forward(self, x):
        return self.rho(self.call(self.phi, x.cumsum(1) if self.ordered else x).mean(1))


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: lambda x: m(x)], ids=["module", "function"])
def test_dropout_adds_nothing_to_the_penalty_and_stays_in_the_outputs(wrap):
    model = DeepSets(0.5)
    for _ in range(2):
        assert SHUFFLING(wrap(model), X) < 1e-5
        torch.manual_seed(2)
        outputs, extra = SHUFFLING.with_outputs(wrap(model), X, seed=0)
        torch.manual_seed(2)
        assert_close(outputs, model(X))
        assert extra < 1e-5
    assert all(layer.training for layer in model.modules())
    assert_close(*(SHUFFLING(wrap(DeepSets(p, ordered=True)), X, seed=0) for p in (0.5, 0)))


def test_dropout_inside_attention_and_a_recurrent_layer_is_switched_off():
    assert SHUFFLING(nn.TransformerEncoderLayer(3, 1, 8, 0.5, batch_first=True), X) < 1e-5
    layer = nn.GRU(3, 4, 2, dropout=0.5, batch_first=True)
    found = SHUFFLING(lambda x: layer(x)[0][:, -1], X, seed=0)
    assert layer.dropout == 0.5
    assert_close(found, SHUFFLING(lambda x: layer.eval()(x)[0][:, -1], X, seed=0))


@pytest.mark.parametrize("reentrant", [False, True])
def test_dropout_under_a_checkpoint_has_the_right_gradient(reentrant):
    def gradient(**call):
        model = DeepSets(0.5, ordered=True, **call)
        outputs, extra = SHUFFLING.with_outputs(model, X.clone().requires_grad_(), seed=0)
        (outputs.square().sum() + extra).backward()
        assert model.phi[1].training
        return model.phi[0].weight.grad

    assert_close(gradient(call=partial(checkpoint, use_reentrant=reentrant)), gradient())


def test_the_penalty_leaves_the_training_of_an_invariant_module_with_dropout_alone():
    x = torch.randn(60, 6, 3)
    module = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5), nn.AdaptiveMaxPool2d((1, 8)), nn.Linear(8, 1))
    runs = (train((x, x.sum((1, 2))), module, steps=1, penalty=Birkhoff.shuffling(each)) for each in (1e-9, 100))
    assert_close(*(run.module.state_dict() for run in runs))


@pytest.mark.parametrize("penalty", [Birkhoff(1, 2), Birkhoff(1, None, scheme="permutation")])
def test_a_step_to_a_true_permutation_does_not_charge_dropout(penalty):
    model = DeepSets(0.5)
    torch.manual_seed(2)
    outputs, extra = penalty.with_outputs(model, X, seed=0)
    torch.manual_seed(2)
    assert_close(outputs, model(X))
    assert max(extra, penalty(model, X)) < 1e-5
    with_dropout, without = (penalty(DeepSets(p, ordered=True), X, seed=0) for p in (0.5, 0))
    assert_close(with_dropout, without)
    assert without > 1e-3


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_that_holds_only_functional_dropout_has_the_right_gradient(reentrant):
    class Net(nn.Linear):
        def forward(self, x):
            rows = self.call(lambda h: nn.functional.dropout(h.tanh(), 0.5, self.training), super().forward(x))
            return rows.cumsum(1).sum(1)

    def gradient(call):
        torch.manual_seed(0)
        model = Net(3, 4)
        model.call = call
        SHUFFLING(model, X, seed=0).backward()
        return model.weight.grad

    assert_close(gradient(partial(checkpoint, use_reentrant=reentrant)), gradient(lambda f, h: f(h)))


def test_class_labels_beside_token_types_of_zero_are_not_taken_for_lengths():
    def classifier(input_ids, attention_mask, token_type_ids, labels):
        return (TABLE[input_ids] * attention_mask[..., None]).sum(1)

    tokens = {"input_ids": TOKENS, "attention_mask": FULL.long(), "token_type_ids": 0 * TOKENS}
    assert SHUFFLING(classifier, tokens | {"labels": torch.tensor([0, 1, 1, 0, 1])}, ordered=False) < 1e-5


def test_tokens_are_shuffled_only_on_request():
    def first(input_ids):
        return TABLE[input_ids[:, 0]]

    with refused("pass ordered=False"):
        SHUFFLING(first, {"input_ids": TOKENS})
    assert SHUFFLING(first, {"input_ids": TOKENS}, ordered=False, seed=0) > 0


@pytest.mark.parametrize("form", [lambda x: x, lambda x: {"x": x}], ids=["tensor", "mapping"])
def test_padding_without_a_mask_stays_in_place_also_in_a_later_batch(form):
    def by_length(x):  # It is invariant as long as the padding comes last.
        return (x * (torch.arange(8) < x.any(2).sum(1, keepdim=True))[..., None]).sum(1)

    x = torch.randn(3, 8, 4)
    padded = x * (torch.arange(8) < torch.tensor([[8], [3], [5]]))[..., None]
    assert audit(by_length, form(padded), max_calls=60).passed
    assert all(SHUFFLING(by_length, form(each), seed=0) < 1e-5 for each in (x, padded, x))
    assert SHUFFLING(lambda x: x[:, 0], form(padded), seed=0) > 0.1
