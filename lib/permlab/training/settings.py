"""Everything that determines a run, checked and with defaults filled in."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from permlab._core import MAX_SEED, Option, PermlabError, borrowed_generators, one_of, whole_number
from permlab._core.options import declared_option
from permlab.birkhoff import Birkhoff
from permlab.datasets import TASKS, Dataset, Task
from permlab.datasets.examples import sizes_of
from permlab.datasets.objectives import Regression
from permlab.models import MODELS, Predictor, Shape
from permlab.models.declaration import Architecture
from permlab.models.items import ITEM_WIDTH
from permlab.models.own import OWN_MODULE, Builder, OwnModule
from permlab.models.own.convention import Convention
from permlab.models.own.trials import find_convention
from permlab.training.options import TrainingOptions
from permlab.training.own_inputs import known_convention, task_of_tensors
from permlab.training.own_module import few_examples, other_readings, require_enough_digits
from permlab.training.own_padding import Originals, with_given_padding
from permlab.training.points import coordinates_of, options_left_out
from permlab.userdata import OwnData, OwnTask, TensorTask

TaskLike = str | os.PathLike[str] | OwnData | Task | tuple[Any, Any]
"""A task or its name, or else a user's data: a file's path, the result of `read_data`, or `(inputs, targets)`."""
ModelLike = str | nn.Module | Builder | OwnModule
"""The name of a model of the catalogue, a user's own module, or a function that builds one."""
_TRAINING_DEFAULTS = asdict(TrainingOptions())
_STORED_NAMES = {"beta2": "memory", "eps": "norm_floor"}
"""The keys under which format 1 stores these two options."""


def names_a_file(task: str) -> bool:
    """No task has a dot or a slash in its name."""
    return bool(Path(task).suffix) or Path(task).name != task


def as_task(task: TaskLike, module: nn.Module | None = None) -> Task:
    """The task itself. The parameters of a user's `module` name the items of a tuple of inputs."""
    if isinstance(task, str) and not names_a_file(task):
        name = one_of("task", task, TASKS)
        return replace(TASKS[name], name=name)
    if isinstance(task, tuple | list):
        if len(task) != 2:
            raise PermlabError(f"the task is a {type(task).__name__} of {len(task)}; pass (inputs, targets)")
        return task_of_tensors(task[0], task[1], module)
    return task if isinstance(task, Task) and task.name else OwnTask.of(task)


def architecture_of(model: str | OwnModule) -> Architecture:
    return model.architecture if isinstance(model, OwnModule) else MODELS[model]


def models_for(task: TaskLike) -> list[str]:
    """The models that can read a task's inputs."""
    task = as_task(task)
    return [name for name, model in MODELS.items() if model.reads(task) and not task.needs_own_module]


def default_options(task: TaskLike, model: str | OwnModule) -> dict[str, Any]:
    """The defaults of the loop, the task and the model, and over them the task's tuned recipe."""
    task = as_task(task)
    left_out = ("copies", *options_left_out(task))
    defaults = {name: value for name, value in _TRAINING_DEFAULTS.items() if name not in left_out}
    if isinstance(model, OwnModule) or not isinstance(task.objective, Regression):
        del defaults["standardize_target"]
    defaults |= {**task.options, **architecture_of(model).options}
    tuned = {**task.recipe, **(task.model_recipes.get(model, {}) if isinstance(model, str) else {})}
    return {name: tuned.get(name, default) for name, default in defaults.items()}


def live_options(task: TaskLike, model: str | OwnModule) -> dict[str, Any]:
    """What shortens a run for a live demonstration. It is empty if the run is short enough."""
    steps = default_options(task, model)["steps"]
    return {name: value for name, value in as_task(task).live.items() if name != "steps" or value < steps}


def declared_options(task: TaskLike, model: str | OwnModule) -> dict[str, Option]:
    """The meaning and the limits of each option, as the code that receives it declares them."""
    task, architecture = as_task(task), architecture_of(model)
    receivers: dict[str, Callable[..., Any]] = dict.fromkeys(task.options, task.load)
    receivers |= dict.fromkeys(architecture.network_options, architecture.build)
    return {name: declared_option(receivers.get(name, TrainingOptions), name) for name in default_options(task, model)}


def option_names() -> list[str]:
    """Every option that some task or model has."""
    of_tasks = [name for task in TASKS.values() for name in task.options]
    of_models = [name for model in MODELS.values() for name in model.options]
    return list(dict.fromkeys([*_TRAINING_DEFAULTS, *of_tasks, *of_models]))


@dataclass(frozen=True)
class Settings:
    """Everything that determines a run. Make one with `Settings.of`.

    Every option is stored, so a change of the defaults does not affect older runs.
    """

    task: str
    """The name of a task, or the label of a user's file."""
    model: str
    """The name of the model."""
    seed: int
    """The seed of the data, the batches and the initial weights."""
    penalty: Birkhoff | None
    """The Birkhoff penalty, or None."""
    options: Mapping[str, Any]
    """The value of every option, by its name."""
    definition: Task = field(repr=False)
    """The task itself."""
    module: OwnModule | None = None
    """Your own module, or None for a built-in model."""
    size_is_measured: bool = field(default=False, repr=False)
    """Whether `definition.largest` was taken from the data, since the task declares no size."""

    @classmethod
    def of(
        cls, task: TaskLike, model: ModelLike, *, seed: int = 0, penalty: Birkhoff | None = None, **options: Any
    ) -> "Settings":
        """Check the arguments of `train`, and fill in the defaults.

        Args:
            task: The name of a task, or your own data, as for `train`.
            model: The name of a model, your own `nn.Module`, or a function that builds one.
            seed: The seed of the run.
            penalty: A `Birkhoff` penalty, or None.
            **options: Values that replace the defaults, such as `steps`.

        Returns:
            The complete settings.
        """
        return cls.checked(task, model, seed, penalty, options)

    @classmethod
    def checked(
        cls, task: TaskLike, model: ModelLike, seed: int, penalty: Birkhoff | None, options: Mapping[str, Any]
    ) -> "Settings":
        """Do the same as `of`, with the options in a dictionary. Use it when their names come from a user.

        Args:
            task: The name of a task, or your own data, as for `train`.
            model: The name of a model, your own `nn.Module`, or a function that builds one.
            seed: The seed of the run.
            penalty: A `Birkhoff` penalty, or None.
            options: Values that replace the defaults, by name.

        Returns:
            The complete settings.
        """
        model = OwnModule.of(model) if callable(model) else model
        task = as_task(task, getattr(model, "template", None))
        model = model if isinstance(model, OwnModule) else one_of("model", model, MODELS)
        module, name = (model, OWN_MODULE) if isinstance(model, OwnModule) else (None, model)
        if task.needs_own_module and not module:
            raise PermlabError(
                "the models of the catalogue read one vector for each element, and one number for each edge; "
                "flatten the other axes, or pass your own module"
            )
        if task.kind not in (kinds := architecture_of(model).kinds):
            raise PermlabError(
                f"{name} reads {' and '.join(kinds)} but {task.name} is a task on {task.kind}; "
                f"choose one of: {', '.join(models_for(task))}"
            )
        if not architecture_of(model).reads(task) and "coordinates" in options_left_out(task):
            raise PermlabError(
                f"{name} reads points in space, and {task.name} does not say which of its features are coordinates; "
                f"choose one of: {', '.join(models_for(task))}"
            )
        if not isinstance(penalty, Birkhoff | None):
            raise PermlabError(f"penalty is {penalty!r}; pass permlab.Birkhoff() or None")
        if penalty and not task.input_kind.has_elements:
            raise PermlabError(
                f"the Birkhoff penalty mixes the elements of an example, and in {task.name} each example is one node; "
                "pass no penalty"
            )
        seed = whole_number("seed", seed, 0, MAX_SEED)
        settings = cls(task.name, name, seed, penalty, default_options(task, model), task, module).with_options(options)
        settings = _with_measured_size(settings) if _declares_no_size(task) else settings
        is_untried = module is not None and module.template is not None and module.convention is None
        return _fitted_to_module(settings, options) if is_untried else settings

    @property
    def architecture(self) -> Architecture:
        """The model's declaration: what it can read, and which options it has."""
        return architecture_of(self.module or self.model)

    def with_options(self, changes: Mapping[str, Any]) -> "Settings":
        """Change some options.

        Args:
            changes: The new values, by name. They are checked.

        Returns:
            New settings, which are otherwise the same.
        """
        declared, options = declared_options(self.definition, self.module or self.model), dict(self.options)
        for spelling, value in changes.items():
            name = one_of(f"option of {self.model} on {self.task}:", spelling, declared)
            options[name] = declared[name].check(name, value)
        task = self.definition
        if "coordinates" in options:
            options["coordinates"] = coordinates_of(
                task, options, self.architecture.needs_coordinates, bool(self.module)
            )
            if options["coordinates"] != task.coordinates:
                task = replace(task, coordinates=options["coordinates"])
        changed = replace(self, options=options, definition=task)
        has_other_data = any(options[name] != self.options[name] for name in self.definition.options)
        return _with_measured_size(changed) if self.size_is_measured and has_other_data else changed

    def to_json(self) -> dict[str, Any]:
        """Convert the settings for storage.

        Returns:
            A dictionary that `json.dumps` can write.
        """
        options = {
            _STORED_NAMES.get(name, name): self.options[name]
            for name, option in declared_options(self.definition, self.module or self.model).items()
            if not (option.stored_if_changed and self.options[name] == option.before)
        }
        chosen: dict[str, Any] = {
            "model": self.model,
            "seed": self.seed,
            "penalty": self.penalty and asdict(self.penalty),
        }
        chosen |= {"module": self.module.to_json()} if self.module else {}
        chosen |= {"largest": self.definition.largest} if self.size_is_measured else {}
        return self.definition.to_json() | chosen | {"options": options}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], module: OwnModule | None = None) -> "Settings":
        """Read stored settings. This never opens a file or runs code that they name.

        Args:
            stored: A result of `to_json`.
            module: For a run of your own module, that module.

        Returns:
            The settings.
        """
        penalty = None if stored["penalty"] is None else Birkhoff(**stored["penalty"])
        task: Task
        if "tensors" in stored:
            task = TensorTask.from_json(stored["tensors"])
        elif "data" in stored:
            task = OwnTask.from_json(stored["data"])
        else:
            task = as_task(one_of("task", stored["task"], TASKS))
        if size_is_measured := _declares_no_size(task):  # Version 0.1.0 stored no size, and built its models for 1.
            task = replace(task, largest=whole_number("largest", stored.get("largest", 1), 1, sys.maxsize))
        model: str | OwnModule
        if "module" in stored:
            model = OwnModule.from_json(stored["module"], module)
        else:
            model = one_of("model", stored["model"], MODELS)
        before = {name: each.before for name, each in declared_options(task, model).items() if each.before is not None}
        names = {key: name for name, key in _STORED_NAMES.items()}
        options = {names.get(key, key): value for key, value in stored["options"].items()}
        settings = cls.checked(task, model, stored["seed"], penalty, before | options)
        return replace(settings, size_is_measured=size_is_measured)

    @cached_property
    def training(self) -> TrainingOptions:
        """The options of the training loop."""
        return TrainingOptions(**{name: self.options[name] for name in _TRAINING_DEFAULTS if name in self.options})

    @property
    def own(self) -> OwnTask | None:
        """The task, if it was made from a user's file."""
        return self.definition if isinstance(self.definition, OwnTask) else None

    @property
    def swept_penalty(self) -> Birkhoff:
        """The variant whose strength a sweep varies: this run's, or else the one that suits its model."""
        return self.penalty or (Birkhoff.shuffling() if self.module else Birkhoff())

    @property
    def title(self) -> str:
        """A short description, such as `transformer + Birkhoff(λ=16) on max`."""
        penalty = f" + Birkhoff(λ={self.penalty.strength:g})" if self.penalty else ""
        rotations = " + random rotations" if self.options.get("rotations") else ""
        return f"{self.module.name if self.module else self.model}{rotations}{penalty} on {self.task}"

    @property
    def shape(self) -> Shape:
        """The sizes of the inputs and the outputs for which the network is built."""
        task = self.definition
        outputs, largest = len(task.classes or task.labels) or 1, task.largest or self.options.get("n", 1)
        features = task.features + (ITEM_WIDTH - 1) * len(task.vocabularies)
        padded_to = largest if isinstance(task, TensorTask) and not task.typical_size else None
        sizes: dict[str, Any] = {"typical_size": task.typical_size, "padded_to": padded_to}
        sizes |= {"coordinates": task.coordinates}
        return Shape(
            features, outputs, largest, task.edge_features, task.integers, plain_numbers=task.plain_numbers, **sizes
        )

    def load_data(self) -> Dataset:
        """Generate or read the task's data.

        Returns:
            The examples, split into training, validation and test parts.
        """
        return self.definition.load(self.seed, **{name: self.options[name] for name in self.definition.options})

    def build_model(self) -> Predictor:
        """Build the model, with initial weights from the seed.

        Returns:
            The untrained model, on the CPU.
        """
        architecture = self.architecture
        with borrowed_generators(self.seed):
            network = architecture.network(self.shape, self.options)
            return Predictor(network, self.definition, self.shape, architecture.any_size)


def _declares_no_size(task: Task) -> bool:
    return task.input_kind.has_elements and task.largest is None and "n" not in task.options


def _with_measured_size(settings: Settings) -> Settings:
    largest = int(sizes_of(settings.load_data().inputs).max())
    return replace(settings, definition=replace(settings.definition, largest=largest), size_is_measured=True)


def _fitted_to_module(settings: Settings, options: Mapping[str, Any]) -> Settings:
    """The settings with the convention of their module, and with the reading of the targets that its outputs fit.

    `options` are those that the user has changed.
    """
    known = known_convention(settings.definition, settings.module)
    originals = getattr(settings.definition, "originals", None)
    try:
        return _with_convention(settings, known, originals)
    except PermlabError as error:
        refusal = error
    for task in other_readings(settings.definition):
        defaults = default_options(task, settings.module or settings.model)
        with suppress(PermlabError):
            other = replace(settings, definition=task, options=defaults).with_options(options)
            return _with_convention(other, known, originals)
    raise refusal


def _with_convention(settings: Settings, known: Convention, originals: Originals | None) -> Settings:
    task, module, data = settings.definition, settings.module, settings.load_data()
    assert module is not None and module.template is not None
    convention = find_convention(module.template, few_examples(task, data), task, settings.shape, known)
    require_enough_digits(convention, data, module.name)
    if originals:
        convention = with_given_padding(convention, module.template, originals, settings.shape)
    return replace(settings, module=replace(module, convention=convention))
