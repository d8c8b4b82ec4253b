"""Choosing the strength of the Birkhoff penalty on validation data (Murphy 2021, Section 5.3)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from permlab._core import Device, PermlabError, as_generator
from permlab.birkhoff import Birkhoff
from permlab.datasets import Task
from permlab.experiments.verdict import Evidence, Verdict, allowed_loss, is_acceptable, strength_of, sufficient_steps
from permlab.training import Run
from permlab.training.many import TrainerGroup, train_all
from permlab.training.settings import ModelLike, Settings, TaskLike, as_task, models_for
from permlab.userdata import OwnData

STRENGTHS = (0.0, 1 / 16, 1 / 4, 1.0, 4.0, 16.0, 64.0, 256.0)
FEW_STRENGTHS = (0.0, 0.25, 2.0, 16.0, 128.0)
MAX_STRENGTHS = 100
_SWEPT_MODELS = ("transformer", "rp-gin", "rnn-dfs")
_FEWEST_EXAMPLES, _MOST_EXAMPLES, _MOST_PAIRS = 150, 2500, 2**23
"""The size of the sample in `quick_sweep`. An example of n elements has n² pairs, and its cost grows with those."""
_QUICK_POINTS = 10


@dataclass(frozen=True, eq=False)
class StrengthSweep:
    """The result of `sweep_strength`. Its choice and its verdict use only the validation data."""

    runs: Sequence[Run]
    """The finished runs, from the smallest λ to the largest. They differ in nothing else."""
    control: Run | None = None
    """For your own data, the same model trained on shuffled inputs, with no penalty. If this run fits well and a
    strongly penalised one does not, the cause is the penalty, and not the loss of the order."""

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "StrengthSweep":
        """Collect runs that were trained separately.

        Args:
            runs: Finished runs that differ only in λ, in any order. A control run may be among them.

        Returns:
            The sweep, with its runs sorted by λ.
        """
        ordered = sorted(runs, key=strength_of)
        control = next((run for run in ordered if is_control(run.settings)), None)
        return cls([run for run in ordered if run is not control], control)

    @property
    def strengths(self) -> list[float]:
        """The value of λ of each run."""
        return [strength_of(run) for run in self.runs]

    def figures(self, name: str) -> list[float]:
        """Read one result from every run.

        Args:
            name: A key of `run.metrics`, or else of the last row of `run.history`.

        Returns:
            One number for each strength.
        """
        return [(run.history[-1] | run.metrics)[name] for run in self.runs]

    @property
    def threshold(self) -> float:
        """The worst validation result that is acceptable.

        For an accuracy it is 0.05 below the best run's. For an error it lies 5% of the way from the best run's error to
        the error of a constant prediction.
        """
        task, (best, constant) = self.runs[0].task, self._best_and_constant
        loss = allowed_loss(task, best, constant)
        return best - loss if task.metric.higher_is_better else best + loss

    def accepts(self, figure: float) -> bool:
        """Compare a result with the `threshold`.

        Args:
            figure: A value of the task's metric.

        Returns:
            True if it is at least as good as the threshold.
        """
        return is_acceptable(self.runs[0].task, figure, *self._best_and_constant)

    @property
    def run(self) -> Run:
        """The run that was trained at the `chosen` strength."""
        return [run for run in self.runs if self.accepts(run.metrics["validation"])][-1]

    @property
    def chosen(self) -> float:
        """The largest strength whose validation result is acceptable."""
        return strength_of(self.run)

    @property
    def order_matters(self) -> bool | None:
        """Whether the task needs order, or None if this sweep cannot tell. It is evidence, not a proof."""
        return self._verdict.order_matters

    @property
    def verdict(self) -> str:
        """Says whether order matters in the task, and what shows it. If the sweep cannot tell, it says what to do."""
        return self._verdict.sentence

    @cached_property
    def _verdict(self) -> Verdict:
        return Evidence(self.runs, self.control).verdict()

    @property
    def _best_and_constant(self) -> tuple[float, float]:
        """The validation results of the best run and of a constant answer."""
        evidence = Evidence(self.runs, self.control)
        return evidence.given, evidence.constant


def swept_model(task: Task) -> str:
    """A model that depends on order, so that its sweep can say whether order matters."""
    offered = models_for(task)
    return next(name for name in (*_SWEPT_MODELS, *offered) if name in offered)


def swept_options(task: Task) -> dict[str, Any]:
    """Where it is unknown whether order matters, the model must see the given order, so π-SGD is off."""
    return {"pi_sgd": False} if task.order_facts else {}


def is_control(settings: Settings) -> bool:
    return settings.definition.order_facts is not None and settings.penalty is None


def sweep_settings(base: Settings, strengths: Iterable[float] = STRENGTHS) -> list[Settings]:
    """`base` at each strength, weakest first. Its penalty says which variant is swept.

    For a user's data and a model that learns from the given order, the control comes last.
    """
    penalties = {replace(base.swept_penalty, strength=strength) for strength in strengths}
    if not 2 <= len(penalties) <= MAX_STRENGTHS:
        raise PermlabError(f"a sweep over {len(penalties)} strengths is refused; pass from 2 to {MAX_STRENGTHS}")
    plan = [replace(base, penalty=penalty) for penalty in sorted(penalties, key=lambda penalty: penalty.strength)]
    if base.definition.order_facts and not (base.architecture.invariant or base.training.pi_sgd):
        plan.append(replace(base, penalty=None).with_options({"pi_sgd": True}))
    return plan


def sweep_strength(
    task: TaskLike,
    model: ModelLike,
    *,
    strengths: Iterable[float] = STRENGTHS,
    penalty: Birkhoff | None = None,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[Run], object] | None = None,
    **options: object,
) -> StrengthSweep:
    """Train at several strengths λ of the Birkhoff penalty, and choose the largest that still fits the data.

    If a strong penalty does no harm, the task does not need the order of its input. The method is from Murphy (2021),
    Section 5.3. Where `train_many` can do so, all strengths train as one batched computation.

    Args:
        task: The name of a task, or your own data, as for `train`.
        model: The name of a model, your own `nn.Module`, or a function that builds one, as for `train`.
        strengths: From 2 to 100 different values of λ.
        penalty: The variant of the penalty. Its own strength is ignored. The default is `Birkhoff()` or, for your own
            module, `Birkhoff.shuffling()`.
        seed: The seed of every run.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        progress: A function that is called with each unfinished `Run` whenever its curves gain a point.
        **options: Options of `train`, such as `steps`.

    Returns:
        A `StrengthSweep`, with all `runs`, the `chosen` strength, and a `verdict` on whether order matters.

    >>> sweep_strength("max", "mlp", strengths=[0, 1], steps=2).strengths
    [0.0, 1.0]
    """
    plan = sweep_settings(Settings.checked(task, model, seed, penalty, options), strengths)
    return _unless_failed(*train_all(plan, device, progress))


def quick_sweep(
    data: OwnData,
    *,
    strengths: Iterable[float] = FEW_STRENGTHS,
    steps: int | None = None,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[float], object] = lambda done: None,
) -> StrengthSweep:
    """Does order matter in a user's data? A short sweep, on a sample of the data if there is much.

    No run is stored. `progress` is told the share of the work that is done.
    """
    count = max(_FEWEST_EXAMPLES, min(_MOST_EXAMPLES, int(_MOST_PAIRS / data.sizes.double().square().mean())))
    if count < len(data):
        data = data.subset(torch.randperm(len(data), generator=as_generator(seed))[:count])
    task = as_task(data)
    steps = sufficient_steps(task, task.recipe["steps"]) if steps is None else steps
    base = Settings.checked(task, swept_model(task), seed, None, swept_options(task) | {"steps": steps})
    plan = sweep_settings(base, strengths)
    group = TrainerGroup(plan, device, _QUICK_POINTS)
    while not group.done:
        group.step()
        if group.record_is_due:
            group.record()
        progress(group.steps / steps)
    return _unless_failed(group.finish(), group.failures)


def _unless_failed(runs: Sequence[Run], failures: dict[int, str]) -> StrengthSweep:
    if failures:
        raise PermlabError(failures[min(failures)])
    return StrengthSweep.of(runs)
