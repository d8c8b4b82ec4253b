"""The smallest case found of a fault, in the form that the model reads."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from permlab._core import PermlabError, plural
from permlab.auditing.explain.listing import listing
from permlab.auditing.probes.trials import Effect, Judge
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.runtime.scale import relative_change, size_of
from permlab.auditing.runtime.subject import NotRun, examined
from permlab.calling import Declared, Example, Examples, Structure, Subject, as_real
from permlab.calling.arrays import Conversion
from permlab.symmetry import Motion

_RANDOM_CALLS = 20
_FLOAT64_DIGITS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Witness:
    """Two inputs that should give one example the same output, and do not."""

    effect: Effect
    """The two inputs in the audit's internal form, with their outputs."""
    structure: Structure
    """How the audit's inputs are split into examples, and joined again."""
    declared: Declared
    """How the inputs and the outputs are read."""
    conversions: list[Conversion]
    """The array types in which the model may take its inputs."""
    random: bool
    """Whether randomness is intended."""
    describe: Callable[["Witness"], str]
    """The symmetry's words for its change."""
    native: bool = False
    """Whether it was measured in the model's own precision, because float64 gives another answer."""
    training: bool = False
    """Whether the fault appears in training mode."""
    counted_from: int = 0
    """The number of the first position in its texts and pictures: 0 as in Python, or 1 as on the dashboard."""

    @cached_property
    def before(self) -> Any:
        """The first input, in the form of the audit's inputs."""
        return self.structure.in_own_types(self.effect.trial.before, self.conversions[0])

    @cached_property
    def after(self) -> Any:
        """The second input, in the same form."""
        return self.structure.in_own_types(self.effect.trial.after, self.conversions[0])

    @property
    def rows(self) -> tuple[int, int]:
        """The index of the affected example in the batch `before`, and in the batch `after`."""
        return self.effect.rows

    @property
    def examples(self) -> tuple[Example, Example]:
        """The affected example, before and after."""
        return self.effect.examples

    @property
    def axis(self) -> str:
        """The axis that was reordered or padded."""
        return self.effect.trial.axis

    @property
    def element_axis(self) -> str:
        """The axis of the elements. It is `axis`, unless that is an axis of edges or of types."""
        schema = self.examples[0].schema
        return self.axis if schema.axes[self.axis].resizable and not schema.axes[self.axis].of_edges else schema.main

    @property
    def equivariant(self) -> bool:
        """Whether an output has a row for each element."""
        return self.declared.output == "equivariant"

    @property
    def n(self) -> int:
        """The example's number of real elements."""
        return self.examples[0].size(self.element_axis)

    @property
    def order(self) -> Tensor | None:
        """The `(n,)` order for which `after` is `before[order]`, or None if nothing was reordered."""
        return self.effect.order if self.effect.trial.symmetry.reorders else None

    @property
    def swap(self) -> tuple[int, int] | None:
        """The two positions that trade places, if that is all that `order` does."""
        order = self.order
        moved = [] if order is None else (order != torch.arange(len(order))).nonzero()[:, 0].tolist()
        return (moved[0], moved[1]) if len(moved) == 2 else None

    @property
    def motion(self) -> Motion | None:
        """The rotation, reflection or shift that makes `after` from `before`, or None if nothing was moved."""
        return self.examples[1].motion

    @property
    def outputs(self) -> tuple[Tensor, Tensor]:
        """The example's two outputs, flattened. Rows are lined up by element, and a `motion` is undone."""
        first, second = self.effect.outputs
        return torch.cat(list(first.values())), torch.cat(list(second.values()))

    @property
    def size(self) -> float:
        """The largest change in the output, relative to the output's largest entry."""
        return self.effect.size

    def replay(self, model: Callable[..., object], *, seed: int = 0) -> float:
        """Run both inputs through a model as the audit does, for example to check a fix.

        Args:
            model: A model that takes the same arguments as the audited one.
            seed: The seed for any random numbers that the model draws.

        Returns:
            The new `size`: the largest change in the output, relative to its largest entry.
        """
        trial, name = self.effect.trial, self.effect.name
        given = Subject(model, self.before, self.declared)
        given.structure = self.structure.with_examples(trial.before)
        given.conversions = list(dict.fromkeys([*self.conversions, *given.conversions]))
        with examined(given, seed, random=self.random) as subject, ExitStack() as modes:
            try:
                if self.training:
                    modes.enter_context(subject.in_training())
                if self.native:
                    modes.enter_context(subject.natively())
                calls = range(_RANDOM_CALLS if trial.symmetry.by_chance else 1)
                pairs = [Judge(subject, 0).outputs(trial) for _ in calls]
            except NotRun as problem:
                raise PermlabError(f"on the witness, {problem}") from problem
        compared = self.effect.outputs[0]
        return max(
            size_of(*({key: side[name][key] for key in compared if key in side[name]} for side in pair))
            for pair in pairs
        )

    @property
    def description(self) -> str:
        """How the second input is made from the first, in words."""
        return f"in training mode, {self.describe(self)}" if self.training else self.describe(self)

    @property
    def case(self) -> str:
        """The affected example in words, such as `a set of 2 elements`."""
        axes, whole = self.examples[0].schema.axes, self.structure.noun
        case = f"{'an' if whole == 'example' else 'a'} {whole}"
        if axes[self.element_axis].resizable:
            case += f" of {plural(self.n, axes[self.element_axis].noun)}"
        if sum(each.resizable and not each.of_edges for each in axes.values()) > 1:
            case += f" along {self.element_axis}"
        return case

    @property
    def change(self) -> str:
        """The entry of the output that changes most, as text with enough digits to show the change."""
        if len(self.outputs[0]) != len(self.outputs[1]):
            return f"the output goes from {len(self.outputs[0])} to {len(self.outputs[1])} numbers"
        first, second = self.effect.outputs
        changes = {key: relative_change({key: first[key]}, {key: second[key]}).abs() for key in first}
        key = max((key for key in first if len(first[key])), key=lambda key: float(changes[key].max()))
        index = int(changes[key].argmax())
        old, new = float(first[key][index]), float(second[key][index])
        enough = (count for count in range(3, _FLOAT64_DIGITS) if f"{old:.{count}g}" != f"{new:.{count}g}")
        digits = next(enough, _FLOAT64_DIGITS) + 1
        entry = f"entry {index + self.counted_from} of {key}" if len(first[key]) > 1 else key
        if key == GRADIENTS:
            if not (math.isfinite(old) and math.isfinite(new)):
                return "a gradient becomes NaN or infinite"
            entry = "a sum of gradients"
        return f"{entry} goes from {old:.{digits}g} to {new:.{digits}g}"

    def listing(self) -> list[tuple[str, str]]:
        """Write a few elements of each input as text, around the first place where the two differ.

        Returns:
            A label and a line of text for each input.
        """
        before, after = listing(self.effect.trial.map(Example.placed), self.element_axis, self.counted_from)
        return [("input", before)] if self.effect.trial.symmetry.by_chance else [("before", before), ("after", after)]

    def to_dict(self) -> dict[str, Any]:
        """Convert the witness to plain data.

        Returns:
            A dictionary that `json.dumps` can write, with both inputs and both outputs as lists.
        """

        def tensors(examples: Examples) -> dict[str, Any]:
            return {name: _plain(value) for name, value in self.structure.named_tensors(examples).items()}

        return {
            "description": self.description,
            "n": self.n,
            "axis": self.axis,
            "training": self.training,
            "before": tensors(self.effect.trial.before),
            "after": tensors(self.effect.trial.after),
            "rows": list(self.rows),
            "order": None if self.order is None else self.order.tolist(),
            "swap": self.swap and list(self.swap),
            "motion": self.motion and {"matrix": _plain(self.motion.matrix), "shift": _plain(self.motion.shift)},
            "outputs": [_plain(output) for output in self.outputs],
        }

    def __repr__(self) -> str:
        return f"Witness({self.description}: {self.change})"


def _plain(values: Tensor) -> Any:
    """JSON has no infinity, so the largest finite number stands for it."""
    values = as_real(values)
    return (values.double().nan_to_num() if values.is_floating_point() else values).tolist()
