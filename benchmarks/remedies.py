"""π-SGD, the shuffling penalty and both together, trained with the same number of passes through the model."""

from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean

import torch
from own_architectures import CASES, shuffled_error, trained_model
from torch.nn.functional import cross_entropy

from permlab import Birkhoff, orbit_variance
from permlab.datasets import TASKS
from permlab.datasets.examples import Dataset, in_chunks
from permlab.training import Run
from permlab.training.loop import Trainer
from permlab.training.settings import Settings

STRENGTHS = (1 / 32, 1 / 8, 1 / 2)
PASSES, ORDERS = 600, 8
REAL_DATA = {
    "`cnn` on `digits`": ("digits", "cnn", 1000, {}),
    "`rp-duvenaud` on `tox21`": ("tox21", "rp-duvenaud", 600, {"id_scheme": "modulo", "width": 32, "batch_size": 32}),
}
"""The task, the model, the number of passes, and the options."""


@dataclass(frozen=True)
class Remedy:
    shuffles: bool
    """Whether the loss sees each example in a new random order."""
    penalised: bool = False
    warmup: float = 0.0
    strength: float | None = None
    """None stands for the λ that the validation data chooses."""
    share: float = 1.0
    """The share of the passes that it gets."""

    def penalty(self, strength: float) -> Birkhoff | None:
        return Birkhoff.shuffling(strength, warmup=self.warmup) if self.penalised else None

    def steps(self, passes: int, penalised_passes: int = 2) -> int:
        return round(self.share * passes / (penalised_passes if self.penalised else 1))


REMEDIES = {
    "π-SGD": Remedy(shuffles=True),
    "penalty": Remedy(shuffles=False, penalised=True),
    "both": Remedy(shuffles=True, penalised=True, strength=Birkhoff.shuffling().strength),
    "both, rising": Remedy(shuffles=True, penalised=True, warmup=1.0),
    "π-SGD, half the passes": Remedy(shuffles=True, share=0.5),
}


@dataclass(frozen=True)
class Result:
    """The errors on shuffled validation and test examples, and the orbit variance on test examples."""

    validation: float
    test: float
    variance: float


@cache
def result(name: str, remedy: Remedy, strength: float, seed: int) -> Result:
    return (_on_real_data if name in REAL_DATA else _in_own_loop)(name, remedy, strength, seed)


def chosen_strength(name: str, remedy: Remedy) -> float:
    """The λ with the least validation error at seed 0. A tie goes to the larger one."""
    if not remedy.penalised:
        return 0.0
    if remedy.strength:
        return remedy.strength
    return min(reversed(STRENGTHS), key=lambda strength: result(name, remedy, strength, 0).validation)


def _in_own_loop(name: str, remedy: Remedy, strength: float, seed: int) -> Result:
    case = CASES[name]
    steps = remedy.steps(PASSES, case.penalised_passes)
    model = trained_model(case, steps, remedy.penalty(strength), remedy.shuffles, seed)
    validation, test = shuffled_error(case, model, 1000 + seed), shuffled_error(case, model, 2000 + seed)
    predict = (lambda ids: model(ids).softmax(1)) if case.loss is cross_entropy else model
    return Result(validation, test, orbit_variance(predict, case.draw(200, True)[0], samples=ORDERS, seed=seed).mean)


def _on_real_data(name: str, remedy: Remedy, strength: float, seed: int) -> Result:
    task, model, passes, options = REAL_DATA[name]
    options = options | {"steps": remedy.steps(passes), "pi_sgd": remedy.shuffles}
    settings = Settings.of(task, model, seed=seed, penalty=remedy.penalty(strength), **options)
    # All seeds share one split, so that no test example has helped to choose λ.
    one_split = replace(settings.definition, load=lambda _, **__: _first_split(task))
    trainer = Trainer(replace(settings, definition=one_split), "cpu")
    trainer.step(trainer.total)
    run, data = trainer.run, trainer.data
    return Result(_error_and_variance(run, data, data.validation)[0], *_error_and_variance(run, data, data.test))


@cache
def _first_split(task: str) -> Dataset:
    return TASKS[task].load(0, **TASKS[task].options)


def _error_and_variance(run: Run, data: Dataset, rows: torch.Tensor) -> tuple[float, float]:
    """1 minus the task's metric, as a mean over single random orders, and the variance of the probabilities."""
    places, batches = zip(*in_chunks(data.inputs, rows), strict=True)
    scores = torch.cat([run.shuffled_scores(batch, ORDERS, run.settings.seed) for batch in batches], 1)
    objective, targets = run.task.objective, data.targets[rows[torch.cat(places)]]
    metric = fmean(float(run.task.metric.score(objective.decide(each), targets)) for each in scores)
    return 1 - metric, float(objective.prediction(scores).var(0).sum(-1).mean())
