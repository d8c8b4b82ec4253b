"""Tables from text, xlsx and Parquet files, with their header found and what surrounds them left out."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.cells import readings
from permlab.userdata.names import KNOWN, as_in_training, find, listed, plain, tidy

_SEPARATORS = "\t;,| "
_HEAD = 200
"""The rows that are looked at to find the separator, the header and the sheet."""
_TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class Table:
    cells: pd.DataFrame
    """With the file's names for its columns, and the file's numbers for its rows."""
    notes: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()
    """Those of a workbook, beginning with the one that was read."""


def as_text(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise PermlabError(
            f"it is not UTF-8 text (see byte {error.start:,}); save it as UTF-8, which Excel calls 'CSV UTF-8'"
        ) from error


def read_text(text: str) -> Table:
    """The separator is the one that splits the most rows alike. A comma may be a decimal mark, so it loses ties."""

    def widths(separator: str) -> list[int]:
        rows = csv.reader(io.StringIO(text[: 10**7], newline=None), delimiter=separator, skipinitialspace=True)
        try:
            return [len(row) for row in islice(rows, _HEAD)]
        except csv.Error:  # a cell without end, as a wrong separator makes
            return [1]

    def agreement(separator: str) -> int:
        return max(Counter(width for width in widths(separator) if width > 1).values(), default=0)

    if not text.strip():
        raise PermlabError("it is empty; export it again")
    text = text.replace("\0", "")
    separator = max(_SEPARATORS[:-1], key=agreement)
    separator = " " if 2 * agreement(separator) < agreement(" ") else separator
    width = max(widths(separator)) + 1  # with room for a separator that trails on some rows only
    limits.check_table(max(text.count("\n"), text.count("\r")), width - 1)
    verbatim = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        grid = pd.read_csv(io.StringIO(text, newline=None), sep=separator, names=range(width), **verbatim)
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        raise PermlabError(f"a row has too many cells, or a quote is left open ({cause}); mend that row") from error
    return _from_grid(grid.set_axis(grid.index + 1))


def read_xlsx(content: bytes, sheet: str | None = None, training_sheet: str | None = None) -> Table:
    """Read `sheet`, or else `training_sheet` if the workbook has several sheets, or else the fullest sheet.

    Formulas are never evaluated: a cell gives the value that was saved with it.
    """
    from openpyxl import load_workbook

    def rows_of(name: str, most: int | None = None) -> dict[int, tuple[Any, ...]]:
        book[name].reset_dimensions()  # what a file declares is often wrong
        rows, width = {}, 0
        for number, row in enumerate(islice(book[name].iter_rows(values_only=True), most), 1):
            if row.count(None) < len(row):
                rows[number], width = row, max(width, len(row))
                limits.check_table(len(rows), width)
            limits.at_most(number, 2**20, "rows")
        return rows

    limits.open_zip(content)
    book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    names = [page.title for page in book.worksheets]
    if training_sheet and len(names) > 1:
        sheet = as_in_training("sheet", training_sheet, names)
    fullest = max(names, key=lambda name: sum(len(row) - row.count(None) for row in rows_of(name, _HEAD).values()))
    name = fullest if sheet is None else find("sheet", sheet, names)
    rows = rows_of(name)
    table = _from_grid(pd.DataFrame(list(rows.values()), list(rows), dtype=object))
    note = [f"Of its {len(names)} sheets, {name!r} is read."] * (len(names) > 1)
    return replace(table, notes=(*note, *table.notes), sheets=tuple(dict.fromkeys([name, *names])))


def read_parquet(content: bytes) -> Table:
    from pyarrow import parquet, types

    file = parquet.ParquetFile(io.BytesIO(content))
    about, fields = file.metadata, file.schema_arrow
    limits.check_table(about.num_rows, about.num_columns)
    limits.check_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)), "MB when unpacked")
    if nested := [field.name for field in fields if types.is_nested(field.type)]:
        raise PermlabError(f"column {nested[0]!r} holds lists; give each element a row, as pandas's explode does")
    # As dictionaries, texts take the room that they take in the file, however often they repeat.
    columns = [name for name in fields.names if not name.startswith("__index_level_")]
    read = parquet.ParquetFile(io.BytesIO(content), read_dictionary=columns).read(columns)
    return from_frame(read.to_pandas(ignore_metadata=True))


def from_frame(frame: pd.DataFrame) -> Table:
    """A table that has its header already."""
    limits.check_table(*frame.shape)
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame = frame.astype({name: object for name, kind in frame.dtypes.items() if kind == "category"})
    return _named(frame.set_axis(frame.index + 1), list(frame.columns), [])


def _from_grid(grid: pd.DataFrame) -> Table:
    filled = grid.notna() & (grid != "")
    counts = filled.sum(axis=1)
    lone = grid[counts == 1].where(filled, "").map(tidy)
    counts[lone.index[(lone == "").all(axis=1)]] = 0  # a row of nothing but white space is empty too
    grid, counts = grid.loc[counts > 0, filled.any()].where(filled, ""), counts[counts > 0]
    if counts.empty or counts.max() < 2:
        raise PermlabError("it holds no table; separate its columns with commas, semicolons or tabs")
    rows = grid.head(_HEAD).to_numpy().tolist()
    start, has_header = _start(rows, int(counts[counts > 1].head(_HEAD).mode().max()))
    notes = [f"Rows above row {grid.index[start]} are left out, as a title."] * (start > 0)

    end = len(grid)
    while end > start + 2 and grid.shape[1] > 2 and (counts.iloc[end - 1] == 1 or _is_total(grid.iloc[start:end])):
        end -= 1
    if end < len(grid):
        notes.append(f"Rows from row {grid.index[end]} on are left out, as a total or a footnote.")
    body = grid.iloc[start + has_header : end]
    if not has_header:
        body = body.loc[:, (body != "").any()]
        return _named(body, [""] * body.shape[1], [*notes, "It has no header, so its columns are numbered."])
    last = max(place for place, name in enumerate(rows[start]) if name != "")
    if (beyond := (body.iloc[:, last + 1 :] != "").any(axis=1)).any():
        raise PermlabError(
            f"row {beyond.idxmax()} has more cells than the header in row {grid.index[start]}; name every column, and "
            "if numbers have decimal commas, separate the cells with semicolons"
        )
    used = [name != "" or (body[column] != "").any() for name, column in zip(rows[start], body, strict=True)]
    return _named(body.loc[:, used], [name for name, use in zip(rows[start], used, strict=True) if use], notes)


def _start(rows: list[list[Any]], width: int) -> tuple[int, bool]:
    """The first row that is as wide as the table, and whether it is a header. pandas leaves the first name empty."""

    def names(row: list[Any]) -> list[str]:
        return [tidy(cell) for cell in row if cell != ""]

    def is_words(row: list[Any]) -> bool:
        return len(names(row)) > 1 and not any(map(readings, row))

    def is_wide(row: list[Any]) -> bool:
        return len(names(row)) >= max(2, width - (row[0] == ""))

    start = next((place for place, row in enumerate(rows) if is_wide(row)), 0)
    row = rows[start]
    if len(set(names(row))) < len(names(row)) and is_words(row) and any(map(is_words, rows[start + 1 : start + 2])):
        return start + 1, True  # below a row that names groups of columns
    if is_words(row) or any(plain(name) in KNOWN and len(name) > 1 for name in names(row)):
        return start, True
    return (start - 1, True) if start and is_words(rows[start - 1]) else (start, False)


def _is_total(grid: pd.DataFrame) -> bool:
    """Whether the last row begins with a word such as Total, which no other row has in that place."""
    column, word = next((column, cell) for column, cell in grid.iloc[-1].items() if cell != "")
    return plain(str(word)) in _TOTALS and (grid[column] == word).sum() == 1


def _named(cells: pd.DataFrame, header: Sequence[object], notes: Sequence[str]) -> Table:
    names = [tidy(name) or f"column {place}" for place, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PermlabError(f"several columns are named {listed(repeated)}; give each its own name")
    if cells.empty:
        raise PermlabError("it has a header but no rows of data; export it again")
    return Table(cells.set_axis(names, axis=1).rename_axis("row"), tuple(notes))
