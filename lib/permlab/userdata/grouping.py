"""Which rows make one example. Every format is brought into this form before its columns are interpreted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata.cells import Column
from permlab.userdata.names import SETS, called, find, listed
from permlab.userdata.tables import Table


@dataclass(frozen=True, eq=False)
class Rows:
    cells: pd.DataFrame
    owners: np.ndarray
    """The example that each row belongs to, counted from 0."""

    @classmethod
    def one_each(cls, cells: pd.DataFrame, noun: str) -> "Rows":
        return cls(numbered(cells, noun), np.arange(len(cells)))


@dataclass(frozen=True, eq=False)
class Grouped:
    names: list[str]
    """Of each example."""
    elements: Rows
    """A row for each element or node. Its columns may be features."""
    labels: Rows
    """The rows whose columns may be the target. For a table of sets, these are the elements again."""
    edges: np.ndarray | None = None
    """For graphs, `(edges, 2)` positions among the elements."""
    set_column: str | None = None
    notes: tuple[str, ...] = ()


def numbered(cells: pd.DataFrame, noun: str) -> pd.DataFrame:
    """The same cells, which messages will call `node 1`, `node 2` and so on."""
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name=noun))


def counted(count: int) -> list[str]:
    return [str(place) for place in range(1, count + 1)]


def is_constant(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether no example has two different values. Missing ones do not count."""
    codes = pd.factorize(values)[0]
    codes, owners = codes[codes >= 0], owners[codes >= 0]
    one = np.zeros(owners.max(initial=0) + 1, int)
    one[owners] = codes
    return bool((one[owners] == codes).all())


def group_sets(table: Table, set_column: str | None) -> Grouped:
    name = find("set column", set_column, table.cells) if set_column else _guess_set_column(table.cells)
    notes = list(table.notes)
    owners, names = owners_in(table.cells, name, notes)
    if np.count_nonzero(np.diff(owners)) >= len(names):
        notes.append("The rows of some sets are not adjacent. Each set keeps its rows in the order of the file.")
    rows = Rows(table.cells.drop(columns=name), owners)
    return Grouped(names, rows, rows, set_column=name, notes=tuple(notes))


def owners_in(cells: pd.DataFrame, name: str, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's example, in the order of their first rows, and the examples' names. Likely slips get a note."""
    owners, distinct = pd.factorize(filled(Column(cells[name])))
    names = pd.Series(distinct, dtype=object)
    if len(alike := names[names.str.casefold().str.rstrip(".").duplicated(keep=False)]):
        notes.append(f"In column {name!r}, {listed(sorted(alike, key=str.casefold)[:2])} are read as different.")
    if 0 < len(words := Column(names).words) <= len(names) / 5:
        notes.append(f"Column {name!r} holds numbers, and also {listed(words, 2)}.")
    return owners, list(names)


def filled(column: Column) -> np.ndarray:
    if (empty := column.texts == "").any():
        raise PermlabError(f"{column.at(int(empty.argmax()))} is empty; fill it in, or delete that row")
    return column.texts


def _guess_set_column(cells: pd.DataFrame) -> str:
    """One named `set` or `bag`. Or else the finest column whose values repeat, preferring one with a name such as
    `sample`, and one within whose values another column is constant, as a target would be."""
    if named := called(cells, SETS[:2]):
        return named[0]
    repeating = [name for name in cells if 1 < cells[name].nunique() <= len(cells) / 1.5]
    named, merits = called(repeating, SETS), {}
    for name in dict.fromkeys([*named, *repeating[:20]]):
        owners, names = pd.factorize(cells[name], use_na_sentinel=False)
        has_target = any(is_constant(cells[other].to_numpy(), owners) for other in repeating if other != name)
        lie_together = np.count_nonzero(np.diff(owners)) < len(names)
        column, place = Column(pd.Series(names)), cells.columns.get_loc(name)
        is_measure = column.is_numeric and not column.is_whole
        if name in named or (not is_measure and (has_target or (lie_together and place == 0))):
            merits[name] = has_target, name in named, lie_together, len(names), -place
    if not merits:
        raise PermlabError(
            f"none of the columns {listed(cells)} seems to say which set a row belongs to; give each element a row, "
            "and name that column 'set' or choose it as the set column"
        )
    return max(merits, key=merits.__getitem__)
