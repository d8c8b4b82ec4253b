"""How much a model's outputs change under true permutations of its input.

No value is blended, so this works for token ids and for lists of edges, and in any precision.
"""

import copy
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, one_of
from permlab._core.nested import mapped
from permlab.birkhoff.outputs import OUTPUTS, Reader, by_example
from permlab.birkhoff.passes import Passes
from permlab.calling import Declared, Examples, Outputs, Spec, leaves_of, written
from permlab.calling.arrays import is_table
from permlab.calling.example import in_front
from permlab.calling.isolation import is_built_in
from permlab.calling.outputs import cpu_leaves
from permlab.calling.reordering import Draw, Misfit, WholeBatch
from permlab.calling.trees import flattened
from permlab.symmetry.batches import Batch, first_weight, on_model_device


class Shuffler:
    """A model and a batch, ready to be run in other orders. A plain batch is `Sets`, `Graphs` or one array."""

    def __init__(self, model: Any, inputs: Any, declared: Declared, measure: str, output: Any, is_plain: bool) -> None:
        self.inputs = on_model_device(model, inputs).zeroed() if is_plain else for_model(model, inputs)
        self.passes, self.output = Passes(model, self.inputs, declared, measure), output
        self.batch = WholeBatch(self.inputs) if is_plain else self._whole(self.inputs)
        """None for inputs that can be reordered only one example at a time, such as a list of sets."""
        if self.batch and not is_built_in(model):  # permlab's own models take only a mask for padding.
            self.batch.find_padding(self.passes)

    def _whole(self, inputs: Any) -> WholeBatch | None:
        """The inputs, read as the audit reads them. The reading is kept for as long as later batches fit it."""
        passes, known = self.passes, self.passes.findings_about_code
        key = repr((type(inputs), form_of(inputs), passes.declared.axes, passes.declared.ordered))
        with suppress(KeyError, Misfit):
            batch = WholeBatch(inputs, known[key])
            # A mask that leaves an example empty may have the opposite meaning in this batch.
            if all(each.real.any(-1).all() for each in batch.elements.values() if each.real.ndim == 2):
                return batch
        if not any(axis.resizable and not axis.ordered for axis in passes.structure.schema.axes.values()):
            raise PermlabError(
                "the inputs have no axis to shuffle; pass ordered=False to shuffle a sequence such as tokens, "
                "or name a set in axes and leave it out of ordered"
            )
        self._require_placed(inputs)
        with suppress(Misfit):
            batch, known[key] = WholeBatch(inputs, passes.structure), passes.structure
            return batch
        return None

    def _require_placed(self, graph: Any) -> None:
        """Refuse a model that reads an attribute which cannot be moved with the nodes."""
        if not (unplaced := self.passes.structure.unplaced):
            return
        without = copy.copy(graph)
        for key in unplaced:
            del (without[key[0]] if isinstance(key, tuple) else without)[key[-1] if isinstance(key, tuple) else key]
        given = leaves_of(self.passes.call(graph))
        try:
            torch.testing.assert_close(leaves_of(self.passes.call(without)), given, equal_nan=True)
        except Exception:  # A model may miss an attribute in any way.
            raise PermlabError(
                f"the model reads {', '.join(map(written, unplaced))}, and it is not plain which axes that has; "
                "declare it in axes, with None if it may stay as it is when the nodes are shuffled"
            ) from None

    def terms(
        self, count: int, draw: Draw, generator: torch.Generator, for_training: bool, per_distance: bool
    ) -> tuple[Any, list[Tensor]]:
        """The model's outputs and, for each of `count` shuffles, the `(batch,)` changes of the outputs.

        With `per_distance`, each change is divided by ‖P − I‖, whose square is twice the number of moved elements.
        """
        passes, batch, given = self.passes, self.batch, self.inputs
        terms = [self._one_by_one(generator) for _ in range(count)] if batch is None else []
        shuffles = [batch.shuffled(generator, draw) for _ in range(count)] if batch else []
        extra = [passes.without_dropout(_own_copy(each.inputs)) for each in shuffles]
        outputs = before = None
        if has_dropout := any(is_switched for _, is_switched in extra):
            before = passes.without_dropout(_own_copy(given))[0]
        if for_training or not has_dropout:
            outputs, measured = passes.run(_own_copy(given), None if for_training else {})
            before = before if has_dropout else measured
        if not count:
            return outputs, [leaves_of(before)[0].flatten()[:0].sum()]  # a zero that `backward` accepts
        if batch is None:
            return outputs, terms
        reader, mask = Reader(passes, batch, self.output), given.mask if isinstance(given, Batch) else None
        old = reader.read(before, mask)
        for shuffled, (after, _) in zip(shuffles, extra, strict=True):
            pairs = zip(reader.read(after, mask), old, strict=True)
            change = reduce(add, (_distances(shuffled, new, *each) for (new, _), each in pairs))
            terms.append(change / (2 * shuffled.moved).clamp_min(1).sqrt() if per_distance else change)
        return outputs, terms

    def _one_by_one(self, generator: torch.Generator) -> Tensor:
        """The changes under one shuffle, with the examples taken apart and their outputs read as in an audit."""
        passes, structure = self.passes, self.passes.structure
        if not isinstance(self.output, str):
            raise PermlabError("for these inputs, output is one word; declare several outputs in returns")
        word = one_of("output", self.output, OUTPUTS[:3])
        key = "outputs of examples", word, repr(passes.declared)
        if key not in passes.findings:
            declared = replace(passes.declared, output=None if word == "auto" else word)
            passes.findings[key] = passes.find_outputs(passes.leaves(passes.given), declared).declared
        outputs = Outputs(structure, passes.findings[key], passes.leaves)

        def read(examples: Examples) -> list[dict[str, Tensor]]:
            return outputs.read(cpu_leaves(passes.without_dropout(structure.join(examples))[0]), examples)

        main, changes = structure.schema.main, []
        shuffled = tuple(each.shuffled(generator) for each in passes.given)
        for example, new, old in zip(passes.given, read(shuffled), read(passes.given), strict=True):
            # The root mean square over the elements stands in for their mean norm.
            scale = max(1, example.size(main)) ** -0.5 if outputs.follows(main) else 1
            changes.append(scale * reduce(add, (_difference(new[name], old[name]).norm() for name in old)))
        return torch.stack(changes).to(structure.device)


def _difference(new: Tensor, old: Tensor) -> Tensor:
    """In float32 at least. Equal infinities, as in masked logits, give 0."""
    wide = torch.promote_types(new.dtype, torch.float32)
    change = new - old if new.dtype == old.dtype == wide else new.to(wide) - old.to(wide)
    return change.masked_fill(new == old, 0)


def _distances(shuffled: WholeBatch, new: Tensor, old: Tensor, spec: Spec) -> Tensor:
    """The norm of each example's change.

    For an equivariant output it is the mean of that norm over the elements, as a loss on each element would be.
    """
    change = shuffled.cleared(_difference(new, shuffled.reordered(old, spec)), spec)
    if not (dims := shuffled.element_dims(spec)):
        return _norms(by_example(change, spec), 1)
    front, elements = shuffled.laid_out(change, spec, dims[0])
    norms = _norms(in_front(change, front), len(front))
    if norms.ndim == 2:
        return norms.sum(1) / elements.real.sum(1).clamp_min(1)
    zeros = norms.new_zeros(shuffled.count)
    sizes = zeros.index_add(0, elements.owners, elements.real.to(norms.dtype))
    return zeros.index_add(0, elements.owners, norms) / sizes.clamp_min(1)


def _norms(values: Tensor, kept: int) -> Tensor:
    """The norm over all axes but the first `kept`."""
    if values.ndim != kept + 1:
        values = values.reshape(*values.shape[:kept], values.shape[kept:].numel())
    return torch.linalg.vector_norm(values, dim=-1)


def form_of(inputs: Any) -> list[Any]:
    """What two batches have in common if they are read in the same way."""
    if hasattr(inputs, "stores"):
        return sorted(inputs.keys())
    return [
        (path, getattr(each, "ndim", None), getattr(each, "dtype", None)) for path, each in flattened(inputs).items()
    ]


def _own_copy(inputs: Any) -> Any:
    """A model may write into its graph, as in `data.x = layer(data.x)`."""
    return copy.copy(inputs) if hasattr(inputs, "stores") else inputs


def for_model(model: Any, inputs: Any) -> Any:
    """Inputs that hold tensors in place of other arrays. They go to a module's device unless the first is there."""
    if isinstance(inputs, Batch):
        return on_model_device(model, inputs)
    weight, given = first_weight(model), leaves_of(inputs)
    device = None if weight is None or (given and given[0].device == weight.device) else weight.device
    if hasattr(inputs, "stores"):
        return inputs if device is None else copy.copy(inputs).to(device)

    def placed(_: Any, value: Any) -> Any:
        if not isinstance(value, Tensor) and getattr(value, "ndim", 0) > 0 and not is_table(value):
            value = as_tensor(value, "an input")
            if weight is not None:
                value = value.to(weight.device, weight.dtype if value.is_floating_point() else None)
        return value.to(device) if isinstance(value, Tensor) else value

    return mapped(placed, inputs)
