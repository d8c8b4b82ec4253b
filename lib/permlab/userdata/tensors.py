"""`(inputs, targets)` as a task. Unlike a file's numbers, tensors keep their type, shape and edge weights."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, cast

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from permlab._core import PermlabError, as_tensor, home, require_finite, whole_number
from permlab.datasets import ACCURACY, MAE, Dataset, Inputs, OrderFacts, Task
from permlab.symmetry import Batch, Graphs, Sets
from permlab.userdata import limits, store
from permlab.userdata.data import OwnData
from permlab.userdata.equality import Equality
from permlab.userdata.facts import sorting_key
from permlab.userdata.offsets import large_offset
from permlab.userdata.outline import Outline
from permlab.userdata.splitting import Split
from permlab.userdata.tensor_targets import read_targets
from permlab.userdata.training_plan import recipe, typical_size

NAME = "your-tensors"

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Layout:
    """All that a run remembers of the tensors."""

    count: int
    largest: int
    typical_size: int | None
    element: tuple[int, ...]
    """The shape of one element as it was given. It is empty for plain numbers."""
    is_integer: bool
    edge: tuple[int, ...] | None
    """The shape of one entry of the adjacency, or None for sets."""
    classes: tuple[str, ...]
    """The name of each class; empty for regression."""
    sorted_by: str | None
    order_is_settled: bool
    checksum: str
    split: Split
    note: str
    """What was guessed about the targets."""

    def to_json(self) -> dict[str, Any]:
        """An entry that most tensors do not need is stored only if it is used. A sweep finds its runs by this text."""
        stored = asdict(self) | {"classes": len(self.classes)}
        del stored["split"], stored["note"]
        if self.classes != _numbers(len(self.classes)):
            stored["class_names"] = self.classes
        return stored | self.split.to_json() | ({"note": self.note} if self.note else {})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Layout":
        def size(value: object, least: int = 1) -> int:
            return whole_number("a stored size", value, least, limits.MAX_CELLS)

        if not store.CHECKSUM.fullmatch(stored["checksum"]):
            raise ValueError("the checksum of its data is not one")
        return cls(
            count=size(stored["count"]),
            largest=size(stored["largest"]),
            typical_size=stored["typical_size"] and size(stored["typical_size"]),
            element=tuple(map(size, stored["element"])),
            is_integer=bool(stored["is_integer"]),
            edge=None if stored["edge"] is None else tuple(map(size, stored["edge"])),
            classes=tuple(map(str, stored.get("class_names", ()))) or _numbers(size(stored["classes"], least=0)),
            sorted_by=stored["sorted_by"] and str(stored["sorted_by"]),
            order_is_settled=bool(stored["order_is_settled"]),
            checksum=stored["checksum"],
            split=Split.from_json(stored),
            note=str(stored.get("note", "")),
        )


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


@dataclass(frozen=True, kw_only=True)
class TensorTask(Task):
    """A task that is made from tensors. Make one with `TensorTask.of`."""

    layout: Layout
    tensors: Mapping[str, Tensor] | None = field(compare=False, repr=False)
    """None in a run that was loaded. They are then read from their copy, when they are needed."""

    @classmethod
    def of(cls, inputs: Any, targets: Any) -> "TensorTask":
        """Check the tensors, and copy them.

        Args:
            inputs: `Sets`, `Graphs`, an array of shape `(examples, n, ...)`, or a list of sets of shape `(n, ...)`.
            targets: `(examples,)`. Classes or quantities, by the rules in docs/data.md.
        """
        batch = _as_batch(inputs)
        answers, classes, note = read_targets(targets, len(batch))
        _require_small_offsets(answers, "targets")
        answers = answers if classes else answers.float()
        _require_small_offsets(batch.x[batch.real], "inputs")
        element, batch = batch.x.shape[2:], _in_stored_form(batch)
        fields = {"x": batch.x, "adj": getattr(batch, "adj", None), "mask": batch.mask, "targets": answers}
        tensors = {name: each.detach().clone().contiguous() for name, each in fields.items() if each is not None}
        sizes, split = batch.real.sum(1), Split.of(_equality(batch), answers)
        if problem := split.obstacle("example"):
            raise PermlabError(f"there are {len(batch):,} examples, but {problem}")
        layout = Layout(
            len(batch),
            batch.n,
            typical_size(sizes, 1),
            tuple(element),
            not batch.x.is_floating_point(),
            tuple(batch.adj.shape[3:]) if isinstance(batch, Graphs) else None,
            classes,
            *_sorting(batch),
            store.checksum_of(safetensors.torch.save(tensors)),
            split,
            note,
        )
        return cls._declared(layout, tensors)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "TensorTask":
        return cls._declared(Layout.from_json(stored), None)

    @classmethod
    def _declared(cls, layout: Layout, tensors: Mapping[str, Tensor] | None) -> "TensorTask":
        kind: Any = "sets" if layout.edge is None else "graphs"
        return cls(
            f"Your own {layout.count:,} {kind} and their targets.",
            partial(_dataset, layout, tensors),
            ACCURACY if layout.classes else MAE,
            kind,
            layout.element[-1] if layout.element else 1,
            layout.classes,
            layout.largest,
            recipe=recipe(kind, layout.count, layout.typical_size or layout.largest),
            suggested_model="deepsets" if kind == "sets" else "gin",
            name=NAME,
            checksum=layout.checksum,
            order_facts=OrderFacts(layout.count, layout.split.held_out, layout.sorted_by, layout.order_is_settled),
            typical_size=layout.typical_size,
            plain_numbers=not layout.element,
            has_integer_inputs=layout.is_integer,
            layout=layout,
            tensors=tensors,
        )

    @property
    def needs_own_module(self) -> bool:
        return len(self.layout.element) > 1 or bool(self.layout.edge)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"tensors": self.layout.to_json()}

    def as_given(self, count: int) -> Tensor | Batch:
        """The first few training inputs, in the form in which the user's module reads them."""
        batch = _dataset(self.layout, self.tensors, 0).inputs
        assert isinstance(batch, Batch)
        batch = batch[:count]
        batch = batch.with_values(batch.x[..., 0], *batch.values[1:]) if self.plain_numbers else batch
        return batch.x if isinstance(batch, Sets) and batch.mask is None else batch

    def as_targets(self, decisions: Tensor) -> Tensor:
        """Classes that are integers, such as −1 and 1, are given as those integers and not as indices."""
        if self.classes and all(_INTEGER.fullmatch(name) for name in self.classes):
            return decisions.new_tensor([int(name) for name in self.classes])[decisions]
        return decisions

    def keep_copy(self) -> None:
        """Write the examples where background jobs and the dashboard's pages look for them."""
        if self.tensors:
            store.keep_copy(self.layout.checksum, safetensors.torch.save(dict(self.tensors)))

    def in_memory(self) -> "TensorTask":
        """The same task, with the tensors of a loaded run read from their copy."""
        if self.tensors:
            return self
        return replace(self._declared(self.layout, _from_copy(self.layout)), coordinates=self.coordinates)

    def read(self, inputs: Any) -> Inputs:
        """Inputs in the form of the training inputs."""
        batch, layout = _in_stored_form(_as_batch(inputs)), self.layout
        edge = tuple(batch.adj.shape[3:]) if isinstance(batch, Graphs) else None
        if batch.x.shape[2:] != (layout.element or (1,)) or edge != layout.edge:
            shape = ", ".join(map(str, ["batch", "n", *layout.element]))
            raise PermlabError(
                f"the input is {type(batch).__name__} of shape {tuple(batch.x.shape)}; "
                f"pass {self.kind} of shape ({shape}), as in training"
            )
        return cast(Sets | Graphs, batch)


def _as_batch(inputs: Any) -> Batch:
    if isinstance(inputs, list | tuple) and inputs and hasattr(inputs[0], "shape"):
        sets = [as_tensor(each, "a set") for each in inputs]
        if not all(each.ndim for each in sets) or len({each.shape[1:] for each in sets}) > 1:
            raise PermlabError("the sets have elements of different shapes; give every element the same features")
        sizes = torch.tensor([len(each) for each in sets])
        mask = torch.arange(int(sizes.max())) < sizes[:, None]
        inputs = Sets(pad_sequence(sets, batch_first=True), None if mask.all() else mask)
    if isinstance(inputs, Mapping) or hasattr(inputs, "edge_index"):
        raise PermlabError(
            f"train cannot reorder a {type(inputs).__name__}; pass a tensor, Sets or dense Graphs, or keep your own "
            "loop and add permlab.Birkhoff.shuffling() to its loss"
        )
    batch = (inputs if isinstance(inputs, Batch) else Sets(inputs)).to("cpu")
    if not len(batch) or not batch.real.any(1).all():
        raise PermlabError("the input is empty, or holds an empty example; pass at least one element in each")
    for values in batch.zeroed().values:
        require_finite(values, "the input")
    return batch.zeroed().trimmed()


def _in_stored_form(batch: Batch) -> Batch:
    """With an axis of features, and in float32 or int64."""
    if any(values.is_complex() for values in batch.values):
        raise PermlabError("the inputs are complex; pass their real and imaginary parts, as torch.view_as_real gives")
    x = batch.x[..., None] if batch.x.ndim == 2 else batch.x
    return batch.with_values(
        x.float() if x.is_floating_point() else x.long(), *(adj.float() for adj in batch.values[1:])
    )


def _equality(batch: Batch) -> Equality:
    x, sizes = batch.x[batch.real].flatten(1).detach().numpy(), batch.real.sum(1).numpy()
    if not isinstance(batch, Graphs):
        return Equality(x, sizes)
    adj = batch.adj.detach().reshape(*batch.adj.shape[:3], -1)  # Its padding is zero.
    graph, source, target = adj.any(3).nonzero(as_tuple=True)
    row = batch.real.flatten().cumsum(0).view_as(batch.real) - 1
    edges = torch.stack([row[graph, source], row[graph, target]], 1)
    return Equality(x, sizes, edges.numpy(), adj[graph, source, target].numpy())


def _require_small_offsets(values: Tensor, name: str) -> None:
    """A module gets the values as they are, so only their owner can centre them."""
    columns = values.detach().reshape(len(values), -1).numpy().T if values.dtype == torch.float64 else ()
    for column in columns:
        if column.min() < column.max() and (offset := large_offset(column)):
            raise PermlabError(
                f"some {name} lie so near {offset:,.15g} that float32 would lose their differences; subtract that first"
            )


def _sorting(batch: Batch) -> tuple[str | None, bool]:
    """A feature by which every example arrives sorted, and whether that settles its whole order."""
    x, sizes = batch.x[batch.real].flatten(1).detach().double(), batch.real.sum(1)
    names = tuple(f"feature {place}" for place in range(1, x.shape[1] + 1))
    kind = "graphs" if isinstance(batch, Graphs) else "sets"
    outline = Outline(NAME, kind, len(batch), batch.n, None, names, names, None, ())
    return sorting_key(OwnData(outline, x, sizes, None, torch.zeros(0, 2)))


def _from_copy(layout: Layout) -> dict[str, Tensor]:
    path = store.copy_path(layout.checksum)
    if not path.is_file() or store.checksum_of(content := path.read_bytes()) != layout.checksum:
        raise PermlabError(
            f"the tensors of this run are not in {path.parent}, and a run does not carry them; "
            f"pass them in place of the run's task, or train on them and save that run in {home() / 'runs'}"
        )
    return safetensors.torch.load(content)


def _dataset(layout: Layout, tensors: Mapping[str, Tensor] | None, seed: int) -> Dataset:
    tensors = tensors or _from_copy(layout)
    x, mask, targets = tensors["x"], tensors.get("mask"), tensors["targets"]
    inputs = Sets(x, mask) if layout.edge is None else Graphs(x, tensors["adj"], mask)
    split, equality = layout.split, _equality(inputs)
    parts = split.rows(equality, targets, seed)
    notes = [layout.note, *split.notes("example"), *split.doubts(equality, targets, parts)]
    return Dataset(inputs, targets, *parts, " ".join(filter(None, notes)))
