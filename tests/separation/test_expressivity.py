"""What counts as a difference between two graphs, and what never does."""

import copy
import itertools
import json
import random
import sys

import networkx as nx
import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GIN, GraphSAGE, global_add_pool
from torch_geometric.transforms import AddRandomWalkPE

from permlab import Graphs, cli, expressivity
from permlab.datasets.pairs import hexagon_and_triangles, rook_and_shrikhande
from permlab.datasets.suites import parts_of
from permlab.models import Shape, gin as dense
from permlab.separation.decisions import means_differ
from support import refused

HEXAGON, REGULAR = hexagon_and_triangles(), rook_and_shrikhande()
EASY = nx.path_graph(6), nx.star_graph(5)


def triangles(adj):
    return (adj @ adj * adj).sum((1, 2))


def relabelled(graph, seed):
    other = nx.empty_graph(random.Random(seed).sample(list(graph), len(graph)))
    other.add_edges_from(graph.edges)
    return other


def with_features(graph, values):
    nx.set_node_attributes(graph, dict(enumerate(values)), "x")
    return graph


def amplified(adj):
    """The eigenvalues sum to 0, and their rounding errors are blown up to a visible size."""
    return 1e9 * torch.linalg.eigvalsh(adj).sum(1).abs()


MODELS = {
    "gin": lambda: GIN(1, 8, 2),
    "rp-gin": lambda: dense.GIN(Shape(1, 4, 8), 8, 2, ids=8),
    "lstm": lambda: GraphSAGE(1, 4, 2, aggr="lstm"),
    "the first node's degree": lambda: lambda adj: adj[:, 0].sum(1),
    "a rare order": lambda: lambda adj: (adj[:, 0].sum(1) * adj[:, 0, 1] > 3).float(),
    "noise": lambda: lambda adj: torch.randn(len(adj), 50) ** 5,
    "the place in the batch": lambda: lambda adj: triangles(adj).cumsum(0),
    "rounding": lambda: amplified,
    "float32 in NumPy": lambda: lambda adj: np.linalg.eigvalsh(np.asarray(adj, np.float32)).sum(1),
}


@pytest.mark.parametrize(("name", "seed"), list(itertools.product(MODELS, range(10))))
@pytest.mark.sampled(every=10)
def test_no_model_separates_a_graph_from_its_relabelled_copy(name, seed):
    torch.manual_seed(seed)
    graphs = [nx.star_graph(5), nx.path_graph(6), nx.wheel_graph(7), nx.gnm_random_graph(8, 14, seed)]
    result = expressivity(MODELS[name](), [(graph, relabelled(graph, seed)) for graph in graphs], seed=seed)
    assert (result.distinguished, result.refinement, result.smallest_confused) == (0, (0, 0, 0), None)


def test_the_test_of_means_keeps_its_risk_and_finds_a_shift():
    generator = np.random.default_rng(0)

    def draw():  # It is skewed and has heavy tails, and one entry repeats another.
        return generator.lognormal(size=(128, 4))[:, [0, 0, 1, 2, 3]]

    assert not any(means_differ(draw(), draw(), 1e-9, 1) for _ in range(1000))
    assert means_differ(draw(), draw() + np.array([0, 1e-3, 0, 0, 0]), 1e-9, 1)
    assert not means_differ(draw(), draw() + np.array([0, 1e-10, 0, 0, 0]), 1e-9, 1)


def test_rounding_separates_no_different_graphs():
    pairs = [[nx.gnm_random_graph(n, 2 * n, 0) for n in (6, 12, 40)]]
    result = expressivity(amplified, pairs)
    assert result.distinguished == 0

    def root(adj):
        return np.abs(np.linalg.eigvalsh(np.asarray(adj)).sum(1)) ** 0.5

    assert expressivity(root, pairs).distinguished == 0
    assert expressivity(lambda adj: amplified(adj) + 1e3 * adj.sum((1, 2)), pairs).distinguished == 3


class Centred(nn.Module):
    """The sum of centred features, which is 0 for every graph."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(1, 1)

    def forward(self, adj):
        h = self.layer(adj.sum(2, keepdim=True)).tanh()
        return (h - h.mean(1, keepdim=True)).sum(1)


@pytest.mark.parametrize("enlarge", [nn.functional.normalize, torch.sign, lambda zero: zero.abs().sqrt()])
@pytest.mark.parametrize("has_weights", [False, True])
def test_the_rounding_of_a_short_sum_separates_no_small_graphs(enlarge, has_weights):
    """On small graphs, such an error is often the same in every order, and after the weights are scaled."""
    torch.manual_seed(0)
    zero = Centred() if has_weights else lambda adj: (0.3 * adj.sum(2)).softmax(1).sum(1, keepdim=True) - 1
    graphs = nx.graph_atlas_g()[2:53]
    assert expressivity(lambda adj: enlarge(zero(adj)), [graphs], ids=0).distinguished == 0
    with_edges = expressivity(lambda adj: enlarge(zero(adj)) + 1e3 * adj.sum((1, 2))[:, None], [EASY[:1] + HEXAGON[:1]])
    assert with_edges.distinguished == 1


def test_sums_of_whole_numbers_stay_exact():
    assert expressivity(lambda adj: (adj.sum(2) == 2).sum(1), [EASY]).distinguished == 1


def test_normalising_equal_nodes_blows_up_rounding_and_separates_nothing():
    torch.manual_seed(0)
    assert expressivity(GIN(1, 8, 7, norm="instance_norm"), "csl", ids=0).distinguished == 0


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (triangles, [False, True, False]),
        (lambda adj: 5 + 1e-7 * triangles(adj), [False, True, False]),
        (torch.no_grad()(lambda x, adj: torch.linalg.eigvalsh(adj)), [True, True, False]),
        (lambda x, adj, mask: (adj.sum(2) * mask).softmax(1), [True, False, False]),
        (lambda adj: 1e-6 * adj.sum(2), [True, False, False]),
        (lambda adj: 2 * torch.pi * adj.sum(2), [True, False, False]),
        (lambda adj: triangles(adj).long() + 2**60, [False, True, False]),
        (lambda adj: triangles(adj) + adj[:, 0, 1] + torch.randn(len(adj)), [False, True, False]),
        (lambda adj: (adj[:, 0, 1] * adj[:, 0, 2] * adj[:, 1, 2]) * 0, [False, False, False]),
    ],
)
def test_a_function_separates_the_pairs_on_which_its_mean_differs(model, expected):
    result = expressivity(model, [EASY, HEXAGON, REGULAR])
    assert result.separated.tolist() == expected
    assert (result.refinement, result.doubtful) == ((1, 2, 3), 0)
    assert result.smallest_confused == [EASY, HEXAGON, REGULAR][expected.index(False)]


def test_rows_of_nodes_are_compared_as_multisets():
    def degrees(adj):
        return adj.sum(2, keepdim=True)

    centred = expressivity(
        lambda adj: degrees(adj) - degrees(adj).mean(1, True), [(nx.cycle_graph(4), nx.path_graph(4))]
    )
    assert centred.distinguished == 1
    # The two paths have the same degrees and the same features. Only together do those differ.
    pair = with_features(nx.path_graph(3), [1, 0, 0]), with_features(nx.path_graph(3), [0, 1, 0])
    assert expressivity(lambda x, adj: torch.cat([x, degrees(adj)], 2), [pair]).distinguished == 1
    assert expressivity(lambda x, adj: x, [pair]).distinguished == 0


@pytest.mark.parametrize(
    "model",
    [
        lambda adj: 1e-30 * triangles(adj),
        lambda adj: 1e12 + triangles(adj),
        lambda adj: torch.stack([1e-3 * triangles(adj), 1e12 * adj.sum((1, 2))], 1),
    ],
    ids=["tiny", "a large constant", "two scales"],
)
def test_a_steady_difference_within_the_allowance_is_called_unclear(model):
    result = expressivity(model, [EASY, [HEXAGON[0], *HEXAGON]])
    assert (result.distinguished, result.doubtful) == (0, 2) and "For 2 more, it is unclear" in result.verdict


def test_what_the_graphs_hold_is_kept_or_named():
    pair = [with_features(nx.Graph([(0, 1), (1, 1)]), [1.0, last]) for last in (1.0, 1 + 1e-8)]
    assert expressivity(lambda x, adj: x.sum(1), [pair]).distinguished == 1
    pair[0].nodes[0]["label"], pair[0].edges[0, 1]["weight"] = "C", 1.0
    text = str(expressivity(lambda x, adj: adj.sum((1, 2)), [pair]))
    assert "not read: label, weight." in text and "loops at [1], x = [1.0, 1.00000001]" in text


def test_every_form_of_one_network_gives_one_answer_and_leaves_it_as_it_was():
    torch.manual_seed(0)
    network = GIN(3, 8, 2, norm="batch_norm", dropout=0.5)
    before, state = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    batch = Batch.from_data_list([Data(torch.ones(n, 3), torch.tensor([[0, 1], [1, 0]]), y=n) for n in (4, 5, 6)])

    def pooled(x, edge_index, batch):
        return {"graph": global_add_pool(network(x, edge_index), batch)}

    forms = [
        (network, None),
        (network, batch),
        (lambda data: pooled(data.x, data.edge_index, data.batch), None),
        (lambda data: network(data.x, data.edge_index).sum(0), batch[0]),
        (pooled, (batch.x, batch.edge_index, batch.batch)),
    ]
    for model, like in forms:
        result = expressivity(model, [EASY, HEXAGON], like=like)
        assert (result.separated.tolist(), result.depends_on_order) == ([True, False], False)
    assert network.training and state.equal(torch.get_rng_state())
    assert all(each.equal(before[name]) for name, each in network.state_dict().items())


def test_padded_graphs_serve_as_the_form():
    like = Graphs(torch.ones(3, 7, 2), torch.ones(3, 7, 7), torch.arange(7) < torch.tensor([[7], [5], [4]]))
    assert expressivity(dense.GIN(Shape(2, 4, 8), 8, 2), [EASY, HEXAGON], like=like).separated.tolist() == [True, False]


def test_a_structural_encoding_that_the_model_computes_is_stronger_than_refinement():
    network, transform = GIN(1 + 4, 8, 2), AddRandomWalkPE(4, attr_name=None)

    def model(data):
        data = Batch.from_data_list([transform(graph) for graph in data.to_data_list()])
        return network(data.x, data.edge_index)

    assert expressivity(model, [EASY, HEXAGON, REGULAR]).separated.tolist() == [True, True, False]


def test_the_features_of_nodes_reach_the_model_and_the_refinement():
    def marked(*nodes):
        graph = nx.cycle_graph(6)
        nx.set_node_attributes(graph, {node: int(node in nodes) for node in graph}, "x")
        return graph

    class Embedded(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.network = nn.Embedding(2, 4), GIN(4, 8, 2, act="tanh")

        def forward(self, data):
            return self.network(self.embed(data.x), data.edge_index)

    for model in (GIN(1, 8, 2, act="tanh"), Embedded()):
        result = expressivity(model, [[marked(0, 1), marked(0, 3), marked(2, 3)]])
        assert (result.separated.tolist(), result.refinement) == ([True, False, True], (2, 2, 2))


def test_the_smallest_pair_and_the_progress():
    seen = []
    result = expressivity(lambda adj: adj.sum((1, 2)), "molecules", progress=lambda *told: seen.append(told))
    assert [graph.name for graph in result.smallest_confused] == ["bicyclo[2.2.0]hexane", "bicyclopropyl"]
    assert "0 of 4 pairs" in str(result) and "bicyclopropyl, 6 nodes, 7 edges" in str(result)
    assert dict(seen) == {"Relabelling": 1, "Refining colours": 1}


def test_graphs_too_large_for_two_ids_get_one():
    pair = nx.complete_graph(125), nx.complete_graph(125)
    assert expressivity(lambda adj: adj.sum((1, 2)), [pair, HEXAGON]).refinement == (0, 1)


WITH_PE = Data(torch.ones(5, 1), torch.tensor([[0, 1], [1, 0]]), pe=torch.rand(5, 2))


@pytest.mark.parametrize(
    ("model", "pairs", "options", "message"),
    [
        (triangles, "brek", {}, "brec"),
        (triangles, HEXAGON, {}, r"\[\(first, second\)\]"),
        (triangles, [], {}, "holds nothing"),
        (triangles, [(nx.DiGraph([(0, 1)]),) * 2], {}, "directed"),
        (triangles, [(WITH_PE, WITH_PE)], {}, "a pair holds a Data"),
        (triangles, [(nx.Graph([(0, 1, {"weight": 2})]), nx.path_graph(2))], {}, "differ in their attribute weight"),
        ("csl", triangles, {}, "pass a module or a function"),
        (lambda adj: adj[:, 0, 1], "csl", {"orders": 10}, "pass at least 44"),
        (lambda adj: adj[:, 0, 1], [[nx.path_graph(3)] * 450], {}, "graph8c/hard"),
        (lambda adj: 1 / triangles(adj), [HEXAGON], {}, "6 nodes, the model returned NaN or infinity"),
        (lambda data: data.pos, "csl", {}, "like=batch"),
        (lambda data: data.pe, "csl", {"like": WITH_PE}, "hold pe, which a bare graph does not have"),
        (lambda x: x.sum(1), "csl", {"like": torch.ones(2, 5, 3)}, "hold no edges"),
    ],
)
def test_what_cannot_be_judged_is_refused(model, pairs, options, message):
    with refused(message):
        expressivity(model, pairs, **options)


def test_the_command(tmp_path, monkeypatch, capsys):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["permlab", "expressivity", "mine.py:build", *words])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(
        "import torch\ndef build():\n    print('loading')\n"
        "    return lambda x, adj: (adj @ adj * adj).sum((1, 2)), (torch.ones(3, 5, 2), torch.ones(3, 5, 5))"
    )
    status, out, _ = command("--json")
    counts = [sum(nx.triangles(graph).values()) for graph in parts_of("csl")[0].groups[0]]
    assert (status, json.loads(out)["distinguished"]) == (0, sum(a != b for a, b in itertools.combinations(counts, 2)))
    (tmp_path / "mine.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, (*HEXAGON, EASY[0]))))
    assert "tells 2 of 3 pairs apart" in command("--graphs", "mine.g6")[1]
    status, _, error = command("--graphs", "mine.py")
    assert status == 2 and "one graph6 string on each line" in error
