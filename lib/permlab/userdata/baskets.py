"""Text with one set on each line, such as the items of a shopping basket."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.grouping import Grouped, Rows, counted
from permlab.userdata.lines import SEPARATORS, Line, data_lines, is_number, split_lines, title_note
from permlab.userdata.names import ITEM_COLUMN, KNOWN, listed, numbered_columns, plain

ITEMS = "items"
"""The name that the elements get, since such a file has no header."""
_HEAD, _TITLE = 200, 3
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])')
"""A cell in quotes, which may hold line breaks."""


def holds_baskets(text: str, as_first_released: bool = False) -> bool:
    """Whether a text holds baskets, and not a table.

    The rows of a table are equally long, and each column has its own values. Neither is true of baskets.
    """
    head = text[: 10**6].splitlines() if as_first_released else re.split(r"\r\n?|\n", text[: 10**6], maxsplit=_HEAD)
    lines = list(_lines("\n".join(head[:_HEAD]), as_first_released))
    first = _first_basket(lines, {cell for line in lines[_TITLE:] for cell in line.cells})
    rows = [line.cells for line in lines[first:]]
    if not rows or any("" in row for row in rows) or _has_header([line.cells for line in lines], as_first_released):
        return False
    widths, cells = Counter(map(len, rows)), [cell for row in rows for cell in row]
    numbers = sum(map(is_number, cells))
    if max(widths.values()) > 0.8 * len(rows) or len(cells) / 10 < numbers < len(cells):
        return False
    are_shared = not {row[0] for row in rows}.isdisjoint(cell for row in rows for cell in row[1:])
    return len(widths) > 2 or (are_shared and numbers < len(cells))


def read_baskets(text: str, as_items: bool = False, as_first_released: bool = False) -> Grouped:
    """Whole numbers name items too, unless a line repeats one. With `as_items`, every cell names an item."""
    limits.at_most(sum(map(text.count, SEPARATORS + " \n")), limits.MAX_CELLS, "cells")
    lines = _lines(text, as_first_released)
    if not (head := list(islice(lines, _HEAD))):
        raise PermlabError("it is empty; export it again")
    # One flat list is several times faster than a list for each line, which the garbage collector would visit.
    items, numbers, sizes = list[str](), [], []
    for number, row in chain(head, lines):
        row = list(filter(None, row))
        items += row
        numbers.append(number)
        sizes.append(len(row))
    first = _first_basket(head, set(items[sum(sizes[:_TITLE]) :]))
    notes = [title_note(numbers[first])] if first else []
    items, numbers, sizes = items[sum(sizes[:first]) :], numbers[first:], sizes[first:]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    cells = pd.Series(items, pd.Index(np.array(numbers)[owners], name="line"), object)

    are_numbers = not as_items and all(map(is_number, items))
    if are_numbers and all(map(str.isdigit, items)) and not pd.DataFrame({0: owners, 1: items}).duplicated().any():
        are_numbers = False
        notes.append("Its whole numbers are read as the names of items. For quantities, write 3.0 in place of 3.")
    elif sizes[0] == 1 and items.count(items[0]) == 1 and not are_numbers:
        notes.append(f"{listed(items[:1])} occurs only on line {numbers[0]}. If it is a title, delete it.")
    elements = Rows((cells if are_numbers else cells.astype("category")).to_frame(ITEMS), owners)
    labels = Rows.one_each(pd.DataFrame(index=range(len(sizes))), "set")
    notes.insert(0, "Each line is read as one set.")
    return Grouped(counted(len(sizes)), elements, labels, notes=tuple(notes), one_set_a_line=True)


def _lines(text: str, as_first_released: bool) -> Iterator[Line]:
    """Split each line into items. Spaces separate them only if nothing else does, since a name may contain one."""
    sees_quotes = '"' in text and not as_first_released
    text = _QUOTED.sub(lambda cell: " ".join(cell[0].splitlines()), text) if sees_quotes else text
    lines = data_lines(text, as_first_released)
    head = [_QUOTED.sub('""', line) if sees_quotes else line for _, line in lines[:_HEAD]]
    found = {separator: sum(separator in line for line in head) for separator in SEPARATORS}
    beside_quotes = re.findall(f'[{SEPARATORS}](?="")|(?<="")[{SEPARATORS}]', "\n".join(head)) if sees_quotes else []
    separator = max(found, key=lambda each: (beside_quotes.count(each), found[each]))
    may_mark_decimals = as_first_released or not re.search(r"[^\d\s],[^\d\s]", "\n".join(head))
    if separator == "," and may_mark_decimals and found[";"] + found["\t"] > found[","] / 2:
        separator = max(";\t", key=found.__getitem__)
    spaced_numbers = all(re.fullmatch(r"-?\d+,\d+( +-?\d+(,\d+)?)*", line) for line in head) and " " in "".join(head)
    return split_lines(lines, separator if found[separator] > len(head) / 10 and not spaced_numbers else " ")


def _first_basket(lines: list[Line], rest: set[str]) -> int:
    """A title is words above numbers, or else it is set off by an empty line and nothing in it occurs again.

    `rest` holds the cells of all lines below those that may be a title.
    """
    gaps = [after.number > line.number + 1 for line, after in pairwise(lines[:_HEAD])]
    for first in range(1, min(_TITLE + 1, len(lines))):
        above, below = ({cell for line in part for cell in line.cells} for part in (lines[:first], lines[first:_TITLE]))
        below |= rest
        is_above_numbers = not all(map(is_number, above)) and all(map(is_number, below))
        is_set_off = gaps[first - 1] and not all(gaps) and above.isdisjoint(below) and not all(map(is_number, above))
        if is_above_numbers or is_set_off:
            return first
    return 0


def _has_header(rows: list[list[str]], as_first_released: bool) -> bool:
    """Whether one of the first rows is about as wide as any, and has the names of columns, such as `label`."""
    counts, widest = Counter(cell for row in rows for cell in row), max(map(len, rows))
    for row in rows[: _TITLE + 1]:
        names = [cell for cell in row if counts[cell] == 1 and len(cell) > 1]
        is_known = any(plain(name) in KNOWN for name in names) or _numbers_its_columns(names, as_first_released)
        if is_known and len(names) >= len(row) / 2 and len(row) >= max(2, widest - 1):
            return True
    return False


def _numbers_its_columns(names: list[str], as_first_released: bool) -> bool:
    """Whether a row has names such as `bid 1` and `bid 2`. An item may be called `item 731`, so 1 must be there."""
    if as_first_released:
        return (
            sum(re.sub(r"\D", "", name).lstrip("0") in ("1", "2") for name in filter(ITEM_COLUMN.fullmatch, names)) > 1
        )
    families = numbered_columns(name for name in names if not is_number(name)).values()
    return any(re.findall(r"^|\d+", family[0])[-1].lstrip("0") in ("", "1") for family in families)
