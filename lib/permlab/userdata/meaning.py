"""Which columns are the target and the features, and the numbers that they become."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.cells import Column
from permlab.userdata.grouping import is_constant
from permlab.userdata.names import TARGETS, called, listed, plain

PROBLEMS = ("classification", "regression")
_FEW_CLASSES = 10
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d|\d\d?[-/.]\d\d?[-/.]\d{4}")
_WITH_UNIT = re.compile(r"[-$€£¥ ]*[\d.,]+\D{0,8}")


def guess_target(columns: dict[str, Column], owners: np.ndarray) -> str | None:
    """One with a telling name, or else the only one that is constant within each example. A y may be a coordinate."""
    constant = [name for name, column in columns.items() if column.distinct and is_constant(column.values, owners)]
    plainly = [name for name in called(columns, TARGETS) if plain(name) != "y"]
    if named := called(constant, TARGETS) or plainly:
        return named[0]
    varied = [name for name in constant if columns[name].distinct > 1]
    if len(varied) > 1:
        raise PermlabError(f"any of the columns {listed(varied)} could be the target; choose one as the target")
    return next(iter(varied), None)


def guess_problem(column: Column, examples: int) -> str:
    """Words are classes. So are a few whole numbers that repeat, and any in a column named `label` or `class`."""
    most = limits.MAX_CLASSES if plain(column.name) in ("label", "class") else _FEW_CLASSES
    are_classes = column.distinct <= 2 or (column.is_whole and column.distinct <= min(most, examples / 2))
    return "classification" if are_classes or not column.is_numeric else "regression"


def read_target(
    column: Column, owners: np.ndarray, names: Sequence[str], noun: str, problem: str, notes: list[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each example's number or class, and the classes' names. It is enough that one of its rows states it."""
    classes: list[str] = []
    if problem == "regression":
        values = column.numbers()
    elif column.is_numeric and not len(column.words):
        numbers = column.numbers()
        codes, distinct = pd.factorize(numbers, sort=True)
        values, classes = np.where(codes < 0, np.nan, codes), [f"{number:.15g}" for number in distinct]
    else:
        values, classes = column.categories(notes)
    limits.at_most(len(classes), limits.MAX_CLASSES, f"classes in column {column.name!r}", "choose another target")

    targets = pd.Series(values).groupby(owners).first().reindex(range(len(names))).to_numpy()
    if (missing := np.isnan(targets)).any():
        example = int(missing.argmax())
        raise PermlabError(
            f"{noun} {names[example]!r} has no target, since {column.at(int((owners == example).argmax()))} is "
            f"empty; fill it in, or delete that {noun}"
        )
    if (differs := ~np.isnan(values) & (values != targets[owners])).any():
        row = int(differs.argmax())
        first = int(((owners == owners[row]) & ~np.isnan(values)).argmax())
        raise PermlabError(
            f"the target varies within {noun} {names[owners[row]]!r}: {column.at(row)} holds "
            f"{listed([column.texts[row]])}, after {listed([column.texts[first]])}; give each {noun} one target, or "
            f"choose another column as the target or the {noun}"
        )
    return targets.astype(np.int64 if classes else np.float32), tuple(classes)


def guess_features(columns: dict[str, Column], owners: np.ndarray, notes: list[str]) -> list[str]:
    reasons = {name: _unfit(column, owners) for name, column in columns.items()}
    for reason in dict.fromkeys(filter(None, reasons.values())):
        notes.append(f"Left out, {reason}: {listed(name for name in reasons if reasons[name] == reason)}.")
    kept = [name for name, reason in reasons.items() if not reason]
    if whole := [name for name in kept if columns[name].distinct > 1 and is_constant(columns[name].values, owners)]:
        notes.append(f"Constant within each example, so leave out any that gives the target away: {listed(whole)}.")
    for name in kept:
        if len(slips := _slips(columns[name], owners)):
            place = columns[name].at(slips[0])
            notes.append(f"Read as a feature, though constant within nearly every example: see {place}.")
    return kept


def _slips(column: Column, owners: np.ndarray) -> np.ndarray:
    """Where a few mistyped cells keep a column from being a target, the rows that differ from their example's first."""
    codes = pd.Series(pd.factorize(column.values)[0])
    firsts = codes.groupby(owners).transform("first")
    rows = np.flatnonzero(codes != firsts)
    is_clean = ~np.isin(owners, owners[rows]) & (np.bincount(owners)[owners] > 2)
    return rows if is_clean.mean() >= 0.9 and firsts[is_clean].nunique() > 1 else rows[:0]


def _unfit(column: Column, owners: np.ndarray) -> str | None:
    """Why a column is no feature. One that counts the rows would hand their order even to an invariant model."""
    if column.is_numeric:
        values = pd.Series(column.values)
        starts_low = values.groupby(owners).first().isin((0, 1)).all()
        steps = [values.diff().iloc[1:], *([values.groupby(owners).diff().dropna()] if starts_low else [])]
        return "for only counting the rows" if any(len(step) > 2 and (step == 1).all() for step in steps) else None
    if 2 * np.count_nonzero(column.texts == "") > len(owners):
        return "as mostly empty"
    texts = [text for text in column.texts[:100] if text]
    if texts and all(_DATE.match(text) for text in texts):
        return "as dates"
    if column.distinct > _FEW_CLASSES and texts and all(_WITH_UNIT.fullmatch(text) for text in texts):
        return f"until the unit is removed from numbers such as {texts[0]!r}"
    if column.distinct > min(limits.MAX_CATEGORIES, max(_FEW_CLASSES, len(owners) / 2)):
        return "as text with too many different values"
    return "as the same text in every row" if column.distinct == 1 else None


def read_features(columns: Sequence[Column], rows: int, notes: list[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """`(rows, features)` and the features' names. A column of text gives one for each value, such as `colour=red`."""
    parts, names = [], []
    for column in columns:
        values, categories = (column.numbers(), []) if column.is_numeric else column.categories(notes)
        if (missing := np.isnan(values)).any():
            others = f", nor do {missing.sum() - 1:,} more" * bool(missing.sum() > 1)
            raise PermlabError(
                f"{column.at(int(missing.argmax()))} has no value{others}; fill in or delete such rows, "
                "or choose the features without that column"
            )
        limits.at_most(len(categories), limits.MAX_CATEGORIES, f"different texts in {column.name!r}", "leave it out")
        names += [f"{column.name}={category}" for category in categories] or [column.name]
        limits.at_most(rows * len(names), limits.MAX_NUMBERS, "numbers or more in its features")
        parts.append((values[:, None] == np.arange(len(categories)) if categories else values[:, None]).astype("f4"))
    return np.concatenate(parts, 1), tuple(names)
