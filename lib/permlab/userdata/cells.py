"""One column of a user's table, as numbers or as categories."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from permlab._core import MARKS, PermlabError, decimal_readings
from permlab.userdata.names import listed, tidy
from permlab.userdata.quantities import common_unit, split_unit

_WIDE_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789")
_ALIKE_DIGITS = str.maketrans("23456789", "11111111")
MISSING = {"", "n/a", "N/a", "N/A", "#n/a", "#N/A", "nan", "NaN", "NAN", "null", "NULL", "<NA>", "NaT"}
"""The ways in which programs write a missing value. The letter case matters, since Nan and Nat are names."""
_NO_NUMBER = (*(text.lower() for text in MISSING), "na", "n.a.", "none", "?", "-")
"""In a column of words, these last ones may be real values. For example, Na is sodium."""
_NEEDS_NO_TIDYING = re.compile(r"[\w-]*", re.ASCII)
_WHOLE = re.compile(r"-?\d+\.0+|-?\d\.\d+e\+(0\d|1[0-4])")


def readings(cell: object) -> dict[str, float]:
    """The number that a cell holds or spells, under each decimal mark that fits it."""
    if isinstance(cell, Real):
        return {} if math.isnan(cell) else dict.fromkeys(MARKS, float(cell))
    return decimal_readings(tidy(cell))


def decimal_mark(cells: Iterable[object]) -> str | None:
    """The mark that the cells show, if those that can be read in only one way all agree."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    # Of numbers that differ only in their digits, one is enough. Only the digit 0 may change how a number is read.
    forms = set("\0".join(texts).translate(_ALIKE_DIGITS).split("\0"))
    shown = {name for found in map(readings, forms) if len(found) == 1 for name in found}
    return shown.pop() if len(shown) == 1 else None


@dataclass(frozen=True, eq=False)
class Column:
    cells: pd.Series
    """Named as in the file, and indexed by where a user would look for each cell."""
    mark: str | None = None
    """The decimal mark of the file, if it is known."""
    holds: Literal["numbers", "categories"] | None = None
    """None leaves it to the cells. A trained model needs each column in the form that it was trained on."""

    @property
    def name(self) -> str:
        return str(self.cells.name)

    def at(self, position: int) -> str:
        """Such as `row 7 of column 'x'`."""
        return f"{self.cells.index.name} {self.cells.index[position]} of column {self.name!r}"

    @cached_property
    def coded(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's place among the different texts, and those texts, in the order in which they first occur."""
        codes, distinct = pd.factorize(self.cells, use_na_sentinel=False)
        texts = list(map(str, distinct.astype(object).fillna("").tolist()))
        if not _NEEDS_NO_TIDYING.fullmatch("".join(texts)):
            texts = [_without_zero_decimals(tidy(text).translate(_WIDE_DIGITS)) for text in texts]
        merged, distinct = pd.factorize(np.array(["" if text in MISSING else text for text in texts], object))
        return merged[codes], distinct

    @cached_property
    def texts(self) -> np.ndarray:
        """Every cell as text, which is empty where a value is missing."""
        codes, distinct = self.coded
        return distinct[codes]

    @cached_property
    def unit(self) -> str:
        """The currency, per cent sign or unit that its numbers are written with, if any."""
        if self._plain_numbers is not None:
            return ""
        texts = (tidy(cell) for cell in self.cells.dropna().unique()[:1000])
        return common_unit([text for text in texts if text.lower() not in _NO_NUMBER])

    @cached_property
    def _plain_numbers(self) -> np.ndarray | None:
        """Most columns are plain numbers, and need no look at each cell."""
        if self.cells.dtype.kind not in "biufO":
            return None
        if isinstance(self.cells.dtype, pd.StringDtype) and self.mark != "comma":
            with suppress(ValueError):  # Arrow is much faster than Python, but reads fewer spellings.
                return pa.array(self.cells).cast(pa.float64()).to_numpy(zero_copy_only=False).copy()
        # Python reads 1_12 as 112. That stands only for a model that was trained on such a column as numbers.
        may_be_names = self.cells.dtype.kind == "O" and self.holds != "numbers"
        with suppress(ValueError, TypeError):
            numbers = (self.cells.map(_with_point) if self.mark == "comma" else self.cells).astype(float).to_numpy()
            if not (may_be_names and self.cells.astype(str).str.contains("_", regex=False).any()):
                return numbers
        return None

    @cached_property
    def _parsed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's number or NaN; whether it is a word; whether it needs a decimal mark that nothing shows."""
        if self._plain_numbers is not None:
            nowhere = np.zeros(len(self.cells), bool)
            return self._plain_numbers, nowhere, nowhere
        codes, distinct = pd.factorize(self.cells)
        distinct = [self._without_unit(cell) for cell in distinct] if self.unit else distinct
        mark, rows = decimal_mark(distinct) or self.mark, []
        for cell in distinct:
            found = readings(cell)
            value = found.get(mark or "point", next(iter(found.values()), math.nan))
            unsure = not mark and len(found) == 2 and "," in str(cell)
            is_word = not found and tidy(cell).lower() not in _NO_NUMBER
            rows.append((value / 100 if self.unit == "%" else value, is_word, unsure))
        values, words, doubts = np.array([*rows, (math.nan, False, False)])[codes].T
        return values, words > 0, doubts > 0

    def _without_unit(self, cell: object) -> str:
        """A number in another unit, or in none, is made into a word, so that it is refused."""
        if (parts := split_unit(tidy(cell))) is None:
            return tidy(cell)
        number, unit = parts
        return number if unit == self.unit or not any(readings(number).values()) else "another unit"

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers. A few words among numbers count as mistakes, and not as categories."""
        if self.holds or isinstance(self.cells.dtype, pd.CategoricalDtype):
            return self.holds == "numbers"
        values, words, _ = self._parsed
        count = int(np.count_nonzero(~np.isnan(values)))
        return count > 0 and 4 * count >= int(words.sum())

    @cached_property
    def values(self) -> np.ndarray:
        """Numbers, or texts that are equal within a category, as far as they can be read. A missing one is NaN."""
        if self.is_numeric:
            return self._parsed[0]
        codes, distinct = self.coded
        return np.array([_folded(text) if text else math.nan for text in distinct], object)[codes]

    @cached_property
    def distinct(self) -> int:
        return (
            pd.Series(self.values).nunique()
            if self.is_numeric
            else len({_folded(text) for text in self.coded[1] if text})
        )

    @property
    def words(self) -> np.ndarray:
        """The cells that are neither numbers nor missing."""
        return self.cells[self._parsed[1]].to_numpy()

    @property
    def is_whole(self) -> bool:
        return self.is_numeric and not np.nan_to_num(np.modf(self.values)[0]).any()

    def numbers(self) -> np.ndarray:
        """The numbers, with NaN where one is missing. Anything else is refused."""
        values, words, doubts = self._parsed
        in_unit = f" in {self.unit!r}, as the others are" if self.unit else ""
        as_names = ". If the numbers name categories, put a letter before each" * (self.is_whole and not self.unit)
        problems = (
            (words, f"which is not a number{in_unit}; correct it, or delete a row that is not data{as_names}"),
            (doubts, "where the comma may mark decimals or thousands; choose the decimal mark, point or comma"),
            (abs(values) > 1e18, "which is too large to train on; pass finite numbers of at most 1e18"),
        )
        for wrong, cause in problems:
            if wrong.any():
                first = int(wrong.argmax())
                raise PermlabError(f"{self.at(first)} holds {listed([self.cells.iloc[first]])}, {cause}")
        return values

    def categories(self, notes: list[str]) -> tuple[np.ndarray, list[str]]:
        """Each cell's index among the sorted categories, or NaN, and their names.

        Words that differ only in case or in a final period are one category. Symbols, such as Co and CO, are not.
        """
        (codes, texts), kept = self.coded, dict[str, str]()
        counts = Counter({text: count for text, count in zip(texts, np.bincount(codes), strict=True) if text})
        merged = {text: kept.setdefault(_folded(text), text) for text, _ in counts.most_common()}
        if changed := [text for text in merged if merged[text] != text]:
            notes.append(f"In column {self.name!r}, {listed(changed[:1])} is read as {listed([merged[changed[0]]])}.")
        numeric = all(readings(name) for name in kept.values())
        names = sorted(kept.values(), key=lambda name: min(readings(name).values()) if numeric else _folded(name))
        index = {name: place for place, name in enumerate(names)}
        return np.array([index[merged[text]] if text else math.nan for text in texts], float)[codes], names


def _without_zero_decimals(text: str) -> str:
    """A name such as 7 is saved as 7.0 by pandas, and as 7.000000e+00 by NumPy."""
    if not _WHOLE.fullmatch(text):
        return text
    if "e" not in text:
        return text.partition(".")[0]
    return str(int(float(text))) if float(text).is_integer() else text


def _with_point(cell: object) -> object:
    """Where commas mark decimals, a point needs a closer look, so it is made into something that is no number."""
    return cell.replace(".", "?").replace(",", ".") if isinstance(cell, str) else cell


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".") if len(text) > 2 else text
