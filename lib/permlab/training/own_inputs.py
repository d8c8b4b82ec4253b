"""Training data that comes as a module's own arguments: a tuple or a mapping of tensors, or PyG graphs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from permlab._core import PermlabError
from permlab.calling.dense import from_arguments, from_pyg, holds_pyg, pyg_batch
from permlab.calling.padding import PADDING_FORMS, Padding, parameters_of
from permlab.datasets import Task
from permlab.models.own import OwnModule
from permlab.models.own.convention import Convention
from permlab.symmetry import Batch
from permlab.training.own_padding import Originals
from permlab.userdata import TensorTask

_MOST_ARGUMENTS = 4
"""A longer tuple holds one set for each example."""


@dataclass(frozen=True, kw_only=True)
class ArgumentsTask(TensorTask):
    """A task that remembers the form of its inputs, until a module's convention has been found."""

    roles: Mapping[str, str] = field(default_factory=dict, compare=False)
    """What each argument holds, as `from_arguments` says."""
    pyg: Mapping[str, str] | None = field(default=None, compare=False)
    originals: Originals | None = field(default=None, compare=False, repr=False)

    def __eq__(self, other: object) -> bool:
        """It equals the plain `TensorTask` that a stored run gives."""
        return isinstance(other, TensorTask) and self.to_json() == other.to_json()

    __hash__ = TensorTask.__hash__


def _named(inputs: Any, module: Any) -> Mapping[str, Any] | None:
    """The inputs by the names of the module's parameters. None if they are no arguments."""
    if not isinstance(inputs, tuple) or not 0 < len(inputs) <= _MOST_ARGUMENTS or not hasattr(inputs[0], "shape"):
        return inputs if isinstance(inputs, Mapping) else None
    names = Padding(parameters_of(module, 1), {}).inputs if module is not None else []
    return {names[place] if place < len(names) else str(place): each for place, each in enumerate(inputs)}


def task_of_tensors(inputs: Any, targets: Any, module: Any) -> TensorTask:
    form: dict[str, Any] = {}
    batch: Batch
    if holds_pyg(inputs):
        inputs = pyg_batch(inputs)
        batch, form["pyg"] = from_pyg(inputs)
    elif (arguments := _named(inputs, module)) is not None:
        batch, form["roles"] = from_arguments(arguments, {})
    elif isinstance(inputs, Batch) and inputs.mask is not None:
        batch = inputs
    else:
        return TensorTask.of(inputs, targets)
    return replace(ArgumentsTask.of(batch, targets), **form, originals=Originals.of(inputs, batch))  # type: ignore[call-arg]


def known_convention(task: Task, own: Any) -> Convention:
    """What the form of the inputs says about how a module is called. It gets the padding as its owner gave it."""
    if not isinstance(task, ArgumentsTask):
        return Convention()
    if task.pyg is not None:
        return Convention({}, pyg=task.pyg)
    parameters = parameters_of(own.template, 1)
    by_place = {str(place): name for place, name in enumerate(Padding(parameters, {}).inputs)}
    roles = {by_place.get(key, key): role for key, role in task.roles.items()}
    forms = {name: role for name, role in roles.items() if role in PADDING_FORMS}
    wanted = ["x", "adj"][: len(roles) - len(forms)]
    if [roles.get(name) for name in Padding(parameters, forms).inputs[: len(wanted)]] != wanted:
        raise PermlabError(
            f"the inputs are {', '.join(roles)}, but the forward of your {own.name} takes "
            f"{', '.join(each.name for each in parameters)}; let it take the elements first, then any adjacency matrix"
        )
    return Convention(forms or None)


def as_in_training(inputs: Any, task: Task, own: OwnModule | None) -> Any:
    """Inputs for a prediction. Those that have the form of a module's arguments become `Sets` or `Graphs`."""
    if not isinstance(task, TensorTask):
        return inputs
    if holds_pyg(inputs):
        return from_pyg(pyg_batch(inputs))[0]
    arguments = _named(inputs, own and own.template)
    if arguments is None:
        return inputs
    if isinstance(inputs, tuple) and inputs[0].shape[1:] in (task.layout.element, task.layout.element or (1,)):
        return inputs  # This tuple holds a few sets.
    return from_arguments(arguments, (own and own.convention and own.convention.padding) or {})[0]
