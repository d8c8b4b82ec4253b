"""Single held-out examples to look at closely."""

from collections.abc import Sequence
from dataclasses import dataclass

from permlab._core import PermlabError
from permlab.datasets.examples import sizes_of, take
from permlab.symmetry import Batch
from permlab.training.settings import Settings

MAX_EXAMPLES, LARGEST = 50, 40


@dataclass(frozen=True, eq=False)
class HeldOutExample:
    inputs: Batch
    """A batch of one."""
    target: float
    """The true answer without the task's offset, or the index of the true class or of the first label that holds."""
    smiles: str = ""
    label: int = 0
    """For a classifier, the class whose probability a picture shows: the true one."""
    quantity: str = "prediction"
    """What the plotted number is."""


def held_out_examples(settings: Settings) -> list[HeldOutExample]:
    """Validation examples of a run's task. Where sizes vary, only those small enough to draw."""
    if not settings.definition.input_kind.has_elements:
        raise PermlabError(
            f"an example of {settings.task} is one node, which has no orbit to draw; choose a run on sets or on small "
            "graphs, or see this run's error against the number of orders on the Sensitivity page"
        )
    data = settings.load_data()
    sizes = sizes_of(data.inputs)[data.validation]
    rows = data.validation[sizes <= max(LARGEST, int(sizes.min()))][:MAX_EXAMPLES]
    targets = data.targets if data.targets.ndim == 1 else data.targets.nan_to_num().argmax(1)
    examples = []
    for row in rows[:, None]:
        target, smiles = float(targets[row]), data.texts[int(row)] if data.texts else ""
        examples.append(HeldOutExample(take(data.inputs, row), target, smiles, *_plotted(settings, target)))
    return examples


def first_without_ties(offered: list[HeldOutExample]) -> int:
    """The index of the example to open on. Equal elements would give two vertices of the permutohedron one name."""
    untied = (index for index, each in enumerate(offered) if len(each.inputs.x[0].unique(dim=0)) == each.inputs.n)
    return next(untied, 0)


def minus_offsets(name: str, offsets: Sequence[float]) -> str:
    """The name of numbers from which a task has subtracted large offsets. Pictures show them as the model has them.

    >>> minus_offsets("prediction", [5e6]), minus_offsets("energy", [-97_000]), minus_offsets("prediction", [0])
    ('prediction − 5,000,000', 'energy + 97,000', 'prediction')
    """
    if not any(offsets):
        return name
    if len(offsets) > 1:
        return f"{name} − ({'; '.join(f'{offset:,.15g}' for offset in offsets)})"
    return f"{name} {'−' if offsets[0] > 0 else '+'} {abs(offsets[0]):,.15g}"


def _plotted(settings: Settings, target: float) -> tuple[int, str]:
    """The `label` and the `quantity` for an example."""
    task = settings.definition
    if names := task.classes or task.labels:
        quantity = "probability of" if task.gives_probabilities(settings.options) else "score for"
        return int(target), f"{quantity} {names[int(target)]}"
    return 0, minus_offsets("prediction", [task.target_offset])
