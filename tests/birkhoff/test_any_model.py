"""The penalty on models as users write them: with state, other masks, and outputs whose shapes mislead."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, SGConv

from permlab import Birkhoff, JanossyPooling, Sets, noisy_latent, sort_embedding, train
from permlab.pooling import AttentionPooling
from support import refused

SHUFFLING = Birkhoff.shuffling()
PENALTIES = pytest.mark.parametrize("penalty", [SHUFFLING, Birkhoff(1, 2)], ids=["shuffling", "swaps"])
X = torch.randn(16, 6, 3, generator=torch.Generator().manual_seed(0))
REAL = torch.arange(6) < 2 + torch.arange(16)[:, None] % 5
PADDED = Sets(X, REAL).zeroed()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def graph(pairs=20):
    edges, labelled = torch.randint(30, (2, 90)), torch.randint(30, (2, pairs))
    return Data(torch.randn(30, 3), edges, train_mask=torch.arange(30) < 10, edge_label_index=labelled)


def perceptron(activation):
    return nn.Sequential(nn.Flatten(), nn.Linear(18, 8), activation, nn.Linear(8, 1))


class OwnCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.cache, self.calls = {}, []

    def forward(self, x, edge_index):
        self.calls.append(len(x))
        source, target = self.cache.setdefault("edges", edge_index)
        return x.index_add(0, target, x[source])


@pytest.mark.parametrize("is_filled", [False, True])
@pytest.mark.parametrize("build", [partial(GCNConv, 3, 4, cached=True), partial(SGConv, 3, 4, cached=True), OwnCache])
def test_a_cache_is_neither_filled_nor_read_by_the_shuffled_pass(build, is_filled):
    model, data = build(), graph()
    expected = copy.deepcopy(model)(data.x, data.edge_index)
    if is_filled:
        model(data.x, data.edge_index)
    assert SHUFFLING(model, data) < 1e-5
    outputs, extra = SHUFFLING.with_outputs(model, data)
    assert extra < 1e-5
    assert_close(outputs, expected)
    assert_close(model(data.x, data.edge_index), expected)
    assert not isinstance(model, OwnCache) or len(model.calls) == 2 + is_filled


def test_a_cache_inside_a_checkpoint_is_refused():
    layer, data = GCNConv(3, 4, cached=True), graph()
    layer(data.x, data.edge_index)
    with refused("switch the cache off"):
        SHUFFLING(lambda x, edge_index: checkpoint(layer, x, edge_index, use_reentrant=False), data)


def test_a_table_that_is_called_a_cache_is_kept():
    class Table(nn.Module):
        def forward(self, x):
            return (x * self.cos_cached[:, None]).sum(1)

    model = Table()
    model.cos_cached = torch.arange(6.0).cos()
    expected = SHUFFLING(lambda x: (x * torch.arange(6.0).cos()[:, None]).sum(1), X, seed=0)
    assert SHUFFLING(model, X, seed=0) == SHUFFLING(model, X, seed=0) == expected


@PENALTIES
@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: lambda x: m(x), lambda m: m.forward, partial, torch.jit.script]
)
def test_batch_norm_sees_only_the_pass_for_training(penalty, wrap):
    model = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(18), nn.Linear(18, 1))
    twin, given = copy.deepcopy(model), wrap(model)
    penalty(given, X).backward()
    assert_close(model.state_dict(), twin.state_dict())
    assert_close(penalty.with_outputs(given, X)[0], twin(X))
    assert_close(model.state_dict(), twin.state_dict())


@PENALTIES
def test_a_lazy_batch_norm_is_created_and_has_seen_nothing(penalty):
    lazy, plain = (nn.Sequential(nn.Flatten(), norm) for norm in (nn.LazyBatchNorm1d(), nn.BatchNorm1d(18)))
    assert_close(penalty(lazy, X, seed=0), penalty(plain, X, seed=0))
    assert_close(lazy.state_dict(), nn.Sequential(nn.Flatten(), nn.BatchNorm1d(18)).state_dict())


def test_a_lazy_batch_norm_that_a_function_calls_has_seen_nothing():
    norm = nn.LazyBatchNorm1d()
    SHUFFLING(lambda x: norm(x.flatten(1)), X)
    assert norm.num_batches_tracked == 0
    assert_close(norm(X.flatten(1)), nn.BatchNorm1d(18)(X.flatten(1)))


def read(x, mask):
    return (x * mask[..., None]).cumsum(1).sum(1)


@PENALTIES
@pytest.mark.parametrize(
    "model",
    [
        lambda x, padding_mask: read(x, ~padding_mask),
        lambda x, src_mask=None, src_key_padding_mask=None: read(x, ~src_key_padding_mask),
        lambda x, padding_mask: read(x, padding_mask),
        lambda x, lengths: read(x, torch.arange(6) < lengths[:, None]),
        lambda x, scale=1, *, mask: read(x, mask),
        lambda x, m=None, num_rounds=None: read(x, m),
        lambda x, mask: read(x, ~mask),
    ],
    ids=["padding", "second", "misnamed", "lengths", "keyword", "unnamed", "opposite"],
)
def test_the_padding_comes_in_the_form_that_the_model_takes(penalty, model):
    assert_close(penalty.with_outputs(model, PADDED, seed=0), (PADDED.feed(read), penalty(read, PADDED, seed=0)))


def test_a_bare_encoder_layer_gets_its_padding_mask():
    layer = nn.TransformerEncoderLayer(3, 1, 8, 0.0, batch_first=True)
    outputs, extra = SHUFFLING.with_outputs(layer, PADDED)
    assert_close(outputs, layer(PADDED.x, src_key_padding_mask=~REAL))
    assert extra < 1e-5


class TrueAtPadding(nn.Module):
    def __init__(self, leak=0):
        super().__init__()
        self.leak = leak

    def forward(self, x, mask):
        return read(x, ~mask) / (~mask).sum(1, keepdim=True) + self.leak * x.sum(1)


@pytest.mark.parametrize("batch", [PADDED, Sets(X, torch.ones_like(REAL))], ids=["padded", "full"])
def test_a_plain_mask_that_marks_the_padding_is_found(batch):
    model, leaking = TrueAtPadding(), TrueAtPadding(leak=1)
    assert SHUFFLING(model, batch, seed=0) == SHUFFLING(lambda x, mask: model(x, ~mask), batch, seed=0) > 0.01
    assert SHUFFLING(leaking, batch, seed=0) == SHUFFLING(lambda x, mask: leaking(x, ~mask), batch, seed=0) > 0.01


def test_a_model_that_reads_its_padding_keeps_the_mask_as_it_is():
    def model(x, mask):
        return (x + x.roll(-1, 1)) * mask[..., None]

    assert_close(SHUFFLING.with_outputs(model, PADDED)[0], PADDED.feed(model))


def test_the_mask_is_tried_once_also_for_a_new_lambda_in_each_step():
    layer, calls = TrueAtPadding(), []
    layer.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(2):
        calls.clear()
        SHUFFLING(lambda x, mask: layer(x, ~mask), PADDED)
    assert len(calls) == 2


def test_padding_that_a_model_cannot_be_told_is_refused():
    with refused("has no parameter for it; pass a function"):
        SHUFFLING(nn.Linear(3, 1), PADDED)
    with refused("move the padding of each example to its end"):
        SHUFFLING(lambda x, lengths: x.sum(1), Sets(X, REAL.flip(1)))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.positional_encoding = nn.Parameter(torch.zeros(6, 3))
        self.gru, self.head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x):
        return self.head(self.gru(x + self.positional_encoding)[0][:, -1])


class WithClassToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.positional_encoding = nn.Parameter(torch.eye(7, 1))

    def forward(self, x):
        return (nn.functional.pad(x, (0, 0, 1, 0)) + self.positional_encoding).tanh().mean(1)


def test_the_default_is_right_whatever_an_encoding_does():
    model = Recurrent()
    assert Birkhoff()(model, X, seed=0) == SHUFFLING(model, X, seed=0) > 0.01
    assert Birkhoff()(WithClassToken(), X) < 1e-6


@pytest.mark.parametrize("penalty", [Birkhoff(), Birkhoff(epsilon=0.01)], ids=["default", "step"])
def test_a_recurrent_module_with_an_encoding_trains(penalty):
    model, data = Recurrent(), (X.repeat(3, 1, 1), X.amax((1, 2)).repeat(3))
    nn.init.normal_(model.positional_encoding)
    plain, penalised = (train(data, model, steps=2, batch_size=4, penalty=each).module for each in (None, penalty))
    assert not torch.allclose(plain.positional_encoding, penalised.positional_encoding)


def pooled_with_six_seeds(x):
    return (X[0] @ x.mT).softmax(-1) @ x


@PENALTIES
@pytest.mark.parametrize(
    "model",
    [
        lambda x: sort_embedding(x, torch.eye(3)),
        pooled_with_six_seeds,
        lambda x: x @ x.mT,
        lambda x: x.mT,
        lambda x: x[..., 0],
    ],
    ids=["sorted", "seeds", "pairs", "channels first", "scores"],
)
def test_a_correct_model_is_not_charged_for_the_shape_of_its_output(penalty, model):
    assert penalty(model, X) < 1e-5


@PENALTIES
def test_a_model_that_depends_on_order_is_read_by_the_axes_that_follow_the_size(penalty):
    for model, kind in (
        (lambda x: pooled_with_six_seeds(x.cumsum(1)), "invariant"),
        (lambda x: x[..., 0] + 9 * torch.arange(x.shape[1]), "equivariant"),
    ):
        assert penalty(model, X, seed=0) == penalty(model, X, output=kind, seed=0) > 0.01


@PENALTIES
@pytest.mark.parametrize("n", [2, 6])
@pytest.mark.parametrize("scale", [0.02, 1, 10])
def test_a_model_of_one_size_is_read_by_the_shape_of_its_output(penalty, n, scale):
    layer, positions = nn.TransformerEncoderLayer(3, 1, 8, 0.0, batch_first=True), scale * torch.randn(n, 3)
    classifier = nn.Sequential(nn.Flatten(), nn.Linear(3 * n, 32), nn.ReLU(), nn.Linear(32, n))
    for model, kind in ((lambda x: layer(x + positions), "equivariant"), (classifier, "invariant")):
        assert penalty(model, X[:, :n], seed=0) == penalty(model, X[:, :n], output=kind, seed=0) > 0


def test_scores_that_clearly_move_with_the_elements_are_equivariant():
    def model(x):
        return x[..., 0] + 0.02 * torch.arange(6)

    assert SHUFFLING(model, X, seed=0) == SHUFFLING(model, X, output="equivariant", seed=0) > 0


def test_an_output_that_no_trial_explains_is_asked_about():
    with refused("by chance.*on axis 1.*output='invariant'"):
        SHUFFLING(nn.Sequential(nn.Flatten(), nn.Linear(18, 12), nn.Unflatten(1, (2, 6))), X)


@PENALTIES
def test_the_trials_are_made_once_also_for_a_new_lambda_in_each_step(penalty):
    layer, calls = nn.Linear(3, 4), []
    layer.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(2):
        calls.clear()
        penalty(lambda x: layer(x), X)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("pairs", "select"),
    [
        (20, lambda h, data: h[data.train_mask]),
        *((count, lambda h, data: h[data.edge_label_index].prod(0).sum(1)) for count in (20, 30, 90)),
    ],
)
def test_selected_nodes_and_link_scores_are_charged_only_for_order(pairs, select):
    layer, data = GCNConv(3, 4), graph(pairs)

    def model(data, slope):
        return select(layer(data.x, data.edge_index) + slope * torch.arange(30)[:, None], data)

    assert SHUFFLING(partial(model, slope=0), data) < 1e-5
    assert SHUFFLING(partial(model, slope=0.003), data) > 1e-3


def test_rows_that_are_selected_by_position_are_asked_about():
    with refused("not clear what the rows belong to.*select rows afterward"):
        SHUFFLING(lambda data: data.x[:10], graph())


def test_a_following_layer_may_work_in_place():
    model = perceptron(nn.ReLU(inplace=True))
    assert_close(Birkhoff.shuffling(measure="1")(model, X, seed=0), SHUFFLING(model[:2], X, seed=0))
    with noisy_latent(model, "1", noise=0) as latent:
        model(X)
    assert_close(latent.value, model[:2](X))


def test_trials_leave_the_latent_of_the_given_order():
    model = nn.Sequential(nn.Linear(3, 4))
    with noisy_latent(model, "0") as latent:
        SHUFFLING.with_outputs(model, X)
    assert latent.value.requires_grad
    assert_close(latent.value, model(X))


@pytest.mark.parametrize("reentrant", [False, True])
def test_noise_under_a_checkpoint_has_the_right_gradient_or_is_refused(reentrant):
    model, x = perceptron(nn.Tanh()), X.clone().requires_grad_()
    checkpointed = partial(checkpoint, model, use_reentrant=reentrant)

    def gradient(call):
        model.zero_grad()
        with noisy_latent(model, "1", seed=0):
            call(x).sum().backward()
        return model[1].weight.grad

    assert_close(gradient(checkpointed), gradient(model))
    with refused(r"call backward\(\) inside the with block"), noisy_latent(model, "1"):
        checkpointed(x)
    with torch.no_grad(), noisy_latent(model, "1"):
        checkpointed(x)


class Checkpointed(nn.Module):
    def __init__(self, reentrant, is_read_inside, encoding_per_example):
        super().__init__()
        self.positional_encoding, self.layer = nn.Parameter(torch.randn(6, 3)), nn.Linear(3, 2)
        self.call = partial(checkpoint, use_reentrant=reentrant)
        self.is_read_inside, self.encoding_per_example = is_read_inside, encoding_per_example

    def forward(self, x):
        if self.is_read_inside:
            return self.call(lambda x: self.layer(x + self.positional_encoding), x).tanh().sum(1)
        return self.call(self.layer, x + self.positional_encoding).tanh().sum(1)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")  # The trials need no gradients.
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_step_on_an_encoding_under_a_checkpoint_has_the_right_gradient_or_is_refused(reentrant):
    def gradient(model):
        model.zero_grad()
        Birkhoff(epsilon=0.01)(model, X.clone().requires_grad_(), seed=0).backward()
        return model.positional_encoding.grad

    for is_read_inside, encoding_per_example in ((False, False), (True, False), (True, True)):
        with refused("uses torch.utils.checkpoint.*Birkhoff.shuffling"):
            gradient(Checkpointed(reentrant, is_read_inside, encoding_per_example))
    model = Checkpointed(reentrant, is_read_inside=False, encoding_per_example=True)
    found = gradient(model)
    model.call = lambda layer, x: layer(x)
    assert_close(found, gradient(model))


def test_sampled_orders_under_a_checkpoint_have_the_right_gradient_or_are_refused():
    f = perceptron(nn.Tanh())

    def gradient(call):
        torch.manual_seed(1)
        return torch.autograd.grad(call(X).sum(), f[1].weight)

    unseeded, seeded = (JanossyPooling(f, samples=1, seed=seed) for seed in (None, 3))
    assert_close(gradient(partial(checkpoint, unseeded, use_reentrant=False)), gradient(unseeded))
    with refused("leave seed out"):
        gradient(partial(checkpoint, seeded, use_reentrant=False))


def test_attention_pooling_names_the_widths_that_it_takes():
    with refused("pass a multiple of 4"):
        AttentionPooling(6)
