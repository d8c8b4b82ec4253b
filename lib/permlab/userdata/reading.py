"""`read_data`: from a user's file to sets or graphs with their targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from permlab._core import MARKS, PermlabError, one_of
from permlab.userdata import limits, meaning
from permlab.userdata.cells import Column, decimal_mark, readings
from permlab.userdata.data import Outline, OwnData
from permlab.userdata.graphs import group_graphs, holds_graphs
from permlab.userdata.grouping import Grouped, Rows, group_sets
from permlab.userdata.names import find, listed
from permlab.userdata.opening import Opened, about, open_data, open_targets
from permlab.userdata.tables import Table

KINDS = ("sets", "graphs")
CONSTANT = "constant"
"""The one feature of nodes that have no other."""
_CELLS_FOR_THE_MARK = 5000


def read_data(
    file: Any,
    *,
    set_column: str | None = None,
    target: str | None = None,
    problem: str | None = None,
    features: Sequence[str] | None = None,
    targets: Any = None,
    kind: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> OwnData:
    """Read sets or graphs from a file. Whatever is left as None is guessed; docs/data.md has the formats and the rules.

    Args:
        file: A path or a pandas DataFrame. A table has a row for each element, or for each edge.
        set_column: The column that says which set or graph a row belongs to.
        target: The column to predict. It is constant within each set or graph.
        problem: `classification` or `regression`.
        features: The columns that a model reads.
        targets: For a file that holds none, one for each example: a sequence, or the path of an npy or text file.
        kind: Whether a table holds `sets` or `graphs`.
        decimal: `point` or `comma`, for a file in which 1,234 could be either.
        sheet: The sheet of a workbook.
    """
    opened = file if isinstance(file, Opened) else open_data(file, sheet)
    given = None if targets is None else open_targets(targets)
    with about(opened.name):
        grouped = group(opened, set_column, kind)
        if given is not None:
            grouped = replace(grouped, labels=_given_targets(given, len(grouped.names)))
        return interpret(opened, grouped, target, problem, features, decimal)


def group(opened: Opened, set_column: str | None, kind: str | None) -> Grouped:
    content, kind = opened.content, kind and one_of("kind", kind, KINDS)
    if isinstance(content, Table):
        are_graphs = kind == "graphs" if kind else holds_graphs(content)
        return (group_graphs if are_graphs else group_sets)(content, set_column)
    if set_column or kind not in (None, KINDS[content.edges is not None]):
        raise PermlabError("its format says what its examples are; choose a set column or a kind only for a table")
    return content


def interpret(
    opened: Opened,
    grouped: Grouped,
    target: str | None,
    problem: str | None,
    features: Any,
    decimal: str | None,
    training_decimal: str | None = None,
) -> OwnData:
    """Turn cells into features and targets. `training_decimal` applies if no decimal mark is chosen or shown."""
    kind, notes, owners = KINDS[grouped.edges is not None], list(grouped.notes), grouped.elements.owners
    sizes = _sizes(grouped, kind)
    first_texts = _first_texts(grouped)
    decimal, shown_decimal = _chosen_mark(decimal), decimal_mark(first_texts)
    mark = decimal or shown_decimal or training_decimal
    if not mark and (unsure := [text for text in first_texts if "." in text and len(readings(text)) == 2]):
        notes.append(f"The point in {listed(unsure[:1])} is read as a decimal mark. If it is none, choose the comma.")
    offered, labels = _columns(grouped, mark)
    chosen = None
    if features is not None:
        chosen = [find("feature", f, offered) for f in ([features] if isinstance(features, str) else features)]
    free = {
        name: column for name, column in labels.items() if offered.get(name) is not column or name not in (chosen or ())
    }
    target = find("target", target, free) if target else meaning.guess_target(free, grouped.labels.owners)

    values, classes = None, tuple[str, ...]()
    if target:
        column = labels[target]
        problem = one_of("problem", problem or meaning.guess_problem(column, len(sizes)), meaning.PROBLEMS)
        values, classes = meaning.read_target(column, grouped.labels.owners, grouped.names, kind[:-1], problem, notes)
    if chosen is None:
        others = {name: column for name, column in offered.items() if column is not labels.get(target or "")}
        chosen = meaning.guess_features(others, owners, notes)
    if unread := [name for name in labels if name != target and labels[name] is not offered.get(name)]:
        notes.append(f"Not read: {listed(unread)}.")

    if chosen := list(dict.fromkeys(chosen)):
        x, names = meaning.read_features([offered[name] for name in chosen], len(owners), notes)
    elif kind == "graphs":
        x, names = np.ones((len(owners), 1), np.float32), (CONSTANT,)
    else:
        raise PermlabError(" ".join(["no column is left as a feature; add one, or choose the features.", *notes])[:-1])
    if kind == "sets":
        padded = len(sizes) * int(sizes.max()) * len(names)
        limits.at_most(padded, limits.MAX_NUMBERS, "numbers when its sets are padded")

    order = np.argsort(owners, kind="stable")
    edges = np.zeros((0, 2), int) if grouped.edges is None else _undirected(np.argsort(order)[grouped.edges], len(x))
    outline = Outline(
        name=opened.name,
        kind=kind,
        count=len(sizes),
        largest=int(sizes.max()),
        set_column=grouped.set_column,
        columns=tuple(chosen),
        features=names,
        target=target,
        classes=classes,
        sheet=opened.sheet,
        decimal=decimal,
        shown_decimal=shown_decimal,
    )
    answers = None if values is None else torch.tensor(values)
    tensors = torch.from_numpy(x[order]), torch.from_numpy(sizes), answers, torch.from_numpy(edges)
    return OwnData(outline, *tensors, grouped.names, tuple(notes)).sealed()


def _sizes(grouped: Grouped, kind: str) -> np.ndarray:
    sizes = np.bincount(grouped.elements.owners, minlength=len(grouped.names))
    noun, parts = kind[:-1], "elements" if kind == "sets" else "nodes"
    largest, smallest = (grouped.names[place] for place in (sizes.argmax(), sizes.argmin()))
    remedy = f"sample its {parts}" + f", or choose another column for the {noun}" * bool(grouped.set_column)
    limits.at_most(int(sizes.max()), limits.MAX_ELEMENTS, f"{parts} in {noun} {largest!r}", remedy)
    if kind == "graphs":
        limits.at_most(int(sizes.sum()), limits.MAX_NODES, "nodes")
    if not sizes.all():
        raise PermlabError(f"{noun} {smallest!r} has no {parts}; remove it")
    return sizes


def _first_texts(grouped: Grouped) -> list[str]:
    """The text cells of the first rows, from which the file's decimal mark is judged."""
    tables = grouped.elements.cells, grouped.labels.cells
    heads = (cells.head(1 + _CELLS_FOR_THE_MARK // (1 + cells.shape[1])) for cells in tables)
    return [cell for head in heads for cell in head.to_numpy().flat if isinstance(cell, str)]


def _chosen_mark(decimal: str | None) -> str | None:
    if not decimal:
        return None
    return one_of("decimal mark", {".": "point", ",": "comma"}.get(decimal, decimal), MARKS)


def _columns(grouped: Grouped, mark: str | None) -> tuple[dict[str, Column], dict[str, Column]]:
    """The columns of the elements, and those that may be the target. In a table of sets they are the same."""
    elements, labels = grouped.elements.cells, grouped.labels.cells
    offered = {name: Column(elements[name], mark) for name in elements}
    return offered, offered if labels is elements else {name: Column(labels[name], mark) for name in labels}


def _given_targets(given: pd.Series, count: int) -> Rows:
    if given.ndim == 1 and len(given) == count + 1 and isinstance(given[0], str) and (given == given[0]).sum() == 1:
        given = given[1:]  # a header
    if given.shape != (count,):
        raise PermlabError(f"it has {count:,} examples, but the targets have shape {given.shape}; pass one for each")
    return Rows.one_each(given.to_frame("target"), "example")


def _undirected(edges: np.ndarray, nodes: int) -> np.ndarray:
    return np.stack(np.divmod(np.unique(edges.min(1) * nodes + edges.max(1)), nodes), 1)
