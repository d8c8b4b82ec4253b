"""What a trained run returns as one of its examples is turned."""

import copy

from permlab._core import PermlabError
from permlab.calling import Points, Vectors
from permlab.calling.declarations import Axes
from permlab.diagnosis.orientations import orientations
from permlab.diagnosis.responses import Orientations
from permlab.models.forces import WithForces
from permlab.symmetry import Batch
from permlab.training.examples import minus_offsets
from permlab.training.run import Run


def orientations_of_run(
    run: Run, example: Batch, label: int = 0, quantity: str = "prediction", *, step: int = 10, roll: float = 0
) -> Orientations:
    """The `orientations` of `run.output(label)` and of minus its gradient, from one pass at each rotation.

    `example` is a batch of one, and `quantity` names the number.
    """
    task = run.task
    if not task.coordinates:
        raise PermlabError(f"the elements of {task.name} are no points in space; choose a run on ethanol")
    run.read(example)
    energy = minus_offsets("energy", [task.target_offset])
    names = (energy, "forces") if task.is_molecular else (quantity, "minus its gradient")
    model, x = WithForces(copy.deepcopy(run.output(label)), names), example.trimmed().x.to(run.device)
    inputs, axes = (x[..., : task.coordinates], x[..., task.coordinates :]), (Points("b n xyz"), "b n _")
    returns: Axes = {names[0]: "b", names[1]: Vectors("b n xyz")}
    return orientations(model, inputs, group=f"SO{task.coordinates}", step=step, roll=roll, axes=axes, returns=returns)
