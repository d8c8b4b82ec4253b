"""The axes of a model's outputs: as the user declares them, or as the shapes show when the inputs change size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import torch

from permlab._core import PermlabError, plural
from permlab._core.nested import Path, branches
from permlab.calling.declarations import BATCH, OTHER, Index, Lengths, Mask, Spec, fitted, names_of, written
from permlab.calling.example import Examples
from permlab.calling.outputs import Call, Leaves, Outputs, Unreadable, label, lengths_along, stacked
from permlab.calling.pointers import Pointers
from permlab.calling.structure import Structure
from permlab.calling.turning import with_types

OUTPUTS = ("invariant", "equivariant")

_SELECT = "declare its axes with returns=, or select another output, as in lambda *inputs: model(*inputs)[0]"
_ROUNDING = 1e-5

Observation = tuple[Examples, Sequence[int]]
"""Some examples, and the shape that a tensor had when the model ran on them."""


def find_outputs(
    structure: Structure,
    examples: Examples,
    answer: Leaves,
    call: Call,
    *,
    output: str | None = None,
    returns: Any = None,
    losses: bool = False,
    model: Any = None,
    known: Mapping[Path, Spec] = {},
) -> Outputs:
    """How to read what a model returns.

    Args:
        examples: A batch.
        answer: What the model has returned for it.
        call: Runs the model. It may be called once for each axis and once for the batch, and may raise.
        output: As for `audit`.
        returns: As for `audit`.
        losses: Whether to read one number for the whole batch that `returns` does not declare.
        model: The model, whose names may tell which outputs turn with the structure's group.
        known: How the outputs of an earlier call have turned. That is not tested again for those with the same axes.
    """
    wanted, as_returned = output, answer
    if structure.group and output == "equivariant":  # An output may turn, and have no row for each element.
        output = None
    lists = _lists(structure, examples, answer, call) if structure.has_lists else set()
    answer = stacked(answer, lists)
    specs = dict(_declared(returns, answer, structure)) if returns is not None else {}
    search = _Search(structure, examples, answer, lambda others: stacked(call(others), lists), output)
    found = {path: search.names(path) for path in answer if path not in specs}
    if output == "equivariant" and not specs and not any(set(names) - {BATCH, OTHER} for names in found.values()):
        raise Unreadable(
            f"the model returned shape {tuple(next(iter(answer.values())).shape)}, but an equivariant output has a "
            f"row for each element; pass output='invariant' for one answer for each example, {_SELECT}"
        )
    totals = [path for path, names in found.items() if structure.batched and not set(names) - {OTHER}]
    for path in totals if len(examples) > 1 else ():
        # One number is a loss or a metric, unless an answer for each example is expected.
        if answer[path].numel() > 1 or not (losses or output is None or len(totals) < len(answer)):
            raise Unreadable(
                f"the model returned shape {tuple(answer[path].shape)} for {len(examples)} examples; if the input is "
                'one set, pass axes="n _". Otherwise put the examples on the first axis, pass training=True for a '
                f"loss, {_SELECT}"
            )
    unread = () if losses or len(totals) == len(answer) else totals
    pointers = Pointers(structure, examples, answer, search.tried)
    specs |= {path: " ".join(names) if path in totals else pointers.spec(path, names) for path, names in found.items()}
    specs |= dict.fromkeys(unread)
    outputs = Outputs(structure, {path: specs[path] for path in answer}, call, lists)
    if not structure.group:
        return outputs
    same = {path: spec for path, spec in known.items() if path in found and list(names_of(spec)) == found[path]}
    return with_types(outputs.redeclared(structure, same), as_returned, found.keys() - same, model, wanted)


def _lists(structure: Structure, examples: Examples, answer: Leaves, call: Call) -> set[Path]:
    """The paths of the returned lists that have an entry for each example. Their lengths follow the batch."""
    with suppress(Exception):  # A model may accept only one size.
        changed = set(answer) ^ set(call(other_batches(structure, examples, ())[BATCH]))
        places = ((path[:depth], path[depth:]) for path in changed for depth in range(len(path)))
        return {start for start, rest in places if rest[0] == 1 and (*start, 0, *rest[1:]) in set(answer) - changed}
    return set()


def _declared(returns: Any, answer: Leaves, structure: Structure, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The user's declarations. One that stands for a tuple or a mapping applies to every tensor in it."""
    inside = [each for each in answer if each[: len(path)] == path]
    if not inside and returns is not None:
        listed = ", ".join(f"{label(each)} of shape {tuple(leaf.shape)}" for each, leaf in answer.items())
        raise PermlabError(f"returns declares {label(path)}, but the model returned {listed}; mirror those in returns")
    items = branches(returns)
    if items is None:
        for each in inside:
            yield each, None if returns is None else _checked(returns, each, answer, structure)
        return
    keys = list(dict.fromkeys(each[len(path)] for each in inside if len(each) > len(path)))
    by_place = not isinstance(returns, Mapping) and len(keys) == len(items) and isinstance(keys[0], str)
    for key, item in items:
        yield from _declared(item, answer, structure, (*path, keys[key] if by_place else key))


def _checked(spec: Any, path: Path, answer: Leaves, structure: Structure) -> Spec:
    spec, axes = fitted(spec, answer[path].shape, label(path)), structure.schema.axes
    if structure.in_one_row and isinstance(spec, str) and set(names_of(spec)) & set(axes):
        spec = " ".join(OTHER if name == BATCH else name for name in names_of(spec))
    unknown = [name for name in names_of(spec) if name not in (BATCH, OTHER, *axes)]
    if isinstance(spec, Index) and spec.into not in axes:
        unknown = [spec.into]
    elif any(axis.ordered for axis in axes.values()) or isinstance(spec, Mask | Lengths):
        return spec  # the model may derive an axis from a sequence
    if unknown:
        raise PermlabError(
            f"{label(path)} is declared as {written(spec)}, but no input has the axis {unknown[0]}; "
            f"write _ for it, or one of {', '.join(axes)}"
        )
    return spec


def other_batches(structure: Structure, examples: Examples, axes: Sequence[str]) -> dict[str, Examples]:
    """For the batch and for each of these axes, nearly the same inputs with another length along it."""
    batches = {}
    if structure.batched:
        batches[BATCH] = examples[:1] if len(examples) > 1 else (*examples, replace(examples[0], name=-1))
    for axis in (axis for axis in axes if structure.schema.axes[axis].resizable):
        widest = max(example.width(axis) for example in examples)
        if widest <= 2:  # one element alone would be squeezed away by some models
            batches[axis] = tuple(each.extended(axis, torch.arange(each.width(axis))[-1:]) for each in examples)
        else:  # a model may subsample a sequence, and then a small change in length would not show
            less = max(1, widest // 3) if structure.schema.axes[axis].ordered else 1
            batches[axis] = tuple(each.narrowed(axis, max(1, each.width(axis) - less)) for each in examples)
    return {axis: batch for axis, batch in batches.items() if structure.can_join(batch)}


def candidates(structure: Structure, seen: Sequence[Observation], axes: Sequence[str]) -> list[list[str]]:
    """For each axis of a tensor, the axes of the inputs that have had its length in every observation."""
    ndim = max(len(shape) for _, shape in seen)
    seen = [(examples, shape) for examples, shape in seen if len(shape) == ndim]
    counting = [dim for dim in range(ndim) if all(shape[dim] == len(examples) for examples, shape in seen)]
    if len({len(examples) for examples, _ in seen}) == 1:  # without a second count, only the usual positions are tried
        declared = [names_of(field.spec) for field in structure.schema.fields.values()]
        usual = {names.index(BATCH) for names in declared if BATCH in names}
        counting = [dim for dim in counting if dim in {0, *usual}]
    batch = counting[0] if counting and structure.batched else None

    def fits(dim: int, axis: str) -> bool:
        return all(shape[dim] in lengths_along(axis, examples, batch is not None) for examples, shape in seen)

    return [[BATCH] if dim == batch else [axis for axis in axes if fits(dim, axis)] for dim in range(ndim)]


class _Search:
    """Finds the axes of undeclared outputs. Each further call of the model is made once, when it is first needed."""

    def __init__(self, structure: Structure, examples: Examples, answer: Leaves, call: Call, output: str | None):
        self.structure, self.examples, self.answer, self.call, self.output = structure, examples, answer, call, output
        self.axes = examples[0].schema.axes
        following = (axis for axis in self.axes.values() if output != "invariant" or axis.ordered)
        self.followed = [axis.name for axis in following if axis.resizable]
        self._rolled: dict[str, tuple[Examples, Leaves | None]] = {}

    def tried(self, examples: Examples) -> Leaves | None:
        with suppress(Exception):  # A model may accept only one size. The axes are then inferred without this call.
            return self.call(examples)
        return None

    @cached_property
    def resized(self) -> dict[str, tuple[Examples, Leaves]]:
        """What the model returns at other sizes. An axis is resized only if an output may run over it."""

        def may_show(axis: str) -> bool:
            lengths = lengths_along(axis, self.examples, True) | lengths_along(axis, self.examples, False)
            lengths |= set() if self.axes[axis].ordered else {self.examples[0].width(axis) + 1}  # with a class token
            is_sequence = self.axes[axis].ordered and self.axes[axis].padded
            return any(lengths & set(leaf.shape) or (is_sequence and leaf.ndim > 1) for leaf in self.answer.values())

        batches = other_batches(self.structure, self.examples, list(filter(may_show, self.followed)))
        found = {axis: (batch, leaves) for axis, batch in batches.items() if (leaves := self.tried(batch))}
        # A model that takes only one batch size may still broadcast a single example to that size.
        count, alone = len(self.examples), found[BATCH][1].values() if BATCH in found else ()
        is_unchanged = count > 1 and any(leaf.shape[:1] == (count,) for leaf in alone)
        if is_unchanged and not self.tried((*self.examples, replace(self.examples[0], name=-1))):
            del found[BATCH]
        return found

    def names(self, path: Path) -> list[str]:
        shape = self.answer[path].shape
        if not shape and len(self.examples) > 1:
            return []
        shapes = {axis: (batch, leaves[path].shape) for axis, (batch, leaves) in self.resized.items() if path in leaves}
        options = candidates(self.structure, [(self.examples, shape), *shapes.values()], self.followed)
        names = [BATCH if each == [BATCH] else OTHER for each in options]
        for axis in self.followed:
            dims = tuple(dim for dim, each in enumerate(options) if axis in each and names[dim] == OTHER)
            for dim in self._chosen(path, names, axis, dims) if dims else ():
                names[dim] = axis
        for axis, (_, other) in shapes.items():
            if axis != BATCH and not self.axes[axis].ordered and axis not in names and len(other) == len(names):
                self._refuse_extra_rows(path, names, axis)
            if axis != BATCH and self.axes[axis].ordered and self.axes[axis].padded and len(other) == len(names):
                changed = [dim for dim, length in enumerate(shape) if length != other[dim] and names[dim] == OTHER]
                names = [f"{axis}'" if dim in changed else name for dim, name in enumerate(names)]
        return names

    def _refuse_extra_rows(self, path: Path, names: list[str], axis: str) -> None:
        """Rows that follow the elements cannot be compared if a class token stands somewhere among them."""
        (batch, leaves), old = self.resized[axis], self.examples[0].width(axis)
        pairs = zip(self.answer[path].shape, leaves[path].shape, strict=True)
        extra = [was - old for was, now in pairs if was - old == now - batch[0].width(axis) > 0]
        if extra and not self.structure.packed and self._change(path, names, axis, ()) > _ROUNDING:
            raise Unreadable(
                f"{label(path)} has {plural(extra[0], 'row')} more than there are elements, as it would with a class "
                "token; pass a function that returns the two parts apart, as in (out[:, 0], out[:, 1:])"
            )

    def _chosen(self, path: Path, names: list[str], axis: str, dims: tuple[int, ...]) -> tuple[int, ...]:
        """Of the axes that have the right length, those that follow an order. Features may have that length too."""
        certain = axis in self.resized
        if self.axes[axis].ordered or (certain and self.output == "equivariant"):
            return dims if certain else dims[:1]
        # A last axis of the right length, in a model that takes only one size, more likely holds classes.
        counts = (0, 1) if dims == (len(names) - 1,) and self.output is None else (1, 2, 0)
        choices = [dims, ()] if certain else [each for count in counts for each in combinations(dims, count)]
        changes = {choice: self._change(path, names, axis, choice) for choice in choices}
        enough = 10 * max(min(changes.values()), _ROUNDING)
        return next(choice for choice, change in changes.items() if change <= enough)

    def _change(self, path: Path, names: list[str], axis: str, dims: tuple[int, ...]) -> float:
        """How much a tensor changes when `axis` is rotated, if these of its axes are taken to follow."""
        if axis not in self._rolled:
            rolled = tuple(each.reordered(axis, torch.arange(each.size(axis)).roll(1)) for each in self.examples)
            self._rolled[axis] = rolled, self.tried(rolled)
        rolled, leaves = self._rolled[axis]
        spec = " ".join(axis if dim in dims else name for dim, name in enumerate(names))
        outputs = Outputs(self.structure, {path: spec}, self.call)
        try:
            first, second = outputs.flat(self.answer, self.examples), outputs.flat(leaves or {}, rolled)
        except Unreadable:
            return torch.inf
        if first.shape != second.shape or not first.numel():
            return torch.inf
        return float((first - second).abs().max() / first.abs().max().clamp_min(1e-300))
