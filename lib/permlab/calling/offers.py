"""The likely values of `axes`, to offer to a user whose inputs can be read in several ways."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.calling.clues import Named, is_integer, looks_like_mask, may_name_examples
from permlab.calling.declarations import (
    BATCH,
    OTHER,
    Index,
    Irreps,
    Lengths,
    Mask,
    Spec,
    element_axes,
    names_of,
    own_names,
    written,
)
from permlab.calling.example import Examples
from permlab.calling.guessing import axis_letters, filled
from permlab.calling.returns import other_batches
from permlab.symmetry.batches import first_weight

MOST_OFFERS = 4


class Undecided(PermlabError):
    """The inputs can be read in several ways. `offers` are the values of `axes` that agree with their shapes."""

    def __init__(self, message: str, offers: list[Any] | None = None) -> None:
        super().__init__(message)
        self.offers = offers or []

    def tried(self, subject_with: Callable[[Any], Any]) -> PermlabError:
        """The refusal, with the offers that suit the model. `subject_with(axes)` gives a `Subject`."""
        fitting = []
        for axes in self.offers:
            with suppress(Exception):  # A model may fail in any way on inputs that were taken apart wrongly.
                fitting.append((axes, _tried(subject_with(axes))))
        # A model that has an output for each example of a batch vector reads that vector as one. To call it data
        # would leave the batch untested.
        fitting = [each for each in fitting if each[1].structure.packed and each[1].follows(BATCH)] or fitting
        lines = "".join(f"\n  axes={written(axes)}  # {_coverage(outputs)}" for axes, outputs in fitting[:MOST_OFFERS])
        return PermlabError(f"{self} The model runs with each of these lines:{lines}" if lines else str(self))


def _tried(subject: Any) -> Any:
    """The subject's `Outputs`. Raises unless they can also be read with fewer examples, or else fewer elements."""
    with subject.sandboxed(), torch.enable_grad():
        outputs = subject.find_outputs(subject.leaves(subject.given), subject.declared)
        structure, axis = subject.structure, subject.structure.schema.main
        others = other_batches(structure, subject.given, [axis])
        examples = others.get(BATCH) or others[axis]
        outputs.read(subject.leaves(examples), examples)
    return outputs


def _coverage(outputs: Any) -> str:
    """What an audit with this reading tests, so that a pass is not taken for more."""
    structure, axes = outputs.structure, outputs.structure.schema.axes.values()
    tested = {"padding": any(axis.padded for axis in axes), "batch": structure.batched}
    untested = " or ".join(check for check, is_tested in tested.items() if not is_tested)
    return structure.description + (f"; no test of {untested}" if untested else "")


def require_elements_first(model: Any, inputs: Any) -> None:
    """Refuse one array that a convolution takes with its channels first, as PointNet does."""
    shape: tuple[int, ...] = getattr(inputs, "shape", ())
    weight = first_weight(model) if len(shape) == 3 and 1 < shape[1] < shape[2] else None
    if weight is not None and weight.shape[1:] == (shape[1], 1):
        raise PermlabError(
            f"the model's first layer takes the axis of length {shape[1]} for its channels, so the elements may lie on "
            'the last axis; pass axes="b _ n" if they do, and otherwise Sets(x)'
        )


def likely_axes(tensors: Named) -> list[dict[str, Spec]]:
    """Declarations of all the tensors that agree with their shapes, the most usual layouts first."""
    offers = [specs for names in _layouts(tensors) for specs in _roles(tensors, names)]
    return [specs for place, specs in enumerate(offers) if specs not in offers[:place]]


def other_specs(examples: Examples, axis: str) -> Iterator[tuple[str, Spec]]:
    """Other declarations of one tensor, in case the guess about `axis` was wrong.

    Its elements may lie on another axis, as where the channels come first. Beside other tensors, it may also hold
    features that are as many as the elements, or the positions of some elements.
    """
    schema, first = examples[0].schema, examples[0]
    for key, spec in ((key, field.spec) for key, field in reversed([*schema.fields.items()]) if field.is_data):
        names = own_names(spec)
        without = [OTHER if name == axis else name for name in names]
        free = [dim for dim, name in enumerate(names[: -1 if isinstance(spec, Irreps) else None]) if name == OTHER]
        for dim in free if names.count(axis) == 1 else ():
            text = " ".join([*without[:dim], axis, *without[dim + 1 :]])
            yield key, text if isinstance(spec, str) else replace(spec, axes=text)
        if isinstance(spec, str) and key not in schema.features(axis)[:1]:
            texts = list(dict.fromkeys([spec, " ".join(without)]))
            yield from ((key, text) for text in texts[1:] if not free)
            yield from ((key, Index(text, into=axis)) for text in texts if is_integer(first.tensors[key]))


def _layouts(tensors: Named) -> Iterator[dict[str, str]]:
    leading = list(dict.fromkeys(len(tensor) for tensor in tensors.values()))
    if len(leading) == 1 and any(tensor.ndim > 1 for tensor in tensors.values()):
        yield _named(tensors, lambda tensor: (0, 1))
        yield _named(tensors, lambda tensor: (0, tensor.ndim - 1))
    if len({tensor.shape[min(1, tensor.ndim - 1)] for tensor in tensors.values()}) == 1:  # time comes first
        yield _named(tensors, lambda tensor: (1, 0) if tensor.ndim > 1 else (0, None))
    if len(leading) > 1:  # the last tensor is the batch, and the others serve all of it
        yield _named(tensors, lambda tensor: (0, None) if len(tensor) == leading[-1] else (None, 0))
    yield _named(tensors, lambda tensor: (None, 1 if _may_list_edges(tensor) else 0))


def _named(tensors: Named, dims_of: Callable[[Tensor], tuple[int | None, int | None]]) -> dict[str, str]:
    """Name the axes that `dims_of` gives for the examples and the elements. Equal lengths get one name."""
    letters, by_length, named = axis_letters(()), dict[int, str](), {}
    for key, tensor in tensors.items():
        batch, elements = dims_of(tensor)
        names = {batch: BATCH}
        if elements is not None and elements < tensor.ndim and elements != batch:
            length = tensor.shape[elements]
            names[elements] = by_length[length] = by_length.get(length) or next(letters)
        named[key] = filled(tensor, names)
    return named


def _may_list_edges(tensor: Tensor) -> bool:
    return is_integer(tensor) and tensor.shape[:-1] == (2,)


def _roles(tensors: Named, names: dict[str, str]) -> Iterator[dict[str, Spec]]:
    """The readings in which a mask marks real elements or padding, and a vector of integers is data or not."""
    for usual in (True, False):
        specs: dict[str, Spec] = {}
        for (key, tensor), text in zip(tensors.items(), names.values(), strict=True):
            if looks_like_mask(key, tensor):
                specs[key] = Mask(text, real=usual)
            elif usual and text == BATCH and is_integer(tensor) and (axis := _holding(tensor, tensors, names)):
                specs[key] = Lengths(BATCH, of=axis)
            elif usual and text != BATCH and may_name_examples(tensor):
                specs[key] = Index(text, into=BATCH)
            elif _may_list_edges(tensor) and text[0] == OTHER and (axis := _holding(tensor + 1, tensors, names)):
                specs[key] = Index(text, into=axis)
            else:
                specs[key] = text
        if any(map(element_axes, names.values())):  # or no order would be tested
            yield specs


def _holding(values: Tensor, tensors: Named, names: dict[str, str]) -> str | None:
    """The first axis of elements whose length is at least the largest of the values."""
    lengths = (pair for key, each in tensors.items() for pair in zip(names_of(names[key]), each.shape, strict=True))
    return next((name for name, length in lengths if name not in (BATCH, OTHER) and (values <= length).all()), None)
