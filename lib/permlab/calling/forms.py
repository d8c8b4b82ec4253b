"""The forms that one argument may have. Each is taken apart into tensors, and put together again for the model."""

import copy
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab._core.nested import values_in
from permlab.calling.arrays import is_table
from permlab.calling.declarations import BATCH, OTHER, Geometric, Spec, fitted, is_data, names_of
from permlab.calling.example import Examples
from permlab.calling.guessing import Unclear, axis_letters
from permlab.calling.structure import in_layout
from permlab.calling.trees import holds_arrays, replaced

_ID = re.compile(r"(^|_)(id|key)$", re.IGNORECASE)


class Array:
    """One array, or nested lists of numbers.

    Args:
        key: The name of the argument.
    """

    def __init__(self, key: str, value: Any) -> None:
        self.key, self.given = key, value
        self.tensors = self._taken_apart()

    def _taken_apart(self) -> dict[str, Tensor]:
        return {self.key: as_tensor(self.given, self.key)}

    def specs(self, declared: Any) -> dict[str, Spec]:
        """The declaration of each tensor, from that of the argument."""
        return {self.key: fitted(declared, self.tensors[self.key].shape, self.key)}

    def restored(self, tensors: Mapping[str, Tensor], examples: Examples) -> Any:
        """The argument for some examples, from their joined tensors."""
        values = tensors[self.key]
        is_list = isinstance(self.given, int | list | tuple) and not values.is_floating_point()
        return values.tolist() if is_list else in_layout(values, self.tensors[self.key].layout)


class Rows(Array):
    """An argument that is declared by one name: that of the axis along which its rows lie."""

    lengths: tuple[int, ...] = ()
    """The number of rows in each example."""
    _per_example: Collection[str] = ()

    def specs(self, declared: Any) -> dict[str, Spec]:
        if not is_data(declared) or names_of(declared)[:1] in ((), (OTHER,), ("...",)):
            raise PermlabError(f'{self.key} is declared as {declared!r}; write the name of its rows, such as "n"')
        self.axis = names_of(declared)[0]
        if isinstance(declared, Geometric):
            if list(self.tensors) != [self.key]:
                raise PermlabError(
                    f"{self.key} holds several tensors; pass the one that turns as an argument of its own"
                )
            return super().specs(declared)
        firsts = {key: BATCH if key in self._per_example else self.axis for key in self.tensors}
        return {key: fitted(f"{firsts[key]} ...", each.shape, key) for key, each in self.tensors.items()}


class Table(Rows):
    """A DataFrame or a Series. A column that does not hold plain numbers is moved as the ranks of its values.

    The index, and a column of ids, name the rows. They follow the rows, and stay different when rows are added.
    """

    def _taken_apart(self) -> dict[str, Tensor]:
        frame = self.given.to_frame() if self.given.ndim == 1 else self.given
        self.lengths, self._columns, tensors = (len(frame),), dict[str, Any](), {}
        for label, column in frame.items():
            key = self.key if self.given.ndim == 1 else f"{self.key}.{label}"
            key += "'" * len(self._columns) * (key in self._columns)  # Two columns may have one label.
            is_number = isinstance(column.dtype, np.dtype) and column.dtype.kind in "bif"
            _, firsts, ranks = np.unique(column if is_number else [*map(repr, column)], True, True)
            is_id = len(firsts) == len(frame) and (column.dtype.kind == "O" or _ID.search(str(label)))
            self._columns[key] = column if is_number or is_id else column.iloc[firsts]
            if not is_id:
                tensors[key] = as_tensor(column if is_number else ranks, key)
        return tensors or {f"{self.key}.row": torch.arange(len(frame))}

    def restored(self, tensors: Mapping[str, Tensor], examples: Examples) -> Any:
        import pandas as pd

        names = np.concatenate([each.slots.get(self.axis, torch.tensor([each.name])) for each in examples])
        columns = []
        for key, column in self._columns.items():
            if key not in self.tensors:
                columns.append(_labels(column, names))
            elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "bif":
                columns.append(pd.Series(tensors[key].numpy(force=True), dtype=column.dtype))
            else:
                columns.append(column.iloc[tensors[key].numpy(force=True)].reset_index(drop=True))
        table = columns[0] if self.given.ndim == 1 else pd.concat(columns, axis=1).set_axis(self.given.columns, axis=1)
        index = self.given.index.take(names % len(self.given))
        if index.nlevels == 1:
            index = pd.Index(_labels(self.given.index.to_series(), names), name=index.name)
        return (table.rename(self.given.name) if table.ndim == 1 else table).set_axis(index)


def _labels(column: Any, names: np.ndarray) -> Any:
    """The label of each row. A row that the user's table does not have gets a new one, if it is a number or a text."""
    turns, places = np.divmod(names % 2**20, len(column))
    labels = column.iloc[places].reset_index(drop=True)
    if column.dtype.kind in "iu":
        return (labels + turns * (int(column.max()) - int(column.min()) + 1)).astype(column.dtype)
    if column.dtype.name in ("str", "string", "object"):
        labels[turns > 0] = [f"{label} {turn}" for label, turn in zip(labels, turns, strict=True) if turn]
    return labels


class Entries(Rows):
    """A list with one entry for each example: a set, such as the boxes of an image, or a mapping that holds sets.

    Args:
        holds_sets: Whether entries of one length are sets too. Entries of different lengths always are.
    """

    def __init__(self, key: str, value: list[Any], holds_sets: bool = False) -> None:
        self._holds_sets = holds_sets
        super().__init__(key, value)

    def _taken_apart(self) -> dict[str, Tensor]:
        columns = _columns(self.given)
        self._paths = {".".join(map(str, (self.key, *path))): path for path in columns}
        found = [lengths for column in columns.values() if (lengths := _lengths(column))]
        uneven = (each for each in found if len(set(each)) > 1)
        self.lengths = next(uneven, found[0] if found and self._holds_sets else ())
        sets, self._objects, tensors = set[str](), dict[str, list[Any]](), {}
        for key, column in zip(self._paths, columns.values(), strict=True):
            shapes = [tuple(getattr(each, "shape", [-1])) for each in column]
            if self.lengths and [shape[:1] for shape in shapes] == [(length,) for length in self.lengths]:
                if not _lengths(column):
                    raise PermlabError(f"the elements of {key} differ in shape between examples; pad them to one shape")
                sets.add(key)
                tensors[key] = torch.cat([as_tensor(each, key) for each in column])
            elif len(set(shapes)) == 1 and holds_arrays(column[0]):
                tensors[key] = torch.stack([as_tensor(each, key) for each in column])
            else:  # A file's name, or an image of its own size, is moved by its number.
                self._objects[key], tensors[key] = column, torch.arange(len(column))
        self._per_example = tensors.keys() - sets
        return tensors

    def restored(self, tensors: Mapping[str, Tensor], examples: Examples) -> Any:
        columns: dict[Any, Any] = {}
        for key, path in self._paths.items():
            if key not in self._per_example:
                widths = [each.width(self.axis) for each in examples]
                columns[path] = [part.clone() for part in tensors[key].split(widths)]
            else:
                objects = self._objects.get(key)
                columns[path] = [copy.deepcopy(objects[each]) if objects else each.clone() for each in tensors[key]]
        entries = zip(*columns.values(), strict=True)
        return [replaced(self.given[0], dict(zip(columns, entry, strict=True))) for entry in entries]


def _columns(value: Any) -> dict[Any, list[Any]]:
    """For each path inside the entries of a list, what they hold there. Empty unless they are all nested alike."""
    if not isinstance(value, list) or not value or not holds_arrays(value[0]):
        return {}
    entries = [values_in(entry, lambda each: not holds_arrays(each)) for entry in value]
    is_alike = all(entry.keys() == entries[0].keys() for entry in entries)
    return {path: [entry[path] for entry in entries] for path in entries[0]} if is_alike else {}


def _lengths(column: list[Any]) -> tuple[int, ...]:
    """The lengths of arrays that can be concatenated. Otherwise none."""
    shapes = [tuple(getattr(each, "shape", ())) for each in column if not is_table(each)]
    return tuple(map(len, column)) if all(shapes) and len({shape[1:] for shape in shapes}) == 1 else ()


def is_list_of_arrays(value: Any) -> bool:
    return bool(_columns(value))


def is_ragged(value: Any) -> bool:
    """Whether a value is a list of sets of different sizes, or of mappings that hold such sets."""
    return any(len(set(_lengths(column))) > 1 for column in _columns(value).values())


def guess_beside_rows(forms: Collection[Array], ordered: bool | tuple[str, ...]) -> dict[str, Spec]:
    """The declarations of arguments among which there is a table or a list of sets. Equal lengths are one axis."""
    lengths = dict.fromkeys(form.lengths for form in forms if isinstance(form, Rows) and form.lengths)
    axes = dict(zip(lengths, axis_letters(ordered), strict=False))
    firsts = axes | {(len(form.given),): BATCH for form in forms if isinstance(form, Entries)}
    specs: dict[str, Spec] = {}
    for form in forms:
        if isinstance(form, Rows):
            specs[form.key] = axes.get(form.lengths, BATCH)
        elif first := firsts.get(tuple(form.tensors[form.key].shape[:1])):
            specs[form.key] = f"{first} ..."
        else:
            raise Unclear(f"{form.key} has neither a row for each example nor one for each row of a table")
    return specs


def form_of(key: str, value: Any, declared: Any) -> Array:
    if is_table(value):
        return Table(key, value)
    if is_list_of_arrays(value):
        return Entries(key, value, holds_sets=is_data(declared) and BATCH not in names_of(declared))
    return Array(key, value)
