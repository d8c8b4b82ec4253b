"""Shifts of all the points by one vector."""

from collections.abc import Iterable, Iterator

import torch

from permlab.auditing.explain.advice import Evidence
from permlab.auditing.explain.soundness import Shifted, Sound
from permlab.auditing.moving import Moving, group_of
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Plan
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Points, Spec, spread_of
from permlab.symmetry import Group, Motion

_LENGTHS = (1, 8)
"""The shifts have about these lengths in turn, in units of the points' own spread."""


class Translate(Moving, Symmetry):
    kind, part_of_a_group = "translation", "translations"
    title = "The output does not follow a shift of the points"
    turn, rank, share = 12, 12, 0.3
    advice_by_operation = (
        (
            "^(mean|sum|div|true)",
            "this is not the centre of the points. Take the mean over the real points alone, "
            "with weights that add up to 1.",
        ),
    )
    general_advice = (
        "this reads where the points are, and not only where they are relative to each other. Use differences of "
        "positions, or subtract the mean of the real points first. A new position is an old one plus such differences."
    )

    def why_not(self, context: Context) -> str:
        has_points = any(isinstance(field.spec, Points) for field in context.subject.structure.schema.fields.values())
        return "" if has_points else "no input was read as Points, and vectors do not shift"

    def drawn(self, context: Context, count: int) -> Iterable[Motion]:
        shape, spread = (count, group_of(context).dimension), spread_of(context.given)
        shifts = torch.randn(shape, generator=context.variants.generator, dtype=torch.float64)
        lengths = torch.tensor(_LENGTHS).repeat(count)[:count, None]
        return list(Motion.translation(shifts / shifts.norm(dim=1, keepdim=True) * lengths * spread))

    def plainest(self, dimension: int) -> Iterable[Motion]:
        return [Motion.translation(length * axis) for length in (1, 10) for axis in torch.eye(dimension)]

    def changes(self, context: Context) -> Iterator[Plan]:
        yield Plan(self.trials(context.variants.loosened, self.drawn(context, 2)), "a short and a long shift")
        yield from self.beside_a_constant(context)

    def soundness(self, group: Group) -> type[Sound]:
        return Shifted

    def if_not_meant(self, declared: Spec, evidence: Evidence) -> str:
        if isinstance(declared, Points):
            return "add the centre of the points back to it."
        return "subtract the positions, or their mean, from it."
