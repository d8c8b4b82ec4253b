"""The key of a sweep's run: a checksum of its settings, of its data, and of the code that trains and scores it.

The code is the code that this process has loaded, and only the part that the run can reach.
"""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any

from torch import nn

from permlab._core import borrowed_generators, bytecode, choose_device, describe_device
from permlab._core.fingerprints import fingerprint
from permlab._core.reach import may_read_files, seeds_of
from permlab.datasets import TASKS
from permlab.models import Architecture
from permlab.models.own import OwnModule
from permlab.runs.sweeps.planned import PlannedRun, trained
from permlab.runs.sweeps.probe import probe_checksum
from permlab.runs.sweeps.threads import using_threads
from permlab.training import Run, Settings, Trainer
from permlab.training.executors import executor_for, take_steps
from permlab.training.many import TrainerGroup

_TASK_FACTS = ("kind", "classes", "labels", "vocabularies", "has_integer_inputs", "target_offset", "metric")
_NOT_FOLLOWED = (Run, Settings, Trainer, TrainerGroup, choose_device, describe_device)
"""The classes lead to every model, to the readers of files and to the version, so only parts of them are read.
The device is no part of a key."""


@dataclass(frozen=True)
class KeyedRun:
    """A planned run, with what a worker needs in order to train exactly the code that its key describes."""

    planned: PlannedRun
    code: str
    """The checksum of the code of the model, the task, the penalty, the training step and the scoring."""
    key: str
    """The key of the result that `train` gives."""
    stacked_key: str
    """The key of a result that was computed in a stack."""
    architecture: Architecture = field(repr=False)
    """The model's declaration, which a script may have added or replaced."""

    @property
    def settings(self) -> Settings:
        return self.planned.settings

    @property
    def name(self) -> str:
        """The folder of the result that `train` gives."""
        return folder_name(self.settings, self.key)

    @property
    def stacked_name(self) -> str:
        return folder_name(self.settings, self.stacked_key)


class Keys:
    """Computes the keys of one sweep. It remembers what runs share, so make a new one after any code has changed."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[str, object]] = {}

    def of(self, planned: PlannedRun) -> KeyedRun:
        settings = planned.settings
        code = fingerprint((self._training, self._model(settings), self._task(settings), self._penalty(settings)))
        asked = settings.to_json(), planned.figures, planned.points, planned.held_out
        with using_threads(1), borrowed_generators():  # The number of threads could change the last digits.
            exact = fingerprint((code, self._data(settings), self._built(settings), self._probe(settings), repr(asked)))
        return KeyedRun(planned, code, exact, fingerprint((exact, self._stacking)), settings.architecture)

    @cached_property
    def _training(self) -> str:
        scoring = Run.batch_scores, Run.shuffled_scores
        draws = (vars(Run)[name].fget for name in ("inference_orders", "inference_rotations"))
        parts = [trained, Settings.build_model, *scoring, *draws, *_methods(PlannedRun), *_methods(Trainer)]
        return _code_checksum([_within_limits(function) for function in parts])

    @cached_property
    def _stacking(self) -> str:
        covered = executor_for, take_steps  # The checksum of the training has them.
        return _code_checksum([_within_limits(method, covered) for method in _methods(TrainerGroup)])

    def _model(self, settings: Settings) -> str:
        if module := settings.module:
            return self._once(module, "model", lambda: module_checksum(module))
        model = settings.architecture
        parts = model.build, model.needs_constant_feature, Architecture.network
        return self._once(model, "model", lambda: _code_checksum(parts))

    def _built(self, settings: Settings) -> str | None:
        """The network as it is built, since a user's code may read weights or settings from a file.

        A model of permlab follows from its code and the seed, and its weights may depend on the processor.
        """
        model = settings.architecture
        if not _is_users(settings):
            return None
        choices = settings.seed, settings.shape, [settings.options[name] for name in model.network_options]
        return self._once(settings.module or model, repr(choices), lambda: _as_built(settings.build_model().network))

    def _probe(self, settings: Settings) -> str:
        """The outputs of a trial depend on the processor's rounding, so they count only if a file may be read."""

        def checksum() -> str:
            network = settings.build_model().network if _is_users(settings) else None
            return probe_checksum(settings) if may_read_files((network, task.objective, task.metric)) else ""

        task = settings.definition
        choices = self._task(settings), id(task.load), settings.options
        return self._once(settings.module or settings.architecture, repr(choices), checksum)

    def _task(self, settings: Settings) -> str:
        """How the task's data is batched, scaled and scored. How it is made or read shows in the data itself."""
        task, kind, shape = settings.definition, type(settings.definition), settings.shape
        facts = [getattr(task, name) for name in _TASK_FACTS] + [type(task.objective), vars(task.objective)]
        parts = kind.units, kind.batches, kind.parts, task.input_kind.standardized, task.input_kind.batched_by_size
        return self._once(task.load, repr((kind, facts, shape)), lambda: _code_checksum((facts, parts, shape)))

    def _penalty(self, settings: Settings) -> str | None:
        kind = type(settings.penalty)
        return self._once(kind, "penalty", lambda: _code_checksum(kind)) if settings.penalty else None

    def _data(self, settings: Settings) -> str:
        def checksum() -> str:
            data = settings.load_data()
            return fingerprint((data.inputs, data.targets, data.train, data.validation, data.test))

        task = settings.definition
        return self._once(task.load, repr((settings.seed, [settings.options[name] for name in task.options])), checksum)

    def _once(self, owner: object, what: str, compute: Callable[[], str]) -> str:
        if (id(owner), what) not in self._known:
            self._known[id(owner), what] = compute(), owner  # While the owner is kept, nothing else can get its id.
        return self._known[id(owner), what][0]


def folder_name(settings: Settings, checksum: str) -> str:
    return f"{settings.task if settings.task in TASKS else 'own'}-{settings.model}-{checksum[:12]}"


def module_checksum(module: OwnModule) -> str:
    """Tells apart a user's modules by their code, weights and frozen parts, or by the functions that build them."""
    trained_parts = None if module.template is None else _trainable(module.template)
    return _code_checksum((module.template, trained_parts, seeds_of(module.template), module.builder, OwnModule))


def _is_users(settings: Settings) -> bool:
    source = str(getattr(settings.architecture.build, "__module__", ""))
    return bool(settings.module) or not source.startswith("permlab.")


def _as_built(network: nn.Module) -> str:
    """Covers the weights, the buffers, the plain attributes, the seeds of generators, and which parameters train."""
    return fingerprint((network, _trainable(network), seeds_of(network)))


def _trainable(module: nn.Module) -> tuple[bool, ...]:
    return tuple(parameter.requires_grad for parameter in module.parameters())


def _code_checksum(parts: object) -> str:
    return fingerprint(parts, follow=["permlab"], with_libraries=True)


def _methods(kind: type) -> list[FunctionType]:
    """The functions behind the methods and the properties of a class."""
    members = (getattr(each, "fget", getattr(each, "func", each)) for _, each in sorted(vars(kind).items()))
    return [member for member in members if inspect.isfunction(member)]


def _within_limits(function: Any, left_out: tuple[Any, ...] = ()) -> tuple[Any, ...]:
    """A function's code and defaults, and what it refers to, apart from `_NOT_FOLLOWED` and `left_out`."""
    function = inspect.unwrap(function)
    code, variables = function.__code__, function.__globals__
    used = [variables[name] for name in bytecode.arguments_of(code, "LOAD_GLOBAL") if name in variables]
    kept = [each for each in used if not any(each is other for other in (*_NOT_FOLLOWED, *left_out))]
    return code, function.__defaults__, function.__kwdefaults__, *kept
