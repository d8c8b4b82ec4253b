import itertools
import math

import networkx as nx
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import Graphs, JanossyPooling, RelationalPooling, all_traversals, janossy, traverse
from permlab.pooling import terms
from support import dense, orders, randn, random_batch, refused


@pytest.fixture
def reader():
    lstm = nn.LSTM(2, 3, batch_first=True).double()
    return lambda x: lstm(x)[0][:, -1]


@pytest.mark.parametrize("k", [None, 1, 2])
def test_it_is_the_mean_over_orders_of_the_real_elements(reader, k):
    batch = random_batch("sets", 2, [2, 4, 3, 2], 5)
    for result, x, mask in zip(janossy(reader, batch.x, batch.mask, k=k), batch.x, batch.mask, strict=True):
        tuples = [torch.stack(chosen) for chosen in itertools.permutations(x[mask], k)]
        assert_close(result, reader(torch.stack(tuples)).mean(0))


def test_it_makes_an_lstm_invariant(reader):
    orbit = randn(4, 2)[torch.tensor(orders(4))]
    assert janossy(reader, orbit).std(0).max() < 1e-12
    assert reader(orbit).std(0).max() > 1e-3


def test_sampling_approaches_the_exact_mean(reader):
    x = randn(3, 5, 2)
    few, many = ((janossy(reader, x, samples=count) - janossy(reader, x)).abs().max() for count in (4, 4000))
    assert many < 0.01 < few


def test_too_many_orders_are_refused_with_the_remedy(reader):
    with refused("samples=1000"):
        janossy(reader, randn(1, 30, 2))
    with refused("too many subsets.*samples=1000"):
        janossy(reader, randn(1, 100, 2), k=10, order="subsets")
    with refused("dfs orders.*samples=1000"):
        janossy(lambda x, adj: x.sum(1), dense(nx.complete_graph(30)), order="dfs")
    with refused("a set has none"):
        janossy(reader, randn(1, 3, 2), order="bfs")


def test_a_set_smaller_than_k_is_filled_with_zeros(reader):
    batch = random_batch("sets", 2, [1, 4], 4)
    filled = torch.cat([batch.x[0, batch.mask[0]], torch.zeros(2, 2)])
    assert_close(janossy(reader, batch, k=3)[0], reader(filled[None])[0])


@pytest.mark.parametrize(("order", "k"), [("subsets", 2), ("subsets", None), ("sorted", None), ("sorted", 2)])
def test_sorted_orders_are_those_of_python_lists(reader, order, k):
    batch = random_batch("sets", 2, [3, 5, 4], 6)
    batch.x[..., 0] = batch.x[..., 0].round()  # ties in the first feature are settled by the second
    for result, x, mask in zip(janossy(reader, batch, k=k, order=order), batch.x, batch.mask, strict=True):
        rows = sorted(x[mask].tolist())
        tuples = list(itertools.combinations(rows, k or len(rows))) if order == "subsets" else [rows[:k]]
        assert_close(result, reader(torch.tensor(tuples, dtype=torch.float64)).mean(0))


def graph_reader(x, adj):
    """Sensitive to the position of every node and edge."""
    weights = torch.arange(1.0, adj.shape[1] + 1, dtype=adj.dtype)
    return torch.cat([weights @ x, (weights.sqrt() @ adj @ weights**2)[:, None]], 1).sin()


@pytest.mark.parametrize("k", [None, 3])
def test_on_graphs_it_is_the_mean_over_induced_subgraphs(k):
    batch = random_batch("graphs", 2, [4, 3, 5], 6)
    for index, result in enumerate(janossy(graph_reader, batch, k=k)):
        real = batch.mask[index].nonzero()[:, 0].tolist()
        picks = [list(nodes) for nodes in itertools.permutations(real, k)]
        x, adj = batch.x[index], batch.adj[index]
        expected = graph_reader(torch.stack([x[p] for p in picks]), torch.stack([adj[p][:, p] for p in picks]))
        assert_close(result, expected.mean(0))


@pytest.mark.parametrize("rule", ["dfs", "bfs"])
def test_the_searches_are_those_of_networkx(rule):
    graph, found = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (1, 4)]), set()
    for order in orders(5):
        example = dense(graph).permute(order)
        listed = nx.from_numpy_array(example.adj[0].numpy())
        edges = (nx.dfs_edges if rule == "dfs" else nx.bfs_edges)(listed, 0, sort_neighbors=sorted)
        visits = [0, *(node for _, node in edges)]
        assert traverse(example, rule)[0].tolist() == visits
        found.add(tuple(order[node] for node in visits))
    every, chances = all_traversals(dense(graph), rule)
    assert set(map(tuple, every.tolist())) == found
    assert len(found) < math.factorial(5) / 3
    assert chances.sum() == pytest.approx(1)


@pytest.mark.parametrize(("order", "k"), [("dfs", None), ("bfs", None), ("dfs", 3), ("sorted", None), ("all", 2)])
def test_poly_canonical_pooling_is_invariant_and_sampling_estimates_it(order, k):
    two_parts = dense(nx.Graph([(0, 1), (1, 2), (3, 4)]))
    graph = two_parts.with_values(torch.tensor([1.0, 2, 1, 2, 3]).double().view(1, 5, 1), two_parts.adj)
    orbit = graph.permute(torch.tensor(orders(5)[::7]))
    exact = janossy(graph_reader, orbit, k=k, order=order)
    assert exact.std(0).max() < 1e-12 < 1e-2 < orbit.feed(graph_reader).std(0).min()
    assert_close(janossy(graph_reader, graph, k=k, order=order, samples=8000), exact[:1], atol=0.03, rtol=0)


def test_small_lots_give_the_same_value_and_gradient(monkeypatch):
    x, sizes = randn(3, 5, 2).requires_grad_(), []

    def f(sequences):
        sizes.append(len(sequences))
        return sequences.cumprod(1).sum(1)

    def value_and_gradient(recompute=False):
        value = janossy(f, x, recompute=recompute)
        return value, torch.autograd.grad(value.square().sum(), x)

    whole = value_and_gradient()
    assert sizes.pop() == 360
    monkeypatch.setattr(terms, "ELEMENTS_AT_ONCE", 100)
    assert_close(value_and_gradient(), whole)
    assert sizes == [20] * 18
    assert_close(value_and_gradient(recompute=True), whole)
    assert sizes == [20] * (18 + 18 + 17)  # all but the first lot run again


def test_the_gradient_is_right_for_many_sizes_and_a_function_that_is_random():
    batch, generator = random_batch("sets", 2, range(1, 13), 12), torch.Generator().manual_seed(0)

    def pooled(weight):
        def f(x):
            return weight * (x * torch.rand(x.shape, generator=generator)).sum((1, 2))

        return janossy(f, batch, samples=2).sum()

    assert_close(*torch.func.grad_and_value(pooled)(torch.ones(()).double()))  # it is linear in the weight


def test_the_layer_samples_in_training_and_repeats_itself_in_evaluation(reader):
    x, pool = randn(4, 5, 2), JanossyPooling(reader, train_samples=1)
    assert not torch.allclose(pool(x), pool(x))
    state = torch.get_rng_state()
    assert_close(pool.eval()(x), janossy(reader, x))
    sampled = JanossyPooling(reader, samples=3).eval()
    assert torch.equal(sampled(x), sampled(x))
    assert torch.equal(state, torch.get_rng_state())

    graphs = random_batch("graphs", 2, [4, 3], 5)
    assert isinstance(graphs, Graphs)
    assert_close(graphs.feed(RelationalPooling(graph_reader, order="bfs")), janossy(graph_reader, graphs, order="bfs"))
