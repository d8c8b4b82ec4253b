"""No model reads the directions or the weights of edges, so graphs whose targets depend on those are refused."""

import json

import networkx as nx
import numpy as np
import pytest
import scipy.io

from forms import saved, zipped
from support import refused


def edge_table(graphs, labels):
    edges = ((k, *edge) for k, graph in enumerate(graphs) for edge in graph.to_directed().edges(data="weight"))
    return "graph,source,target,weight,label\n" + "".join(f"{k},{i},{j},{w},{labels[k]}\n" for k, i, j, w in edges)


def tu(graphs, labels):
    edges = nx.disjoint_union_all(graphs).to_directed().edges(data="weight")
    members = {
        "A": [f"{i + 1}, {j + 1}" for i, j, _ in edges],
        "edge_attributes": [weight for *_, weight in edges],
        "graph_indicator": [k + 1 for k, graph in enumerate(graphs) for _ in graph],
        "graph_labels": labels,
    }
    return zipped({f"T_{name}.txt": "\n".join(map(str, lines)) for name, lines in members.items()})


def in_folders(write, suffix):
    return lambda graphs, labels: zipped({f"{labels[k]}/{k}{suffix}": write(graph) for k, graph in enumerate(graphs)})


def node_link(graphs, labels):
    return json.dumps([nx.node_link_data(graph) | {"label": labels[k]} for k, graph in enumerate(graphs)])


WRITERS = {
    "a.csv": edge_table,
    "tu.zip": tu,
    "a.json": node_link,
    "a.npz": lambda graphs, labels: saved(np.savez, adj=list(map(nx.to_numpy_array, graphs)), y=labels),
    "graphml.zip": in_folders(lambda graph: "".join(nx.generate_graphml(graph)), ".graphml"),
    "gml.zip": in_folders(lambda graph: "\n".join(nx.generate_gml(graph)), ".gml"),
    "mtx.zip": in_folders(lambda graph: saved(scipy.io.mmwrite, nx.to_scipy_sparse_array(graph)), ".mtx"),
}


def graph_of(edges, kind=nx.Graph, weight=1):
    graph = nx.empty_graph(4, kind)
    graph.add_edges_from(edges, weight=weight)
    return graph


STAR, PATH = [(0, 1), (0, 2), (0, 3)], graph_of([(0, 1), (1, 2), (2, 3)])
OUT_STAR = graph_of(STAR, nx.DiGraph)
PAIRS = {
    "directions": ([OUT_STAR, OUT_STAR.reverse(), PATH.to_directed()], "read as undirected"),
    "values in": ([graph_of(STAR), graph_of(STAR, weight=5), PATH], "'weight'|'edge attribute'"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("lost", PAIRS)
def test_what_is_not_read_is_refused_if_it_decides_a_target_and_is_noted_otherwise(read, name, lost):
    graphs, note = PAIRS[lost]
    with refused(f"have different targets, but differ only in their edges' {lost}"):
        read(WRITERS[name](graphs, [0, 1, 1]), name)
    data = read(WRITERS[name](graphs, [0, 0, 1]), name)
    assert (data.outline.kind, data.sizes.tolist(), len(data.edges)) == ("graphs", [4, 4, 4], 9)
    assert any(each in " ".join(data.notes) for each in note.split("|"))


@pytest.mark.parametrize("name", WRITERS)
def test_equal_graphs_with_different_targets_are_read_if_nothing_was_lost(read, name):
    renumbered = graph_of([(3, 0), (3, 1), (3, 2)])
    assert read(WRITERS[name]([graph_of(STAR), renumbered, PATH], [0, 1, 1]), name).targets.tolist() == [0, 1, 1]


def test_a_table_that_lists_each_edge_from_its_lower_node_is_undirected(read):
    text = "graph,source,target,label\n1,0,1,a\n1,0,2,a\n2,0,2,b\n2,1,2,b\n"
    assert read(text).edges.tolist() == [[0, 1], [0, 2], [3, 5], [4, 5]]
