"""How the first release read files. The runs that it stored depend on that, so nothing here may be improved."""

import json
from contextlib import suppress

import pandas as pd

from permlab.userdata import archives, arrays, baskets, clouds, edge_lists, json_files, lists, records, tables, xyz
from permlab.userdata.files import TEXT_TABLES
from permlab.userdata.grouping import Grouped
from permlab.userdata.tables import Table


def read(suffix: str, content: bytes, sheet: str | None, kind: str | None) -> Table | Grouped | None:
    """The cells of a file. It is None for a format that the first release did not know, or that is still read alike."""
    found: Table | Grouped
    match suffix:
        case ".xlsx":
            found = tables.read_xlsx(content, sheet, of_training=True, as_first_released=True)
        case ".parquet" | ".pq":
            found = tables.read_parquet(content)
        case ".npz":
            found = arrays.read_npz(content, as_first_released=True)
        case ".zip":
            found = archives.read_archive(content, as_first_released=True)
        case ".xyz":
            found = clouds.group_clouds(xyz.read_xyz(content.decode("utf-8-sig"), by_place=True))
        case ".json":
            found = _read_json(content.decode("utf-8-sig"))
        case ".jsonl" | ".ndjson":
            found = records.from_records(json_files.json_lines(content.decode("utf-8-sig")))
        case ".edges" | ".edgelist" | ".el":
            found = edge_lists.read_edge_list(content.decode("utf-8-sig"))
        case _ if suffix in (*TEXT_TABLES, ".smi"):
            found = _read_text(suffix, content.decode("utf-8-sig"), kind)
        case _:
            return None
    return lists.with_lists(found, as_first_released=True) if isinstance(found, Table) else found


def loss(first: Table, present: Table) -> str | None:
    """What the first reading of a workbook or a `.smi` file misses, and the remedy."""
    if first.sheets[:1] != present.sheets[:1]:
        return f"it reads the hidden sheet {first.sheets[0]!r}; delete that sheet if you meant another one"
    if present.kind == "molecules" and len(first.cells) < len(present.cells):
        return (
            f"it reads only {len(first.cells):,} of the {len(present.cells):,} molecules, from line "
            f"{first.cells.index[0]} on; begin the file with a header such as 'smiles name', and separate with tabs"
        )
    return None


def _read_text(suffix: str, text: str, kind: str | None) -> Table | Grouped:
    holds_lines = kind in ("baskets", "lines")
    if suffix == ".txt" and not holds_lines and edge_lists.is_edge_list(text):
        return edge_lists.read_edge_list(text)
    if holds_lines or baskets.holds_baskets(text, as_first_released=True):
        return baskets.read_baskets(text, as_items=kind == "baskets", as_first_released=True)
    return tables.read_text(text.replace("\0", ""), as_first_released=True)


def _read_json(text: str) -> Table | Grouped:
    """An object of lists holds the columns of a table, whatever their names and their entries are."""
    with suppress(json.JSONDecodeError):
        document = json.loads(text)
        is_table = isinstance(document, dict) and not json_files.is_graph(document)
        if is_table and all(map(lists.is_list, document.values())):
            return tables.from_frame(pd.DataFrame(document))
    return records.read_json(text)
