"""Letting the data say how invariant a model should be (Murphy 2021, Section 5.3)."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from permlab._core import Device, PermlabError, as_generator
from permlab.birkhoff import Birkhoff
from permlab.datasets import OrderFacts, Task
from permlab.training import Run
from permlab.training.many import TrainerGroup, train_all
from permlab.training.settings import ModelLike, Settings, TaskLike, as_task, models_for
from permlab.userdata import OwnData

STRENGTHS = (0.0, 1 / 16, 1 / 4, 1.0, 4.0, 16.0, 64.0, 256.0)
FEW_STRENGTHS = (0.0, 0.25, 2.0, 16.0, 128.0)
MAX_STRENGTHS = 100
TOLERANCE = 0.05
_UNSURE = "This sweep cannot tell whether order matters, since"
_SWEPT_MODELS = ("transformer", "rp-gin", "rnn-dfs")
_MOST_STEPS = {"sets": 600, "graphs": 300, "molecules": 300}
_FEWEST, _MOST, _PAIRS = 150, 2500, 2**23


@dataclass(frozen=True, eq=False)
class StrengthSweep:
    """Finished runs that differ only in λ, weakest first. Every decision here reads validation figures alone."""

    runs: Sequence[Run]
    control: Run | None = None
    """For a user's data, the same model trained on shuffled inputs. A strong penalty may spoil a fit that needs no
    order, and this tells that case apart."""

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "StrengthSweep":
        ordered = sorted(runs, key=_strength)
        control = next((run for run in ordered if is_control(run.settings)), None)
        return cls([run for run in ordered if run is not control], control)

    @property
    def strengths(self) -> list[float]:
        return [_strength(run) for run in self.runs]

    def figures(self, name: str) -> list[float]:
        """One entry of `run.metrics`, or else of the last row of `run.history`, for each strength."""
        return [(run.history[-1] | run.metrics)[name] for run in self.runs]

    @property
    def threshold(self) -> float:
        """The worst acceptable figure: five points below the best accuracy, or 5% of the way to a constant's error."""
        if self.runs[0].task.metric.higher_is_better:
            return max(self.figures("validation")) - TOLERANCE
        best = min(self.figures("validation"))
        return best + TOLERANCE * max(0.0, self.runs[0].metrics["validation_constant"] - best)

    def accepts(self, figure: float) -> bool:
        sign = 1 if self.runs[0].task.metric.higher_is_better else -1
        return sign * (figure - self.threshold) >= -1e-12

    @property
    def run(self) -> Run:
        """The run with the maximum acceptable strength."""
        return [run for run in self.runs if self.accepts(run.metrics["validation"])][-1]

    @property
    def chosen(self) -> float:
        """The maximum acceptable strength."""
        return _strength(self.run)

    @property
    def order_matters(self) -> bool | None:
        """Whether the task needs order, or None if this sweep cannot tell. It is evidence, not a proof."""
        return self._finding()[0]

    @property
    def verdict(self) -> str:
        """The same, in one sentence."""
        return self._finding()[1]

    def _finding(self) -> tuple[bool | None, str]:
        run, strongest = self.run, self.runs[-1]
        metric, given, shuffled = run.task.metric.name, run.metrics["validation"], run.metrics["validation_permuted"]
        if run.settings.architecture.invariant or run.settings.training.pi_sgd:
            return None, f"{_UNSURE} the model never learns from the given order."
        if run.task.order_facts:
            return self._finding_in_noise(run.task.order_facts)
        if self.accepts(run.metrics["validation_constant"]):
            return None, f"{_UNSURE} no run clearly beats a constant answer."
        if self.accepts(shuffled):
            return False, (
                f"Order carries no information that this task needs: at λ = {self.chosen:g} the validation {metric} "
                f"is {given:.3g} in the given order and {shuffled:.3g} shuffled."
            )
        if run is strongest:
            cause = f"at its strongest λ = {self.chosen:g} the model still fits and still depends on order"
            return None, f"{_UNSURE} {cause}."
        return True, (
            f"Order carries information in this task: the validation {metric} is {given:.3g} at λ = {self.chosen:g}, "
            f"but {shuffled:.3g} shuffled and {strongest.metrics['validation']:.3g} at λ = {_strength(strongest):g}."
        )

    def _finding_in_noise(self, facts: OrderFacts) -> tuple[bool | None, str]:
        """A user's validation part may be small, so the best figures with and without order must differ clearly."""
        metric, constant = self.runs[0].task.metric, self.runs[0].metrics["validation_constant"]
        count = facts.validation_examples
        best = max if metric.higher_is_better else min
        given = best(self.figures("validation"))
        control = [self.control.metrics["validation"]] if self.control else []
        blind = best(self.figures("validation_permuted") + control)
        figures = f"the best validation {metric.name} is {given:.3g} in the given order and {blind:.3g} shuffled"
        unsure = f"{_UNSURE} on {count:,} validation examples"

        def clearly_beats(first: float, second: float) -> bool:
            """By two standard errors. An error's deviation is taken to equal its mean, as for Laplace noise."""
            shares = [(figure * count + 1) / (count + 2) for figure in (first, second)]
            variance = sum(p * (1 - p) for p in shares) if metric.higher_is_better else first**2 + second**2
            return first == best(first, second) and abs(first - second) > 2 * math.sqrt(variance / count)

        if not clearly_beats(best(given, blind), constant):
            return None, f"{unsure} no run clearly beats a constant answer."
        if self.accepts(blind):
            return False, f"Order carries no information that this task needs: {figures}."
        helps = f"the data arrives sorted by {facts.sorted_by!r}, which can help a model: {figures}"
        if facts.order_is_settled:
            return False, f"Order carries no information, since it follows from the elements. But {helps}."
        if facts.sorted_by:
            return None, f"{_UNSURE} {helps}."
        if not (self.control and clearly_beats(given, blind)):
            return None, f"{unsure} {figures}, and that gap may be chance."
        return True, f"Order carries information in this task: {figures}."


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
    **options: Any,
) -> StrengthSweep:
    """Train at each strength λ, and pick the largest whose validation figure is still acceptable.

    The strengths train as one batched computation, where `train_many` can do so.

    Args:
        penalty: The variant to sweep; its own strength is ignored. For your own module it is
            `Birkhoff.shuffling()` by default.
        progress, options: As for `train`.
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

    No run is stored, and none has curves. `progress` is told the share of the work that is done.
    """
    count = max(_FEWEST, min(_MOST, int(_PAIRS / data.sizes.double().square().mean())))
    if count < len(data):
        data = data.subset(torch.randperm(len(data), generator=as_generator(seed))[:count])
    task = as_task(data)
    steps = min(task.recipe["steps"], _MOST_STEPS[task.kind]) if steps is None else steps
    base = Settings.checked(task, swept_model(task), seed, None, swept_options(task) | {"steps": steps})
    plan = sweep_settings(base, strengths)
    group = TrainerGroup(plan, device)
    while not group.done:
        group.step()
        progress(group.steps / steps)
    return _unless_failed(group.finish(), group.failures)


def _unless_failed(runs: Sequence[Run], failures: dict[int, str]) -> StrengthSweep:
    if failures:
        raise PermlabError(failures[min(failures)])
    return StrengthSweep.of(runs)


def _strength(run: Run) -> float:
    return run.settings.penalty.strength if run.settings.penalty else 0.0
