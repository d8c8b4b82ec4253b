"""Text whose lines need not be equally long: edge lists, baskets and point clouds."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from permlab._core import PermlabError
from permlab.userdata.names import listed

SEPARATORS = "\t;,|"
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Line(NamedTuple):
    number: int
    """Counted from 1."""
    cells: list[str]


def is_number(cell: str) -> bool:
    return cell.isdecimal() or bool(_NUMBER.fullmatch(cell))


def data_lines(text: str, as_first_released: bool = False) -> list[tuple[int, str]]:
    """The number and the text of each line that is neither empty nor a comment."""
    lines = ((number, line.strip()) for number, line in enumerate(text.splitlines(), 1))
    comments = ("#", "%", "```") if as_first_released else ("#", "%", "```", "sep=")
    return [(n, line) for n, line in lines if line.strip(SEPARATORS) and not line.startswith(comments)]


def split_line(line: str, separator: str) -> list[str]:
    """The cells of a line, less any empty ones at its end. A space stands for any run of white space.

    >>> split_line('"New York"   Boston', " "), split_line("tea, green tea,,", ",")
    (['New York', 'Boston'], ['tea', 'green tea'])
    """
    if separator == " " and '"' not in line:
        return line.split()
    if '"' in line:
        line = line.replace("\t", " ") if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def split_lines(lines: list[tuple[int, str]], separator: str) -> Iterator[Line]:
    found = (Line(number, split_line(line, separator)) for number, line in lines)
    return (line for line in found if line.cells)


def refuse_separators(line: str) -> PermlabError:
    """For a line of numbers with a comma, a semicolon or a bar, in a format that allows only spaces between them."""
    return PermlabError(
        f"the line {listed([line])} has a decimal comma, or another separator than a space; write each number with a "
        "decimal point, and put spaces between the numbers"
    )


def title_note(first_number: int) -> str:
    return f"Lines above line {first_number} are left out, as a title or a header."
