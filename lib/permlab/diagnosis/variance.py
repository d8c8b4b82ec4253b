"""Orbit variance: how much a model's output varies over the orders of one input."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, Seed, as_float, as_generator, one_of, whole_number
from permlab.calling import Declared
from permlab.calling.declarations import Axes
from permlab.diagnosis.further_sets import require_chosen_axis
from permlab.diagnosis.manner import Manner
from permlab.diagnosis.motions import MotionOrbits, Poses, motion_orbits
from permlab.diagnosis.moves import Moves, every_order
from permlab.diagnosis.orbits import Orbits
from permlab.symmetry import Model, Motion
from permlab.symmetry.batches import ArrayLike
from permlab.symmetry.orders import MAX_ORDERS, random_orders

SAMPLED_MOTIONS = 100
"""The default size of the sample from a group that is not finite."""
_MOVES_IN_A_ROW = 2048


@dataclass(frozen=True, eq=False)
class OrbitVariance:
    """The result of `orbit_variance`."""

    values: Tensor
    """One variance for each example, as `(batch,)` in float64."""
    samples: int | None
    """The number of orders or motions sampled for each example, or None if all were visited."""
    reading: str = ""
    """How the inputs were read, as arguments that you can paste and correct. It is empty for a dense batch."""
    warnings: tuple[str, ...] = ()
    """What is doubtful in that reading, and which further sets kept their order."""

    @property
    def exact(self) -> bool:
        """Whether every order, or every element of the group, was visited."""
        return self.samples is None

    @property
    def mean(self) -> float:
        """The mean of the variances over the examples."""
        return float(self.values.mean())


def orbit_variance(
    model: Model,
    inputs: object,
    *,
    samples: int | None = None,
    seed: Seed = 0,
    scaling: str = "mean",
    axes: Axes = None,
    returns: Axes = None,
    ordered: bool | str | tuple[str, ...] = (),
    axis: str | None = None,
    group: str | None = None,
) -> OrbitVariance:
    r"""The variance of the output over all orders of each example. It is zero for an invariant model.

    $$\frac{1}{n!} \sum_\pi \lVert f(\pi x) - \bar f(x) \rVert^2$$

    Args:
        model: A module or a function. It runs in evaluation mode, and is left as it was.
        inputs: `Sets`, `Graphs`, an array of shape `(batch, n, ...)`, or any other batch that `audit` takes.
        samples: Give an unbiased estimate from this many random orders. By default the sum is exact. For a
            `group` that is not finite, the default is a sample of 100 motions.
        scaling: `"mean"` is the formula above. `"thesis"` is Equation 4.16 of Murphy (2021), a sum over all pairs of
            orders. It is 2(n!)² times as large, after vector outputs are scaled to unit norm.
        seed: Fixes the sampled orders.
        axes: A name for each axis of each input, such as `"b n _"`, as for `audit`. By default they are inferred.
        returns: The same for the outputs. An output with a row for each element is compared element by element.
        ordered: The axes whose order is meant to matter, as for `audit`. They are never reordered.
        axis: The name of the axis to reorder, where the inputs hold several sets. By default it is the first.
        group: Measure the effect of rotations and other motions in place of that of order. It is a name such as
            `"SO3"`, `"E3"` or `"D4"`, as for `audit`. Outputs that should turn, such as forces, are turned back first.

    Returns:
        An `OrbitVariance`, with one value for each example.

    >>> orbit_variance(lambda x: x[:, 0], [[0.0, 2.0]]).values
    tensor([1.], dtype=torch.float64)
    >>> orbit_variance(lambda image: image[:, 0, 0], torch.tensor([[[4.0, 0.0], [0.0, 0.0]]]), group="C4").mean
    3.0
    """
    sums_over_pairs = one_of("scaling", scaling, ("mean", "thesis")) == "thesis"
    samples = samples if samples is None else whole_number("samples", samples, 2, MAX_ORDERS)
    if group is not None and sums_over_pairs:
        raise PermlabError('the scaling "thesis" is a sum over pairs of orders; with a group, leave it out')
    declared = Declared(axes, ordered, returns, group=group)
    orbits = (
        Orbits(model, inputs, Manner(declared, axis)) if group is None else motion_orbits(model, inputs, declared, axis)
    )
    if not orbits.sizes:
        raise PermlabError("the batch holds no example; pass at least one")
    require_chosen_axis(orbits)
    if isinstance(orbits, MotionOrbits) and not orbits.group.finite:
        samples = samples or SAMPLED_MOTIONS
    values, plan = np.zeros(len(orbits.sizes)), planned_moves(orbits, samples, as_generator(seed))
    with orbits.running():
        for rows, outputs in _outputs_of(orbits, plan):
            if sums_over_pairs and outputs.shape[-1] > 1:
                outputs = torch.nn.functional.normalize(outputs.double(), dim=-1)
            values[rows] = variances_of(outputs, len(rows), bool(samples))
    variances = torch.from_numpy(values)
    if sums_over_pairs:
        # (n!)² overflows from n = 99, so the product is taken in logarithms, where a variance of 0 stays 0.
        variances = 2 * (variances.log() + 2 * torch.lgamma(torch.tensor(orbits.sizes).double() + 1)).exp()
    return OrbitVariance(variances, samples, orbits.reading, orbits.warnings)


def _outputs_of(orbits: Orbits, plan: Iterable[tuple[list[int], Any]]) -> Iterator[tuple[list[int], Tensor]]:
    """The examples of each step of a plan, with their outputs.

    Small steps run in a row, with no other work between them. That keeps the model in the processor's cache.
    """
    steps, count = [], 0
    for rows, moves in plan:
        steps.append((rows, moves))
        if (count := count + len(moves)) >= _MOVES_IN_A_ROW:
            yield from [(rows, orbits.run(moves)) for rows, moves in steps]
            steps, count = [], 0
    yield from [(rows, orbits.run(moves)) for rows, moves in steps]


def planned_moves(
    orbits: Orbits, samples: int | None, generator: torch.Generator, examples: int | None = None
) -> Iterator[tuple[list[int], Any]]:
    """Lists of examples that may share a call, each with `samples` moves of every member, or else with all moves.

    With `examples`, only so many are taken from the start of the batch.
    """
    if isinstance(orbits, MotionOrbits):
        yield from _planned_poses(orbits, samples, generator, examples)
        return
    sizes = orbits.sizes[:examples]
    members: dict[int, list[int]] = {n: [] for n in sorted(set(sizes)) if n > 1}
    for row, n in enumerate(sizes):
        members.get(n, []).append(row)
    listed = {n: every_order(n) for n in members if not samples}
    for n, own in members.items():
        count = samples or math.factorial(n)
        step = 1 if orbits.batch is None else max(1, orbits.at_once(own[0]) // count)
        for rows in (own[start : start + step] for start in range(0, len(own), step)):
            total = count * len(rows)
            orders = random_orders(n, total, seed=generator) if samples else torch.cat([listed[n]] * len(rows))
            yield rows, Moves(torch.from_numpy(np.array(rows).repeat(count)), orders)


def _planned_poses(
    orbits: MotionOrbits, samples: int | None, generator: torch.Generator, examples: int | None
) -> Iterator[tuple[list[int], Any]]:
    count = samples or len(orbits.group.elements())
    for rows in orbits.alike(count, examples):
        if samples:
            yield rows, Poses.of(rows, orbits.drawn(rows, count, generator))
        else:
            yield rows, Poses.of(rows, Motion.joined(*[orbits.group.elements()] * len(rows)))


def variances_of(outputs: Tensor, examples: int, is_sample: bool) -> np.ndarray:
    """One variance for each example, from flat outputs that hold equally many rows for one example after another."""
    by_example = outputs.double().reshape(examples, -1, outputs.shape[1])
    return by_example.var(1, correction=int(is_sample)).sum(1).detach().numpy()


def encoding_variance(encoding: ArrayLike) -> float:
    """How much a positional encoding differs between positions: the sum of the variances of its columns.

    A transformer whose encoding has no variance is invariant. A transformer may also be invariant with a large
    variance, because it can ignore its encoding. So read this number together with `orbit_variance`.

    Args:
        encoding: An array of shape `(n, d)`, with a row for each position.

    Returns:
        The variance, which is 0 or more.

    >>> encoding_variance([[0.0, 5.0], [2.0, 5.0]])
    1.0
    """
    return float(as_float(encoding, "the encoding").detach().var(0, correction=0).sum().cpu())
