"""Graphs from edge lists, graph6, GraphML and TU archives. Every edge is read as undirected and unweighted."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.datasets.tu import tu_table
from permlab.userdata import limits
from permlab.userdata.cells import Column
from permlab.userdata.grouping import Grouped, Rows, counted, filled, numbered, owners_in
from permlab.userdata.names import ENDS, GRAPH6, SETS, called, find, listed, tidy
from permlab.userdata.tables import Table, read_text

_BETWEEN = re.compile(r"[\s,;]+")


def edge_columns(columns: Iterable[str]) -> tuple[str, ...]:
    """The two columns whose names say that they hold the ends of edges, if there are such."""
    return next((tuple(found) for pair in ENDS if len(found := called(columns, pair)) == 2), ())


def holds_graphs(table: Table) -> bool:
    """Names alone may mislead, as u and v do for a velocity. The ends of edges are drawn from the same nodes."""
    cells = table.cells
    ends = [Column(cells[name].head(5000)) for name in edge_columns(cells)]
    if not ends or called(cells, SETS[:2]):
        return bool(called(cells, GRAPH6))
    are_nodes = all(end.is_whole or not end.is_numeric for end in ends) and set(ends[0].texts) & set(ends[1].texts)
    return bool(are_nodes or cells.shape[1] == 2 or called(cells, ["graph"]))


def needs_no_graph_column(table: Table) -> bool:
    """Whether a table has a row for each graph, or holds nothing but the edges of one graph."""
    return bool(called(table.cells, GRAPH6)) or set(table.cells) == set(edge_columns(table.cells) or ())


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


def is_edge_list(text: str) -> bool:
    """Whether a text file begins with bare pairs."""
    return all(len(cells) == 2 for _, cells in _lines(text[:10_000])[:-1])


def read_edge_list(text: str) -> Table:
    """Lines of two nodes and perhaps a weight, as networkx and SNAP write them. With a header, it is a table."""
    limits.check_table(text.count("\n"), 2)
    lines = _lines(re.sub(r"\{.*", "", text))
    if any(edge_columns(cells) for _, cells in lines[:20]) or not lines:
        return read_text(text)
    for number, cells in lines:
        if len(cells) not in (2, 3):
            raise PermlabError(
                f"line {number} is no edge; write two nodes on each line, or begin with a header such as "
                "'graph source target label'"
            )
    rows = pd.Index([number for number, _ in lines], name="line")
    notes = ("The third column, of weights, is not read.",) * any(len(cells) == 3 for _, cells in lines)
    return Table(pd.DataFrame([cells[:2] for _, cells in lines], rows, ["source", "target"]), notes)


def read_graph6(text: str) -> Grouped:
    """A graph on each line, and perhaps its label after it."""
    limits.at_most(len(text), limits.MAX_GRAPH6, "characters of graph6")
    if not (lines := _lines(text.replace(">>graph6<<", ""))):
        raise PermlabError("it is empty; export it again")
    rows = pd.Index([number for number, _ in lines], name="line")
    cells = pd.DataFrame([(cells[0], " ".join(cells[1:])) for _, cells in lines], rows, ["graph6", "label"])
    return _from_graph6(Column(cells["graph6"]), cells[["label"] if (cells["label"] != "").any() else []])


def read_graphml(documents: Sequence[bytes]) -> Grouped:
    """The nodes' attributes may be features, and the graphs' attributes the target."""
    limits.at_most(sum(document.count(b"<node") for document in documents), limits.MAX_NODES, "nodes")
    if any(b"<!ENTITY" in document for document in documents):
        raise PermlabError("it defines XML entities, which can unpack to any size; save it without them")
    graphs = [graph for document in documents for graph in nx.GraphMLReader()(string=document)]
    if not graphs:
        raise PermlabError(
            'it holds no graph; check that it begins <graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        )
    about = [{name: value for name, value in g.graph.items() if not isinstance(value, dict)} for g in graphs]
    nodes = [graph.graph.get("node_default", {}) | found for graph in graphs for found in graph.nodes.values()]
    for rows in (about, nodes):
        limits.check_table(len(rows), len({name for row in rows for name in row}))
    labels, features = (pd.DataFrame(rows, range(len(rows))).rename(columns=tidy) for rows in (about, nodes))
    return _from_networkx(graphs, features, Rows.one_each(labels, "graph"))


def read_archive(content: bytes) -> Grouped:
    """A data set in the TU format, or GraphML files in the order of their names."""
    archive = limits.open_zip(content)
    names = sorted(name for name in archive.namelist() if name.lower().endswith(".graphml") and "/._" not in name)
    return read_graphml([archive.read(name) for name in names]) if names else _read_tu(archive)


def _read_tu(archive: zipfile.ZipFile) -> Grouped:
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
        raise PermlabError(
            "it holds neither GraphML files nor a TU data set, which has NAME_A.txt and NAME_graph_indicator.txt; "
            "unpack it, and pass the file that holds the data"
        )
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


def _lines(text: str) -> list[tuple[int, list[str]]]:
    """The number and the cells of each line that is neither empty nor a comment."""
    lines = ((number, line.replace('"', "").strip(" \t,;")) for number, line in enumerate(text.splitlines(), 1))
    return [(number, _BETWEEN.split(line)) for number, line in lines if line and not line.startswith(("#", "%", "```"))]
