"""Which columns are the target and the features, and the numbers that they become."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from permlab._core import PermlabError, one_of
from permlab.userdata import limits
from permlab.userdata.cells import Column
from permlab.userdata.grouping import is_constant
from permlab.userdata.labels import DOUBTFUL, read_classes
from permlab.userdata.names import ITEM_NAMES, TARGETS, called, listed, plain, tidy
from permlab.userdata.offsets import narrowed
from permlab.userdata.target_copies import copies_of_target

PROBLEMS = ("classification", "regression")
FEW_CLASSES = 10
_STEPS_OF_A_SCALE = 5
"""So many multiples of one number, such as 0, 100, 200, 300 and 400, are quantities."""
_RAREST_NAME = 0.1
"""Among numbered categories, the commonest name is at least this frequent, relative to the median number."""
_TOO_MANY = "as text with too many different values"
_MAY_IDENTIFY = re.compile(r"(?i:(.*[\W_])?([cs]?id|index|idx|regno)|column \d+|comment)|.*[a-z](ID|Id)")
"""The names of identifiers, and those that permlab gives where a file has none."""
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d|\d\d?[-/.]\d\d?[-/.]\d{4}")


class Features(NamedTuple):
    x: np.ndarray
    """`(elements, features)`"""
    names: tuple[str, ...]
    vocabularies: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The name and the items of each feature that holds an item's number, counted from 1."""


def guess_target(columns: dict[str, Column], owners: np.ndarray, usual: str | None = None) -> str | None:
    """Guess the target: a column with a typical name, or else the only one that is constant within each example.

    The name y is not enough, since it may be a coordinate. `usual` is a name that is typical in the file's format.
    """
    constant = [name for name, column in columns.items() if is_constant(column.values, owners) and column.distinct]
    plainly = [name for name in called(columns, TARGETS) if plain(name) != "y"]
    if named := called(constant, TARGETS) or plainly or called(constant, [usual] if usual else []):
        return named[0]
    varied = [name for name in constant if columns[name].distinct > 1]
    if len(owners) == owners.max(initial=0) + 1:  # With one row for each example, its name is constant too.
        varied = [name for name in varied if not _names_the_rows(columns[name])]
    if len(varied) > 1:
        raise PermlabError(
            f"any of the columns {listed(varied, 50, 200)} could be the target; choose one as the target"
        )
    return next(iter(varied), None)


def _names_the_rows(column: Column) -> bool:
    if column.is_numeric:
        stated = column.values[~np.isnan(column.values)]
        are_ids = column.is_whole and column.distinct == len(stated) and stated.min() >= 0
        counts = (np.diff(column.values) == 1).all()
        return len(stated) > 2 and bool(counts or (are_ids and _MAY_IDENTIFY.fullmatch(column.name)))
    return column.distinct > max(2, 0.9 * len(column.texts))


def guess_problem(column: Column, examples: int) -> str:
    """Guess between classification and regression. Words are classes, and so is anything with two values."""
    if not column.is_numeric or column.distinct <= 2:
        return "classification"
    are_labels = plain(column.name) in ("label", "class")
    are_codes = column.is_whole and not column.unit and are_classes(column.values, examples, are_labels=are_labels)
    return "classification" if are_codes else "regression"


def are_classes(whole_numbers: np.ndarray, examples: int, *, are_labels: bool) -> bool:
    """Whether whole numbers name classes: they are few and repeat, and are not the steps of a scale.

    Args:
        whole_numbers: The targets, with NaN where one is missing.
        examples: The number of examples.
        are_labels: Whether something else suggests classes, such as the name of the column. Then there may be many.
    """
    distinct = [int(number) for number in np.unique(whole_numbers[np.isfinite(whole_numbers)])]
    if are_labels:
        return len(distinct) <= max(2, min(limits.MAX_CLASSES, examples / 2))
    is_scale = len(distinct) >= _STEPS_OF_A_SCALE and math.gcd(*distinct) > 1
    return len(distinct) <= max(2, min(FEW_CLASSES, examples / 2)) and not is_scale


def read_target(
    column: Column, owners: np.ndarray, names: Sequence[str], noun: str, problem: str | None, notes: list[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each example's number or class, and the classes' names.

    It is enough that one of its rows states it. An example whose rows do not gets NaN. A `problem` of None is guessed.
    """
    classes: list[str] = []
    if one_of("problem", problem or guess_problem(column, len(names)), PROBLEMS) == "regression":
        values = column.numbers()
    else:
        values, classes = read_classes(column, owners, bool(problem), notes)
    limits.at_most(len(classes), limits.MAX_CLASSES, f"classes in column {column.name!r}", "choose another target")

    targets = pd.Series(values).groupby(owners).first().reindex(range(len(names))).to_numpy()
    if (missing := np.isnan(targets)).any():
        place = column.at(int((owners == missing.argmax()).argmax()))
        if missing.all():
            raise PermlabError(f"no {noun} has a target, since {place} and all the others are empty; choose another")
        notes.append(f"Left out, for having no target: {missing.sum():,} of {len(names):,} {noun}s. See {place}.")
    if (differs := ~np.isnan(values) & (values != targets[owners])).any():
        row = int(differs.argmax())
        first = int(((owners == owners[row]) & ~np.isnan(values)).argmax())
        raise PermlabError(
            f"the target varies within {noun} {names[owners[row]]!r}: {column.at(row)} holds "
            f"{listed([column.texts[row]])}, after {listed([column.texts[first]])}; give each {noun} one target, or "
            f"choose another column as the target or the {noun}"
        )
    return targets, tuple(classes)


def with_items(columns: dict[str, Column], owners: np.ndarray, notes: list[str]) -> dict[str, Column]:
    """The same columns, with the whole numbers in one such as `item` or `product id` read as names."""
    found = [name for name in called(columns, ITEM_NAMES) if columns[name].is_whole and not columns[name].unit]
    if found := [name for name in found if not _counts_the_rows(columns[name], owners)]:
        notes.append(f"The numbers in {listed(found)} are read as names. If they are quantities, rename the column.")
    return columns | {name: replace(columns[name], holds="categories") for name in found}


def guess_features(
    columns: dict[str, Column], owners: np.ndarray, targets: np.ndarray | None, are_sets: bool, notes: list[str]
) -> list[str]:
    reasons = {name: _unfit(column, owners) for name, column in columns.items()}
    if targets is not None:
        reasons |= dict.fromkeys(copies_of_target(columns, owners, targets), "for repeating the target")
    if are_sets and len(columns) == 1 and _TOO_MANY in reasons.values():  # A set of items has nothing else.
        return list(columns)
    for reason in dict.fromkeys(filter(None, reasons.values())):
        notes.append(f"Left out, {reason}: {listed(name for name in reasons if reasons[name] == reason)}.")
    kept = [name for name, reason in reasons.items() if not reason]
    if whole := [name for name in kept if is_constant(columns[name].values, owners) and columns[name].distinct > 1]:
        notes.append(f"Read as features, though constant within each example: {listed(whole)}.")
    for name in kept:
        if len(slips := _slips(columns[name], owners)):
            place = columns[name].at(slips[0])
            notes.append(f"Read as a feature, though constant within nearly every example: see {place}.")
    return kept


def _slips(column: Column, owners: np.ndarray) -> np.ndarray:
    """Where a few mistyped cells keep a column from being a target, the rows that differ from their example's first."""
    codes = np.nan_to_num(column.values, nan=np.inf) if column.is_numeric else pd.factorize(column.values)[0]
    first_of_each = np.zeros(owners.max() + 1, codes.dtype)
    first_of_each[owners[::-1]] = codes[::-1]
    firsts = first_of_each[owners]
    rows = np.flatnonzero(codes != firsts)
    if len(rows) > len(codes) / 10:
        return rows[:0]
    is_clean = ~np.isin(owners, owners[rows]) & (np.bincount(owners)[owners] > 2)
    return rows if is_clean.mean() >= 0.9 and len(pd.unique(firsts[is_clean])) > 1 else rows[:0]


def _counts_the_rows(column: Column, owners: np.ndarray) -> bool:
    first_steps = np.diff(column.values[:100])[np.diff(owners[:100]) == 0]
    if (abs(first_steps - 1) > 0).any():
        return False
    values = pd.Series(column.values)
    starts_low = values.groupby(owners).first().isin((0, 1)).all()
    steps = [values.diff().iloc[1:], *([values.groupby(owners).diff().dropna()] if starts_low else [])]
    return any(len(step) > 2 and (step == 1).all() for step in steps)


def _unfit(column: Column, owners: np.ndarray) -> str | None:
    """Why a column is not used as a feature.

    A row counter, for example, would reveal the order to an invariant model.
    """
    if column.is_numeric:
        return "for only counting the rows" if _counts_the_rows(column, owners) else None
    if 2 * np.count_nonzero((column.coded[1] == "")[column.coded[0]]) > len(owners):
        return "as mostly empty"
    texts = [text for text in column.coded[1][column.coded[0][:100]] if text]
    if texts and all(_DATE.match(text) for text in texts):
        return "as dates"
    are_ids = column.distinct > limits.MAX_ONE_HOT and is_constant(column.values, owners)
    if are_ids or column.distinct > min(limits.MAX_VOCABULARY, max(FEW_CLASSES, len(owners) / 2)):
        return _TOO_MANY
    return "as the same text in every row" if column.distinct == 1 else None


def _holds_codes(column: Column) -> bool:
    """Whether a few whole numbers and some names make up one list of categories, as the chromosomes 1 to 22 and X do.

    A name recurs about as the numbers do. A typing error is rare, and an error code or a bound such as <5 is no name.
    """
    if column.holds or not column.is_numeric or not len(column.words) or not column.is_whole or column.unit:
        return False
    words, numbers = pd.Series(column.words).map(tidy).value_counts(), pd.Series(column.values).value_counts()
    are_names = all(word.isalnum() and word != column.name and word.lower() not in DOUBTFUL for word in words.index)
    are_few = len(numbers) + len(words) <= min(limits.MAX_ONE_HOT, len(column.values) / 2)
    return are_names and are_few and words.max() >= max(2, _RAREST_NAME * numbers.median())


def read_features(columns: Sequence[Column], rows: int, notes: list[str]) -> Features:
    """A column of text gives one feature for each value, such as `colour=red`. With many values it gives a single
    feature, which holds the number of the value, and which a model embeds."""
    parts, names, vocabularies = [], [], []
    for column in columns:
        if _holds_codes(column):
            words = listed(dict.fromkeys(column.words), 3)
            notes.append(f"Column {column.name!r} is read as categories, since it holds {words} among its numbers.")
            column = replace(column, holds="categories")
        values, categories = (column.numbers(), []) if column.is_numeric else column.categories(notes)
        if (missing := np.isnan(values)).any():
            others = f", nor do {missing.sum() - 1:,} more" * bool(missing.sum() > 1)
            raise PermlabError(
                f"{column.at(int(missing.argmax()))} has no value{others}; fill in or delete such rows, "
                "or choose the features without that column"
            )
        what = f"different texts in {column.name!r}"
        limits.at_most(len(categories), limits.MAX_VOCABULARY, what, "merge the rarest into one, or leave it out")
        is_one_hot = 0 < len(categories) <= limits.MAX_ONE_HOT
        names += [f"{column.name}={category}" for category in categories] if is_one_hot else [column.name]
        limits.at_most(rows * len(names), limits.MAX_NUMBERS, "numbers or more in its features")
        if is_one_hot:
            parts.append((values[:, None] == np.arange(len(categories))).astype(np.float32))
        elif categories:
            vocabularies.append((column.name, tuple(categories)))
            notes.append(f"The {len(categories):,} {what} each get a learned vector, which is an embedding.")
            parts.append(values[:, None].astype(np.float32) + 1)
        else:
            parts.append((values if column.holds else narrowed(values))[:, None])
    return Features(np.concatenate(parts, 1), tuple(names), tuple(vocabularies))
