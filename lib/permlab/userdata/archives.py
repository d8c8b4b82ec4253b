"""Zip archives: of point clouds or graphs, each in a file of its own, or of a data set in the TU format."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from permlab._core import PermlabError
from permlab.datasets.tu import TuData
from permlab.userdata import clouds, graphs, limits, records, xyz
from permlab.userdata.failures import about, damage
from permlab.userdata.grouping import Grouped
from permlab.userdata.json_files import json_records
from permlab.userdata.names import PARTS, listed, natural_order
from permlab.userdata.text_tables import as_text

_CLOUDS: dict[str, Callable[[bytes], list[Any]]] = {
    **dict.fromkeys((".xyz", ".extxyz"), lambda content: xyz.read_xyz(as_text(content))),
    ".ply": clouds.read_ply,
    ".off": clouds.read_off,
}
_GRAPHS: dict[str, Callable[[bytes], list[Any]]] = {
    ".graphml": graphs.graphml_graphs,
    ".gml": lambda content: [graphs.gml_graph(as_text(content))],
    ".mtx": lambda content: [graphs.matrix_graph(as_text(content))],
    ".json": lambda content: list(map(records.node_link_graph, json_records(as_text(content)).values())),
}


def read_archive(content: bytes, as_first_released: bool = False) -> Grouped:
    """The files are taken in the natural order of their names. If they lie in several folders, each is a class.

    With `as_first_released`, g10 comes before g2, and the columns of XYZ files are named by their places.
    """
    archive, readers = limits.open_zip(content), _CLOUDS | _GRAPHS
    if as_first_released:
        readers = {".xyz": lambda member: xyz.read_xyz(as_text(member), by_place=True)}
        readers |= {suffix: _GRAPHS[suffix] for suffix in (".graphml", ".gml", ".json")}
    names = sorted(archive.namelist(), key=str if as_first_released else natural_order)
    members = {name: PurePosixPath(name.replace("\\", "/")) for name in names}
    members = {name: path for name, path in members.items() if path.suffix and not path.name.startswith(".")}
    suffixes = {path.suffix.lower() for path in members.values()}
    if any(name.endswith("_graph_indicator.txt") for name in members):
        return graphs.from_tu(TuData.of(archive))
    suffix = next((each for each in readers if each in suffixes), None)
    if suffix is None:
        raise PermlabError(
            f"it holds {listed(members, 3) or 'nothing'}, and a zip must hold files of type {', '.join(readers)}, or a "
            "TU data set, which has NAME_A.txt and NAME_graph_indicator.txt; unpack it, and pass the file that holds "
            "the data"
        )

    examples: list[Any] = []
    paths = []
    for name, path in members.items():
        if path.suffix.lower() == suffix:
            with about(name), damage(suffix):
                found = readers[suffix](archive.read(name))
            examples += found
            paths += [path] * len(found)
    names = [str(path) for path in paths]
    if suffix in _CLOUDS:
        grouped = clouds.group_clouds(examples, names)
    else:
        grouped = (graphs.from_matrices if suffix == ".mtx" else graphs.from_attributed)(examples)
    classes, labels = [_class_of(path) for path in paths], grouped.labels.cells
    if len(set(classes)) > 1:
        column = "folder" if "class" in labels else "class"
        grouped = replace(grouped, labels=replace(grouped.labels, cells=labels.assign(**{column: classes})))
    files = list(dict.fromkeys(names))
    order = ", ".join(files if len(files) < 6 else [*files[:3], "...", *files[-2:]])
    notes = [f"The files are read in this order: {order}."] * (len(files) > 1)
    if others := [name for name, path in members.items() if path.suffix.lower() in readers.keys() - {suffix}]:
        notes.append(f"Only the files of type {suffix} are read, and not {listed(others, 2)}.")
    return replace(grouped, names=names, notes=(*grouped.notes, *notes))


def _class_of(path: PurePosixPath) -> str:
    """The innermost folder, other than one such as `train` or `test`."""
    folders = [folder for folder in path.parts[:-1] if re.sub(r"\W", "", folder).lower() not in PARTS]
    return folders[-1] if folders else ""
