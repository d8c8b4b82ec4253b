"""Tables with a whole set in each row, as a list: from JSON, Parquet, a DataFrame, or text in a cell."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.baskets import ITEMS
from permlab.userdata.cells import readings
from permlab.userdata.grouping import Grouped, Rows, counted, example_names, names_sets
from permlab.userdata.lines import is_number, split_line
from permlab.userdata.names import ITEM_COLUMN, ITEM_NAMES, SETS, called, listed, numbered_columns, tidy
from permlab.userdata.tables import Table

_HEAD = 200


def is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def spread(cells: pd.DataFrame) -> pd.DataFrame:
    """Give each entry of a list or a dictionary a column of its own: `x` becomes `x1`, `x2` and so on."""
    parts = []
    for name in cells:
        column = cells[name]
        first: Any = next(iter(column.dropna()), None)
        if not (is_list(first) or isinstance(first, dict)):
            parts.append(column)
            continue
        for position, cell in enumerate(column):
            if not (isinstance(cell, dict) if isinstance(first, dict) else is_list(cell) and len(cell) == len(first)):
                raise PermlabError(
                    f"{cells.index.name} {cells.index[position]} of column {name!r} holds {listed([cell])}, after "
                    f"{listed([first])}; give every element the same features"
                )
        limits.check_table(len(column), len(first))
        entries = pd.DataFrame(column.tolist(), cells.index)
        names = map(tidy, entries) if isinstance(first, dict) else (name + each for each in counted(len(first)))
        parts.append(spread(entries.set_axis(list(names), axis=1)))
    result = pd.concat(parts, axis=1) if parts else cells
    if len(repeated := result.columns[result.columns.duplicated()]):
        raise PermlabError(f"several columns are named {listed(repeated)}; give each its own name")
    return result


def with_lists(table: Table, as_first_released: bool = False) -> Table:
    """Turn the other ways to write a set in one row into lists.

    They are `[1, 2]` as text, `tea;milk` in one cell, and columns such as `item 1` and `item 2`.
    """
    cells = table.cells
    numbered = [name for name in cells if ITEM_COLUMN.fullmatch(name)]
    if len(numbered) > 1 and not names_sets(cells):
        rows = cells[numbered].to_numpy(object)
        items = [[item for item in row if not pd.isna(item) and item != ""] for row in rows]
        return replace(table, cells=cells.drop(columns=numbered).assign(**{ITEMS: items}))
    changed = {}
    for name in cells:
        head = [cell for cell in cells[name].head(_HEAD).tolist() if isinstance(cell, str) and cell]
        if head and all(cell.startswith("[") and cell.endswith("]") for cell in head):
            if all(is_list(_literal(cell)) for cell in head[:5]):
                changed[name] = cells[name].map(_literal)
        elif head and (separator := _separator(name, head)) and not names_sets(cells):
            changed[name] = [list(filter(None, split_line(tidy(cell), separator))) for cell in cells[name].fillna("")]
    for family in numbered_columns(cells).values():  # Unless all hold lists, each holds one element.
        if not (as_first_released or changed.keys() >= set(family)):
            changed = {name: lists for name, lists in changed.items() if name not in family}
    return replace(table, cells=cells.assign(**changed)) if changed else table


def number_lists(cells: pd.DataFrame) -> dict[str, list[list[str]]]:
    """The columns with several numbers in a cell, such as `1;2;7` or NumPy's `[1. 2.5]`, as lists."""
    found = {}
    for name in cells:
        head = [cell.strip("[]() ") for cell in cells[name].head(20) if isinstance(cell, str) and cell]
        gap = re.compile(r",\s+|[;|\s]+" if re.search(r"[;|\s]", "".join(head)) else ",")
        are_several = 2 * sum(bool(gap.search(cell)) and not readings(cell) for cell in head) > len(head)
        if are_several and all(is_number(item) for cell in head for item in gap.split(cell) if item):
            texts = cells[name].fillna("").astype(str)
            found[name] = [list(filter(None, gap.split(text.strip("[]() ")))) for text in texts]
    return found


def list_columns(cells: pd.DataFrame) -> list[str]:
    return [name for name in cells if cells[name].dtype == object and is_list(next(iter(cells[name].dropna()), None))]


def has_a_set_in_each_row(cells: pd.DataFrame, set_column: str | None) -> bool:
    """Where a set column repeats, each row is an element after all, and its lists are vectors of features."""
    if not (lists := list_columns(cells)):
        return False
    others = cells.drop(columns=lists)
    return not any(
        others[name].duplicated().any() for name in ([set_column] if set_column else called(others, SETS[:2]))
    )


def group_lists(table: Table, set_column: str | None, as_items: bool) -> Grouped:
    """Lists of equal length in several columns describe the same elements. The other columns may be the target."""
    cells, names = table.cells, list_columns(table.cells)
    for name in names:
        if not (fits := cells[name].map(is_list)).all():
            raise PermlabError(f"row {fits.idxmin()} of column {name!r} holds no list; fill it in, or delete that row")
    lengths = {name: cells[name].map(len).to_numpy() for name in names}
    # Of lists that disagree, a set is the one whose length varies, or else the longest.
    sizes = max(lengths.values(), key=lambda each: (each.min() < each.max(), each.sum()))
    read = [name for name in names if np.array_equal(lengths[name], sizes)]
    limits.check_table(int(sizes.sum()), len(read))
    index = cells.index.repeat(sizes)
    columns = {name: pd.Series(list(chain.from_iterable(cells[name])), index, object) for name in read}
    elements = spread(pd.DataFrame(columns, index)).infer_objects()
    if as_items:
        elements = elements.astype("category")
    notes = list(table.notes)
    if unread := [name for name in names if name not in read]:
        notes.append(f"Lists of other lengths than those of {read[0]!r} are not read: {listed(unread)}.")
    labels = cells.drop(columns=names)
    examples, labels = example_names(labels, set_column)
    owners = np.repeat(np.arange(len(cells)), sizes)
    return Grouped(examples, Rows(elements, owners), Rows(labels, np.arange(len(cells))), notes=tuple(notes))


def _separator(name: str, head: Sequence[str]) -> str | None:
    """What stands between the items of a cell. Unless the column's name says so, most cells must have it."""
    is_named = bool(called([name], ("basket", *(each for each in ITEM_NAMES if each.endswith("s")))))
    for separator in filter("".join(head).__contains__, ";|, " if is_named else ";|,"):
        holding = [cell for cell in head if separator in cell and not is_number(cell.replace(".", ""))]
        items = [item.strip() for cell in head for item in cell.split(separator)]
        sizes_vary = len({cell.count(separator) for cell in head}) > 1
        repeat = len(set(items)) <= len(items) / 2 and not any(re.search(r"\d,\d", cell) for cell in head)
        if holding and (is_named or (2 * len(holding) > len(head) and sizes_vary and repeat)):
            return separator
    return None


def _literal(text: Any) -> Any:
    """The list that a text spells. Only numbers, strings and lists are read, and nothing is executed."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return text
