"""A close look at one input: its orbit, the effect of each swap, and the worst order found."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_generator, whole_number
from permlab.diagnosis.orbits import Declared, orbits_of
from permlab.symmetry import Model
from permlab.symmetry.orders import all_orders, random_orders, swap_orders

MAX_EXHAUSTIVE = 7
MAX_ELEMENTS = 200
_CLIMBS, _SWAPS_PER_CLIMB = 8, 128


def rounding_level(outputs: Tensor) -> float:
    """Differences below this are put down to rounding: 100 units in the last place of the largest output."""
    precision = torch.finfo(outputs.dtype if outputs.is_floating_point() else torch.float64)
    return 100 * precision.eps * max(float(outputs.abs().max()), 1.0)


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Outputs have one column for each number that the model returns."""

    given: Tensor
    """The output in the given order."""
    orders: Tensor
    """`(m, n)`: every order if `exact`, and otherwise a uniform sample."""
    outputs: Tensor
    """`(m, outputs)`, one row for each of `orders`."""
    exact: bool
    swap_effects: Tensor
    """`(n, n)`: the change when positions i and j trade places; its norm, for a vector output."""
    worst_order: Tensor
    """The order whose output is farthest from `given`: proven if `exact`, and otherwise the worst found."""
    worst_output: Tensor

    @property
    def variance(self) -> float:
        """The orbit variance, or an unbiased estimate of it."""
        return float(self.outputs.double().var(0, correction=0 if self.exact else 1).sum())

    @property
    def worst_change(self) -> float:
        return float((self.worst_output.double() - self.given).norm())

    @property
    def within_rounding(self) -> bool:
        """Whether no order that was tried moved the output by more than rounding does."""
        return self.worst_change <= rounding_level(self.outputs)


def sensitivity(
    model: Model,
    inputs: Any,
    *,
    samples: int = 1000,
    seed: Seed = 0,
    example: int | None = None,
    entry: int | None = None,
    axes: Any = None,
    returns: Any = None,
    ordered: bool | str = False,
    axis: str | None = None,
) -> Sensitivity:
    """Measure how the output for one example depends on its order.

    Up to seven elements, every order is visited. Beyond that `samples` are drawn, and the search for the
    worst order climbs from the worst of those, one swap at a time.

    Args:
        model: Any callable. It runs in the mode that it is in.
        inputs: `Sets`, `Graphs`, an array of shape `(batch, n, ...)`, or any other batch that `audit` takes.
        samples, seed: How many orders to draw where there are more than seven elements, and which.
        example: The example to measure, counted from 0. It may be left out for a batch of one.
        entry: Measure only this entry of the flattened output.
        axes, returns, ordered, axis: As for `orbit_variance`.

    Returns:
        A `Sensitivity`, with the outputs in each order, the effect of each swap, and the worst order.

    >>> sensitivity(lambda x: x[:, 0], [[1.0, 5.0, 2.0]]).worst_change
    4.0
    """
    orbits, generator = orbits_of(model, inputs, Declared(axes, returns, ordered or (), axis)), as_generator(seed)
    if example is None and len(orbits) != 1:
        raise PermlabError(
            f"the input holds {len(orbits)} examples but an orbit belongs to one; "
            "pass inputs[:1] or example=0, or x[None] for a single set"
        )
    orbit = orbits[whole_number("example", example or 0, 0, len(orbits) - 1)]

    def outputs_in(orders: Tensor) -> Tensor:
        outputs = orbit.outputs(orders)
        return outputs if entry is None else outputs[:, whole_number("entry", entry, 0, outputs.shape[1] - 1), None]

    n, samples = orbit.n, whole_number("samples", samples, 2, 100_000)
    if n > MAX_ELEMENTS:
        raise PermlabError(
            f"trying every swap of {n:,} elements is past the limit of {MAX_ELEMENTS}; "
            "use orbit_variance(model, inputs, samples=100) for inputs this large"
        )
    exact = n <= MAX_EXHAUSTIVE
    orders = all_orders(n) if exact else random_orders(n, samples, seed=generator)
    pairs, swaps = swap_orders(n)
    identity = torch.arange(n)[None]
    tried = torch.cat([identity, identity.flip(1), swaps, orders])
    results = outputs_in(tried)
    given, _, swapped, outputs = results.split([1, 1, len(swaps), len(orders)])

    def change(values: Tensor) -> Tensor:
        return (values.double() - given).norm(dim=1)

    effects = torch.zeros(n, n, dtype=torch.float64)
    effects[tuple(pairs.T)] = (swapped.double() - given)[:, 0] if given.numel() == 1 else change(swapped)

    for _ in range(0 if exact else _CLIMBS):
        worst = change(results).argmax()
        nearby = tried[worst][swaps[torch.randperm(math.comb(n, 2), generator=generator)[:_SWAPS_PER_CLIMB]]]
        tried = torch.cat([tried[worst, None], nearby])
        results = torch.cat([results[worst, None], outputs_in(nearby)])
    worst = change(results).argmax()
    return Sensitivity(given[0], orders, outputs, exact, effects + effects.T, tried[worst], results[worst])
