"""What the symmetries that turn, mirror or shift an example share: the trials, the rounding, and the remedies."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import ClassVar

import torch

from permlab._core import as_generator, temporarily
from permlab._core.nested import Path, values_in
from permlab.auditing.explain.advice import Evidence, Remedy
from permlab.auditing.explain.agreement import Agreement
from permlab.auditing.explain.shrinking import Shrinker
from permlab.auditing.explain.soundness import Sound, Turned, TurnedImage, last_axes
from permlab.auditing.explain.witness import Witness
from permlab.auditing.probes.context import Context
from permlab.auditing.probes.trials import Effect, Judge, Plan, Requirement, Trial, Trials
from permlab.auditing.runtime.scale import relative_change, size_of
from permlab.auditing.runtime.subject import NotRun
from permlab.calling import Example, Examples, Geometric, Image, Points, Spec, Vectors, written
from permlab.calling.coordinates import renamed
from permlab.calling.outputs import label
from permlab.calling.turning import types_of
from permlab.symmetry import Group, Motion

_JITTER, _FAR_LARGER = 3e-6, 10
"""Constants are changed by the first share, which is about 150 times their rounding in float32. If that changes a
difference by the second number times its size, the difference comes from their rounding."""
_TIMES_THE_RESPONSE, _LEAST_RESPONSE = 1000, 1e-8
"""An output's scale is at most the first number times its response, which is its relative change when the points move
by 1% of their spread. A response below the second number is not used."""


def group_of(context: Context) -> Group:
    group = context.subject.structure.group
    assert group is not None
    return group


def pictures_in(example: Example) -> dict[str, list[int]]:
    """For each image of an example, its axes of height and of width."""
    specs = {key: field.spec for key, field in example.schema.fields.items() if isinstance(field.spec, Image)}
    names = {key: [name for name in spec.axes.split() if name != "b"] for key, spec in specs.items()}
    return {key: [each.index("h"), each.index("w")] for key, each in names.items()}


def size_in_pixels(example: Example) -> str:
    """The size of an example's first image, as in `8 × 8`. It is empty if there is none."""
    sizes = (
        " × ".join(str(example.tensors[key].shape[dim]) for dim in dims) for key, dims in pictures_in(example).items()
    )
    return next(sizes, "")


def cropped(example: Example) -> Example:
    """The example without the last row and the last column of each image."""
    for key, dims in pictures_in(example).items():
        for dim in dims:
            values = example.tensors[key]
            example = example.with_tensors({key: values.narrow(dim, 0, max(1, values.shape[dim] - 1))})
    return example


class Moving(Requirement):
    """An example carries its motion, and its outputs are moved back. So they should stay as they are."""

    moves, compares_gradients = True, False
    floor_of_constants = 2e-6
    part_of_a_group: ClassVar[str]
    """The attribute of `Group` that says whether it has such motions."""

    def belongs_to(self, group: Group | None) -> bool:
        return bool(group and getattr(group, self.part_of_a_group))

    def drawn(self, context: Context, count: int) -> Iterable[Motion]:
        """Random motions of this kind."""
        raise NotImplementedError

    def plainest(self, dimension: int) -> Iterable[Motion]:
        """The motions that are easiest to picture, for a witness."""
        raise NotImplementedError

    def trials(self, examples: Examples, motions: Iterable[Motion]) -> Trials:
        axis = examples[0].schema.main
        return (Trial(self, axis, examples, tuple(each.moved(motion) for each in examples)) for motion in motions)

    def beside_a_constant(self, context: Context) -> Iterator[Plan]:
        """One more trial, if a large constant may have hidden a fault, as the energy of the free atoms does."""
        if self.kind not in context.findings and (shares := _varying_shares(context)):
            context.subject.varying[type(self)] = shares
            yield (plan := Plan(self.trials(context.variants.loosened, self.drawn(context, 1))))
            if not plan.effect:  # The shares hold only for these weights.
                del context.subject.varying[type(self)]

    def why_not(self, context: Context) -> str:
        return ""

    def doubt(self, context: Context, tested: Collection[str]) -> str:
        if self.why_not(context):
            return ""
        return (
            context.subject.outputs.doubt if self.kind in tested else f"the model ran on no {self.kind} of its inputs"
        )

    def few_changes(self, context: Context, count: int) -> list[Iterable[Trial]]:
        count = count if context.subject.declared.losses else 1
        return [] if self.why_not(context) else [self.trials(context.variants.loosened, self.drawn(context, count))]

    def similar(self, context: Context, effect: Effect, count: int) -> Iterable[Trial]:
        return self.trials(effect.trial.before, self.drawn(context, count))

    def simpler(self, shrinker: Shrinker) -> None:
        group, now = shrinker.judge.subject.structure.group, shrinker.effect.examples[1].motion
        assert group is not None and now is not None
        for motion in self.plainest(group.dimension):
            if motion.matrix.equal(now.matrix) and motion.shift.equal(now.shift):
                return
            is_allowed = not group.finite or any(motion.matrix.equal(each.matrix) for each in group.elements())
            if is_allowed and shrinker.accept(next(self.trials(shrinker.effect.trial.before, [motion]))):
                return

    def is_rounding_of_constants(self, judge: Judge, effect: Effect) -> bool:
        sandbox, generator = judge.subject.sandbox, as_generator(0)
        jittered = {
            tensor: values * (1 + _JITTER * torch.randn(values.shape, generator=generator).to(values))
            for tensor, values in sandbox.constants.items()
        }
        with suppress(NotRun), sandbox.replacing(jittered):
            if jittered:
                first, second = (side[effect.name] for side in judge.outputs(effect.trial))
                return float(relative_change(first, second, effect.outputs).abs().max()) > _FAR_LARGER * effect.size
        return False

    def soundness(self, group: Group) -> type[Sound]:
        return TurnedImage if group.finite else Turned

    def agreement_in(self, context: Context, effect: Effect) -> Agreement:
        outputs, faulty = context.subject.outputs, _faulty(context, effect)
        returns = [(outputs.specs[path], last_axes(outputs.specs[path], outputs.shapes[path])) for path in faulty]
        return self.soundness(group_of(context))(effect, returns, bool(context.subject.sandbox.constants))

    def describe(self, witness: Witness) -> str:
        first, second = witness.examples
        case = f"an image of {size} pixels" if (size := size_in_pixels(first)) else witness.case
        follows = any(isinstance(spec, Geometric) for spec in values_in(witness.declared.returns).values())
        return f"apply {second.motion} to {case}" + (", and undo that on the output" if follows else "")

    def extent(self, evidence: Evidence) -> float | None:
        changes = (
            (new - old).nan_to_num(0).abs()
            for old, new in zip(*(each.values() for each in evidence.first.outputs), strict=True)
            if old.shape == new.shape
        )
        return max((float(each.max()) for each in changes if len(each)), default=None)

    def remedies(self, context: Context, evidence: Evidence) -> Iterator[Remedy]:
        subject, layer = context.subject, evidence.trace and evidence.trace.module
        bias = getattr(layer, "bias", None)
        if isinstance(bias, torch.Tensor) and (values := subject.sandbox.source(bias)) is not None:
            with subject.sandbox.replacing({bias: torch.zeros_like(values)}):
                is_the_cause = evidence.vanishes()
            if is_the_cause:
                advice = "this layer adds a bias to the coordinates of vectors, and a bias does not turn."
                yield Remedy("bias=False", f"{advice} Build it with bias=False.")
        trials = evidence.traced.trial, evidence.first.trial
        if pictures_in(first := evidence.traced.examples[0]) and evidence.vanishes(
            [each.map(cropped) for each in trials]
        ):
            size = size_in_pixels(cropped(first))
            yield Remedy(
                f"pass images of {size}",
                f"the model passes at {size} pixels. A stride must reach the first and the last pixel alike, so "
                "size + 2 × padding − kernel must be a multiple of it. Change the padding or the kernel, or the size.",
            )
        yield from self._other_outputs(context, evidence)
        yield from self._other_inputs(context, evidence)

    def _other_outputs(self, context: Context, evidence: Evidence) -> Iterator[Remedy]:
        subject, outputs = context.subject, context.subject.outputs
        for path in _faulty(context, evidence.traced)[:1]:
            declared, plain = outputs.specs[path], renamed(outputs.specs[path], {})
            types = types_of(plain, outputs.shapes[path], group_of(context))
            pseudo = [Vectors(each.axes, pseudo=True) for each in (*types, Vectors(plain)) if isinstance(each, Vectors)]
            for spec in (each for each in (plain, *types, *pseudo) if each != declared):
                other = outputs.redeclared(subject.structure, {path: spec})
                with temporarily(subject, outputs=other):
                    fits = evidence.vanishes()
                if fits:
                    line = f"returns={written(other.returns)}"
                    yield Remedy(
                        f"pass {line}",
                        f"{label(path)} was read as {_in_words(declared)}, but under this {self.kind} it behaves as "
                        f"{_in_words(spec)}. If that is meant, pass {line}. "
                        f"If not, {self.if_not_meant(declared, evidence)}",
                    )

    def if_not_meant(self, declared: Spec, evidence: Evidence) -> str:
        """The advice for an output that is of another type than it should be."""
        raise NotImplementedError

    def _other_inputs(self, context: Context, evidence: Evidence) -> Iterator[Remedy]:
        """An input that turns in another way than its name, or the user's declaration, has said."""
        structure, first = context.subject.structure, context.given[0]
        for key, field in structure.schema.fields.items():
            if not (isinstance(field.spec, str | Vectors) and first.tensors[key].is_floating_point()):
                continue
            plain = renamed(field.spec, {})
            for spec in (*types_of(plain, first.shape_of(key), group_of(context)), plain):
                other = structure.redeclared({key: spec})
                reread = partial(replace, schema=other.schema)
                trials = [each.trial.map(reread) for each in (evidence.traced, evidence.first)]
                if spec != field.spec and evidence.vanishes(trials):
                    line = f"axes={written(other.declared)}"
                    yield Remedy(
                        f"pass {line}",
                        f"the model treats {key} as {written(spec)}, and it was read as {written(field.spec)}. If that "
                        f"is meant, pass {line}. If not, the model takes the wrong entries of {key} for coordinates.",
                    )


def _varying_shares(context: Context) -> dict[str, float]:
    """The outputs that are far larger than their response to the points, each with the share of its size that counts.

    A tiny response may come from the rounding of constants alone, unless the output is itself a position.
    """
    if context.subject.stateful:
        return {}
    try:
        given, loosened = map(context.judge.recent, (context.given, context.variants.loosened))
    except NotRun:
        return {}
    shares = {}
    for path, spec in context.subject.outputs.specs.items():
        key = label(path)
        pairs = (({key: own[key]}, {key: loosened[name][key]}) for name, own in given.items() if key in own)
        response = max((size_of(*pair) for pair in pairs), default=0.0)
        if (0 if isinstance(spec, Points) else _LEAST_RESPONSE) < response < 1 / _TIMES_THE_RESPONSE:
            shares[key] = _TIMES_THE_RESPONSE * response
    return shares


def _faulty(context: Context, effect: Effect) -> list[Path]:
    """The outputs that show a fault."""
    changed = effect.changed(effect.size / 100)
    return [path for path in context.subject.outputs.specs if label(path) in changed]


def _in_words(spec: Spec) -> str:
    if isinstance(spec, Vectors):
        noun = ("scalars", "vectors", "tensors")[min(2, spec.axes.split().count("xyz"))]
        return f"pseudo-{noun}" if spec.pseudo else noun
    nouns: dict[type, str] = {Points: "points", Image: "an image", str: "scalars"}
    return nouns.get(type(spec), "irreps")
