"""How the first release read files. The runs that it stored depend on that, so nothing here may be improved."""

import json
import re
from collections import Counter
from contextlib import suppress

import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import (
    archives,
    arrays,
    baskets,
    clouds,
    edge_lists,
    json_files,
    lists,
    parquet_files,
    records,
    tables,
    text_tables,
    workbooks,
    xyz,
)
from permlab.userdata.data import OwnData
from permlab.userdata.files import TEXT_TABLES
from permlab.userdata.grouping import Grouped
from permlab.userdata.lines import SEPARATORS, data_lines, split_line
from permlab.userdata.molecules import may_be_molecule
from permlab.userdata.outline import Outline
from permlab.userdata.tables import Table


def read(suffix: str, content: bytes, sheet: str | None, kind: str | None) -> Table | Grouped | None:
    """The cells of a file. It is None for a format that the first release did not know, or that is still read alike."""
    found: Table | Grouped
    match suffix:
        case ".xlsx":
            found = workbooks.read_xlsx(content, sheet, of_training=True, as_first_released=True)
        case ".parquet" | ".pq":
            found = parquet_files.read_parquet(content)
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


def lost_molecules(table: Table, column: str, text: str) -> int:
    """How many lines of the text hold a molecule, and yet are no row of the table that was read from it."""
    place = list(table.cells).index(column)
    # A name before the molecule may hold spaces and commas, as `vitamin C` does.
    separator = next((each for each in SEPARATORS if each in text), " ")
    lines = (line for _, line in data_lines(text))
    rows = (split_line(line, separator) if place else re.split(r"[\t;, ]", line.lstrip('"')) for line in lines)
    written = Counter(filter(may_be_molecule, (row[place].rstrip('"') for row in rows if len(row) > place)))
    return (written - Counter(re.split(r"[\t;, ]", str(cell).strip())[0] for cell in table.cells[column])).total()


def were_trained_on(smiles: list[str], file_name: str, trained: Outline) -> bool:
    """Whether these are the run's own molecules. Without their copy, the file's name and their number must tell."""
    with suppress(PermlabError):
        if chemistry := OwnData.from_copy(trained).chemistry:
            return tuple(smiles) == chemistry.smiles
    return (file_name, len(smiles)) == (trained.name, trained.count)


def _read_text(suffix: str, text: str, kind: str | None) -> Table | Grouped:
    holds_lines = kind in ("baskets", "lines")
    if suffix == ".txt" and not holds_lines and edge_lists.is_edge_list(text):
        return edge_lists.read_edge_list(text)
    if holds_lines or baskets.holds_baskets(text, as_first_released=True):
        return baskets.read_baskets(text, as_items=kind == "baskets", as_first_released=True)
    return text_tables.read_text(text.replace("\0", ""), as_first_released=True)


def _read_json(text: str) -> Table | Grouped:
    """An object of lists holds the columns of a table, whatever their names and their entries are."""
    with suppress(json.JSONDecodeError):
        document = json.loads(text)
        is_table = isinstance(document, dict) and not json_files.is_graph(document)
        if is_table and all(map(lists.is_list, document.values())):
            return tables.from_frame(pd.DataFrame(document))
    return records.read_json(text)
