"""Pooled refinement by hashes agrees with refinement by tuples, also when the hashes collide."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest

from permlab.datasets.pairs import hexagon_and_triangles, rook_and_shrikhande
from permlab.symmetry import placements, refine_colours
from permlab.symmetry.refinement import pooled_classes


def by_definition(graphs, ids, colours):
    ways = [(g, way) for g, graph in enumerate(graphs) for way in itertools.permutations(range(len(graph)), ids)]
    starts = [[(c, way.index(i) if i in way else -1) for i, c in enumerate(colours[g])] for g, way in ways]
    stable = refine_colours([graphs[g] for g, _ in ways], starts).rounds[-1]
    results = [Counter() for _ in graphs]
    for (g, _), own in zip(ways, stable, strict=True):
        results[g][tuple(sorted(own))] += 1
    return [results.index(each) for each in results]


def some_graphs():
    regular = [nx.random_regular_graph(3, 8, seed=seed) for seed in range(8)]
    odd = [nx.DiGraph([(0, 1), (1, 2)]), nx.DiGraph([(0, 1), (2, 1)]), nx.MultiGraph([(0, 1), (0, 1), (2, 2)])]
    return [*regular, *odd, *hexagon_and_triangles(), *rook_and_shrikhande(), nx.empty_graph(3), nx.path_graph(3)]


@pytest.mark.parametrize("kinds", [1, 2])
def test_the_classes_are_those_of_the_definition(kinds):
    graphs = some_graphs()
    colours = [[node % kinds for node in range(len(graph))] for graph in graphs]
    classes = pooled_classes(graphs, 2, colours)
    assert classes == [by_definition(graphs, ids, colours) for ids in range(3)]
    assert len(set(classes[0])) < len(set(classes[2])) <= len(graphs)


@pytest.mark.parametrize("bits", [0, 3])
def test_colliding_hashes_are_noticed(monkeypatch, bits):
    """The first attempt keeps only a few bits of each hash, which confuses most graphs."""
    graphs, real, mixed, salts = some_graphs(), placements.Placements._refine, placements._mixed, set()
    expected = pooled_classes(graphs, 2)

    def refine(self, rows, salt):
        salts.add(salt)
        monkeypatch.setattr(placements, "_mixed", mixed if salt else lambda x: mixed(x) & np.uint64(2**bits - 1))
        real(self, rows, salt)

    monkeypatch.setattr(placements.Placements, "_refine", refine)
    assert pooled_classes(graphs, 2) == expected
    assert salts == {0, 1}
