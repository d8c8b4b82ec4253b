"""The one parser of JSON and JSON Lines, for sets, graphs and questions."""

import io
import json
from typing import Any

from permlab._core import PermlabError

NODE_LINK = ("nodes", "links", "edges", "graph", "directed", "multigraph")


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
        return json_lines(text)
    is_one_line = as_lines and "\n" not in text.strip()
    if isinstance(document, list):
        records = [document] if is_one_line and _is_one_set(document) else document
    else:
        records = _rows_of_object(document, is_one_line) if isinstance(document, dict) else [document]
    return dict(enumerate(records, 1))


def json_lines(text: str) -> dict[int, Any]:
    lines = enumerate(io.StringIO(text, newline=None), 1)
    return {number: _parse_line(line, number) for number, line in lines if line.strip()}


def _parse_line(line: str, number: int) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise _no_json(number, error) from error


def _is_one_set(entries: list[Any]) -> bool:
    """Whether a list holds the items of one set or its points, rather than several records."""
    if not any(isinstance(entry, dict | list) for entry in entries):
        return True
    are_points = all(
        isinstance(entry, list) and all(isinstance(each, int | float) for each in entry) for entry in entries
    )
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
    if (
        not is_one_line
        and not is_graph(document)
        and all(isinstance(value, list) for value in values)
        and len(set(map(len, values))) == 1
    ):
        if len(values) == 1 and all(isinstance(entry, dict) for entry in values[0]):
            return values[0]
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def is_graph(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    parts = lower_keys(document, NODE_LINK)
    return isinstance(parts.get("nodes"), list) and isinstance(parts.get("links", parts.get("edges")), list)


def lower_keys(record: dict[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    return {name.lower() if name.lower() in known else name: value for name, value in record.items()}


def _no_json(line: int, error: json.JSONDecodeError) -> PermlabError:
    return PermlabError(f"line {line} is not JSON ({error.msg}, at character {error.colno}); correct or delete it")
