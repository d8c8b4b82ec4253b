"""Other padding along one axis."""

from dataclasses import dataclass
from functools import partial

from permlab.auditing.probes import ties
from permlab.auditing.probes.context import WORK_OF_A_PROBE, Change, Context, in_turns
from permlab.auditing.probes.padding import padded
from permlab.auditing.probes.trials import Trial, Trials
from permlab.auditing.probes.variants import for_each
from permlab.calling import Axis, Example, Examples

_GAINS = (1, 2, -2, 0)
"""The padding holds values like the data's, times each of these."""
_LONG_PADDING = 131
"""One trial pads to at least this width, since some faults appear only with much padding."""
_LARGEST_GRAPH, _LARGEST_SET, _ROWS_ADDED_TO_THEM = 39, 299, 7
"""One trial adds a few rows of padding to the largest new example that is within these sizes."""
_EXAMPLES_WITHOUT_PADDING = 8


@dataclass(frozen=True)
class Pad:
    """The trials that change the padding along one axis."""

    axis: Axis

    def trials(self, context: Context, examples: Examples) -> Trials:
        """No padding, other values in it, more of it, and then padding beside other examples than the given ones."""
        yield from self.of_examples(context, examples)
        yield from self._of_the_smallest(context, examples)
        yield from self._of_equal_rows(context, examples)
        axis = self.axis.name
        for example in context.larger.get(axis, ())[::-1]:
            if example.size(axis) <= (_LARGEST_GRAPH if example.schema.connections(axis) else _LARGEST_SET):
                yield from self._changed(context, (example,), [(example.size(axis) + _ROWS_ADDED_TO_THEM, 1)])
                break
        width = examples[0].width(axis)
        if width > 1 and all(example.size(axis) == width for example in examples):
            # No example has padding, and the model may accept no other width. So the last quarter becomes padding.
            shorter = for_each(examples, lambda each: each.first(axis, width - max(1, width // 4)))
            shorter = for_each(shorter, self._change(context, width, 0))
            yield from self._changed(context, shorter, [(width, gain) for gain in _GAINS[:3]])

    def of_examples(self, context: Context, examples: Examples) -> Trials:
        """The trials that leave the real elements as they are."""
        axis = self.axis.name
        width = max(example.width(axis) for example in examples)
        short = [example for example in examples if 0 < example.size(axis) < example.width(axis)]
        # Each pair is a new width and a gain. The exact numbers do not matter, as long as they vary.
        more: list[tuple[int, float | None]] = [(width + 1, None), (width + 4, 1), (2 * width + 3, 2)]
        more += [(width + 5, -2), (width + 2, 0)]
        long = max(_LONG_PADDING, 4 * width + 3)
        if context.subject.given_cost.work * (long / width) ** 2 < WORK_OF_A_PROBE:
            more.append((long, 1))
        yield from in_turns(
            [
                (
                    self._against_none(context, example)
                    for example in short[: context.affordable(_EXAMPLES_WITHOUT_PADDING)]
                ),
                self._changed(context, examples, [(width, gain) for gain in _GAINS if short]),
                self._changed(context, examples, more),
            ]
        )

    def _of_the_smallest(self, context: Context, examples: Examples) -> Trials:
        """One or two real elements, where formulas such as `position / (n - 1)` break."""
        axis = self.axis.name
        largest = max(examples, key=lambda example: example.size(axis))
        for size in (size for size in (1, 2) if size < largest.size(axis)):
            few = self._change(context, largest.width(axis), 1)(largest.first(axis, size))
            yield self._against_none(context, few)

    def _of_equal_rows(self, context: Context, examples: Examples) -> Trials:
        """Trials in which all real elements are equal. The padding is then likely to hold the largest value."""
        axis = self.axis.name
        equal = for_each(examples, lambda example: ties.constant(example, axis))
        width = max(example.width(axis) for example in examples)
        yield from self._changed(context, equal, [(width, 1), (width, 2), (width + 4, 1), (width + 5, -2)])
        for example in equal[:2]:
            if example.size(axis):
                yield self._against_none(context, self._change(context, width + 3, 0)(example))

    def _against_none(self, context: Context, example: Example) -> Trial:
        return Trial("padding", self.axis.name, context.alone(example.trimmed(self.axis.name)), context.alone(example))

    def _change(self, context: Context, width: int, gain: float | None) -> Change:
        return partial(padded, context.variants, self.axis.name, width, gain)

    def _changed(self, context: Context, examples: Examples, paddings: list[tuple[int, float | None]]) -> Trials:
        changes = [self._change(context, width, gain) for width, gain in paddings]
        return context.changed("padding", self.axis.name, examples, changes)
