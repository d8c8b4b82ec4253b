"""Which of a model's outputs the penalty compares, and whether each should move with the elements."""

from typing import Any, NamedTuple

from torch import Tensor

from permlab._core import PermlabError
from permlab._core.nested import label_each, tensors_in
from permlab.symmetry.batches import Batch, zero_padding

OUTPUTS = ("auto", "invariant", "equivariant", "ignored")


class Output(NamedTuple):
    values: Tensor
    """`(batch, ...)`, or `(batch, n, ...)` with zeros at padding if it is equivariant."""
    is_equivariant: bool


def labelled(measured: Any, output: Any) -> list[tuple[Tensor, str]]:
    """The tensors to compare, each with its label from `OUTPUTS`.

    Of several tensors, `auto` leaves out integers and scalars, such as a loss.
    """
    tensors = tensors_in(measured)
    kept = []
    for values, label in zip(tensors, label_each(output, measured, OUTPUTS), strict=True):
        is_aside = len(tensors) > 1 and label == "auto" and (values.ndim == 0 or not values.is_floating_point())
        if label != "ignored" and not is_aside:
            kept.append((values, label))
    if not kept:
        raise PermlabError(
            f"the model returned a {type(measured).__name__} with no tensor to compare; return a tensor, or a tuple "
            "or a dictionary with one that is not ignored"
        )
    return kept


def dense_outputs(measured: Any, output: Any, batch: Batch) -> list[Output]:
    """The outputs for `Sets` or `Graphs`. With `auto`, one of shape `(batch, n, d, ...)` is equivariant."""
    found = []
    for values, label in labelled(measured, output):
        if len(batch) == 1 and values.shape[:1] != (1,):
            values = values[None]  # The model squeezed its batch axis away.
        if values.shape[:1] != (len(batch),):
            raise PermlabError(
                f"the model returned shape {tuple(values.shape)} for {len(batch)} examples; put the examples on the "
                "first axis or, if it returns several tensors, call this one 'ignored' in output="
            )
        has_rows = values.ndim > 2 and values.shape[1] == batch.n
        if label == "equivariant" and values.shape[1:2] != (batch.n,):
            raise PermlabError(
                f"an equivariant output needs a row for each of {batch.n} elements, and this one has shape "
                f"{tuple(values.shape)}; return (batch, n, ...), or call it 'invariant' in output="
            )
        is_equivariant = label == "equivariant" or (label == "auto" and has_rows)
        found.append(Output(zero_padding(values, batch.mask) if has_rows or is_equivariant else values, is_equivariant))
    return found
