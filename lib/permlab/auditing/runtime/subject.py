"""The model under audit, as a function from examples to one output for each."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, temporarily
from permlab.auditing.inputs.examples import Example, Examples
from permlab.auditing.inputs.formats import Format, arguments
from permlab.auditing.probes.variants import whole_columns
from permlab.auditing.runtime.arithmetic import Arithmetic
from permlab.auditing.runtime.outputs import Axes, apparent_axes, as_real, leaves_of, rows_by_name
from permlab.auditing.runtime.sandbox import Sandbox, lent

Output = list[Tensor]
"""One example's part of each tensor that the model returns. Rows of elements are in the order of their names."""

_ENTRIES_PER_CALL = 5000
_NAN = "the model returned NaN from finite input"
_SELECT = "or select another output, as in lambda *inputs: model(*inputs)[0]"


class NotRun(Exception):
    """The model raised, or its answer cannot be read."""


@dataclass(frozen=True)
class Manner:
    """One way of calling the model."""

    dtype: torch.dtype | None
    """What floating-point inputs are cast to. None leaves them as they are."""
    wide: bool = False
    pretend: torch.dtype | None = None
    numpy: bool = False
    gradients: bool = False


@dataclass(frozen=True)
class Cost:
    """Of one run. Calls and entries are counted, so that what an audit covers does not depend on the machine."""

    calls: int
    entries: int
    seconds: float

    @property
    def work(self) -> int:
        return self.entries + _ENTRIES_PER_CALL * (self.calls + 20)


class Subject:
    def __init__(self, model: Any, sandbox: Sandbox, form: Format, given: Examples, equivariant: bool) -> None:
        self.model, self.sandbox, self.form, self.given, self.equivariant = model, sandbox, form, given, equivariant
        self.axes: Sequence[Axes] = ()
        """Of each tensor that the model returns. Until they are set, an equivariant one has its rows first."""
        self.answer: list[Tensor] = []
        """Those tensors, for the given inputs."""
        self.cost, self.work, self.runs = Cost(0, 0, 0.0), 0, 0
        self._nudge, self._coarsest = 0.0, 0.0
        self._lengths: dict[int, int] = {}
        """Of one given example's part of each tensor that has an axis for the batch."""
        floats = [values for values in (*given[0].nodes.values(), given[0].adj) if _is_float(values)]
        self.dtype: torch.dtype = next((each.dtype for each in (*sandbox.weights, *floats)), torch.float32)  # type: ignore[union-attr]
        self._find_manner()
        self.given_cost = self.cost
        self.stateful = sandbox.reset()
        """Whether a call leaves something behind, such as a cache."""

    def _find_manner(self) -> None:
        """The most precise way in which the model runs on the given inputs."""
        wide, own = Manner(torch.float64, wide=True), [Manner(None), Manner(self.dtype)]
        manners = [wide, replace(wide, pretend=self.dtype), replace(wide, gradients=True), *own]
        if not self.form.sparse:
            manners += [replace(wide, numpy=True), Manner(None, numpy=True)]
        problems = {}
        for self.manner in manners:
            self.arithmetic = Arithmetic(self.manner.wide, self.manner.pretend)
            try:
                self.sandbox.load(self.manner.wide)
                self.sandbox.reset()
                with self.sandbox.adopting():
                    self.answer = self.call(self.given)
                self._read(self.answer, self.given, self._apparent(self.answer, self.given))
                return
            except (NotRun, TypeError) as problem:  # a device without float64 raises TypeError
                problems[self.manner] = problem
                self.arithmetic.narrow_survivors(self.dtype)
        unreadable = (each for each in problems.values() if isinstance(each, NotRun) and each.__cause__ is None)
        worst = next(unreadable, problems[own[1]])
        if str(worst) == _NAN and self._runs_unpadded(next(each for each in problems if problems[each] is worst)):
            raise PermlabError(
                f"on the given inputs, {worst}, and none without the padding, so the padding reaches the output; "
                "a product with the mask keeps NaN, so use masked_fill, and look for 0/0 or a softmax of only -inf"
            )
        if not isinstance(worst.__cause__, TypeError):
            raise PermlabError(f"on the given inputs, {worst}") from worst.__cause__
        names = {"tensor": "x", "Sets": "x", "Graphs": "x, adj"}.get(self.form.name, "batch")
        names += ", mask" if self.form.masked else ""
        raise PermlabError(
            f"on the given inputs, {worst}; it is called as model({names}), so for another signature "
            f"pass a function, as in lambda {names}: model(...)"
        ) from worst.__cause__

    def _apparent(self, leaves: list[Tensor], examples: Examples) -> list[Axes]:
        return apparent_axes(leaves, examples, self.equivariant, self.form.sparse)

    def _runs_unpadded(self, manner: Manner) -> bool:
        self.manner, self.arithmetic = manner, Arithmetic(manner.wide, manner.pretend)
        padded = [(example.trimmed(),) for example in self.given if example.size < example.width]
        try:
            for bare in padded[:8]:
                leaves = self.call(bare)
                self._read(leaves, bare, self._apparent(leaves, bare))
        except NotRun:
            return False
        finally:
            self.arithmetic.narrow_survivors(self.dtype)
        return bool(padded)

    @property
    def rounding(self) -> float:
        """The rounding unit of the arithmetic in which the model runs."""
        return torch.finfo(torch.float64 if self.manner.wide else self.dtype).eps

    def run(self, examples: Examples, fresh: bool = True, tracked: bool = False) -> dict[int, Output]:
        """Each example's output, by its name. Unless `fresh`, the model keeps what the last call left in it.

        With `tracked`, the outputs carry gradients, where the caller has those enabled.
        """
        return self._read(self.call(examples, fresh, tracked), examples, self.axes)

    def call(self, examples: Examples, fresh: bool = True, tracked: bool = False) -> list[Tensor]:
        """The tensors that the model returns, on the CPU."""
        self.sandbox.load(self.manner.wide, self._nudge)
        if fresh:
            self.sandbox.reset()
        values = arguments(self.form.join(tuple(self._prepared(example) for example in examples)))
        if self.manner.numpy:
            values = tuple(value.detach().numpy() for value in values)
        meter, started = self.arithmetic, time.thread_time()
        meter.calls = meter.entries = 0
        try:
            with torch.set_grad_enabled(self.manner.gradients or (tracked and torch.is_grad_enabled())), meter:
                result = self.model(*values)
        except Exception as error:
            message = shorten(str(error), 200, placeholder=" …")
            raise NotRun(f"the model raised {type(error).__name__}: {message}") from error
        finally:
            self.cost = Cost(meter.calls + 5 * len(examples), meter.entries, time.thread_time() - started)
            self.work, self.runs = self.work + self.cost.work, self.runs + 1
        leaves = [(leaf.clone() if tracked else leaf.detach()).cpu() for leaf in leaves_of(result, numbers=True)]
        if not leaves:
            raise NotRun(f"the model returned a {type(result).__name__}; have it return a tensor")
        self._coarsest = max(self._coarsest, *(torch.finfo(t.dtype).eps if _is_float(t) else 0 for t in leaves))
        return leaves

    def _read(self, leaves: list[Tensor], examples: Examples, axes: Sequence[Axes]) -> dict[int, Output]:
        usual = (0,) if self.equivariant else ()
        parts = [self.parts(leaf, examples, axes[i] if i < len(axes) else usual, i) for i, leaf in enumerate(leaves)]
        if any(part.isnan().any() for each in parts for part in each):
            raise NotRun(_NAN)
        return {example.name: [each[index] for each in parts if each] for index, example in enumerate(examples)}

    def parts(self, leaf: Tensor, examples: Examples, axes: Axes, place: int) -> list[Tensor]:
        """Each example's flat part of the tensor that the model returns at that place."""
        shape, leaf, count = tuple(leaf.shape), as_real(leaf).double(), len(examples)
        if axes is None:
            return []
        if axes:
            if (rows := rows_by_name(leaf, examples, axes, self.form.sparse)) is None:
                raise NotRun(
                    f"the model returned shape {shape}, but an equivariant output has a row for each element; "
                    f"pass output='invariant' for one answer for each example, {_SELECT}"
                )
            return rows
        if examples is self.given and shape[:1] == (count,):
            self._lengths[place] = leaf.numel() // count
        squeezed = count == 1 and self._lengths.get(place, leaf.numel()) == leaf.numel()
        if shape[:1] != (count,) and not squeezed:
            raise NotRun(
                f"the model returned shape {shape} for {count} examples; put the examples on the first axis, "
                f"pass output='equivariant' for a row for each element, {_SELECT}"
            )
        return list(leaf.reshape(count, -1))

    def _prepared(self, example: Example) -> Example:
        def cast(fields: dict[str, Any], nudge: float = 0.0) -> dict[str, Any]:
            return {key: self._cast(value, nudge) if _is_float(value) else value for key, value in fields.items()}

        fields = {"edges": cast(example.edges), "extras": cast(example.extras), **cast({"adj": example.adj})}
        return replace(example, nodes=cast(example.nodes, self._nudge), **fields)

    def _cast(self, values: Tensor, nudge: float) -> Tensor:
        values = values.to(self.manner.dtype or values.dtype)
        if not nudge:
            return values
        spared = whole_columns(values)  # whole numbers may be codes, so they are nudged only as a last resort
        return values.where(spared & (bool(self.sandbox.weights) or not spared.all()), values * (1 + nudge))

    def natively(self) -> AbstractContextManager[None]:
        """Run the model in its own precision, as its user does."""
        manner = replace(self.manner, dtype=self.dtype, wide=False, pretend=None)
        return temporarily(self, manner=manner, arithmetic=Arithmetic(False))

    @contextmanager
    def nudged(self, step: int) -> Iterator[None]:
        """Scale features and weights by a hair. Equal values stay equal, and every rounding error is drawn anew."""
        unit = max(self.rounding, self._coarsest, self.arithmetic.coarsest, 1e-6)
        nudge = unit * (4 + 1.618 * step)
        has_floats = self.sandbox.weights or any(map(_is_float, self.given[0].nodes.values()))
        with temporarily(self, _nudge=nudge), temporarily(self.arithmetic, nudge=0.0 if has_floats else nudge):
            yield


@contextmanager
def examined(model: Any, form: Format, given: Examples, equivariant: bool, seed: int) -> Iterator[Subject]:
    """The model as a subject, for as long as the block lasts."""
    with lent(model, seed) as sandbox:
        subject = Subject(model, sandbox, form, given, equivariant)
        try:
            yield subject
        finally:
            subject.arithmetic.narrow_survivors(subject.dtype)


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
