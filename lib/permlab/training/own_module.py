"""Fitting a user's module to a task before it is trained, and what the run's note says about it."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd
import torch
from torch import Tensor, nn

from permlab._core import MAX_SEED, PermlabError, borrowed_generators
from permlab.datasets import Dataset, Task
from permlab.datasets.examples import take
from permlab.models.own import OwnModule, OwnNetwork
from permlab.models.own.convention import Convention
from permlab.symmetry import Batch
from permlab.userdata import TensorTask, limits
from permlab.userdata.names import listed

SHARED_WEIGHTS = (
    "Every seed has the same initial weights, so the spread over seeds leaves their effect out. To include it, pass a "
    "function that builds a new module, and that does not call torch.manual_seed."
)
_TRIED_EXAMPLES, _ROUNDED_EXAMPLES = 8, 64
_LARGEST_ROUNDING = 0.01
"""Rounding may change a number by this share of the standard deviation of its column."""


def few_examples(task: Task, data: Dataset) -> Batch:
    """Some training examples in the type that a user's module gets, to try that module on."""
    batch = take(data.inputs, data.train[:_TRIED_EXAMPLES])
    if len(batch) == batch.n > 2:  # A mask of shape (examples, n) could be mistaken for one of shape (n, n).
        batch = batch[:-1]
    return batch.with_values(batch.x.long() if task.has_integer_inputs else batch.x.float(), *batch.values[1:])


def other_readings(task: Task) -> Iterator[Task]:
    """The same tensors with their integer targets as other classes. A module's number of outputs may fit one."""
    if not isinstance(task, TensorTask) or task.tensors is None:
        return
    are_own_numbers = task.classes == _numbers(len(task.classes)) if task.classes else bool(task.layout.note)
    if not are_own_numbers:
        return
    targets = task.tensors["targets"].long().numpy()
    in_use = sorted(set(targets.tolist()))
    from_zero = range(in_use[-1] + 1 if in_use[0] >= 0 else 0)
    for classes in (from_zero, in_use):
        if 0 < len(classes) <= limits.MAX_CLASSES and tuple(map(str, classes)) != task.classes:
            with suppress(PermlabError):
                yield TensorTask.of(task.as_given(task.layout.count), pd.Categorical(targets, classes))


def require_enough_digits(convention: Convention, data: Dataset, name: str) -> None:
    """Refuse numbers with so large an offset that a module which gets it back would lose their differences."""
    columns: list[tuple[str, Tensor, float]] = [("targets", data.targets, convention.target_offset)]
    if convention.offsets:
        batch = take(data.inputs, data.train[:_ROUNDED_EXAMPLES])
        columns += [("inputs", *each) for each in zip(batch.x[batch.real].T, convention.offsets, strict=True)]
    for what, centred, offset in columns:
        if not offset or centred.min() == centred.max():
            continue
        values = centred.double() + offset
        if (values.to(convention.dtype) - values).abs().max() > _LARGEST_ROUNDING * values.std():
            raise PermlabError(
                f"some {what} lie so near {offset:,.15g} that {str(convention.dtype).removeprefix('torch.')} would "
                f"lose their differences, and your {name} works with the file's own numbers; "
                "subtract that in the file, or convert the module with .double()"
            )


def note_on(module: OwnModule, untrained: OwnNetwork, task: Task, seed: int) -> str:
    """What a user should know about how the module is trained."""
    sentences = [untrained.convention.note]
    if isinstance(task, TensorTask) and not task.layout.note and task.classes != _numbers(len(task.classes)):
        sentences.append(f"The outputs stand for the classes {listed(task.classes)}.")
    if module.builder and _ignores_the_seed(module, untrained.module, seed):
        sentences.append(SHARED_WEIGHTS)
    return " ".join(filter(None, sentences))


def _ignores_the_seed(module: OwnModule, built: nn.Module, seed: int) -> bool:
    def is_same(other: nn.Module | None) -> bool:
        pairs = zip(built.parameters(), other.parameters() if other is not None else (), strict=False)
        return all(torch.equal(first, second.to(first)) for first, second in pairs)

    with borrowed_generators((seed + 1) % MAX_SEED):  # The template costs nothing, but it may have had the same seed.
        return is_same(module.template) and is_same(module.new_module())


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))
