"""Pairs of graphs: refinement with ids, typed graphs, and two networks that learn to tell a pair apart."""

import itertools

import networkx as nx
import pytest

from permlab import csl_graph
from permlab.datasets.pairs import hexagon_and_triangles, parse_graph, rook_and_shrikhande
from permlab.experiments.graph_pair import PairTraining
from permlab.symmetry.refinement import pooled_refinement
from support import refused


def test_the_strongly_regular_pair_needs_two_ids():
    pair = rook_and_shrikhande()
    assert all(nx.intersection_array(graph) == ([6, 3], [1, 2]) for graph in pair)
    assert not nx.is_isomorphic(*pair)
    assert [pooled_refinement(*pair, ids).separated for ids in (0, 1, 2)] == [False, False, True]


@pytest.mark.parametrize("ids", [0, 1, 2])
def test_ids_never_separate_isomorphic_graphs_and_the_placing_shown_bears_the_verdict_out(ids):
    graphs = [graph for graph in nx.graph_atlas_g() if len(graph) == 6 and graph.number_of_edges() == 7][:12]
    for first, second in itertools.combinations_with_replacement(graphs, 2):
        relabelled = nx.Graph()
        relabelled.add_nodes_from([3, 5, 0, 2, 4, 1])
        relabelled.add_edges_from(second.edges)
        result = pooled_refinement(first, relabelled, ids)
        assert result.separated == (result.shown.separated_at is not None)
        assert result.separated == (first is not second) or (ids == 0 and not result.separated)


def test_too_many_placings_are_refused():
    with refused("give ids to fewer nodes"):
        pooled_refinement(csl_graph(400, 2), csl_graph(400, 3), 2)


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n2 0\n2 3",
        "\r\na,b\r\n\r\nb,c\r\nc,a\r\nc,d\r\n",
        "1-2, 2-3, 3-1, 3-4",
        "a\tb; b\tc; c\ta; c\td",
        "Cx",
    ],
)
def test_a_graph_is_read_however_it_is_typed(text):
    paw = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3)])
    assert nx.is_isomorphic(parse_graph(text), paw)
    assert nx.is_isomorphic(parse_graph(str(list(paw.edges))), paw)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "0 nodes"), ("a b c", "is no edge"), ("a a", "is no edge"), ("hello", "no graph6"), ("a\nb", "no edge")],
)
def test_what_is_no_graph_is_named(text, message):
    with refused(message):
        parse_graph(text)


def test_only_rp_gin_learns_to_tell_the_hexagon_from_the_triangles():
    training = PairTraining(*hexagon_and_triangles(), steps=120)
    training.advance(1000)
    plain, relational = map(training.embeddings, ("GIN", "RP-GIN"))
    assert (training.steps, plain.accuracy) == (120, 0.5)
    assert plain.points.flatten(0, 1).std(0).max() < 1e-4
    assert relational.accuracy > 0.95
    assert relational.points[0, :, 0].mean() < 0 < relational.points[1, :, 0].mean()
