"""`read_data`: from a user's file to sets or graphs with their targets."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
import pandas as pd
import torch

from permlab._core import MARKS, PermlabError, one_of
from permlab.userdata import limits, lists, meaning
from permlab.userdata.cells import Column, decimal_mark, readings
from permlab.userdata.data import OwnData
from permlab.userdata.edge_details import check_edges
from permlab.userdata.failures import about
from permlab.userdata.graphs import group_graphs, holds_graphs
from permlab.userdata.grouping import Grouped, Rows, group_sets
from permlab.userdata.molecules import PROPERTIES, group_molecules, smiles_column
from permlab.userdata.names import SETS, called, find, listed, numbered_columns
from permlab.userdata.offsets import narrowed
from permlab.userdata.opening import READER_VERSION, Opened, open_data, open_targets
from permlab.userdata.outline import PARTS_OF, Outline
from permlab.userdata.quantities import split_unit
from permlab.userdata.set_rows import group_rows, has_numbered_elements, is_ungrouped
from permlab.userdata.tables import Table

KINDS = ("sets", "graphs", "molecules", "baskets", "rows")
CONSTANT = "constant"
"""The one feature of nodes that have no other."""
_CELLS_FOR_THE_MARK = 5000
"""The number of cells that are read to guess the decimal mark."""
_PLAIN = re.compile(r"-?[\d.]*")
_ROWS_OF_A_GROUP = 1.5
"""A column groups the rows if each of its values occurs in at least this many rows, on average."""


@dataclass(frozen=True)
class Choices:
    """What a user has said about the columns, as in `read_data`."""

    target: str | None = None
    problem: str | None = None
    features: Sequence[str] | None = None
    decimal: str | None = None
    sheet: str | None = None
    like: Outline | None = None
    """For new examples of a trained model, the file that it was trained on."""


def read_data(
    file: str | os.PathLike[str] | BinaryIO | pd.DataFrame | Opened,
    *,
    set_column: str | None = None,
    target: str | None = None,
    problem: str | None = None,
    features: Sequence[str] | None = None,
    targets: str | os.PathLike[str] | BinaryIO | Iterable[object] | None = None,
    kind: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> OwnData:
    """Read sets, graphs or molecules from a file or a table.

    An argument that is None is guessed, by the rules in docs/data.md.

    Args:
        file: A path, a file opened in binary mode, or a pandas DataFrame. A table has one row for each element, edge,
            set or molecule.
        set_column: The name of the column that says which set or graph a row belongs to.
        target: The name of the column to predict. It must be constant within each set or graph.
        problem: `"classification"` or `"regression"`.
        features: The names of the columns that a model reads.
        targets: For a file without targets, one target for each example. Pass a sequence, or the path of an npy or text
            file.
        kind: What a table holds: `"sets"`, `"graphs"` or `"molecules"`. With `"baskets"`, each line is a set of items.
            With `"rows"`, each row is a set, and `features` are the columns that hold its elements.
        decimal: The decimal mark, `"point"` or `"comma"`, for a file in which 1,234 could be read in both ways.
        sheet: The name of the sheet to read from an Excel workbook.

    Returns:
        An `OwnData`, with the examples as numbers. Its `outline` says what they mean, and its `notes` say what was
        guessed or left out.

    >>> import pandas as pd
    >>> read_data(pd.DataFrame({"items": [["tea", "milk"], ["jam"]], "label": ["yes", "no"]}))
    <OwnData: 2 sets of 1 to 2 elements, with 3 features>
    """
    kind = kind and one_of("kind", kind, KINDS)
    opened = file if isinstance(file, Opened) else open_data(file, sheet, kind)
    given = None if targets is None else open_targets(targets)
    with about(opened.name):
        features = [features] if isinstance(features, str) else features
        opened = with_number_lists(opened, set_column, kind, given is None)
        if isinstance(table := opened.content, Table) and _has_sets_in_rows(table, set_column, kind, given is None):
            grouped, features = group_rows(table, set_column, features, target), None
        else:
            grouped = group(opened, set_column, kind, keep_all=given is not None)
        if given is not None:
            grouped = replace(grouped, labels=_given_targets(given, len(grouped.names)))
        return interpret(opened.name, grouped, Choices(target, problem, features, decimal, sheet))


def with_number_lists(opened: Opened, set_column: str | None, kind: str | None, holds_target: bool) -> Opened:
    """Several numbers in a cell are the row's set, unless the table holds its examples in another way."""
    table = opened.content
    if not isinstance(table, Table) or kind not in (None, "sets", "rows") or lists.list_columns(cells := table.cells):
        return opened
    set_column = set_column and find("set column", set_column, cells)
    if not (found := lists.number_lists(cells)) or table.kind or smiles_column(cells) or holds_graphs(table):
        return opened
    if kind == "rows" or (not numbered_columns(cells) and is_ungrouped(cells, found, set_column, holds_target)):
        return replace(opened, content=replace(table, cells=cells.assign(**found)))
    return opened


def _has_sets_in_rows(table: Table, set_column: str | None, kind: str | None, holds_target: bool) -> bool:
    """Whether each row is a set whose elements are in several columns."""
    cells = table.cells
    if lists.list_columns(cells) or kind not in (None, "sets", "rows"):
        return False
    set_column = set_column and find("set column", set_column, cells)
    if kind == "rows" or not has_numbered_elements(cells, set_column, holds_target):
        return kind == "rows"
    return kind == "sets" or not (table.kind or _holds_molecules(cells, set_column) or holds_graphs(table))


def group(opened: Opened, set_column: str | None, kind: str | None, keep_all: bool = False) -> Grouped:
    """Find the examples. With `keep_all`, one that cannot be read is refused, and never left out."""
    content = opened.content
    if not isinstance(content, Table):
        if set_column or kind not in (None, content.kind, "baskets" if content.one_set_a_line else None):
            raise PermlabError(
                f"its format says that it holds {content.kind}; choose a set column or another kind only for a table"
            )
        return content
    set_column = set_column and find("set column", set_column, content.cells)
    kind = kind or content.kind
    if kind in (None, "sets", "baskets", "rows") and lists.has_a_set_in_each_row(content.cells, set_column):
        return lists.group_lists(content, set_column, as_items=kind == "baskets")
    if kind == "baskets":
        raise PermlabError("no column holds lists; save the baskets as text, with the items of one on each line")
    table = replace(content, cells=lists.spread(content.cells)) if lists.list_columns(content.cells) else content
    if kind == "molecules" or (not kind and _holds_molecules(table.cells, set_column)):
        return group_molecules(table, set_column, skip_unreadable=not keep_all)
    are_graphs = kind == "graphs" if kind else holds_graphs(table)
    return (group_graphs if are_graphs else group_sets)(table, set_column)


def _holds_molecules(cells: pd.DataFrame, set_column: str | None) -> bool:
    """A table with a row for each atom or each conformer may have a column of SMILES too."""
    if (name := smiles_column(cells)) is None:
        return False
    grouping = [set_column] if set_column else [name, *called(cells, SETS[:2])]
    repeats = [each for each in grouping if cells[each].nunique() <= len(cells) / _ROWS_OF_A_GROUP]
    return not repeats or (not set_column and (cells.shape[1] <= 2 or name not in repeats))


def interpret(name: str, grouped: Grouped, choices: Choices) -> OwnData:
    """Choose the target and the features, and turn them into numbers."""
    kind, notes, owners = grouped.kind, list(grouped.notes), grouped.elements.owners
    sizes = _sizes(grouped)
    spelt = {".": "point", ",": "comma"}.get(choices.decimal or "", choices.decimal)
    decimal = spelt and one_of("decimal mark", spelt, MARKS)
    first_texts = _first_texts(grouped)
    shown_decimal = decimal_mark(first_texts)
    mark = decimal or shown_decimal or (choices.like.shown_decimal if choices.like else None)
    if not mark and (unsure := [text for text in first_texts if "." in text and len(readings(text)) == 2]):
        notes.append(f"The point in {listed(unsure[:1])} is read as a decimal mark. If it is none, choose the comma.")
    offered, labels = _columns(grouped, mark, choices.like, notes)
    chosen = None if choices.features is None else _find_features(choices.features, offered)

    free = {name: each for name, each in labels.items() if offered.get(name) is not each or name not in (chosen or ())}
    likely = {name: each for name, each in free.items() if name not in grouped.unlikely_targets}
    target = (
        find("target", choices.target, free)
        if choices.target
        else meaning.guess_target(likely, grouped.labels.owners, grouped.usual_target)
    )
    values, classes = None, tuple[str, ...]()
    if target:
        column, problem = labels[target], choices.problem
        values, classes = meaning.read_target(column, grouped.labels.owners, grouped.names, kind[:-1], problem, notes)

    if kind == "molecules":
        chosen = list(PROPERTIES)
    elif chosen is None:
        others = {name: column for name, column in offered.items() if column is not labels.get(target or "")}
        if grouped.left_out:
            others = {name: column for name, column in others.items() if name not in grouped.left_out}
            notes.append(f"Left out, unless you choose them as features: {listed(grouped.left_out)}.")
        chosen = meaning.guess_features(others, owners, values, kind == "sets", notes)
    if unread := [name for name in labels if name != target and labels[name] is not offered.get(name)]:
        notes.append(f"Not read: {listed(unread)}.")
    if chosen:
        features = meaning.read_features([offered[name] for name in chosen], len(owners), notes)
    elif kind == "graphs":
        features = meaning.Features(np.ones((len(owners), 1), np.float32), (CONSTANT,))
    else:
        raise PermlabError(" ".join(["no column is left as a feature; add one, or choose the features.", *notes])[:-1])

    if kind == "graphs":
        notes += check_edges(grouped, features.x, target, values)

    measured = [offered[name] for name in chosen] + ([labels[target]] if target and not classes else [])
    units = tuple((column.name, column.unit) for column in measured if column.is_numeric and column.unit)
    for column_name, unit in units:
        how = "as shares, so that 50% is 0.5" if unit == "%" else f"without their unit {unit!r}"
        notes.append(f"The numbers in {column_name!r} are read {how}.")
    outline = Outline(
        *(name, kind, len(sizes), int(sizes.max()), grouped.set_column, tuple(chosen), features.names, target, classes),
        vocabularies=features.vocabularies,
        units=units,
        decimal=decimal,
        shown_decimal=shown_decimal,
        sheet=choices.sheet,
        one_set_a_line=grouped.one_set_a_line,
        row_columns=grouped.row_columns,
        reader_version=READER_VERSION,
    )
    return _assembled(outline, grouped, features.x, sizes, values, notes)


def _assembled(
    outline: Outline, grouped: Grouped, x: np.ndarray, sizes: np.ndarray, values: np.ndarray | None, notes: list[str]
) -> OwnData:
    """The elements of each example together, and only the examples that have a target, if any has."""
    order = np.argsort(grouped.elements.owners, kind="stable")
    edges = np.zeros((0, 2), int) if grouped.edges is None else grouped.edges
    if outline.kind == "graphs":
        edges = _undirected(np.argsort(order)[edges], len(x))
    tensors = torch.from_numpy(x[order]), torch.from_numpy(sizes), None, torch.from_numpy(edges)
    data = OwnData(outline, *tensors, grouped.names, tuple(notes), grouped.chemistry)
    if values is None:
        return data.sealed()
    stated = ~np.isnan(values)
    data = data if stated.all() else data.subset(torch.from_numpy(stated.nonzero()[0]))
    targets = values[stated].astype(np.int64) if outline.classes else narrowed(values[stated])
    return replace(data, targets=torch.from_numpy(targets)).sealed()


def _sizes(grouped: Grouped) -> np.ndarray:
    sizes = np.bincount(grouped.elements.owners, minlength=len(grouped.names))
    noun, parts = grouped.kind[:-1], PARTS_OF[grouped.kind]
    largest, smallest = (grouped.names[place] for place in (sizes.argmax(), sizes.argmin()))
    remedy = f"sample its {parts}" + f", or choose another column for the {noun}" * bool(grouped.set_column)
    limits.at_most(int(sizes.max()), limits.MAX_ELEMENTS, f"{parts} in {noun} {largest!r}", remedy)
    if grouped.kind == "graphs":
        limits.at_most(int(sizes.sum()), limits.MAX_NODES, "nodes")
    if not sizes.all():
        raise PermlabError(f"{noun} {smallest!r} has no {parts}; remove it")
    return sizes


def _first_texts(grouped: Grouped) -> list[str]:
    """The text cells of the first rows without any units, from which the file's decimal mark is judged."""
    tables = (grouped.elements.cells, grouped.labels.cells)
    heads = (cells.head(1 + _CELLS_FOR_THE_MARK // (1 + cells.shape[1])) for cells in tables)
    texts = [cell for head in heads for cell in head.to_numpy().flat if isinstance(cell, str)]
    texts = list(dict.fromkeys(texts))
    return [text if _PLAIN.fullmatch(text) or not (parts := split_unit(text)) else parts[0] for text in texts]


def _columns(
    grouped: Grouped, mark: str | None, like: Outline | None, notes: list[str]
) -> tuple[dict[str, Column], dict[str, Column]]:
    """The columns of the elements, and those that may be the target. In a table of sets they are the same."""
    elements, labels = grouped.elements.cells, grouped.labels.cells
    offered = {name: Column(elements[name], mark, like.holds(name) if like else None) for name in elements}
    if not like:
        offered = meaning.with_items(offered, grouped.elements.owners, notes)
    return offered, offered if labels is elements else {name: Column(labels[name], mark) for name in labels}


def _find_features(names: Sequence[str], offered: dict[str, Column]) -> list[str]:
    """The name of a column of vectors, such as `points`, stands for `points1`, `points2` and so on."""
    found = []
    for name in names:
        entries = [each for each in offered if each.startswith(name) and each.removeprefix(name).isdecimal()]
        found += entries if len(entries) > 1 and name not in offered else [find("feature", name, offered)]
    return list(dict.fromkeys(found))


def _given_targets(given: pd.Series, count: int) -> Rows:
    if given.ndim == 1 and len(given) == count + 1 and isinstance(given[0], str) and (given == given[0]).sum() == 1:
        given = given[1:]  # a header
    if given.shape != (count,):
        raise PermlabError(f"it has {count:,} examples, but the targets have shape {given.shape}; pass one for each")
    return Rows.one_each(given.to_frame("target"), "example")


def _undirected(edges: np.ndarray, nodes: int) -> np.ndarray:
    keys = np.sort(np.minimum(*edges.T) * nodes + np.maximum(*edges.T))
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], nodes), 1)
