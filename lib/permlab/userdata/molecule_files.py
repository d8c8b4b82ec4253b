"""SDF and `.smi` files, as tables with a column of SMILES strings."""

import io
import re
import textwrap
from dataclasses import replace
from statistics import mode

import pandas as pd

from permlab._core import PermlabError
from permlab.datasets.smiles import rdkit_chem
from permlab.userdata import limits
from permlab.userdata.cells import MISSING
from permlab.userdata.lines import SEPARATORS, Line, data_lines, is_number, split_line, split_lines
from permlab.userdata.molecules import ORGANIC, smiles_column
from permlab.userdata.names import called, plain, tidy
from permlab.userdata.tables import Table, read_text

_HEAD = 5
"""A header lies within this many lines."""
_SMILES = re.compile(r"(?i)(?<![a-z])smiles")
_POSITION_WITH_COMMAS = re.compile(r"(?m)^(?: *-?\d{1,5},\d{1,6}){3}(?= [A-Za-z*])|^M  V30 \d+ \S+(?: \S+){3}")


def read_sdf(text: str) -> Table:
    """A row for each record, with its title as the name. A record that RDKit cannot read gets no SMILES string."""
    chem = rdkit_chem()
    from rdkit import rdBase

    limits.at_most(text.count("$$$$"), limits.MAX_MOLECULES, "molecules")
    # Only a line that is quite empty ends a field.
    text = re.sub(r"\n[ \t]+(?=\n)", "\n", io.StringIO(text, newline=None).read()).rstrip()
    text = textwrap.dedent(text) if re.search(r"[ \t]M  END", text) else text
    text = text.replace("\n\n", "\n") if re.search(r"V[23]000 *\n\n", text) else text  # double spacing
    text = _POSITION_WITH_COMMAS.sub(lambda found: found[0].replace(",", "."), text) if "," in text else text
    # The counts are in a record's fourth line. Further lines above them are a title of the file, or else empty.
    head, end, rest = text.partition("M  END")
    text = re.sub(r"\A(?:.*\n)*?(?=(?:.*\n){3}.*V[23]000)", "", head) + end + rest
    text = re.sub(r"(\$\$\$\$.*\n)\n+?(?=(?:.*\n){3}.*V[23]000)", r"\1", text)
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
        cause = "" if end else ", since none has the line 'M  END', in capitals and with two spaces"
        raise PermlabError(f"RDKit can read none of its records{cause}; export it again as SDF, and do not reformat it")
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
    if any(_SMILES.search(line) for _, line in lines[:_HEAD]):
        return replace(_with_header(text, lines), short_rows=())  # A molecule may lack its value.
    # No SMILES string holds any of these characters, so the first of them is the separator.
    separator = next((found[0] for _, line in lines[-_HEAD:] if (found := re.search(r"[\t;, ]", line))), " ")
    rows = [split_line(line, separator) for _, line in lines]
    if separator == " ":
        rows = _joined_names([Line(number, row) for (number, _), row in zip(lines, rows, strict=True)])
    cells = pd.DataFrame(rows, pd.Index([number for number, _ in lines], name="line")).fillna("")
    cells = cells.loc[:, (cells != "").any()]
    cells.columns = [f"column {place}" for place in range(1, cells.shape[1] + 1)]
    cells = cells.rename(columns={smiles_column(cells) or "column 1": "smiles"})
    others = cells.drop(columns="smiles")
    words = [name for name in others if others[name].is_unique and others[name].head(20).map(is_number).mean() < 0.5]
    return Table(cells.rename(columns=dict.fromkeys(words[:1], "name")), kind="molecules")


def _with_header(text: str, lines: list[tuple[int, str]]) -> Table:
    if set(SEPARATORS) & set(lines[0][1]):
        return read_text(text)
    header, *rest = split_lines(lines, " ")
    wider = [line for line in rest if len(line.cells) > len(header.cells)]
    if wider and called(header.cells[1:2], ("name", "title", "id")):
        index = pd.Index([line.number for line in rest], name="line")
        return Table(pd.DataFrame(_joined_names(rest, len(header.cells) - 2), index, header.cells), kind="molecules")
    # Spaces separate the cells if each line begins with a molecule that no other separator follows.
    firsts = [line.cells[0] for line in rest[:_HEAD]]
    if "\t" in text or not all(ORGANIC.fullmatch(cell) and not is_number(cell) for cell in firsts):
        return read_text(text)
    if wider:
        raise PermlabError(
            f"line {wider[0].number} has more cells than line {header.number}, which is read as a header for its word "
            "'smiles'; if that line is a title, delete it, or else name every column and separate them with tabs"
        )
    return read_text(text, " ")


def _joined_names(lines: list[Line], values: int | None = None) -> list[list[str]]:
    """Each line as a SMILES string, one name, and `values` numbers, or as many as most lines end in.

    A line may lack all its numbers. It is refused if it may lack only some, or if its number may end its name.
    """

    def is_value(cell: str) -> bool:
        return is_number(cell) or cell in MISSING or cell in ("NA", "?")

    rows = [line.cells for line in lines]
    counts = [next((n for n, cell in enumerate(row[:0:-1]) if not is_value(cell)), len(row) - 1) for row in rows]
    if values is None:
        values = mode(counts) or int(any(is_number(row[-1]) and "." in row[-1] for row in rows))
    numbered_names = {tuple(row[1:-count]) for row, count in zip(rows, counts, strict=True) if count > values}
    joined, has_values = [], any(counts)
    for (number, row), count in zip(lines, counts, strict=True):
        end = len(row) - min(count, values)
        may_end_name = 0 < count == values and row[end].isdecimal() and tuple(row[1:end]) in numbered_names
        if may_end_name or 0 < count < values or (values and not has_values):
            raise PermlabError(
                f"spaces do not show where the name ends in line {number}, or which value is missing; separate the "
                "columns with tabs"
            )
        joined.append([row[0], " ".join(row[1:end]), *(row[end:] or [""] * values)])
    return joined
