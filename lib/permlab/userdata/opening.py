"""From a file to its cells, by the reader that its extension names."""

import io
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import arrays, graphs, limits, tables
from permlab.userdata.grouping import Grouped
from permlab.userdata.names import tidy
from permlab.userdata.tables import Table, as_text

EDGE_LISTS = (".edges", ".edgelist", ".el")


def _read_txt(content: bytes) -> Table:
    text = as_text(content)
    return graphs.read_edge_list(text) if graphs.is_edge_list(text) else tables.read_text(text)


READERS: dict[str, Callable[[bytes], Table | Grouped]] = {
    **dict.fromkeys((".csv", ".tsv"), lambda content: tables.read_text(as_text(content))),
    ".txt": _read_txt,
    ".xlsx": tables.read_xlsx,
    **dict.fromkeys((".parquet", ".pq"), tables.read_parquet),
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    **dict.fromkeys(EDGE_LISTS, lambda content: graphs.read_edge_list(as_text(content))),
    ".graphml": lambda content: graphs.read_graphml([content]),
    **dict.fromkeys((".g6", ".graph6"), lambda content: graphs.read_graph6(as_text(content))),
    ".zip": graphs.read_archive,
}


@dataclass(frozen=True, eq=False)
class Opened:
    """A file whose columns are known, but not yet what they mean."""

    name: str
    content: Table | Grouped
    sheet: str | None = None
    """The sheet of a workbook, if the user chose one."""

    @property
    def targets(self) -> list[str]:
        """The columns that a user may choose as the target."""
        return list(self.content.cells if isinstance(self.content, Table) else self.content.labels.cells)

    @property
    def features(self) -> list[str]:
        """The columns that a user may choose as features."""
        return list(self.content.cells if isinstance(self.content, Table) else self.content.elements.cells)


def open_data(file: Any, sheet: str | None = None, *, training_sheet: str | None = None) -> Opened:
    """Open a path, an upload or a DataFrame. `training_sheet` matters only for a workbook with several sheets."""
    if isinstance(file, pd.DataFrame):
        with about("the table"):
            return Opened("table", tables.from_frame(file))
    name, content = name_and_bytes(file)
    suffix = PurePath(name).suffix.lower()
    with about(name), damage(suffix):
        if suffix not in READERS:
            raise PermlabError(f"permlab reads no such files; save it as one of: {', '.join(READERS)}")
        if suffix == ".xlsx":
            return Opened(name, tables.read_xlsx(content, sheet, training_sheet), sheet)
        if sheet is not None:
            raise PermlabError("only a workbook has sheets; choose none")
        return Opened(name, READERS[suffix](content))


def open_targets(targets: Any) -> pd.Series:
    """One target for each example: from a sequence, an npy file, or a text file with one on each line."""
    if isinstance(targets, str | os.PathLike | io.IOBase):
        name, content = name_and_bytes(targets)
        with about(name), damage(PurePath(name).suffix):
            is_array = name.lower().endswith(".npy")
            targets = arrays.load_array(content) if is_array else list(filter(tidy, as_text(content).splitlines()))
    with damage("list of targets"):
        return pd.DataFrame(targets.tolist() if hasattr(targets, "tolist") else list(targets)).squeeze(axis=1)


def name_and_bytes(file: Any) -> tuple[str, bytes]:
    """Of a path, or of a binary file that has a name, as an upload does."""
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


@contextmanager
def about(name: str) -> Iterator[None]:
    """Say which file a message is about."""
    try:
        yield
    except PermlabError as error:
        raise PermlabError(f"in {name}: {error}") from error


@contextmanager
def damage(kind: str) -> Iterator[None]:
    """Each format's library fails on a broken file with errors of its own, and warns of what permlab does not read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except PermlabError:
        raise
    except Exception as error:
        cause = tidy(error)[:200] or type(error).__name__
        raise PermlabError(f"it is not a readable {kind} file ({cause}); export it again") from error
