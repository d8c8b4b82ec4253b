"""A user's model, loaded from `FILE.py:FUNCTION`, with what the dashboard's pages ask of it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators, load_function, one_of, users_code
from permlab._core.redaction import redacted
from permlab._core.user_code import UserFunction
from permlab.auditing.interface import audit
from permlab.auditing.preparing import prepared
from permlab.auditing.report import Report
from permlab.auditing.runtime.subject import AuditedSubject, NotRun, examined
from permlab.calling import OUTPUTS, Declared, Example, Structure, Subject, read_inputs
from permlab.datasets import Task
from permlab.diagnosis.moves import axis_to_reorder
from permlab.diagnosis.orientations import orientations
from permlab.diagnosis.responses import Orientations
from permlab.models.own import Builder, OwnModule
from permlab.symmetry import Batch, Graphs, Group, Model, Sets, named_group
from permlab.training.settings import Settings
from permlab.userdata import TensorTask

OPTIONS = ("axes", "returns", "ordered", "group", "checks", "training", "max_calls", "max_size", "output", "tolerance")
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
        axes, ordered, group = (self.options.get(name) for name in ("axes", "ordered", "group"))
        given = read_inputs(self.inputs, axes, ordered, self.model, group=group)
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

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The `inputs` and their declarations, as keyword arguments of the diagnoses."""
        with self.running() as subject:
            declared = {"axes": self.structure.declared, "returns": subject.outputs.returns}
        inputs = self.structure.join(self.structure.examples) if "max_size" in self.options else self.inputs
        return {"inputs": inputs, "ordered": self.options.get("ordered", ()), **declared}

    @property
    def group(self) -> Group:
        """The group that the user has named, or else the rotations of space."""
        return named_group(self.options.get("group") or "SO3")

    def orientations(self, index: int, step: int, roll: float) -> Orientations:
        """What the model returns as one of its examples is turned."""
        declared = {name: self.options[name] for name in ("axes", "returns", "ordered") if name in self.options}
        try:
            return orientations(
                self.model, self.inputs, group=self.group, example=index, step=step, roll=roll, **declared
            )
        except PermlabError:
            raise
        except Exception as error:
            problem = f"{type(error).__name__}: {redacted(str(error))}"
            raise PermlabError(f"when its points were turned, {self.name} raised {problem}") from error

    def example(self, index: int) -> Batch | None:
        """One example to draw, with all the features of an element in one row.

        It is None if the example holds token ids or a list of edges, whose orders cannot be averaged.
        """
        example, schema, axis = self.structure.examples[index].trimmed(), self.structure.schema, self.axis
        rows = [example.rows(key, axis) for key in schema.features(axis)]
        pointed_at = any(axis in each.into for each in schema.fields.values())
        if pointed_at or not rows or not all(each.is_floating_point() for each in rows):
            return None
        x = torch.cat([each.reshape(1, len(each), -1) for each in rows], 2)
        adj = [
            example.tensors[key].movedim(schema.fields[key].dims_of(axis), (0, 1)) for key in schema.connections(axis)
        ]
        return (Graphs(x, adj[0][None]) if adj else Sets(x)).to("cpu", torch.float64)

    @contextmanager
    def function(self) -> Iterator[Model]:
        """The model as a map from sets of any size like `example(0)` to flat float64 outputs, which carry gradients.

        Where an output has a row for each element, the rows are summed.
        """
        with self.running() as subject:
            dtype = torch.float64 if subject.style.wide else subject.dtype  # The device may have no float64.
            yield lambda x: _flat_outputs(subject, list(map(self._with_points, x.to(dtype))), self.axis)

    def _with_points(self, points: Tensor) -> Example:
        axis, keys, n = self.axis, self.structure.schema.features(self.axis), len(points)
        example = self.structure.examples[0].trimmed().first(axis, n)
        example = example.extended(axis, torch.zeros(n - example.width(axis), dtype=torch.long))
        shapes = [example.rows(key, axis).shape for key in keys]
        for key, shape, values in zip(
            keys, shapes, points.split([each[1:].numel() for each in shapes], 1), strict=True
        ):
            example = example.with_rows(key, axis, values.reshape(shape))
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
