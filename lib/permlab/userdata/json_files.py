"""JSON and JSON Lines: records, bare lists, or graphs in the node-link format."""

import io
import json
from typing import Any

import networkx as nx
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata.baskets import ITEMS
from permlab.userdata.graphs import from_attributed
from permlab.userdata.grouping import Grouped
from permlab.userdata.lists import is_list
from permlab.userdata.names import listed
from permlab.userdata.tables import Table, from_frame

_NODE_LINK = ("nodes", "links", "edges", "graph", "directed", "multigraph")
_ENDS = ("source", "target")


def read_json(text: str) -> Table | Grouped:
    """Read one JSON document, or one on each line.

    Either is accepted under either extension, since people mix them up.
    """
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return read_json_lines(text)
        raise _no_json(error.lineno, error) from error
    if isinstance(document, dict) and not _is_graph(document):
        if not all(map(is_list, document.values())) or len({len(each) for each in document.values()}) != 1:
            raise PermlabError(
                f"it holds the keys {listed(document)}, which are neither columns of one length nor the 'nodes' and "
                "'links' of a graph; save a list with one record for each set"
            )
        return from_frame(pd.DataFrame(document))
    records = document if isinstance(document, list) else [document]
    return _from_records(dict(enumerate(records, 1)))


def read_json_lines(text: str) -> Table | Grouped:
    records = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except json.JSONDecodeError as error:
            raise _no_json(number, error) from error
    return _from_records(records)


def node_link_graph(document: Any) -> nx.Graph:
    """networkx has called the list of edges both `links` and `edges`. Other keys are attributes of the graph."""
    if not _is_graph(document):
        raise PermlabError("it holds no graph; save one with networkx.node_link_data")
    parts = _lower_keys(document, _NODE_LINK)
    links = parts["links" if "links" in parts else "edges"]
    edges = [
        _lower_keys(link, _ENDS) if isinstance(link, dict) else dict(zip(_ENDS, link, strict=False)) for link in links
    ]
    if not all(set(_ENDS) <= set(edge) for edge in edges):
        raise PermlabError("an edge lacks its 'source' or its 'target'; save the graph with networkx.node_link_data")
    nodes = [_lower_keys(node, ("id",)) if isinstance(node, dict) else {"id": node} for node in parts["nodes"]]
    about = dict(parts.get("graph", {})) | {name: value for name, value in parts.items() if name not in _NODE_LINK}
    graph = nx.node_link_graph(parts | {"nodes": nodes, "edges": edges, "graph": about}, edges="edges")
    if len(graph) > len(nodes):
        raise PermlabError(f"an edge ends at {listed(list(graph)[len(nodes) :], 2)}, which is no node's 'id'; add it")
    return graph


def _from_records(records: dict[int, Any]) -> Table | Grouped:
    """`records` maps the place at which a user finds each record to that record."""
    if not records:
        raise PermlabError("it is empty; export it again")
    if all(map(_is_graph, records.values())):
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


def _is_graph(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    parts = _lower_keys(document, _NODE_LINK)
    return is_list(parts.get("nodes")) and is_list(parts.get("links", parts.get("edges")))


def _lower_keys(record: dict[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    return {name.lower() if name.lower() in known else name: value for name, value in record.items()}


def _no_json(line: int, error: json.JSONDecodeError) -> PermlabError:
    return PermlabError(f"line {line} is not JSON ({error.msg}, at character {error.colno}); correct or delete it")
