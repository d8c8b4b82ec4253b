"""The orbit of one example, whatever form the model's inputs have."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, one_of
from permlab.calling import (
    Example,
    Examples,
    Leaves,
    Outputs,
    Structure,
    find_outputs,
    is_plain_batch,
    named_leaves,
    read_inputs,
)
from permlab.diagnosis.probing import outputs_in_orders, require_finite_outputs
from permlab.symmetry import on_model_device

_ELEMENTS_AT_ONCE = 2048


@dataclass(frozen=True)
class Orbit:
    n: int
    """The number of real elements."""
    outputs: Callable[[Tensor], Tensor]
    """From `(m, n)` orders to the model's outputs in them, as `(m, outputs)` on the CPU."""


@dataclass(frozen=True)
class Declared:
    """What the user has said about the inputs and the outputs, as for `audit`."""

    axes: Any = None
    returns: Any = None
    ordered: Any = ()
    axis: str | None = None
    """The axis to reorder. By default it is the first that holds a set."""

    def is_plain(self, inputs: Any) -> bool:
        """Whether the inputs are a dense batch with no declarations, whose orders can be built all at once."""
        return self == Declared() and is_plain_batch(inputs)


def orbits_of(model: Any, inputs: Any, declared: Declared) -> list[Orbit]:
    """The orbit of each example. Where an output has a row for each element, the rows are lined up by element."""
    if declared.is_plain(inputs):
        batch = on_model_device(model, inputs)
        examples = (batch[index].trimmed() for index in range(len(batch)))
        return [Orbit(example.n, partial(outputs_in_orders, model, example)) for example in examples]
    structure = read_inputs(inputs, declared.axes, declared.ordered, model)
    axis = axis_to_reorder(structure, declared.axis)
    reader = outputs_of(model, structure, returns=declared.returns)
    return [
        Orbit(example.size(axis), partial(_outputs, model, reader, example.trimmed(), axis))
        for example in structure.examples
    ]


def axis_to_reorder(structure: Structure, axis: str | None) -> str:
    axes = structure.schema.axes.values()
    names = [each.name for each in sorted(axes, key=lambda each: each.of_edges) if not each.ordered]
    if not names:
        raise PermlabError("no axis of the inputs may be reordered; name one in axes, and leave it out of ordered")
    return names[0] if axis is None else one_of("axis", axis, names)


def leaves_on(model: Any, structure: Structure, examples: Examples) -> Leaves:
    """The tensors that the model returns for some examples, on the CPU."""
    return {path: leaf.cpu() for path, leaf in named_leaves(structure.call(model, examples), numbers=True)}


@torch.no_grad()
def outputs_of(model: Any, structure: Structure, output: str | None = None, returns: Any = None) -> Outputs:
    """How to read what the model returns. Finding that takes a few calls."""
    call = partial(leaves_on, model, structure)
    if not (answer := call(structure.examples)):
        raise PermlabError("the model returned no tensor; have it return one")
    return find_outputs(structure, structure.examples, answer, call, output=output, returns=returns)


def reordered_batches(reader: Outputs, example: Example, axis: str, orders: Tensor) -> list[Examples]:
    """The example in each order, in batches that the model can take."""
    together = reader.structure.batched and not reader.totals and not example.schema.axes[axis].shared
    size = max(1, _ELEMENTS_AT_ONCE // max(1, sum(map(example.width, example.slots)))) if together else 1
    return [
        tuple(replace(example.reordered(axis, order), name=name) for name, order in enumerate(chunk))
        for chunk in orders.split(size)
    ]


@torch.no_grad()
def _outputs(model: Any, reader: Outputs, example: Example, axis: str, orders: Tensor) -> Tensor:
    batches = reordered_batches(reader, example, axis, orders)
    read = (output for batch in batches for output in reader.read(leaves_on(model, reader.structure, batch), batch))
    return require_finite_outputs(torch.stack([torch.cat(list(output.values())) for output in read]))
