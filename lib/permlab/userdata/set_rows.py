"""Tables with one set in each row, and its elements in columns such as `Bid 1` to `Bid 5`."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata.cells import MISSING
from permlab.userdata.grouping import Grouped, Rows, example_names, names_sets, set_column_candidates
from permlab.userdata.names import SETS, TARGETS, called, find, hides_its_elements, listed, numbered_columns
from permlab.userdata.tables import Table

VALUE = "value"
"""The name of the feature, if the names of the columns have nothing in common."""


def has_numbered_elements(cells: pd.DataFrame, set_column: str | None, holds_target: bool) -> bool:
    """Whether numbered columns hold the elements. If another column groups the rows, they are features instead."""
    families = numbered_columns(name for name in cells if name != set_column)
    if not set_column:
        families.pop("column", None)  # Without a header, nothing says what the columns are.
    numbered = {name for family in families.values() for name in family}
    return bool(numbered) and is_ungrouped(cells, numbered, set_column, holds_target)


def is_ungrouped(cells: pd.DataFrame, elements: Collection[str], set_column: str | None, holds_target: bool) -> bool:
    """Whether no column groups the rows, other than those that may hold the elements."""
    if set_column:
        return cells[set_column].is_unique
    if names_sets(cells) or not all(cells[name].is_unique for name in called(cells, SETS[:2])):
        return False
    others = [name for name in cells if name not in elements]
    # In a table that is sorted by its target, the target comes in runs too.
    targets = {*called(others, TARGETS), cells.columns[-1]} if holds_target else set()
    return not any(each.has_target or each.name not in targets for each in set_column_candidates(cells[others]))


def group_rows(table: Table, name_column: str | None, chosen: Sequence[str] | None, target: str | None) -> Grouped:
    """Each row is a set. Several families of numbered columns, as in x1, y1, x2, y2, are features of its elements.

    Args:
        table: The file's cells.
        name_column: The column that names the rows.
        chosen: The columns that hold the elements, or the names of their families. If it is None, they are the
            numbered columns, or else all columns but the name and the target.
        target: The column that the user chose as the target.
    """
    cells = table.cells
    name_column = name_column and find("set column", name_column, cells)
    named = called(cells, ("name", *SETS)) + called(cells, TARGETS) * (not target)
    free = [name for name in cells if name not in (name_column, target and find("target", target, cells))]
    families = numbered_columns(free)
    whole = {stem: family for stem, family in families.items() if set(family) & set(chosen or ()) <= {stem}}
    columns = [each for name in chosen or whole for each in whole.get(name) or [find("feature", name, free)]]
    is_users_order = not whole.keys() >= set(chosen or ())
    if not is_users_order:
        columns = sorted(columns, key=cells.columns.get_loc) or [name for name in free if name not in named]
    if len(columns) < 2:
        raise PermlabError("fewer than two columns hold the elements of each row; choose them as the features")
    found = numbered_columns(columns, by_order=is_users_order)
    if sum(map(len, found.values())) < len(columns):
        found = {VALUE: columns}
    remembered = tuple(found if found == families and "" not in found else columns)
    width = max(map(len, found.values()))
    found = {stem: family for stem, family in found.items() if len(family) == width}
    read = [name for family in found.values() for name in family]
    notes = [*table.notes, f"Each row is read as one set, with its elements in {listed(read, 3)}."]
    if len(found) > 1 and all(any(map(str.isdecimal, stem)) for stem in found):
        first = listed((family[0] for family in found.values()), 3)
        if not chosen and hides_its_elements(name for name in columns if name in read):
            raise PermlabError(
                f"the names {listed(columns, 3)} do not show which of their numbers counts the elements; choose the "
                "features element by element, or name the columns as in e1_f1, for element 1 and feature 1"
            )
        notes.append(f"The first element is in {first}. If it is not, choose the features element by element.")
    if unread := [name for family in families.values() for name in family if name not in read]:
        notes.append(f"Not read: {listed(unread)}.")
    names, labels = example_names(cells.drop(columns=read + unread), name_column)
    rows = Rows(labels, np.arange(len(cells)))
    return Grouped(names, _elements(cells, found), rows, notes=tuple(notes), row_columns=remembered)


def _elements(cells: pd.DataFrame, families: dict[str, list[str]]) -> Rows:
    """A row for each element. Where all its cells are empty, a set has fewer elements than the table has room for."""
    stacked = {stem: pd.concat([cells[name] for name in family]) for stem, family in families.items()}
    is_stated = np.any([column.notna() & ~column.isin([*MISSING, "NA"]) for column in stacked.values()], axis=0)
    owners, places = is_stated.reshape(-1, len(cells)).T.nonzero()
    elements = {stem or VALUE: column.array.take(places * len(cells) + owners) for stem, column in stacked.items()}
    return Rows(pd.DataFrame(elements, cells.index[owners]), owners)
