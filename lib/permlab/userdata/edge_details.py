"""The directions and the weights of edges, which no model reads: whether the data can do without them."""

import numpy as np
import pandas as pd
from scipy import sparse

from permlab._core import PermlabError
from permlab.userdata.cells import Column
from permlab.userdata.equality import Equality
from permlab.userdata.grouping import Grouped, is_constant
from permlab.userdata.names import called, listed

_NAMES_OF_EDGES = ("id", "key", "edge", "edgeid", "column1")


def check_edges(grouped: Grouped, x: np.ndarray, target: str | None, targets: np.ndarray | None) -> list[str]:
    """Refuse graphs with different targets that differ only in what is not read. Otherwise, say what that is.

    Args:
        grouped: The graphs, as the file has them.
        x: `(nodes, features)`.
        target: The name of the target's column.
        targets: `(graphs,)`, with NaN where one is missing.

    Returns:
        The notes for the user.
    """
    assert grouped.edges is not None
    edges, values = grouped.edges, _edge_values(grouped, target)
    pairs = sparse.csr_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(len(x), len(x)))
    is_directed = grouped.directed and (pairs != pairs.T).nnz > 0
    notes = ["Its edges are read as undirected."] * is_directed
    if values.shape[1] and grouped.edge_cells is not grouped.labels.cells:  # A table's columns have a note already.
        notes.append(f"The edges' values in {listed(values)} are not read.")
    # A table often lists each undirected edge once, from its lower node to its higher one.
    is_directed = is_directed and not (grouped.directed == "perhaps" and (edges[:, 0] <= edges[:, 1]).all())
    if targets is None or not (is_directed or values.shape[1]):
        return notes

    def groups(edges: np.ndarray, codes: np.ndarray) -> np.ndarray:
        order = np.argsort(grouped.elements.owners, kind="stable")
        rows = pd.DataFrame(np.column_stack([np.argsort(order)[edges], codes])).drop_duplicates().to_numpy()
        return Equality(x[order], np.bincount(grouped.elements.owners), rows[:, :2], rows[:, 2:]).in_any_order

    both_ways = np.concatenate([edges, edges[:, ::-1]])
    graphs = pd.DataFrame({"as read": groups(both_ways, np.zeros(len(both_ways), int)), "target": targets}).dropna()
    graphs = graphs[graphs.groupby("as read")["target"].transform("nunique") > 1]
    if graphs.empty:
        return notes
    codes = np.column_stack([np.zeros(len(edges), int), *(pd.factorize(values[name])[0] for name in values)])
    as_written = groups(edges, codes) if is_directed else groups(both_ways, np.tile(codes, (2, 1)))
    for _, equal in graphs.assign(written=as_written[graphs.index]).groupby("as read"):
        if equal.written.nunique() > 1:
            raise _refusal([grouped.names[place] for place in _differing_pair(equal)], is_directed, list(values))
    return notes


def _edge_values(grouped: Grouped, target: str | None) -> pd.DataFrame:
    """The columns that say something of single edges, and not the same of all."""
    assert grouped.edges is not None
    if (cells := grouped.edge_cells) is None:
        return pd.DataFrame()
    owners = grouped.elements.owners[grouped.edges[:, 0]]
    is_table = cells is grouped.labels.cells  # Its columns may describe the graphs too.
    values = {}
    for name in cells.drop(columns=called(cells, _NAMES_OF_EDGES)):
        column = Column(cells[name])
        is_of_graphs = is_table and not called([name], ["weight"]) and is_constant(column.values, owners)
        is_same = is_constant(column.values, np.zeros_like(owners)) and len(pd.unique(column.values)) < 2
        if not (is_of_graphs or (is_table and name == target)) and not is_same:
            values[name] = column.values
    return pd.DataFrame(values)


def _differing_pair(graphs: pd.DataFrame) -> tuple[int, int]:
    """Two graphs that differ in both columns. There are such, since neither column is constant."""
    pairs = graphs.drop_duplicates(["written", "target"])
    return next(
        (first, differs.idxmax())
        for first in pairs.index
        if (differs := (pairs.written != pairs.written[first]) & (pairs.target != pairs.target[first])).any()
    )


def _refusal(names: list[str], is_directed: bool, columns: list[str]) -> PermlabError:
    lost = ["directions"] * is_directed + [f"values in {listed(columns)}"] * bool(columns)
    remedies = ["list each edge in both directions"] * is_directed + ["delete those values"] * bool(columns)
    return PermlabError(
        f"graphs {listed(names)} have different targets, but differ only in their edges' {' and '.join(lost)}, which "
        "no model here reads; put that difference into the features of the nodes, or if it does not matter, "
        + " and ".join(remedies)
    )
