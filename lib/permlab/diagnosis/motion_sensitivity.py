"""`sensitivity` for a group of motions: the orbit of one example, the slope along each generator, the worst motion."""

from dataclasses import dataclass

import torch
from torch import Tensor

from permlab.calling import spread_of
from permlab.diagnosis.motions import MotionOrbits
from permlab.diagnosis.orbit_outputs import OrbitOutputs
from permlab.diagnosis.rounding import rounding_level
from permlab.symmetry import Motion

_CLIMBS, _TURNS_PER_CLIMB = 5, 32
"""The local search for the worst motion takes this many steps, and tries this many small turns in each."""
_FIRST_TURN = 0.2
"""The typical angle of those turns in radians. It is halved after each step."""


@dataclass(frozen=True, eq=False, repr=False)
class MotionSensitivity(OrbitOutputs):
    """The result of `sensitivity` with a `group`. Outputs have one column for each number that the model returns.

    Vectors and other outputs that should follow the input are moved back first. So an equivariant model has equal
    rows in `outputs`.
    """

    given: Tensor
    """The output in the given pose."""
    motions: Motion
    """A stack of motions. They are the whole group if `exact` is True, and otherwise a uniform sample."""
    outputs: Tensor
    """The output after each of `motions`, as `(m, outputs)`."""
    exact: bool
    """Whether every element of the group was visited, which is possible for a finite group."""
    slopes: dict[str, float]
    """For each generator, such as `"turn about z"`, the change of the output for each radian or unit of length, at the
    given pose. For a vector it is the norm. It is a central difference. A finite group has no generators of this
    kind."""
    worst_motion: Motion
    """The motion whose output is farthest from `given`: proven if `exact`, and otherwise the worst found."""
    worst_output: Tensor
    """The output after `worst_motion`."""
    reading: str
    """Which inputs and outputs were taken to turn, as arguments that you can paste and correct."""
    warnings: tuple[str, ...]
    """What is doubtful in that reading."""
    rounding: Tensor
    """For each number of the output, the largest change that counts as rounding."""

    @property
    def within_rounding(self) -> bool:
        """Whether no motion that was tried moved any number of the output by more than rounding does."""
        changes = torch.cat([self.outputs, self.worst_output[None]]).double() - self.given
        return bool((changes.abs() <= self.rounding).all())

    def __repr__(self) -> str:
        tried = f"all {len(self.motions)}" if self.exact else f"{len(self.motions):,} sampled"
        worst = f"{self.worst_change:.3g}, " + (
            "which is rounding" if self.within_rounding else f"by {self.worst_motion}"
        )
        lines = [f"Variance over {tried} motions: {self.variance:.3g}", f"Largest change found: {worst}"]
        lines += [f"Slope of a {name}: {slope:.3g}" for name, slope in self.slopes.items()]
        return "\n".join([*lines, f"Read as {self.reading}", *self.warnings])


def motion_sensitivity(
    orbits: MotionOrbits, row: int, samples: int, entry: int | None, generator: torch.Generator
) -> MotionSensitivity:
    group, identity = orbits.group, Motion.identity(orbits.group.dimension)
    motions = group.elements() if group.finite else orbits.drawn([row], samples, generator)
    tried = Motion.joined(identity, motions)
    with orbits.running():
        results = orbits.in_poses(row, tried, entry)
        given, outputs = results[0], results[1:]

        def worst() -> int:
            return int((results.double() - given).norm(dim=1).argmax())

        for step in range(0 if group.finite else _CLIMBS):
            amounts = torch.randn(_TURNS_PER_CLIMB, len(group.generators), generator=generator)
            turns = Motion.linear(group.along(_FIRST_TURN / 2**step * amounts).matrix)
            best, nearby = worst(), tried[worst()] @ turns
            tried = Motion.joined(tried[best], nearby)
            results = torch.cat([results[best, None], orbits.in_poses(row, nearby, entry)])
        slopes = {} if group.finite else _slopes(orbits, row, entry, outputs.dtype)
        if group.finite:
            rounding = torch.full(given.shape, rounding_level(outputs), dtype=torch.float64)
        else:
            rounding = orbits.flat_rounding(row)[slice(None) if entry is None else [entry]]
    found = tried[worst()], results[worst()], orbits.reading, orbits.warnings, rounding
    return MotionSensitivity(given, motions, outputs, group.finite, slopes, *found)


def _slopes(orbits: MotionOrbits, row: int, entry: int | None, dtype: torch.dtype) -> dict[str, float]:
    """Differences need no autograd, so they serve any model. The cube root of the rounding unit is their best step."""
    names, example = orbits.group.generators, orbits.example(row)
    types = [each.dtype for each in example.tensors.values()] + [dtype, orbits.style.dtype or dtype]
    step = max(torch.finfo(each).eps for each in (*types, torch.float64) if each.is_floating_point) ** (1 / 3)
    spread = spread_of((example,))
    steps = torch.tensor([step * (spread if name.startswith("shift") else 1) for name in names], dtype=torch.float64)
    motions = orbits.group.along(torch.cat([steps.diag(), -steps.diag()]))
    ahead, behind = orbits.in_poses(row, motions, entry).double().chunk(2)
    return dict(zip(names, ((ahead - behind).norm(dim=1) / (2 * steps)).tolist(), strict=True))
