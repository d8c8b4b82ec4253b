"""The module that a repair with a group returns: a user's model, averaged over poses."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from permlab._core import PermlabError, plural
from permlab.auditing.runtime.scale import size_of
from permlab.auditing.runtime.subject import AuditedSubject, NotRun
from permlab.auditing.wrapper import OverOrders
from permlab.calling import Example, Examples, Geometric, Irreps, Points, Spec, Subject, Vectors, spread_of, written
from permlab.calling.actions import parsed_irreps
from permlab.calling.declarations import XYZ, own_names
from permlab.calling.outputs import label
from permlab.pooling.structured import Term, structured_mean
from permlab.symmetry import Group, Motion
from permlab.symmetry.frames import principal_frames

MAX_SAMPLES = 10_000
_FAR, _UNCHANGED = 4, 1e-12
"""A cloud is put this many times its spread beside a row of zeros, which may change no output by the second share."""
_HIGHEST_DEGREE_ON_A_LINE = 3
"""A mean over the quarter turns about a line equals that over all turns about it, for tensors up to this degree."""


class OverMotions(OverOrders):
    """The mean of a model over poses of each example. Outputs that turn are turned back first.

    It shares the model's weights, takes the model's own arguments, and gives back the model's types.

    Args:
        subject: The model, with the group and with the declarations of its inputs and outputs.
        method: `"frames"` for the poses that the principal axes give, or `"average"` for the elements of the group.
        samples: For `"average"`, the number of random elements to use in place of all. They are drawn once.
    """

    def __init__(self, subject: AuditedSubject, method: str, samples: int | None, seed: int) -> None:
        super().__init__(subject, False, "all", None, seed)
        assert self.structure.group is not None
        self.group: Group = self.structure.group
        self.samples, self.motions = samples, None
        self.blanks |= _ignored_zeros(subject)
        if method == "average":
            self.motions = self.group.random(samples, seed=seed, shift=0) if samples else self.group.elements()

    @property
    def note(self) -> str:
        """What is averaged, and whether that is exact."""
        if self.motions is None:
            return "It is a mean over the frames of each example's principal axes, which is exact."
        if not self.samples:
            return f"It is a mean over all {len(self.motions)} elements of {self.group}, which is exact."
        drawn = f"It is a mean over {plural(self.samples, 'random element')} of {self.group}"
        return f"{drawn}, so it is not exactly invariant. Four times as many would halve the typical error."

    def _mean(self, subject: Subject) -> Any:
        return structured_mean(subject, self._calls(subject), self.options["vote"])

    def _calls(self, subject: Subject) -> Iterator[list[Term]]:
        """The first pose of every example shares a call, then the second, and so on."""
        examples = tuple(each.trimmed() for each in subject.given) if self.blanks else subject.given
        together = subject.structure.can_join(examples) and not subject.structure.schema.shares_geometry
        for poses in zip_longest(*self._poses(examples)):
            terms = [pose for pose in poses if pose is not None]
            yield from [terms] if together else ([term] for term in terms)

    def _poses(self, examples: Examples) -> list[list[Term]]:
        """For each example, its poses and their weights."""
        if (motions := self.motions) is not None:
            starts = (each.moved(_centring(each, self.group)) if self.group.translations else each for each in examples)
            return [[(start.moved(motion), 1 / len(motions)) for motion in motions] for start in starts]
        points, vectors = zip(*(_anchors(example, self.group) for example in examples), strict=True)
        real = pad_sequence([torch.ones(len(cloud), dtype=torch.bool) for cloud in points], True)
        frames = principal_frames(pad_sequence([*points], True), real, self.group, pad_sequence([*vectors], True))
        for row in frames.collinear.nonzero()[:, 0].tolist():
            self._require_no_turn_about_the_line(examples[row])
        poses: list[list[Term]] = [[] for _ in examples]
        for row, motion, weight in zip(frames.rows.tolist(), frames.motions, frames.weights, strict=True):
            poses[row].append((examples[row].moved(motion), weight))
        return poses

    def _require_no_turn_about_the_line(self, example: Example) -> None:
        """The frames leave that turn open. This is harmless, unless some tensor could tell it."""
        specs = (field.spec for field in example.schema.fields.values())
        inputs = [spec for spec in specs if _degree(spec) and not _holds_arrows(spec)]
        outputs = [spec for spec in self.specs.values() if _degree(spec) > _HIGHEST_DEGREE_ON_A_LINE]
        if telling := inputs + outputs:
            raise PermlabError(
                f"example {example.name} has no points and vectors, or they lie on one line, so nothing fixes the pose "
                f'of {written(telling[0])}; average over random rotations, with method="average" and samples=100'
            )


def _ignored_zeros(subject: AuditedSubject) -> dict[str, dict[str, float]]:
    """The axes without padding along which the model ignores a row of zeros, so that a later batch may be padded.

    The cloud is tried around that row and on each side of it, since a maximum also ignores some rows.
    """
    structure, example = subject.outputs.structure, subject.outputs.structure.examples[0].trimmed()
    assert structure.group is not None
    schema, blanks = structure.schema, {}
    if structure.group.finite or structure.packed or not structure.batched:
        return {}
    unit = torch.eye(structure.group.dimension, dtype=torch.float64)
    shifts = spread_of((example,)) * torch.cat([unit[:1] / 10, _FAR * unit, -_FAR * unit])
    centring = _centring(example, structure.group)
    placed = [example.moved(shift @ centring).placed() for shift in Motion.translation(shifts)]
    for name, axis in schema.axes.items():
        if axis.resizable and not (axis.padded or axis.of_edges) and (keys := schema.features(name)):
            with suppress(NotRun):
                if all(_ignores_zeros(subject, each, name) for each in placed):
                    blanks[name] = dict.fromkeys(keys, 0.0)
    return blanks


def _ignores_zeros(subject: AuditedSubject, example: Example, axis: str) -> bool:
    padded = example.extended(axis, torch.tensor([0]), real=False)
    for key in example.schema.features(axis):
        padded = padded.with_rows(key, axis, padded.rows(key, axis).index_fill(0, torch.tensor(example.width(axis)), 0))
    # The sums include any output for the new row, which a repair would not average.
    sums = [
        {label(path): leaf.detach().abs().sum().view(1) for path, leaf in subject.leaves((each,)).items()}
        for each in (example, padded)
    ]
    return max(size_of(*sums), size_of(*(subject.run((each,))[each.name] for each in (example, padded)))) < _UNCHANGED


def _degree(spec: Spec | None) -> int:
    """0 for scalars, 1 for vectors, 2 for a stress, and so on."""
    if isinstance(spec, Irreps):
        return parsed_irreps(spec.irreps).lmax
    return own_names(spec).count(XYZ) if isinstance(spec, Geometric) else 0


def _holds_arrows(spec: Spec) -> bool:
    return isinstance(spec, Points | Vectors) and _degree(spec) == 1


def _centring(example: Example, group: Group) -> Motion:
    points = _anchors(example, group)[0]
    return Motion.translation(-points.sum(0) / max(1, len(points)))


def _anchors(example: Example, group: Group) -> tuple[Tensor, Tensor]:
    """An example's first tensor of points, and all its other points and vectors, each as `(count, d)` in float64.

    Only the first chooses the frames, unless it lies on a line. The others may be labels, such as the true forces.
    """
    specs = {key: field.spec for key, field in example.schema.fields.items() if _holds_arrows(field.spec)}
    rows = {key: example.coordinates(key)[:, : group.dimension].double() for key in specs}
    clouds = [key for key, spec in specs.items() if isinstance(spec, Points) and len(rows[key])]
    nothing = torch.zeros(0, group.dimension, dtype=torch.float64)
    points = rows.pop("pos" if "pos" in clouds else clouds[0]) if clouds else nothing
    others = (each - points.mean(0) if group.translations and key in clouds else each for key, each in rows.items())
    return points, torch.cat([nothing, *others])
