"""Arguments with named axes: one array, table or list of sets, `Sets`, `Graphs`, or a tuple or mapping of them."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, plural
from permlab._core.nested import Path
from permlab.calling import packing
from permlab.calling.arguments import declares_entries, keys_of, matched, needs_declaration, signature_of, values_of
from permlab.calling.arrays import Arguments, Conversion, is_table
from permlab.calling.clues import may_hold_offsets, names_a_sequence
from permlab.calling.coordinates import guess_axes_in_space
from permlab.calling.declarations import (
    BATCH,
    Geometric,
    Mask,
    Spec,
    element_axes,
    names_of,
)
from permlab.calling.documents import Documents, find_documents
from permlab.calling.example import Example, Examples
from permlab.calling.forms import Entries, Rows, form_of, guess_beside_rows, is_ragged
from permlab.calling.guessing import Unclear, axis_letters, guess_axes
from permlab.calling.offers import Undecided, likely_axes, other_specs
from permlab.calling.schema import Schema
from permlab.calling.structure import Alternative, Options, Structure, as_dense, refuse_foreign_sparse, require_few
from permlab.calling.trees import holds_arrays, replaced
from permlab.calling.unmasked import Unmasked
from permlab.symmetry.batches import Batch, Graphs, Sets

_CACHE = re.compile(r"cache|past|inference_?params", re.IGNORECASE)
_NUMBERS = "document numbers"
"""A tensor that no model gets. It moves with the tokens of whole rows, so that their offsets can be made anew."""


def is_several(inputs: Any) -> bool:
    """Whether the inputs are a mapping or a tuple of arguments. A tuple of plain numbers is one array."""
    return isinstance(inputs, Mapping) or (isinstance(inputs, tuple) and holds_arrays(inputs))


class Tensors(Structure):
    notes: list[str]
    warnings: list[str]
    alternatives: list[Alternative]
    _rows: Documents | None = None
    """The documents, if each whole row is read as one example."""

    @classmethod
    def accepts(cls, inputs: Any) -> bool:
        return False  # it takes whatever no other kind accepts

    def __init__(self, inputs: Any, options: Options) -> None:
        self._batch_type: Any = type(inputs) if isinstance(inputs, Batch) else None
        self._guessed, self.notes, self.warnings = options.axes is None, [], []
        self.alternatives, self._again = [], partial(_read_again, inputs, options)
        self._template, names, axes = self._as_arguments(inputs, options)
        values = values_of(self._template) if axes is None else {}
        declared = {} if axes is None else dict(matched(self._template, axes, (), values))
        self._keys = keys = keys_of(list(values), names)
        self.signature = ", ".join(signature_of(self._template, names))

        for path, value in values.items():
            refuse_foreign_sparse(value, keys[path])
            if hasattr(value, "stores"):
                raise PermlabError(
                    f"{keys[path]} is a PyG graph among other arguments; pass the graph alone, with the others as "
                    "its attributes"
                )
        self._forms = {
            path: form_of(keys[path], value, declared.get(path))
            for path, value in values.items()
            if (needs_declaration(keys[path], value) if axes is None else declared[path] is not None)
        }
        self._unchanged = {path: value for path, value in values.items() if path not in self._forms}
        given = {key: tensor for form in self._forms.values() for key, tensor in form.tensors.items()}
        if not given:
            raise PermlabError("the inputs hold no tensor; pass tensors, as a tokenizer does with return_tensors='pt'")
        first = next(iter(given.values())).device
        device = options.device or first
        # Beside data that is already on the model's device, lengths may be on the CPU on purpose.
        self._is_moved = device != first
        self._places = {key: device if self._is_moved else tensor.device for key, tensor in given.items()}
        tensors = {key: as_dense(tensor, key) for key, tensor in given.items()}
        declared = declared or self._guess(tensors, options)
        self._specs: dict[str, Spec] = {}
        for path, form in self._forms.items():
            self._specs |= form.specs(declared[path])
        declared |= {path: self._specs[form.key] for path, form in self._forms.items() if not isinstance(form, Rows)}

        self.told = list(self._specs) if any(isinstance(spec, Geometric) for spec in self._specs.values()) else []
        self._declared = declared
        options = replace(options, ordered=self._ordered(options))
        examples = self._split(tensors, {keys[path]: value for path, value in values.items()}, options)
        self._padding = Unmasked(examples, self.notes, self.warnings)
        if self._rows and not self._rows.numbers.all():
            self._padding.hide(self._rows.axis, self._rows.numbers == 0)
        is_searched = options.find_padding and options.assume != "data"
        if is_searched and not self.packed and not any(map(is_table, values.values())):
            self._padding.search(options.model, options.assume == "padding")
        if undecided := " and ".join(self._padding.undecided):
            self.alternatives.append(Alternative(undecided, partial(self._again, assume="padding"), "padding"))
        super().__init__(self._padding.examples, self._mirrored(declared), device)

    def _as_arguments(self, inputs: Any, options: Options) -> tuple[Any, tuple[str, ...], Any]:
        """The inputs as a tuple or a mapping, the names of a tuple's items, and the axes if they are known."""
        if is_several(inputs) or (isinstance(inputs, tuple) and isinstance(options.axes, tuple)):
            return inputs, options.names, options.axes
        if is_table(inputs) or is_ragged(inputs) or declares_entries(inputs, options.axes):
            return inputs, options.names[:1], options.axes
        if isinstance(inputs, list) and any(isinstance(item, Tensor) for item in inputs):
            if len({getattr(item, "shape", None) for item in inputs}) > 1:
                raise PermlabError(
                    "the inputs are a list of tensors with different shapes; pass a tuple to give the model several "
                    "arguments, or pad the sets to one size and pass Sets(x, mask)"
                )
            self.warnings.append(
                f"The list of {len(inputs)} tensors was stacked into one batch. To give the model {len(inputs)} "
                "arguments, pass a tuple."
            )
            inputs = torch.stack(inputs)
        if self._batch_type is None and not self._guessed:
            return as_tensor(inputs, "x"), ("x",), options.axes
        if self._batch_type is None and (options.group or any(map(names_a_sequence, options.names[:1]))):
            return as_tensor(inputs, "x"), options.names[:1] or ("x",), None
        batch = inputs if isinstance(inputs, Batch) else Sets(inputs)
        n = next(axis_letters(options.ordered))
        named: dict[str, tuple[Tensor, Spec]] = {"x": (batch.x, f"b {n} ...")}
        if isinstance(batch, Graphs):
            named["adj"] = batch.adj, f"b {n} {n} ..."
        if batch.mask is not None:
            named["mask"] = batch.mask, Mask(f"b {n}")
        values, axes = zip(*named.values(), strict=True)
        if len(named) == 1:
            return values[0], ("x",), options.axes or axes[0]
        return values, tuple(named), options.axes or axes

    def _guess(self, tensors: dict[str, Tensor], options: Options) -> dict[Path, Any]:
        """The declaration of each argument."""
        paths = {form.key: path for path, form in self._forms.items()}
        has_rows = any(isinstance(form, Rows) for form in self._forms.values())
        guess = partial(guess_beside_rows, self._forms.values()) if has_rows else partial(guess_axes, tensors)
        if options.group and not has_rows:
            guess = partial(guess_axes_in_space, tensors, options.group, options.model)
        try:
            # A report has named the axes as they are without `ordered`. Only a new name goes to the first axis.
            specs = guess(() if isinstance(options.ordered, tuple) else options.ordered)
            named = {name for spec in specs.values() for name in element_axes(spec)}
            if isinstance(options.ordered, tuple) and not named.issuperset(options.ordered):
                specs = guess(options.ordered)
        except Unclear as doubt:
            for key in (key for key, each in tensors.items() if may_hold_offsets(key, each)):
                raise PermlabError(  # No declaration fits offsets, so every offer would be wrong.
                    f"{key} seems to say where each set starts, but not every other tensor has a row for each element; "
                    "pass a vector called batch with the example of each element, and make the offsets from it "
                    "inside a function"
                ) from None
            shapes = ", ".join(f"{key} {tuple(tensor.shape)}" for key, tensor in tensors.items())
            offers = ({paths[key]: each[key] for key in each} for each in ([] if has_rows else likely_axes(tensors)))
            raise Undecided(
                f"cannot tell how to read {shapes}, since {doubt}; pass axes, with b for the examples, _ for an axis "
                "to leave alone, and any other name for a set of elements.",
                list(map(self._mirrored, offers)),
            ) from None
        return {paths[key]: spec for key, spec in specs.items()}

    def _mirrored(self, declared: Mapping[Path, Any]) -> Any:
        """The declarations, nested as the inputs are."""
        return replaced(self._template, dict.fromkeys(self._unchanged) | dict(declared))

    def declared_with(self, specs: Mapping[str, Spec]) -> Any:
        forms = self._forms.items()
        turning = {path: specs[form.key] for path, form in forms if isinstance(specs.get(form.key), Geometric)}
        return self._mirrored(self._declared | turning)

    def _ordered(self, options: Options) -> bool | tuple[str, ...]:
        """Tokens and sounds are sequences, unless the user has said anything about the axes or their order."""
        keys = [key for key in self._specs if names_a_sequence(key)]
        if options.ordered != () or not self._guessed or not keys:
            return options.ordered
        self.notes.append(
            f"{' and '.join(keys)} {'were read as sequences' if keys[1:] else 'was read as a sequence'}, so order was "
            "not tested. For a set, pass ordered=False."
        )
        keys += ["labels"] * ("labels" in self._specs)
        return tuple({name for key in keys for name in element_axes(self._specs[key])})

    def _documents(self, tensors: dict[str, Tensor], values: dict[str, Any], options: Options) -> Documents | None:
        doubtful: dict[str, bool] = {}
        try:
            documents = find_documents(values, tensors, self._specs, options, doubtful)
        except Unclear as doubt:
            problem = f"a row seems to hold several documents, which cannot be taken apart, since {doubt}"
            remedy = "pass the tokens with position_ids or document_ids, and make the rest inside a function"
            if self._guessed:
                raise PermlabError(f"{problem}; {remedy}, or pass axes to treat each row as one example") from None
            self.warnings.append(f"No leak between documents was tested: {problem}. To test that, {remedy}.")
            return None
        if documents:
            count = plural(int(documents.owners[-1]) + 1, "document" if options.ordered else "set")
            self.notes.append(f"By {', '.join(documents.markers)}, a row holds {count}. Each was read as an example.")
            if any(may_hold_offsets(key, each) and not each.diff().all() for key, each in tensors.items()):
                self.warnings.append("The empty sets were left out, so their outputs were not tested.")
            whole = Alternative("the whole rows, with their padding", partial(self._again, row=None))
            others = enumerate(documents.rows[1:], 1)
            self.alternatives += [whole] * any(BATCH in names_of(spec) for spec in self._specs.values())
            self.alternatives += [Alternative(f"row {row}", partial(self._again, row=place)) for place, row in others]
        elif doubtful and options.assume != "data":
            self.warnings += [
                f'{key} was read as data. If it marks packed documents, pass assume="documents".' for key in doubtful
            ]
            ids = [key for key in doubtful if doubtful[key]]
            seen = f"{ids[0]} has blocks of equal ids" if ids else f"{next(iter(doubtful))} counts from 0 again"
            self.alternatives.append(Alternative(seen, partial(self._again, assume="documents"), "documents", ids))
        return documents

    def _as_whole_rows(self, documents: Documents, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Keep each row as one example. Only the markers that describe all rows at once are made anew."""
        self._rows, lengths = documents, _lengths_in(documents.numbers)
        for key, given in documents.totals.items():
            if given is not None and not documents.markers[key](lengths).equal(given):
                raise PermlabError(f"{key} does not simply count every document and every run of padding")
            self._markers[key] = documents.axis, documents.markers[key]
        if not documents.totals:
            return tensors
        self._specs = self._specs | {_NUMBERS: f"{BATCH} {documents.axis}"}
        return tensors | {_NUMBERS: documents.numbers}

    def _split(self, tensors: dict[str, Tensor], values: dict[str, Any], options: Options) -> Examples:
        vectors = packing.batch_vectors(self._specs)
        owners = {axis: tensors[key] for key, axis in vectors.items()}
        counts = {key: int(tensors[key].max()) + 1 for key in vectors if len(tensors[key])}
        self._markers: dict[str, tuple[str, packing.Marker]] = {
            key: (axis, partial(packing.owners_of, dtype=tensors[key].dtype)) for key, axis in vectors.items()
        }
        for form in self._forms.values():
            if isinstance(form, Entries) and form.lengths:
                self.has_lists = True
                owners[form.axis], counts[form.key] = packing.owners_of(torch.tensor(form.lengths)), len(form.lengths)
        documents = None if owners else self._documents(tensors, values, options)
        if documents and options.row is None:
            tensors = self._as_whole_rows(documents, tensors)
        elif documents:
            self._markers = {key: (documents.axis, marker) for key, marker in documents.markers.items()}
            tensors, self._specs, owners = documents.tensors, documents.specs, {documents.axis: documents.owners}
            counts, self.in_one_row = {"the row": int(documents.owners[-1]) + 1}, True
        self._packed_axes, self.packed = packing.packed_axes(self._specs, owners), bool(owners)
        self.batched = self.packed or any(BATCH in names_of(spec) for spec in self._specs.values())

        specs = {key: spec for key, spec in self._specs.items() if key not in self._markers}
        schema = Schema.of(specs, options.ordered, packed=self._packed_axes)
        batch_dims = {key: names_of(spec).index(BATCH) for key, spec in specs.items() if BATCH in names_of(spec)}
        counts |= {key: tensors[key].shape[dim] for key, dim in batch_dims.items()}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{count} in {key}" for key, count in counts.items())
            raise PermlabError(f"the number of examples is {listed}; write b for the same axis in every tensor")
        require_few(count := max(counts.values(), default=1))

        def example(name: int) -> Example:
            own = {key: tensors[key].select(dim, name) for key, dim in batch_dims.items()}
            whole = Example.of(name, schema, {key: own.get(key, tensors[key]) for key in specs})
            return packing.cut(whole, owners, name) if owners else whole

        return tuple(map(example, range(count)))

    def named_tensors(self, examples: Examples) -> dict[str, Tensor]:
        tensors, examples = {}, tuple(example.placed() for example in examples)
        for key, field in self.schema.fields.items():
            parts = [self._padding.marked(example, key) for example in examples]
            if not self.batched or field.shared:
                tensors[key] = parts[0].clone(memory_format=torch.contiguous_format)
            elif self.packed:
                tensors[key] = packing.concatenated(key, self.schema, examples, self._packed_axes)
            else:
                tensors[key] = torch.stack(parts, names_of(field.spec).index(BATCH))
        lengths = _lengths_in(tensors.pop(_NUMBERS)) if _NUMBERS in tensors else None
        for key, (axis, marker) in self._markers.items():
            tensors[key] = marker(torch.tensor([each.width(axis) for each in examples]) if lengths is None else lengths)
        return tensors

    def join(self, examples: Examples) -> Any:
        tensors = self.named_tensors(examples)
        values = {}
        for path, given in self._unchanged.items():
            each = tensors.get(self._keys[path], given)
            if isinstance(given, Tensor):
                values[path] = each.to(self.device if self._is_moved else given.device, copy=True)
            elif each is not given:
                values[path] = each.tolist() if isinstance(given, int | list | tuple) else each
            else:  # A model writes into a cache, so each call gets its own.
                is_cache = _CACHE.search(f"{self._keys[path]} {type(given).__name__}")
                values[path] = copy.deepcopy(given) if is_cache else given
        for path, form in self._forms.items():
            values[path] = form.restored({key: tensors[key].to(self._places[key]) for key in form.tensors}, examples)
        inputs = replaced(self._template, values)
        if self._batch_type is None:
            return inputs
        return self._batch_type(*inputs) if isinstance(inputs, tuple) else self._batch_type(inputs)

    def in_own_types(self, examples: Examples, conversion: Conversion) -> Any:
        inputs = self.join(examples)
        return inputs if self._batch_type else self.inputs_of(*conversion(self.arguments(inputs)))

    @classmethod
    def arguments(cls, inputs: Any, model: Any = None) -> Arguments:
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
        paths = {form.key: path for path, form in self._forms.items() if not isinstance(form, Rows)}
        for key, spec in other_specs(self.examples, axis) if self._guessed and not self.packed else ():
            with suppress(PermlabError, KeyError):  # The values may not fit, and a table has only rows.
                axes = self._mirrored(self._declared | {paths[key]: spec})
                other = Tensors(self.join(self.examples), Options(axes, tuple(self.schema.sequences)))
                other.group = self.group
                yield other


def _read_again(inputs: Any, options: Options, **changes: Any) -> Tensors:
    return Tensors(inputs, replace(options, **changes))


def _lengths_in(numbers: Tensor) -> Tensor:
    """The length of each document and of each run of padding, row after row."""
    return torch.cat([row.unique_consecutive(return_counts=True)[1] for row in numbers])
