"""In which layers the dependence lies: how much each layer's output changes when one example is rearranged."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from permlab.auditing.explain.agreement import finite, gap, ranked
from permlab.calling import leaves_of
from permlab.diagnosis.motions import MotionOrbits
from permlab.diagnosis.orbits import Orbits

MAX_LAYERS = 24
_ROUNDING_UNITS, _MOST_ROUNDING = 100, 0.03


def layer_changes(orbits: Orbits, layers: dict[str, nn.Module], move: Any) -> dict[str, float]:
    """The change of each layer's output under one move, relative to its size, in the order in which the layers end.

    A layer may move its values along with the elements, so what is compared must not need its layout. For an order it
    is the sorted values, as in the audit. For a rotation it is the norm, which neither numbers nor vectors change.
    A layer that runs several times, as once for each element, is judged by all its outputs together.
    """
    summary = _norm if isinstance(orbits, MotionOrbits) else ranked
    seen: dict[str, list[Tensor]] = {}
    with ExitStack() as hooks:
        for name in _outermost(layers):
            hooks.enter_context(nn.Module.register_forward_hook(layers[name], partial(_record, seen, name)))
        with orbits.running():
            orbits.run(move.undone())  # The first run also calls the model at other sizes, to learn its axes.
            seen.clear()
            orbits.run(move.undone())
            before = dict(seen)
            seen.clear()
            orbits.run(move)
    return {name: _change(outputs, seen[name], summary) for name, outputs in before.items() if name in seen}


def _outermost(layers: dict[str, nn.Module]) -> list[str]:
    """The names of the layers, down to the greatest depth at which they fit a picture."""
    names = [name for name, layer in layers.items() if name and not isinstance(layer, nn.ModuleList | nn.ModuleDict)]
    depths = sorted({name.count(".") for name in names}, reverse=True)
    for depth in depths:
        if len(chosen := [name for name in names if name.count(".") <= depth]) <= MAX_LAYERS:
            if chosen and depth + 1 in depths and len(chosen) < MAX_LAYERS // 4:
                break  # These few hold all the others, such as an encoder and a head. A sample of the next says more.
            return chosen
    else:
        depth = min(depths, default=0) - 1
    names = [name for name in names if name.count(".") <= depth + 1]
    return [names[place] for place in torch.linspace(0, len(names) - 1, min(len(names), MAX_LAYERS)).round().long()]


def _record(seen: dict[str, list[Tensor]], name: str, *call: Any) -> None:
    if floats := [leaf for leaf in leaves_of(call[-1]) if leaf.is_floating_point()]:
        outputs = seen[name] = seen.pop(name, [])  # A layer that runs twice is listed where it runs last.
        outputs.append(floats[0].detach().to("cpu", copy=True).flatten())


def _norm(values: Tensor) -> Tensor:
    return finite(values).norm()[None]


def _change(given: list[Tensor], moved: list[Tensor], summary: Callable[[Tensor], Tensor]) -> float:
    before, after = summary(torch.cat(given)), summary(torch.cat(moved))
    unit = max(torch.finfo(each.dtype).eps for each in given)
    change = gap(before, after) if before.shape == after.shape else 1.0
    return change if change > min(_ROUNDING_UNITS * unit, _MOST_ROUNDING) else 0.0
