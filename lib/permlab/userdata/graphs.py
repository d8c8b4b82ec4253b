"""Graphs from tables of edges, graph6, GraphML, GML, Matrix Market and TU archives."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mminfo, mmread

from permlab._core import PermlabError
from permlab.datasets.tu import TuData
from permlab.userdata import limits
from permlab.userdata.cells import Column
from permlab.userdata.grouping import Grouped, Rows, counted, filled, numbered, owners_in
from permlab.userdata.lines import data_lines, refuse_separators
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
    texts = np.stack([filled(Column(cells[end])).texts for end in ends], 1).ravel()
    codes, nodes = pd.factorize(texts)
    if all(re.fullmatch(r"-?\d{1,18}", node) for node in nodes):
        rank = np.unique(nodes.astype(np.int64), return_inverse=True)[1][codes]
    else:
        rank = pd.factorize(owners.repeat(2) * len(nodes) + codes)[0]
    keys, edges = np.unique(owners.repeat(2) * len(texts) + rank, return_inverse=True)
    elements = Rows(numbered(pd.DataFrame(index=range(len(keys))), "node"), keys // len(texts))
    labels = Rows(rest.drop(columns=[name] if name else []), owners)
    # Gephi writes whether each edge is directed.
    is_undirected = any(
        set(map(str.lower, Column(rest[each]).texts)) == {"undirected"} for each in called(rest, ["type"])
    )
    grouped = Grouped(names, elements, labels, edges.reshape(-1, 2), name, tuple(notes))
    return replace(grouped, directed=False if is_undirected else "perhaps", edge_cells=labels.cells)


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


def matrix_graph(text: str) -> sparse.coo_array:
    """The adjacency matrix in a Matrix Market file. Some collections begin the banner with only one per cent sign."""
    text = re.sub(r"\n\s+", "\n", text.replace("\r", "\n").replace("\xa0", " "))
    if not (found := re.search(r"(?im)^\s*%*MatrixMarket(.*)", text)):
        raise PermlabError("it has no line that begins with %%MatrixMarket; export it again as Matrix Market")
    banner, text = f"%%MatrixMarket{found[1].lower()}".encode(), text[found.end() :]
    # An entry begins with its row, but in an array it is one number, which may have a decimal comma.
    if line := re.search(r"\n(\d+ *[,;|].*)", text) if b" array " not in banner else None:
        raise refuse_separators(line[1])
    rest = f"{text.strip()}\n".encode()
    # SciPy stops without a word where a number seems to end, so it would read 0,5 as 0, and as an integer 0.5 too.
    content = banner.replace(b"integer", b"real") + b"\n" + rest.translate(bytes.maketrans(b",Dd", b".ee"))
    rows, columns, entries, _, field, _ = mminfo(io.BytesIO(content))
    if rows != columns or field == "complex":
        raise PermlabError(
            f"it holds a {field} matrix of shape {(rows, columns)}; save the square matrix of a graph, in real numbers"
        )
    limits.at_most(rows, limits.MAX_ELEMENTS, "nodes", "sample its nodes")
    limits.at_most(entries, limits.MAX_CELLS, "entries")
    matrix = sparse.coo_array(mmread(io.BytesIO(content)))
    matrix.eliminate_zeros()
    return matrix


def from_matrices(matrices: Sequence[sparse.coo_array]) -> Grouped:
    sizes = [matrix.shape[0] for matrix in matrices]
    limits.at_most(sum(sizes), limits.MAX_NODES, "nodes")
    whole = sparse.block_diag(matrices, "coo")
    nodes = Rows.of_sizes(pd.DataFrame(index=range(sum(sizes))), sizes, "node")
    labels = Rows.one_each(pd.DataFrame(index=range(len(sizes))), "graph")
    edges, weights = np.stack([whole.row, whole.col], 1).astype(int), pd.DataFrame({"weight": whole.data})
    return Grouped(counted(len(sizes)), nodes, labels, edges, directed=True, edge_cells=weights)


def from_tu(data: TuData) -> Grouped:
    def columns(**names: str) -> pd.DataFrame:
        """The tables with these endings, side by side, under these names. Labels are categories."""
        parts = []
        for ending, name in names.items():
            width = data.tables[ending].shape[1]
            header = [name] if width == 1 else [f"{name} {place}" for place in counted(width)]
            parts.append(
                pd.DataFrame(data.tables[ending], columns=header).astype("category" if "label" in name else float)
            )
        return pd.concat(parts, axis=1)

    return Grouped(
        [str(name) for name in data.names],
        Rows(numbered(columns(node_attributes="attribute", node_labels="node label"), "node"), data.owners),
        Rows.one_each(columns(graph_labels="label", graph_attributes="graph attribute"), "graph"),
        data.edges,
        directed=True,
        edge_cells=columns(edge_labels="edge label", edge_attributes="edge attribute"),
    )


def _from_graph6(column: Column, labels: pd.DataFrame) -> Grouped:
    texts, graphs, nodes = filled(column).texts, [], 0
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
    edges, attributes, first = [], [], 0
    is_directed = any(graph.is_directed() for graph in graphs)
    for graph in graphs:
        place = {node: first + index for index, node in enumerate(graph)}
        for i, j, about in (graph.to_directed(as_view=True) if is_directed else graph).edges(data=True):
            edges.append((place[i], place[j]))
            attributes.append({name: value for name, value in about.items() if not isinstance(value, dict | list)})
        first += len(graph)
    limits.check_table(len(attributes), len(set().union(*attributes)))
    return Grouped(
        counted(len(graphs)),
        Rows.of_sizes(features, [len(graph) for graph in graphs], "node"),
        labels,
        np.array(edges, int).reshape(-1, 2),
        directed=is_directed,
        edge_cells=pd.DataFrame(attributes).rename(columns=tidy) if any(attributes) else None,
    )
