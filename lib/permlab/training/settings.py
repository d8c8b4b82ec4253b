"""Everything that determines a run, checked and with defaults filled in."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import torch

from permlab.datasets.examples import Dataset
from permlab.datasets.tasks import TASKS
from permlab.errors import PermlabError, number, one_of, whole_number
from permlab.models.catalogue import MODELS
from permlab.models.layers import Shape
from permlab.models.predictor import Predictor
from permlab.sorting.keys import as_key
from permlab.tensors import MAX_SEED
from permlab.training.penalty import Birkhoff
from permlab.training.recipes import recipe

MAX_STEPS = 10_000_000


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise PermlabError(f"{name} is {value!r}; pass True or False")
    return value


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "steps": lambda name, value: whole_number(name, value, 1, MAX_STEPS),
    "batch_size": lambda name, value: whole_number(name, value, 2, 65_536),
    "learning_rate": lambda name, value: number(name, value, positive=True),
    "weight_decay": number,
    "pi_sgd": _flag,
    "n": lambda name, value: whole_number(name, value, 2, 1000),
    "width": lambda name, value: whole_number(name, value, 1, 1000),
    "columns": lambda name, value: whole_number(name, value, 1, 1000),
    "key": lambda _, value: None if value is None else as_key(value).tolist(),
    "learn_key": _flag,
}


def models_for(task: str) -> list[str]:
    """The models that can read a task's inputs."""
    return [name for name, model in MODELS.items() if model.kind == TASKS[task].kind]


def default_options(task: str, model: str) -> dict[str, Any]:
    return {
        "weight_decay": 0.0,
        "pi_sgd": False,
        **TASKS[task].options,
        **MODELS[model].options,
        **recipe(task, model),
    }


@dataclass(frozen=True)
class Settings:
    """Make one with `Settings.of`. Every option is stored, so a change of defaults leaves old runs alone."""

    task: str
    model: str
    seed: int
    penalty: Birkhoff | None
    options: Mapping[str, Any]

    @classmethod
    def of(cls, task: str, model: str, *, seed: int = 0, penalty: Birkhoff | None = None, **options: Any) -> "Settings":
        task, model = one_of("task", task, TASKS), one_of("model", model, MODELS)
        if model not in models_for(task):
            raise PermlabError(
                f"{model} reads {MODELS[model].kind} but {task} is a task on {TASKS[task].kind}; "
                f"choose one of: {', '.join(models_for(task))}"
            )
        if not isinstance(penalty, Birkhoff | None):
            raise PermlabError(f"penalty is {penalty!r}; pass permlab.Birkhoff() or None")
        chosen = default_options(task, model)
        for spelling, value in options.items():
            name = one_of(f"option of {model} on {task}:", spelling, chosen)
            chosen[name] = _CHECKS[name](name, value)
        return cls(task, model, whole_number("seed", seed, 0, MAX_SEED), penalty, chosen)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Settings":
        penalty = None if stored["penalty"] is None else Birkhoff(**stored["penalty"])
        return cls.of(stored["task"], stored["model"], seed=stored["seed"], penalty=penalty, **stored["options"])

    @property
    def title(self) -> str:
        """A short description, such as `transformer + Birkhoff on max`."""
        return f"{self.model}{' + Birkhoff' if self.penalty else ''} on {self.task}"

    @property
    def shape(self) -> Shape:
        task = TASKS[self.task]
        return Shape(task.features, len(task.classes) or 1, task.largest or self.options["n"])

    def load_data(self) -> Dataset:
        task = TASKS[self.task]
        return task.load(self.seed, **{name: self.options[name] for name in task.options})

    def build_model(self) -> Predictor:
        """The untrained model, on the CPU."""
        model = MODELS[self.model]
        options = {name: self.options[name] for name in model.options if name != "pi_sgd"}
        # torch's layers draw their weights from the global generator, so borrow it and put it back.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            return Predictor(model.build(self.shape, **options), self.shape)
