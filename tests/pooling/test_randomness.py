"""What serves training draws afresh, as dropout does. A layer in evaluation mode gives one set one answer."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import permlab
from permlab import Birkhoff, Graphs, JanossyPooling, RelationalPooling, Sets, janossy, noisy_latent
from support import random_batch, refused

X = torch.randn(16, 6, 2, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
CYCLE = torch.eye(6).roll(1, 0).double().expand(16, 6, 6)
SHIFTS = [torch.arange(6).roll(shift) for shift in range(6)]


def read(x):
    return (x.tanh() * torch.arange(1, x.shape[1] + 1)[:, None]).sum(1)


def read_graph(x, adj):
    return read(x + adj @ x)


def noise(**seed):
    model = nn.Sequential(nn.Identity())
    with noisy_latent(model, "0", **seed):
        return model(X)


DRAWS = {
    "shuffling": lambda **seed: Birkhoff.shuffling()(read, X, **seed),
    "the default penalty": lambda **seed: Birkhoff()(read, X, **seed),
    "a small step": lambda **seed: Birkhoff(on="input").with_outputs(read, X, **seed)[1],
    "shuffled": lambda **seed: permlab.shuffled(X, **seed),
    "noisy_latent": noise,
    "janossy": lambda **seed: janossy(read, X, samples=1, **seed),
    "searches": lambda **seed: janossy(read_graph, Graphs(X, CYCLE), order="dfs", samples=1, **seed),
    "equivariant_janossy": lambda **seed: permlab.equivariant_janossy(lambda x: x.cumsum(1), X, samples=1, **seed),
    "separate_janossy": lambda **seed: permlab.separate_janossy(read, X, samples=1, **seed),
    "group_average": lambda **seed: permlab.group_average(read, X, SHIFTS, samples=20, **seed),
    "soft_permutations": lambda **seed: permlab.soft_permutations(torch.ones(16, 6), 0.1, **seed),
    "segment_step": lambda **seed: permlab.segment_step(100, 0.1, **seed),
    "JanossyPooling": lambda **seed: JanossyPooling(read, train_samples=1, **seed)(X),
    "RelationalPooling": lambda **seed: RelationalPooling(read_graph, train_samples=1, **seed)(X, CYCLE),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_step_draws_afresh_and_follows_the_global_seed(name):
    def two_steps(seed):
        torch.manual_seed(seed)
        return torch.stack([DRAWS[name](), DRAWS[name]()])

    first = two_steps(1)
    assert not torch.equal(*first)
    assert torch.equal(first, two_steps(1))
    assert not torch.equal(first, two_steps(2))


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_fixes_the_draw_and_leaves_the_global_generator_alone(name):
    state = torch.get_rng_state()
    assert torch.equal(DRAWS[name](seed=3), DRAWS[name](seed=3))
    assert not torch.equal(DRAWS[name](seed=3), DRAWS[name](seed=4))
    assert torch.equal(state, torch.get_rng_state())


def test_measurements_and_exact_means_do_not_depend_on_the_global_generator():
    x, state = torch.cat([X, X], 1), torch.get_rng_state()
    assert len({permlab.orbit_variance(read, x, samples=5, **seed).mean for seed in ({}, {}, {"seed": 0})}) == 1
    janossy(read, X[:, :3])
    permlab.separate_janossy(read, X[:, :3])
    assert torch.equal(state, torch.get_rng_state())


def test_the_penalty_sees_the_same_sampled_orders_in_both_its_passes():
    """Other orders in the second pass would make the penalty grow as 1/ε."""
    pool = JanossyPooling(read, train_samples=1)

    def penalty(epsilon):
        torch.manual_seed(0)
        return float(Birkhoff(1, epsilon)(pool, X))

    assert penalty(1e-6) == pytest.approx(penalty(1e-3), rel=0.01)


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"k": 3, "order": "subsets"}])
def test_one_set_has_one_answer_in_any_place_order_and_padding(options):
    pool, sets = JanossyPooling(read, samples=20, **options).eval(), random_batch("sets", 2, [6, 7, 6, 4, 6], 8)
    alone = torch.cat([pool(x[mask][None]) for x, mask in zip(sets.x, sets.mask, strict=True)])
    assert_close(sets.feed(pool), alone)
    assert_close(sets.permute(torch.randperm(8)).feed(pool), alone)
    assert_close(pool(X[:1].expand(3, 6, 2)), pool(X[:1]).expand(3, 2))


def test_that_answer_estimates_the_exact_mean():
    """Each element has the mean weight of 3.5 in the exact mean."""
    assert_close(JanossyPooling(read, samples=4000).eval()(X), 3.5 * X.tanh().sum(1), atol=0.25, rtol=0)


@pytest.mark.parametrize("order", ["all", "dfs", "sorted"])
def test_one_graph_has_one_answer_in_any_place(order):
    pool, graphs = RelationalPooling(read_graph, order=order, samples=5).eval(), random_batch("graphs", 2, [5, 6, 5], 6)
    graphs = graphs.with_values(graphs.x.sign(), graphs.adj)
    assert_close(graphs.feed(pool), torch.cat([graphs[row].trimmed().feed(pool) for row in range(3)]))


def test_a_sampled_repair_gives_one_example_one_answer():
    repaired = permlab.repair(read, Sets(X[:2]), "janossy", samples=5, max_calls=3).model
    assert_close(repaired(X[:1].expand(3, 6, 2)), repaired(X[:1]).expand(3, 2))


def test_recomputing_refuses_a_function_that_does_not_repeat_itself(monkeypatch):
    monkeypatch.setattr("permlab.pooling.terms.ELEMENTS_AT_ONCE", 12)
    weight, generator = torch.ones((), requires_grad=True), torch.Generator()

    def noisy(x):
        return weight * torch.randn(len(x), generator=generator)

    with refused("another result.*pass recompute=False"):
        janossy(noisy, X, samples=2, recompute=True).sum().backward()
