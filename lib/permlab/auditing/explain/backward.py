"""Finding the layer where a fault in the gradients first appears.

The gradient is taken for every tensor that enters or leaves a layer, in both runs of a trial. The backward pass
visits the layers from last to first, so the last of those tensors that disagrees names the layer.
"""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from permlab.auditing.explain.agreement import missing
from permlab.auditing.explain.tracing import Trace
from permlab.auditing.probes.trials import Effect
from permlab.auditing.runtime.subject import AuditedSubject, NotRun
from permlab.calling import Examples, leaves_of

_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Crossing:
    """One tensor that enters or leaves a layer."""

    module: nn.Module
    leaves: bool
    number: int
    reader: nn.Module | None
    """The module whose code reads the tensor next, and so computes its gradient."""


def trace_backward(subject: AuditedSubject, effect: Effect) -> Trace:
    layers, model = subject.sandbox.layers, subject.model
    try:
        first, second = (_gradients(subject, side) for side in (effect.trial.before, effect.trial.after))
    except NotRun:
        first, second = {}, {}
    scale = max((float(each.nan_to_num(0, 0).abs().max()) for each in first.values() if each.numel()), default=0.0)
    shared = [crossing for crossing in reversed(second) if crossing in first]
    deviations = {crossing: _deviation(first[crossing], second[crossing], scale) for crossing in shared}
    tolerance = max(_TOLERANCE, 1000 * subject.rounding)
    readers = (crossing.reader for crossing, deviation in deviations.items() if deviation > tolerance)
    module = next(readers, model if isinstance(model, nn.Module) else None)
    by_layer = {layers[crossing.module]: deviation for crossing, deviation in deviations.items()}
    return Trace(None if module is None else layers[module], list(by_layer.items()), module=module)


def _gradients(subject: AuditedSubject, examples: Examples) -> dict[Crossing, Tensor]:
    tensors: dict[Crossing, Tensor] = {}
    running: list[nn.Module] = []
    counts: Counter[tuple[nn.Module, bool]] = Counter()

    def keep(module: nn.Module, leaves: bool, values: Any) -> None:
        for tensor in (each for each in leaves_of(values) if each.requires_grad):
            counts[module, leaves] += 1
            tensors[Crossing(module, leaves, counts[module, leaves], running[-1] if running else None)] = tensor

    def enter(module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        # The layer gets views of its own, so that their gradients come from this layer alone.
        views = {id(each): each.view_as(each) for each in args if _is_dense_with_gradient(each)}
        running.append(module)
        keep(module, False, list(views.values()))
        return tuple(views.get(id(each), each) for each in args)

    def leave(module: nn.Module, args: Any, output: Any) -> None:
        running.pop()
        keep(module, True, output)

    subject.sandbox.reset()
    with ExitStack() as hooks:
        for module in subject.sandbox.layers:
            hooks.enter_context(nn.Module.register_forward_pre_hook(module, enter))
            hooks.enter_context(nn.Module.register_forward_hook(module, leave))
        outputs = subject.run_with_graph(examples, fresh=False)
    return dict(zip(tensors, subject.gradients(outputs, list(tensors.values())), strict=True))


def _is_dense_with_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and value.layout == torch.strided and not value.is_nested


def _deviation(first: Tensor, second: Tensor, scale: float) -> float:
    """Two gradients agree if they hold the same values, in any layout and apart from zeros at the padding."""
    if first.isfinite().all() != second.isfinite().all():
        return 1.0
    # The largest gradient of any layer sets the scale, since this one may be zero but for rounding.
    common = torch.tensor([0.0, scale], dtype=torch.float64)
    first, second = torch.cat([common, first.flatten()]), torch.cat([common, second.flatten()])
    return max(missing(first, second), missing(second, first))
