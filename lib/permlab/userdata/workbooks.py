"""Tables from the sheets of an xlsx workbook."""

import decimal
import io
import re
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from permlab.userdata import limits
from permlab.userdata.names import as_in_training, find
from permlab.userdata.tables import HEAD, Table, from_grid


def read_xlsx(content: bytes, sheet: str | None, of_training: bool = False, as_first_released: bool = False) -> Table:
    rows, sheets = sheet_rows(content, sheet, of_training, hidden_too=as_first_released)
    table = from_grid(pd.DataFrame(list(rows.values()), list(rows), dtype=object), as_first_released=as_first_released)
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
        return sum(len(row) - row.count(None) for row in rows_of(name, HEAD).values())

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
