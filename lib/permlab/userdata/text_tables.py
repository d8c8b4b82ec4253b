"""Tables from text, such as CSV: finding the separator, and splitting the rows into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pandas as pd
import pyarrow.compute
import pyarrow.csv

from permlab._core import PermlabError
from permlab.userdata import gaps, limits
from permlab.userdata.cells import readings
from permlab.userdata.tables import HEAD, Table, from_grid

_SEPARATORS = "\t;,| "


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
        return [len(row) for row in islice(_rows(text, separator), HEAD)]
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
            for row in islice(filter(None, _rows(text, separator, strict=True)), HEAD):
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
    table = from_grid(grid.set_axis(grid.index + 1), may_name_rows, as_first_released)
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
