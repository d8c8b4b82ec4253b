"""Single held-out examples to look at closely."""

from dataclasses import dataclass

from permlab.datasets.examples import sizes_of, take
from permlab.symmetry.batches import Batch
from permlab.training.settings import Settings

MAX_SPECIMENS, LARGEST = 50, 40


@dataclass(frozen=True, eq=False)
class Specimen:
    inputs: Batch
    """A batch of one."""
    target: float
    """The true answer, or the index of the true class."""


def specimens(settings: Settings) -> list[Specimen]:
    """Validation examples of a run's task. Where sizes vary, only those small enough to draw."""
    data = settings.load_data()
    sizes = sizes_of(data.inputs)[data.validation]
    rows = data.validation[sizes <= max(LARGEST, int(sizes.min()))][:MAX_SPECIMENS]
    return [Specimen(take(data.inputs, row), float(data.targets[row])) for row in rows[:, None]]
