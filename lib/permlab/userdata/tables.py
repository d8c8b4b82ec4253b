"""A table from a grid of cells, with its header found and what surrounds it left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.cells import readings
from permlab.userdata.names import KNOWN, SMILES, called, listed, plain, tidy

HEAD = 200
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


def from_frame(frame: pd.DataFrame) -> Table:
    """A table that has its header already."""
    limits.check_table(*frame.shape)
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame = frame.astype({name: object for name, kind in frame.dtypes.items() if kind == "category"})
    return _named(frame.set_axis(frame.index + 1), list(frame.columns), [])


def from_grid(grid: pd.DataFrame, may_name_rows: bool = False, as_first_released: bool = False) -> Table:
    filled = grid.notna() & (grid != "")
    counts = pd.Series(np.count_nonzero(filled, axis=1), grid.index)
    lone = grid[counts == 1].fillna("").map(tidy)
    counts[lone.index[(lone == "").all(axis=1)]] = 0  # a row of nothing but white space is empty too
    if counts.min() < grid.shape[1]:
        grid, counts = grid.loc[counts > 0, filled.any()].where(filled, ""), counts[counts > 0]
    rows = grid.head(HEAD).to_numpy().tolist()
    for place, row in enumerate(rows[:5]):
        if called(map(tidy, row[:1]), SMILES) and counts.iloc[place:].max() == 1:
            return _named(grid.iloc[place + 1 :, :1], row[:1], [])
    if counts.empty or counts.max() < 2:
        raise PermlabError(
            "it holds no table; separate its columns with commas, semicolons or tabs, or if each line is a set of "
            "items, choose the kind 'baskets'"
        )
    start, has_header = _start(rows, int(counts[counts > 1].head(HEAD).mode().max()), as_first_released)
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
