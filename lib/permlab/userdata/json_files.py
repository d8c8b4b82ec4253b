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


def json_records(text: str, *, as_lines: bool = False) -> dict[int, Any]:
    """The records of a JSON or JSON Lines file, each under its line, or under its place in the array, from 1.

    Either format is accepted under either extension, since people mix them up. A table that pandas' `to_json` wrote
    gives a record for each row. So does an object of equally long lists. Any other object is one record.

    Args:
        text: The content of the file.
        as_lines: Whether the file is named as JSON Lines. If it has only one line, the lists in that line are then
            the values of one record, and not the columns or the rows of a table.

    >>> json_records('{"x": 1}\\n\\n{"x": 2}'), json_records('{"x": {"0": 1, "1": 2}}')
    ({1: {'x': 1}, 3: {'x': 2}}, {1: {'x': 1}, 2: {'x': 2}})
    """
    if not text.strip():
        raise PermlabError("it is empty; export it again")
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _no_json(error.lineno, error) from error
        lines = enumerate(io.StringIO(text, newline=None), 1)
        return {number: _parse_line(line, number) for number, line in lines if line.strip()}
    is_one_line = as_lines and "\n" not in text.strip()
    if isinstance(document, list):
        records = [document] if is_one_line and _is_one_set(document) else document
    else:
        records = _rows_of_object(document, is_one_line) if isinstance(document, dict) else [document]
    return dict(enumerate(records, 1))


def _parse_line(line: str, number: int) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise _no_json(number, error) from error


def _is_one_set(entries: list[Any]) -> bool:
    """Whether a list holds the items of one set or its points, rather than several records."""
    if not any(isinstance(entry, dict | list) for entry in entries):
        return True
    are_points = all(is_list(entry) and all(isinstance(each, int | float) for each in entry) for entry in entries)
    return are_points and len(set(map(len, entries))) == 1


def _rows_of_object(document: dict[str, Any], is_one_line: bool) -> list[Any]:
    """The rows of a table in each of the layouts that pandas calls `orient`, or else the object itself."""
    keys, values = set(document), list(document.values())
    if keys == {"schema", "data"}:
        return [{name: row[name] for name in row if name != "index"} for row in document["data"]]
    if keys - {"index"} == {"columns", "data"}:
        return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]]
    if values and all(isinstance(value, dict) for value in values):
        if all(value.keys() == values[0].keys() for value in values) and all(map(str.isdecimal, values[0])):
            return [{name: column[row] for name, column in document.items()} for row in values[0]]
        if all(map(str.isdecimal, keys)):
            return values
    if not is_one_line and not _is_graph(document) and all(map(is_list, values)) and len(set(map(len, values))) == 1:
        if len(values) == 1 and all(isinstance(entry, dict) for entry in values[0]):
            return values[0]
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def read_json(text: str, *, as_lines: bool = False) -> Table | Grouped:
    return _from_records(json_records(text, as_lines=as_lines))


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
