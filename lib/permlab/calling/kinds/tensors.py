"""Tensors with named axes: one array, `Sets`, `Graphs`, or a tuple or mapping of arguments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor
from permlab._core.nested import Path, branches
from permlab.calling import packing
from permlab.calling.arrays import Arguments
from permlab.calling.declarations import BATCH, OTHER, Mask, Spec, fitted, names_of, written
from permlab.calling.example import Example, Examples
from permlab.calling.guessing import Unclear, axis_letters, counts_elements, guess_axes
from permlab.calling.offers import likely_axes
from permlab.calling.schema import Schema
from permlab.calling.structure import Options, Structure, as_dense, in_layout, refuse_foreign_sparse, require_few
from permlab.calling.trees import flattened, holds_arrays, replaced
from permlab.symmetry.batches import Batch, Graphs, Sets


@dataclass(frozen=True)
class Argument:
    """Where a tensor stands among the inputs, and the form in which the model gets it."""

    path: Path
    device: torch.device
    layout: torch.layout
    is_list: bool

    def restored(self, values: Tensor) -> Any:
        return values.tolist() if self.is_list else in_layout(values, self.layout).to(self.device)


def is_several(inputs: Any) -> bool:
    """Whether the inputs are a mapping or a tuple of arguments. A tuple of plain numbers is one array."""
    return isinstance(inputs, Mapping) or (isinstance(inputs, tuple) and holds_arrays(inputs))


class Tensors(Structure):
    @classmethod
    def accepts(cls, inputs: Any) -> bool:
        return False  # it takes whatever no other kind accepts

    def __init__(self, inputs: Any, options: Options) -> None:
        self._batch_type: Any = type(inputs) if isinstance(inputs, Batch) else None
        self._guessed = options.axes is None
        self._template, names, axes = self._as_arguments(inputs, options)
        values = flattened(self._template) if axes is None else {}
        declared = {} if axes is None else dict(_matched(self._template, axes, (), values))
        keys = _keys(list(values), names)
        self.signature = ", ".join(_signature(self._template, names))

        for path, value in values.items():
            refuse_foreign_sparse(value, keys[path])
            if hasattr(value, "stores"):
                raise PermlabError(
                    f"{keys[path]} is a PyG graph among other arguments; pass the graph alone, with the others as "
                    "its attributes"
                )
        moving = [
            path
            for path in values
            if (_moves(keys[path], values[path]) if axes is None else declared[path] is not None)
        ]
        given = {keys[path]: as_tensor(values[path], keys[path]) for path in moving}
        if not given:
            raise PermlabError("the inputs hold no tensor; pass tensors, as a tokenizer does with return_tensors='pt'")
        first = next(iter(given.values())).device
        device = options.device or first
        # Beside data that is already on the model's device, lengths may be on the CPU on purpose.
        self._is_moved = device != first
        places = {key: device if self._is_moved else tensor.device for key, tensor in given.items()}
        self._arguments = {
            key: Argument(path, places[key], tensor.layout, not tensor.is_floating_point() and _is_plain(values[path]))
            for path, (key, tensor) in zip(moving, given.items(), strict=True)
        }
        self._unchanged = {path: value for path, value in values.items() if path not in moving}
        tensors = {key: as_dense(tensor, key) for key, tensor in given.items()}
        if axes is None:
            self._specs = self._guess(tensors, options)
        else:
            self._specs = {keys[path]: fitted(declared[path], tensors[keys[path]].shape, keys[path]) for path in moving}

        self._vectors, self._packed_axes = packing.batch_vectors(self._specs), packing.packed_axes(self._specs)
        self._vector_types = {key: tensors[key].dtype for key in self._vectors}
        self.packed = bool(self._vectors)
        self.batched = self.packed or any(BATCH in names_of(spec) for spec in self._specs.values())
        super().__init__(self._split(tensors, options), self._mirrored(self._specs), device)

    def _as_arguments(self, inputs: Any, options: Options) -> tuple[Any, tuple[str, ...], Any]:
        """The inputs as a tuple or a mapping, the names of a tuple's items, and the axes if they are known."""
        if is_several(inputs) or (isinstance(inputs, tuple) and isinstance(options.axes, tuple)):
            return inputs, options.names, options.axes
        if isinstance(inputs, list) and any(isinstance(item, Tensor) for item in inputs):
            if len({getattr(item, "shape", None) for item in inputs}) > 1:
                raise PermlabError(
                    "the inputs are a list of tensors with different shapes; pass a tuple to give the model several "
                    "arguments, or pad the sets to one size and pass Sets(x, mask)"
                )
            self.warnings = [
                f"The list of {len(inputs)} tensors was stacked into one batch. To give the model {len(inputs)} "
                "arguments, pass a tuple."
            ]
            inputs = torch.stack(inputs)
        if self._batch_type is None and not self._guessed:
            return as_tensor(inputs, "x"), ("x",), options.axes
        batch = inputs if isinstance(inputs, Batch) else Sets(inputs)
        n = next(axis_letters(options.ordered))
        named: dict[str, tuple[Tensor, Spec]] = {"x": (batch.x, f"b {n} ...")}
        if isinstance(batch, Graphs):
            named["adj"] = batch.adj, f"b {n} {n} ..."
        if batch.mask is not None:
            named["mask"] = batch.mask, Mask(f"b {n}")
        self.default_output = "invariant"
        values, axes = zip(*named.values(), strict=True)
        if len(named) == 1:
            return values[0], ("x",), options.axes or axes[0]
        return values, tuple(named), options.axes or axes

    def _guess(self, tensors: dict[str, Tensor], options: Options) -> dict[str, Spec]:
        try:
            return guess_axes(tensors, options.ordered)
        except Unclear as doubt:
            shapes = ", ".join(f"{key} {tuple(tensor.shape)}" for key, tensor in tensors.items())
            lines = "".join(f"\n  axes={written(self._mirrored(specs))}" for specs in likely_axes(tensors))
            raise PermlabError(
                f"cannot tell how to read {shapes}, since {doubt}; pass axes, with b for the examples, _ for an axis "
                f"to leave alone, and any other name for a set of elements. Likely lines:{lines}"
            ) from None

    def _mirrored(self, specs: Mapping[str, Spec]) -> Any:
        """The declarations, nested as the inputs are."""
        by_path = {self._arguments[key].path: spec for key, spec in specs.items()}
        return replaced(self._template, dict.fromkeys(self._unchanged) | by_path)

    def _split(self, tensors: dict[str, Tensor], options: Options) -> list[Example]:
        specs = {key: spec for key, spec in self._specs.items() if key not in self._vectors}
        schema = Schema.of(specs, options.ordered, packed=self._packed_axes)
        batch_dims = {key: names_of(spec).index(BATCH) for key, spec in specs.items() if BATCH in names_of(spec)}
        counts = {key: tensors[key].shape[dim] for key, dim in batch_dims.items()}
        counts |= {key: int(tensors[key].max()) + 1 for key in self._vectors if len(tensors[key])}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{count} in {key}" for key, count in counts.items())
            raise PermlabError(f"the number of examples is {listed}; write b for the same axis in every tensor")
        require_few(count := max(counts.values(), default=1))

        examples = []
        for name in range(count):
            parts = {
                key: tensors[key].select(batch_dims[key], name) if key in counts else tensors[key] for key in specs
            }
            example = Example.of(name, schema, parts)
            if self.packed:
                example = packing.cut(example, {axis: tensors[key] for key, axis in self._vectors.items()}, name)
            examples.append(example)
        return examples

    def named_tensors(self, examples: Examples) -> dict[str, Tensor]:
        tensors = {}
        for key, spec in self._specs.items():
            if key in self._vectors:
                widths = torch.tensor([example.width(self._vectors[key]) for example in examples])
                tensors[key] = torch.arange(len(examples), dtype=self._vector_types[key]).repeat_interleave(widths)
            elif not self.batched or self.schema.fields[key].shared:
                tensors[key] = examples[0].tensors[key].clone(memory_format=torch.contiguous_format)
            elif self.packed:
                tensors[key] = packing.concatenated(key, self.schema, examples, self._packed_axes)
            else:
                tensors[key] = torch.stack([each.tensors[key] for each in examples], names_of(spec).index(BATCH))
        return tensors

    def join(self, examples: Examples) -> Any:
        values = {
            path: each.to(self._place_of(each), copy=True) if isinstance(each, Tensor) else each
            for path, each in self._unchanged.items()
        }
        for key, tensor in self.named_tensors(examples).items():
            values[self._arguments[key].path] = self._arguments[key].restored(tensor)
        inputs = replaced(self._template, values)
        if self._batch_type is None:
            return inputs
        return self._batch_type(*inputs) if isinstance(inputs, tuple) else self._batch_type(inputs)

    def _place_of(self, unchanged: Tensor) -> torch.device:
        return self.device if self._is_moved else unchanged.device

    @classmethod
    def arguments(cls, inputs: Any) -> Arguments:
        if isinstance(inputs, Batch):
            return inputs.values if inputs.mask is None else (*inputs.values, inputs.mask), {}
        if isinstance(inputs, Mapping):
            return (), dict(inputs)
        return tuple(inputs) if isinstance(inputs, tuple) else (inputs,), {}

    def inputs_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(self._template, Mapping):
            return kwargs
        return args if isinstance(self._template, tuple) else args[0]

    def other_readings(self, axis: str) -> Iterator[Structure]:
        """The elements on each other axis of a single tensor, as they are where the channels come first."""
        if not self._guessed or len(self._specs) > 1:
            return
        ((key, spec),) = self._specs.items()
        names = names_of(spec)
        for dim in (dim for dim, name in enumerate(names) if name == OTHER):
            moved = [axis if each == dim else OTHER if name == axis else name for each, name in enumerate(names)]
            yield Tensors(self.join(self.examples), Options(self._mirrored({key: " ".join(moved)})))


def _matched(value: Any, axes: Any, path: Path, values: dict[Path, Any]) -> Iterator[tuple[Path, Any]]:
    """Walk the inputs beside their declarations. Yields each declaration, and collects the values in `values`."""
    items, what = branches(value), f"the input {written(list(path))}" if path else "the inputs"
    if branches(axes) is None:
        if axes is not None and items is not None and holds_arrays(value):
            if len(items) > 1:
                raise PermlabError(f"axes has one entry for {what}, which holds {len(items)}; give one entry for each")
            yield from _matched(value, (axes,), path, values)
        else:
            values[path] = value
            yield path, axes
        return
    if items is None:
        raise PermlabError(f'axes has several entries for {what}, which is one value; write one, as in "b n _"')
    if isinstance(axes, Mapping):
        missing = [key for key, item in items if key not in axes and holds_arrays(item)]
        if unmatched := missing + [key for key in axes if key not in dict(items)]:
            raise PermlabError(
                f"only one of axes and {what} has the key {unmatched[0]!r}; give axes an entry for each of "
                f"{', '.join(repr(key) for key, _ in items)}, with None for one to pass unchanged"
            )
        entries = [axes.get(key) for key, _ in items]
    elif len(axes) == len(items):
        entries = list(axes)
    else:
        raise PermlabError(
            f"axes has {len(axes)} entries for the {len(items)} of {what}; give one for each, with None for one "
            "to pass unchanged"
        )
    for (key, item), entry in zip(items, entries, strict=True):
        yield from _matched(item, entry, (*path, key), values)


def _keys(paths: list[Path], names: tuple[str, ...]) -> dict[Path, str]:
    """A name for each value: that of its key, or of the model's parameter."""

    def key(first: Any = 0, *inner: Any) -> str:
        if isinstance(first, int):
            first = names[first] if first < len(names) else f"argument {first + 1}"
        return ".".join(map(str, (first, *inner)))

    return {path: key(*path) for path in paths}


def _signature(template: Any, names: tuple[str, ...]) -> list[str]:
    if isinstance(template, Mapping):
        return [f"{key}=..." for key in template]
    count = len(template) if isinstance(template, tuple) else 1
    return [names[place] if place < len(names) else f"x{place + 1}" for place in range(count)]


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | list | tuple)


def _moves(key: str, value: Any) -> bool:
    """Whether an argument that came without `axes` needs a declaration. Lengths are often a plain list."""
    if isinstance(value, list | tuple):
        return counts_elements(key) and bool(value) and all(isinstance(item, int) for item in value)
    return bool(getattr(value, "shape", ()))
