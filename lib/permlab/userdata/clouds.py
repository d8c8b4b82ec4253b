"""Point clouds in `.xyz` files.

Scanners write a point on each line. Chemists write the number of atoms, a comment, and then an element's symbol and
its point on each line, and may repeat that for further molecules.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.grouping import Grouped, Rows, counted
from permlab.userdata.lines import Line, data_lines, is_number, split_line, split_lines
from permlab.userdata.names import listed

_HEAD = 20
_PROPERTY = re.compile(r'(\w+)=("[^"]*"|\S+)')
_LAYOUT_KEYS = ("lattice", "properties", "pbc")


@dataclass(frozen=True)
class Cloud:
    points: list[Line]
    about: dict[str, str] = field(default_factory=dict)
    """What may be its target."""
    has_title: bool = False


def read_xyz(text: str) -> list[Cloud]:
    limits.check_table(text.count("\n"), 3)
    lines = data_lines(text)
    separator = _separator([line for _, line in lines[:_HEAD]])
    rows = split_lines(lines, separator)
    first = next(place for place, row in enumerate(rows) if _is_point(row.cells))
    counts = [row for row in rows[:first] if _is_count(row)]
    clouds = (
        _molecules(rows[rows.index(counts[0]) :], text.splitlines()) if counts else [Cloud(rows[first:], {}, first > 0)]
    )
    width = len(clouds[0].points[0].cells)
    for number, cells in (point for cloud in clouds for point in cloud.points):
        if len(cells) != width or not _is_point(cells):
            raise PermlabError(
                f"line {number} holds {listed(cells)}, which is no point like those before it; correct or delete it"
            )
    return clouds


def group_clouds(clouds: list[Cloud], names: list[str] | None = None) -> Grouped:
    names, first = names or counted(len(clouds)), clouds[0].points[0].cells
    for name, cloud in zip(names, clouds, strict=True):
        if (width := len(cloud.points[0].cells)) != len(first):
            raise PermlabError(f"{name} has {width} columns, and {names[0]} has {len(first)}; give all the same ones")
    points = [point for cloud in clouds for point in cloud.points]
    limits.check_table(len(points), len(first))
    header = ["x", "y", "z"] if is_number(first[0]) else ["element", "x", "y", "z"]
    header += [f"column {place}" for place in range(len(header) + 1, len(first) + 1)]
    index = pd.Index([point.number for point in points], name="line")
    owners = np.repeat(np.arange(len(clouds)), [len(cloud.points) for cloud in clouds])
    elements = Rows(pd.DataFrame([point.cells for point in points], index, header), owners)
    labels = Rows.one_each(pd.DataFrame([cloud.about for cloud in clouds], range(len(clouds))), "cloud")
    notes = ["Lines above the first point are left out, as a title."] if any(c.has_title for c in clouds) else []
    return Grouped(names, elements, labels, notes=tuple(notes))


def _separator(head: list[str]) -> str:
    points = {separator: sum(_is_point(split_line(line, separator)) for line in head) for separator in ";,| "}
    if not any(points.values()):
        raise PermlabError("it holds no points; write the three coordinates of one on each line")
    return max(points, key=points.__getitem__)


def _is_point(cells: list[str]) -> bool:
    coordinates = cells[1:4] if cells and re.fullmatch(r"[A-Za-z]{1,3}\d*", cells[0]) else cells[:3]
    return len(coordinates) == 3 and all(map(is_number, coordinates))


def _is_count(row: Line) -> bool:
    return len(row.cells) == 1 and row.cells[0].isdecimal()


def _molecules(rows: list[Line], texts: list[str]) -> list[Cloud]:
    """Each begins with its count. Its comment may be missing, or may hold properties such as `energy=-76.4`."""
    clouds, starts = [], [0]
    for place, row in enumerate(rows[1:], 1):
        is_comment = place == starts[-1] + 1
        if _is_count(row) and not is_comment:
            starts.append(place)
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        count, points, about = int(rows[start].cells[0]), rows[start + 1 : end], {}
        if points and (len(points) == count + 1 or not _is_point(points[0].cells)):
            comment, points = texts[points[0].number - 1].strip(), points[1:]
            found = [("comment", comment)] if is_number(comment) else _PROPERTY.findall(comment)
            about = {name: value.strip('"') for name, value in found if name.lower() not in _LAYOUT_KEYS}
        if len(points) != count or not count:
            raise PermlabError(
                f"line {rows[start].number} announces {count:,} points, but {len(points):,} lines follow; correct it"
            )
        clouds.append(Cloud(points, about))
    return clouds
