"""Short rows in a table whose cells are separated by spaces. An empty cell there moves the later ones to the left."""

import re

import pandas as pd

from permlab._core import PermlabError
from permlab.userdata.lines import is_number
from permlab.userdata.names import numbered_columns


def check_short_rows(cells: pd.DataFrame, lengths: pd.Series, text: str) -> None:
    """Refuse a short row, unless the table shows that the cells it lacks are its last ones.

    Args:
        cells: The table, under the numbers of its rows in `text`.
        lengths: The number of cells in each row. A space at the end of a row counts as an empty cell.
        text: The content of the file.
    """
    is_full = cells.iloc[:, -1] != ""
    short, full = cells[lengths < lengths[is_full].min()], cells[is_full]
    if short.empty or (len(short) > 1 and _are_first_of_groups(cells, is_full)):
        return
    families = numbered_columns(cells)
    families.pop("column", None)  # Without a header, nothing says what the columns are.
    if any(cells.columns[-1] in family for family in families.values()):  # The sets in the rows differ in size.
        has_gap = pd.Series(dict(enumerate(re.split(r"\r\n?|\n", text), 1))).str.contains(r"^ |  \S")
        unsure = [] if has_gap[full.index].any() else [row for row in short.index if has_gap[row]]
    else:
        counts = (short != "").sum(axis=1)
        unsure = [
            row
            for count in set(counts) - {0, 1}
            for row in _may_belong_further_right(short[counts == count].iloc[:, count - 1], full.iloc[:, count - 1 :])
        ]
    if unsure:
        raise PermlabError(
            f"row {min(unsure)} has too few cells, and spaces do not show which one is missing; write nan in each "
            "empty cell, or separate the cells with tabs or commas"
        )


def _are_first_of_groups(cells: pd.DataFrame, is_full: pd.Series) -> bool:
    """Whether the full rows are those that begin a set, as they are if each target is written only once."""
    return any(((cells[name] != cells[name].shift()) == is_full).all() for name in cells)


def _may_belong_further_right(last_cells: pd.Series, columns: pd.DataFrame) -> list[int]:
    """The rows whose last cell fits a later column, or does not fit the first of `columns`, in which it stands."""
    own, later = set(columns.iloc[:, 0]), set(columns.iloc[:, 1:].to_numpy().flat)
    only_own, own_forms = own - later, set(map(_form, own)) - set(map(_form, later))
    return [
        row
        for row, cell in last_cells.items()
        if _form(cell) not in own_forms and (is_number(cell) or cell not in only_own)
    ]


def _form(cell: str) -> str:
    return "whole" if cell.lstrip("-+").isdecimal() else "decimal" if is_number(cell) else "word"
