"""Finding a module's `Convention` by experiment, on a copy of it and a few training examples."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators, choose_device, private_apis
from permlab._core.copying import independent_copy
from permlab.datasets import Task
from permlab.models.layers import Shape
from permlab.models.own.convention import Convention, in_module_form, prepared
from permlab.models.own.offsets import find_offsets
from permlab.models.own.padding import find_padding
from permlab.models.own.subject import ForeignPartError, Subject, leaves_behind
from permlab.symmetry import Batch

_NOISE_SCALES = (0.1, 1.0, 3.0, 10.0) * 8
"""The sizes of the random changes to the weights. A logit is very unlikely to keep its sign through all."""
_ROUNDING = 0.02
"""How far from 1 the sum of some probabilities may be. The 16-bit types need this much."""


def find_convention(module: nn.Module, batch: Batch, task: Task, shape: Shape) -> Convention:
    """Try the module on a batch of the task, and refuse it if it cannot be trained rightly. It is not changed."""
    errors, first_offsets = [], [(), task.offsets] if any(task.offsets) else [()]
    with borrowed_generators(0), warnings.catch_warnings(), torch.enable_grad(), ExitStack() as stack:
        warnings.simplefilter("ignore")  # Most trials call the module wrongly, so their warnings would not help.
        if private_apis.compiler_is_loaded():
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for (device, input_type), offsets in product(_placements(module), first_offsets):
            try:
                return _completed(
                    Convention(input_type=input_type, offsets=offsets), module, batch.to(device), task, shape
                )
            except PermlabError as error:
                errors.append(error)
    raise errors[0]


def _completed(start: Convention, module: nn.Module, batch: Batch, task: Task, shape: Shape) -> Convention:
    """The whole convention, from a type of input and the offsets to try first."""

    def subject_with(offsets: tuple[float, ...]) -> Subject:
        twin = prepared(independent_copy(module), start).to(batch.x.device)
        return Subject(twin, in_module_form(batch, shape, start.dtype, offsets), start.dtype, shape)

    subject = subject_with(start.offsets)
    found = find_offsets(subject, _tried(subject, task), batch, task)
    if found.offsets != start.offsets:  # The other trials have seen inputs that do not suit the module.
        tried_again = _tried(subject_with(found.offsets), task)
        found = replace(tried_again, offsets=found.offsets, target_offset=found.target_offset)
    return replace(found, input_type=start.input_type)


def _placements(module: nn.Module) -> Iterator[tuple[torch.device, str | None]]:
    """The devices and the types of input to try. A module that names a GPU in its code runs only there."""
    types = [each.dtype for each in module.parameters() if each.is_floating_point() or each.is_complex()]
    input_types: list[str | None] = list(dict.fromkeys(str(each.to_real()) for each in types))
    if not any(each.is_complex() for each in (*module.parameters(), *module.buffers())):
        input_types.append(None)  # Its types may not fit together until all are float32.
    yield from ((torch.device("cpu"), each) for each in input_types)
    if (device := choose_device()).type == "cuda":
        yield from ((device, each) for each in input_types)


def _tried(subject: Subject, task: Task) -> Convention:
    """How the module takes the padding, and what it returns in each mode."""
    with _watching(partial(_require_own_layer, subject)):
        subject.module.eval()
        convention, kinds = find_padding(subject), []
        for training in (False, True):
            subject.module.train(training)
            _require_own_weights(subject, subject.rows(subject.batch, convention))
            kinds.append(_output_kind(subject, convention, task) if task.classes or task.labels else "plain")
    return replace(convention, outputs=kinds[0], training_outputs=kinds[1])


def _require_own_layer(subject: Subject, layer: nn.Module) -> None:
    """A call of a batch norm from outside the copy would change that layer's statistics."""
    if layer.training and getattr(layer, "track_running_stats", False) and layer not in subject.module.modules():
        raise ForeignPartError(subject.name, f"a {type(layer).__name__}")


def _require_own_weights(subject: Subject, outputs: Tensor) -> None:
    own = {id(each) for each in subject.module.parameters()}
    weights = [each for each in leaves_behind(outputs) if isinstance(each, nn.Parameter)]
    if foreign := [each for each in weights if id(each) not in own]:
        raise ForeignPartError(subject.name, f"a weight of shape {tuple(foreign[0].shape)}")


def _output_kind(subject: Subject, convention: Convention, task: Task) -> str:
    """Probabilities stay within their limits whatever the weights are, and logits do not."""
    seen = torch.zeros(0)
    for rows in _rows_with_other_weights(subject, convention):
        seen = torch.cat([seen, rows[rows.isfinite().all(1)].cpu()])
        if (seen < 0).any() and (seen > 0).any():
            return "plain"
    if not len(seen):
        return "plain"
    competes = seen.shape[1] > 1 and not task.labels  # Then only the differences between the scores count.
    if seen.min() >= 0 and seen.max() <= 1 + _ROUNDING and seen.min() < seen.max():
        return "softmax" if competes and ((seen.sum(1) - 1).abs() <= _ROUNDING).all() else "sigmoid"
    if competes:
        return "plain"
    if seen.min() < 0 and seen.max() <= 0:
        return "log-sigmoid"
    raise PermlabError(
        f"whatever its weights are, the output of your {subject.name} is never negative, and it is no probability, "
        "so it cannot choose between yes and no; remove its last activation, or end it with a sigmoid"
    )


def _rows_with_other_weights(subject: Subject, convention: Convention) -> Iterator[Tensor]:
    """The outputs with the module's own weights, and then with random changes to those that are trained."""
    generator = torch.Generator().manual_seed(0)
    with subject.borrowed_weights() as weights:
        starts = {each: each.data for each in weights if each.requires_grad}
        for scale in (0, *_NOISE_SCALES):
            for weight, start in starts.items():
                weight.data = start + scale * torch.randn(start.shape, generator=generator).to(start)
            try:
                yield subject.rows(subject.batch, convention).detach()
            except PermlabError:  # Some weights are not allowed, such as a negative standard deviation.
                continue


@contextmanager
def _watching(before: Callable[[nn.Module], None]) -> Iterator[None]:
    """Call `before` with every layer that this thread is about to run, whichever module holds it."""
    thread = threading.get_ident()

    def hook(layer: nn.Module, inputs: Any) -> None:
        if threading.get_ident() == thread:
            before(layer)

    with nn.modules.module.register_module_forward_pre_hook(hook):
        yield
