"""Reading the sets, keys and options that people type or paste, and writing numbers for them to read."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from permlab._core.decimals import decimal_readings
from permlab._core.errors import PermlabError

MAX_CHARACTERS = 200_000
_EXAMPLE = "separate numbers with spaces and write decimals with a point, as in 1 0.5 -2"


def parse_numbers(text: str, name: str = "the input") -> list[float]:
    """Read a flat list of numbers, on one line or on several.

    >>> parse_numbers("3, 14, 15"), parse_numbers("1,5; 2,5"), parse_numbers("[1,2,3]")
    ([3.0, 14.0, 15.0], [1.5, 2.5], [1.0, 2.0, 3.0])
    """
    lines = _lines(text, name)
    doubtful = [line for line in lines if _has_decimal_comma(line)]
    if len(lines) > 1 and doubtful and all(line in doubtful or line.lstrip("+-").isdecimal() for line in lines):
        raise PermlabError(f"in {name}, {doubtful[0]!r} could be one number or two; {_EXAMPLE}")
    return [value for row in _read(lines, name) for value in row]


def parse_matrix(text: str, name: str = "the key") -> list[list[float]]:
    """Read a matrix with one row a line, as nested lists, or on one line with semicolons between rows.

    >>> parse_matrix("1 0 1; 0 1 1") == parse_matrix("[[1,0,1],[0,1,1]]") == [[1, 0, 1], [0, 1, 1]]
    True
    """
    lines = _lines(text, name)
    if len(lines) == 1 and ";" in lines[0]:
        lines = [part.strip() for part in lines[0].split(";") if part.strip()]
        if all(_has_decimal_comma(part) for part in lines):
            raise PermlabError(f"in {name}, {lines[0]!r} could be one number or two; {_EXAMPLE}")
    rows = _read(lines, name)
    for index, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise PermlabError(
                f"row {index} of {name} has {len(row)} numbers but row 1 has {len(rows[0])}; "
                "give every row the same length"
            )
    return rows


def format_matrix(rows: list[list[float]]) -> str:
    """Text that `parse_matrix` reads back, to six significant digits."""
    return "\n".join(" ".join(f"{round(value, 12) + 0:.6g}" for value in row) for row in rows)


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as `1 set` or `2,000 sets`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def parse_options(settings: Iterable[str]) -> dict[str, Any]:
    """Read settings of the form `name=value`. A value is a number, true or false, none, a list, or a word.

    >>> parse_options(["width=64", "learn_key=False", "rate=0,5", "scheme=center", "key=None"])
    {'width': 64, 'learn_key': False, 'rate': 0.5, 'scheme': 'center', 'key': None}
    """
    options = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (name and equals and text):
            raise PermlabError(f"{setting[:40]!r} is not a setting; write name=value, as in width=64")
        try:
            options[name] = None if text.lower() == "none" else json.loads(text.lower())
        except ValueError:
            try:
                options[name] = _number(text, name)
            except PermlabError:
                options[name] = text
    return options


def _lines(text: str, name: str) -> list[str]:
    if len(text) > MAX_CHARACTERS:
        raise PermlabError(f"{name} is over {MAX_CHARACTERS:,} characters long; pass it to the library instead")
    text = re.sub(r"[\])]\s*,?\s*[\[(]", "\n", text.replace("−", "-").replace('"', ""))
    lines = [line.strip("[]() \t,;") for line in text.splitlines()]
    if not any(lines):
        raise PermlabError(f"{name} is empty; {_EXAMPLE}")
    return [line for line in lines if line]


def _read(lines: list[str], name: str) -> list[list[float]]:
    rows = []
    for index, line in enumerate(lines, 1):
        # A comma inside a cell is a decimal mark only where something else separates the cells.
        cells = re.split(r"\s*[;\t]\s*|\s*,\s+|\s+,?", line)
        if len(cells) == 1:
            cells = line.split(",")
        rows.append([_number(cell, f"row {index} of {name}" if len(lines) > 1 else name) for cell in cells])
    return rows


def _has_decimal_comma(text: str) -> bool:
    """In typed text a space or a comma may separate two numbers, so neither can stand between thousands."""
    return "," in text and not {" ", "."} & set(text) and "comma" in decimal_readings(text)


def _number(cell: str, where: str) -> float:
    try:
        value = decimal_readings(cell)["comma"] if _has_decimal_comma(cell) else float(cell)
    except ValueError:
        raise PermlabError(f"{where} holds {cell[:30]!r}, which is not a number; {_EXAMPLE}") from None
    if not math.isfinite(value):
        kind = "NaN" if math.isnan(value) else "an infinite value"
        raise PermlabError(f"{where} holds {kind}; replace it with a finite number")
    return value
