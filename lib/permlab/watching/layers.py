"""In which layers the dependence lies: how much each layer's output changes when one example is rearranged."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from permlab._core import as_generator
from permlab.auditing.explain.agreement import finite, gap, ranked
from permlab.calling import leaves_of
from permlab.diagnosis.motions import MotionOrbits
from permlab.diagnosis.orbits import Orbits

MAX_LAYERS = 24
_ROUNDING_UNITS, _MOST_ROUNDING = 100, 0.03
_NOISE_FACTOR = 10
"""A change that is at most so many times that from other roundings is put down to rounding."""
Outputs = dict[str, list[Tensor]]


def layer_changes(orbits: Orbits, layers: dict[str, nn.Module], move: Any) -> dict[str, float]:
    """The change of each layer's output under one move, relative to its size, in the order in which the layers end.

    A layer may move its values along with the elements, so what is compared must not need its layout. For an order it
    is the sorted values, as in the audit. For a rotation it is the norm, which neither numbers nor vectors change.
    A layer that runs several times, as once for each element, is judged by all its outputs together.
    """
    summary = _norm if isinstance(orbits, MotionOrbits) else ranked
    chosen = {name: layers[name] for name in _outermost(layers)}
    before, after = _outputs(orbits, chosen, [move.undone(), move.undone(), move])[1:]  # The first learns the axes.
    changes = {name: _change(outputs, after[name], summary) for name, outputs in before.items() if name in after}
    if doubtful := _as_small_as_rounding(changes, before):
        (rounded,) = _outputs(orbits, chosen, [move.undone()], rounds_anew=True)
        for name in rounded.keys() & doubtful:
            if changes[name] <= _NOISE_FACTOR * _change(before[name], rounded[name], summary):
                changes[name] = 0.0
    return _some_of(changes)


def _outputs(
    orbits: Orbits, layers: dict[str, nn.Module], moves: list[Any], rounds_anew: bool = False
) -> list[Outputs]:
    """What the layers return after each move. The sandbox would remove hooks that were added inside it."""
    seen: Outputs = {}
    results = []
    with ExitStack() as stack:
        for name, layer in layers.items():
            stack.enter_context(nn.Module.register_forward_hook(layer, partial(_record, seen, name)))
            if rounds_anew:
                stack.enter_context(nn.Module.register_forward_pre_hook(layer, partial(_nudged, as_generator(0))))
        stack.enter_context(orbits.running())
        for move in moves:
            orbits.run(move)
            results.append(dict(seen))
            seen.clear()
    return results


def _nudged(generator: torch.Generator, layer: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments of a layer, with errors of the size of a rounding."""

    def nudged(values: Tensor) -> Tensor:
        errors = torch.randn(values.shape, generator=generator).to(values)
        return values + values * errors * torch.finfo(values.dtype).eps

    return tuple(nudged(each) if type(each) is Tensor and each.is_floating_point() else each for each in arguments)


def _as_small_as_rounding(changes: dict[str, float], outputs: Outputs) -> set[str]:
    """The changes that are large only beside their own layer's output, as in a sum whose terms cancel."""
    names, largest = set(), 0.0
    for name, change in changes.items():
        size = max((float(finite(each).abs().max()) for each in outputs[name] if each.numel()), default=0.0)
        largest = max(largest, size)
        if change and change * size <= _rounding(outputs[name]) * largest:
            names.add(name)
    return names


def _some_of(changes: dict[str, float]) -> dict[str, float]:
    """As many as fit a picture. The first layer that changes is among them, so no later one gets the blame."""
    if len(names := list(changes)) <= MAX_LAYERS:
        return changes
    places = torch.linspace(0, len(names) - 1, MAX_LAYERS - 1).round().long().tolist()
    places += [place for place, name in enumerate(names) if changes[name]][:1]
    return {names[place]: changes[names[place]] for place in sorted(places)}


def _outermost(layers: dict[str, nn.Module]) -> list[str]:
    """The names of the layers, down to the greatest depth at which they fit a picture, or one deeper."""
    names = [name for name, layer in layers.items() if name and not isinstance(layer, nn.ModuleList | nn.ModuleDict)]
    depths = sorted({name.count(".") for name in names}, reverse=True)
    for depth in depths:
        if len(chosen := [name for name in names if name.count(".") <= depth]) <= MAX_LAYERS:
            if chosen and depth + 1 in depths and len(chosen) < MAX_LAYERS // 4:
                break  # These few hold all the others, such as an encoder and a head. A sample of the next says more.
            return chosen
    else:
        depth = min(depths, default=0) - 1
    return [name for name in names if name.count(".") <= depth + 1]


def _record(seen: Outputs, name: str, *call: Any) -> None:
    if floats := [leaf for leaf in leaves_of(call[-1]) if leaf.is_floating_point()]:
        outputs = seen[name] = seen.pop(name, [])  # A layer that runs twice is listed where it runs last.
        outputs.append(floats[0].detach().to("cpu", copy=True).flatten())


def _norm(values: Tensor) -> Tensor:
    return finite(values).norm()[None]


def _change(given: list[Tensor], moved: list[Tensor], summary: Callable[[Tensor], Tensor]) -> float:
    before, after = summary(torch.cat(given)), summary(torch.cat(moved))
    change = gap(before, after) if before.shape == after.shape else 1.0
    return change if change > _rounding(given) else 0.0


def _rounding(outputs: list[Tensor]) -> float:
    return min(_ROUNDING_UNITS * max(torch.finfo(each.dtype).eps for each in outputs), _MOST_ROUNDING)
