"""A task holds its examples with zeros after them. A user's module must get the padding that its owner gave."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, as_tensor, borrowed_generators, choose_device
from permlab._core.copying import independent_copy
from permlab._core.nested import mapped
from permlab.calling import Subject
from permlab.calling.kinds.pyg import is_pyg
from permlab.calling.padding_trials import unless_it_fails, unusual_calls
from permlab.models.layers import Shape
from permlab.models.own.convention import Convention, answer_in, prepared, subject_for
from permlab.symmetry import Batch

_FIRST_EXAMPLES = 4
_NOISE, _ROUNDING = 0.1, 1e-3
"""The size of the weights that replace zeros, and the share of the largest output by which equal outputs may differ."""


@dataclass(frozen=True, eq=False)
class Originals:
    """How the user's inputs were padded, and a few of the examples."""

    left: bool
    width: int
    value: float
    """The one finite number that all the padding holds, and otherwise 0."""
    given: list[Any]
    """Batches in the user's own form. Each holds one example twice, since not every module takes a single one."""
    held: list[Batch]
    """The same batches as the task holds them."""

    @classmethod
    def of(cls, inputs: Any, batch: Batch) -> Self:
        """`batch` holds the same examples as `inputs`, with the same padding."""
        real = batch.real
        shortest, most_broken = real.sum(1).argmin(), (real[:, 1:] & ~real[:, :-1]).sum(1).argmax()
        rows = [[row, row] for row in {*range(min(len(batch), _FIRST_EXAMPLES)), int(shortest), int(most_broken)}]
        values = batch.x.detach()[~real].flatten()
        is_uniform = len(values) > 0 and math.isfinite(values[0]) and bool((values == values[0]).all())
        return cls(
            left=not real.all() and bool((real[:, 1:] >= real[:, :-1]).all()),
            width=batch.n,
            value=float(values[0]) if is_uniform else 0.0,
            given=[_examples(inputs, each) for each in rows],
            held=[batch[each].zeroed().trimmed() for each in rows],
        )


def _examples(inputs: Any, rows: list[int]) -> Any:
    if isinstance(inputs, Batch):
        return inputs[rows]
    if is_pyg(inputs, "Batch"):
        return type(inputs).from_data_list(inputs[rows])
    if isinstance(inputs, tuple):
        return tuple(as_tensor(each, "an input").detach()[rows] for each in inputs)
    return {key: as_tensor(each, key).detach()[rows] for key, each in inputs.items()}


def with_given_padding(found: Convention, module: nn.Module, originals: Originals, shape: Shape) -> Convention:
    """The convention under which a module answers as it does on the user's own inputs. If there is none, refuse."""
    shortest = replace(found, pads_left=originals.left, padding_value=0.0 if found.ignores_zeros else originals.value)
    whole = replace(shortest, width=originals.width)
    twin = prepared(independent_copy(module), found).eval()
    with borrowed_generators(0):
        for weight in twin.parameters():  # A layer that starts at zero would hide those before it.
            if weight.requires_grad and not weight.any():
                weight.data = _NOISE * torch.randn(weight.shape).to(weight)
    expected = _outputs(twin, originals.given, found)
    if expected is None and choose_device().type == "cuda":  # A module that names a GPU in its code runs only there.
        expected = _outputs(twin.to(choose_device()), originals.given, found)
    if expected is None:  # The module cannot read the padding as it was given, as when it takes lengths.
        return found
    held = [each if each.mask is None else each.padded(shape.padded_to or 0) for each in originals.held]
    rounding = max(_ROUNDING, 8 * torch.finfo(found.dtype).eps) * float(expected.nan_to_num(0, 0, 0).abs().max())
    # Less padding is faster. But the length of padding on the left decides the positions of the elements.
    for convention in (whole,) if originals.left else (shortest, whole):
        outputs = _outputs(twin, held, convention)
        if outputs is not None and torch.allclose(outputs, expected, rtol=0, atol=rounding):
            return convention
    raise PermlabError(
        f"your {type(module).__name__} gives other outputs for your inputs than for the copy that train keeps, which "
        "has padding of one value on one side, and a graph's edges sorted by target and then by source; bring your "
        "inputs into that form, or keep your own loop and add permlab.Birkhoff.shuffling() to its loss"
    )


def _outputs(module: nn.Module, batches: list[Any], convention: Convention) -> Tensor | None:
    """The module's answers for all the batches. It is None if the module fails on one, or returns NaN."""
    device = next(module.parameters()).device

    def placed(values: Tensor) -> Tensor:
        if values.is_floating_point():
            return values.to(device, convention.dtype)
        return values.to(device, None if values.dtype == torch.bool else torch.long)

    def answer(inputs: Any) -> Tensor:
        if isinstance(inputs, Batch):
            batch = inputs.with_values(placed(inputs.x), *(placed(adj.float()) for adj in inputs.values[1:]))
            subject = subject_for(module, batch, convention, convention.dtype)
        elif is_pyg(inputs, "Data"):
            subject = Subject(module, inputs.clone().apply(placed))
        else:
            subject = Subject(module, mapped(lambda _, values: placed(values), inputs))
        with borrowed_generators(0), unusual_calls():
            return answer_in(subject.call(subject.inputs)).detach().flatten().double()

    outputs = unless_it_fails(lambda each: torch.cat([*map(answer, each)]), batches)
    return None if outputs is None or outputs.isnan().any() else outputs
