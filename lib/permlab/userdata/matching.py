"""New examples for a trained model, read as its training file was and with the features in the same order."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.userdata.data import OwnData
from permlab.userdata.failures import about
from permlab.userdata.grouping import Rows
from permlab.userdata.lists import has_a_set_in_each_row
from permlab.userdata.names import as_in_training, called, edge_columns, listed, plain
from permlab.userdata.opening import open_data
from permlab.userdata.outline import Outline
from permlab.userdata.reading import Choices, group, interpret, with_number_lists
from permlab.userdata.set_rows import group_rows
from permlab.userdata.tables import Table


def read_like(trained: Outline, file: Any) -> OwnData:
    """Read a file with the choices of training. It needs no target, and none of its examples is left out."""
    opened = open_data(file, trained.sheet, "lines" if trained.one_set_a_line else None, like=trained)
    with about(opened.name):
        if trained.reader_version and trained.kind == "sets" and not (trained.set_column or trained.row_columns):
            opened = with_number_lists(opened, None, "rows", holds_target=False)
        table = opened.content if isinstance(opened.content, Table) else None
        if table and trained.row_columns and not has_a_set_in_each_row(table.cells, None):
            grouped = group_rows(table, None, trained.row_columns, None)
        else:
            set_column = _set_column(trained, table.cells) if table else None
            grouped = group(opened, set_column, trained.kind, keep_all=True)
        grouped = replace(grouped, labels=Rows(pd.DataFrame(), grouped.labels.owners))
        return interpret(opened.name, grouped, Choices(features=trained.columns, decimal=trained.decimal, like=trained))


def _set_column(trained: Outline, cells: pd.DataFrame) -> str | None:
    """The column that grouped the rows in training. Another one would give answers for other sets."""
    if trained.set_column is None or trained.set_column in cells:
        return trained.set_column
    is_one_graph = trained.kind == "graphs" and set(cells) == set(edge_columns(cells) or ())
    if is_one_graph or has_a_set_in_each_row(cells, None) or called(cells, ("graph6", "g6")):
        return next(iter(called(cells, [plain(trained.set_column)])), None)
    return as_in_training(f"{trained.kind[:-1]} column", trained.set_column, cells)


def aligned(data: OwnData, trained: Outline) -> Tensor:
    """The features of `data`, as `(elements, features)` in the order and the coding of training."""
    found = data.outline
    if found.kind != trained.kind:
        raise PermlabError(f"it holds {found.kind}; pass {trained.kind}, as in training")
    places = _places(trained.columns, found.columns)
    if missing := [name for name, place in zip(trained.columns, places, strict=True) if place is None]:
        raise PermlabError(f"it lacks the features {listed(missing)}; add them")
    if new := [name for place, name in enumerate(found.columns) if place not in places]:
        raise PermlabError(f"the model was not trained on the features {listed(new)}; leave them out")
    parts = [
        _column(data, found.columns[place or 0], trained, name)
        for name, place in zip(trained.columns, places, strict=True)
    ]
    return torch.cat(parts, 1) if parts else data.x


def _column(data: OwnData, name: str, trained: Outline, trained_name: str) -> Tensor:
    """The features that one column gives."""
    found, holds = data.outline, trained.holds(trained_name)
    if found.holds(name) != holds:
        raise PermlabError(f"column {name!r} held {holds} in training; pass the file's path, so that it is read alike")
    if holds == "numbers":
        values = data.x[:, found.features.index(name), None]
        if values.any():  # Zero needs no unit.
            _require_same_unit(name, dict(found.units).get(name), dict(trained.units).get(trained_name))
        return values

    places, items = _categories(found, name)
    codes = data.x[:, places[0]].long() - 1 if name in dict(found.vocabularies) else data.x[:, places].argmax(1)
    known = _categories(trained, trained_name)[1]
    matches = _places(items, known)
    unknown = [item for item, match in zip(items, matches, strict=True) if match is None]
    is_embedded = trained_name in dict(trained.vocabularies)
    if unknown and (not is_embedded or len(unknown) == len(items)):
        features = listed(f"{name}={item}" for item in unknown)
        raise PermlabError(f"the model was not trained on the features {features}; leave them out")
    if unknown:
        warnings.warn(f"the model has never seen {listed(unknown)}, and reads each as a vector of zeros", stacklevel=2)
    numbers = torch.tensor([0 if match is None else match + 1 for match in matches])[codes, None]
    return (numbers if is_embedded else numbers == torch.arange(1, len(known) + 1)).to(data.x.dtype)


def _require_same_unit(column: str, unit: str | None, trained_unit: str | None) -> None:
    """A number may be written with or without its unit. A per cent sign is different, since it changes the number."""
    if unit == trained_unit:
        return
    if unit and trained_unit:
        raise PermlabError(f"column {column!r} is in {unit!r}, and was in {trained_unit!r} in training; convert it")
    if unit == "%":
        raise PermlabError(
            f"column {column!r} is in '%', and had plain numbers in training, so 50% could mean 50 or 0.5; "
            "write its numbers as in training"
        )
    if trained_unit == "%":
        raise PermlabError(
            f"column {column!r} has plain numbers, and was in '%' in training, so 0.5 could mean 0.5% or 50%; "
            "write its numbers with '%', as in training"
        )


def _categories(outline: Outline, column: str) -> tuple[list[int], Sequence[str]]:
    """The places of the features that a column of text gives, and its different texts."""
    if items := dict(outline.vocabularies).get(column):
        return [outline.features.index(column)], items
    prefix = f"{column}="
    places = [at for at, name in enumerate(outline.features) if name.startswith(prefix) and name not in outline.columns]
    return places, [outline.features[place].removeprefix(prefix) for place in places]


def _places(names: Sequence[str], among: Sequence[str]) -> list[int | None]:
    """Where each name is, in the same spelling or else in another letter case."""
    exact = {name: place for place, name in enumerate(among)}
    folded = {name.casefold(): place for name, place in exact.items()}
    return [exact.get(name, folded.get(name.casefold())) for name in names]
