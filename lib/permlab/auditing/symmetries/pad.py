"""Other padding: none, more of it, and other values in it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from permlab._core import plural
from permlab.auditing.explain.advice import INDEXING, RECURRENCE, Evidence, Remedy
from permlab.auditing.explain.agreement import Agreement, Extended, Stretch
from permlab.auditing.explain.shrinking import Shrinker
from permlab.auditing.explain.witness import Witness
from permlab.auditing.probes import tying
from permlab.auditing.probes.context import WORK_OF_A_PROBE, Context, in_turns
from permlab.auditing.probes.padding import fillable, padded, side_of
from permlab.auditing.probes.trials import Effect, Plan, Trial, Trials
from permlab.auditing.probes.variants import for_each
from permlab.auditing.runtime.gradients import GRADIENTS
from permlab.auditing.symmetries.ties import passes_without_order
from permlab.auditing.symmetry import Symmetry
from permlab.calling import Example, Examples

_GAINS = (1, 2, -2, 0)
"""The padding holds values like the data's, times each of these."""
_LONG_PADDING = 131
"""One trial pads to at least this width, since some faults appear only with much padding."""
_LARGEST_GRAPH, _LARGEST_SET, _ROWS_ADDED_TO_THEM = 39, 299, 7
"""One trial adds a few rows of padding to the largest new example that is within these sizes."""
_EXAMPLES_WITHOUT_PADDING = 8
_SIDES = {"right": "after", "left": "before", "both ends": "around", "holes": "within"}


class Pad(Symmetry):
    kind = "padding"
    title = "Padding reaches the output"
    by_default, turn, rank, share = True, 6, 5, 0.3
    resizes = True
    advice_by_operation = (
        ("softmax|logsumexp", "this softmax includes the padding. Fill the padded scores with -inf before it."),
        ("attention", "this attention reads the padding. Pass it a mask, and check its polarity and its type."),
        ("_norm|^(var|std)", "these statistics include the padding. Compute them over the real elements only."),
        (
            "^mean|avg_pool|_loss|cross_entropy",
            "this mean counts the padding. Sum the real elements, and divide by their number.",
        ),
        ("^conv|max_pool|unfold", "this window reaches into the padding. Set that to zero before each such layer."),
        (RECURRENCE, "this recurrence runs over the padding. Give it the lengths, with pack_padded_sequence."),
        ("^a?(max|min)|topk|sort", "the padding can win here. Fill it with -inf for a maximum, and inf for a minimum."),
        (INDEXING, "this position can be padding. Take it from the mask or the lengths."),
        ("^sum", "this sum includes the padding. Set the padding to zero just before it."),
    )
    general_advice = "apply the mask here, before anything combines the elements. Count the elements with the mask."

    def why_not(self, context: Context) -> str:
        return "" if _padded_axes(context) else "the inputs have no mask"

    def changes(self, context: Context) -> Iterator[Plan]:
        axes, variants = _padded_axes(context), context.variants
        detail = "more padding, and none"
        if any(fillable(variants, axis) for axis in axes):
            detail = "other values in the padding, more of it, and none"
        yield (plan := Plan(in_turns(_trials(context, axis) for axis in axes), detail))
        axes = [axis for axis in axes if fillable(variants, axis) != fillable(variants, axis, tokens=True)]
        if axes and not plan.effect:
            yield (unusual := Plan(in_turns(self._other_tokens(context, axis) for axis in axes), is_finding=False))
            if effect := unusual.effect:
                context.warnings.append(
                    f"Other tokens than the padding token, under the mask, move the output by {effect.size:.2g} of its "
                    "scale. So the model relies on that token, and not only on the mask. Always pad with it."
                )

    def _other_tokens(self, context: Context, axis: str) -> Trials:
        width = max(example.width(axis) for example in context.given)
        return context.changed(
            self, axis, context.given, [partial(padded, context.variants, axis, width, 1, tokens=True)]
        )

    def few_changes(self, context: Context, count: int) -> list[Iterable[Trial]]:
        return [_repadded(context, axis, context.given) for axis in _padded_axes(context)]

    def simpler(self, shrinker: Shrinker) -> None:
        """Compare with no padding at all."""
        trial = shrinker.effect.trial
        bare = tuple(example.trimmed(trial.axis) for example in trial.before)
        if len(bare) == 1 and bare[0] is not trial.before[0] and not shrinker.accept(replace(trial, before=bare)):
            shrinker.accept(replace(trial, before=bare, after=trial.before))

    def agreement(self, effect: Effect) -> Agreement:
        trial = effect.trial
        return Extended(_real(trial.before, trial.axis), _real(trial.after, trial.axis), by_padding=True)

    def follows_from_another(self, context: Context) -> bool:
        return bool(context.findings.keys() & {"order", "ties"}) and passes_without_order(
            context, lambda examples: in_turns(_repadded(context, axis, examples) for axis in _padded_axes(context))
        )

    def harmless(self, context: Context, examples: Examples) -> Examples:
        """The examples, cut to the size of the smallest."""
        for axis in _padded_axes(context):
            size = max(1, min(example.size(axis) for example in examples))
            examples = tuple(example.narrowed(axis, size) for example in examples)
        return examples

    def describe(self, witness: Witness) -> str:
        old, new = (example.width(witness.axis) - example.size(witness.axis) for example in witness.examples)
        rows = f"{plural(new, 'row')} of padding {_SIDES[side_of(witness.examples, witness.axis)]} {witness.case}"
        return f"change the values in {rows}" if old == new else f"go from {old} to {rows}"

    def remedies(self, context: Context, evidence: Evidence) -> Iterator[Remedy]:
        axis, trials = evidence.traced.trial.axis, (evidence.traced.trial, evidence.first.trial)
        if side_of(trials[0].after, axis) == "right":
            return
        if evidence.vanishes_with("position_ids", lambda given: _counted(given["attention_mask"])):
            yield Remedy(
                "pass position_ids",
                "the padding shifts the positions of the real elements. Count the positions from the mask, and pass "
                "position_ids = (mask.cumsum(-1) - 1).clamp(min=0).",
            )

        def on_the_right(example: Example) -> Example:
            return example.take(axis, (~example.real[axis]).argsort(stable=True))

        if evidence.vanishes([trial.map(on_the_right) for trial in trials]):
            yield Remedy("pad on the right", "padding after the real elements does not reach the output. Pad there.")

    def advice(self, evidence: Evidence) -> str:
        if not evidence.in_gradients:
            return super().advice(evidence)
        if all(output[GRADIENTS].isfinite().all() for output in evidence.traced.outputs):
            return "the mask acts on the values but not on their gradients. Look for a detach."
        return (
            "the padding makes a gradient NaN or infinite, and a mask applied later does not remove that. Give the "
            "padding safe values before a root, a logarithm or a division, and leave no softmax with only -inf."
        )


def _counted(mask: Tensor) -> Tensor:
    return (mask.long().cumsum(-1) - 1).clamp(min=0)


def _real(examples: Examples, axis: str) -> list[Stretch]:
    """The positions that are real in every example: as they stand, and after a class token."""
    width = examples[0].width(axis)
    places = torch.stack([each.real[axis] for each in examples if each.width(axis) == width]).all(0).nonzero()[:, 0]
    return [(width, places), (width + 1, torch.cat([places.new_zeros(1), places + 1]))]


def _padded_axes(context: Context) -> list[str]:
    return [axis.name for axis in context.axes.values() if axis.padded and axis.resizable]


def _trials(context: Context, axis: str) -> Trials:
    """No padding, other values in it, more of it, and then padding beside other examples than the given ones."""
    variants, given = context.variants, context.given
    yield from _repadded(context, axis, given)

    # One or two real elements, where formulas such as `position / (n - 1)` break.
    largest = max(given, key=lambda example: example.size(axis))
    for size in (size for size in (1, 2) if size < largest.size(axis)):
        yield _against_none(context, axis, padded(variants, axis, largest.width(axis), 1, largest.first(axis, size)))

    # Where all real elements are equal, the padding is likely to hold the largest value.
    equal = for_each(given, lambda example: tying.constant(example, axis))
    width = max(example.width(axis) for example in given)
    yield from _changed(context, axis, equal, [(width, 1), (width, 2), (width + 4, 1), (width + 5, -2)])
    for example in equal[:2]:
        if example.size(axis):
            yield _against_none(context, axis, padded(variants, axis, width + 3, 0, example))

    for example in context.larger.get(axis, ())[::-1]:
        if example.size(axis) <= (_LARGEST_GRAPH if example.schema.connections(axis) else _LARGEST_SET):
            yield from _changed(context, axis, (example,), [(example.size(axis) + _ROWS_ADDED_TO_THEM, 1)])
            break

    width = given[0].width(axis)
    if width > 1 and all(example.size(axis) == width for example in given):
        # No example has padding, and the model may accept no other width. So the last quarter becomes padding.
        shorter = for_each(given, lambda each: each.first(axis, width - max(1, width // 4)))
        shorter = for_each(shorter, partial(padded, variants, axis, width, 0))
        yield from _changed(context, axis, shorter, [(width, gain) for gain in _GAINS[:3]])


def _repadded(context: Context, axis: str, examples: Examples) -> Trials:
    """The trials that leave the real elements as they are."""
    width = max(example.width(axis) for example in examples)
    short = [example for example in examples if 0 < example.size(axis) < example.width(axis)]
    # Each pair is a new width and a gain. The exact numbers do not matter, as long as they vary.
    more = [(width + 1, None), (width + 4, 1), (2 * width + 3, 2), (width + 5, -2), (width + 2, 0)]
    long = max(_LONG_PADDING, 4 * width + 3)
    if context.subject.given_cost.work * (long / width) ** 2 < WORK_OF_A_PROBE:
        more.append((long, 1))
    unpadded = (_against_none(context, axis, each) for each in short[: context.affordable(_EXAMPLES_WITHOUT_PADDING)])
    refilled = _changed(context, axis, examples, [(width, gain) for gain in _GAINS if short])
    yield from in_turns([unpadded, refilled, _changed(context, axis, examples, more)])


def _against_none(context: Context, axis: str, example: Example) -> Trial:
    return Trial(Pad(), axis, context.alone(example.trimmed(axis)), context.alone(example))


def _changed(context: Context, axis: str, examples: Examples, paddings: list[tuple[int, int | None]]) -> Trials:
    if not fillable(context.variants, axis):  # Only another width then makes another input.
        paddings = [(width, gain) for width, gain in paddings if width != examples[0].width(axis)]
    changes = [partial(padded, context.variants, axis, width, gain) for width, gain in paddings]
    return context.changed(Pad(), axis, examples, changes)
