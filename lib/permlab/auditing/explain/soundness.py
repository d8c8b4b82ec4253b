"""Whether a tensor inside the model is still right under a motion, without knowing what it holds.

Hidden features of an equivariant network change by orthogonal matrices, whether they are vectors, Cartesian tensors,
irreps or channels of a group. So a sound tensor keeps its norm, and its distance from its value on another input.
Under a translation, each of its entries stays, or moves by one coordinate of the shift.

Many tensors are unsound for a moment, such as the squares inside a norm. The tracer blames only those that stay so.
"""

from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from permlab._core import as_generator
from permlab.auditing.explain.agreement import Agreement, finite, gap, identical, missing, ranked
from permlab.auditing.probes.trials import Effect, Trial
from permlab.auditing.probes.variants import for_each
from permlab.calling import Example, Geometric, Image, Irreps, Points, Spec, Vectors, transformed
from permlab.calling.declarations import XYZ, own_names
from permlab.symmetry import Motion, named_group

_NOTHING = 1e-11
"""A tensor with no larger entry is zero but for rounding. Entries that differ by a smaller share are equal."""
_CONSTANTS_IN_FLOAT32 = 1e-7
_SAME = 1e-6
_NOISE_OF_ANOTHER_IMAGE = 0.3


class Sound(Agreement):
    """What the agreements under a motion share.

    Args:
        returns: The declaration and the last axes of each output that shows the fault.
        has_constants: Whether the model has constants, which may have been rounded to float32.
    """

    def __init__(self, effect: Effect, returns: list[tuple[Spec, torch.Size]], has_constants: bool) -> None:
        self.example, moved = effect.examples
        assert moved.motion is not None
        self.motion: Motion = moved.motion
        self.returns, self.least_tolerance = returns, _CONSTANTS_IN_FLOAT32 if has_constants else 0.0
        fields = self.example.schema.fields
        self.inputs = {key: field.spec for key, field in fields.items() if isinstance(field.spec, Geometric)}

    def deviation(self, first: Tensor, second: Tensor) -> float | None:
        if first.shape != second.shape:  # A graph has gained or lost edges, unless this is a turned picture.
            return self.of_another_shape(first, second)
        if not first.is_floating_point():
            return self.of_integers(first, second)
        first, second = finite(first), finite(second)
        if max(first.abs().max(), second.abs().max()) < _NOTHING:
            return 0.0
        change = gap(first, second)
        return change if change < _NOTHING else min(change, self.of_changed(first, second))

    def of_another_shape(self, first: Tensor, second: Tensor) -> float:
        return 1.0

    def of_integers(self, first: Tensor, second: Tensor) -> float:
        return float(not first.equal(second))

    def of_changed(self, first: Tensor, second: Tensor) -> float:
        """The deviation of a tensor of real numbers that has not stayed the same."""
        raise NotImplementedError

    def stricter(self) -> Agreement:
        return AsDeclared(self)


class Turned(Sound):
    """Under a rotation or a reflection of points."""

    def other_trial(self, trial: Trial) -> Trial:
        """The same motion after another rotation. That input is far from the first, and yet has the same graph."""
        turn = named_group(f"SO{self.motion.dimension}").random(1, seed=1)[0]
        before = tuple(each.moved(turn) for each in trial.before)
        return replace(
            trial,
            before=before,
            after=tuple(replace(each, motion=each.motion and each.motion @ turn) for each in trial.after),
        )

    def of_changed(self, first: Tensor, second: Tensor) -> float:
        # Under a motion in general position, a mask or a sign does not change by accident. Both keep every norm.
        is_general = bool(self.motion.matrix.all())
        is_whole = first.equal(first.round()) and second.equal(second.round())
        if is_general and (is_whole or self._changes_signs(first, second)):
            return 1.0
        return _change_of_norm(first, second, first)

    def beside(self, first: Tensor, second: Tensor, others: tuple[Tensor, Tensor]) -> float:
        if not first.is_floating_point() or (first.shape, second.shape) != (others[0].shape, others[1].shape):
            return 0.0
        first, second, third, fourth = (finite(each).flatten() for each in (first, second, *others))
        if len(first) != len(second) or first.abs().max() < _NOTHING:
            return 0.0
        # A list of edges may come in another order. Then the values are the same, and no one matrix moves them.
        reordered = max(gap(ranked(first), ranked(second)), gap(ranked(third), ranked(fourth)))
        return min(reordered, _change_of_norm(first - third, second - fourth, first))

    def _changes_signs(self, first: Tensor, second: Tensor) -> bool:
        """Whether scalars or vectors are right but for their signs, as singular vectors and cross products may be."""
        specs = [*self.inputs.values(), *(spec for spec, _ in self.returns)]
        has_signs = any(isinstance(spec, Irreps) or getattr(spec, "pseudo", False) for spec in specs)
        if self.motion.reflects and has_signs:
            return False
        dims = [dim for dim, length in enumerate(first.shape) if length == self.motion.dimension]
        turned_back = [self.motion.inverse().turn(second.movedim(dim, -1)).movedim(-1, dim) for dim in dims]
        return any(gap(first.abs(), each.abs()) < _SAME < gap(first, each) / 100 for each in (second, *turned_back))


class TurnedImage(Turned):
    """Under a quarter turn or a flip. A map of features must also keep each pixel's norm in that pixel's place."""

    def other_trial(self, trial: Trial) -> Trial:
        def noisy(example: Example) -> Example:
            generator, changed = as_generator(example.name % 2**16), {}
            for key in (key for key in self.inputs if example.tensors[key].is_floating_point()):
                values = example.tensors[key]
                noise = torch.rand(values.shape, generator=generator).to(values)
                changed[key] = values.lerp(values.mean(), _NOISE_OF_ANOTHER_IMAGE * noise)
            return example.with_tensors(changed)

        return replace(trial, before=for_each(trial.before, noisy), after=for_each(trial.after, noisy))

    def of_another_shape(self, first: Tensor, second: Tensor) -> float:
        return self.of_changed(finite(first), finite(second)) if first.numel() == second.numel() else 1.0

    def of_integers(self, first: Tensor, second: Tensor) -> float:
        return self.of_changed(finite(first), finite(second))

    def of_changed(self, first: Tensor, second: Tensor) -> float:
        if first.ndim != 4:
            return _change_of_norm(first.flatten(), second.flatten(), first)
        # Any turn or flip will do, since a model may look at a turned copy of its input.
        gaps = [1.0]
        for channels, motion in product((1, 3), named_group("D4").elements()):
            old, new = transformed(first.norm(dim=channels), Image("b h w"), motion), second.norm(dim=channels)
            gaps += [gap(old, new)] if old.shape == new.shape else []
        return min(gaps)


class Shifted(Sound):
    """Under a translation."""

    def of_changed(self, first: Tensor, second: Tensor) -> float:
        change, shift = second - first, self.motion.shift
        factor = float(change.abs().max() / shift.abs().max())
        points = [self.example.tensors[key].flatten() for key, spec in self.inputs.items() if isinstance(spec, Points)]
        # Positions in another unit move by a multiple of the shift. So do points that were centred only in part.
        is_scaled = (
            bool(points)
            and missing(first[change.abs() > _SAME * factor * shift.abs().max()] / factor, torch.cat(points)) < _SAME
        )
        steps = torch.cat([shift.new_zeros(1), shift, -shift]) * (factor if is_scaled else 1)
        errors = torch.stack([(change - step).abs() for step in steps]).amin(0)
        return gap(second, second - errors)


class AsDeclared(Agreement):
    """For an output that is sound, but of another type than was declared. It finds where that output is made.

    Tensors that end in the same axes as the output must move as the output should. Any other is right if it has
    stayed the same.
    """

    def __init__(self, sound: Sound) -> None:
        self._sound, self.least_tolerance = sound, sound.least_tolerance

    def deviation(self, first: Tensor, second: Tensor) -> float | None:
        sound, gaps = self._sound, []
        inputs = [sound.example.tensors[key].flatten() for key in sound.inputs]
        if not first.is_floating_point() or any(missing(first, each) < _SAME for each in inputs if each.numel()):
            return 0.0
        for spec, last in sound.returns:
            if first.ndim >= len(last) and first.shape[first.ndim - len(last) :] == last:
                names = ["_"] * (first.ndim - len(last)) + list(own_names(spec)[len(own_names(spec)) - len(last) :])
                own = replace(spec, axes=" ".join(names)) if isinstance(spec, Geometric) else spec
                expected = transformed(first, own, sound.motion)
                gaps.append(gap(expected, second) if expected.shape == second.shape else 1.0)
        if gaps:
            return min(gaps)
        return 0.0 if identical(first, second, _SAME) else None


def last_axes(spec: Spec, shape: torch.Size) -> torch.Size:
    """The lengths of an output's axes from the first on which the group acts, or of its last axis of features."""
    names = own_names(spec)
    acted_on = [
        dim
        for dim, name in enumerate(names)
        if isinstance(spec, Vectors | Points | Image) and name in (XYZ, *spec.own_axes)
    ]
    return shape[min(acted_on, default=len(names) - (names[-1:] == ("_",))) :]


def _change_of_norm(first: Tensor, second: Tensor, scale: Tensor) -> float:
    """Entries that have stayed the same are left out, so that they do not hide a change in the others."""
    differs = (first - second).abs() > _NOTHING * first.abs()
    size = scale.flatten()[differs.flatten()].norm().maximum(first[differs].norm()).maximum(second[differs].norm())
    return float((first[differs].norm() - second[differs].norm()).abs() / size) if size else 0.0
