"""The model under audit: a `Subject` that runs in the highest precision that it allows, within a budget."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from textwrap import shorten
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, require_finite, temporarily
from permlab.auditing.runtime import gradients
from permlab.auditing.runtime.arithmetic import Arithmetic
from permlab.auditing.runtime.budget import Budget, Cost, OutOfCalls, PythonWork
from permlab.auditing.runtime.scale import Output, relative_change
from permlab.calling import (
    Declared,
    Example,
    Examples,
    Leaves,
    Outputs,
    Structure,
    Subject,
    Unreadable,
    named_leaves,
)
from permlab.calling.arrays import Arguments
from permlab.calling.sandbox import Sandbox
from permlab.calling.styles import CallStyle, StyledSubject, call_styles

_NAN = "the model returned NaN from finite input"
_OPERATIONS_PER_EXAMPLE = 5
"""The cost of joining the examples into a batch, and of splitting the outputs again."""
_LEAST_NUDGE_UNIT, _FIRST_NUDGE, _NUDGE_STEP = 1e-6, 4, 1.618
"""The relative scaling in round k is `_FIRST_NUDGE + k * _NUDGE_STEP` units. A unit is the coarsest rounding unit
in the model, and at least `_LEAST_NUDGE_UNIT`."""
_TINY_NUDGE, _LARGER_NUDGE, _VISIBLE, _MISFIT = 1e-10, 1e-4, 1e-8, 10
_NARROW = torch.bfloat16, torch.float16, torch.float32
_HALF_STEPS, _HALF_NUDGE, _HALF_ROUGHNESS = 6, 7e-4, (3e-4, 5e-2)
"""The number and the size of the steps that show rounding to float16, and the range of the roughness that it causes."""
_EXAMPLES_TRIED_UNPADDED = 8


class NotRun(Exception):
    """The model raised, or its answer cannot be read."""


class AuditedSubject(StyledSubject):
    """Calls the model in the highest precision that it allows, and counts the cost of each call.

    Args:
        subject: The model and its inputs.
        sandbox: The open sandbox of that subject.
        budget: Counts and limits the calls.
        random: Whether randomness is intended.
    """

    needs_autograd = False  # Its `style` says that.

    def __init__(self, subject: Subject, sandbox: Sandbox, budget: Budget, random: bool) -> None:
        super().__init__(subject.model, subject.inputs, subject.declared)
        self.structure, self.conversions = subject.structure, subject.conversions
        self._own_model = subject.model
        self.sandbox, self.budget, self.random = sandbox, budget, random
        self.training = False
        """Whether the model is in training mode. Its gradients are then among its outputs."""
        self.noise: int | None = 0 if random else None
        """Where randomness is intended, the seed from which every call draws. Dropout is then switched off."""
        self.cost, self.work = Cost(), 0
        """The cost of the last call, and the total work of all calls."""
        self.varying: dict[type, dict[str, float]] = {}
        """For a symmetry, the outputs that are mostly a constant, each with the share of its size that counts."""
        self.leaves_torch = False
        """Whether the model has been seen to compute outside torch, as in NumPy."""
        self._nudge, self._coarsest, self._differentiated = 0.0, 0.0, list[Tensor]()
        floats = filter(_is_float, (*sandbox.weights, *(self.given[0].tensors[key] for key in self._data_keys)))
        self.dtype: torch.dtype = next((each.dtype for each in floats), torch.float32)
        self.precision: torch.dtype = self.dtype
        """The floating-point type in which the model really computes."""
        self.outputs = self._find_style()
        self.stateful = sandbox.reset()
        """Whether a call changes the model's state, for example by filling a cache."""
        if self.precision == torch.float64:
            with self.budget.until_stopped(), suppress(NotRun):
                self.precision = self._precision_in_use()

    def arguments(self, inputs: Any) -> Arguments:
        """They follow the parameters of the user's model, also while a wrapper stands in for it."""
        with temporarily(self, model=self._own_model):
            return super().arguments(inputs)

    @property
    def _data_keys(self) -> list[str]:
        return [key for key, field in self.structure.schema.fields.items() if field.is_data]

    @property
    def rounding(self) -> float:
        """The rounding unit of the arithmetic in which the model runs."""
        return torch.finfo(self.precision).eps

    @property
    def rounding_unit(self) -> float:
        """The coarsest rounding unit that has been seen in the model or in its outputs."""
        return max(self.rounding, self._coarsest, self.arithmetic.coarsest)

    def _precision_in_use(self) -> torch.dtype:
        """The precision of a model that was given float64. Outside torch, it may round to less in any case."""
        returned = next((each for each in _NARROW if self._coarsest == torch.finfo(each).eps), torch.float64)
        if not (self.leaves_torch and self._nudged_keys) or self.random or returned.itemsize == 2:
            return returned
        if returned == torch.float32:
            return torch.float16 if self._rounds_to_half(self.run(self.given)) else returned
        # In float64, a tiny scaling of the inputs moves the output in proportion to a larger one. float32 loses it.
        given = self.run(self.given)
        tiny = self._change_under(_TINY_NUDGE, given) * (_LARGER_NUDGE / _TINY_NUDGE)
        larger = self._change_under(_LARGER_NUDGE, given)
        is_lost = tiny.shape == larger.shape and _VISIBLE < larger.norm() < _MISFIT * (larger - tiny).norm()
        if (is_lost or not larger.any()) and self._rounds_to_half(given):
            return torch.float16
        return torch.float32 if is_lost else torch.float64

    def _change_under(self, nudge: float, given: dict[int, Output]) -> Tensor:
        """How far each number of the `given` outputs moves when the inputs are scaled by 1 + `nudge`."""
        with temporarily(self, _nudge=nudge):
            nudged = self.run(self.given)
        return torch.cat([relative_change(given[name], nudged[name]) for name in given])

    def _rounds_to_half(self, given: dict[int, Output]) -> bool:
        """Whether the output is as rough as float16 makes it, when the inputs grow in equal small steps.

        A fourth difference removes what is smooth, and leaves the rounding. A count or a rank changes in few steps.
        """
        changes = [self._change_under(step * _HALF_NUDGE, given) for step in range(1, _HALF_STEPS + 1)]
        are_counts = all(each.equal(each.round()) for own in given.values() for each in own.values())
        if are_counts or len(set(map(len, changes))) > 1:
            return False
        path = torch.stack([torch.zeros_like(changes[0]), *changes])
        moves = (path.diff(dim=0) != 0).sum(0)
        roughness = path.diff(4, dim=0).abs().mean(0)[moves > 1]
        is_common = 3 * len(roughness) >= (moves > 0).sum()
        return bool(
            len(roughness)
            and is_common
            and _HALF_ROUGHNESS[0] < roughness.max()
            and roughness.median() < _HALF_ROUGHNESS[1]
        )

    def _find_style(self) -> Outputs:
        """Choose the most precise way in which the model runs on the given inputs, and learn to read its outputs."""
        usual = CallStyle(self.conversions[0], self.dtype)
        styles = call_styles(self.conversions, [None, self.dtype], widened=self.dtype)
        try:  # A device without float64 raises TypeError.
            if outputs := self.search(styles, self._first_call, (NotRun, TypeError)):
                return outputs
        except OutOfCalls as stop:
            last = f", and on the last call {list(self.problems.values())[-1]}" if self.problems else ""
            raise PermlabError(f"{stop} before the model had run{last}; allow more calls") from None
        # Report a style in which the model ran and gave a bad answer, if there is one. An exception may come from
        # the style itself, and then tells the user nothing.
        problems = self.problems
        answered = (style for style, each in problems.items() if isinstance(each, NotRun) and each.__cause__ is None)
        style = next(answered, usual)
        raise self._refusal(style, problems[style]) from problems[style].__cause__

    def _first_call(self) -> Outputs:
        self.sandbox.reset()
        with self.sandbox.adopting():
            answer = self.leaves(self.given)
        self.given_cost = self.cost
        self.outputs = self.find_outputs(answer, self.declared)
        with self.budget.until_stopped():
            self._read(answer, self.given)
        return self.outputs

    def undo(self) -> None:
        self.arithmetic.narrow_survivors(self.dtype)
        super().undo()

    def use(self, style: CallStyle) -> None:
        super().use(style)
        self.arithmetic, self._coarsest = Arithmetic(style.wide, style.pretend), 0.0
        self.precision = torch.float64 if style.wide else self.dtype

    def _refusal(self, style: CallStyle, problem: Exception) -> PermlabError:
        message, names = f"on the given inputs, {problem}", self.structure.signature
        if str(problem) == _NAN:
            self._require_finite_inputs()
            if self._runs_unpadded(style):
                message += (
                    ", and none without the padding, so the padding reaches the output; a product with the mask keeps "
                    "NaN, so use masked_fill, and look for 0/0 or a softmax of only -inf"
                )
        elif isinstance(problem.__cause__, TypeError):
            message += (
                f"; it is called as model({names}), so for another signature pass a tuple or a mapping of its "
                "arguments, or a function that calls it"
            )
        return PermlabError(message)

    def _require_finite_inputs(self) -> None:
        for example in self.given:
            for key in example.schema.features(example.schema.main):
                if key != "y":  # A missing label is often NaN.
                    require_finite(example.trimmed().tensors[key], f"{key} of example {example.name}")

    def _runs_unpadded(self, style: CallStyle) -> bool:
        self.use(style)
        bare = [example.trimmed() for example in self.given if example.trimmed() is not example]
        try:
            return bool([self.run((example,)) for example in bare[:_EXAMPLES_TRIED_UNPADDED]])
        except (NotRun, OutOfCalls):
            return False
        finally:
            self.arithmetic.narrow_survivors(self.dtype)

    def run(self, examples: Examples, fresh: bool = True, totals: bool = True) -> dict[int, Output]:
        """Each example's output, by its name.

        Args:
            examples: The examples, which are joined into one batch.
            fresh: Whether to undo first what the last call left in the model.
            totals: Whether to include what belongs to the whole batch: losses and, in training mode, the gradients.
        """
        if not (self.training and totals):
            return self._read(self.leaves(examples, fresh), examples, totals)
        outputs = self.run_with_graph(examples, fresh)
        summary = gradients.summary(self.gradients(outputs, self._differentiated))
        return {
            name: {key: part.detach() for key, part in output.items()} | {gradients.GRADIENTS: summary}
            for name, output in outputs.items()
        }

    def run_with_graph(self, examples: Examples, fresh: bool = True) -> dict[int, Output]:
        """Each example's output, as tensors that can be differentiated."""
        with torch.enable_grad():
            return self._read(self.leaves(examples, fresh, keep_graph=True), examples)

    def gradients(self, outputs: dict[int, Output], tensors: list[Tensor]) -> list[Tensor]:
        try:
            with torch.enable_grad():
                return gradients.gradients_of(gradients.objective(outputs), tensors)
        except RuntimeError as error:
            raise NotRun(f"the backward pass raised {_in_short(error)}") from error

    def leaves(self, examples: Examples, fresh: bool = True, keep_graph: bool = False) -> Leaves:
        """The tensors that the model returns, on the CPU."""
        if not (self.budget.admits(examples) and self.structure.can_join(examples)):
            raise NotRun("the examples do not fit into one batch")
        self.budget.spend()
        self.sandbox.load(self.style.wide, self._nudge)
        if fresh:
            self.sandbox.reset()
        inputs = self.structure.join(tuple(map(self._prepared, examples)))
        if self.noise is not None:
            self.sandbox.seed(self.noise)
        meter, python = self.arithmetic, PythonWork()
        meter.start(dropout=self.noise is None)
        counting = python.counting() if self.leaves_torch else nullcontext()
        try:
            with torch.set_grad_enabled(keep_graph), meter, counting:
                result = self.call(inputs)
        except Exception as error:
            raise NotRun(f"the model raised {_in_short(error)}") from error
        finally:
            operations = meter.operations + python.operations + _OPERATIONS_PER_EXAMPLE * len(examples)
            self.cost = Cost(operations, meter.entries)
            self.work += self.cost.work
            self.leaves_torch |= meter.exported or self.style.conversion.leaves_torch
        leaves = {
            path: (leaf.clone() if keep_graph else leaf.detach()).cpu() for path, leaf in named_leaves(result, True)
        }
        if not leaves:
            raise NotRun(f"the model returned a {type(result).__name__}; have it return a tensor")
        self._coarsest = max(
            [self._coarsest, *(torch.finfo(each.dtype).eps for each in filter(_is_float, leaves.values()))]
        )
        return leaves

    def _read(self, leaves: Leaves, examples: Examples, totals: bool = True) -> dict[int, Output]:
        try:
            outputs = self.outputs.read(leaves, examples, totals)
        except Unreadable as problem:
            raise NotRun(str(problem)) from None
        if any(part.isnan().any() for output in outputs for part in output.values()):
            raise NotRun(_NAN)
        pairs = zip(examples, outputs, strict=True)
        return {example.name: {key: part.double() for key, part in output.items()} for example, output in pairs}

    def _prepared(self, example: Example) -> Example:
        example = example.map(self.style.cast)
        if not self._nudge:
            return example
        return example.with_tensors({key: self._nudged(example, key) for key in self._nudged_keys})

    @property
    def _nudged_keys(self) -> list[str]:
        """The features. An adjacency matrix and the weights of edges stay as they are, since code may test for 1."""
        schema = self.structure.schema
        edges = {axis.name for axis in schema.axes.values() if axis.of_edges}
        fields = ((key, schema.fields[key]) for key in self._data_keys if _is_float(self.given[0].tensors[key]))
        return [
            key
            for key, field in fields
            if self.given[0].coordinate_dims(key) or not (field.is_square or edges.intersection(field.dims))
        ]

    def _nudged(self, example: Example, key: str) -> Tensor:
        """Features that are whole numbers may be codes, so they are scaled only where nothing else can be."""
        values, dims = example.tensors[key], example.schema.fields[key].element_dims
        whole = values == values.round()
        whole = (whole.all(dims, keepdim=True) if dims else whole) & ~example.coordinate_entries(key)
        return values.where(whole & (bool(self.sandbox.weights) or not whole.all()), values * (1 + self._nudge))

    @contextmanager
    def nudged(self, step: int, least_unit: float = _LEAST_NUDGE_UNIT) -> Iterator[None]:
        """Scale features and weights very slightly. Tied values stay tied, but the rounding errors change."""
        unit = max(self.rounding_unit, least_unit)
        nudge = unit * (_FIRST_NUDGE + _NUDGE_STEP * step)
        has_floats = self.sandbox.weights or self._nudged_keys
        with temporarily(self, _nudge=nudge), temporarily(self.arithmetic, nudge=0.0 if has_floats else nudge):
            yield

    def natively(self) -> AbstractContextManager[None]:
        """Run the model in its own precision, as its user does."""
        style = replace(self.style, dtype=self.dtype, wide=False, pretend=None)
        return temporarily(self, style=style, arithmetic=Arithmetic(False), precision=self.dtype)

    @contextmanager
    def read_as(self, structure: Structure, declared: Declared) -> Iterator[None]:
        """Read the inputs or the outputs in another way. Raises `NotRun` if the outputs do not fit that."""
        with temporarily(self, structure=structure):
            try:
                outputs = self.find_outputs(self.leaves(self.given), declared)
            except PermlabError as problem:
                raise NotRun(str(problem)) from None
            with temporarily(self, outputs=outputs):
                yield

    @contextmanager
    def in_training(self) -> Iterator[None]:
        """Run the model in training mode, where it may return other tensors, such as a loss.

        Unless the user has asked for this mode, only the gradients of a large model's smallest parameters are taken.
        """
        trainable = self.sandbox.trainable
        self._differentiated = trainable if self.declared.losses else gradients.smallest(trainable)
        with (
            self.sandbox.training(),
            temporarily(self, training=True, noise=0, stateful=False),
            self.read_as(self.structure, replace(self.declared, losses=True)),
        ):
            yield


@contextmanager
def examined(
    subject: Subject, seed: int, budget: Budget | None = None, random: bool = False
) -> Iterator[AuditedSubject]:
    """Make a subject ready for an audit, for the duration of a `with` block. The model is restored afterwards."""
    with subject.sandboxed(seed, copies=True) as sandbox:
        audited = AuditedSubject(subject, sandbox, budget or Budget(), random)
        try:
            yield audited
        finally:
            audited.arithmetic.narrow_survivors(audited.dtype)


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _in_short(error: Exception) -> str:
    return f"{type(error).__name__}: {shorten(str(error), 200, placeholder=' …')}"
