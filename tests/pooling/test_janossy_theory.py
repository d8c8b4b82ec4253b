"""Chapter 4 of Murphy's thesis, by enumeration."""

import itertools
import math
from collections import Counter

import networkx as nx
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from permlab import Graphs, JanossyPooling, Sets, csl_graph, csl_isomorphic, janossy, refine_colours
from permlab.datasets.csl import SKIPS
from permlab.datasets.examples import shuffled
from permlab.models.deepsets import DeepSets
from permlab.models.gin import GIN
from permlab.models.ids import NodeIds
from permlab.models.kary import KAry
from permlab.models.layers import Shape
from permlab.models.recurrent import LSTM
from support import dense, orders, randn, random_batch, refused

HEXAGON, TRIANGLES = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))


def test_proposition_1_permuting_the_graph_equals_permuting_only_the_ids():
    graph, relational = random_batch("graphs", 2, [4], 4), GIN(Shape(2, 3, 4), 8, 2, ids=4).double().eval()
    plain = GIN(Shape(2 + 4, 3, 4), 8, 2).double().eval()
    plain.load_state_dict(relational.state_dict())
    ids = torch.eye(4).double()
    terms = torch.cat([plain(torch.cat([graph.x, ids[None, order]], -1), graph.adj) for order in orders(4)])
    assert_close(janossy(relational, graph)[0], terms.mean(0))
    assert terms.std(0).min() > 1e-6  # the terms themselves differ


def test_proposition_2_the_loss_of_the_mean_is_at_most_the_mean_of_the_losses():
    f, x, targets = LSTM(Shape(2, 1, 4), 8).double(), 3 * randn(20, 4, 2), randn(20, 1) / 10
    each = torch.stack([f(x[:, order]) for order in orders(4)])

    def gap(loss):
        return loss(each - targets).mean(0) - loss(janossy(f, x) - targets)

    assert gap(torch.abs).min() > -1e-15
    assert_close(gap(torch.square), each.var(0, correction=0))
    assert gap(torch.square).min() > 0
    assert gap(lambda error: error.abs().sqrt()).min() < 0  # it needs a convex loss


def test_the_mean_pi_sgd_gradient_is_that_of_the_bound_and_not_of_the_janossy_loss(monkeypatch):
    f, x = LSTM(Shape(2, 1, 3), 4).double(), 3 * randn(1, 3, 2)
    target = janossy(f, x).detach() + 0.01

    def gradient(loss):
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(f.parameters()))])

    # Every order that the layer can draw in training, each once.
    draws, layer = iter(torch.tensor(orders(3))[:, None]), JanossyPooling(f, train_samples=1)
    monkeypatch.setattr("permlab.pooling.terms.random_orders", lambda *_, seed: next(draws))
    mean = torch.stack([gradient((layer(x) - target).square().sum()) for _ in range(6)]).mean(0)

    bound = sum((f(x[:, order]) - target).square().sum() for order in orders(3)) / 6
    assert_close(mean, gradient(bound))
    assert (mean - gradient((janossy(f, x) - target).square().sum())).norm() > 1e-3 * mean.norm()


def test_pi_sgd_draws_every_order_equally_often():
    x = torch.arange(3.0).view(1, 3, 1).expand(6000, 3, 1)
    for drawn in (JanossyPooling(nn.Identity(), train_samples=1)(x), shuffled(Sets(x), 0).x):
        counts = Counter(map(tuple, drawn[..., 0].tolist()))
        assert len(counts) == 6
        assert all(abs(count - 1000) < 4 * math.sqrt(1000) for count in counts.values())


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_proposition_4_k_ary_pooling_needs_only_the_ordered_tuples(k):
    f, x, terms = LSTM(Shape(2, 1, 5), 4).double(), randn(1, 5, 2), []
    pooled = janossy(lambda sequences: terms.append(len(sequences)) or f(sequences), x, k=k)
    assert_close(pooled[0], f(x[0, torch.tensor(orders(5))[:, :k]]).mean(0))
    assert sum(terms) == math.factorial(5) // math.factorial(5 - k)


def test_theorem_2_relational_pooling_is_strictly_stronger_than_message_passing():
    pair = dense(HEXAGON, TRIANGLES)
    assert refine_colours([HEXAGON, TRIANGLES]).separated_at is None
    plain, relational = (GIN(Shape(1, 2, 6), 8, 3, ids).double().eval() for ids in (0, 6))
    assert_close(*pair.feed(plain), atol=1e-14, rtol=0)
    pooled = janossy(relational, pair)
    assert (pooled[0] - pooled[1]).abs().max() > 1e-7
    assert_close(janossy(relational, pair.permute([3, 0, 4, 1, 5, 2])), pooled, atol=1e-14, rtol=0)

    # It is no weaker, since it can give the ids a weight of zero.
    state = plain.state_dict()
    state["layers.0.update.0.weight"] = nn.functional.pad(state["layers.0.update.0.weight"], (0, 6))
    relational.load_state_dict(state)
    graphs = random_batch("graphs", 1, [5, 4], 5)
    assert_close(janossy(relational, graphs), graphs.feed(plain))


@pytest.mark.parametrize("k", [1, 2, 3])
def test_theorem_3_no_k_ary_function_is_the_product_of_k_plus_1_numbers(k):
    """On the values 1 and 2, a k-ary f is a table, and its pooling is linear in that table."""
    sets = torch.tensor(list(itertools.product([1.0, 2.0], repeat=k + 1))).double()[..., None]

    def residual(arity):
        def which_tuple(tuples):
            codes = ((tuples[..., 0] - 1) @ 2.0 ** torch.arange(arity).double()).long()
            return nn.functional.one_hot(codes, 2**arity).double()

        design = janossy(which_tuple, sets, k=arity)
        return (design @ torch.linalg.pinv(design) @ sets.prod(1) - sets.prod(1)).norm()

    assert residual(k + 1) < 1e-9 < 0.1 < residual(k)


def test_theorem_3_two_nodes_cannot_tell_two_csl_graphs_apart_and_three_can():
    """Equal shares of every labelled subgraph on k nodes mean equal values for every k-ary f."""
    pair = dense(csl_graph(19, 2), csl_graph(19, 3))

    def shares(k):
        def which_subgraph(x, adj):
            codes = (adj.flatten(1) @ 2.0 ** torch.arange(k * k).double()).long()
            return nn.functional.one_hot(codes, 2 ** (k * k)).double()

        return janossy(which_subgraph, pair, k=k)

    assert_close(*shares(2), atol=1e-14, rtol=0)
    assert not torch.allclose(*shares(3))
    triangles = janossy(lambda x, adj: adj.sum((1, 2)).eq(6).double(), pair, k=3) * math.comb(19, 3)
    assert triangles.tolist() == pytest.approx([sum(nx.triangles(csl_graph(19, a)).values()) / 3 for a in (2, 3)])


def test_1_ary_pooling_with_an_mlp_readout_is_deepsets():
    x, deepsets = randn(6, 5, 2), DeepSets(Shape(2, 3, 5), 8).double()
    # A mean over n elements is a sum but for the factor n, which the readout's first matrix takes up.
    pooled = janossy(lambda one: deepsets.phi(one[:, 0]), x, k=1)
    assert_close(deepsets.rho(5 * deepsets.scale * pooled), deepsets(x))

    for k, same in ((1, True), (2, False)):
        model = KAry(Shape(2, 3, 5), 8, k).double()
        alone = torch.stack([model.pool.f(x[:, [i] * k]) for i in range(5)])
        assert torch.allclose(model(x), model.readout(alone.sum(0) / 5)) == same


@pytest.mark.parametrize("n", [11, 12, 13, 15, 16, 17])
def test_the_corrected_rule_for_isomorphic_csl_graphs_is_exact(n):
    for a, b in itertools.combinations_with_replacement([a for a in range(2, n - 1) if 2 * a != n], 2):
        assert csl_isomorphic(n, a, b) == nx.vf2pp_is_isomorphic(csl_graph(n, a), csl_graph(n, b)), (a, b)


def test_the_rule_gives_ten_classes_on_41_nodes_where_the_thesis_rule_gives_nineteen():
    assert tuple(a for a in range(2, 40) if not any(csl_isomorphic(41, a, b) for b in range(2, a))) == SKIPS
    renamed = nx.relabel_nodes(csl_graph(41, 2), lambda node: 20 * node % 41)
    assert nx.utils.edges_equal(renamed.edges, csl_graph(41, 20).edges)
    assert len({min(a, 41 - a) for a in range(2, 40)}) == 19
    with refused("three neighbours"):
        csl_graph(12, 6)


@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_colour_refinement_agrees_with_the_hash_of_networkx():
    graphs = [graph for graph in nx.graph_atlas_g() if len(graph) == 6 and graph.number_of_edges() in (6, 7)]
    hashes = [nx.weisfeiler_lehman_graph_hash(graph, iterations=6) for graph in graphs]
    confused = 0
    for (first, one), (second, other) in itertools.combinations(zip(graphs, hashes, strict=True), 2):
        assert (refine_colours([first, second]).separated_at is None) == (one == other)
        confused += one == other
    assert confused > 0
    assert refine_colours([nx.MultiGraph([(0, 1)] * count) for count in (1, 2)]).separated_at == 1


def test_the_three_schemes_of_ids():
    x, mask = torch.tensor([6.0, 6, 8, 6, 1, 1, 6]).view(1, 7, 1), torch.tensor([[1, 0, 1, 1, 1, 1, 1]]).bool()

    def ids(scheme, count):
        rows = NodeIds(scheme, count, 6)(x, mask)[mask][:, 1:]
        return [int(row.argmax()) if row.any() else None for row in rows]

    assert ids("unique", 2) == [0, 1, 2, 3, 4, 5]
    assert ids("modulo", 4) == [0, 1, 2, 3, 0, 1]
    assert ids("ties", 4) == [0, None, 1, 0, 1, 2]
    with refused("7 nodes but there are 6 unique ids"):
        Graphs(x, torch.zeros(1, 7, 7)).feed(GIN(Shape(1, 1, 6), 4, 1, 1, "unique"))
