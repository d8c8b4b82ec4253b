"""A close look at one input: its orbit, the effect of each swap, and the worst order found."""

from dataclasses import dataclass
from typing import Any, overload

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, whole_number
from permlab.calling import Declared
from permlab.calling.declarations import Axes
from permlab.diagnosis.further_sets import require_chosen_axis
from permlab.diagnosis.manner import Manner
from permlab.diagnosis.motion_sensitivity import MotionSensitivity, motion_sensitivity
from permlab.diagnosis.motions import motion_orbits
from permlab.diagnosis.moves import every_order
from permlab.diagnosis.orbit_outputs import OrbitOutputs
from permlab.diagnosis.orbits import Orbits
from permlab.diagnosis.rounding import rounding_level
from permlab.symmetry import Model
from permlab.symmetry.orders import random_orders, swap_orders

MAX_EXHAUSTIVE = 7
MAX_ELEMENTS = 200
_CLIMBS, _SWAPS_PER_CLIMB = 8, 128
"""The local search for the worst order takes this many steps, and tries this many swaps in each."""


@dataclass(frozen=True, eq=False)
class Sensitivity(OrbitOutputs):
    """The result of `sensitivity`. Outputs have one column for each number that the model returns."""

    given: Tensor
    """The output in the given order."""
    orders: Tensor
    """The orders, as `(m, n)`. They are all orders if `exact` is True, and otherwise a uniform sample."""
    outputs: Tensor
    """The output in each of `orders`, as `(m, outputs)`."""
    exact: bool
    """Whether every order was visited."""
    swap_effects: Tensor
    """`(n, n)`: the change of the output when positions i and j are swapped. For a vector, it is the norm."""
    worst_order: Tensor
    """The order whose output is farthest from `given`: proven if `exact`, and otherwise the worst found."""
    worst_output: Tensor
    """The output in `worst_order`."""
    warnings: tuple[str, ...] = ()
    """What is doubtful in how the inputs were read, and which further sets kept their order."""

    @property
    def within_rounding(self) -> bool:
        """Whether no order that was tried moved the output by more than rounding does."""
        return self.worst_change <= rounding_level(self.outputs)


@overload
def sensitivity(model: Model, inputs: object, *, group: None = None, **options: Any) -> Sensitivity: ...
@overload
def sensitivity(model: Model, inputs: object, *, group: str, **options: Any) -> MotionSensitivity: ...
def sensitivity(  # type: ignore[misc]  # The overloads do not repeat the options.
    model: Model,
    inputs: object,
    *,
    samples: int = 1000,
    seed: Seed = 0,
    example: int | None = None,
    entry: int | None = None,
    axes: Axes = None,
    returns: Axes = None,
    ordered: bool | str | tuple[str, ...] = (),
    axis: str | None = None,
    group: str | None = None,
) -> Sensitivity | MotionSensitivity:
    """Measure how the output for one example depends on its order, or with `group` on its pose.

    With up to seven elements, every order is visited. With more, `samples` orders are drawn. A local search then
    starts from the worst of them, and looks for a worse one by swapping two elements at a time.

    With a finite `group`, every element is visited. With any other, `samples` motions are drawn, and the search tries
    small turns.

    Args:
        model: A module or a function. It runs in evaluation mode, and is left as it was.
        inputs: `Sets`, `Graphs`, an array of shape `(batch, n, ...)`, or any other batch that `audit` takes.
        samples: How many orders to draw where there are more than seven elements.
        seed: A number or a `torch.Generator`, which fixes the sampled orders.
        example: The example to measure, counted from 0. It may be left out for a batch of one.
        entry: Measure only this entry of the flattened output.
        axes: A name for each axis of each input, such as `"b n _"`, as for `audit`. By default they are inferred.
        returns: The same for the outputs. An output with a row for each element is compared element by element.
        ordered: The axes whose order is meant to matter, as for `audit`. They are never reordered.
        axis: The name of the axis to reorder, where the inputs hold several sets. By default it is the first.
        group: Measure the effect of rotations and other motions in place of that of order. It is a name such as
            `"SO3"`, `"E3"` or `"D4"`, as for `audit`. Outputs that should turn, such as forces, are turned back first.

    Returns:
        A `Sensitivity`, with the outputs in each order, the effect of each swap, and the worst order. With a
        `group` it is a `MotionSensitivity`, with the slope along each generator and the worst motion.

    >>> sensitivity(lambda x: x[:, 0], [[1.0, 5.0, 2.0]]).worst_change
    4.0
    >>> height = sensitivity(lambda pos: pos[:, 0, 2], torch.tensor([[[2.0, 0.0, 0.0]]]), group="SO3")
    >>> round(height.worst_change, 2), round(height.slopes["turn about y"], 2), height.slopes["turn about z"]
    (2.0, 2.0, 0.0)
    """
    samples = whole_number("samples", samples, 2, 100_000)
    if group is not None:
        moved = motion_orbits(model, inputs, Declared(axes, ordered, returns, group=group), axis)
        return motion_sensitivity(moved, moved.one(example), samples, entry, as_generator(seed))
    orbits, generator = Orbits(model, inputs, Manner(Declared(axes, ordered, returns), axis)), as_generator(seed)
    row = orbits.one(example)
    require_chosen_axis(orbits)
    n = orbits.sizes[row]
    if n > MAX_ELEMENTS:
        raise PermlabError(
            f"trying every swap of {n:,} elements exceeds the limit of {MAX_ELEMENTS}; "
            "use orbit_variance(model, inputs, samples=100) for inputs this large"
        )
    exact = n <= MAX_EXHAUSTIVE
    orders = every_order(n).clone() if exact else random_orders(n, samples, seed=generator)
    pairs, swaps = swap_orders(n)
    identity = torch.arange(n)[None]
    tried = torch.cat([identity, identity.flip(1), swaps, orders])

    def change(values: Tensor) -> Tensor:
        return (values.double() - given).norm(dim=1)

    with orbits.running():
        results = orbits.in_orders(row, tried, entry)
        given, _, swapped, outputs = results.split([1, 1, len(swaps), len(orders)])
        for step in range(0 if exact else _CLIMBS):
            worst = int(change(results).argmax())
            if step and not worst and len(swaps) <= _SWAPS_PER_CLIMB:
                break  # Every swap has been tried on this order, and none was worse.
            nearby = tried[worst][swaps[torch.randperm(len(swaps), generator=generator)[:_SWAPS_PER_CLIMB]]]
            tried = torch.cat([tried[worst, None], nearby])
            results = torch.cat([results[worst, None], orbits.in_orders(row, nearby, entry)])
    effects, worst = torch.zeros(n, n, dtype=torch.float64), int(change(results).argmax())
    effects[tuple(pairs.T)] = (swapped.double() - given)[:, 0] if given.numel() == 1 else change(swapped)
    found = tried[worst], results[worst], orbits.warnings
    return Sensitivity(given[0], orders, outputs, exact, effects + effects.T, *found)
