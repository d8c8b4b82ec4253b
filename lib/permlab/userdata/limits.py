"""How large a user's file may be. Each limit is checked before the work that it guards."""

import gzip
import io
import zipfile

from permlab._core import PermlabError

MAX_MEGABYTES = 200
"""The largest size of a file, and of its content after unpacking."""
MAX_CELLS = 50_000_000
MAX_COLUMNS = 5_000
MAX_ELEMENTS = 6_000
"""The most elements in one set or graph."""
MAX_NODES = 2_000_000
"""The most nodes in all graphs together."""
MAX_NUMBERS = 100_000_000
"""The most feature values in all elements together."""
MAX_ONE_HOT = 100
"""A column with up to this many different texts gets a feature for each. One with more gets an embedding."""
MAX_VOCABULARY = 50_000
MAX_MOLECULES = 200_000
MAX_CLASSES = 1_000
MAX_GRAPH6 = 5_000_000
"""The most characters of graph6, a format that has a bit for every pair of nodes."""


def at_most(count: int, most: int, what: str, remedy: str = "pass a sample of it") -> None:
    if count > most:
        raise PermlabError(f"it has {count:,} {what}, and the limit is {most:,}; {remedy}")


def check_bytes(size: int, what: str = "MB") -> None:
    at_most(-(-size // 10**6), MAX_MEGABYTES, what)


def check_table(rows: int, columns: int) -> None:
    at_most(columns, MAX_COLUMNS, "columns", "keep the ones that matter")
    at_most(rows * columns, MAX_CELLS, "cells")


def unpack_gzip(content: bytes) -> bytes:
    """A gzip file does not declare its true size, so unpacking stops at the limit."""
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_MEGABYTES * 10**6 + 1)
    check_bytes(len(unpacked), "MB or more when unpacked")
    return unpacked


def open_zip(content: bytes) -> zipfile.ZipFile:
    """A zip archive, as xlsx and npz files are too. zipfile never unpacks more of a member than it declares."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_bytes(sum(member.file_size for member in archive.infolist()), "MB when unpacked")
    return archive
