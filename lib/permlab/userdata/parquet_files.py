"""Tables and records from Parquet files, with their unpacked size checked first."""

import io
from typing import Any

import pyarrow.compute

from permlab.userdata import limits
from permlab.userdata.tables import Table, from_frame


def read_parquet(content: bytes) -> Table:
    return from_frame(_parquet_table(content).to_pandas(ignore_metadata=True))


def parquet_records(content: bytes) -> list[dict[str, Any]]:
    """A text that many rows repeat is stored once, but each record gets a copy of it."""
    from pyarrow import parquet

    table = _parquet_table(content)
    limits.check_bytes(sum(_text_size(chunk) for column in table for chunk in column.chunks), "MB when unpacked")
    return parquet.read_table(io.BytesIO(content), columns=table.column_names).to_pylist()


def _text_size(array: pyarrow.Array) -> int:
    """The bytes that the texts of an array take once each is written out, at any depth of lists and records."""
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_text_size, array.flatten()))
    if pyarrow.types.is_nested(array.type):
        return _text_size(array.values)
    if not isinstance(array, pyarrow.DictionaryArray) or pyarrow.types.is_primitive(array.type.value_type):
        return 0
    return pyarrow.compute.sum(pyarrow.compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0


def _parquet_table(content: bytes) -> pyarrow.Table:
    """The content of a Parquet file as a table of pyarrow."""
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(content))
    about, fields = file.metadata, file.schema_arrow
    limits.check_table(about.num_rows, about.num_columns)
    limits.check_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)), "MB when unpacked")
    groups = (about.row_group(place) for place in range(about.num_row_groups))
    entries = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
    limits.at_most(entries, limits.MAX_CELLS, "cells")  # It counts the entries of lists too.
    # As dictionaries, texts take the room that they take in the file, however often they repeat.
    columns = [name for name in fields.names if not name.startswith("__index_level_")]
    leaves = [file.schema.column(place).path for place in range(about.num_columns)]  # A list has a longer path.
    return parquet.ParquetFile(io.BytesIO(content), read_dictionary=leaves).read(columns)
