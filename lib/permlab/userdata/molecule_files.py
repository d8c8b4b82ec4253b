"""SDF and `.smi` files, as tables with a column of SMILES strings."""

import io
import re
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from statistics import mode

import pandas as pd

from permlab._core import PermlabError
from permlab.datasets.smiles import rdkit_chem
from permlab.userdata import limits
from permlab.userdata.cells import MISSING
from permlab.userdata.lines import SEPARATORS, Line, data_lines, is_number, split_line, split_lines
from permlab.userdata.molecules import ORGANIC, may_be_molecule, smiles_column
from permlab.userdata.names import KNOWN, called, listed, plain, tidy
from permlab.userdata.tables import Table
from permlab.userdata.text_tables import read_text

_HEAD = 5
"""A header lies within this many lines."""
_LOOKED_AT = 50
"""The first line is compared with this many others."""
_CELL_END = re.compile(r"[\t;, ]")
_SMILES = re.compile(r"(?i)(?<![a-z])smiles")
_TITLE_WORD = re.compile(r"(?i)\b([a-z]{3,}[^\W\dsuio]s|list|set|data|dataset|library|table|file|subset|collection)\b")
"""A plural, or another word that is usual in a title and not in the name of one molecule."""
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
        return _with_header(text, lines)
    _check_first_line(lines)
    # No SMILES string holds any of these characters, so the first of them is the separator.
    separator = next((found[0] for _, line in lines[-_HEAD:] if (found := _CELL_END.search(line))), " ")
    if separator == " " and not any(ORGANIC.fullmatch(line.split()[0]) for _, line in lines[-_HEAD:]):
        separator = next((each for each in "\t;," if all(each in line for _, line in lines)), " ")  # A name is first.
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


def has_a_molecule_as_header(table: Table) -> bool:
    """In a table without a header, a first row without numbers looks like one."""
    if not any(map(may_be_molecule, table.cells)) or any(len(name) > 1 for name in called(table.cells, list(KNOWN))):
        return False
    return may_be_molecule(smiles_column(table.cells) or "")


def _check_first_line(lines: list[tuple[int, str]]) -> None:
    """A title such as `NO donors` begins with a valid SMILES string. Only its words or its layout can tell."""
    molecules = [(number, line) for number, line in lines[:_LOOKED_AT] if ORGANIC.fullmatch(_CELL_END.split(line)[0])]
    if len(molecules) < 3 or not (found := re.fullmatch(r"[A-Za-z]+( +[^\t]+)?", molecules[0][1])):
        return
    (number, line), rest, words = molecules[0], [line for _, line in molecules[1:]], found[1] or ""
    steps = [after - before for (before, _), (after, _) in pairwise(molecules)]
    is_set_off = steps[0] > 1 and max(steps[1:]) == 1
    is_unlike_the_rest = bool(words) and not any(re.match(r"[^\t;, ]+ ", each) for each in rest)
    lacks_their_id = bool(words) and not re.search(r"\d", words) and all(re.match(r"\S+ +\S*\d", each) for each in rest)
    last = line.split()[-1]
    has_value = is_number(last) and not re.fullmatch(r"(19|20)\d\d", last)  # A title may end in a year.
    if is_unlike_the_rest or (not has_value and (is_set_off or lacks_their_id or _TITLE_WORD.search(words))):
        raise PermlabError(
            f"line {number}, {listed([line])}, may be a title or a molecule; if it is a title, put # before it, or "
            "else begin the file with a header such as 'smiles name'"
        )


def _with_header(text: str, lines: list[tuple[int, str]]) -> Table:
    if set(SEPARATORS) & set(lines[0][1]):
        return read_text(text)
    header, *rest = split_lines(lines, " ")
    wider = [line for line in rest if len(line.cells) > len(header.cells)]
    has_names = bool(called(header.cells[1:2], ("name", "title", "id")))
    if wider and has_names:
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
    if has_names and len(header.cells) == 3:
        _check_last_numbers(rest)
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
            raise _unclear_name(number)
        joined.append([row[0], " ".join(row[1:end]), *(row[end:] or [""] * values)])
    if values == 1:
        _check_last_numbers([line for line, count in zip(lines, counts, strict=True) if count])
    if not values and _may_end_in_classes(rows):
        raise _unclear_name(lines[0].number)
    return joined


def _may_end_in_classes(rows: list[list[str]]) -> bool:
    """Whether the names end in one of a few words, and differ even without it, as `m1 active` and `m2 active` do."""
    beginnings, endings = {tuple(row[1:-1]) for row in rows}, {row[-1] for row in rows}
    return len(beginnings) == len(rows) and 1 < len(endings) <= len(rows) / 3


def _check_last_numbers(lines: Sequence[Line]) -> None:
    """Refuse a few whole numbers that follow a word and are unlike all other values, as in `Aroclor 1254`."""
    lines = [line for line in lines if len(line.cells) > 2 and is_number(line.cells[-1])]
    values = [line.cells[-1].replace(",", ".").replace("−", "-") for line in lines]
    fractions = [value for value in values if "." in value]
    decimals = {len(value.partition(".")[2]) for value in fractions}
    wholes = [float(value) for value in values if "." not in value]
    if len(fractions) >= _HEAD and len(decimals) == 1 and min(decimals) > 1:  # A program wrote them in one format.
        least = 0.0
    else:
        least = max([2 * abs(float(value)) for value in fractions] + [100])
        wholes = [whole for whole in wholes if abs(whole) >= 10]  # A smaller one may be a class.
    if 0 < len(wholes) <= len(values) / 4 and min(wholes) >= least:
        for number, cells in lines:
            if cells[-1].isdecimal() and float(cells[-1]) >= least and not cells[-2][-1].isdigit():
                raise _unclear_name(number)


def _unclear_name(number: int) -> PermlabError:
    return PermlabError(
        f"spaces do not show where the name ends in line {number}, or which value is missing; separate the columns "
        "with tabs"
    )
