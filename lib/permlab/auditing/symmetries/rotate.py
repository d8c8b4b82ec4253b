"""Rotations of points and vectors, and quarter turns of images."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import torch

from permlab.auditing.explain.advice import INDEXING, LAYOUT, SELECTION, VANISHED, Evidence
from permlab.auditing.moving import Moving, cropped, group_of, size_in_pixels
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Plan, Trial, Trials
from permlab.auditing.runtime.scale import relative_change, size_of
from permlab.auditing.runtime.subject import NotRun
from permlab.auditing.symmetries.sizes import MEDIUM_SIZES
from permlab.auditing.symmetries.ties import Ties
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Geometric, Spec
from permlab.symmetry import Motion, named_group

_RANDOM_TURNS, _COPIES = 2, 8
_ROUNDING, _A_JUMP = 1e-7, 1e-3
"""A matrix with an error of the first size stands for the rounding of a rotation. If that moves an output by the second
share, the model has made another choice."""


class Rotate(Moving, Symmetry):
    kind, part_of_a_group = "rotation", "rotations"
    title = "The output does not follow a rotation of the input"
    turn, rank, share = 10, 10, 0.3
    advice_by_operation = (
        (
            "^(linear|addmm)",
            "a linear layer may mix the channels of vectors, without a bias, but not x, y and z. "
            "Give it distances or inner products.",
        ),
        ("_norm$", "this norm shifts or scales x, y and z apart. Divide each vector by a function of its length."),
        (
            "^(relu|silu|gelu|elu|leaky|tanh|sigmoid|softplus|abs|clamp|clip)",
            "this acts on each coordinate alone. Multiply the vector by a function of its length, as a gate does.",
        ),
        (
            "^(conv|.*pool|interpolate|pad)",
            "a kernel must equal its turned copies, or come with them, and a stride must reach both edges alike.",
        ),
        ("svd|eig|qr", "the signs of these vectors are arbitrary. Use their squares, or average over the signs."),
        ("^cross", "without dim, torch.cross takes the first axis of length 3. Pass dim=-1."),
        (
            "^(mean|sum|var|std|a?max|a?min)$",
            "this seems to run over x, y and z, or over each of them alone. Check its axis, and use lengths.",
        ),
        ("round|floor|remainder|mod", "this works along the fixed axes. Wrap in fractional coordinates of the cell."),
        (LAYOUT, "this reshape mixes the coordinates with the channels. To exchange two axes, use transpose."),
        (f"{INDEXING}|{SELECTION}", "this picks single coordinates, or picks by them. Use lengths and inner products."),
    )
    general_advice = (
        "something here depends on the fixed axes. Build scalars from lengths and inner products, and vectors as "
        "sums of vectors times scalars. Or use permlab.repair with this group, which averages over rotations."
    )

    def drawn(self, context: Context, count: int) -> Iterable[Motion]:
        group = group_of(context)
        if group.finite:
            return [each for each in group.elements()[1:] if not each.reflects][:count]
        return list(named_group(f"SO{group.dimension}").random(count, seed=context.variants.generator))

    def plainest(self, dimension: int) -> Iterable[Motion]:
        axes = [None] if dimension == 2 else list(torch.eye(3)[[2, 0, 1]])
        quarters = [Motion.linear(Motion.about(axis, math.pi / 2).matrix.round() + 0.0) for axis in axes]
        return [*quarters, *(Motion.about(axis, math.radians(degrees)) for degrees in (45, 30) for axis in axes)]

    def changes(self, context: Context) -> Iterator[Plan]:
        given, group, loosened = context.given, group_of(context), context.variants.loosened
        if group.finite:
            yield (plan := Plan(self.trials(given, self.drawn(context, 3)), "every quarter turn", exhaustive=True))
            if plan.passed:
                self._try_another_size(context)
            return
        # A rotation breaks exact ties by its rounding. So it gets inputs without ties, and the given ones are turned
        # only by exchanging their axes, which is exact.
        exact = [each for each in group.signed_permutations() if not each.reflects and not each.matrix.diagonal().any()]
        trials = chain(
            self.trials(loosened, self.drawn(context, _RANDOM_TURNS)),
            self._of_copies(context),
            self.trials(given, exact[:1]),
        )
        yield (plan := Plan(trials, "random rotations, and an exchange of the axes"))
        if plan.problems and not plan.effect:  # The model may check that its inputs fit each other.
            yield Plan(self.trials(given, self.drawn(context, _RANDOM_TURNS)))
        for further in (self._with_rounding, self._of_a_larger_example, self._in_threes):
            if self.kind not in context.findings:
                yield Plan(further(context))
        yield from self.beside_a_constant(context)

    def _of_copies(self, context: Context) -> Trials:
        """Many rotations in one call, since an arbitrary sign is often right by chance."""
        subject, loosened = context.subject, context.variants.loosened
        is_joint = context.coupled or loosened[0].schema.shares_geometry or subject.outputs.totals
        is_costly = context.affordable(_COPIES, 1) * len(loosened) < _COPIES or subject.budget.max_size is not None
        if not subject.structure.batched or context.fixed_batch or is_joint or is_costly:
            yield from self.trials(loosened, self.drawn(context, 2))
            return
        copies = tuple(replace(loosened[name % len(loosened)], name=name) for name in range(_COPIES))
        turned = tuple(each.moved(motion) for each, motion in zip(copies, self.drawn(context, _COPIES), strict=True))
        yield Trial(self, copies[0].schema.main, copies, turned)

    def _of_a_larger_example(self, context: Context) -> Trials:
        larger = (each for axis, made in context.larger.items() for each in made if each.size(axis) in MEDIUM_SIZES)
        if (example := next(larger, None)) is not None:
            yield from self.trials(context.alone(context.variants.loose(example)), self.drawn(context, 1))

    def _in_threes(self, context: Context) -> Trials:
        """Without `dim`, `torch.cross` takes the first axis of length 3. So give each axis that length in turn."""
        if ("cross", 2) not in context.subject.arithmetic.signatures:
            return
        first = context.variants.loosened[0]
        batches = [tuple(replace(first, name=name) for name in range(3))]
        batches += [context.alone(first.first(axis.name, 3)) for axis in context.axes.values() if axis.resizable]
        for examples in batches:
            yield from self.trials(examples, self.drawn(context, 1))

    def _with_rounding(self, context: Context) -> Trials:
        """A rotation as a user computes it. Among equal distances, its rounding may decide which neighbours count."""
        (motion,), judge = self.drawn(context, 1), context.judge
        rounded = Motion.linear(motion.matrix + _ROUNDING * (2 * context.variants.uniform(motion.matrix) - 1))
        (trial,), (nearby,) = self.trials(context.given, [rounded]), self.trials(context.variants.loosened, [motion])
        with suppress(NotRun):
            first, second = judge.outputs(trial, reuse=True)
            name = max(first, key=lambda name: size_of(first[name], second[name]))
            if size_of(first[name], second[name]) < _A_JUMP:
                return
            # The forces in a perfect crystal are zero but for rounding, so they give no scale.
            usual = judge.outputs(nearby, reuse=True)[0][name]
            if (jump := float(relative_change(first[name], second[name], (usual, usual)).abs().max())) < _A_JUMP:
                return
            if Ties.kind in context.findings:
                yield trial
                return
            context.warnings.append(
                f"On the given inputs, the rounding of a rotation moves the output by {jump:.2g} of its scale. It does "
                "not once the points are moved a little. Look for a choice among equal distances, a distance that "
                "lies on a cutoff, or principal axes of equal length."
            )

    def _try_another_size(self, context: Context) -> None:
        """A stride may suit only some sizes. That is no fault at the size which the user has."""
        smaller = tuple(map(cropped, context.given))
        if size := size_in_pixels(smaller[0]):
            with suppress(NotRun):
                effect = context.judge.difference(next(self.trials(smaller, self.drawn(context, 1))))
                if effect and effect.size > _A_JUMP:
                    context.notes.append(
                        f"It passes at {size_in_pixels(context.given[0])} pixels. At {size}, a quarter turn moves the "
                        f"output by {effect.size:.2g} of its scale, as it does where a stride suits only some sizes."
                    )

    def few_changes(self, context: Context, count: int) -> list[Iterable[Trial]]:
        """A reflection comes with a random rotation. That saves calls, unless training is to be tested in full."""
        is_covered = (
            "reflection" in set(context.checks) - context.findings.keys() and not context.subject.declared.losses
        )
        return [] if is_covered and not group_of(context).finite else super().few_changes(context, count)

    def causes(self, context: Context, evidence: Evidence) -> bool:
        """A rotation that was not tried with these weights, or in this mode, may be what a reflection has shown."""
        effect = evidence.traced
        motion = effect.examples[1].motion
        if motion is None or not motion.reflects or self.kind not in set(context.checks) - context.findings.keys():
            return False
        with suppress(NotRun):
            found = context.judge.difference(next(self.trials(effect.trial.before, self.drawn(context, 1))))
            return found is not None and found.size > effect.size / VANISHED
        return False

    def advice(self, evidence: Evidence) -> str:
        matrix = evidence.first.examples[1].motion.matrix  # type: ignore[union-attr]
        if not torch.allclose(matrix @ matrix.T, torch.eye(len(matrix)).double(), 0, _ROUNDING / 100):
            return (
                "among equal distances, the rounding of a rotation decides which neighbours are kept. Keep all those "
                "within a small tolerance of the last one, or let their weights fall smoothly to zero."
            )
        return super().advice(evidence)

    def if_not_meant(self, declared: Spec, evidence: Evidence) -> str:
        if isinstance(declared, Geometric):
            return "build it as a sum of vectors times scalars, or as the gradient of an energy."
        return "take lengths or inner products of it."
