"""Point clouds and molecules in `.xyz` files.

Scanners write a point on each line. Chemists write frames: the number of atoms, a comment, and a line for each atom. In
extended XYZ, the comment holds the frame's properties and the names of its columns, and ASE reads those.

The frames are found here, because `ase.io.read` stops without a word at an empty line between two frames. It also
refuses scanners' files, atomic numbers, and the files of QM9.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.clouds import POSITION, Cloud
from permlab.userdata.failures import optional_library
from permlab.userdata.grouping import counted
from permlab.userdata.lines import data_lines, is_number, split_line, title_note
from permlab.userdata.names import listed

Lines = Sequence[tuple[int, str]]
_HEAD = 20
_SYMBOL = re.compile(r"[A-Za-z]{1,3}\d*")
_ATOM = ("element", *POSITION)
_QM9 = ("A", "B", "C", "mu", "alpha", "homo", "lumo", "gap", "r2", "zpve", "U0", "U", "H", "G", "Cv")
"""The properties in the comment of a QM9 file, after `gdb` and the molecule's number."""
_QM9_COMMENT = re.compile(rf"gdb\s+\d+(\s+\S+){{{len(_QM9)}}}")
_QM9_FOOTER = 3
"""The lines of frequencies, SMILES and InChI after the atoms."""
_ATOM_NUMBER = re.compile(r"(?<=[A-Za-z])\d+$")
"""A label such as `H2` numbers the atoms, and would reveal their order to any model."""
_LAMMPS_COMMENT = re.compile(r"Atoms\. Timestep")
"""LAMMPS numbers its types of atoms from 1. Those are no atomic numbers."""
_FORTRAN = re.compile(r"(\.\d*)[Dd](?=[-+]?\d+\b)")
_LABELLED = re.compile(r"(?i)(?<!\S)([a-z][\w-]*(?=:)|e|energy)(?::\s*|\s+)(\S+)")
"""A property outside extended XYZ, as xtb writes `energy: -5.1` and ORCA writes `E -76.4`."""
_WITH_COMMA = re.compile(r'(?<!\S)([^\s=]+)\s*=\s*"?([-+]?\d+,\d+(?:[eE][-+]?\d+)?)"?(?!\S)')


def read_xyz(text: str, by_place: bool = False) -> list[Cloud]:
    """With `by_place`, every column is a feature that is named by its place, as in the first release."""
    limits.check_table(text.count("\n"), 3)
    if not by_place and re.search(r"[Dd][-+]?\d", text):  # This search is much faster than the replacement.
        text = _FORTRAN.sub(r"\1e", text)
    lines = data_lines(text.replace("*^", "e"))  # QM9 writes exponents as Mathematica does.
    separator = _separator([line for _, line in lines[:_HEAD]])
    for first, (number, line) in enumerate(lines[:_HEAD]):
        if _count(line) is not None:
            return _frames(lines[first:], separator, by_place)
        if _is_point(cells := split_line(line, separator)):
            above = filter(str.strip, reversed(text.splitlines()[: number - 1] if number > 1 and not by_place else []))
            if header := _header(next(above, "")):
                features = tuple(dict.fromkeys([*POSITION, *header]))
                return [Cloud(_columns(lines[first:], separator, header), features)]
            names = _names_by_place(cells)
            return [Cloud(_columns(lines[first:], separator, names), names, notes=[title_note(number)] * (first > 0))]
    raise PermlabError("it holds no points; write the three coordinates of one on each line")


def _separator(head: list[str]) -> str:
    present = [separator for separator in ";,|" if separator in "".join(head)]
    if not present:
        return " "
    points = {separator: sum(_is_point(split_line(line, separator)) for line in head) for separator in [*present, " "]}
    return max(points, key=points.__getitem__) if any(points.values()) else " "


def _header(line: str) -> tuple[str, ...]:
    """The names in a line such as `id x y z` or `//X,Y,Z,R,G,B`. A line without x, y and z is only a title."""
    cells = split_line(line.lstrip("#/% "), next((each for each in ";,|\t" if each in line), " "))
    names = tuple(cell.lower() if cell.lower() in POSITION else cell for cell in cells)
    return names if set(POSITION) <= set(names) and len(set(names)) == len(names) else ()


def _count(line: str) -> int | None:
    return int(digits) if (digits := line.strip('";,| \t')).isdecimal() else None


def _is_point(cells: list[str]) -> bool:
    coordinates = cells[1:4] if cells and _SYMBOL.fullmatch(cells[0]) else cells[:3]
    return len(coordinates) == 3 and all(map(is_number, coordinates))


def _frames(lines: Lines, separator: str, by_place: bool) -> list[Cloud]:
    def is_point(place: int) -> bool:
        return place < len(lines) and _is_point(split_line(lines[place][1], separator))

    clouds, start = [], 0
    while start < len(lines):
        number, count = lines[start][0], _count(lines[start][1]) or 0
        limits.at_most(count, limits.MAX_ELEMENTS, f"points in the frame on line {number}", "sample its points")
        # The comment may be missing or empty. If it looks like a point, there is one point too many.
        next_number, comment = lines[min(start + 1, len(lines) - 1)]
        has_comment = not is_point(start + 1) or (next_number == number + 1 and is_point(start + 1 + count))
        first, comment = start + 1 + has_comment, comment * has_comment
        points = lines[first : first + count]
        start = first + count + _QM9_FOOTER * bool(_QM9_COMMENT.fullmatch(comment))
        if not count or len(points) < count or (start < len(lines) and _count(lines[start][1]) is None):
            follow = next((n for n, (_, line) in enumerate(lines[first:]) if _count(line)), len(lines[first:]))
            raise PermlabError(f"line {number} announces {count:,} points, but {follow:,} lines follow; correct it")
        if by_place:
            clouds.append(_frame_by_place(comment, points, separator))
        else:
            clouds.append(_frame(comment, points, separator, has_comment_line=points[0][0] > number + 1))
    return clouds


def _frame(comment: str, points: Lines, separator: str, has_comment_line: bool) -> Cloud:
    """Of atoms, only the element and the position are features. Forces or charges would give the energy away."""
    about, cells = _properties(comment), split_line(points[0][1], separator)
    about |= dict(_WITH_COMMA.findall(comment) if "," in comment else ())  # ASE reads -76,15 as two numbers.
    about = about or {name: value for name, value in _LABELLED.findall(comment) if is_number(value)}
    if layout := about.pop(next((name for name in about if name.lower() == "properties"), ""), None):
        names = _declared_names(layout)
    elif is_number(cells[0]) and len(header := _header(comment)) == len(cells):
        names = header
    else:
        may_be_atomic = has_comment_line and len(cells) > 3 and cells[0].isdecimal()
        is_atomic = may_be_atomic and all(_is_atomic_number(split_line(line, separator)[0]) for _, line in points)
        names = _names_by_place(cells, is_atomic)
    columns = _columns(points, separator, names)
    if "element" in columns and columns["element"].dtype == float and _LAMMPS_COMMENT.match(comment):
        columns["element"] = np.array([f"type {number:g}" for number in columns["element"]], object)
    elif "element" in columns and columns["element"].dtype == float:
        with optional_library("atomic numbers", "ase"):
            from ase.data import chemical_symbols
        columns["element"] = np.array(chemical_symbols, object)[columns["element"].astype(int)]
    elif "element" in columns:
        symbols = {label: _ATOM_NUMBER.sub("", label).capitalize() for label in set(columns["element"])}
        columns["element"] = np.array([symbols[label] for label in columns["element"]], object)
    unread = [name for name, value in about.items() if isinstance(value, np.ndarray | list | dict)]
    notes = [f"Properties with several values are not read: {listed(unread)}."] if unread else []
    if not (about or layout) and re.search(r"\d", comment):
        notes.append("The numbers in the comments are not read. If one is the target, write it as in energy=-76.4.")
    features = _ATOM if "element" in names else POSITION if layout else names
    return Cloud(columns, features, {name: about[name] for name in about if name not in unread}, notes)


def _frame_by_place(comment: str, points: Lines, separator: str) -> Cloud:
    names, about = _names_by_place(split_line(points[0][1], separator)), {}
    with suppress(PermlabError):  # A stored run needs no targets to predict, so it must not need ASE.
        about = {
            name: each
            for name, each in _properties(comment).items()
            if name.lower() != "properties" and np.isscalar(each)
        }
    return Cloud(_columns(points, separator, names), names, about)


def _is_atomic_number(cell: str) -> bool:
    return cell.isdecimal() and 1 <= int(cell) <= 118


def _properties(comment: str) -> dict[str, Any]:
    if _QM9_COMMENT.fullmatch(comment):
        return dict(zip(_QM9, comment.split()[2:], strict=True))
    if "=" not in comment:
        return {"comment": comment} if is_number(comment) else {}
    with optional_library("the properties of extended XYZ", "ase"):
        from ase.io.extxyz import key_val_str_to_dict

    # ASE gives True for any word that has no value. Whether the cell is periodic matters only with its lattice.
    found = key_val_str_to_dict(comment).items()
    return {name: value for name, value in found if name != "pbc" and (value is not True or f"{name}=" in comment)}


def _declared_names(layout: str) -> tuple[str, ...]:
    """The names of the columns, from a text such as `species:S:1:pos:R:3:forces:R:3`."""
    from ase.io.extxyz import parse_properties

    layout = re.sub(r"(?i):[risl]:(?=\d)", lambda kind: kind[0].upper(), layout)
    limits.check_table(1, sum(map(int, layout.split(":")[2::3])))
    usual = {"species": "species", "z": "Z", "pos": "pos", "positions": "positions"}
    found = parse_properties(layout)[0]
    respelt = {name: usual[name.lower()] for name in found if usual.get(name.lower(), name) not in found}
    widths = {respelt.get(name, name): width for name, (_, width) in found.items()}
    if widths.get("pos", widths.get("positions")) != 3:
        raise PermlabError(f"its Properties={layout[:60]} name no positions; call them pos:R:3")
    known = {"species" if "species" in widths else "Z": ["element"], "pos": POSITION, "positions": POSITION}
    return tuple(
        column
        for name, width in widths.items()
        for column in known.get(name, [name] if width == 1 else [name + place for place in counted(width)])
    )


def _names_by_place(cells: list[str], has_atomic_numbers: bool = False) -> tuple[str, ...]:
    names = _ATOM if has_atomic_numbers or not is_number(cells[0]) else POSITION
    return (*names, *(f"column {place}" for place in range(len(names) + 1, len(cells) + 1)))


def _columns(points: Lines, separator: str, names: Sequence[str]) -> dict[str, np.ndarray]:
    """A column stays text unless it holds plain numbers. Decimal commas are read later, as in any table."""
    rows = [split_line(line, separator) for _, line in points]

    def refuse(place: int) -> PermlabError:
        return PermlabError(
            f"line {points[place][0]} holds {listed(rows[place])}, which is no point with {listed(names)}; "
            "correct or delete it"
        )

    if set(widths := list(map(len, rows))) != {len(names)}:
        raise refuse(next(place for place, width in enumerate(widths) if width != len(names)))
    columns = {}
    for name, cells in zip(names, zip(*rows, strict=True), strict=True):
        try:
            columns[name] = np.array(cells, float)
        except ValueError:
            if name in POSITION and not all(are_numbers := list(map(is_number, cells))):
                raise refuse(are_numbers.index(False)) from None
            columns[name] = np.array(cells, object)
    return columns
