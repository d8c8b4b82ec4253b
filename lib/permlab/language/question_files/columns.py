"""The records of a file of questions, as columns of cells. A field of JSON or Parquet is a column too."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from statistics import median_high
from typing import Any

from permlab._core import PermlabError
from permlab.language.question_files.names import OPTION, REPLIES, is_header, role, spelling
from permlab.userdata import limits
from permlab.userdata.names import listed

MAX_ROWS = 1_000_000
SAMPLE = 100
"""The rows that are looked at to tell what a column holds."""
_TITLE_ROWS = 20
"""The header is looked for in so many rows."""
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_LIST_OF_TEXTS = re.compile(r"""[\[{](?:[\s\[{]|array\()*['"].*[\]}]|\[\]|""", re.DOTALL)
"""It also matches an empty cell."""


class Unclear(PermlabError):
    """The cause of a refusal that the user mends by naming columns. `refusals` completes the message."""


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
            raise PermlabError(
                f"{name!r} in row {row} holds a list or an object; write one text there. If it is meant as a text, "
                "save the file as JSON Lines, with that text as a string"
            )
        return as_texts(self.cells[name])


def as_texts(cells: Iterable[Any]) -> list[str]:
    """Each cell without the white space around it. A null and a NaN are empty."""
    return [cell.strip() if type(cell) is str else "" if cell is None or cell != cell else str(cell) for cell in cells]


def parsed(text: str) -> Any:
    """A list or an object, as JSON, Python or NumPy write it. None if the text is neither. No code in it is run."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _QUOTED.sub("", text).split() in (["[", "]"], ["[]"]):  # NumPy writes no commas.
            return list(map(ast.literal_eval, _QUOTED.findall(text)))
        return ast.literal_eval(text)
    return None


def columns_of(records: dict[int, Any], given: Collection[str]) -> Columns:
    """Arrange records as columns.

    Args:
        records: The result of `open_as_written`: objects, or the rows of a table.
        given: The names of columns that the user chose. They help to find the header.
    """
    limits.at_most(len(records), MAX_ROWS, "rows")
    if not records:
        raise PermlabError("it holds no question; give each question a row, with its options")
    is_table = set(map(type, records.values())) == {list}
    columns = _of_table(records, given) if is_table else _of_objects(_listed_under_a_key(records, given))
    return _with_inner_fields(_one_row_for_each_question(columns))


def _one_row_for_each_question(columns: Columns) -> Columns:
    """RACE has a row for each article, with lists of its questions, their options and their answers."""

    def lengths(cells: Sequence[Any]) -> list[int]:
        return [len(cell) if isinstance(cell, list) else 0 for cell in cells]

    counts = lengths(columns.cells.get("questions", [None]))
    if not all(counts) or "question" in columns.cells:
        return columns
    limits.at_most(sum(counts), MAX_ROWS, "rows")
    limits.check_table(sum(counts), len(columns.cells))
    singular = {"questions": "question"} | ({} if "answer" in columns.cells else {"answers": "answer"})
    cells: dict[str, Sequence[Any]] = {
        singular.get(name, name): list(
            chain.from_iterable(each if lengths(each) == counts else map(repeat, each, counts))
        )
        for name, each in columns.cells.items()
    }
    return Columns(list(chain.from_iterable(map(repeat, columns.rows, counts))), cells)


def _with_inner_fields(columns: Columns) -> Columns:
    """ARC keeps the stem and the choices inside the question."""
    cells = dict(columns.cells)
    for name in columns.cells:
        if name.casefold() == "question" and dict in set(map(type, cells[name])):
            inner = [cell if isinstance(cell, dict) else {"stem": cell} for cell in cells.pop(name)]
            cells |= {f"{name}.{field}" if field in cells else field: each for field, each in _by_field(inner).items()}
    return Columns(columns.rows, cells, columns.has_header)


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
    return Columns(list(records), _by_field(list(records.values())))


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
    """A title above the table is left out, and so are repeats of the header and lines of one cell below it."""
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
    repeated = None if header is None else table[header]
    numbers = [number for number in numbers[start:end] if rows[number] != repeated]
    table = [rows[number] for number in numbers]
    if not table:
        raise PermlabError("it holds no question below its header; give each question a row, with its options")

    names = [""] * _usual_width(head[start:]) if header is None else head[header][: _width(head[header])]
    names = [name or f"column {place}" for place, name in enumerate(names, 1)]
    if len(set(names)) < len(names):
        twice = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise PermlabError(f"several columns are named {listed(twice)}; give each its own name")
    limits.check_table(len(table), len(names))
    if set(map(len, table)) != {len(names)}:
        table = [_fitted(row, len(names), number) for number, row in zip(numbers, table, strict=True)]
    cells = {name: [row[place] for row in table] for place, name in enumerate(names)}
    if header is None:
        return Columns(numbers, dict(cells), has_header=False)
    return Columns(numbers, {name: _with_lists(name, column) for name, column in cells.items()})


def _with_lists(name: str, cells: list[Any]) -> list[Any]:
    """A column in which every cell is a list of texts, or an object, holds those, as it would in JSON.

    The column of one option, such as `A`, stays text, since a question on programming may offer lists.
    """
    option = OPTION.fullmatch(spelling(name))
    if option and option[1] not in REPLIES and role(name) != "options":
        return cells
    if not all(_LIST_OF_TEXTS.fullmatch((cell or "").strip()) for cell in cells):
        return cells
    values = [text and parsed(text) for text in as_texts(cells)]
    return [  # A list that cannot be parsed is still no text.
        [cell] if value is None else value if isinstance(value, list | dict) else cell
        for cell, value in zip(cells, values, strict=True)
    ]


def _filled(row: list[Any]) -> int:
    return sum(map(bool, as_texts(row)))


def _width(row: list[Any]) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((place for place, cell in enumerate(as_texts(row), 1) if cell), default=0)


def _usual_width(rows: list[list[Any]]) -> int:
    """The width of the first row, with its empty last cells if most rows fill them."""
    return max(_width(rows[0]), min(len(rows[0]), median_high(map(_width, rows))))


def _is_footnote(row: list[Any]) -> bool:
    """A cell with line breaks is more likely the rest of the file, after a quote that was left open."""
    return _filled(row) == 1 and not any("\n" in cell for cell in as_texts(row))


def _fitted(row: list[Any], width: int, number: int) -> list[Any]:
    if _width(row) > width:
        raise PermlabError(
            f"row {number} has {_width(row)} cells, and the first row has {width}; name every column, and put quotes "
            "around a cell that holds the separator. If the first row is a title, delete it"
        )
    return [*row[:width], *[None] * (width - len(row))]
