"""The records of a run, and the figures that follow from them. Each figure is computed on first use."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from permlab.diagnosis.lists import measures, repeating, retrieval, significance
from permlab.diagnosis.lists.cure import Cure, cures
from permlab.diagnosis.lists.designs import Design, Order
from permlab.diagnosis.lists.measures import Flip, mean
from permlab.diagnosis.lists.records import ListRecord
from permlab.diagnosis.lists.retrieval import CurvePoint, Quality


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
    """How many times the function was called. Repeated calls count, and replies from the cache do not."""
    records: tuple[ListRecord, ...]
    """For each list, every order that was asked and its reply."""
    note: str = ""
    """A sentence about the run, such as where its lists come from."""
    deterministic: bool = False
    """Whether the function is known to give the same reply whenever it gets the same list."""

    @property
    def cached(self) -> int:
        """How many replies came from the cache."""
        return sum(len(record.calls) + len(record.repeated) for record in self.records) - self.calls

    @property
    def left_out(self) -> tuple[int, ...]:
        """The indices of the lists that were not asked, since an option names others by their letters."""
        return tuple(index for index, record in enumerate(self.records) if record.is_left_out)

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
    def _rankings(self) -> "Measured | None":
        """The same run, with the whole ranking as the answer."""
        if self.returns not in ("ranking", "scores"):
            return None
        return replace(self, returns="value", records=tuple(map(measures.whole_rankings, self.records)))

    @property
    def ranking_flip_rate(self) -> float | None:
        """How often another order changes anything in the ranking, where `flip_rate` looks only at its first item."""
        return None if self._rankings is None else self._rankings.flip_rate

    @cached_property
    def judged(self) -> list["Measured"]:
        """What changes, of the answer and the whole ranking. That of scores is judged only if the answer stays."""
        found = [self] if self.flip_rate else []
        if (self.returns == "ranking" or not found) and self._rankings and self._rankings.flip_rate:
            found += [self._rankings] if self._rankings.flip_rates != self.flip_rates else []
        return found

    @cached_property
    def p_value(self) -> float:
        """The p-value for the null hypothesis that only noise changes the answer, or the ranking.

        It comes from a sampled permutation test, or from the repeated calls if they all gave the same answers again.
        A deterministic function needs no test, so the value is 0 if anything changes, and otherwise 1.
        """
        if not self.judged:
            return 1.0
        if self.deterministic and not any(each.noise_rate for each in self.judged):
            return 0.0
        if repeating.count_outcomes(self.judged[0].records)[0] == repeating.CALLS:
            return repeating.P_VALUE
        smallest = min(significance.p_value(each.records, self.seed) for each in self.judged)
        return min(1.0, len(self.judged) * smallest)  # Bonferroni's correction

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
        return [record for record in self.records if record.is_labelled and record.calls]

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
    def curve(self) -> tuple[CurvePoint, ...] | None:
        """The accuracy for each position of the relevant item, with its interval. It needs `gold`."""
        return retrieval.curve([record for record in self._labelled if record.gains]) or None

    @cached_property
    def accuracy_by_position(self) -> tuple[float | None, ...] | None:
        """The accuracy when the right item stands at each position. With `gold`, these are the values of `curve`."""
        if self.curve:
            return tuple(map({point.position: point.accuracy for point in self.curve}.get, range(self._longest)))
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
    def _ranking_quality(self) -> tuple[Quality, Quality]:
        """Scores count as a ranking only with `gold`, since those of a question's options only serve to choose one."""
        if self.returns == "ranking" or (self.returns == "scores" and self.curve):
            return retrieval.ranking_quality(self._labelled)
        return Quality(), Quality()

    @property
    def ndcg(self) -> float | None:
        """The normalised discounted cumulative gain of the rankings, as the mean over orders and lists."""
        return self._ranking_quality[0].mean

    @property
    def ndcg_spread(self) -> float | None:
        """The standard deviation of a list's nDCG over its orders, as the mean over the lists."""
        return self._ranking_quality[0].spread

    @property
    def reciprocal_rank(self) -> float | None:
        """One over the place of the first relevant item, as the mean over orders and lists."""
        return self._ranking_quality[1].mean

    @property
    def reciprocal_rank_spread(self) -> float | None:
        """The standard deviation of a list's reciprocal rank over its orders, as the mean over the lists."""
        return self._ranking_quality[1].spread

    @cached_property
    def cures(self) -> tuple[Cure, ...]:
        """What averaging gains and costs: accuracy, flip rate and calls, for one order, rotations and all orders."""
        return cures(self.records)
