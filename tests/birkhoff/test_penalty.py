import copy
import itertools

import pytest
import torch
from torch import nn
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from permlab import Birkhoff, Graphs, Sets, noisy_latent, orbit_variance, soft_permutations, train
from permlab.birkhoff.penalty import STYLES, parse_penalty
from permlab.birkhoff.schemes import SCHEMES
from permlab.experiments.latent_noise import latent_noise_toy
from permlab.models.gin import GIN
from permlab.models.layers import Shape
from permlab.models.transformers import Transformer
from permlab.training.settings import Settings
from support import randn, random_batch, refused

N = 4


class Theirs(nn.Module):
    """A model as a user would write it, with torch's own layers and no help for permlab."""

    def __init__(self, body="attention", dropout=0.0):
        super().__init__()
        self.lift, self.positions = nn.Linear(2, 4), nn.Parameter(torch.randn(1, N + 2, 4))
        attention = nn.TransformerEncoderLayer(4, 2, 8, dropout, activation="gelu", batch_first=True)
        self.body = attention if body == "attention" else nn.LSTM(4, 4, batch_first=True)
        self.hidden, self.out = nn.Sequential(nn.Linear(4, 3), nn.Tanh()), nn.Linear(3, 1)

    def forward(self, x):
        h = self.body(self.lift(x) + self.positions[:, : x.shape[1]])
        return self.out(self.hidden((h[0] if isinstance(h, tuple) else h).mean(1)))


def explicit_products(model, x, steps, on, measure):
    """J v for each example, from the whole Jacobian of a copy of the model."""
    model = copy.deepcopy(model)
    if measure != "prediction":
        model.out = nn.Identity()
    if on == "lift":
        x, model.lift, on = model.lift(x).detach(), nn.Identity(), "input"
    products = []
    for one, step in zip(x[:, None], steps, strict=True):
        value = one if on == "input" else model.positions.detach()
        f = model if on == "input" else lambda p, one=one: torch.func.functional_call(model, {"positions": p}, one)
        moved = torch.cat([step @ value[:, :N], value[:, N:]], 1)
        products.append(jacobian(f, value).flatten(2)[0] @ (moved - value).flatten() / (step - torch.eye(N)).norm())
    return torch.stack(products)


@pytest.mark.parametrize("body", ["attention", "recurrent"])
@pytest.mark.parametrize("on", ["input", "positions", "lift"])
@pytest.mark.parametrize("measure", ["prediction", "hidden"])
def test_tangent_prop_is_the_explicit_jacobian_and_finite_differences_approach_its_root(body, on, measure):
    model, x = Theirs(body).double(), randn(3, N, 2)
    products = explicit_products(model, x, soft_permutations(torch.ones(3, N), 0.1, "sinkhorn", seed=5), on, measure)

    def penalty(style, epsilon):
        return Birkhoff(1, epsilon, style=style, scheme="sinkhorn", on=on, measure=measure)(model, x, seed=5).item()

    assert penalty("tangent-prop", 0.1) == pytest.approx(products.square().sum(1).mean().item())
    assert penalty("tangent-prop", 1.0) == pytest.approx(penalty("tangent-prop", 0.1))
    errors = [abs(penalty("finite-differences", e) / products.norm(dim=1).mean() - 1) for e in (1e-1, 1e-3, 1e-5)]
    assert errors[0] > 20 * errors[1] > 400 * errors[2]
    assert errors[2] < 1e-4


def test_tangent_prop_on_graphs_with_edge_features_uses_d_a_d_transposed():
    x, adj, w = randn(1, N, 2), randn(1, N, N, 3), randn(N)

    def model(x, adj):
        return torch.einsum("bije,bjf,i->bef", adj, x, w).tanh().flatten(1)

    (step,) = soft_permutations(torch.ones(1, N), 0.5, "permutation", seed=0)
    moves = step @ x - x, torch.einsum("ik,bkle,jl->bije", step, adj, step) - adj
    product = sum(j.flatten(2)[0] @ v.flatten() for j, v in zip(jacobian(model, (x, adj)), moves, strict=True)) / 0.5
    penalty = Birkhoff(2, 0.5, style="tangent-prop", scheme="permutation")(model, Graphs(x, adj), seed=0)
    assert_close(penalty, 2 * product.square().sum())


def test_tangent_prop_follows_examples_that_batch_norm_couples():
    model, graphs = GIN(Shape(2, 1, 5), 4, 2, ids=5).double(), random_batch("graphs", 2, [5, 3, 4], 5).zeroed()
    ends = graphs.mix(soft_permutations(graphs.mask, 0.1, seed=0)).values

    def along(t):
        return graphs.with_values(*(v + t * (end - v) for v, end in zip(graphs.values, ends, strict=True))).feed(model)

    slopes = (along(1e-6) - along(-1e-6)) / 2e-6 / 0.1
    assert_close(Birkhoff(1, 0.1, style="tangent-prop")(model, graphs, seed=0), slopes.square().mean())


@pytest.mark.parametrize("style", STYLES)
def test_the_gradient_of_the_penalty_is_right(style):
    x = randn(2, N, 2)

    def penalty(w):
        return Birkhoff(1, 0.3, style=style)(lambda x: (x.flatten(1) @ w).tanh(), x, seed=1)

    assert torch.autograd.gradcheck(penalty, randn(2 * N, 2).requires_grad_())


@pytest.mark.parametrize("on", ["auto", "input", "lift"])
@pytest.mark.parametrize("style", STYLES[:2])
def test_padding_changes_nothing_and_one_element_has_no_penalty(on, style):
    model, batch = Transformer(Shape(2, 1, 6), 8).double(), random_batch("sets", 2, [1, 3, 5], 6)
    penalty = Birkhoff(1, 0.2, style=style, scheme="center", on=on)
    alone = [penalty(model, x[mask][None]) for x, mask in zip(batch.x, batch.mask, strict=True)]
    assert alone[0] == 0 < alone[1]
    assert_close(penalty(model, batch), sum(alone) / 3, atol=0, rtol=1e-6)


def test_an_invariant_model_has_no_penalty_on_its_encoding_but_has_one_on_its_input():
    model, x = Transformer(Shape(2, 1, N), 8).double(), randn(5, N, 2)
    nn.init.constant_(model.encoding, 0.3)
    assert Birkhoff()(model, x) < 1e-10
    assert Birkhoff(on="input", epsilon=2)(model, x) < 1e-10
    assert Birkhoff(on="input")(model, x) > 1e-4


def test_tangents_are_summed():
    model, x, generator = Theirs().double(), randn(3, N, 2), torch.Generator().manual_seed(0)
    each = [Birkhoff(on="input")(model, x, seed=generator) for _ in range(3)]
    assert len({value.item() for value in each}) == 3
    assert_close(Birkhoff(on="input", tangents=3)(model, x, seed=0), sum(each))


def test_warmup_raises_the_strength_in_a_line():
    model, x = Theirs().double(), randn(3, N, 2)
    values = [Birkhoff(8, warmup=0.5)(model, x, progress=progress, seed=0).item() for progress in (0, 0.25, 0.5, 1)]
    assert values == pytest.approx([share * Birkhoff(8)(model, x, seed=0).item() for share in (0, 0.5, 1, 1)])


@pytest.mark.parametrize("on", ["input", "positions"])
def test_dropout_and_latent_noise_cancel_in_a_finite_difference(on):
    model, x = Theirs(dropout=0.5).double(), randn(8, 1, 2).expand(8, N, 2)  # every order of x is the same
    nn.init.zeros_(model.positions)
    with noisy_latent(model, "hidden"):
        assert not torch.equal(model(x), model(x))
        assert Birkhoff(on=on)(model, x) < 1e-9


@pytest.mark.parametrize("penalty", [Birkhoff(tangents=2), Birkhoff(on="input", tangents=2)])
def test_running_statistics_see_one_pass_for_training_and_none_otherwise(penalty):
    model, graphs = GIN(Shape(2, 1, 5), 4, 2).double(), random_batch("graphs", 2, [5, 3], 5)
    twin = copy.deepcopy(model)
    penalty(model, graphs)
    assert_close(model.state_dict(), twin.state_dict())
    assert_close(penalty.with_outputs(model, graphs)[0], graphs.feed(twin))
    assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("body", "style", "on"), [("attention", STYLES[0], "positions"), ("recurrent", STYLES[1], "input")]
)
def test_two_lines_in_a_users_own_loop_lower_the_orbit_variance(body, style, on):
    def variance_after_training(strength):
        torch.manual_seed(0)
        model, x = Theirs(body), torch.randn(32, N, 2).sort(1).values
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        penalty = Birkhoff(strength, style=style, on=on)
        for _ in range(60):
            loss = (model(x)[:, 0] - x[:, -1, 0]).abs().mean()
            loss = loss + penalty(model, x)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return orbit_variance(model.eval(), x[:8]).mean

    assert variance_after_training(10) < variance_after_training(0) / 5


VARIANTS = [
    *(
        ("max", "transformer", *rest)
        for rest in itertools.product(STYLES[:2], ["encoding", "input"], ["prediction", "latent"])
    ),
    *(("max", "gru", *rest) for rest in itertools.product(STYLES[:2], ["input"], ["prediction", "latent"])),
    ("max", "gru", STYLES[2], "input", "prediction"),
    ("max", "transformer", STYLES[2], "input", "latent"),
    *(("cycles", "rp-gin", *rest) for rest in itertools.product(STYLES[:2], ["input"], ["prediction", "latent"])),
    ("digits", "transformer", STYLES[1], "auto", "prediction"),
    ("digits", "set-transformer", STYLES[2], "auto", "prediction"),
]


@pytest.mark.parametrize(("variant", "scheme"), list(zip(VARIANTS, itertools.cycle(SCHEMES))), ids=str)
@pytest.mark.sampled(every=7)
def test_every_variant_trains_and_ends_with_less_of_its_own_penalty(variant, scheme, monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    monkeypatch.setattr("permlab.training.loop.final_metrics", lambda run, data: {})
    task, model, style, on, measure = variant
    penalty = Birkhoff(1e6, 0.1, style=style, on=on, measure=measure, scheme=scheme)
    runs = [
        train(task, model, penalty=p, steps=50 if task == "cycles" else 20, batch_size=16, width=8, device="cpu")
        for p in (None, penalty)
    ]
    batch = runs[0].model.standardize(Settings.of(task, model).load_data().inputs[:16].trimmed())
    without, with_it = (penalty(run.model.network.train(), batch, seed=0) for run in runs)
    assert with_it < 0.8 * without


@pytest.mark.slow
def test_noise_inflates_the_latent_and_the_norm_penalty_holds_it():
    plain, noisy, held = (norms[-1] for norms in latent_noise_toy(steps=1500).values())
    assert noisy > 3 * plain
    assert plain < held < 0.8 * noisy


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
@pytest.mark.parametrize("style", STYLES[:2])
def test_a_whole_adjacency_matrix_is_mixed_like_any_other(style, dtype):
    graphs, w = random_batch("graphs", 2, [N, N], N), randn(N)
    values = [
        Birkhoff(style=style)(lambda x, adj: adj @ w, Graphs(graphs.x, adj), output="invariant", seed=0)
        for adj in (graphs.adj, graphs.adj.to(dtype))
    ]
    assert values[0] == values[1] > 0


class Convolutional(nn.Module):
    """Channels come first, the output is squeezed, and a layer changes its buffers in every pass."""

    def __init__(self):
        super().__init__()
        self.lift, self.out = nn.Conv1d(2, 6, 1), nn.utils.parametrizations.spectral_norm(nn.Linear(6, 3))
        self.positional_encoding = nn.Parameter(torch.randn(1, 6, 1).repeat(1, 1, N))

    def forward(self, x):
        return self.out((self.lift(x.mT) + self.positional_encoding).tanh().mean(2)).squeeze()


def test_an_encoding_is_found_by_its_attribute_and_mixed_along_its_positions():
    model, x = Convolutional().double(), torch.randn(5, N, 2).numpy()
    assert Birkhoff(epsilon=0.01)(model, x) < 1e-9  # every position has the same encoding
    nn.init.normal_(model.positional_encoding)
    assert Birkhoff(epsilon=0.01)(model, x) > 1e-2


def test_token_ids_are_refused_and_the_remedy_works():
    model = nn.Sequential()
    model.add_module("embedding", nn.Embedding(9, 3))
    model.add_module("rest", nn.Sequential(nn.Flatten(), nn.Linear(3 * N, 1)))
    tokens = torch.randint(9, (5, N))
    with refused(r"cannot be mixed.*Birkhoff\(on='embedding'\)"):
        Birkhoff(on="input")(model, tokens)
    assert Birkhoff(on="embedding")(model, Sets(tokens)) > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Birkhoff(epsilon=2.5), "above 0 and at most 2"),
        (lambda: Birkhoff(epsilon=0), "above 0"),
        (lambda: Birkhoff(-1), "0 or more"),
        (lambda: Birkhoff(scheme="centre"), "did you mean 'center'"),
        (lambda: Birkhoff(epsilon=1.8, scheme="center")(Theirs(), torch.ones(2, N, 2)), "at most 1.73205"),
        (lambda: Birkhoff(measure="hiden")(Theirs(), torch.ones(2, N, 2)), "did you mean 'hidden'.*choose one of"),
        (lambda: Birkhoff(on="position")(Theirs(), torch.ones(2, N, 2)), "did you mean 'positions'"),
        (lambda: Birkhoff(on="out.weight")(Theirs(), torch.ones(2, N, 2)), "a row for each position"),
        (lambda: Birkhoff(on="hidden")(Theirs(), torch.ones(2, N, 2)), "a row for each element"),
        (lambda: Birkhoff(measure="body")(torch.sum, torch.ones(2, N)), "pass the nn.Module"),
        (lambda: train("cycles", "gin", penalty=Birkhoff(style=STYLES[2])), "on graphs use"),
    ],
)
def test_bad_settings_name_the_remedy(call, message):
    with refused(message):
        call()


def test_a_penalty_is_read_from_text():
    assert parse_penalty("Strength = 0,5, style=Tangent_Prop") == Birkhoff(0.5, style="tangent-prop")
    assert (parse_penalty("None"), parse_penalty("BIRKHOFF")) == (None, Birkhoff())
