"""Tables from text, xlsx and Parquet files, with their header found and what surrounds them left out."""

import csv
import decimal
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute
import pyarrow.csv

from permlab._core import PermlabError
from permlab.userdata import gaps, limits
from permlab.userdata.cells import readings
from permlab.userdata.names import KNOWN, SMILES, as_in_training, called, find, listed, plain, tidy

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
    kind: str | None = None
    """What the table holds, if its format says so."""


def as_text(content: bytes) -> str:
    try:
        return content.replace(b"\0", b"\xff").decode("utf-8-sig")  # No text holds the byte 0, but UTF-16 does.
    except UnicodeDecodeError as error:
        raise PermlabError(
            f"it is not UTF-8 text (see byte {error.start:,}); save it as UTF-8, which Excel calls 'CSV UTF-8'"
        ) from error


@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the limit that the `csv` module sets on the length of a cell, and put it back afterward."""
    earlier = csv.field_size_limit(limits.MAX_MEGABYTES * 10**6)
    try:
        yield
    finally:
        csv.field_size_limit(earlier)


def _rows(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = (line[0].rstrip("\r\n") + "\n" for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _widths(text: str, separator: str) -> list[int]:
    try:
        return [len(row) for row in islice(_rows(text, separator), _HEAD)]
    except csv.Error:  # A wrong separator can produce a cell that never ends.
        return [1]


def _agreement(text: str, separator: str) -> int:
    """The number of rows that a separator splits into equally many cells."""
    return max(Counter(width for width in _widths(text, separator) if width > 1).values(), default=0)


def written_rows(text: str) -> dict[int, list[str]]:
    """The cells of each row that is not empty, exactly as they are written, under the row's number from 1.

    The separator is the one that gives the largest share of the rows one width. A wrong one may give more rows, since
    it does not see the quotes around line breaks.

    >>> written_rows('question,A\\n\\n"1, 2",007')
    {1: ['question', 'A'], 3: ['1, 2', '007']}
    """

    def fit(separator: str) -> tuple[float, int]:
        widths = []
        try:
            for row in islice(filter(None, _rows(text, separator, strict=True)), _HEAD):
                widths.append(len(row))
        except csv.Error:
            widths.append(1)
        return max(((n / len(widths), width) for width, n in Counter(widths).items() if width > 1), default=(0, 0))

    rows: list[list[str]] = []
    with long_cells():
        separator = max(",\t;|", key=fit)
        limits.at_most(text.count(separator) + text.count("\n"), limits.MAX_CELLS, "cells")
        try:
            for row in _rows(text, separator, strict=True):
                rows.append(row)
        except csv.Error as error:
            failed, rows = len(rows) + 1, _unquoted_rows(text)
            if not rows:
                raise PermlabError(
                    f"a quote in row {failed} is left open or stands inside a cell; put quotes around that whole "
                    "cell, and write each quote inside it twice"
                ) from error
    return {number: row for number, row in enumerate(rows, 1) if any(map(str.strip, row))}


def _unquoted_rows(text: str) -> list[list[str]]:
    """Many programs write cells between tabs without any quoting. No rows, unless the whole text is like that."""
    limits.at_most(text.count("\t"), limits.MAX_CELLS, "cells")
    rows = [line.split("\t") for line in re.split(r"\r\n?|\n", text)]
    widths = {len(row) for row in rows if row != [""]}
    is_quoted = re.search(r'(?m)(^|\t)"[^\t\n]*""', text)
    return rows if len(widths) == 1 and min(widths) > 2 and not is_quoted else []


def read_text(text: str, separator: str | None = None, as_first_released: bool = False) -> Table:
    """Read a table from text. The default separator is the one that splits the most rows into equally many cells.

    In a tie, the comma is not chosen, since it may be a decimal mark.
    """
    if not text.strip():
        raise PermlabError("it is empty; export it again")
    text = _without_comments(text)
    if separator is None:
        separator = max(_SEPARATORS[:-1], key=lambda each: _agreement(text, each))
        separator = " " if 2 * _agreement(text, separator) < _agreement(text, " ") else separator
    width = max(_widths(text, separator)) + 1  # with room for a separator that trails on some rows only
    limits.check_table(text.count("\n") or text.count("\r"), width - 1)
    grid = _regular_grid(text, separator, width - 1)
    grid = _ragged_grid(text, separator, width) if grid is None else grid
    # With commas, a surplus cell in every row is more likely a decimal comma. R puts its header in quotes.
    may_name_rows = separator != "," or text.lstrip().startswith('"')
    table = _from_grid(grid.set_axis(grid.index + 1), may_name_rows, as_first_released)
    if separator == " " and not as_first_released and (table.cells.iloc[:, -1] == "").any():
        with long_cells():
            lengths = pd.Series(dict(enumerate(map(len, _rows(text, " ")), 1))).reindex(table.cells.index)
        gaps.check_short_rows(table.cells, lengths, text)
    return table


def _regular_grid(text: str, separator: str, width: int) -> pd.DataFrame | None:
    """Arrow is many times faster than pandas, but needs rows of one length and no space before a quote."""
    if separator == " " or ('"' in text and (' "' in text or text.count('"') % 2)):
        return None
    names = [str(place) for place in range(width)]
    try:
        grid = pyarrow.csv.read_csv(
            io.BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
    except pyarrow.ArrowInvalid:
        return None
    columns = [pyarrow.compute.ascii_ltrim(cells, " ") for cells in grid] if " " in text else grid.columns
    return pd.DataFrame({place: cells.to_pandas() for place, cells in enumerate(columns)})


def _ragged_grid(text: str, separator: str, width: int) -> pd.DataFrame:
    verbatim = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        return pd.read_csv(io.StringIO(text, newline=None), sep=separator, names=range(width), **verbatim)
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        raise PermlabError(f"a row has too many cells, or a quote is left open ({cause}); mend that row") from error


def _without_comments(text: str) -> str:
    """NumPy's savetxt writes its header as a comment, as in `# set x label`, above rows that white space separates."""
    comments = re.match(r"(\s*#.*[\r\n])+\s*", text)
    if not comments:
        return text
    above, rest = comments[0].splitlines(), text[comments.end() :]
    first_row = re.split(r"[\r\n]", rest[:100_000], maxsplit=1)[0].split()
    if len(first_row) < 2 or not all(map(readings, first_row)) or "," in first_row[0][-1]:
        return text
    names = comments[1].strip().lstrip("#").split()
    header = ("\t" if "\t" in rest[:1000] else " ").join(names) if len(names) == len(first_row) else None
    if header is None and "\t" in comments[1]:  # Its names may hold spaces.
        return text
    return "\n" * (len(above) - 1) + (header or "") + "\n" + rest


def read_xlsx(content: bytes, sheet: str | None, of_training: bool = False, as_first_released: bool = False) -> Table:
    rows, sheets = sheet_rows(content, sheet, of_training, hidden_too=as_first_released)
    table = _from_grid(pd.DataFrame(list(rows.values()), list(rows), dtype=object), as_first_released=as_first_released)
    note = [f"Of its {len(sheets)} sheets, {sheets[0]!r} is read."] * (len(sheets) > 1)
    return replace(table, notes=(*note, *table.notes), sheets=sheets)


def sheet_rows(
    content: bytes, sheet: str | None, of_training: bool = False, hidden_too: bool = False, as_shown: bool = False
) -> tuple[dict[int, tuple[Any, ...]], tuple[str, ...]]:
    """The rows of one sheet of a workbook, and the names of all sheets, beginning with that one.

    Without a choice, it is the fullest visible sheet. A sheet that was chosen for training matters only where a new
    workbook has several. Formulas are never evaluated: a cell gives the value that was saved with it.
    With `as_shown`, that value is a text, as `_shown` writes it.
    """
    from openpyxl import load_workbook

    def rows_of(name: str, most: int | None = None) -> dict[int, tuple[Any, ...]]:
        book[name].reset_dimensions()  # what a file declares is often wrong
        rows, width = {}, 0
        for number, row in enumerate(islice(book[name].iter_rows(values_only=not as_shown), most), 1):
            row = tuple(map(_shown, row)) if as_shown else row
            if row.count(None) < len(row):
                rows[number], width = row, max(width, len(row))
                limits.check_table(len(rows), width)
            limits.at_most(number, 2**20, "rows")
        return rows

    def fullness(name: str) -> int:
        return sum(len(row) - row.count(None) for row in rows_of(name, _HEAD).values())

    limits.open_zip(content)
    book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    names = [page.title for page in book.worksheets]
    if sheet is None or (of_training and len(names) == 1):
        name, *others = [page.title for page in book.worksheets if hidden_too or page.sheet_state == "visible"] or names
        name = max(name, *others, key=fullness) if others else name
    else:
        name = (as_in_training if of_training else find)("sheet", sheet, names)
    return rows_of(name), tuple(dict.fromkeys([name, *names]))


def _shown(cell: Any) -> str | None:
    """A cell as its sheet shows it: 50% and 1.10, and not 0.5 and 1.1. A date is written as 2020-01-02."""
    value = cell.value
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if cell.is_date:
        return str(value).removesuffix(" 00:00:00")
    if found := re.fullmatch(r"(#,##)?0(?:\.(0+))?(%?)", cell.number_format):
        with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
            return format(decimal.Decimal(str(value)), f"{',' * bool(found[1])}.{len(found[2] or '')}{found[3] or 'f'}")
    return str(value)


def read_parquet(content: bytes) -> Table:
    return from_frame(_parquet_table(content).to_pandas(ignore_metadata=True))


def parquet_records(content: bytes) -> list[dict[str, Any]]:
    """A text that many rows repeat is stored once, but each record gets a copy of it."""
    from pyarrow import parquet

    table = _parquet_table(content)
    limits.check_bytes(sum(_text_size(chunk) for column in table for chunk in column.chunks), "MB when unpacked")
    return parquet.read_table(io.BytesIO(content), columns=table.column_names).to_pylist()


def _text_size(array: pyarrow.Array) -> int:
    """The bytes that the texts of an array take once each is written out, at any depth of lists and records."""
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_text_size, array.flatten()))
    if pyarrow.types.is_nested(array.type):
        return _text_size(array.values)
    if not isinstance(array, pyarrow.DictionaryArray) or pyarrow.types.is_primitive(array.type.value_type):
        return 0
    return pyarrow.compute.sum(pyarrow.compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0


def _parquet_table(content: bytes) -> pyarrow.Table:
    """The content of a Parquet file as a table of pyarrow."""
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(content))
    about, fields = file.metadata, file.schema_arrow
    limits.check_table(about.num_rows, about.num_columns)
    limits.check_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)), "MB when unpacked")
    groups = (about.row_group(place) for place in range(about.num_row_groups))
    entries = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
    limits.at_most(entries, limits.MAX_CELLS, "cells")  # It counts the entries of lists too.
    # As dictionaries, texts take the room that they take in the file, however often they repeat.
    columns = [name for name in fields.names if not name.startswith("__index_level_")]
    leaves = [file.schema.column(place).path for place in range(about.num_columns)]  # A list has a longer path.
    return parquet.ParquetFile(io.BytesIO(content), read_dictionary=leaves).read(columns)


def from_frame(frame: pd.DataFrame) -> Table:
    """A table that has its header already."""
    limits.check_table(*frame.shape)
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame = frame.astype({name: object for name, kind in frame.dtypes.items() if kind == "category"})
    return _named(frame.set_axis(frame.index + 1), list(frame.columns), [])


def _from_grid(grid: pd.DataFrame, may_name_rows: bool = False, as_first_released: bool = False) -> Table:
    filled = grid.notna() & (grid != "")
    counts = pd.Series(np.count_nonzero(filled, axis=1), grid.index)
    lone = grid[counts == 1].fillna("").map(tidy)
    counts[lone.index[(lone == "").all(axis=1)]] = 0  # a row of nothing but white space is empty too
    if counts.min() < grid.shape[1]:
        grid, counts = grid.loc[counts > 0, filled.any()].where(filled, ""), counts[counts > 0]
    rows = grid.head(_HEAD).to_numpy().tolist()
    for place, row in enumerate(rows[:5]):
        if called(map(tidy, row[:1]), SMILES) and counts.iloc[place:].max() == 1:
            return _named(grid.iloc[place + 1 :, :1], row[:1], [])
    if counts.empty or counts.max() < 2:
        raise PermlabError(
            "it holds no table; separate its columns with commas, semicolons or tabs, or if each line is a set of "
            "items, choose the kind 'baskets'"
        )
    start, has_header = _start(rows, int(counts[counts > 1].head(_HEAD).mode().max()), as_first_released)
    notes = [f"Rows above row {grid.index[start]} are left out, as a title."] * (start > 0)

    end = _end(grid, counts, start)
    if end < len(grid):
        notes.append(f"Rows from row {grid.index[end]} on are left out, as a total or a footnote.")
    body = grid.iloc[start + has_header : end]
    if not has_header:
        body = body.loc[:, (body != "").any()]
        return _named(body, [""] * body.shape[1], [*notes, "It has no header, so its columns are numbered."])
    last = max(place for place, name in enumerate(rows[start]) if name != "")
    if may_name_rows and _has_row_names(body, last + 1):
        note = "The first column has no name, and is left out as the names of the rows."
        return _named(body.iloc[:, 1 : last + 2], rows[start][: last + 1], [*notes, note])
    if (beyond := (body.iloc[:, last + 1 :] != "").any(axis=1)).any():
        raise PermlabError(
            f"row {beyond.idxmax()} has more cells than the header in row {grid.index[start]}; name every column, and "
            "if numbers have decimal commas, separate the cells with semicolons"
        )
    used = [name != "" or (body[column] != "").any() for name, column in zip(rows[start], body, strict=True)]
    return _named(body.loc[:, used], [name for name, use in zip(rows[start], used, strict=True) if use], notes)


def _start(rows: list[list[Any]], width: int, as_first_released: bool) -> tuple[int, bool]:
    """The first row that is as wide as the table, and whether it is a header. pandas leaves the first name empty."""

    def names(row: list[Any]) -> list[str]:
        return [tidy(cell) for cell in row if cell != ""]

    def is_words(row: list[Any]) -> bool:
        return len(names(row)) > 1 and not any(map(readings, row))

    def is_wide(row: list[Any]) -> bool:
        return len(names(row)) >= max(2, width - (row[0] == ""))

    def known(row: list[Any]) -> int:
        return sum(plain(name) in KNOWN and len(name) > 1 for name in names(row))

    start = next((place for place, row in enumerate(rows) if is_wide(row)), 0)
    row = rows[start]
    for following in rows[start + 1 : start + 2]:  # Where spaces separate the cells, a title is wide too.
        if is_words(following) and known(following) > known(row) and len(names(following)) != len(names(row)):
            return start + 1, True
    if len(set(names(row))) < len(names(row)) and is_words(row) and any(map(is_words, rows[start + 1 : start + 2])):
        return start + 1, True  # below a row that names groups of columns
    if is_words(row) or known(row):
        return start, True
    if as_first_released:
        return (start - 1, True) if start and is_words(rows[start - 1]) else (start, False)
    # Decimal commas between commas make the rows wider than their header, and not all equally wide.
    above = next((place for place in reversed(range(start)) if is_words(rows[place])), None)
    if above is not None and all(len(names(each)) > len(names(rows[above])) > 2 for each in rows[above + 1 : start]):
        return above, True
    return start, False


def _end(grid: pd.DataFrame, counts: pd.Series, start: int) -> int:
    """Where the data ends, and a total or a footnote begins.

    A row with one cell is a footnote, unless the data has such rows too, as it has below merged cells.
    """
    end = len(grid)
    last_full = int((counts > 1).to_numpy().nonzero()[0][-1])
    among_data = grid.iloc[start:last_full][counts.iloc[start:last_full] == 1]
    lone_in_data = (among_data != "").any()
    while end > start + 2 and grid.shape[1] > 2:
        is_footnote = counts.iloc[end - 1] == 1 and not (lone_in_data & (grid.iloc[end - 1] != "")).any()
        if not (is_footnote or _is_total(grid.iloc[start:end])):
            break
        end -= 1
    return end


def _has_row_names(body: pd.DataFrame, named: int) -> bool:
    """R's write.table begins each row with its name, and has no entry for that in the header."""
    if body.shape[1] <= named or (body.iloc[:, named + 1 :] != "").any(axis=None):
        return False
    return bool((body.iloc[:, named] != "").all()) and body.iloc[:, 0].is_unique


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
