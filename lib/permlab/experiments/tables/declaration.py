"""The vocabulary in which a published table is declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from permlab.birkhoff import Birkhoff
from permlab.runs import PlannedRun
from permlab.training import Settings

BUDGETS = ("tiny", "quick", "standard", "paper")
TINY, TINY_HELD_OUT = {"steps": 2, "batch_size": 8}, 8
TINY_CUTS = "Two steps, one seed and eight held-out examples. It shows that the code runs; its figures mean nothing."
CURVE_POINTS = {"tiny": 1, "quick": 10, "standard": 20, "paper": 100}

Published = tuple[float, float | None] | None
"""A mean and, if the paper gives one, a standard deviation. None asks for a row where the paper has no number."""
Rows = Mapping[str, Published]


@dataclass(frozen=True)
class Arm:
    """One way to train, repeated with the seeds from 0 up."""

    label: str
    task: str
    model: str
    seeds: int
    options: Mapping[str, Any]
    rows: Rows
    """The figures that get a row in the table, by their names in `scoring.FIGURES`."""
    penalty: Birkhoff | None = None
    also: tuple[str, ...] = ()
    """Further figures, for the plots."""
    family: str = ""
    """Arms of one family form a line in a plot, each at the place `x`."""
    x: float = 0.0

    def planned_runs(self, budget: str) -> list[PlannedRun]:
        """The tiny budget shortens every arm alike."""
        seeds, options = (1, {**self.options, **TINY}) if budget == "tiny" else (self.seeds, self.options)
        figures = tuple(sorted({*self.rows, *self.also}))
        runs = (Settings.checked(self.task, self.model, seed, self.penalty, options) for seed in range(seeds))
        held_out = TINY_HELD_OUT if budget == "tiny" else None
        return [PlannedRun(run, figures, CURVE_POINTS[budget], held_out) for run in runs]


@dataclass(frozen=True)
class Line:
    name: str
    x: Sequence[float]
    """Empty for a level that holds along the whole axis."""
    y: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]
    """The least and the greatest value over the seeds."""


@dataclass(frozen=True)
class Plot:
    """One of the paper's figures, as numbers."""

    title: str
    x_title: str
    y_title: str
    lines: Sequence[Line] = ()
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class Curves:
    """A column of the learning curves, with a line for each of some arms."""

    plot: Plot
    column: str
    chosen: Callable[[Arm], bool] = lambda arm: bool(arm.rows)


@dataclass(frozen=True)
class Across:
    """A final figure, with a line for each family of arms. An arm of no family is a level."""

    plot: Plot
    figure: str
    chosen: Callable[[Arm], bool] = lambda arm: True


@dataclass(frozen=True)
class Along:
    """Several final figures of each arm, each at its own place on the axis."""

    plot: Plot
    places: Mapping[str, float]


@dataclass(frozen=True)
class PublishedTable:
    title: str
    arms: Callable[[str], Sequence[Arm]]
    """Takes a budget's name."""
    headings: Mapping[str, str]
    """What each figure is called in the table."""
    cuts: Mapping[str, str]
    """For each budget but `tiny`, how it differs from the published set-up."""
    method: str
    plots: Sequence[Curves | Across | Along | Callable[[str], Plot]] = ()
    """A function takes the budget's name, and draws on no run."""
    differences: Sequence[str] = ()
    """Where the figures of the shipped budget differ from the published ones, and what is known of why."""
    checks: Sequence[Arm] = ()
    """Further runs of that budget, which test those explanations. They get rows, and are not plotted."""
    shipped: str = "quick"
    """The budget of the table in `data/results`."""

    def all_arms(self, budget: str) -> list[Arm]:
        return [*self.arms(budget), *(self.checks if budget == self.shipped else ())]


def curves_by_task(task: str, metric: str, log_y: bool = False) -> Curves:
    plot = Plot(f"Learning curves on {task}", "step", f"validation {metric}", log_y=log_y)
    return Curves(plot, "validation", lambda arm: arm.task == task)
