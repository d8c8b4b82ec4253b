"""Preparing the user's model and inputs for an audit."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators
from permlab.auditing.runtime.budget import Budget
from permlab.auditing.runtime.scale import size_of
from permlab.auditing.runtime.subject import AuditedSubject, NotRun
from permlab.calling import Example, Structure, Subject, written


def prepared(structure: Structure, max_size: int | None) -> tuple[Structure, list[str]]:
    """The inputs within `max_size`, with no gradients and no NaN in their padding, and the warnings about them."""
    examples = [_with_finite_padding(example.map(Tensor.detach)) for example in structure.examples]
    limited = [example.limited(max_size) for example in examples]
    warnings = list(structure.warnings)
    if any(new is not old for old, new in zip(examples, limited, strict=True)):
        warnings.append(f"The inputs were cut to max_size={max_size} positions along each axis.")
    return structure.with_examples(limited), warnings


def _with_finite_padding(example: Example) -> Example:
    for key, field in example.schema.fields.items():
        values = example.tensors[key]
        if field.is_data and not field.is_square and not values.isfinite().all():
            hidden = example.padding(field.dims) & ~values.isfinite()
            example = example.with_tensors({key: values.masked_fill(hidden, 0)})
    return example


def materialise(subject: Subject, budget: Budget, seed: int) -> None:
    """If a module creates its parameters on its first call, make a copy and call it once. The copy is audited."""
    model = subject.model
    tensors = [*model.parameters(), *model.buffers()] if isinstance(model, nn.Module) else []
    if subject.structure.device.type == "meta" and type(tensors[0].data if tensors else None) is Tensor:
        raise PermlabError("the model is on the meta device, which holds no values; load its weights first")
    if any(map(nn.parameter.is_lazy, tensors)):
        subject.model = copy.deepcopy(model).eval()
        budget.spend()
        with borrowed_generators(seed), torch.no_grad():
            subject.leaves(subject.given)


def pin_if_unplaced(subject: AuditedSubject) -> list[str]:
    """Keep every element in its place if the model reads an attribute that could not be moved with the elements.

    Otherwise the audit would blame the model for a mismatch that the audit itself had made. Returns the warnings.
    """
    structure, given = subject.structure, subject.given
    if not structure.unplaced:
        return []
    names = ", ".join(map(written, structure.unplaced))
    kept = [{key: value for key, value in each.extras.items() if key not in structure.unplaced} for each in given]
    try:
        without = subject.run(tuple(replace(each, extras=extras) for each, extras in zip(given, kept, strict=True)))
        is_read = any(size_of(output, without[name]) for name, output in subject.run(given).items())
    except NotRun:
        is_read = True
    if not is_read:
        return [f"It is not plain which axes {names} has, so it stayed as it is. The model does not read it."]
    subject.structure = structure.pinned()
    return [
        f"The model reads {names}, and it is not plain which axes that has, so no element was moved. Declare it, as in "
        f'axes={{{written(structure.unplaced[0])}: permlab.Index("e", into="e")}}, or as None if it may stay as it is.'
    ]
