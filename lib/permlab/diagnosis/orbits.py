"""Running a model on many rearrangements of its examples, whatever form its inputs have.

The figures are those of a plain loop, which runs one example alone and without its padding, in one order after
another. Many orders share a call only where a comparison with that loop shows the same outputs.
"""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, product
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, whole_number
from permlab.calling import Declared, Example, Examples, Leaves, Subject, as_real, is_plain_batch, named_leaves
from permlab.calling.kinds import read_inputs
from permlab.calling.padding import Padding
from permlab.calling.sandbox import Sandbox
from permlab.diagnosis.moves import Moves, axis_to_reorder
from permlab.symmetry.batches import Batch, Sets, first_weight, on_model_device

_ELEMENTS_AT_ONCE, _EXAMPLES_FOR_THE_AXES, _ROUNDING_UNITS = 2048, 8, 300
_COMPARED, _COMPARED_IF_SUSPECT = 2, 16
"""How many outputs of a shared call are compared with the plain loop. A model is suspect if it draws or has state."""
_PLACES = ("trimmed", "padded", "in its batch")
"""Where an example runs. The later ones are for a model that takes only the shape that it was given."""


@dataclass
class Manner:
    """What the user has said about a model, and what its first calls have shown about how to run it."""

    declared: Declared = field(default_factory=Declared)
    axis: str | None = None
    place: str | None = None
    """One of `_PLACES`, or None before the first call."""
    gradients: bool = False
    """Whether autograd is on, for a model that differentiates inside its forward pass."""
    dtype: torch.dtype | None = None
    """What floating-point inputs are cast to."""
    library: int = 0
    """The first of `Subject.conversions` to try."""
    stateful: bool = False
    """Whether a call changes the model, for example by filling a cache."""
    draws: bool = False
    """Whether a call draws random numbers."""
    padding: Padding | None = None
    together: dict[bool, bool] = field(default_factory=dict)
    """Whether the orders may share a call: under False those of one example, and under True those of several."""


class Orbits(Subject):
    """A subject whose examples are rearranged. It runs inside `with orbits.running()`."""

    doubts_mask = True

    def __init__(self, model: Any, inputs: Any, manner: Manner) -> None:
        declared = manner.declared
        super().__init__(model, inputs, replace(declared, find_padding=False))
        self.manner, self._libraries = manner, self.conversions
        self.batch: Batch | None = None
        """The inputs, if they are a dense batch. It is rearranged as a whole, which is much quicker."""
        if is_plain_batch(inputs) and not any([manner.axis, declared.axes, declared.ordered, declared.returns]):
            self.batch, self.axis = on_model_device(model, inputs), "n"
            self.sizes = self.batch.real.sum(1).cpu()
        else:
            self.axis = axis_to_reorder(self.structure, manner.axis)
            examples = map(self._examples.get, range(max(self._examples) + 1))
            self.sizes = torch.tensor([example.size(self.axis) if example else 0 for example in examples])

    @cached_property
    def _examples(self) -> dict[int, Example]:
        """Each example that is not empty, by its place in the batch."""
        whole = self.structure if self.batch is None else read_inputs(self.batch, find_padding=False)
        return {example.name: example for example in whole.examples}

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
            return max(1, _ELEMENTS_AT_ONCE // sum(map(self._examples[row].width, self._examples[row].slots)))
        most = 512 if self.batch.x.is_cpu else 2048  # a CPU is quickest on what fits its cache
        return max(len(self.batch), min(most, 2**20 // int(self.sizes[row]) ** 2))

    @contextmanager
    def running(self) -> Iterator[Self]:
        """Put the model in evaluation mode, without gradients. Afterward it is as it was."""
        manner, is_module = self.manner, isinstance(self.model, nn.Module)
        # A module that is known to draw nothing and to change nothing needs no sandbox, and so waits for no thread.
        is_quiet = is_module and manner.together and not (manner.stateful or manner.draws)
        is_quiet = is_quiet and not any(layer.training for layer in self.model.modules())
        with nullcontext(Sandbox(copies=False)) if is_quiet else self.sandboxed() as self.sandbox, torch.no_grad():
            if manner.place:
                self._prepare()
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
        size = self.at_once(int(moves.rows[0]))
        outputs = torch.cat([self._quickly(moves[start : start + size]) for start in range(0, len(moves), size)])
        if not outputs.isfinite().all():
            raise PermlabError("the model returned NaN or infinity for this input; try less extreme values")
        return outputs if entry is None else outputs[:, whole_number("entry", entry, 0, outputs.shape[1] - 1), None]

    def _quickly(self, moves: Moves) -> Tensor:
        """The result of `_loop`, from one call if that gives the same."""
        manner, several = self.manner, bool(moves.rows[0] != moves.rows[-1])
        if several in manner.together:
            return self._shared(moves) if manner.together[several] else self._loop(moves)
        states = _random_states()
        first = self._loop(moves[:1]) if manner.place else self._first_call(moves[:1])
        self._reset()
        manner.draws, manner.padding = manner.draws or states != _random_states(), self.padding
        count = _COMPARED_IF_SUSPECT if manner.stateful or manner.draws else _COMPARED
        tried = torch.linspace(0, len(moves) - 1, count).long()
        with suppress(Exception):  # The loop is always right, and it raises any error that is the model's own.
            alone, shared = torch.cat([first, self._loop(moves[tried[1:]])]), self._shared(moves)
            if self._agree(shared[tried], alone):
                manner.together[several] = True
                return shared
        repeated = self._loop(moves[tried * 0])
        if not self._agree(repeated, repeated[:1]):
            raise PermlabError(
                "the model gives different outputs for the same input in the same order, even in evaluation mode, so "
                "the effect of order cannot be measured; fix its seed or remove its randomness, which audit locates"
            )
        manner.together[several] = False
        return self._loop(moves)

    def _agree(self, first: Tensor, second: Tensor) -> bool:
        """Whether some outputs differ by no more than rounding, in the coarsest type that the model uses."""
        floats = [each for each in (first, *self._weights()) if each.is_floating_point()]
        unit = max((torch.finfo(dtype).eps for dtype in {each.dtype for each in floats}), default=0.0)
        first, second = first.detach().double(), second.detach().double()
        tolerance = min(_ROUNDING_UNITS * unit, unit**0.5) * float(first.nan_to_num().abs().max())
        return torch.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True)

    def _loop(self, moves: Moves) -> Tensor:
        """One call for each move. A model with a cache first sees the given order, so that a stale cache shows."""
        outputs = []
        for index in range(len(moves)):
            if self.manner.stateful and (index == 0 or moves.rows[index] != moves.rows[index - 1]):
                self._shared(moves[index : index + 1].undone())
            outputs.append(self._read(moves[index : index + 1]))
        return torch.cat(outputs)

    def _shared(self, moves: Moves) -> Tensor:
        if self.manner.stateful:
            self._reset()
        return self._read(moves)

    def _first_call(self, move: Moves) -> Tensor:
        """Find a manner in which the model runs. If there is none, raise the error of the most usual one."""
        manner, weight, errors = self.manner, first_weight(self.model), []
        dtypes = [None, *(each.dtype for each in self._weights())] if weight is None else [weight.dtype]
        for way in product(_PLACES, (False, True), dtypes, range(len(self._libraries))):
            manner.place, manner.gradients, manner.dtype, manner.library = way
            self._prepare()
            try:
                with self.sandbox.adopting():
                    return self._read(move)
            except Exception as error:
                errors.append(error)
                self._reset()
        manner.place = None
        raise errors[0]

    def _weights(self) -> list[Tensor]:
        """One weight of the modules that the model uses, if they have any. It shows their precision."""
        return list(islice((each for each in map(first_weight, self.sandbox.layers) if each is not None), 1))

    def _reset(self) -> None:
        self.manner.stateful |= self.sandbox.reset()

    def _prepare(self) -> None:
        """Forget what was learnt in another manner. A few examples of a dense batch suffice to learn its axes."""
        self.conversions, self.padding = self._libraries[self.manner.library :], self.manner.padding
        self._reads_dense = self.manner.place != "in its batch"
        vars(self).pop("outputs", None)
        if self.batch is not None:
            few = self.sizes.topk(min(len(self.sizes), _EXAMPLES_FOR_THE_AXES)).indices
            self.inputs = self.batch[few] if self._reads_dense else self.batch
            vars(self).pop("structure", None)

    def find_outputs(self, answer: Leaves, declared: Declared) -> Any:
        self.structure.default_output = None
        outputs = super().find_outputs(answer, declared)
        self._reset()
        return outputs

    def leaves(self, examples: Examples, fresh: bool = True) -> Leaves:
        """With `fresh`, what the last call left in the model is undone first."""
        if fresh:
            self._reset()
        return super().leaves(tuple(example.map(self._cast) for example in examples))

    def call(self, inputs: Any) -> Any:
        with torch.set_grad_enabled(self.manner.gradients or torch.is_grad_enabled()):
            return super().call(inputs)

    def _cast(self, values: Tensor) -> Tensor:
        return values.to(self.manner.dtype or values.dtype) if values.is_floating_point() else values

    def _read(self, moves: Moves) -> Tensor:
        """The flat outputs of one call."""
        if self.batch is not None and self._reads_dense and (rows := self._read_dense(self.batch, moves)) is not None:
            return rows
        self._reads_dense = False
        outputs, row = self.outputs, int(moves.rows[0])
        given = [self._examples[row] for row in moves.rows.tolist()]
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
        trimmed, parts = self.manner.place == "trimmed", []
        moved = moves.on_batch(batch, trimmed)
        result = self.call(moved.with_values(*map(self._cast, moved.values)))
        lengths = {moved.n, int(self.sizes[moves.rows[0]])}
        for path, leaf in named_leaves(result, numbers=True):
            plain = leaf.shape[:1] == (len(moves),) and lengths.isdisjoint(leaf.shape[1:])
            spec = "b" if plain else str(self.outputs.declared[path])
            if re.fullmatch("b n( _)*", spec) and trimmed and moves.positions is None:
                leaf = Sets(leaf).permute(moves.values.argsort(1)).x
            elif not re.fullmatch("b( _)*", spec):
                return None
            parts.append(as_real(leaf).reshape(len(moves), -1).cpu())
        return torch.cat(parts, 1) if parts else None


def _random_states() -> tuple[Any, ...]:
    return torch.get_rng_state().numpy().tobytes(), np.random.get_state(legacy=False)["state"]["pos"], random.getstate()
