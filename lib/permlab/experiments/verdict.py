"""Whether order matters in a task, judged from a sweep over λ. docs/birkhoff.md states the rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from permlab._core import PermlabError
from permlab.datasets import Dataset, Task
from permlab.datasets.metrics import MEAN_AUC
from permlab.training import Run
from permlab.training.settings import default_options

TOLERANCE = 0.05
_MOST_STEPS = {"sets": 600, "graphs": 300, "molecules": 300}
_ROUNDING = 1e-12


class Verdict(NamedTuple):
    order_matters: bool | None
    sentence: str


def strength_of(run: Run) -> float:
    return run.settings.penalty.strength if run.settings.penalty else 0.0


def sufficient_steps(task: Task, default: int) -> int:
    """The shortest training in which a flat curve counts as evidence. `default` is the task's usual number of steps."""
    return min(default, _MOST_STEPS.get(task.kind, default))


def allowed_loss(task: Task, best: float, constant: float) -> float:
    """How much worse than `best` a result may be, and still be acceptable. `constant` is that of a constant answer."""
    return TOLERANCE if task.metric.higher_is_better else TOLERANCE * max(0.0, constant - best)


def is_acceptable(task: Task, figure: float, best: float, constant: float) -> bool:
    loss = best - figure if task.metric.higher_is_better else figure - best
    return loss <= allowed_loss(task, best, constant) + _ROUNDING


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the runs of a sweep show. The runs are sorted by λ, and `control` was trained on shuffled inputs."""

    runs: Sequence[Run]
    control: Run | None

    def verdict(self) -> Verdict:
        """Yes and no each need evidence of their own. Without either, the sweep cannot tell."""
        settings, facts = self.runs[0].settings, self.task.order_facts
        if settings.architecture.invariant or settings.training.pi_sgd:
            return self._unsure("the model never learns from the given order", "Sweep a model that does")
        if not self.count:
            return self._without_data()
        if not self._clearly_beats(self._best([self.given, self.shuffled]), self.constant):
            cause = f"on {self.count:,} validation examples no run clearly beats a constant answer"
            return self._unsure(cause, f"{self._train_longer}, or add examples" if facts else self._train_longer)
        if facts and facts.order_is_settled:
            return self._no(f"the examples are sorted by {facts.sorted_by!r}, so their order follows from the elements")
        return self._if_order_did_not_help() if self._shuffling_does_no_harm else self._if_order_helped()

    def _if_order_did_not_help(self) -> Verdict:
        """The errors that remain may be noise, or a dependence on order that no run has learned yet."""
        from permlab.experiments.order_checks import order_predicts_targets, seems_sorted

        if self._shuffling_doubles_the_error and self.data and not seems_sorted(self.data):
            return self._if_order_helped()
        unpenalised = self.runs[0]
        if self._is_nearly_perfect:
            training = "That leaves almost nothing to learn"
        elif strength_of(unpenalised):
            return self._unsure("no run was free to use the order", "Add the strength 0")
        elif self._has_finished_learning(unpenalised):
            training = "The run without a penalty had stopped improving"
        else:
            cause = f"the run without a penalty may not have finished learning in {unpenalised.steps:,} steps"
            return self._unsure(cause, self._train_longer)
        if self.data is None:
            return self._without_data()
        if order_predicts_targets(self.data):
            cause = f"the order helps a simpler predictor, but has not helped this {unpenalised.settings.model}"
            return self._unsure(cause, f"{self._train_longer}, or sweep another model")
        return self._no(f"{self.figures}. {training}, and the order does not help decision trees either")

    def _if_order_helped(self) -> Verdict:
        """An order that follows from the elements adds no information, and can still make learning much faster."""
        from permlab.experiments.order_checks import arrives_in_random_order, seems_sorted

        facts = self.task.order_facts
        if not self._clearly_beats(self.given, self.shuffled):
            cause = f"on {self.count:,} validation examples {self.figures}, and that gap may be chance"
            return self._unsure(cause, "Add examples" if facts else self._train_longer)
        if facts and facts.sorted_by:
            cause = f"the data arrives sorted by {facts.sorted_by!r}, which can help a model: {self.figures}"
            return self._unsure(cause, self._train_longer)
        if self.data is None:
            return self._without_data()
        is_sorted = seems_sorted(self.data)
        if not is_sorted and arrives_in_random_order(self.data):
            return self._yes(self.figures)
        # A graph can be ordered by its edges in too many ways to check, for example by any search.
        if is_sorted or self.task.kind != "sets":
            cause = f"the given order may follow from the elements, and only make learning faster: {self.figures}"
            return self._unsure(cause, f"{self._train_longer}, and see whether that gap closes")
        if not (self.control and self._has_finished_learning(self.control)):
            cause = f"{self.figures}, and no run on shuffled inputs is known to have finished learning"
            return self._unsure(cause, self._train_longer if self.control else "Compare with a run that has pi_sgd")
        return self._yes(f"{self.figures}, and the run on shuffled inputs had stopped improving")

    def _without_data(self) -> Verdict:
        return self._unsure("its data is not on this machine", "Run the sweep again here")

    def _yes(self, evidence: str) -> Verdict:
        """A hash of values that never recur orders them as chance would, so the sentence says what was looked for."""
        tested = " No rule was found by which the elements fix their own order." if self.task.order_facts else ""
        return Verdict(True, f"Order carries information in {self.task.name}: {evidence}.{tested}")

    def _no(self, evidence: str) -> Verdict:
        return Verdict(False, f"Order carries no information that {self.task.name} needs: {evidence}.")

    def _unsure(self, cause: str, remedy: str) -> Verdict:
        sentence = f"This sweep cannot tell whether order matters in {self.task.name}, since {cause}. {remedy}."
        return Verdict(None, sentence)

    @property
    def task(self) -> Task:
        return self.runs[0].task

    @property
    def constant(self) -> float:
        """The validation result of the best constant answer."""
        return self.runs[0].metrics["validation_constant"]

    @property
    def given(self) -> float:
        """The best validation result in the given order."""
        return self._best([run.metrics["validation"] for run in self.runs])

    @property
    def shuffled(self) -> float:
        """The best validation result without the given order."""
        control = [self.control.metrics["validation"]] if self.control else []
        return self._best([run.metrics["validation_permuted"] for run in self.runs] + control)

    @property
    def figures(self) -> str:
        results = f"{self.given:.3g} in the given order and {self.shuffled:.3g} shuffled"
        return f"the best validation {self.task.metric.name} is {results}"

    @cached_property
    def data(self) -> Dataset | None:
        """None for runs that were brought here without their data."""
        try:
            return self.runs[0].settings.load_data()
        except PermlabError:
            return None

    @cached_property
    def count(self) -> int:
        """The number of different validation examples, or 0 if it is unknown. A repeat adds no evidence."""
        if self.task.order_facts:
            return self.task.order_facts.validation_examples
        return len(self.data.validation) if self.data else 0

    @property
    def _train_longer(self) -> str:
        return f"Train for {max(2 * self.runs[0].steps, self._sufficient_steps):,} steps or more"

    @property
    def _sufficient_steps(self) -> int:
        settings = self.runs[0].settings
        return sufficient_steps(self.task, default_options(self.task, settings.module or settings.model)["steps"])

    @property
    def _shuffling_does_no_harm(self) -> bool:
        """Where one class is rare, all that a model gains over a constant answer can lie within the tolerance."""
        keeps_most = abs(self.given - self.shuffled) <= 2 * TOLERANCE * abs(self.given - self.constant) + _ROUNDING
        is_close = keeps_most or not self._clearly_beats(self.given, self.shuffled)
        return is_close and is_acceptable(self.task, self.shuffled, self.given, self.constant)

    @property
    def _shuffling_doubles_the_error(self) -> bool:
        """Where the targets have a wide spread, even that can lie within the tolerance."""
        error = 1 - self.given if self.task.metric.higher_is_better else self.given
        return abs(self.given - self.shuffled) > error and self._clearly_beats(self.given, self.shuffled)

    @property
    def _is_nearly_perfect(self) -> bool:
        """Whether no amount of training could improve the best result by more than the tolerance."""
        margin = 2 * self._standard_error(self.given)
        if self.task.metric.higher_is_better:
            return 1 - self.given + margin <= min(TOLERANCE, 2 * TOLERANCE * (1 - self.constant))
        return self.given + margin <= TOLERANCE * self.constant

    def _has_finished_learning(self, run: Run) -> bool:
        """Whether the run was long enough, and had reached its final result halfway.

        The end of a curve says nothing, since the schedule lowers the learning rate to zero.
        """
        if run.steps < self._sufficient_steps:
            return False
        halfway = self._best([point["validation"] for point in run.history if point["step"] <= max(1, run.steps / 2)])
        return is_acceptable(self.task, halfway, run.history[-1]["validation"], self.constant)

    def _best(self, figures: Sequence[float]) -> float:
        return max(figures) if self.task.metric.higher_is_better else min(figures)

    def _clearly_beats(self, first: float, second: float) -> bool:
        """Whether `first` is better than `second` by more than two standard errors."""
        error = math.hypot(self._standard_error(first), self._standard_error(second))
        return first == self._best([first, second]) and abs(first - second) > 2 * error

    def _standard_error(self, figure: float) -> float:
        """The standard deviation of an absolute error is taken to equal its mean, as it does for Laplace noise."""
        count = self.count
        if self.task.metric == MEAN_AUC and self.data:  # An AUC is only as certain as its rarer class allows.
            targets = self.data.targets[self.data.validation]
            count = count * int(min((targets == 1).sum(), (targets == 0).sum())) // len(targets)
        if not count:
            return math.inf
        share = (figure * count + 1) / (count + 2)
        deviation = math.sqrt(share * (1 - share)) if self.task.metric.higher_is_better else figure
        return deviation / math.sqrt(count)
