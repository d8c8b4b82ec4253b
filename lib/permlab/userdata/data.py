"""A user's data as numbers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from permlab._core import PermlabError, plural
from permlab.datasets import GraphList, Inputs, SetList
from permlab.symmetry import Sets
from permlab.userdata import store
from permlab.userdata.equality import Equality
from permlab.userdata.grouping import Chemistry
from permlab.userdata.molecules import as_molecules
from permlab.userdata.outline import PARTS_OF, Outline
from permlab.userdata.training_plan import typical_size


@dataclass(frozen=True, eq=False, repr=False)
class OwnData:
    """What `read_data` returns. Pass it to `train` in place of a task's name, or to `run.predict`."""

    outline: Outline
    """What the numbers mean: the kind of data, and the names of the features, the target and the classes."""
    x: Tensor
    """`(elements, features)`: the elements of all examples, one example after another, in the file's order.

    It is float32, or float64 if a feature has a large offset. So are the targets of a regression.
    """
    sizes: Tensor
    """`(examples,)`: the number of elements of each example."""
    targets: Tensor | None
    """`(examples,)`: a number or a class index for each example. It is None if the file has no targets."""
    edges: Tensor
    """`(edges, 2)` rows of `x`, each undirected edge once, example after example."""
    names: Sequence[str] = ()
    """The name of each example in the file."""
    notes: Sequence[str] = ()
    """What was guessed or left out while the file was read."""
    chemistry: Chemistry | None = None
    """For molecules, their SMILES strings and the types of their bonds."""

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<OwnData: {self.summary}>"

    @property
    def summary(self) -> str:
        """The number of examples, their sizes and the number of features, in one line."""
        about, least = self.outline, int(self.sizes.min())
        sizes = f"{least:,}" + f" to {about.largest:,}" * (least < about.largest)
        parts = f"{sizes} {PARTS_OF[about.kind]}"
        return f"{plural(len(self), about.kind[:-1])} of {parts}, with {plural(len(about.features), 'feature')}"

    @cached_property
    def inputs(self) -> Inputs:
        """The examples in the form that models read. Sets are padded, unless that would be mostly padding."""
        return self.as_inputs(padded=typical_size(self.sizes, self.x.shape[1]) is None)

    def as_inputs(self, padded: bool) -> Inputs:
        """Convert the examples to the form that models read.

        Args:
            padded: Whether sets are padded to one size. Graphs and molecules ignore it.

        Returns:
            `Sets`, or a list of examples that is padded one batch at a time.
        """
        if self.chemistry:
            return as_molecules(self.x, self.sizes, self.edges, self.chemistry)
        if self.outline.kind == "graphs":
            return GraphList(self.x.split(self.sizes.tolist()), _Adjacencies(self.edges, self.sizes))
        if not padded:
            return SetList(self.x, self.sizes)
        sets = SetList(self.x, self.sizes)[torch.arange(len(self))]
        return Sets(sets.x) if sets.real.all() else sets

    @cached_property
    def equality(self) -> Equality:
        """Which of the examples are equal to each other."""
        if self.outline.kind == "sets":
            return Equality(self.x.numpy(), self.sizes.numpy())
        edges = torch.cat([self.edges, self.edges.flip(1)]).numpy()
        bonds = self.chemistry.bond_types.repeat(2)[:, None].numpy() if self.chemistry else None
        return Equality(self.x.numpy(), self.sizes.numpy(), edges, bonds)

    def subset(self, examples: Tensor) -> "OwnData":
        """Select some of the examples.

        Args:
            examples: `(count,)`: the indices of the examples to keep.

        Returns:
            Those examples, in the order of the file.
        """
        chosen = torch.zeros(len(self), dtype=torch.bool).index_fill(0, examples, True)
        kept, sizes = chosen.repeat_interleave(self.sizes), self.sizes[chosen]
        kept_edges, flags = kept[self.edges[:, 0]], chosen.tolist()
        edges = (kept.cumsum(0) - 1)[self.edges[kept_edges]]
        outline = replace(self.outline, count=len(sizes), largest=int(sizes.max()))
        targets, names = None if self.targets is None else self.targets[chosen], list(compress(self.names, flags))
        chemistry = self.chemistry and Chemistry(
            tuple(compress(self.chemistry.smiles, flags)), self.chemistry.bond_types[kept_edges]
        )
        return OwnData(outline, self.x[kept], sizes, targets, edges, names, self.notes, chemistry).sealed()

    def to_bytes(self) -> bytes:
        """Serialise the numbers.

        Returns:
            The content of a safetensors file.
        """
        tensors = {"x": self.x, "sizes": self.sizes, "edges": self.edges, "targets": self.targets}
        if self.chemistry:
            text = torch.frombuffer(bytearray("\n".join(self.chemistry.smiles).encode()), dtype=torch.uint8)
            tensors |= {"smiles": text, "bond_types": self.chemistry.bond_types}
        return safetensors.torch.save({name: t.contiguous() for name, t in tensors.items() if t is not None})

    def sealed(self) -> "OwnData":
        """Compute a checksum of the numbers and of their meaning.

        Returns:
            The same data, with the checksum in its `outline`.
        """
        outline = self.outline
        meaning = json.dumps([outline.kind, outline.features, outline.classes, *outline.vocabularies]).casefold()
        checksum = store.checksum_of(self.to_bytes() + meaning.encode())
        return replace(self, outline=replace(outline, checksum=checksum))

    def keep_copy(self) -> None:
        """Write the numbers to `outline.copy_path`."""
        store.keep_copy(self.outline.checksum, self.to_bytes())

    @classmethod
    def from_copy(cls, outline: Outline) -> "OwnData":
        """Read what `keep_copy` wrote.

        Args:
            outline: The outline of the data, which says where the copy is.

        Returns:
            The data, without its `names` and `notes`.
        """
        path = outline.copy_path
        try:
            stored = safetensors.torch.load(path.read_bytes())
            chemistry = None
            if "smiles" in stored:
                chemistry = Chemistry(tuple(stored["smiles"].numpy().tobytes().decode().split()), stored["bond_types"])
            tensors = stored["x"], stored["sizes"], stored["targets"], stored["edges"]
            data = cls(outline, *tensors, chemistry=chemistry).sealed()
        except (OSError, KeyError, UnicodeDecodeError, safetensors.SafetensorError):
            data = None
        if data is None or data.outline != outline:
            raise PermlabError(
                f"the examples of {outline.name} are not in {path.parent}, and a run does not carry them; "
                "pass that file in place of the run's task, or upload it on the Train page, with the same columns"
            )
        return data


class _Adjacencies(Sequence[Tensor]):
    """Dense matrices that are made when a batch needs them, since all of them together may not fit in memory."""

    def __init__(self, edges: Tensor, sizes: Tensor) -> None:
        starts = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        self.edges, self.starts = edges, starts.tolist()
        self.first_edges = torch.searchsorted(edges[:, 0].contiguous(), starts).tolist()

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, graph: Any) -> Any:
        start, end = self.starts[graph], self.starts[graph + 1]
        i, j = (self.edges[self.first_edges[graph] : self.first_edges[graph + 1]] - start).T
        adjacency = torch.zeros(end - start, end - start)
        adjacency[i, j] = adjacency[j, i] = 1
        return adjacency
