"""Finding a module's `Convention` by experiment, on a copy of it and a few training examples."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators, choose_device
from permlab._core.checkpoints import leaves_behind
from permlab._core.copying import independent_copy
from permlab.calling.padding_trials import unusual_calls
from permlab.datasets import Task
from permlab.models.layers import Shape
from permlab.models.own.convention import Convention, in_module_form, prepared
from permlab.models.own.copy_on_trial import CopyOnTrial
from permlab.models.own.offsets import find_offsets
from permlab.models.own.padding import find_padding
from permlab.symmetry import Batch

_NOISE_SCALES = (0.1, 1.0, 3.0, 10.0) * 8
"""The sizes of the random changes to the weights. A logit is very unlikely to keep its sign through all."""
_ROUNDING = 0.02
"""How far from 1 the sum of some probabilities may be. The 16-bit types need this much."""


def find_convention(module: nn.Module, batch: Batch, task: Task, shape: Shape, known: Convention) -> Convention:
    """Try the module on a batch of the task, and refuse it if it cannot be trained rightly. It is not changed.

    `known` holds what the form of the user's inputs has shown.
    """
    errors, first_offsets = [], [(), task.offsets] if any(task.offsets) else [()]
    with borrowed_generators(0), unusual_calls(), torch.enable_grad():
        for (device, input_type), offsets in product(_placements(module), first_offsets):
            try:
                return _completed(
                    replace(known, input_type=input_type, offsets=offsets), module, batch.to(device), task, shape
                )
            except PermlabError as error:
                errors.append(error)
    raise errors[0]


def _completed(start: Convention, module: nn.Module, batch: Batch, task: Task, shape: Shape) -> Convention:
    """The whole convention, from a type of input and the offsets to try first."""

    def twin_with(offsets: tuple[float, ...]) -> CopyOnTrial:
        copied = prepared(independent_copy(module), start).to(batch.x.device)
        return CopyOnTrial(copied, in_module_form(batch, shape, start.dtype, offsets), start, shape)

    twin = twin_with(start.offsets)
    found = find_offsets(twin, _tried(twin, task), batch, task)
    if found.offsets != start.offsets:  # The other trials have seen inputs that do not suit the module.
        tried_again = _tried(twin_with(found.offsets), task)
        found = replace(tried_again, offsets=found.offsets, target_offset=found.target_offset)
    return found


def _placements(module: nn.Module) -> Iterator[tuple[torch.device, str | None]]:
    """The devices and the types of input to try. A module that names a GPU in its code runs only there."""
    types = [each.dtype for each in module.parameters() if each.is_floating_point() or each.is_complex()]
    input_types: list[str | None] = list(dict.fromkeys(str(each.to_real()) for each in types))
    if not any(each.is_complex() for each in (*module.parameters(), *module.buffers())):
        input_types.append(None)  # Its types may not fit together until all are float32.
    yield from ((torch.device("cpu"), each) for each in input_types)
    if (device := choose_device()).type == "cuda":
        yield from ((device, each) for each in input_types)


def _tried(twin: CopyOnTrial, task: Task) -> Convention:
    """How the module takes the padding, and what it returns in each mode."""
    with nn.modules.module.register_module_forward_pre_hook(partial(_require_own_layer, twin, threading.get_ident())):
        twin.module.eval()
        convention, kinds = find_padding(twin), []
        for training in (False, True):
            twin.module.train(training)
            _require_own_weights(twin, twin.rows(twin.batch, convention))
            kinds.append(_output_kind(twin, convention, task) if task.classes or task.labels else "plain")
    return replace(convention, outputs=kinds[0], training_outputs=kinds[1])


def _require_own_layer(twin: CopyOnTrial, thread: int, layer: nn.Module, inputs: Any) -> None:
    """A call of a batch norm from outside the copy would change that layer's statistics. Other threads are ignored."""
    keeps_statistics = layer.training and getattr(layer, "track_running_stats", False)
    if threading.get_ident() == thread and keeps_statistics and layer not in twin.module.modules():
        raise _foreign_part(twin.name, f"a {type(layer).__name__}")


def _require_own_weights(twin: CopyOnTrial, outputs: Tensor) -> None:
    own = {id(each) for each in twin.module.parameters()}
    weights = [each for each in leaves_behind(outputs) if isinstance(each, nn.Parameter)]
    if foreign := [each for each in weights if id(each) not in own]:
        raise _foreign_part(twin.name, f"a weight of shape {tuple(foreign[0].shape)}")


def _foreign_part(module: str, what: str) -> PermlabError:
    return PermlabError(
        f"your {module} uses {what} that is not registered in it, or that it reaches through a global variable, "
        "so a copy cannot train it; reach it through self, keep lists of layers in an nn.ModuleList, "
        "or freeze it with requires_grad_(False) and eval()"
    )


def _output_kind(twin: CopyOnTrial, convention: Convention, task: Task) -> str:
    """Probabilities stay within their limits whatever the weights are, and logits do not."""
    seen = torch.zeros(0)
    for rows in _rows_with_other_weights(twin, convention):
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
        f"whatever its weights are, the output of your {twin.name} is never negative, and it is no probability, "
        "so it cannot choose between yes and no; remove its last activation, or end it with a sigmoid"
    )


def _rows_with_other_weights(twin: CopyOnTrial, convention: Convention) -> Iterator[Tensor]:
    """The outputs with the module's own weights, and then with random changes to those that are trained."""
    generator = torch.Generator().manual_seed(0)
    with twin.borrowed_weights() as weights:
        starts = {each: each.data for each in weights if each.requires_grad}
        for scale in (0, *_NOISE_SCALES):
            for weight, start in starts.items():
                weight.data = start + scale * torch.randn(start.shape, generator=generator).to(start)
            try:
                yield twin.rows(twin.batch, convention).detach()
            except PermlabError:  # Some weights are not allowed, such as a negative standard deviation.
                continue
