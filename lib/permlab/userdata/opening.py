"""From a file to its cells, by the reader that its extension names."""

import io
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import (
    archives,
    arrays,
    bags,
    baskets,
    clouds,
    edge_lists,
    first_release,
    graphs,
    lists,
    molecule_files,
    parquet_files,
    records,
    tables,
    text_tables,
    workbooks,
    xyz,
)
from permlab.userdata.failures import about, damage
from permlab.userdata.files import TEXT_TABLES, name_and_bytes, unpacked
from permlab.userdata.grouping import Grouped
from permlab.userdata.molecules import smiles_column
from permlab.userdata.names import tidy
from permlab.userdata.outline import Outline
from permlab.userdata.tables import Table
from permlab.userdata.text_tables import as_text

Content = Table | Grouped


def _read_table(text: str) -> Content:
    if baskets.holds_baskets(text):
        return baskets.read_baskets(text)
    table = text_tables.read_text(text)
    return molecule_files.read_smi(text) if molecule_files.has_a_molecule_as_header(table) else table


def _read_edges(text: str) -> Content:
    """Collections of networks ship Matrix Market files under the extensions of edge lists too."""
    return graphs.from_matrices([graphs.matrix_graph(text)]) if _is_matrix(text) else edge_lists.read_edge_list(text)


def _read_txt(text: str) -> Content:
    if not (_is_matrix(text) or edge_lists.is_edge_list(text)):
        return _read_table(text)
    edges = _read_edges(text)  # A SMILES string and a name look like the two ends of an edge.
    return molecule_files.read_smi(text) if isinstance(edges, Table) and smiles_column(edges.cells) else edges


def _is_matrix(text: str) -> bool:
    return bool(re.search(r"(?im)^\s*%+MatrixMarket", text[:1000]))


def _from_text(reader: Callable[[str], Content]) -> Callable[[bytes], Content]:
    return lambda content: reader(as_text(content))


READERS: dict[str, Callable[[bytes], Content]] = {
    **dict.fromkeys(TEXT_TABLES, _from_text(_read_table)),
    ".txt": _from_text(_read_txt),
    ".xlsx": lambda content: workbooks.read_xlsx(content, None),
    **dict.fromkeys((".parquet", ".pq"), parquet_files.read_parquet),
    ".json": _from_text(records.read_json),
    **dict.fromkeys((".jsonl", ".ndjson"), _from_text(lambda text: records.read_json(text, as_lines=True))),
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": bags.read_mat,
    ".arff": _from_text(bags.read_arff),
    **dict.fromkeys((".xyz", ".extxyz"), _from_text(lambda text: clouds.group_clouds(xyz.read_xyz(text)))),
    ".ply": lambda content: clouds.group_clouds(clouds.read_ply(content)),
    ".off": lambda content: clouds.group_clouds(clouds.read_off(content)),
    ".sdf": _from_text(molecule_files.read_sdf),
    ".smi": _from_text(molecule_files.read_smi),
    ".mtx": _from_text(lambda text: graphs.from_matrices([graphs.matrix_graph(text)])),
    **dict.fromkeys((".edges", ".edgelist", ".el"), _from_text(_read_edges)),
    ".graphml": lambda content: graphs.from_attributed(graphs.graphml_graphs(content)),
    ".gml": _from_text(lambda text: graphs.from_attributed([graphs.gml_graph(text)])),
    **dict.fromkeys((".g6", ".graph6"), _from_text(graphs.read_graph6)),
    ".zip": archives.read_archive,
}
READER_VERSION = 1
"""What a run records of the readers. A run with version 0 needs those of `first_release`."""


@dataclass(frozen=True, eq=False)
class Opened:
    """A file whose columns are known, but not yet what they mean."""

    name: str
    content: Content

    @property
    def targets(self) -> list[str]:
        """The columns that a user may choose as the target."""
        if isinstance(self.content, Table):
            return list(self.content.cells.drop(columns=lists.list_columns(self.content.cells)))
        return list(self.content.labels.cells)

    @property
    def features(self) -> list[str]:
        """The columns that a user may choose as features."""
        if not isinstance(self.content, Table):
            return list(self.content.elements.cells)
        return lists.list_columns(self.content.cells) or list(self.content.cells)


def open_data(file: Any, sheet: str | None = None, kind: str | None = None, *, like: Outline | None = None) -> Opened:
    """Read a file's cells.

    Args:
        kind: With `baskets`, each line of a text is a set of items. `lines` is like that, but
            leaves numbers as numbers.
        like: For new examples of a trained model, the file that it was trained on. `sheet` is then only a preference,
            which a file without a choice of sheets ignores.
    """
    as_first_released = like is not None and not like.reader_version
    if isinstance(file, pd.DataFrame):
        with about("the table"):
            return Opened("table", lists.with_lists(tables.from_frame(file), as_first_released))
    name, content = name_and_bytes(file)
    with about(name):
        suffix, content = unpacked(name, content)
        if suffix not in READERS:
            raise PermlabError(
                f"permlab reads no files of type {suffix or 'none'}; save it as one of: {', '.join(READERS)}"
            )
        if sheet is not None and suffix != ".xlsx" and not like:
            raise PermlabError("only a workbook has sheets; choose none")
        if like and as_first_released and (found := _read_as_first_released(name, suffix, content, kind, like)):
            return Opened(name, found)
        return Opened(name, _read(suffix, content, sheet, kind, like is not None))


def _read(suffix: str, content: bytes, sheet: str | None, kind: str | None, of_training: bool) -> Content:
    with damage(suffix):
        if suffix == ".xlsx":
            found: Content = workbooks.read_xlsx(content, sheet, of_training)
        elif suffix in TEXT_TABLES and kind in ("baskets", "lines"):
            found = baskets.read_baskets(as_text(content), as_items=kind == "baskets")
        else:
            found = READERS[suffix](content)
        return lists.with_lists(found) if isinstance(found, Table) else found


def _read_as_first_released(name: str, suffix: str, content: bytes, kind: str | None, like: Outline) -> Content | None:
    """None leaves the file to the present reader, since the first release read it alike, refused it, or lost rows."""
    found = present = loss = None
    with suppress(PermlabError), damage(suffix):
        found = first_release.read(suffix, content, like.sheet, kind)
        present = _read(suffix, content, like.sheet, kind, of_training=True) if suffix == ".xlsx" else None
    if isinstance(found, Table) and isinstance(present, Table) and found.sheets[:1] != present.sheets[:1]:
        loss = f"it reads the hidden sheet {found.sheets[0]!r}; delete that sheet if you meant another one"
    if found and like.kind == "molecules" and suffix in (*TEXT_TABLES, ".smi"):
        if not (isinstance(found, Table) and (column := smiles_column(found.cells))):
            return None
        if lost := first_release.lost_molecules(found, column, content.decode("utf-8-sig")):
            if not first_release.were_trained_on(list(found.cells[column]), name, like):
                return None
            loss = (
                f"it reads only {len(found.cells):,} of the {len(found.cells) + lost:,} molecules, from line "
                f"{found.cells.index[0]} on, as in its training; for all of them, pass the result of read_data"
            )
    if loss:
        warnings.warn(f"this run reads this file as permlab 0.1.0 did, so {loss}", stacklevel=2)
    return found


def names_a_format(name: str) -> bool:
    return PurePath(name).suffix.lower() in (*READERS, ".gz")


def open_targets(targets: Any) -> pd.Series:
    """One target for each example: from a sequence, an npy file, or a text file with one on each line."""
    if isinstance(targets, str | os.PathLike | io.IOBase):
        name, content = name_and_bytes(targets)
        with about(name), damage(PurePath(name).suffix):
            suffix, content = unpacked(name, content)
            is_array = suffix == ".npy"
            targets = arrays.load_array(content) if is_array else list(filter(tidy, as_text(content).splitlines()))
    with damage("list of targets"):
        return pd.DataFrame(targets.tolist() if hasattr(targets, "tolist") else list(targets)).squeeze(axis=1)
