"""The records of a run, and the figures that follow from them. Each figure is computed on first use."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from permlab.diagnosis.lists import measures, significance
from permlab.diagnosis.lists.cure import Cure, cures
from permlab.diagnosis.lists.designs import Design, Order
from permlab.diagnosis.lists.measures import Flip, mean
from permlab.diagnosis.lists.records import ListRecord


@dataclass(frozen=True, eq=False, repr=False)
class Measured:
    """The fields and the figures of an `OrderEffect`."""

    name: str
    """The name of the function that was measured."""
    returns: str
    """What the function returns: `choice`, `scores`, `ranking` or `value`."""
    orders: Design
    """Which orders were asked, as in the argument `orders` of `order_effect`."""
    repeats: int
    """How often each order was asked."""
    seed: int
    """The seed of the sampled orders and of `p_value`."""
    calls: int
    """How many times the function was called. Replies from the cache are not counted."""
    records: tuple[ListRecord, ...]
    """For each list, every order that was asked and its reply."""
    note: str = ""
    """A sentence about the run, such as where its lists come from."""
    deterministic: bool = False
    """Whether the function is known to give the same reply whenever it gets the same list."""

    @property
    def cached(self) -> int:
        """How many replies came from the cache."""
        return sum(len(record.calls) for record in self.records) - self.calls

    @cached_property
    def failures(self) -> dict[str, int]:
        """How many calls `raised`, gave `no answer`, were `out of range` or were `malformed`."""
        problems = (call.reply.problem for record in self.records for call in record.calls)
        return dict(Counter(filter(None, problems)))

    @cached_property
    def ties(self) -> int:
        """How many replies gave their highest score to several different items."""
        repeats = (each for record in self.records for each in record.answers.values())
        return sum(isinstance(answer, tuple) for each in repeats for answer in each) if self.returns == "scores" else 0

    @cached_property
    def _disagreements(self) -> list[tuple[float | None, float | None]]:
        return [measures.disagreement(record.answers.values()) for record in self.records]

    @cached_property
    def flip_rates(self) -> tuple[float | None, ...]:
        """For each list, the share of pairs of different orders whose answers differ. Failed calls are left out."""
        return tuple(between for between, _ in self._disagreements)

    @property
    def flip_rate(self) -> float | None:
        """How often another order changes the answer: the mean of `flip_rates` over the lists."""
        return mean(self.flip_rates)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the flip rate, for other lists like these."""
        rates = [rate for rate in self.flip_rates if rate is not None]
        return significance.interval(rates) if rates else None

    @property
    def noise_rate(self) -> float | None:
        """The share of pairs of calls in one order whose answers differ. It needs `repeats` of 2 or more."""
        return mean(within for _, within in self._disagreements)

    @cached_property
    def p_value(self) -> float:
        """The p-value of a sampled permutation test. Its null hypothesis is that only noise changes the answer.

        A deterministic function needs no test, so the value is 0 if an answer changes, and otherwise 1.
        """
        if self.deterministic and not self.noise_rate:
            return 0.0 if self.flip_rate else 1.0
        return significance.p_value(self.records, self.seed)

    @cached_property
    def flips(self) -> tuple[Flip, ...]:
        """The lists whose answer changes, the most changeable first, each with two orders that show it."""
        rates = sorted(((rate, index) for index, rate in enumerate(self.flip_rates) if rate), key=lambda pair: -pair[0])
        return tuple(measures.witness(index, rate, self.records[index]) for rate, index in rates)

    @cached_property
    def _position_shares(self) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        return None if self.returns == "value" else measures.position_shares(self.records)

    @property
    def by_position(self) -> tuple[float, ...] | None:
        """For each position, the share of calls that chose the item there. It is None if `returns` is `value`."""
        return self._position_shares and self._position_shares[0]

    @property
    def expected_by_position(self) -> tuple[float, ...] | None:
        """What `by_position` would be with no preference. It is uneven if lengths differ or items are pinned."""
        return self._position_shares and self._position_shares[1]

    @property
    def _longest(self) -> int:
        return max(len(record.items) for record in self.records)

    @property
    def _labelled(self) -> list[ListRecord]:
        return [record for record in self.records if record.right is not None and record.calls]

    @cached_property
    def _accuracies(self) -> list[dict[Order, float]]:
        return [measures.accuracy_by_order(record) for record in self._labelled]

    @property
    def accuracy(self) -> float | None:
        """The mean over the lists of the mean over their orders. A failed call counts as wrong."""
        return mean(mean(by_order.values()) for by_order in self._accuracies)

    @property
    def accuracy_as_given(self) -> float | None:
        """The accuracy in the order given, if every list was asked in it."""
        pairs = zip(self._labelled, self._accuracies, strict=True)
        found = [by_order.get(record.layout.given) for record, by_order in pairs]
        return None if None in found else mean(found)

    @property
    def accuracy_worst(self) -> float | None:
        """The accuracy if each list stands in the worst of its orders that were asked."""
        return mean(min(by_order.values()) for by_order in self._accuracies)

    @property
    def accuracy_best(self) -> float | None:
        """The accuracy if each list stands in the best of its orders that were asked."""
        return mean(max(by_order.values()) for by_order in self._accuracies)

    @cached_property
    def accuracy_by_position(self) -> tuple[float | None, ...] | None:
        """The accuracy when the right item stands at each position."""
        if self.returns == "value" or not self._labelled:
            return None
        return measures.accuracy_by_position(self._labelled, self._longest)

    @cached_property
    def spread(self) -> float | None:
        """The standard deviation of an item's score, or of a number, over the orders. It is averaged over the lists."""
        return mean(map(measures.spread, self.records)) if self.returns in ("scores", "value") else None

    @cached_property
    def score_by_position(self) -> tuple[float | None, ...] | None:
        """How far an item's score at each position lies above its own mean."""
        return measures.score_by_position(self.records, self._longest) if self.returns == "scores" else None

    @cached_property
    def agreement(self) -> float | None:
        """Spearman's correlation between two rankings of one list, as the mean over pairs and lists. 1 is the best."""
        return mean(map(measures.agreement, self.records)) if self.returns == "ranking" else None

    @cached_property
    def cures(self) -> tuple[Cure, ...]:
        """What averaging gains and costs: accuracy, flip rate and calls, for one order, rotations and all orders."""
        return cures(self.records)
