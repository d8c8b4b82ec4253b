"""Readers of users' graphs, against networkx and the published counts."""

import zipfile

import networkx as nx
import numpy as np
import pytest

from permlab import read_data
from permlab.userdata import limits
from permlab.userdata.facts import facts_of
from support import refused, require_file

GRAPHS = [nx.path_graph(3), nx.star_graph(10), nx.cycle_graph(4)]
LABELS = [7, -1, 7]


def edge_table(folder, header="Graph ID;Source;Target;Label"):
    rows = [f"{k};{j};{i};{LABELS[k]}" for k, graph in enumerate(GRAPHS) for i, j in graph.edges()]
    (folder / "a.csv").write_text("\n".join([header, *rows, rows[0]]))
    return folder / "a.csv"


def graph6(folder):
    lines = (nx.to_graph6_bytes(g).decode().strip() + f" {label}\r\n" for g, label in zip(GRAPHS, LABELS, strict=True))
    (folder / "a.g6").write_text("".join(lines))
    return folder / "a.g6"


def graphml(folder):
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        for k, graph in enumerate(GRAPHS):
            graph = nx.Graph(graph, label=LABELS[k])
            nx.set_node_attributes(graph, {node: 2.5 * node for node in graph}, "mass")
            archive.writestr(f"{k}.graphml", "".join(nx.generate_graphml(graph)))
    return folder / "a.zip"


def npz(folder):
    adj = [np.pad(nx.to_numpy_array(graph), (0, 11 - len(graph)), constant_values=1) for graph in GRAPHS]
    np.savez(folder / "a.npz", x=np.full((3, 11), 4), adj=adj, sizes=[3, 11, 4], y=LABELS)
    return folder / "a.npz"


def tu(folder, **changes):
    whole = nx.disjoint_union_all(GRAPHS)
    members = {
        "A": [f"{i + 1}, {j + 1}" for i, j in whole.to_directed().edges()],
        "graph_indicator": [k + 1 for k, graph in enumerate(GRAPHS) for _ in graph],
        "graph_labels": LABELS,
        "node_labels": [2 if node % 2 else 10 for node in whole],
    }
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        for name, lines in (members | changes).items():
            archive.writestr(f"T//T_{name}.txt", "\r\n".join(map(str, lines)))
    return folder / "a.zip"


def adjacencies(data):
    return [adjacency.tolist() for adjacency in data.inputs.adjacencies]


@pytest.mark.parametrize(
    ("write", "features", "first"),
    [
        (edge_table, ("constant",), [[1], [1]]),
        (graph6, ("constant",), [[1], [1]]),
        (graphml, ("mass",), [[0], [2.5]]),
        (npz, ("x",), [[4], [4]]),
        (tu, ("node label=2", "node label=10"), [[0, 1], [1, 0]]),
    ],
)
def test_every_format_gives_the_graphs_that_were_written(tmp_path, write, features, first):
    data = read_data(write(tmp_path))
    assert adjacencies(data) == [nx.to_numpy_array(graph).tolist() for graph in GRAPHS]
    assert (data.targets.tolist(), data.outline.classes) == ([1, 0, 1], ("-1", "7"))
    assert (data.outline.features, data.x[:2].tolist()) == (features, first)


@pytest.mark.parametrize("text", ["# a path\na b {'weight': 1}\nb c {}\n", "10\t20\t0.5\n30\t20\t1\n", "1,2\n2,3"])
def test_a_bare_edge_list_is_one_graph(tmp_path, text):
    (tmp_path / "a.edgelist").write_text(text)
    assert adjacencies(read_data(tmp_path / "a.edgelist")) == [[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]


def test_coordinates_named_u_and_v_are_no_edges(tmp_path):
    (tmp_path / "a.csv").write_text("sample,u,v,label\n1,0.5,1,a\n1,1,2,a\n2,2,0.5,b\n2,1,1,b\n")
    assert read_data(tmp_path / "a.csv").outline.kind == "sets"


def test_targets_may_come_from_a_second_file(tmp_path):
    (tmp_path / "a.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, GRAPHS)))
    (tmp_path / "y.txt").write_text("energy\n0.5\n1.25\n-3\n")
    np.save(tmp_path / "y.npy", [0.5, 1.25, -3])
    assert read_data(tmp_path / "a.g6").targets is None
    for name in ("y.txt", "y.npy"):
        assert read_data(tmp_path / "a.g6", targets=tmp_path / name).targets.tolist() == [0.5, 1.25, -3]
    with refused("3 examples, but the targets have shape"):
        read_data(tmp_path / "a.g6", targets=[1, 2])


def test_broken_and_oversized_graphs_are_refused(tmp_path, monkeypatch):
    for changes, message in [
        ({"A": ["1, 99"]}, "two nodes from 1 to 18"),
        ({"A": ["1, 2", "1, 9"]}, "edge 2 joins two graphs"),
        ({"graph_labels": [1, 2]}, "graph_labels has 2 lines, where 3 are needed"),
    ]:
        with refused(message):
            read_data(tu(tmp_path, **changes))
    (tmp_path / "a.graphml").write_text('<!DOCTYPE graphml [<!ENTITY a "b">]><graphml/>')
    with refused("XML entities"):
        read_data(tmp_path / "a.graphml")
    monkeypatch.setattr(limits, "MAX_NODES", 17)
    for write in (edge_table, graph6, graphml, tu):
        with refused("18 nodes.*the limit is 17"):
            read_data(write(tmp_path))


@pytest.mark.parametrize(
    ("name", "classes", "nodes", "edges", "features", "with_duplicates"),
    [("MUTAG", [63, 125], 3371, 3721, 7, 188), ("ENZYMES", [100] * 6, 19_580, 37_282, 18 + 3, 171)],
)
def test_tu_archives_have_the_published_counts(name, classes, nodes, edges, features, with_duplicates):
    data = read_data(require_file(f"tu/{name}.zip"))
    assert (data.targets.bincount().tolist(), data.x.shape) == (classes, (nodes, features))
    assert sum(adjacency.sum() for adjacency in data.inputs.adjacencies) == 2 * edges
    assert facts_of(data).with_duplicates == with_duplicates
