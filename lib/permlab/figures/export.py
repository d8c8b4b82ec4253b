"""The numbers behind a figure, as a spreadsheet."""

import io
import re
from html import unescape
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from permlab.figures.table import Table


def workbook(table: Table, title: str | None) -> bytes:
    """An Excel file with the table on one sheet, and the figure's title on another. Text is never a formula."""
    book, file = Workbook(write_only=True), io.BytesIO()
    sheets: dict[str, list[Any]] = {"data": [table.columns, *table.rows], "titles": [("title", title)]}
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([_cell(sheet, value) for value in row])
    book.save(file)
    return file.getvalue()


def _cell(sheet: Any, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Labels are plotly's HTML, and XML has no place for control characters.
    text = unescape(re.sub(r"</?(b|i|sub|sup)>", "", value.replace("<br>", "; ")))
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text))
    cell.data_type, cell.quotePrefix = "s", True
    return cell
