"""Graphs from tables of edges, graph6, GraphML, GML and TU archives. Every edge is undirected and unweighted."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.datasets.tu import tu_table
from permlab.userdata import limits
from permlab.userdata.cells import Column
from permlab.userdata.grouping import Grouped, Rows, counted, filled, numbered, owners_in
from permlab.userdata.lines import data_lines
from permlab.userdata.lists import spread
from permlab.userdata.names import GRAPH6, SETS, called, edge_columns, find, listed, tidy
from permlab.userdata.tables import Table


def holds_graphs(table: Table) -> bool:
    """Names alone may mislead, as u and v do for a velocity. The ends of edges are drawn from the same nodes."""
    cells = table.cells
    ends = [Column(cells[name].head(5000)) for name in edge_columns(cells)]
    if not ends or called(cells, SETS[:2]):
        return bool(called(cells, GRAPH6))
    are_nodes = all(end.is_whole or not end.is_numeric for end in ends) and set(ends[0].texts) & set(ends[1].texts)
    return bool(are_nodes or cells.shape[1] == 2 or called(cells, ["graph"]))


def group_graphs(table: Table, set_column: str | None) -> Grouped:
    """A table with a row for each edge, or with a row for each graph and a column in graph6."""
    cells = table.cells
    if coded := called(cells, GRAPH6):
        return replace(_from_graph6(Column(cells[coded[0]]), cells.drop(columns=coded)), notes=table.notes)
    if not (ends := edge_columns(cells)):
        raise PermlabError(f"none of the columns {listed(cells)} holds edges; name their ends 'source' and 'target'")
    rest = cells.drop(columns=list(ends))
    repeating = [name for name in rest if rest[name].nunique() < len(rest)]
    name = find("graph column", set_column, rest) if set_column else next(iter(called(repeating, SETS)), None)
    notes = list(table.notes)
    owners, names = owners_in(rest, name, notes) if name else (np.zeros(len(rest), int), ["1"])

    # As in `predict`, nodes with whole numbers are taken in that order, and others as they first appear.
    texts = np.stack([filled(Column(cells[end])) for end in ends], 1).ravel()
    codes, nodes = pd.factorize(texts)
    if all(re.fullmatch(r"-?\d{1,18}", node) for node in nodes):
        rank = np.unique(nodes.astype(np.int64), return_inverse=True)[1][codes]
    else:
        rank = pd.factorize(owners.repeat(2) * len(nodes) + codes)[0]
    keys, edges = np.unique(owners.repeat(2) * len(texts) + rank, return_inverse=True)
    elements = Rows(numbered(pd.DataFrame(index=range(len(keys))), "node"), keys // len(texts))
    labels = Rows(rest.drop(columns=[name] if name else []), owners)
    return Grouped(names, elements, labels, edges.reshape(-1, 2), name, tuple(notes))


def read_graph6(text: str) -> Grouped:
    """A graph on each line, and perhaps its label after it."""
    limits.at_most(len(text), limits.MAX_GRAPH6, "characters of graph6")
    found = data_lines(text.replace(">>graph6<<", "").replace('"', ""))
    if not (lines := [(number, re.split(r"[\s,;]+", line.strip(",;"))) for number, line in found]):
        raise PermlabError("it is empty; export it again")
    rows = pd.Index([number for number, _ in lines], name="line")
    cells = pd.DataFrame([(cells[0], " ".join(cells[1:])) for _, cells in lines], rows, ["graph6", "label"])
    return _from_graph6(Column(cells["graph6"]), cells[["label"] if (cells["label"] != "").any() else []])


def graphml_graphs(document: bytes) -> list[nx.Graph]:
    limits.at_most(document.count(b"<node"), limits.MAX_NODES, "nodes")
    if b"<!ENTITY" in document:
        raise PermlabError("it defines XML entities, which can unpack to any size; save it without them")
    if not (graphs := list(nx.GraphMLReader()(string=document))):
        raise PermlabError(
            'it holds no graph; check that it begins <graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        )
    return graphs


def gml_graph(text: str) -> nx.Graph:
    """Published files repeat edges, which networkx accepts only in a multigraph."""
    limits.at_most(text.count("node"), limits.MAX_NODES, "nodes")
    graph = nx.parse_gml(re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1), label="id")
    names = [str(about.get("label")) for about in graph.nodes.values()]
    if len(set(names)) == len(names):  # GML calls a node's name its label.
        for about in graph.nodes.values():
            about.pop("label", None)
    return graph


def from_attributed(graphs: Sequence[nx.Graph]) -> Grouped:
    """The nodes' attributes may be features, and the graphs' attributes the target."""
    limits.at_most(sum(map(len, graphs)), limits.MAX_NODES, "nodes")
    about = [{name: value for name, value in g.graph.items() if not isinstance(value, dict | list)} for g in graphs]
    nodes = [graph.graph.get("node_default", {}) | found for graph in graphs for found in graph.nodes.values()]
    for rows in (about, nodes):
        limits.check_table(len(rows), len({name for row in rows for name in row}))
    labels, features = (pd.DataFrame(rows, range(len(rows))).rename(columns=tidy) for rows in (about, nodes))
    features = spread(numbered(features.drop(columns="graphics", errors="ignore"), "node"))  # how to draw a GML node
    return _from_networkx(graphs, features, Rows.one_each(labels, "graph"))


def read_tu(archive: zipfile.ZipFile) -> Grouped:
    def columns(ending: str, name: str, rows: int) -> pd.DataFrame:
        if (table := tu_table(archive, f"_{ending}.txt", np.float64)) is None:
            return pd.DataFrame(index=range(rows))
        if len(table) != rows:
            raise PermlabError(
                f"its {ending} has {len(table):,} lines, where {rows:,} are needed; zip one whole data set"
            )
        names = [name] if table.shape[1] == 1 else [f"{name} {place}" for place in counted(table.shape[1])]
        return pd.DataFrame(table, columns=names).astype("category" if "label" in name else float)

    if sum(name.endswith("_graph_indicator.txt") and "/._" not in name for name in archive.namelist()) > 1:
        raise PermlabError("it holds several data sets; zip one of them")
    indicator = tu_table(archive, "_graph_indicator.txt", np.int64)
    limits.at_most(0 if indicator is None else len(indicator), limits.MAX_NODES, "nodes")
    edges = tu_table(archive, "_A.txt", np.int64)
    if indicator is None or edges is None:
        raise PermlabError("it lacks NAME_A.txt, which lists the edges of a TU data set; zip one whole data set")
    names, owners = np.unique(indicator[:, 0], return_inverse=True)
    if edges.size and (edges.shape[1] != 2 or edges.min() < 1 or edges.max() > len(owners)):
        raise PermlabError(
            f"its list of edges does not fit its nodes; write two nodes from 1 to {len(owners):,} a line"
        )
    edges = edges.reshape(-1, 2) - 1
    if (across := owners[edges[:, 0]] != owners[edges[:, 1]]).any():
        raise PermlabError(f"edge {across.argmax() + 1:,} joins two graphs; check the file of graph indicators")
    nodes = [columns("node_attributes", "attribute", len(owners)), columns("node_labels", "node label", len(owners))]
    about = [columns("graph_labels", "label", len(names)), columns("graph_attributes", "graph attribute", len(names))]
    notes = ("Its edges' labels and attributes are not read.",) * any("_edge_" in name for name in archive.namelist())
    elements, labels = Rows(numbered(pd.concat(nodes, axis=1), "node"), owners), pd.concat(about, axis=1)
    return Grouped([str(name) for name in names], elements, Rows.one_each(labels, "graph"), edges, notes=notes)


def _from_graph6(column: Column, labels: pd.DataFrame) -> Grouped:
    texts, graphs, nodes = filled(column), [], 0
    limits.at_most(sum(map(len, texts)), limits.MAX_GRAPH6, "characters of graph6")
    for position, text in enumerate(texts):
        try:
            if not re.fullmatch(r"[?-~]+", text):
                raise ValueError
            graphs.append(nx.from_graph6_bytes(text.encode()))
        except (ValueError, IndexError, nx.NetworkXError) as error:
            raise PermlabError(
                f"{column.at(position)} holds {listed([text])}, which is not graph6; see networkx.write_graph6"
            ) from error
        limits.at_most(nodes := nodes + len(graphs[-1]), limits.MAX_NODES, "nodes or more")
    return _from_networkx(graphs, pd.DataFrame(index=range(nodes)), Rows(labels, np.arange(len(graphs))))


def _from_networkx(graphs: Sequence[nx.Graph], features: pd.DataFrame, labels: Rows) -> Grouped:
    edges, first = [], 0
    for graph in graphs:
        place = {node: first + index for index, node in enumerate(graph)}
        edges += [(place[i], place[j]) for i, j in graph.edges()]
        first += len(graph)
    elements = Rows(numbered(features, "node"), np.repeat(range(len(graphs)), [len(graph) for graph in graphs]))
    notes = ("Its directed edges are read as undirected.",) * any(graph.is_directed() for graph in graphs)
    notes += ("Its edges' attributes are not read.",) * any(about for g in graphs for *_, about in g.edges(data=True))
    return Grouped(counted(len(graphs)), elements, labels, np.array(edges, int).reshape(-1, 2), notes=notes)
