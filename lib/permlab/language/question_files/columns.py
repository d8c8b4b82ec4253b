"""The records of a file of questions, as columns of cells. A field of JSON or Parquet is a column too."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

from permlab._core import PermlabError
from permlab.language.question_files.names import is_header, role
from permlab.userdata import limits
from permlab.userdata.names import listed

MAX_ROWS = 1_000_000
SAMPLE = 100
"""The rows that are looked at to tell what a column holds."""
_TITLE_ROWS = 20
"""The header is looked for in so many rows."""


@dataclass(frozen=True)
class Columns:
    rows: Sequence[int]
    """The number under which a user finds each row in the file."""
    cells: dict[str, Sequence[Any]]
    """The cells of each column, in the file's order. None stands where a record lacks the field."""
    has_header: bool = True

    def texts(self, name: str) -> list[str]:
        """The cells of a column that must hold one text or number in each row."""
        if kinds := {dict, list} & set(map(type, self.cells[name])):
            row = next(row for row, cell in zip(self.rows, self.cells[name], strict=True) if type(cell) in kinds)
            raise PermlabError(f"{name!r} in row {row} holds a list or an object; write one text there")
        return as_texts(self.cells[name])


def as_texts(cells: Iterable[Any]) -> list[str]:
    """Each cell without the white space around it. A null and a NaN are empty."""
    return [cell.strip() if type(cell) is str else "" if cell is None or cell != cell else str(cell) for cell in cells]


def columns_of(records: dict[int, Any], given: Collection[str]) -> Columns:
    """Arrange records as columns.

    Args:
        records: The result of `open_as_written`: objects, or the rows of a table.
        given: The names of columns that the user chose. They help to find the header.
    """
    limits.at_most(len(records), MAX_ROWS, "rows")
    if not records:
        raise PermlabError("it holds no question; give each question a row, with its options")
    if set(map(type, records.values())) == {list}:
        return _of_table(records, given)
    return _of_objects(_listed_under_a_key(records, given))


def _listed_under_a_key(records: dict[int, Any], given: Collection[str]) -> dict[int, Any]:
    """The questions of an object such as `{"examples": [...]}`. The texts beside that list belong to all of them."""
    document, *others = islice(records.values(), 2)
    if others or not isinstance(document, dict) or is_header(list(document), given):
        return records
    if document and all(isinstance(value, dict) and is_header(list(value), given) for value in document.values()):
        return dict(enumerate(document.values(), 1))  # Each question stands under its identifier.
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    keys = [key for key, value in lists.items() if isinstance(value[0], dict)]
    keys = [key for key in keys if is_header(list(lists[key][0]), given)] or keys
    if len(keys) > 1:
        raise PermlabError(f"it holds several lists, under {listed(keys)}; save the one that you mean as its own file")
    if not keys:
        return records
    limits.at_most(len(lists[keys[0]]), MAX_ROWS, "rows")
    shared = {key: value for key, value in document.items() if isinstance(value, str)}
    limits.check_table(len(lists[keys[0]]), len(shared))
    return {row: shared | each if isinstance(each, dict) else each for row, each in enumerate(lists[keys[0]], 1)}


def _of_objects(records: dict[int, Any]) -> Columns:
    if set(map(type, records.values())) != {dict}:
        row = next(row for row, record in records.items() if not isinstance(record, dict))
        raise PermlabError(f"row {row} is not an object; give it the fields question and options")
    cells = _by_field(list(records.values()))
    for name in list(cells):
        # ARC keeps the stem and the choices inside the question.
        if name.casefold() == "question" and dict in set(map(type, cells[name])):
            inner = [cell if isinstance(cell, dict) else {"stem": cell} for cell in cells.pop(name)]
            cells |= {f"{name}.{field}" if field in cells else field: each for field, each in _by_field(inner).items()}
    return Columns(list(records), cells)


def _by_field(objects: list[dict[str, Any]]) -> dict[str, Sequence[Any]]:
    """A file that was joined from several may have `options` in some rows and `choices` in the rest. They are one."""
    names = set[str]().union(*objects)
    limits.check_table(len(objects), len(names))
    if len(names) == len(objects[0]):
        return {name: list(map(dict.get, objects, repeat(name))) for name in objects[0]}
    cells: dict[str, Sequence[Any]] = {}
    first_of_role: dict[str, str] = {}
    for name in dict.fromkeys(chain.from_iterable(objects)):
        column, first = list(map(dict.get, objects, repeat(name))), first_of_role.setdefault(role(name), name)
        if first != name and not any(name in each and first in each for each in objects):
            cells[first] = [new if old is None else old for old, new in zip(cells[first], column, strict=True)]
        else:
            cells[name] = column
    return cells


def _of_table(rows: dict[int, list[Any]], given: Collection[str]) -> Columns:
    """A title above the table is left out, and so are lines of one cell below it."""
    numbers, table = list(rows), list(rows.values())
    if table[0] == list(map(str, range(len(table[0])))):  # pandas numbers the columns of a table without a header.
        numbers, table = numbers[1:] or numbers, table[1:] or table
    if "".join(map(str, table[-1][-1:])).endswith("\n"):  # That cell has run on to the end of the file.
        raise PermlabError(f"a quote in row {numbers[-1]} is never closed; close it")
    head = [as_texts(row) for row in table[:_TITLE_ROWS]]
    header = next((place for place, row in enumerate(head) if is_header(row, given)), None)
    wide = (place for place, row in enumerate(head) if _filled(row) > 1)
    start, end = next(wide, 0) if header is None else header + 1, len(table)
    if header is None or _filled(head[header]) > 2:
        while end > start + 1 and _is_footnote(table[end - 1]):
            end -= 1
    numbers, table = numbers[start:end], table[start:end]
    if not table:
        raise PermlabError("it holds no question below its header; give each question a row, with its options")

    names = [""] * _width(head[start]) if header is None else head[header][: _width(head[header])]
    names = [name or f"column {place}" for place, name in enumerate(names, 1)]
    if len(set(names)) < len(names):
        twice = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise PermlabError(f"several columns are named {listed(twice)}; give each its own name")
    limits.check_table(len(table), len(names))
    if set(map(len, table)) != {len(names)}:
        table = [_fitted(row, len(names), number) for number, row in zip(numbers, table, strict=True)]
    cells = {name: [row[place] for row in table] for place, name in enumerate(names)}
    return Columns(numbers, dict(cells), has_header=header is not None)


def _filled(row: list[Any]) -> int:
    return sum(map(bool, as_texts(row)))


def _width(row: list[Any]) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((place for place, cell in enumerate(as_texts(row), 1) if cell), default=0)


def _is_footnote(row: list[Any]) -> bool:
    """A cell with line breaks is more likely the rest of the file, after a quote that was left open."""
    return _filled(row) == 1 and not any("\n" in cell for cell in as_texts(row))


def _fitted(row: list[Any], width: int, number: int) -> list[Any]:
    if _width(row) > width:
        raise PermlabError(
            f"row {number} has {_width(row)} cells, and the first row has {width}; name every column, and put quotes "
            "around a cell that holds the separator"
        )
    return [*row[:width], *[None] * (width - len(row))]
