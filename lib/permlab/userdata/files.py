"""A user's file as bytes, or as the records that are written in it. Nothing here imports torch."""

import io
import os
from pathlib import Path, PurePath
from typing import Any

from permlab._core import PermlabError
from permlab.userdata import json_files, limits, parquet_files, text_tables, workbooks
from permlab.userdata.failures import about, damage
from permlab.userdata.names import tidy
from permlab.userdata.text_tables import as_text

TEXT_TABLES = (".csv", ".tsv", ".txt", ".data", ".dat")


def open_as_written(file: Any, sheet: str | None = None) -> tuple[str, dict[int, Any]]:
    """The name of a file, and its records under their row or line numbers, with no guess at what they mean.

    A record of JSON or Parquet is the value that the file holds, usually a dict. A row of a text table or a workbook is
    a list of texts, exactly as they are written. Its header, if it has one, is the first of those rows.
    """
    name, content = name_and_bytes(file)
    with about(name):
        suffix, content = unpacked(name, content)
        with damage(suffix):
            if suffix in (".json", ".jsonl", ".ndjson"):
                return name, json_files.json_records(as_text(content), as_lines=suffix != ".json")
            if suffix in (".parquet", ".pq"):
                return name, dict(enumerate(parquet_files.parquet_records(content), 1))
            if suffix == ".xlsx":
                rows = workbooks.sheet_rows(content, sheet, as_shown=True)[0].items()
                return name, {number: [cell or "" for cell in row] for number, row in rows}
            if suffix in TEXT_TABLES:
                return name, text_tables.written_rows(as_text(content))
        raise PermlabError(
            f"a file of type {suffix or 'none'} holds no table; save it as .csv, .tsv, .xlsx, .parquet, .json or .jsonl"
        )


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


def unpacked(name: str, content: bytes) -> tuple[str, bytes]:
    """The extension that names the format, and the content, with any gzip around it taken off."""
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    with damage(".gz"):
        return suffix, limits.unpack_gzip(content) if name.lower().endswith(".gz") else content
