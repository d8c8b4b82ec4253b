"""Every task, declared once. The command line, the dashboard's menus and the docs derive from this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from permlab.datasets import cycles, digits, integers, qm9, tu
from permlab.datasets.examples import Dataset, Inputs
from permlab.datasets.files import DataFile
from permlab.datasets.inputs import read_graphs, read_sets
from permlab.datasets.metrics import ACCURACY, MAE, RMSE, Metric

Kind = Literal["sets", "graphs"]


@dataclass(frozen=True)
class Task:
    summary: str
    load: Callable[..., Dataset]
    """Takes a seed, and then the task's options by name."""
    metric: Metric
    kind: Kind = "sets"
    features: int = 1
    classes: tuple[str, ...] = ()
    """The name of each class; empty for regression."""
    largest: int | None = None
    """The most elements in an example, where sizes vary. Otherwise all have the option `n`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    file: DataFile | None = None

    def read(self, inputs: Any) -> Inputs:
        """Check a user's raw inputs, and bring them into the form of the task's own data."""
        return (read_graphs if self.kind == "graphs" else read_sets)(inputs, self.features)


TASKS = {
    "max": Task(
        "The largest of n integers from 0 to 98. Every training set is in ascending order.",
        integers.maximum,
        MAE,
        options={"n": 10},
    ),
    "variance": Task(
        "The population variance of n integers from 0 to 99, in random order.",
        integers.variance,
        RMSE,
        options={"n": 10},
    ),
    "first-large": Task(
        "Whether the first of n integers from 0 to 98 is above 49. Here order does matter.",
        integers.first_large,
        ACCURACY,
        classes=("a small first element", "a large first element"),
        options={"n": 10},
    ),
    "digits": Task(
        "Which handwritten digit a set of (x, y, ink) points shows. Points come in reading order.",
        digits.digits,
        ACCURACY,
        features=3,
        classes=tuple(f"digit {digit}" for digit in range(10)),
        largest=64,
    ),
    "cycles": Task(
        "Whether a sparse graph of 24 to 32 nodes holds a cycle of length 8.",
        cycles.cycles,
        ACCURACY,
        kind="graphs",
        classes=("no 8-cycle", "an 8-cycle"),
        largest=cycles.LARGEST,
    ),
    "proteins": Task(
        "Whether a protein, a graph with 29 attributes at each node, is an enzyme.",
        tu.proteins,
        ACCURACY,
        kind="graphs",
        features=29,
        classes=("enzyme", "non-enzyme"),
        largest=620,
        file=tu.PROTEINS,
    ),
    "qm9": Task(
        "The gap between a small molecule's highest occupied and lowest empty orbital, in eV.",
        qm9.qm9,
        MAE,
        kind="graphs",
        features=qm9.FEATURES,
        largest=qm9.LARGEST,
        options={"molecules": 12_000},
    ),
}
