"""Everything that determines a run, checked and with defaults filled in."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from permlab._core.errors import PermlabError, one_of, whole_number
from permlab._core.randomness import borrowed_generators
from permlab._core.tensors import MAX_SEED
from permlab.birkhoff.penalty import Birkhoff
from permlab.datasets.examples import Dataset
from permlab.datasets.tasks import TASKS, Task
from permlab.models.catalogue import MODELS
from permlab.models.layers import Shape
from permlab.models.predictor import LabelPredictor, NodePredictor, Predictor
from permlab.training.options import OPTIONS
from permlab.training.own_data import own_recipe
from permlab.training.recipes import recipe
from permlab.userdata import OwnData
from permlab.userdata.task import OwnTask

TaskLike = str | os.PathLike[str] | OwnData | OwnTask
"""The name of a task, or else a user's data: a file's path, or the result of `read_data`."""


def names_a_file(task: str) -> bool:
    """No task has a dot or a slash in its name."""
    return bool(Path(task).suffix) or Path(task).name != task


def as_task(task: TaskLike) -> str | OwnTask:
    if isinstance(task, str) and not names_a_file(task):
        return one_of("task", task, TASKS)
    return task if isinstance(task, OwnTask) else OwnTask.of(task)


def definition_of(task: str | OwnTask) -> Task:
    return TASKS[task] if isinstance(task, str) else task.definition


def models_for(task: str | OwnTask) -> list[str]:
    """The models that can read a task's inputs."""
    return [name for name, model in MODELS.items() if definition_of(task).kind in model.kinds]


def default_options(task: str | OwnTask, model: str) -> dict[str, Any]:
    defaults = {
        "memory": 0.999,
        "weight_decay": 0.0,
        "jitter": 0.0,
        "latent_noise": 0.0,
        "latent_norm": 0.0,
        "pi_sgd": False,
        **definition_of(task).options,
        **MODELS[model].options,
        **(recipe(task, model) if isinstance(task, str) else own_recipe(task.outline, model)),
    }
    return {name: defaults[name] for name in OPTIONS if name in defaults}


@dataclass(frozen=True)
class Settings:
    """Make one with `Settings.of`. Every option is stored, so a change of defaults leaves old runs alone."""

    task: str
    """The name of a task, or the label of a user's file."""
    model: str
    seed: int
    penalty: Birkhoff | None
    options: Mapping[str, Any]
    own: OwnTask | None = None

    @classmethod
    def of(
        cls, task: TaskLike, model: str, *, seed: int = 0, penalty: Birkhoff | None = None, **options: Any
    ) -> "Settings":
        return cls.checked(task, model, seed, penalty, options)

    @classmethod
    def checked(
        cls, task: TaskLike, model: str, seed: int, penalty: Birkhoff | None, options: Mapping[str, Any]
    ) -> "Settings":
        """Like `of`, for options whose names come from outside the program."""
        task, model = as_task(task), one_of("model", model, MODELS)
        label, own = (task, None) if isinstance(task, str) else (task.outline.label, task)
        kind = definition_of(task).kind
        if model not in models_for(task):
            raise PermlabError(
                f"{model} reads {' and '.join(MODELS[model].kinds)} but {label} is a task on {kind}; "
                f"choose one of: {', '.join(models_for(task))}"
            )
        if not isinstance(penalty, Birkhoff | None):
            raise PermlabError(f"penalty is {penalty!r}; pass permlab.Birkhoff() or None")
        if penalty and kind == "nodes":
            raise PermlabError(
                f"the Birkhoff penalty mixes the elements of an example, and in {label} each example is one node; "
                "pass no penalty"
            )
        chosen = default_options(task, model)
        for spelling, value in options.items():
            name = one_of(f"option of {model} on {label}:", spelling, chosen)
            chosen[name] = OPTIONS[name].check(name, value)
        return cls(label, model, whole_number("seed", seed, 0, MAX_SEED), penalty, chosen, own)

    def to_json(self) -> dict[str, Any]:
        stored = {name: value for name, value in asdict(replace(self, own=None)).items() if name != "own"}
        return stored | ({"data": self.own.to_json()} if self.own else {})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Settings":
        penalty = None if stored["penalty"] is None else Birkhoff(**stored["penalty"])
        # What is stored never makes permlab open a file.
        task = OwnTask.from_json(stored["data"]) if "data" in stored else one_of("task", stored["task"], TASKS)
        settings = cls.checked(task, stored["model"], stored["seed"], penalty, dict(stored["options"]))
        newer = (name for name in settings.options if name not in stored["options"])
        before = {name: OPTIONS[name].before for name in newer if OPTIONS[name].before is not None}
        return replace(settings, options={**settings.options, **before})

    @property
    def definition(self) -> Task:
        """The task, whether it is built in or made from a user's file."""
        return definition_of(self.own or self.task)

    @property
    def title(self) -> str:
        """A short description, such as `transformer + Birkhoff(λ=16) on max`."""
        penalty = f" + Birkhoff(λ={self.penalty.strength:g})" if self.penalty else ""
        return f"{self.model}{penalty} on {self.task}"

    @property
    def shape(self) -> Shape:
        task = self.definition
        outputs, largest = len(task.classes or task.labels) or 1, task.largest or self.options.get("n", 1)
        return Shape(task.features, outputs, largest, task.edge_features)

    def load_data(self) -> Dataset:
        task = self.definition
        return task.load(self.seed, **{name: self.options[name] for name in task.options})

    def build_model(self) -> Predictor:
        """The untrained model, on the CPU."""
        task, model = self.definition, MODELS[self.model]
        predictor = LabelPredictor if task.labels else NodePredictor if task.kind == "nodes" else Predictor
        with borrowed_generators(self.seed):
            return predictor(model.network(self.shape, self.options), self.shape, model.any_size)
