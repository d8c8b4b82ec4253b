"""Trials that run an example alone, with other examples, and at another index of its batch."""

from dataclasses import replace

from permlab.auditing.probes.context import WORK_OF_A_PROBE, Context
from permlab.auditing.probes.padding import padded
from permlab.auditing.probes.trials import Trial, Trials
from permlab.calling import Example, Examples

_LARGE_BATCH, _DISTINCT_EXAMPLES = 70, 4
"""One trial puts this many examples in front of the given ones. They are copies of a few distinct examples."""
_EXAMPLES_RUN_ALONE = 8


class Rebatch:
    def trials(self, context: Context, examples: Examples) -> Trials:
        first, count, axis = examples[0], len(examples), examples[0].schema.main
        for index in range(min(count, context.affordable(_EXAMPLES_RUN_ALONE, least=2)) if count > 1 else 0):
            yield self._alone_and_in_front(examples, index)
        yield from self._with_new_examples(context, examples)
        if count > 1:
            yield Trial("batch", axis, examples, examples[::-1])
            yield Trial("batch", axis, examples, (*examples[1:], first))
            yield Trial("batch", axis, examples, (_another(context, first, first.size(axis)), *examples[1:]))
        if not context.fixed_batch:
            affordable = context.subject.given_cost.work * _LARGE_BATCH / count < WORK_OF_A_PROBE
            added = _LARGE_BATCH if affordable and context.subject.budget.max_size is None else 1
            others = [_another(context, first, first.size(axis)) for _ in range(min(added, _DISTINCT_EXAMPLES))]
            copies = (replace(others[index % len(others)], name=-1 - index) for index in range(added))
            yield Trial("batch", axis, examples, (*copies, *examples))

    def with_the_first_in_front(self, context: Context, examples: Examples) -> Trials:
        """The trials in which the first example keeps its place, and so its elements keep theirs."""
        if len(examples) > 1:
            yield self._alone_and_in_front(examples, 0)
        yield from self._with_new_examples(context, examples)

    def _alone_and_in_front(self, examples: Examples, index: int) -> Trial:
        others = (*examples[:index], *examples[index + 1 :])
        return Trial("batch", examples[0].schema.main, (examples[index],), (examples[index], *others))

    def _with_new_examples(self, context: Context, examples: Examples) -> Trials:
        first, axis = examples[0], examples[0].schema.main
        sizes = [first.width(axis)]
        if context.subject.structure.packed:
            sizes.append(2 * max(example.size(axis) for example in context.given) + 1)
        for size in dict.fromkeys(sizes):
            others = (_another(context, first, size) for _ in range(len(examples) - 1 if context.fixed_batch else 2))
            yield Trial("batch", axis, examples if context.fixed_batch else (first,), (first, *others))


def _another(context: Context, like: Example, size: int) -> Example:
    """A new example that can share a batch with `like`. Where that is possible, it has `size` elements."""
    variants, schema, packed = context.variants, like.schema, context.subject.structure.packed
    axis, has_edge_lists = schema.axes[schema.main], any(axis.of_edges for axis in schema.axes.values())
    if axis.shared or not like.size(axis.name) or not variants.can_resize(axis.name) or (has_edge_lists and not packed):
        return variants.redrawn(like)
    example = variants.fresh(axis.name, size, like)
    if packed:
        return example.limited(context.subject.budget.max_size)
    return padded(variants, axis.name, like.width(axis.name), None, example)
