"""Which rows make one example. Every format is brought into this form before its columns are interpreted."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from permlab._core import PermlabError
from permlab.userdata.cells import Column
from permlab.userdata.names import PARTS, SETS, called, find, listed, plain
from permlab.userdata.tables import Table

_HEAD = 1000
"""Most columns show in their first rows that they vary."""


@dataclass(frozen=True, eq=False)
class Rows:
    cells: pd.DataFrame
    owners: np.ndarray
    """The example that each row belongs to, counted from 0."""

    @classmethod
    def one_each(cls, cells: pd.DataFrame, noun: str) -> "Rows":
        return cls(numbered(cells, noun), np.arange(len(cells)))

    @classmethod
    def of_sizes(cls, cells: pd.DataFrame, sizes: Sequence[int] | np.ndarray, noun: str) -> "Rows":
        """The rows of one example after another."""
        return cls(numbered(cells, noun), np.repeat(np.arange(len(sizes)), sizes))


@dataclass(frozen=True, eq=False)
class Chemistry:
    """What molecules have beyond their graphs."""

    smiles: tuple[str, ...]
    bond_types: Tensor
    """For each edge, its features as bits."""


@dataclass(frozen=True, eq=False)
class Grouped:
    names: list[str]
    """The name of each example."""
    elements: Rows
    """A row for each element or node. Its columns may be features."""
    labels: Rows
    """The rows whose columns may be the target. For a table of sets, these are the elements again."""
    edges: np.ndarray | None = None
    """For graphs, `(edges, 2)` positions among the elements."""
    set_column: str | None = None
    notes: tuple[str, ...] = ()
    chemistry: Chemistry | None = None
    one_set_a_line: bool = False
    """Whether the file is plain text with a whole set on each line."""
    _: KW_ONLY
    row_columns: tuple[str, ...] = ()
    """In a table with a set in each row, the columns that hold its elements, or the names of their families."""
    left_out: tuple[str, ...] = ()
    """Columns of the elements that are features only if the user chooses them."""
    usual_target: str | None = None
    """The column that the format's users predict, if several could be the target."""
    unlikely_targets: tuple[str, ...] = ()
    """Columns that are the target only if the user chooses them."""
    directed: bool | Literal["perhaps"] = False
    """Whether the order of an edge's two ends means something. A table does not say."""
    edge_cells: pd.DataFrame | None = None
    """A row for each edge, with its weight or its other attributes."""

    @property
    def kind(self) -> str:
        return "molecules" if self.chemistry else "sets" if self.edges is None else "graphs"


def numbered(cells: pd.DataFrame, noun: str) -> pd.DataFrame:
    """The same cells, which messages will call `node 1`, `node 2` and so on."""
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name=noun))


def counted(count: int) -> list[str]:
    return [str(place) for place in range(1, count + 1)]


def is_constant(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether no example has two different values. Missing ones do not count."""
    if len(values) > _HEAD and not is_constant(values[:_HEAD], owners[:_HEAD]):
        return False
    stated = ~pd.isna(values)
    values, owners = values[stated], owners[stated]
    one = np.zeros(owners.max(initial=0) + 1, values.dtype)
    one[owners] = values
    return bool((one[owners] == values).all())


def group_sets(table: Table, set_column: str | None) -> Grouped:
    notes = list(table.notes)
    name = find("set column", set_column, table.cells) if set_column else _guess_set_column(table.cells, notes)
    owners, names = owners_in(table.cells, name, notes)
    if np.count_nonzero(np.diff(owners)) >= len(names):
        notes.append("The rows of some sets are not adjacent. Each set keeps its rows in the order of the file.")
    rows = Rows(table.cells.drop(columns=name), owners)
    return Grouped(names, rows, rows, set_column=name, notes=tuple(notes))


def owners_in(cells: pd.DataFrame, name: str, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's example, in the order of their first rows, and the examples' names. Likely slips get a note."""
    column = Column(cells[name])
    if "" in column.coded[1] and _is_merged(column.texts):
        column = Column(cells[name].mask(column.texts == "").ffill())
        notes.append(f"Column {name!r} names each example only once, so its ids are carried down to the rows below.")
    owners, distinct = filled(column).coded
    names = pd.Series(distinct, dtype=object)
    if len(alike := names[pd.Index([each.casefold().rstrip(".") for each in distinct], object).duplicated(False)]):
        notes.append(f"In column {name!r}, {listed(sorted(alike, key=str.casefold)[:2])} are read as different.")
    if 0 < len(words := Column(names.astype("string")).words) <= len(names) / 5:
        notes.append(f"Column {name!r} holds numbers, and also {listed(words, 2)}.")
    return owners, distinct.tolist()


def filled(column: Column) -> Column:
    if "" in column.coded[1]:
        cell = column.cells.iloc[place := int((column.texts == "").argmax())]
        spelt = f", since {cell!r} marks a missing value" if isinstance(cell, str) and cell.strip() else ""
        raise PermlabError(f"{column.at(place)} is empty{spelt}; fill it in, or delete that row")
    return column


def example_names(
    labels: pd.DataFrame, name: str | None, otherwise: Sequence[str] = ()
) -> tuple[list[str], pd.DataFrame]:
    """For a table with one example in each row: what it calls them, and its other columns."""
    named = [each for each in called(labels, ("name", *SETS)) if labels[each].is_unique]
    name = find("set column", name, labels) if name else next(iter(named), None)
    if name is None:
        return list(otherwise) or counted(len(labels)), labels
    return list(Column(labels[name]).texts), labels.drop(columns=name)


def _is_merged(texts: np.ndarray) -> bool:
    """A spreadsheet saves merged cells as a value in the first row, and nothing in the others."""
    stated = texts[texts != ""]
    return texts[0] != "" and 1 < len(stated) < len(texts) and len(set(stated)) == len(stated)


class _Candidate(NamedTuple):
    """A column that may name the sets. The fields that rank it come first, from the most important to the least."""

    has_target: bool
    is_named: bool
    lies_together: bool
    sets: int
    nearness_to_start: int
    name: str
    owners: np.ndarray


def _guess_set_column(cells: pd.DataFrame, notes: list[str]) -> str:
    """Guess the column that names the sets.

    A column named `set` or `bag` is taken first. Otherwise it is the column with the most distinct values among those
    whose values repeat. A name such as `sample` is preferred. So is a column within whose groups another column is
    constant, as a target would be.
    """
    splits = [name for name in cells if str(cells[name].iloc[0]).lower() in PARTS]
    splits = [name for name in splits if {str(cell).lower() for cell in cells[name].unique()[:10]} <= set(PARTS)]
    if named := called(cells.drop(columns=splits), SETS[:2]):
        return named[0]
    if not (candidates := set_column_candidates(cells.drop(columns=splits))):
        raise PermlabError(
            f"none of the columns {listed(cells)} seems to say which set a row belongs to; give each element a row, "
            "and name that column 'set' or choose it as the set column. If each row is a whole set, choose the kind "
            "'rows', or 'baskets' if it is a list of items with no header"
        )
    best = max(candidates, key=lambda each: each[:5])
    finer = [each for each in candidates if each.sets > best.sets and is_constant(best.owners, each.owners)]
    if finer:
        rival = max(finer, key=lambda each: each[:5])
        is_clear = plain(best.name) == "group" or (rival.lies_together and not best.lies_together)
        if not is_clear:
            raise PermlabError(
                f"either {best.name!r} or {rival.name!r} could say which set a row belongs to, giving "
                f"{best.sets:,} or {rival.sets:,} sets; choose one as the set column"
            )
        notes.append(f"The sets are those of {rival.name!r}. Column {best.name!r} would give {best.sets:,} sets.")
        return rival.name
    if not (best.has_target or best.is_named or best.nearness_to_start == 0):
        notes.append(f"No column is named 'set'. Column {best.name!r} is taken for it, since its values come in runs.")
    return best.name


def names_sets(cells: pd.DataFrame) -> bool:
    """Whether a column such as `set` or `sample` repeats, so that each row is one element."""
    return any(cells[name].astype(str).nunique() <= len(cells) / 1.5 for name in called(cells, SETS) if name != "group")


def set_column_candidates(cells: pd.DataFrame) -> list[_Candidate]:
    stated = cells.mask(cells.isin([""]))
    repeating = [name for name in cells if 1 < stated[name].nunique() <= len(cells) / 1.5]
    named, found = called(repeating, SETS), []
    for name in dict.fromkeys([*named, *repeating[:20]]):
        is_merged = stated[name].hasnans and _is_merged(Column(cells[name]).texts)
        owners, names = pd.factorize(stated[name].ffill() if is_merged else stated[name], use_na_sentinel=False)
        # A column that is mostly empty is constant within anything, so a target must be stated for most sets.
        targets = (other for other in repeating if other != name and 2 * stated[other].count() > len(names))
        has_target = any(is_constant(stated[other].to_numpy(), owners) for other in targets)
        lies_together = bool(np.count_nonzero(np.diff(owners)) < len(names))
        column = Column(pd.Series(names))
        is_measure = column.is_numeric and (not column.is_whole or bool(column.unit))
        if name in named or (not is_measure and (has_target or lies_together)):
            place = cells.columns.get_loc(name)
            found.append(_Candidate(has_target, name in named, lies_together, len(names), -place, name, owners))
    return found
