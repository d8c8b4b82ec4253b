"""What a model returns: its tensors, and each example's part of them."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import is_dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from permlab._core import PermlabError
from permlab._core.nested import Path, values_in
from permlab.calling.actions import transformed
from permlab.calling.arrays import is_table
from permlab.calling.declarations import BATCH, OTHER, Index, Lengths, Mask, Spec, element_axes, names_of, written
from permlab.calling.example import Example, Examples
from permlab.calling.structure import Structure
from permlab.calling.trees import nested

Leaves = dict[Path, Tensor]
"""The tensors that one call returned."""
Call = Callable[[Examples], Leaves]
"""Runs the model on some examples."""


class Unreadable(PermlabError):
    """An output does not have the axes that it should have."""


def named_leaves(value: Any, numbers: bool = False, path: Path = ()) -> Iterator[tuple[Path, Tensor]]:
    """The tensors in a tuple, a mapping, a dataclass, a distribution or a PyG graph.

    With `numbers`, also numbers, arrays of NumPy or JAX, and the columns of a DataFrame.
    """
    values = {(): value} if isinstance(value, Tensor) else values_in(value, _is_numeric if numbers else None)
    for inner, each in values.items():
        if isinstance(each, Tensor):
            if each.layout == torch.strided and not each.is_nested and not each.is_quantized:
                yield path + inner, each
        elif numbers and _is_numeric(each):
            yield path + inner, torch.from_numpy(np.array(each))
        elif numbers and is_table(each):
            columns = {(): each} if each.ndim == 1 else {(str(name),): column for name, column in each.items()}
            yield from ((path + inner + name, _as_numbers(column)) for name, column in columns.items())
        elif attributes := _attributes(each):
            yield from named_leaves(attributes, path=path + inner)


def _attributes(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Distribution):
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if is_dataclass(value) or any(kind.__module__.startswith("torch_geometric") for kind in type(value).__mro__):
        return value.to_dict() if hasattr(value, "stores") else getattr(value, "__dict__", {})
    return {}


def cpu_leaves(result: Any) -> Leaves:
    """All arrays and numbers that a model has returned, as tensors on the CPU."""
    return {path: leaf.cpu() for path, leaf in named_leaves(result, numbers=True)}


def leaves_of(value: Any) -> list[Tensor]:
    return [leaf for _, leaf in named_leaves(value)]


def _is_numeric(value: Any) -> bool:
    plain = isinstance(value, list) and bool(value) and all(map(np.isscalar, value))
    is_array = isinstance(value, np.number | np.bool_ | float | int) or hasattr(value, "__array_namespace__")
    return (plain or is_array) and np.asarray(value).dtype.kind in "biufc"


def _as_numbers(column: Any) -> Tensor:
    """A column of a table. A text becomes its checksum, and a missing number becomes 0."""
    if column.dtype.kind in "biuf":
        dtype = column.dtype if isinstance(column.dtype, np.dtype) else float
        return torch.tensor(column.to_numpy(dtype)).nan_to_num(0)
    return torch.tensor([zlib.crc32(repr(value).encode()) for value in column])


def entries_of(path: Path, leaves: Leaves, lists: Collection[Path]) -> list[Tensor]:
    """If `path` leads through the first entry of one of these lists, the tensor at that place in every entry."""
    for depth in (len(each) for each in lists if path[: len(each) + 1] == (*each, 0)):
        places = ((*path[:depth], index, *path[depth + 1 :]) for index in range(len(leaves)))
        return [leaves[place] for place in takewhile(leaves.__contains__, places)]
    return []


def stacked(leaves: Leaves, lists: Collection[Path]) -> Leaves:
    """The leaves, with lists that have an entry for each example turned into padded batches."""
    later = {path for path in leaves for each in lists if path[: len(each)] == each and path[len(each)] != 0}
    columns = {path: entries_of(path, leaves, lists) for path in leaves if path not in later}
    return {path: _padded(column) if column else leaves[path] for path, column in columns.items()}


def _padded(entries: list[Tensor]) -> Tensor:
    batch = entries[0].new_zeros(len(entries), *map(max, zip(*(each.shape for each in entries), strict=True)))
    for index, each in enumerate(entries):
        batch[index][tuple(slice(length) for length in each.shape)] = each
    return batch


def as_real(values: Tensor) -> Tensor:
    """A complex tensor gains a last axis for its two parts."""
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def label(path: Path) -> str:
    """What messages call one of the returned tensors."""
    return "the output" + "".join(f"[{written(key)}]" for key in path)


def lengths_along(axis: str, examples: Examples, has_batch: bool) -> set[int]:
    """The lengths that an output's axis may have if it runs over these elements."""
    widths = [example.width(axis) for example in examples]
    if not has_batch and not examples[0].schema.axes[axis].shared:  # the examples follow each other
        return {sum(widths), sum(example.size(axis) for example in examples)}
    # An output may leave out the padding that follows the longest example, as an unpacked sequence does.
    return {max(widths), max(1 + max(example.places(axis)[-1:].tolist(), default=-1) for example in examples)}


class Outputs:
    """Reads each example's part of a model's outputs. Elements come in the order of their names, without padding.

    So two calls that should agree give equal parts, whatever was done to the inputs in between.

    Args:
        specs: The declaration of each tensor to read. An axis that the inputs do not have is one that the model has
            derived from a sequence, such as its frames after subsampling.
        call: Runs the model, to learn how long a derived axis is for an example without padding.
        lists: The paths of the lists that have an entry for each example. `specs` declares the first entry.
    """

    def __init__(
        self, structure: Structure, specs: Mapping[Path, Spec | None], call: Call, lists: Collection[Path] = ()
    ) -> None:
        self.lists = lists
        self.structure, self.declared, self.call = structure, dict(specs), call
        self.specs = {path: spec for path, spec in specs.items() if spec is not None}
        self.totals = [path for path, spec in self.specs.items() if structure.batched and {*names_of(spec)} <= {OTHER}]
        """The tensors that belong to the whole batch, such as a loss."""
        self.unread = [path for path, spec in specs.items() if spec is None]
        self.warnings: list[str] = []
        """What may hide a fault in how the outputs were read."""
        self.doubt = ""
        """If a group acts: a tensor was read as scalars, though nothing says that it is no vector. With the remedy."""
        self.shapes: dict[Path, torch.Size] = {}
        """If a group acts: the shape of each tensor for the given inputs."""
        self._shapes_alone: dict[tuple[int, ...], dict[Path, torch.Size]] = {}
        self._entries: dict[Path, int] = {}
        self._counts_through: dict[Path, bool] = {}

    def redeclared(self, structure: Structure, specs: Mapping[Path, Spec | None]) -> "Outputs":
        """The same outputs with these declarations, for inputs that are read in another way."""
        other = Outputs(structure, {**self.declared, **specs}, self.call, self.lists)
        other.shapes = self.shapes
        return other

    @property
    def returns(self) -> Any:
        """The declarations, as a value of the argument `returns`."""
        return nested(self.declared)

    @property
    def kind(self) -> str:
        """`equivariant` if an output has a row for each element of a set, and otherwise `invariant`."""
        sets = (axis.name for axis in self.structure.schema.axes.values() if not axis.ordered)
        return "equivariant" if any(map(self.follows, sets)) else "invariant"

    def follows(self, axis: str) -> bool:
        """Whether some output has a row for each element of that axis."""
        return any(axis in names_of(spec) for spec in self.specs.values())

    def read(
        self, leaves: Leaves, examples: Examples, totals: bool = True, summed_axis: str | None = None
    ) -> list[dict[str, Tensor]]:
        """For each example, its flat part of each tensor, with the elements first.

        Args:
            totals: Whether to read the tensors that belong to the whole batch. Every example gets them.
            summed_axis: An axis whose rows are added up.
        """
        read: list[dict[str, Tensor]] = [{} for _ in examples]
        for path, spec in self.specs.items():
            if path in self.totals and not totals:
                continue
            names = [name for name in names_of(spec) if name != BATCH]
            dims = [dim for dim, name in enumerate(names) if name != OTHER]
            summed = [dim for dim, name in enumerate(names) if name == summed_axis]
            for own, part, example in zip(read, self.parts(path, leaves, examples), examples, strict=True):
                if isinstance(spec, Index):
                    part = _chosen_elements(part, spec, example)
                rows = part.sum(summed, keepdim=True) if summed else part
                own[label(path)] = as_real(rows.movedim(dims, list(range(len(dims))))).flatten()
        return read

    def flat(self, leaves: Leaves, examples: Examples) -> Tensor:
        """All that `read` gives as one vector of finite numbers, to compare two calls."""
        parts = [part for own in self.read(leaves, examples) for part in own.values()]
        return torch.cat(parts).detach().double().nan_to_num(0, 0, 0)

    def parts(self, path: Path, leaves: Leaves, examples: Examples) -> list[Tensor]:
        """Each example's part of one tensor. If the example has been moved, its part is moved back."""
        pairs = zip(self._parts_as_returned(path, leaves, examples), examples, strict=True)
        spec = self.specs[path]
        return [part if each.motion is None else transformed(part, spec, each.motion.inverse()) for part, each in pairs]

    def _parts_as_returned(self, path: Path, leaves: Leaves, examples: Examples) -> list[Tensor]:
        if path not in leaves:
            raise Unreadable(f"the model did not return {label(path)} this time")
        spec, entries = self.specs[path], entries_of(path, leaves, self.lists)
        names, leaf = names_of(spec), _padded(entries) if entries else leaves[path]
        dims = tuple(name for name in names if name != BATCH)
        parts = self._by_example(path, leaf, examples)
        parts = entries or parts
        if not element_axes(spec) and not isinstance(spec, Index):
            return parts
        if leaf.ndim != len(names):
            raise self._misfit(path, leaf, examples)
        for index, example in enumerate(examples):
            part = parts[index]
            for dim, axis in enumerate(dims):
                if axis in example.slots:
                    lengths = lengths_along(axis, (example,) if entries else examples, BATCH in names)
                    may_be_longer = self.structure.packed and BATCH in names and not entries  # as in `to_dense_batch`
                    if part.shape[dim] not in lengths and not (may_be_longer and part.shape[dim] > max(lengths)):
                        raise self._misfit(path, leaf, examples)
                    part = part.index_select(dim, _by_name(axis, examples, index, part.shape[dim], BATCH in names))
                elif axis != OTHER:
                    part = part.index_select(dim, self._derived(path, dim, part.shape[dim], leaves, examples, index))
            if isinstance(spec, Index):
                part = _named(part, example.slots[spec.into], self.first_position(path, examples[:index]))
            parts[index] = _without_ragged_padding(part, dims, example)
        return parts

    def _by_example(self, path: Path, leaf: Tensor, examples: Examples) -> list[Tensor]:
        names, count = names_of(self.specs[path]), len(examples)
        if BATCH not in names:
            return [leaf] * count
        dim = names.index(BATCH)
        squeezed = count == 1 and leaf.ndim < len(names) and self._entries.get(path, leaf.numel()) == leaf.numel()
        if squeezed and not element_axes(self.specs[path]):
            return [leaf]
        if count == 1 and leaf.ndim == len(names) - 1 and element_axes(self.specs[path]):
            leaf = leaf.unsqueeze(dim)
        if leaf.shape[dim : dim + 1] != (count,):
            raise self._misfit(path, leaf, examples)
        self._entries.setdefault(path, leaf.numel() // count)
        return list(leaf.unbind(dim))

    def _misfit(self, path: Path, leaf: Tensor, examples: Examples) -> Unreadable:
        return Unreadable(
            f"{label(path)} has shape {tuple(leaf.shape)} for {len(examples)} examples, which does not fit "
            f"{written(self.specs[path])}; say which axes it has with returns="
        )

    def _derived(self, path: Path, dim: int, length: int, leaves: Leaves, examples: Examples, index: int) -> Tensor:
        """The real positions along a derived axis: as returned lengths or masks say, or as many as without padding."""
        names = names_of(self.specs[path])
        axis = [name for name in names if name != BATCH][dim]
        for other, spec in self.specs.items():
            if isinstance(spec, Lengths) and spec.of == axis:
                return torch.arange(min(length, int(self._by_example(other, leaves[other], examples)[index])))
            if isinstance(spec, Mask) and axis in names_of(spec):
                marks = self._by_example(other, leaves[other], examples)[index].flatten()
                return ((marks != 0) == spec.real).nonzero()[:, 0]
        example = examples[index]
        bare = example.trimmed()
        if bare is example:
            return torch.arange(length)
        sizes = tuple(map(bare.width, bare.slots))
        if sizes not in self._shapes_alone:
            self._shapes_alone[sizes] = {each: leaf.shape for each, leaf in self.call((bare,)).items()}
        shape = self._shapes_alone[sizes].get(path, ())
        if len(shape) != len(names):
            raise Unreadable(f"{label(path)} has other axes for one example alone")
        count = min(length, [size for size, name in zip(shape, names, strict=True) if name != BATCH][dim])
        on_the_left = any(not real[0] for real in example.real.values() if len(real))
        return torch.arange(length - count, length) if on_the_left else torch.arange(count)

    def first_position(self, path: Path, earlier: Examples) -> int:
        """What an `Index` calls the first element after these examples. A model may count through a packed batch."""
        spec = self.specs[path]
        if not (isinstance(spec, Index) and self.structure.packed and earlier):
            return 0
        if path not in self._counts_through:
            twice = self.call((earlier[0], replace(earlier[0], name=-1))).get(path, torch.zeros(1))
            self._counts_through[path] = bool((twice >= earlier[0].width(spec.into)).any())
        return sum(example.width(spec.into) for example in earlier) * self._counts_through[path]


def _named(positions: Tensor, slots: Tensor, start: int) -> Tensor:
    """Returned positions, as the names of the elements that stand there."""
    return slots[(positions.long() - start).clamp(0, len(slots) - 1)].where(positions >= 0, positions.long())


def _chosen_elements(names: Tensor, spec: Index, example: Example) -> Tensor:
    """Of equal elements, a model may name any. A ranking of all positions may have the padding at either end."""
    chosen, size = example.first_equals(spec.into, names), example.size(spec.into)
    if names_of(spec)[-1:] != (OTHER,) or chosen.shape[-1:] != (example.width(spec.into),):
        return chosen
    return chosen[..., :size] if (chosen[..., 0] >= 0).all() else chosen[..., -size:]


def _by_name(axis: str, examples: Examples, index: int, length: int, has_batch: bool) -> Tensor:
    """Where one example's real elements stand along an output's axis, in the order of their names."""
    example = examples[index]
    places = example.places(axis)
    by_name = example.slots[axis][places].argsort()
    if has_batch or example.schema.axes[axis].shared:
        return places[by_name]
    if length == sum(each.width(axis) for each in examples):
        return places[by_name] + sum(each.width(axis) for each in examples[:index])
    return by_name + sum(each.size(axis) for each in examples[:index])


def _without_ragged_padding(part: Tensor, dims: tuple[str, ...], example: Example) -> Tensor:
    """Zeros where a mask over two axes hides an entry of a real row."""
    axes = [axis for axis in dict.fromkeys(dims) if axis in example.slots]
    if len(axes) < 2 or not any(example.schema.axes[axis].padded for axis in axes):
        return part
    hidden = example.padding(dims)
    for dim, axis in enumerate(dims):
        if hidden.shape[dim] > 1:
            hidden = hidden.index_select(dim, _by_name(axis, (example,), 0, example.width(axis), True))
    return part.masked_fill(hidden, 0)
