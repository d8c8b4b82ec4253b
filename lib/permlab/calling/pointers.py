"""Outputs that hold the positions of elements, as those of `argmax`, `topk` and a pointer network do.

Classes are integers too. Two experiments tell them apart. In other orders, positions follow their elements, and classes
stay. If the model depends on order, neither holds, but a position still fits into a set of any size.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle

import torch

from permlab._core import as_generator
from permlab._core.nested import Path
from permlab.calling.clues import is_integer
from permlab.calling.declarations import BATCH, OTHER, Index, Spec
from permlab.calling.example import Examples
from permlab.calling.outputs import Leaves, Outputs, Unreadable
from permlab.calling.structure import Structure

_ORDERS = 8


class Pointers:
    """The experiments on one model. `run` gives its outputs for some examples, or None if it fails on them."""

    def __init__(
        self, structure: Structure, examples: Examples, answer: Leaves, run: Callable[[Examples], Leaves | None]
    ) -> None:
        self.structure, self.examples, self.answer, self.run = structure, examples, answer, run
        self._runs: list[tuple[Leaves, Examples]] = []

    def spec(self, path: Path, names: list[str]) -> Spec:
        """The declaration of an output with these axes: an `Index` if it holds positions, and otherwise data."""
        data, values = " ".join(names), self.answer[path]
        if not is_integer(values) or not values.numel():
            return data
        indices = [each for each in self._indices(names) if values.max() < self._count(each.into, self.examples)]
        if not indices or self._agreement(path, data, orders=1) == 1:
            return data
        best = max(indices, key=partial(self._agreement, path))
        following = self._agreement(path, best)
        largest = max(int(leaves.get(path, values).max()) for leaves, _ in self._shuffled())
        is_likely = following > self._agreement(path, data) or largest > 1  # Two classes fit into almost any set.
        return best if following == 1 or (is_likely and self._stays_inside(path, best.into, largest)) else data

    def _indices(self, names: list[str]) -> Iterator[Index]:
        """The rows of an output may belong to the elements, as lists of neighbours do, or be a ranking of them."""
        for axis in self.structure.schema.axes.values():
            if axis.resizable and not (axis.ordered or axis.of_edges):
                yield Index(" ".join(names), into=axis.name)
                if BATCH in names or not self.structure.batched:
                    yield Index(" ".join(OTHER if name == axis.name else name for name in names), into=axis.name)

    def _count(self, axis: str, examples: Examples) -> int:
        """The number of positions that an output may name."""
        widths = [example.width(axis) for example in examples]
        return sum(widths) if self.structure.packed else max(widths)

    def _shuffled(self, orders: int = _ORDERS) -> list[tuple[Leaves, Examples]]:
        """The outputs in other orders, with their examples. The first order leaves no element in its place."""
        while len(self._runs) < orders:
            generator = as_generator(len(self._runs)) if self._runs else None
            batch = tuple(each.shuffled(generator) for each in self.examples)
            self._runs.append((self.run(batch) or {}, batch))
        return self._runs[:orders]

    def _agreement(self, path: Path, spec: Spec, orders: int = _ORDERS) -> float:
        """The share of an output's entries that are the same in the other orders, if it is read in this way."""
        outputs = Outputs(self.structure, {path: spec}, lambda examples: self.run(examples) or {})
        with suppress(Unreadable, RuntimeError):  # The output may change its shape with the order.
            given, *others = (outputs.flat(*each) for each in ((self.answer, self.examples), *self._shuffled(orders)))
            return float((torch.stack(others) == given).double().mean())
        return 0.0

    def _stays_inside(self, path: Path, axis: str, largest: int) -> bool:
        """Whether the model runs on some smaller sets, and gives only positions that those have."""
        answers = []
        # One element tells most, since its only position is 0. But a model such as `topk` needs more.
        for size, (_, batch) in zip(cycle([1, 1, 2, max(1, largest)]), self._shuffled()):
            smaller = tuple(each.narrowed(axis, size) for each in batch)
            if path in (leaves := self.run(smaller) or {}):
                answers.append((leaves[path] < self._count(axis, smaller)).all())
        return bool(answers) and all(answers)
