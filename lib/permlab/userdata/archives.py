"""Zip archives: of point clouds or graphs, each in a file of its own, or of a data set in the TU format."""

import json
import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import networkx as nx

from permlab._core import PermlabError
from permlab.userdata import clouds, graphs, limits
from permlab.userdata.failures import about, damage
from permlab.userdata.grouping import Grouped
from permlab.userdata.json_files import node_link_graph
from permlab.userdata.names import PARTS, listed
from permlab.userdata.tables import as_text

_GRAPH_READERS = {
    ".graphml": graphs.graphml_graphs,
    ".gml": lambda content: [graphs.gml_graph(as_text(content))],
    ".json": lambda content: [node_link_graph(json.loads(as_text(content)))],
}


def read_archive(content: bytes) -> Grouped:
    """The files are taken in the order of their names. If they lie in several folders, each folder is a class."""
    archive = limits.open_zip(content)
    members = {name: PurePosixPath(name.replace("\\", "/")) for name in sorted(archive.namelist())}
    members = {name: path for name, path in members.items() if path.suffix and not path.name.startswith(".")}
    suffixes = {path.suffix.lower() for path in members.values()}
    if any(name.endswith("_graph_indicator.txt") for name in members):
        return graphs.read_tu(archive)
    suffix = next((each for each in (".xyz", *_GRAPH_READERS) if each in suffixes), None)
    if suffix is None:
        raise PermlabError(
            f"it holds {listed(members, 3) or 'nothing'}, and a zip must hold files of type .xyz, "
            f"{', '.join(_GRAPH_READERS)}, or a TU data set, which has NAME_A.txt and NAME_graph_indicator.txt; "
            "unpack it, and pass the file that holds the data"
        )

    examples: list[Any] = []
    paths = []
    for name, path in members.items():
        if path.suffix.lower() == suffix:
            with about(name), damage(suffix):
                member = archive.read(name)
                found = clouds.read_xyz(as_text(member)) if suffix == ".xyz" else _GRAPH_READERS[suffix](member)
            examples += found
            paths += [path] * len(found)
    names = [str(path) for path in paths]
    are_graphs = bool(examples) and isinstance(examples[0], nx.Graph)
    grouped = graphs.from_attributed(examples) if are_graphs or not examples else clouds.group_clouds(examples, names)
    classes, labels = [_class_of(path) for path in paths], grouped.labels.cells
    if len(set(classes)) > 1:
        column = "folder" if "class" in labels else "class"
        grouped = replace(grouped, labels=replace(grouped.labels, cells=labels.assign(**{column: classes})))
    return replace(grouped, names=names)


def _class_of(path: PurePosixPath) -> str:
    """The innermost folder, other than one such as `train` or `test`."""
    folders = [folder for folder in path.parts[:-1] if re.sub(r"\W", "", folder).lower() not in PARTS]
    return folders[-1] if folders else ""
