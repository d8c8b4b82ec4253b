"""Tables with a column of SMILES strings. RDKit reads each as a graph of atoms."""

import re

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.datasets.smiles import Molecules, parse_all, rdkit_chem
from permlab.userdata import limits
from permlab.userdata.cells import Column
from permlab.userdata.grouping import Chemistry, Grouped, Rows, example_names, numbered
from permlab.userdata.names import listed, plain
from permlab.userdata.tables import Table

PROPERTIES = ("element", "neighbours", "hydrogens", "charge", "hybridisation", "aromatic", "in a ring")
"""Of each atom, as the codes that `datasets.smiles` gives them."""
ORGANIC = re.compile(r"(?:Cl|Br|[BCNOPSFIcnops]|\[[^\]\s]+\]|[-=#/\\().%\d])+")
_BRANCH_OR_RING = re.compile(r"[CNc][(=\d].*[CNOcno]")


def may_be_molecule(text: str) -> bool:
    """Whether a text is written like the SMILES string of an organic molecule.

    >>> [may_be_molecule(text) for text in ("C", "c1ccccc1", "12", "no", "smiles")]
    [True, True, False, False, False]
    """
    return bool(ORGANIC.fullmatch(text) and re.search(r"[A-Z]|[a-z]\d", text))


def smiles_column(cells: pd.DataFrame) -> str | None:
    """The column that is named so, or else one whose texts look like organic molecules."""
    if named := [name for name in cells if "smiles" in plain(name)]:
        return min(named, key=len)
    for name in cells:
        head = [cell for cell in cells[name].head(20) if isinstance(cell, str) and cell]
        if (
            head
            and all(map(ORGANIC.fullmatch, head))
            and 3 * len(list(filter(_BRANCH_OR_RING.search, head))) >= len(head)
        ):
            return name
    return None


def group_molecules(table: Table, name_column: str | None, skip_unreadable: bool) -> Grouped:
    """Each row is a molecule. Most real tables have a few strings that RDKit refuses."""
    if (name := smiles_column(table.cells)) is None:
        raise PermlabError(f"none of the columns {listed(table.cells)} holds molecules; name that column 'smiles'")
    rdkit_chem()
    column, notes = Column(table.cells[name]), list(table.notes)
    limits.at_most(len(column.texts), limits.MAX_MOLECULES, "molecules")
    molecules, failures = parse_all(column.texts)
    if failures:
        place, cause = next(iter(failures.items()))
        is_sdf = table.cells.index.name == "record"
        count = f"{len(failures):,} of {len(column.texts):,} {'records' if is_sdf else 'SMILES strings'} cannot be read"
        where = f"record {table.cells.index[place]}" if is_sdf else column.at(place)
        cause = "RDKit finds no valid molecule; correct or delete it" if is_sdf and not column.texts[place] else cause
        if not skip_unreadable or len(failures) > len(column.texts) / 5:
            raise PermlabError(f"{count}. In {where}, {cause}")
        notes.append(f"{count}, and are left out. The first is in {where}.")
    kept = ~np.isin(np.arange(len(column.texts)), list(failures))
    smiles = tuple(column.texts[kept])
    names, labels = example_names(table.cells[kept].drop(columns=name), name_column, smiles)

    starts = (molecules.sizes.cumsum(0) - molecules.sizes).repeat_interleave(molecules.bond_counts)
    edges = (molecules.bonds[:, :2] + starts[:, None]).numpy()
    owners = np.repeat(np.arange(len(molecules)), molecules.sizes.numpy())
    atoms = Rows(numbered(pd.DataFrame(molecules.atoms.numpy(), columns=PROPERTIES), "atom"), owners)
    chemistry = Chemistry(smiles, molecules.bonds[:, 2].clone())
    return Grouped(names, atoms, Rows(labels, np.arange(len(labels))), edges, notes=tuple(notes), chemistry=chemistry)


def as_molecules(x: Tensor, sizes: Tensor, edges: Tensor, chemistry: Chemistry) -> Molecules:
    """The form that models read, from the arrays of an `OwnData`."""
    owners = torch.repeat_interleave(sizes)[edges[:, 0]]
    ends = edges - (sizes.cumsum(0) - sizes)[owners, None]
    bonds = torch.cat([ends, chemistry.bond_types[:, None]], 1).to(torch.int16)
    return Molecules(x.to(torch.uint8), bonds, sizes, owners.bincount(minlength=len(sizes)))
