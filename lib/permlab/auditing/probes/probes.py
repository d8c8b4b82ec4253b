"""The trials of each probe. Every probe changes one thing that the answer should not depend on."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch

from permlab.auditing.inputs.examples import Example, Examples
from permlab.auditing.probes.trials import Trial
from permlab.auditing.probes.variants import Variants
from permlab.auditing.runtime.subject import Cost, NotRun, Subject
from permlab.symmetry import all_orders

MAX_EXHAUSTIVE, MAX_SAMPLED, LARGEST = 6, 40, 1100
_PROBE_WORK, _RUN_WORK, _RUN_SECONDS = 150_000_000, 40_000_000, 5.0
_COPIES, _PATH = 10**6, 16

Change = Callable[[Example], Example]
Trials = Iterator[Trial]


class Probes:
    def __init__(self, subject: Subject, variants: Variants) -> None:
        self.subject, self.variants, self.given = subject, variants, subject.given
        self.cost = subject.given_cost
        self.largest = max(example.size for example in self.given)
        self.coupled = False
        """Whether the examples of a batch affect each other, so that other probes must take them one at a time."""
        self.grown: list[Example] = []
        """The larger examples on which the model has run."""
        self._fixed_batch = len(self.given) > 1 and not self._runs(self.given[:1])

    def affordable(self, most: int, least: int = 4) -> int:
        """How many runs of the given batch a probe may take."""
        return max(least, min(most, _PROBE_WORK // self.cost.work))

    def _runs(self, examples: Examples) -> bool:
        try:
            return bool(self.subject.run(examples))
        except NotRun:
            return False

    def alone(self, example: Example) -> Examples:
        """A batch of one or, for a model that insists on its batch size, a batch of copies."""
        copies = range(1, len(self.given) if self._fixed_batch else 1)
        return example, *(replace(example, name=example.name + _COPIES * copy) for copy in copies)

    def changed(self, kind: str, examples: Examples, changes: Iterable[Change]) -> Trials:
        """One trial for each change, made to all examples at once where they do not affect each other."""
        if not self.coupled and len(examples) > 1 and (not self._fixed_batch or len(examples) == len(self.given)):
            return (Trial(kind, examples, tuple(map(change, examples))) for change in changes)
        staged, changes = [self.alone(example) for example in examples[:4]], list(changes)
        return (Trial(kind, each, self.alone(change(each[0]))) for each in staged for change in changes)

    def repeats(self) -> Trials:
        return (Trial("random", self.given, self.given) for _ in range(self.affordable(12, 3)))

    @property
    def exhaustive(self) -> bool:
        return self.largest <= MAX_EXHAUSTIVE and math.factorial(self.largest) <= self.affordable(720, 24)

    def orders(self, examples: Examples) -> Trials:
        if not self.exhaustive:
            return self.sampled_orders(examples, self.affordable(MAX_SAMPLED, 10))
        listed = {example.size: all_orders(example.size) for example in examples}

        def nth(index: int, example: Example) -> Example:
            return example.reordered(listed[example.size][index % len(listed[example.size])])

        indices = self.variants.order(math.factorial(self.largest)).tolist()
        return self.changed("order", examples, (partial(nth, index) for index in indices if index))

    def sampled_orders(self, examples: Examples, count: int) -> Trials:
        return self.changed("order", examples, (partial(self._reordered, index) for index in range(count)))

    def _reordered(self, index: int, example: Example) -> Example:
        """The reversal, then random orders, between which the extreme elements and then all others take each end."""
        n = example.size
        if index % 2:
            return example.reordered(self.variants.order(n))
        if index in (4, 6, 8, 10) and example.nodes:
            rows = next(iter(example.nodes.values()))[:n].reshape(n, -1).double()
            return example.reordered((rows.norm(dim=1) if index < 8 else rows[:, 0]).argsort(descending=index % 4 == 0))
        return example.reordered(torch.arange(n).roll(max(1, index // 2 - 4)) if index else torch.arange(n).flip(0))

    def edge_orders(self, examples: Examples, count: int) -> Trials:
        """An edge list that came sorted by target is shuffled within each target, and then as a whole."""

        def shuffled(index: int, example: Example) -> Example:
            edges = len(example.edge_names)
            order = self.variants.order(edges) if index else torch.arange(edges).flip(0)
            return replace(example, by_target=example.by_target and index < count - 1).take_edges(order)

        return self.changed("edge-order", examples, (partial(shuffled, index) for index in range(count)))

    def larger(self, edges: bool) -> Trials:
        """Sizes that about double, for as long as the cost of the next, judged from the last two, stays small."""
        n, failures = self.largest, 0
        smaller = self.alone(max(self.given, key=lambda example: example.size).trimmed())
        known = (n, self.subject.cost if self._runs(smaller) else self.cost)
        sizes, growth = [n + 1, 2 * n], Cost(1, 1, 1)
        while sizes[-1] < LARGEST // 2:
            sizes.append(2 * sizes[-1] + 1)
        if n < LARGEST // 2:
            sizes[-1] = LARGEST
        for size in dict.fromkeys(sizes):
            if failures == 2 or (size > n + 1 and not _within_reach(known[1], growth, size / known[0])):
                return
            example = self.variants.fresh(size)
            if self._runs(self.alone(example)):
                growth, known = _exponents(known[1], self.subject.cost, size / known[0]), (size, self.subject.cost)
                self.grown.append(example)
                failures = 0
            else:
                failures += 1
            yield from self.sampled_orders((example,), 1 if failures else 4 if size < 100 else 2)
            if edges and not failures:
                yield from self.edge_orders((example,), 2)

    def ties(self, edges: bool) -> Trials:
        """On the first few given examples, and on a larger one, where a selection has more to leave out."""
        few = self.given if self._fixed_batch else self.given[:4]
        larger = [(example,) for example in self.grown if 16 < example.size < 100][:1]
        for examples in (few, *larger):
            for tied in zip(*(self.variants.tied(example) for example in examples), strict=False):
                yield from self.sampled_orders(tied, self.affordable(40, 20) // 10)
                if edges:
                    yield from self.edge_orders(tied, 2)
        if self.grown and len(self.given[0].links.T):  # after message passing, nodes tie only in alike surroundings
            path = torch.arange(_PATH).unfold(0, 2, 1).T
            blank = self.variants.constant(self.variants.fresh(_PATH))
            chain = (self.variants.rewired(blank, path, alike=True),)
            yield from self.sampled_orders(chain, 4)
            yield from self.edge_orders(chain, 3 * edges)

    def padding(self, examples: Examples, invent: bool = True) -> Trials:
        """Other values in the padding, more of it, and none of it. With `invent`, also after equal rows, which
        let padding win a maximum, and after a larger example.
        """
        width, pad = examples[0].width, self.variants.padded
        widths: list[tuple[int, float | None]] = [(width + 1, None), (width + 4, 1), (2 * width + 3, 2)]
        widths += [(width + 5, -2), (width + 2, 0)]
        if any(example.size < width for example in examples):
            widths = [(width, gain) for gain in (1, 2, -2, 0)] + widths
        if self.grown and self.cost.work * (max(width, 32) / width * 4) ** 2 < _PROBE_WORK:
            widths.append((4 * max(width, 32) + 3, 1))
        changes: list[Change] = [partial(pad, width=new, gain=gain) for new, gain in widths]
        for example in [each for each in examples if each.size < width][: self.affordable(8)]:
            yield Trial("padding", self.alone(example.trimmed()), self.alone(example))
        yield from self.changed("padding", examples, changes)
        equal = tuple(map(self.variants.constant, examples)) if invent else ()
        yield from self.changed("padding", equal, [changes[0], changes[1], changes[-3]])
        for example in equal[:2]:
            yield Trial("padding", self.alone(example.trimmed()), self.alone(pad(example, width + 3, 0)))
        for example in [each for each in self.grown if each.size < (40 if each.is_graph else 300) and invent][-1:]:
            yield from self.changed("padding", (example,), [partial(pad, width=example.size + 7)])
        if not self.grown and all(example.size == width > 1 for example in examples):  # make room within the width
            shorter = tuple(pad(example.first(width - max(1, width // 4)), width, 0) for example in examples)
            yield from self.changed("padding", shorter, [partial(pad, width=width, gain=gain) for gain in (1, 2, -2)])

    def batches(self, examples: Examples, first_only: bool = False) -> Trials:
        """An example alone and in company, in other company, and at another place in the batch."""
        first, count = examples[0], len(examples)
        for index in range(0 if count == 1 else 1 if first_only else min(count, self.affordable(8, 2))):
            yield Trial("batch", (examples[index],), (examples[index], *examples[:index], *examples[index + 1 :]))
        for size in dict.fromkeys([first.width, 2 * self.largest + 1] if self.subject.form.sparse else [first.width]):
            strangers = self._strangers([size] * (count - 1 if self._fixed_batch else 2), first.width)
            yield Trial("batch", examples if self._fixed_batch else (first,), (first, *strangers))
        if first_only:
            return
        if count > 1:
            yield Trial("batch", examples, examples[::-1])
            yield Trial("batch", examples, (*examples[1:], first))
            yield Trial("batch", examples, (*self._strangers([first.size], first.width), *examples[1:]))
        if not self._fixed_batch:
            crowd = 70 if self.cost.work * 70 / count < _PROBE_WORK else 1
            strangers = self._strangers([first.size] * min(crowd, 4), first.width)
            copies = (replace(strangers[i % len(strangers)], name=-1 - i) for i in range(crowd))
            yield Trial("batch", examples, (*copies, *examples))

    def _strangers(self, sizes: Sequence[int], width: int) -> Examples:
        made = (self.variants.fresh(size) for size in sizes)
        if self.subject.form.sparse:
            return tuple(made)
        return tuple(self.variants.padded(each, width, 0) if each.size < width else each for each in made)


def _exponents(before: Cost, after: Cost, ratio: float) -> Cost:
    """The powers of n with which the cost grows. Time is noisy, so it counts only where it has leapt."""

    def power(old: float, new: float) -> int:
        return max(1, math.ceil(math.log(max(new, 1e-9) / max(old, 1e-9)) / math.log(ratio) - 0.1))

    leapt = after.seconds > 0.003 and after.seconds > max(3.5, ratio**3) * before.seconds
    calls = power(before.calls, after.calls) if after.calls > before.calls else 0
    return Cost(calls, power(before.entries, after.entries), power(before.seconds, after.seconds) if leapt else 1)


def _within_reach(cost: Cost, growth: Cost, ratio: float) -> bool:
    calls, entries, seconds = (ratio ** min(power, 50) for power in (growth.calls, growth.entries, growth.seconds))
    predicted = Cost(int(cost.calls * calls), int(cost.entries * entries), cost.seconds * seconds)
    return predicted.work < _RUN_WORK and predicted.seconds < _RUN_SECONDS
