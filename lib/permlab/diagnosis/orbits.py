"""Running a model on many rearrangements of its examples, whatever form its inputs have.

The figures are those of a plain loop, which runs one example alone and without its padding, in one order after
another. Many orders share a call only where a comparison with that loop shows the same outputs.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, temporarily, whole_number
from permlab._core.randomness import IS_WATCHING
from permlab.calling import (
    Declared,
    Example,
    Examples,
    Index,
    Leaves,
    Structure,
    Unreadable,
    as_real,
    is_plain_batch,
    named_leaves,
)
from permlab.calling.clues import is_integer
from permlab.calling.isolation import is_built_in
from permlab.calling.kinds import read_inputs
from permlab.calling.offers import require_elements_first
from permlab.calling.padding import Padding, named_padding
from permlab.calling.sandbox import Sandbox
from permlab.calling.styles import CallStyle, StyledSubject, call_styles
from permlab.calling.unmasked import has_run
from permlab.diagnosis.manner import PLACES, Manner, first_draws, global_states, next_draws
from permlab.diagnosis.moves import Moves, axis_to_reorder
from permlab.symmetry.batches import Batch, Sets, first_weight, on_model_device, real_first

_ELEMENTS_AT_ONCE, _EXAMPLES_FOR_THE_AXES, _ROUNDING_UNITS = 2048, 8, 300
_COMPARED, _COMPARED_IF_SUSPECT = 2, 16
"""How many outputs of a shared call are compared with the plain loop. A model is suspect if it draws or has state."""


class Orbits(StyledSubject):
    """A subject whose examples are rearranged. It runs inside `with orbits.running()`."""

    def __init__(self, model: Any, inputs: Any, manner: Manner) -> None:
        super().__init__(model, inputs, declared := manner.declared)
        self.manner, self._libraries, self.doubts_mask = manner, self.conversions, not is_built_in(model)
        self.batch: Batch | None = None
        """The inputs, if they are a dense batch. It is rearranged as a whole, which is much quicker."""
        is_declared = manner.axis or declared.axes or declared.ordered or declared.returns or declared.group
        if is_declared or not (isinstance(inputs, Tensor | Batch) or is_plain_batch(inputs)):
            self.axis = self.structure.schema.main if declared.group else axis_to_reorder(self.structure, manner.axis)
            examples = map(self._examples.get, range(max(self._examples) + 1))
            self.sizes: list[int] = [example.size(self.axis) if example else 0 for example in examples]
            self._is_unmasked = self.structure.schema.axes[self.axis].unmasked
            return
        require_elements_first(model, inputs)
        self.batch, self.axis = on_model_device(model, inputs), "n"
        real = self.batch.mask
        self._is_unmasked = real is None and has_run(self.batch.x, model) and self._whole.schema.axes["n"].unmasked
        real = self._whole.real("n", len(self.batch)) if self._is_unmasked else real
        self.sizes = [self.batch.n] * len(self.batch) if real is None else real.sum(1).tolist()
        self._real = real

    @cached_property
    def _trimmed(self) -> Batch:
        """The dense batch with its padding last."""
        assert self.batch is not None
        return self.batch.trimmed()

    @cached_property
    def _places(self) -> Tensor | None:
        """The positions of each example of a padded dense batch, with those of the real elements first."""
        return None if self._real is None else real_first(self._real.cpu())

    @cached_property
    def _whole(self) -> Structure:
        return self.structure if self.batch is None else read_inputs(self.batch, model=self.model)

    @cached_property
    def _examples(self) -> dict[int, Example]:
        """Each example that is not empty, by its place in the batch."""
        return {example.name: example for example in self._whole.examples}

    @property
    def reading(self) -> str:
        """How the inputs were read, as arguments that the user can paste. A dense batch leaves nothing to guess."""
        return self.structure.reading if self.batch is None else ""

    @property
    def further_sets(self) -> list[str]:
        """The axes of the sets that keep their order, unless the user has chosen the `axis`."""
        if self.batch is not None or self.manner.axis or self.declared.group:
            return []
        axes = (each for each in self.structure.schema.axes.values() if each.resizable and not each.of_edges)
        return [each.name for each in axes if not each.ordered and each.name != self.axis]

    @property
    def warnings(self) -> tuple[str, ...]:
        """What is doubtful in that reading, and the sets that keep their order."""
        only = f"Only the axis {self.axis} was reordered."
        kept = tuple(f'{only} To measure {name}, pass axis="{name}".' for name in self.further_sets)
        return (*self.structure.warnings, *kept) if self.batch is None else ()

    def example(self, row: int) -> Example:
        if row not in self._examples:
            raise PermlabError(f"example {row} is empty; choose one that has elements")
        return self._examples[row]

    def one(self, example: int | None) -> int:
        """Check the argument `example` of a diagnosis."""
        if example is None and len(self.sizes) != 1:
            raise PermlabError(
                f"the input holds {len(self.sizes)} examples but an orbit belongs to one; "
                "pass inputs[:1] or example=0, or x[None] for a single set"
            )
        return whole_number("example", example or 0, 0, len(self.sizes) - 1)

    def at_once(self, row: int) -> int:
        """How many rearrangements of an example of this size may share a call."""
        if self.batch is None:
            return max(1, min(_ELEMENTS_AT_ONCE // self._elements(row), self.manner.most_at_once))
        n = self.sizes[row]
        most = min(1024, 2**13 // n) if self.batch.x.is_cpu else 2048  # a CPU is quickest on what fits its cache
        return min(max(len(self.sizes), min(most, 2**20 // n**2)), self.manner.most_at_once)

    def _elements(self, row: int) -> int:
        """The number of an example's positions along all its axes."""
        return sum(map(self._examples[row].width, self._examples[row].slots))

    @contextmanager
    def running(self) -> Iterator[Self]:
        """Put the model in evaluation mode, without gradients. Afterward it is as it was."""
        manner, is_module = self.manner, isinstance(self.model, nn.Module)
        # A module that is known to draw nothing and to change nothing needs no sandbox, and so waits for no thread.
        is_quiet = is_module and manner.together and not (manner.stateful or manner.draws or manner.is_in_training)
        is_quiet = is_quiet and not any(layer.training for layer in self.model.modules())
        with nullcontext(Sandbox(copies=False)) if is_quiet else self.sandboxed() as self.sandbox, torch.no_grad():
            if manner.style:
                self.use(manner.style)
            with nullcontext() if is_module else self.sandbox.adopting():
                yield self

    def in_orders(self, row: int, orders: Tensor, entry: int | None = None) -> Tensor:
        """`run` for one example in each of `(m, n)` orders."""
        return self.run(Moves(torch.full((len(orders),), row), orders), entry)

    def run(self, moves: Moves, entry: int | None = None) -> Tensor:
        """The flat output after each move, as `(moves, outputs)` on the CPU, or only one `entry` of it.

        Rows that belong to elements are lined up by element. For an `entry` after mixing, they are summed.
        """
        self._sums = entry is not None and moves.positions is not None
        outputs = self._in_lots(moves)
        if not (math.isfinite(outputs.sum().item()) or outputs.isfinite().all()):  # The first test is the quicker one.
            raise PermlabError("the model returned NaN or infinity for this input; try less extreme values")
        return outputs if entry is None else outputs[:, whole_number("entry", entry, 0, outputs.shape[1] - 1), None]

    def _in_lots(self, moves: Moves) -> Tensor:
        """All lots are cut before the first call, since each call drives that code out of the processor's cache."""
        if len(moves) <= (size := self.at_once(moves.row)):
            return self._quickly(moves)
        lots = [moves[start : start + size] for start in range(0, len(moves), size)]
        return torch.cat(list(map(self._quickly, lots)))

    def _quickly(self, moves: Moves) -> Tensor:
        """The result of `_loop`, from one call if that gives the same."""
        manner = self.manner
        if manner.together.get(True):
            return self._shared(moves)
        if (several := moves.row != moves.examples[-1]) in manner.together:
            return self._shared(moves) if manner.together[several] else self._loop(moves)
        first = self._loop(moves[:1]) if manner.style else self._first_call(moves[:1])
        self.undo()
        count = _COMPARED_IF_SUSPECT if manner.stateful or manner.draws else _COMPARED
        try:
            # The output that is farthest from the first is compared too, since two equal outputs would show less.
            numbers = _as_numbers(shared := self._shared(moves))
            farthest = len(moves) - 1 - int(abs(numbers - numbers[0]).sum(1)[::-1].argmax())
            tried = [*(step * len(moves) // (count - 1) for step in range(count - 1)), farthest]
            if self._agree(torch.cat([first, self._loop(moves, tried[1:])]), shared, tried):
                manner.together[several] = True
                return shared
        except Exception as error:  # The loop is always right, and it raises any error that is the model's own.
            if isinstance(error, Unreadable) and "outputs" not in vars(self):  # The audit refuses these inputs too.
                raise
        repeated = self._loop(moves, [0] * count)
        if not self._agree(repeated, repeated, [0] * count):
            if manner.stateful and not manner.drifts:
                manner.drifts = True
                return self._quickly(moves)
            raise PermlabError(
                "the model gives different outputs for the same input in the same order, even in evaluation mode, so "
                "the effect of order cannot be measured; fix its seed or remove its randomness, which audit locates, "
                "and keep any state that it changes in a module's attributes"
            )
        manner.together[several] = False
        return self._loop(moves)

    def _agree(self, outputs: Tensor, others: Tensor, rows: list[int]) -> bool:
        """Whether outputs equal some rows of others up to rounding, in the coarsest type that the model uses."""
        first, second = _as_numbers(outputs), _as_numbers(others)[rows]
        floats = [each for each in (outputs, self._weight()) if each is not None and each.is_floating_point()]
        unit = max((torch.finfo(each.dtype).eps for each in floats), default=0.0)
        tolerance = min(_ROUNDING_UNITS * unit, unit**0.5) * abs(first).max()
        if first.shape != second.shape:
            return False
        return abs(first - second).max() <= tolerance < np.inf or np.array_equal(first, second, equal_nan=True)

    def _loop(self, moves: Moves, indices: list[int] | None = None) -> Tensor:
        """One call for each move. A model with a cache first sees the given order, so that a stale cache shows."""
        outputs, row = [], None
        for index in indices or range(len(moves)):
            move = moves[index : index + 1]
            if self.manner.drifts:
                self.undo()
            elif self.manner.stateful and row != (row := move.row):
                self._shared(move.undone())
            outputs.append(self._read(move))
        return torch.cat(outputs)

    def _shared(self, moves: Moves) -> Tensor:
        if self.manner.stateful:
            self.undo()
        return self._read(moves)

    def _first_call(self, move: Moves) -> Tensor:
        """Find a manner in which the model runs. If there is none, raise the error of the most usual one."""
        manner, weight, errors = self.manner, self._weight(), list[Exception]()
        own = [] if weight is None else [weight.dtype]
        dtypes = own if own and first_weight(self.model) is not None else [None, *own]

        def attempt() -> Tensor:  # For a function, `running` already adopts the modules that it calls.
            with self.sandbox.adopting() if isinstance(self.model, nn.Module) else nullcontext():
                return self._read(move)

        states = global_states() if IS_WATCHING.get() else None  # Its sandbox is not seeded, and must not draw.
        # Padding without a mask stays in place, as it does in the audit.
        for manner.place in PLACES[self._is_unmasked :]:
            if (outputs := self.search(call_styles(self._libraries, dtypes), attempt, Exception)) is not None:
                manner.style, manner.padding = self.style, self.padding
                manner.draws = states != global_states() if states else next_draws() != first_draws()
                return outputs
            errors += self.problems.values()
        raise errors[0]

    def _weight(self) -> Tensor | None:
        """One weight of the modules that the model uses, if they have any. It shows their precision."""
        return next((each for each in map(first_weight, self.sandbox.layers) if each is not None), None)

    def undo(self) -> None:
        self.manner.stateful |= self.sandbox.reset()

    def use(self, style: CallStyle) -> None:
        """What was learnt in another style is forgotten."""
        super().use(style)
        self.padding, self._reads_dense = self.manner.padding, self.manner.place != "in its batch"
        for name in ("outputs",) if self.batch is None else ("outputs", "structure"):
            vars(self).pop(name, None)

    @cached_property
    def structure(self) -> Structure:
        """A few examples of a dense batch suffice to learn its axes."""
        if self.batch is None:
            return super().structure
        if self._is_unmasked or self.manner.place == "in its batch":
            return self._whole
        few = torch.tensor(self.sizes).topk(min(len(self.sizes), _EXAMPLES_FOR_THE_AXES)).indices
        return read_inputs(self.batch[few], model=self.model, find_padding=False)

    def find_outputs(self, answer: Leaves, declared: Declared) -> Any:
        outputs = super().find_outputs(answer, declared)
        self.undo()
        return outputs

    def leaves(self, examples: Examples, fresh: bool = True) -> Leaves:
        """With `fresh`, what the last call left in the model is undone first."""
        if fresh:
            self.undo()
        return super().leaves(tuple(example.map(self.style.cast) for example in examples))

    def leaves_in_trial(self, batch: Batch) -> Leaves:
        self.undo()
        return dict(named_leaves(self.call(batch.with_values(*map(Tensor.clone, batch.values))), numbers=True))

    def settle_padding(self, batch: Batch) -> Padding:
        """A batch without padding needs only a short trial. The long ones wait until some batch has padding."""
        manner = self.manner
        if self.doubts_mask and batch.real.all():
            manner.without_padding = manner.without_padding or self._short_trial(batch)
            if manner.without_padding:
                return manner.without_padding
        found = super().settle_padding(batch)
        manner.padding = self.padding if manner.style else None
        return found

    def _short_trial(self, batch: Batch) -> Padding | None:
        """The padding as the names say, if a mask that hides nothing then equals no mask, and its opposite does not."""
        named = named_padding(self.model, len(batch.values))
        with temporarily(self, padding=named), suppress(Exception):  # The long trials then decide.
            batches = (type(batch)(*[*batch.values, mask]) for mask in (~batch.real, None, batch.real))
            hidden, unmasked, shown = ([*map(Tensor.clone, self.leaves_in_trial(each).values())] for each in batches)
            if all(map(torch.equal, unmasked, shown)) and not all(map(torch.equal, hidden, shown)):
                return named
        return None

    def _read(self, moves: Moves) -> Tensor:
        """The flat outputs of one call."""
        if self.batch is not None and self._reads_dense and (rows := self._read_dense(self.batch, moves)) is not None:
            return rows
        self._reads_dense = False
        outputs, row = self.outputs, moves.row
        if moves.positions is not None and any(isinstance(spec, Index) for spec in outputs.specs.values()):
            raise PermlabError(
                "the model returns positions of elements, and a mean of orders has no such elements; "
                "return the scores, or use sensitivity"
            )
        given = [self._examples[row] for row in moves.examples]
        if self.manner.place == "trimmed":
            given = list(map({each: each.trimmed() for each in set(given)}.__getitem__, given))
        moved = tuple(replace(moves[i : i + 1].on_example(each, self.axis), name=i) for i, each in enumerate(given))
        alone = self.manner.place == "in its batch" or outputs.totals or moved[0].schema.axes[self.axis].shared
        if len(moved) > 1 and (alone or not self.structure.can_join(moved)):
            raise PermlabError("the model takes one order at a time")
        batch = moved
        if self.manner.place == "in its batch":
            batch = tuple(moved[0] if name == row else each for name, each in self._examples.items())
        read = outputs.read(self.leaves(batch, fresh=False), batch, summed_axis=self.axis if self._sums else None)
        return torch.stack([torch.cat([*own.values()]) for own, each in zip(read, batch, strict=True) if each in moved])

    def _read_dense(self, batch: Batch, moves: Moves) -> Tensor | None:
        """The same for a dense batch, or None for unusual axes. `outputs` is asked only where a shape leaves doubt."""
        count, size, parts, places = len(moves), self.sizes[moves.row], [], None
        if self.manner.place == "trimmed":
            batch = self._trimmed
        elif self._places is not None:
            places = self._places[moves.rows, :size]
        moved = moves.on_batch(batch, size, places)
        if self.style.dtype and any(each.dtype != self.style.dtype for each in moved.values):
            moved = moved.with_values(*map(self.style.cast, moved.values))
        for path, leaf in named_leaves(self.call(moved), numbers=True):
            has_rows = not {moved.n, size}.isdisjoint(leaf.shape[1:]) or moved.n + 1 in leaf.shape[1:-1]
            if leaf.shape[:1] != (count,) or has_rows or is_integer(leaf):
                spec = str(self.outputs.declared[path])
                if re.fullmatch("b n( _)*", spec) and moves.positions is None and leaf.shape[1] == moved.n:
                    back = moves.values.argsort(1)
                    back = back if places is None else places.gather(1, back)
                    leaf = Sets(leaf).select(torch.arange(count), back).x
                elif not re.fullmatch("b( _)*", spec):
                    return None
            parts.append(as_real(leaf).reshape(count, -1).cpu())
        return torch.cat(parts, 1) if parts else None


def _as_numbers(outputs: Tensor) -> np.ndarray:
    """In float64. On small arrays, NumPy is several times as fast as torch."""
    return outputs.detach().double().numpy()
