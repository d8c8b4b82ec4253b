"""Edge lists: lines of two nodes and perhaps a weight, as networkx and SNAP write them."""

import re

import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.lines import SEPARATORS, Line, data_lines, is_number, split_lines, title_note
from permlab.userdata.names import SETS, SMILES, called, edge_columns, listed
from permlab.userdata.tables import Table
from permlab.userdata.text_tables import read_text

_HEAD = 20
"""A title and a header lie within this many lines."""
_TWO_ENDS = re.compile(r"(.{2,})[1a] \1[2b]|head tail|start end|origin destination|parent child|sender receiver")


def is_edge_list(text: str) -> bool:
    """Whether a text file begins with pairs of nodes, and not with a table of two columns."""
    lines = _lines(text[:10_000])
    lines = lines[:-1] if len(text) > 10_000 else lines
    if not lines or any(called(line.cells, [*SETS, *SMILES]) for line in lines[:3]):
        return False
    return all(len(line.cells) == 2 for line in lines[_first_edge(lines) :])


def read_edge_list(text: str) -> Table:
    """With a header that names its columns, it is read as any other table is."""
    limits.check_table(text.count("\n"), 2)
    lines = _lines(text)
    if any(edge_columns(line.cells) for line in lines[:_HEAD]) or not lines:
        return read_text(text)
    first = _first_edge(lines)
    lines, notes = lines[first:], [title_note(lines[first].number)] if first else []
    widths = {len(line.cells) for line in lines}
    for number, cells in lines:
        if len(cells) not in (2, 3) or (len(widths) > 1 and len(cells) == 3 and not is_number(cells[2])):
            raise PermlabError(
                f"line {number} is no edge, since it holds {listed(cells)}; write two nodes on each line, with a tab "
                "between them if their names have spaces, or begin with a header such as 'graph source target label'"
            )
    if 3 in widths:
        notes.append("The third column, of weights, is not read.")
    rows = pd.Index([line.number for line in lines], name="line")
    ends = {"source": [cells[0] for _, cells in lines], "target": [cells[1] for _, cells in lines]}
    return Table(pd.DataFrame(ends, rows), tuple(notes))


def _lines(text: str) -> list[Line]:
    """Split each line into cells. Spaces separate them only if nothing else does, since a name may contain one."""
    lines = data_lines(re.sub(r"\{.*", "", text))
    head = [line.strip(SEPARATORS) for _, line in lines[: 10 * _HEAD]]

    def most(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in head) >= len(head)

    if most(r"^-?\d+ +-?\d+\s") or most(r"^[^,\s]+ [^,\s]+ \d+,\d+$"):  # What follows two nodes is a weight.
        return list(split_lines(lines, " "))
    return list(split_lines(lines, next((each for each in SEPARATORS if most(re.escape(each))), " ")))


def _first_edge(lines: list[Line]) -> int:
    """The place of the first line after any title and header."""
    numbered = [len(line.cells) > 1 and all(map(is_number, line.cells[:2])) for line in lines]
    if True in numbered[:_HEAD] and all(numbered[(first := numbered.index(True)) :]):
        above = {cell for line in lines[:first] for cell in line.cells}
        if not any(above.intersection(line.cells[:2]) for line in lines[first:]) or 2 * first < len(lines):
            return first
    first = next((place for place, line in enumerate(lines[:_HEAD]) if len(line.cells) > 1), 0)
    ends, nodes = lines[first].cells[:2], {cell for line in lines[first + 1 :] for cell in line.cells[:2]}
    if nodes and _TWO_ENDS.fullmatch(" ".join(ends).lower()):
        stem = ends[0][:-1]  # The nodes gene1 and gene2 are no header in a list that goes on with gene3.
        return first + (nodes.isdisjoint(ends) and not any(node.startswith(stem) for node in nodes))
    return first
