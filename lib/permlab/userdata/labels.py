"""A column of a user's table as classes: which cells name one class, and which name none."""

from dataclasses import replace

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata.cells import Column
from permlab.userdata.grouping import is_constant
from permlab.userdata.names import listed, tidy

_NO_LABEL = ("NA", "na", "N.A.", "n.a.", "#NA", "?", "-", "--", ".")
"""Besides the usual spellings of a missing value. Na is sodium, and a minus is a class where there is a plus."""
_MAY_BE_NAMES = ("NA", "na")
DOUBTFUL = ("none", "unknown", "missing")
"""Words that may be a category, or may mark a missing value."""
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f"}


def read_classes(
    column: Column, owners: np.ndarray, are_stated: bool, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Each cell's class or NaN, and the names of the classes.

    Args:
        column: The targets.
        owners: The example that each cell belongs to.
        are_stated: Whether the user said that the column holds classes.
        notes: Receives what was decided.
    """
    if column.is_numeric and not len(column.words) and not column.unit:
        return _from_numbers(column, are_stated, notes)
    missing = [text for text in _NO_LABEL if text != "-" or "+" not in column.texts]
    labelled = _without(column, missing)
    if names := [text for text in _MAY_BE_NAMES if text in column.texts]:
        with_names = _without(column, [text for text in missing if text not in names])
        are_answers = {text.lower() for text in set(labelled.texts) if text} <= _ANSWERS
        may_be_class = not (are_answers or labelled.is_numeric) and is_constant(with_names.values, owners)
        if may_be_class and are_stated:
            labelled = with_names
        elif may_be_class:
            notes.append(f"{names[0]!r} is read as a missing target. If it is a class, choose classification.")
    values, classes = labelled.categories(notes)
    if doubtful := [name for name in classes if name.lower() in DOUBTFUL or name in _MAY_BE_NAMES]:
        notes.append(f"{listed(doubtful[:1])} is read as a class. If it marks a missing target, empty those cells.")
    return values, classes


def _without(column: Column, texts: list[str]) -> Column:
    return replace(column, cells=column.cells.mask(np.isin(column.texts, texts)))


def _from_numbers(column: Column, are_stated: bool, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Codes such as 250.1 and 250.10 are one number, but may be two classes. 1, 1.0 and +1 are always one class."""
    numbers = column.numbers()
    stated = ~np.isnan(numbers)
    cells = pd.DataFrame({"number": numbers + 0, "cell": column.cells.array})[stated]  # −0.0 + 0 is 0.0
    places, _ = pd.factorize(cells.cell)
    distinct = cells[~pd.Index(places).duplicated()].reset_index(drop=True).sort_values("number", kind="stable")
    distinct["code"] = [_code(cell, number) for number, cell in zip(distinct.number, distinct.cell, strict=True)]
    distinct["name"] = [f"{number:.15g}" for number in distinct.number]
    codes = distinct.drop_duplicates(["name", "code"])
    if len(alike := codes[codes.duplicated("name", keep=False)]):
        both = f"{listed(alike.cell[:2])} in column {column.name!r}"
        if not are_stated:
            raise PermlabError(
                f"{both} are the same number, but may be different classes; choose classification to keep them apart, "
                "or write them alike"
            )
        notes.append(f"{both} are read as different classes. If they are one, write them alike.")
        distinct["name"] = distinct.code
    if len(merged := distinct[distinct.duplicated("name", keep=False)]):
        notes.append(f"{listed(merged.cell[:2])} in column {column.name!r} are read as one class.")
    indices, classes = pd.factorize(distinct.name)
    values = np.full(len(numbers), np.nan)
    values[stated] = indices[distinct.index.argsort()][places]
    return values, list(classes)


def _code(cell: object, number: float) -> str:
    """How a number is written, apart from what programs change: a plus, the decimal mark, and 7.0 or 7e0 for 7.

    >>> _code("+7,0", 7.0), _code("7.0e+00", 7.0), _code("007", 7.0), _code("7.10", 7.1)
    ('7', '7', '007', '7.10')
    """
    text = tidy(cell).removeprefix("+").replace("−", "-").replace(",", ".")
    whole, _, decimals = text.partition(".")
    is_plain = isinstance(cell, str) and whole.removeprefix("-").isdecimal() and (decimals or "0").isdecimal()
    if not is_plain or float(text) != number:  # A mark may also separate thousands.
        return repr(float(number)).removesuffix(".0")
    if not number.is_integer():
        return text
    return whole.removeprefix("-") if number == 0 else whole
