"""Sets and graphs from JSON: records, bare lists, or graphs in the node-link format."""

from typing import Any

import networkx as nx
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata.baskets import ITEMS
from permlab.userdata.graphs import from_attributed
from permlab.userdata.grouping import Grouped
from permlab.userdata.json_files import NODE_LINK, is_graph, json_records, lower_keys
from permlab.userdata.names import listed
from permlab.userdata.tables import Table, from_frame

_ENDS = ("source", "target")


def read_json(text: str, *, as_lines: bool = False) -> Table | Grouped:
    return from_records(json_records(text, as_lines=as_lines))


def node_link_graph(document: Any) -> nx.Graph:
    """networkx has called the list of edges both `links` and `edges`. Other keys are attributes of the graph."""
    if not is_graph(document):
        raise PermlabError("it holds no graph; save one with networkx.node_link_data")
    parts = lower_keys(document, NODE_LINK)
    links = parts["links" if "links" in parts else "edges"]
    edges = [
        lower_keys(link, _ENDS) if isinstance(link, dict) else dict(zip(_ENDS, link, strict=False)) for link in links
    ]
    if not all(set(_ENDS) <= set(edge) for edge in edges):
        raise PermlabError("an edge lacks its 'source' or its 'target'; save the graph with networkx.node_link_data")
    nodes = [lower_keys(node, ("id",)) if isinstance(node, dict) else {"id": node} for node in parts["nodes"]]
    about = dict(parts.get("graph", {})) | {name: value for name, value in parts.items() if name not in NODE_LINK}
    graph = nx.node_link_graph(parts | {"nodes": nodes, "edges": edges, "graph": about}, edges="edges")
    if len(graph) > len(nodes):
        raise PermlabError(f"an edge ends at {listed(list(graph)[len(nodes) :], 2)}, which is no node's 'id'; add it")
    return graph


def from_records(records: dict[int, Any]) -> Table | Grouped:
    """`records` maps the place at which a user finds each record to that record."""
    if not records:
        raise PermlabError("it is empty; export it again")
    if all(map(is_graph, records.values())):
        return from_attributed([node_link_graph(record) for record in records.values()])
    rows, spellings = [], dict[str, str]()
    for number, record in records.items():
        if not isinstance(record, dict | list):
            raise PermlabError(f"row {number} holds {listed([record])}; write a record or a list there, or delete it")
        record = {ITEMS: record} if isinstance(record, list) else record
        # The letter case of a word does not matter. That of a symbol does, as in t and T.
        names = [spellings.setdefault(name.casefold(), name) if len(name) > 2 else name for name in record]
        rows.append(dict(zip(names, record.values(), strict=True)))
    table = from_frame(pd.json_normalize(rows))
    return Table(table.cells.set_axis(pd.Index(list(records), name="row")))
