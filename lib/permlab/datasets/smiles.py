"""Molecules as graphs, read from SMILES with RDKit. Hydrogens are counts on their atoms, and not nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.symmetry import Graphs

ELEMENTS = ("C", "N", "O", "S", "F", "Cl", "Br", "I", "P", "B", "Si", "Na", "Se", "Sn", "Hg", "As", "Cu", "Zn", "Fe")
_LEVELS = (len(ELEMENTS) + 1, 6, 5, 3, 4, 2, 2)
"""The values of: element, neighbours, hydrogens, sign of the charge, hybridisation, aromatic, and in a ring."""
FEATURES = sum(_LEVELS)
"""Each of an atom's properties, one-hot."""
EDGE_FEATURES = 7
"""Bonded; single, double, triple or aromatic; conjugated; in a ring."""
MAX_ATOMS, MAX_CHARACTERS = 1000, 5000
_ELEMENT = {symbol: index for index, symbol in enumerate(ELEMENTS)}
_HYBRID = {"SP": 1, "SP2": 2, "SP3": 3}
_BOND = {"SINGLE": 2, "DOUBLE": 4, "TRIPLE": 8, "AROMATIC": 16}


@dataclass(frozen=True, eq=False)
class Molecules:
    """Molecules in a compact form, which become dense graphs only when some are taken as a batch."""

    atoms: Tensor
    """`(all atoms, 7)`: the value of each property."""
    bonds: Tensor
    """`(all bonds, 3)`: the two atoms, counted within their molecule, and the edge features as bits."""
    sizes: Tensor
    bond_counts: Tensor

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Tensor) -> Graphs:
        return self.as_graphs(rows, int(self.sizes[rows].max()))

    def to(self, device: torch.device) -> "Molecules":
        return Molecules(*(each.to(device) for each in (self.atoms, self.bonds, self.sizes, self.bond_counts)))

    def as_graphs(self, rows: Tensor, n: int) -> Graphs:
        """Some molecules, padded to n atoms. No shape depends on which they are, so a CUDA graph can hold this."""
        device, (first_atoms, first_bonds) = self.sizes.device, self._first_entries
        atoms, mask = _padded(self.atoms, first_atoms[rows], self.sizes[rows], n)
        x = torch.zeros(len(rows), n, FEATURES, device=device).scatter_(2, atoms + self._first_features, 1.0)

        bonds, _ = _padded(self.bonds, first_bonds[rows], self.bond_counts[rows], self._most_bonds)
        first, second, bits = bonds.unbind(2)  # Padding writes zeros to the diagonal, which is zero anyway.
        features = bits[..., None] >> torch.arange(EDGE_FEATURES, device=device) & 1
        adj = torch.zeros(len(rows), n, n, EDGE_FEATURES, device=device)
        owner = torch.arange(len(rows), device=device)[:, None]
        adj[owner, first, second] = adj[owner, second, first] = features.to(adj.dtype)
        return Graphs(x * mask[..., None], adj, mask)

    @cached_property
    def _first_entries(self) -> tuple[Tensor, Tensor]:
        """Where each molecule starts in `atoms` and in `bonds`."""
        return self.sizes.cumsum(0) - self.sizes, self.bond_counts.cumsum(0) - self.bond_counts

    @cached_property
    def _first_features(self) -> Tensor:
        """Where each property starts among an atom's features."""
        return torch.tensor((0, *_LEVELS[:-1])).cumsum(0).to(self.sizes.device)

    @cached_property
    def _most_bonds(self) -> int:
        return int(self.bond_counts.max())


def rdkit_chem() -> ModuleType:
    try:
        from rdkit import Chem
    except ImportError as error:
        raise PermlabError("molecules are read with RDKit, which is missing; run pip install rdkit") from error
    return Chem


def parse_smiles(text: Any) -> Any:
    """RDKit's molecule, or an error that says what is wrong with the string."""
    chem = rdkit_chem()
    from rdkit import rdBase

    if not isinstance(text, str) or not text.strip():
        raise PermlabError(f"{text!r} is not a SMILES string; write one such as CC(=O)O, which is acetic acid")
    text = text.strip()
    shown = repr(text if len(text) <= 60 else text[:57] + "…")
    if len(text) > MAX_CHARACTERS:
        raise PermlabError(f"{shown} is over {MAX_CHARACTERS:,} characters long; pass a smaller molecule")
    if not text.isascii() or len(text.split()) > 1:  # RDKit would silently read only the first word
        raise PermlabError(f"{shown} holds a space or a character that SMILES does not have; remove it")
    with rdBase.BlockLogs():
        molecule = chem.MolFromSmiles(text)
        if molecule is None:
            raw = chem.MolFromSmiles(text, sanitize=False)
            problems = [problem.Message().strip() for problem in chem.DetectChemistryProblems(raw)] if raw else []
            cause = problems[0] if problems else "check its brackets, ring numbers and element symbols"
            raise PermlabError(f"{shown} cannot be parsed as SMILES ({cause}); write one such as CC(=O)O")
    if not 1 <= molecule.GetNumAtoms() <= MAX_ATOMS:
        raise PermlabError(f"{shown} has {molecule.GetNumAtoms():,} atoms; pass molecules of 1 to {MAX_ATOMS:,}")
    return molecule


def parse_all(texts: Iterable[Any]) -> tuple[Molecules, dict[int, str]]:
    """The molecules that can be parsed and, by place in `texts`, what is wrong with each of the others."""
    atoms: list[int] = []
    bonds: list[int] = []
    counts, failures = [], {}
    for place, text in enumerate(texts):
        try:
            molecule = parse_smiles(text)
        except PermlabError as error:
            failures[place] = str(error)
            continue
        counts.append((molecule.GetNumAtoms(), molecule.GetNumBonds()))
        for atom in map(molecule.GetAtomWithIdx, range(counts[-1][0])):
            atoms += _properties(atom)
        for bond in map(molecule.GetBondWithIdx, range(counts[-1][1])):
            bits = 1 + _BOND.get(bond.GetBondType().name, 0) + 32 * bond.GetIsConjugated() + 64 * bond.IsInRing()
            bonds += (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bits)
    sizes, bond_counts = _table(counts, np.int64, 2).T.contiguous()
    return Molecules(_table(atoms, np.uint8, len(_LEVELS)), _table(bonds, np.int16, 3), sizes, bond_counts), failures


def read_smiles(texts: Sequence[str]) -> Molecules:
    """Every molecule, or an error that counts the strings that cannot be parsed and explains the first."""
    molecules, failures = parse_all(texts)
    if failures and len(texts) == 1:
        raise PermlabError(failures[0])
    if failures:
        places = ", ".join(map(str, list(failures)[:10])) + ", …" * (len(failures) > 10)
        raise PermlabError(
            f"{len(failures):,} of {len(texts):,} strings cannot be read, at index {places}. "
            f"The first: {next(iter(failures.values()))}"
        )
    return molecules


def _properties(atom: Any) -> tuple[int, ...]:
    charge = atom.GetFormalCharge()
    return (
        _ELEMENT.get(atom.GetSymbol(), len(ELEMENTS)),
        min(atom.GetDegree(), 5),
        min(atom.GetTotalNumHs(), 4),
        1 + (charge > 0) - (charge < 0),
        _HYBRID.get(atom.GetHybridization().name, 0),
        atom.GetIsAromatic(),
        atom.IsInRing(),
    )


def _table(values: Sequence[Any], dtype: type, width: int) -> Tensor:
    return torch.from_numpy(np.array(values, dtype).reshape(-1, width))


def _padded(table: Tensor, starts: Tensor, counts: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """For each start, `counts` rows of a table and then zeros, as `(starts, width, columns)`; and their mask."""
    places = torch.arange(width, device=table.device)
    mask = places < counts[:, None]
    return table[(starts[:, None] + places) * mask].long() * mask[..., None], mask
