"""From a file to its cells, by the reader that its extension names."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import archives, arrays, baskets, clouds, edge_lists, graphs, json_files, limits, lists, tables
from permlab.userdata.failures import about, damage
from permlab.userdata.grouping import Grouped
from permlab.userdata.names import tidy
from permlab.userdata.tables import Table, as_text

Content = Table | Grouped
TEXT_TABLES = (".csv", ".tsv", ".txt", ".data", ".dat", ".smi")


def _read_table(text: str) -> Content:
    return baskets.read_baskets(text) if baskets.holds_baskets(text) else tables.read_text(text)


def _read_txt(text: str) -> Content:
    return edge_lists.read_edge_list(text) if edge_lists.is_edge_list(text) else _read_table(text)


def _from_text(reader: Callable[[str], Content]) -> Callable[[bytes], Content]:
    return lambda content: reader(as_text(content))


READERS: dict[str, Callable[[bytes], Content]] = {
    **dict.fromkeys(TEXT_TABLES, _from_text(_read_table)),
    ".txt": _from_text(_read_txt),
    ".xlsx": lambda content: tables.read_xlsx(content, None),
    **dict.fromkeys((".parquet", ".pq"), tables.read_parquet),
    ".json": _from_text(json_files.read_json),
    **dict.fromkeys((".jsonl", ".ndjson"), _from_text(lambda text: json_files.read_json(text, as_lines=True))),
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".xyz": _from_text(lambda text: clouds.group_clouds(clouds.read_xyz(text))),
    **dict.fromkeys((".edges", ".edgelist", ".el"), _from_text(edge_lists.read_edge_list)),
    ".graphml": lambda content: graphs.from_attributed(graphs.graphml_graphs(content)),
    ".gml": _from_text(lambda text: graphs.from_attributed([graphs.gml_graph(text)])),
    **dict.fromkeys((".g6", ".graph6"), _from_text(graphs.read_graph6)),
    ".zip": archives.read_archive,
}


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


def open_data(file: Any, sheet: str | None = None, kind: str | None = None, *, any_format: bool = False) -> Opened:
    """Read a file's cells.

    Args:
        kind: With `baskets`, each line of a text is a set of items. `lines` is like that, but
            leaves numbers as numbers.
        any_format: Whether `sheet` is only a preference, which a file without a choice of sheets ignores.
    """
    if isinstance(file, pd.DataFrame):
        with about("the table"):
            return Opened("table", lists.with_lists(tables.from_frame(file)))
    name, content = name_and_bytes(file)
    with about(name):
        suffix, content = _unpacked(name, content)
        if suffix not in READERS:
            raise PermlabError(
                f"permlab reads no files of type {suffix or 'none'}; save it as one of: {', '.join(READERS)}"
            )
        if sheet is not None and suffix != ".xlsx" and not any_format:
            raise PermlabError("only a workbook has sheets; choose none")
        with damage(suffix):
            if suffix == ".xlsx":
                found: Content = tables.read_xlsx(content, sheet, any_format)
            elif suffix in TEXT_TABLES and kind in ("baskets", "lines"):
                found = baskets.read_baskets(as_text(content), as_items=kind == "baskets")
            else:
                found = READERS[suffix](content)
            return Opened(name, lists.with_lists(found) if isinstance(found, Table) else found)


def open_as_written(file: Any, sheet: str | None = None) -> tuple[str, dict[int, Any]]:
    """The name of a file, and its records under their row or line numbers, with no guess at what they mean.

    A record of JSON or Parquet is the value that the file holds, usually a dict. A row of a text table or a workbook is
    a list of texts, exactly as they are written. Its header, if it has one, is the first of those rows.
    """
    name, content = name_and_bytes(file)
    with about(name):
        suffix, content = _unpacked(name, content)
        with damage(suffix):
            if suffix in (".json", ".jsonl", ".ndjson"):
                return name, json_files.json_records(as_text(content), as_lines=suffix != ".json")
            if suffix in (".parquet", ".pq"):
                return name, dict(enumerate(tables.parquet_table(content).to_pylist(), 1))
            if suffix == ".xlsx":
                rows = tables.sheet_rows(content, sheet)[0].items()
                return name, {number: ["" if cell is None else str(cell) for cell in row] for number, row in rows}
            if suffix in TEXT_TABLES:
                return name, tables.written_rows(as_text(content))
        raise PermlabError(
            f"a file of type {suffix or 'none'} holds no table; save it as .csv, .tsv, .xlsx, .parquet, .json or .jsonl"
        )


def names_a_format(name: str) -> bool:
    return PurePath(name).suffix.lower() in (*READERS, ".gz")


def _unpacked(name: str, content: bytes) -> tuple[str, bytes]:
    """The extension that names the format, and the content, with any gzip around it taken off."""
    path = PurePath(name.lower())
    if path.suffix != ".gz":
        return path.suffix, content
    with damage(".gz"):
        return PurePath(path.stem).suffix, limits.unpack_gzip(content)


def open_targets(targets: Any) -> pd.Series:
    """One target for each example: from a sequence, an npy file, or a text file with one on each line."""
    if isinstance(targets, str | os.PathLike | io.IOBase):
        name, content = name_and_bytes(targets)
        with about(name), damage(PurePath(name).suffix):
            suffix, content = _unpacked(name, content)
            is_array = suffix == ".npy"
            targets = arrays.load_array(content) if is_array else list(filter(tidy, as_text(content).splitlines()))
    with damage("list of targets"):
        return pd.DataFrame(targets.tolist() if hasattr(targets, "tolist") else list(targets)).squeeze(axis=1)


def name_and_bytes(file: Any) -> tuple[str, bytes]:
    """The name and the content of a file, given as a path or as an open binary file with a name."""
    is_path = isinstance(file, str | os.PathLike)
    if not is_path and not (isinstance(file, io.BufferedIOBase) and isinstance(getattr(file, "name", None), str)):
        raise PermlabError(f"cannot read data from a {type(file).__name__}; pass a path or a pandas DataFrame")
    name = tidy(Path(file if is_path else file.name).name)
    with about(name):
        try:
            if is_path:
                limits.check_bytes(Path(file).expanduser().stat().st_size)
            content = Path(file).expanduser().read_bytes() if is_path else file.read()
        except OSError as error:
            remedy = "zip the folder" if isinstance(error, IsADirectoryError) else "check the path"
            raise PermlabError(f"cannot read {file} ({error.strerror}); {remedy}") from error
        limits.check_bytes(len(content))
    return name, content
