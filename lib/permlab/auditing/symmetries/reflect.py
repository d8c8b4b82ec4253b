"""Mirror images of points and vectors, and flips of images."""

from collections.abc import Iterable, Iterator
from itertools import chain

import torch

from permlab.auditing.explain.advice import Evidence
from permlab.auditing.moving import Moving, group_of
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Plan
from permlab.auditing.symmetries.rotate import Rotate
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Spec
from permlab.symmetry import Motion

_WITHOUT_REFLECTIONS = {"O3": "SO3", "O2": "SO2", "E3": "SE3", "E2": "SE2", "D4": "C4"}


class Reflect(Moving, Symmetry):
    kind, part_of_a_group = "reflection", "reflections"
    title = "The output does not follow a reflection of the input"
    turn, rank, share = 11, 11, 0.3
    advice_by_operation = (
        ("cross", "in a mirror, a cross product gets another sign than a vector. Use it twice, or use its length."),
        ("det", "a determinant changes its sign in a mirror. For a volume, take its absolute value."),
        ("atan2", "this angle changes its sign in a mirror. Use its cosine."),
        (
            "^(conv|.*pool|interpolate|pad)",
            "a kernel must equal its flipped copy, or come with it, and a stride must reach both edges alike.",
        ),
    )
    general_advice = (
        "something here tells left from right, as a cross product, a determinant or a dihedral angle does. Use its "
        "square or its absolute value. An irrep of odd parity needs an odd activation, and no bias."
    )

    def drawn(self, context: Context, count: int) -> Iterable[Motion]:
        group = group_of(context)
        if group.finite:
            return [each for each in group.elements() if each.reflects][:count]
        mirror = next(iter(self.plainest(group.dimension)))
        return [turn @ mirror for turn in Rotate().drawn(context, count)]

    def plainest(self, dimension: int) -> Iterable[Motion]:
        return [Motion.linear(torch.diag(1 - 2 * axis)) for axis in torch.eye(dimension)]

    def changes(self, context: Context) -> Iterator[Plan]:
        group = group_of(context)
        if group.finite:
            yield Plan(self.trials(context.given, self.drawn(context, 4)), "every flip", exhaustive=True)
            return
        mirror = next(iter(self.plainest(group.dimension)))
        trials = chain(
            self.trials(context.variants.loosened, self.drawn(context, 1)), self.trials(context.given, [mirror])
        )
        yield Plan(trials, "a mirror image, with and without a rotation")
        yield from self.beside_a_constant(context)

    def follows_from_another(self, context: Context) -> bool:
        return context.near(self.kind, Rotate.kind)

    def advice(self, evidence: Evidence) -> str:
        other = _WITHOUT_REFLECTIONS.get(group_of(evidence.context).name)
        return super().advice(evidence) + (f' If handedness is meant to matter, pass group="{other}".' if other else "")

    def if_not_meant(self, declared: Spec, evidence: Evidence) -> str:
        return self.advice(evidence)
