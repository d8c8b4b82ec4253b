"""SDF and `.smi` files, as tables with a column of SMILES strings."""

import io
import re

import pandas as pd

from permlab._core import PermlabError
from permlab.datasets.smiles import rdkit_chem
from permlab.userdata import limits
from permlab.userdata.lines import data_lines, is_number, split_line
from permlab.userdata.molecules import smiles_column
from permlab.userdata.names import plain, tidy
from permlab.userdata.tables import Table, read_text

_HEAD = 5
"""A header lies within this many lines."""


def read_sdf(text: str) -> Table:
    """A row for each record, with its title as the name. A record that RDKit cannot read gets no SMILES string."""
    chem = rdkit_chem()
    from rdkit import rdBase

    limits.at_most(text.count("$$$$"), limits.MAX_MOLECULES, "molecules")
    # Only a line that is quite empty ends a field.
    text = re.sub(r"\n[ \t]+(?=\n)", "\n", io.StringIO(text, newline=None).read()).rstrip()
    records = []
    with rdBase.BlockLogs():
        for molecule in chem.ForwardSDMolSupplier(io.BytesIO(f"{text}\n".encode())):
            if molecule is None:
                records.append({"smiles": ""})
                continue
            fields = {tidy(name): molecule.GetProp(name) for name in molecule.GetPropNames() if plain(name) != "smiles"}
            smiles = chem.MolToSmiles(molecule, isomericSmiles=False, canonical=False)
            records.append({"smiles": smiles, "name": molecule.GetProp("_Name").strip()} | fields)
    if not any(record["smiles"] for record in records):
        raise PermlabError("RDKit can read none of its records; export it again as SDF, with nothing above the first")
    limits.check_table(len(records), len({name for record in records for name in record}))
    cells = pd.DataFrame(records, pd.RangeIndex(1, len(records) + 1, name="record")).fillna("")
    if not cells["name"][cells["smiles"] != ""].is_unique:  # Titles are often empty, or the same for all conformers.
        cells = cells.drop(columns="name")
    return Table(cells, kind="molecules")


def read_smi(text: str) -> Table:
    """Without a header, each line is a SMILES string, then perhaps a name, which may have spaces, and numbers."""
    limits.at_most(text.count("\n"), 2 * limits.MAX_MOLECULES, "lines")
    if not (lines := data_lines(text)):
        raise PermlabError("it is empty; export it again")
    if any(re.search(r"(?i)(?<![a-z])smiles", line) for _, line in lines[:_HEAD]):
        return read_text(text)
    # No SMILES string holds any of these characters, so the first of them is the separator.
    separator = next((found[0] for _, line in lines[-_HEAD:] if (found := re.search(r"[\t;, ]", line))), " ")
    rows = [split_line(line, separator) for _, line in lines]
    if separator == " ":
        numbers = min(next(n for n, cell in enumerate([*row[:0:-1], ""]) if not is_number(cell)) for row in rows)
        rows = [[row[0], " ".join(row[1 : len(row) - numbers]), *row[len(row) - numbers :]] for row in rows]
    cells = pd.DataFrame(rows, pd.Index([number for number, _ in lines], name="line")).fillna("")
    cells = cells.loc[:, (cells != "").any()]
    cells.columns = [f"column {place}" for place in range(1, cells.shape[1] + 1)]
    cells = cells.rename(columns={smiles_column(cells) or "column 1": "smiles"})
    words = [
        name for name in cells.drop(columns="smiles") if cells[name].is_unique and not is_number(cells[name].iloc[0])
    ]
    return Table(cells.rename(columns=dict.fromkeys(words[:1], "name")), kind="molecules")
