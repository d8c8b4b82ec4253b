"""A user's data as numbers, and the outline of it that a run remembers."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from permlab._core import MARKS, PermlabError, explained, home, one_of, plural, whole_number, write_if_changed
from permlab.datasets import GraphList
from permlab.symmetry import Sets
from permlab.userdata import limits


@dataclass(frozen=True)
class Outline:
    """All that a model needs to know of a file, and none of its rows."""

    name: str
    """The file's name."""
    kind: str
    """`sets` or `graphs`."""
    count: int
    largest: int
    set_column: str | None
    columns: tuple[str, ...]
    """The columns that the features come from."""
    features: tuple[str, ...]
    target: str | None
    classes: tuple[str, ...]
    """The name of each class; empty for regression."""
    checksum: str = ""
    sheet: str | None = None
    """The sheet of a workbook, if the user chose one."""
    decimal: str | None = None
    """The decimal mark, `point` or `comma`, if the user chose one."""
    shown_decimal: str | None = None
    """The decimal mark that the file's own numbers show, if they show one."""

    @property
    def label(self) -> str:
        """The name in letters, digits and dashes, so that it is safe as a folder's name and means nothing as markup.

        >>> Outline("<b>My</b> sets.CSV", "sets", 1, 1, None, (), (), None, ()).label
        'b-My-b-sets.csv'
        """
        stem, suffix, *_ = [*re.split(r"(\.[A-Za-z0-9]{1,8})$", self.name), ".data"]
        stem = re.sub(r"[\W_]+", "-", stem)[:40].strip("-")
        return (stem if stem.lower() not in ("", "www") else "data") + suffix.lower()

    @property
    def copy_path(self) -> Path:
        """Where the numbers are kept for other processes."""
        return home() / "data" / "own" / f"{self.checksum}.safetensors"

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Outline":
        if not re.fullmatch(r"[0-9a-f]{16}", stored["checksum"]):
            raise ValueError("the checksum of its data is not one")
        names: dict[str, Any] = {name: stored[name] and str(stored[name]) for name in ("set_column", "target")}
        names |= {name: tuple(map(str, stored[name])) for name in ("columns", "features", "classes")}
        # Runs that were stored by earlier releases lack the next three.
        names["sheet"] = stored.get("sheet") and str(stored["sheet"])
        for name in ("decimal", "shown_decimal"):
            names[name] = stored.get(name) and one_of("decimal mark", stored[name], MARKS)
        return cls(
            name=str(stored["name"]),
            kind=one_of("kind of data", stored["kind"], ("sets", "graphs")),
            count=whole_number("the count of examples", stored["count"], 1, limits.MAX_CELLS),
            largest=whole_number("the largest size", stored["largest"], 1, limits.MAX_ELEMENTS),
            checksum=stored["checksum"],
            **names,
        )


@dataclass(frozen=True, eq=False, repr=False)
class OwnData:
    """What `read_data` returns. Pass it to `train` in place of a task's name, or to `run.predict`."""

    outline: Outline
    x: Tensor
    """`(elements, features)`: the elements of the first example in the order of the file, then of the second..."""
    sizes: Tensor
    targets: Tensor | None
    """For each example, a number or the index of its class."""
    edges: Tensor
    """`(edges, 2)` rows of `x`, each undirected edge once, in increasing order."""
    names: Sequence[str] = ()
    """What the file calls each example."""
    notes: Sequence[str] = ()
    """What was left out or decided in reading."""

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<OwnData: {self.summary}>"

    @property
    def summary(self) -> str:
        about, least = self.outline, int(self.sizes.min())
        sizes = f"{least:,}" + f" to {about.largest:,}" * (least < about.largest)
        parts = f"{sizes} {'elements' if about.kind == 'sets' else 'nodes'}"
        return f"{plural(len(self), about.kind[:-1])} of {parts}, with {plural(len(about.features), 'feature')}"

    @cached_property
    def inputs(self) -> Sets | GraphList:
        """In the form that models read."""
        elements = self.x.split(self.sizes.tolist())
        if self.outline.kind == "graphs":
            return GraphList(elements, _Adjacencies(self.edges, self.sizes))
        mask = torch.arange(self.outline.largest) < self.sizes[:, None]
        return Sets(pad_sequence(list(elements), batch_first=True), None if mask.all() else mask)

    def subset(self, examples: Tensor) -> "OwnData":
        """Some of the examples, in the order of the file."""
        chosen = torch.zeros(len(self), dtype=torch.bool).index_fill(0, examples, True)
        kept, sizes = chosen.repeat_interleave(self.sizes), self.sizes[chosen]
        edges = (kept.cumsum(0) - 1)[self.edges[kept[self.edges[:, 0]]]]
        outline = replace(self.outline, count=len(sizes), largest=int(sizes.max()))
        targets, names = None if self.targets is None else self.targets[chosen], list(compress(self.names, chosen))
        return OwnData(outline, self.x[kept], sizes, targets, edges, names, self.notes).sealed()

    def to_bytes(self) -> bytes:
        """The numbers, in the safetensors format."""
        tensors = {"x": self.x, "sizes": self.sizes, "edges": self.edges, "targets": self.targets}
        return safetensors.torch.save({name: t.contiguous() for name, t in tensors.items() if t is not None})

    def sealed(self) -> "OwnData":
        """The same, with a checksum of its numbers and of what they mean."""
        meaning = json.dumps([asdict(self.outline)[name] for name in ("kind", "features", "classes")]).casefold()
        checksum = hashlib.sha256(self.to_bytes() + meaning.encode()).hexdigest()[:16]
        return replace(self, outline=replace(self.outline, checksum=checksum))

    def keep_copy(self) -> None:
        """Write the numbers to `outline.copy_path`."""
        path = self.outline.copy_path
        with explained(f"cannot keep the data in {path.parent}", "set PERMLAB_HOME to a writable folder"):
            write_if_changed(path, self.to_bytes())

    @classmethod
    def from_copy(cls, outline: Outline) -> "OwnData":
        """Read what `keep_copy` wrote."""
        path = outline.copy_path
        try:
            stored = safetensors.torch.load(path.read_bytes())
            data = cls(outline, stored["x"], stored["sizes"], stored["targets"], stored["edges"]).sealed()
        except (OSError, KeyError, safetensors.SafetensorError):
            data = None
        if data is None or data.outline != outline:
            raise PermlabError(
                f"the examples of {outline.name} are not in {path.parent}, and a run does not carry them; "
                "upload that file on the Train page, or train on it once more, with the same columns"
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
