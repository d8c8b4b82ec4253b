"""A user's model, loaded from `FILE.py:FUNCTION`, and a wrapper for the tools that change an input continuously."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators, load_function, one_of, users_code
from permlab._core.user_code import UserFunction
from permlab.auditing.interface import audit
from permlab.auditing.preparing import prepared
from permlab.auditing.report import Report
from permlab.auditing.runtime.subject import AuditedSubject, NotRun, examined
from permlab.calling import OUTPUTS, Declared, Example, Structure, Subject, read_inputs
from permlab.calling.sandbox import lent
from permlab.datasets import Task
from permlab.diagnosis.orbits import axis_to_reorder, outputs_of
from permlab.diagnosis.sensitivity import Sensitivity, sensitivity
from permlab.models.own import Builder, OwnModule
from permlab.symmetry import Batch, Graphs, Model, Sets
from permlab.training.settings import Settings
from permlab.userdata import TensorTask

OPTIONS = ("axes", "returns", "ordered", "checks", "training", "max_calls", "max_size", "output", "tolerance")
"""The arguments of `audit` that a user's function may return."""
_AUDITED_EXAMPLES = 8


@dataclass(frozen=True, eq=False)
class OwnModel:
    name: str
    model: Any
    inputs: Any
    output: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of `audit`."""
    training_data: tuple[Any, Any] | None = None
    """All the inputs and their targets, if the user's function gives targets. `inputs` then holds the first few."""
    target: str | None = None
    """The `FILE.py:FUNCTION` that it came from."""
    builder: Builder | None = None
    """Calls that function again for a new model, so that each seed of a training has its own initial weights."""

    @cached_property
    def given_task(self) -> TensorTask:
        assert self.training_data is not None
        return TensorTask.of(*self.training_data)

    @property
    def task(self) -> Task:
        """The training data, with the reading of the targets that the module's outputs fit."""
        return self._settings.definition

    @property
    def module(self) -> OwnModule:
        """The model as `train` takes it."""
        assert self._settings.module is not None
        return self._settings.module

    @cached_property
    def _settings(self) -> Settings:
        """The module is tried on its task once, so that no page needs to try it again."""
        if not isinstance(self.model, nn.Module):
            raise PermlabError(f"{self.name} returns targets, so its model must be an nn.Module; return the module")
        return Settings.of(self.given_task, replace(OwnModule.of(self.model, self.target), builder=self.builder))

    def audit(self, **options: Any) -> Report:
        """The audit of the model. These `options` take the place of the user's own."""
        report = audit(self.model, self.inputs, **{"output": self.output, **self.options, **options})
        return replace(report, model=self.name)

    @cached_property
    def structure(self) -> Structure:
        given = read_inputs(self.inputs, self.options.get("axes"), self.options.get("ordered", ()), self.model)
        return prepared(given, self.options.get("max_size"))[0]

    @property
    def axis(self) -> str:
        """The axis that the pages reorder."""
        return axis_to_reorder(self.structure, None)

    @contextmanager
    def running(self) -> Iterator[AuditedSubject]:
        """The model as it runs in an audit. It is left as it was."""
        given = Subject(self.model, self.inputs, Declared(returns=self.options.get("returns"), output=self.output))
        given.structure = self.structure
        with examined(given, 0) as subject:
            yield subject

    def entries(self, index: int, summed: bool) -> int:
        """How many numbers the model returns for one example, with the rows of its elements `summed` or not."""
        with self.running() as subject, torch.no_grad():
            example = self.structure.examples[index].trimmed()
            return _flat_outputs(subject, [example], self.axis if summed else None).shape[1]

    def sensitivity(self, index: int, entry: int, samples: int, seed: int) -> Sensitivity:
        """The sensitivity of one entry of one example's output, in evaluation mode."""
        structure = self.structure
        with lent(self.model, seed):
            returns = outputs_of(self.model, structure, self.output, self.options.get("returns")).returns
            declared = {"axes": structure.declared, "returns": returns, "ordered": self.options.get("ordered", ())}
            inputs = structure.join(structure.examples)
            return sensitivity(self.model, inputs, example=index, entry=entry, samples=samples, seed=seed, **declared)

    @property
    def mixable(self) -> bool:
        """Whether two orders of an input can be averaged. Token ids and lists of edges cannot."""
        example, fields = self.structure.examples[0], self.structure.schema.fields
        real_valued = all(example.tensors[key].is_floating_point() for key in self._features)
        pointed_at = any(self.axis in each.into for each in fields.values())
        return bool(self._features) and real_valued and not pointed_at and len(self._adjacencies) < 2

    @property
    def _features(self) -> list[str]:
        return self.structure.schema.features(self.axis)

    @property
    def _adjacencies(self) -> list[str]:
        return self.structure.schema.connections(self.axis)

    def example(self, index: int) -> Batch:
        """One example of a `mixable` model as a batch, with all the features of an element in one row."""
        example, axis = self.structure.examples[index].trimmed(), self.axis
        rows = [example.rows(key, axis) for key in self._features]
        x = rows[0] if len(rows) == 1 else torch.cat([each.reshape(len(each), -1) for each in rows], 1)
        if not self._adjacencies:
            return Sets(x[None]).to("cpu", torch.float64)
        key = self._adjacencies[0]
        adj = example.tensors[key].movedim(example.schema.fields[key].dims_of(axis), (0, 1))
        return Graphs(x[None], adj[None]).to("cpu", torch.float64)

    @contextmanager
    def function(self, index: int = 0) -> Iterator[Model]:
        """The model as a map from batches like `example(index)` to flat float64 outputs, which carry gradients.

        Where an output has a row for each element, the rows are summed.
        """
        with self.running() as subject:

            def function(x: Tensor, adj: Tensor | None = None) -> Tensor:
                if not subject.style.wide:  # The device may have no float64.
                    x, adj = x.to(subject.dtype), None if adj is None else adj.to(subject.dtype)
                matrices = [None] * len(x) if adj is None else adj
                examples = [self._with_values(index, *pair) for pair in zip(x, matrices, strict=True)]
                return _flat_outputs(subject, examples, self.axis)

            yield function

    def _with_values(self, index: int, x: Tensor, adj: Tensor | None) -> Example:
        axis, n = self.axis, len(x)
        example = self.structure.examples[index].trimmed().first(axis, n)
        example = example.extended(axis, torch.zeros(n - example.width(axis), dtype=torch.long))
        shapes = [example.rows(key, axis).shape for key in self._features]
        columns = x.reshape(n, -1).split([shape[1:].numel() for shape in shapes], 1)
        for key, shape, values in zip(self._features, shapes, columns, strict=True):
            example = example.with_rows(key, axis, values.reshape(shape))
        if adj is not None:
            (key,) = self._adjacencies
            example = example.with_tensors({key: adj.movedim((0, 1), example.schema.fields[key].dims_of(axis))})
        return example


def _flat_outputs(subject: AuditedSubject, examples: list[Example], summed_axis: str | None = None) -> Tensor:
    """A model with a cache gets one example in each call, so that a stale cache shows its effect."""
    structure, shared = subject.structure, any(axis.shared for axis in subject.structure.schema.axes.values())
    named = [replace(example, name=name) for name, example in enumerate(examples)]
    together = structure.batched and not (subject.stateful or subject.outputs.totals or shared)
    rows = []
    for lot in [tuple(named)] if together else [(example,) for example in named]:
        try:
            leaves = subject.leaves(lot, fresh=False, keep_graph=torch.is_grad_enabled())
        except NotRun as problem:
            raise PermlabError(f"on this page's inputs, {problem}") from problem
        rows += subject.outputs.read(leaves, lot, summed_axis=summed_axis)
    return torch.stack([torch.cat([part.double() for part in row.values()]) for row in rows])


def load_model(target: str) -> OwnModel:
    """Run a file, and call its function with the random generators at seed 0, so that each process gets one model.

    The function returns `model, inputs`. Further items may be the targets to train on, `"equivariant"`, or a
    dictionary of arguments for `audit`.
    """
    with borrowed_generators(0):
        build = load_function(target, "returns a model and its inputs")
        with users_code(build.file):
            result = build.call()
    if not isinstance(result, tuple | list) or not 2 <= len(result) <= 4 or not callable(result[0]):
        raise PermlabError(f"{build.name}() returned a {type(result).__name__}; end it with: return model, inputs")
    model, inputs, options, training_data = result[0], result[1], dict[str, Any](), None
    for item in result[2:]:
        if isinstance(item, Mapping):
            options |= {one_of("argument", key, OPTIONS): value for key, value in item.items()}
        elif isinstance(item, str):
            options["output"] = item
        elif item is not None:
            training_data = inputs, item
    output = options.pop("output", None)
    own = OwnModel(build.title, model, inputs, output and one_of("output", output, OUTPUTS), options)
    if training_data is None:
        return own
    own = replace(own, training_data=training_data, target=f"{build.file.resolve()}:{build.name}")
    return replace(own, inputs=own.given_task.as_given(_AUDITED_EXAMPLES), builder=partial(_new_model, build))


def _new_model(build: UserFunction) -> Any:
    with users_code(build.file):
        return build.call()[0]
