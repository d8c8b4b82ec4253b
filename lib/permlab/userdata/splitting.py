"""The split of a user's data into training, validation and test. Equal examples stay in one part.

Only examples in the same order count as equal if each class is a single set or graph. That also holds in two more
cases, unless the sets are shuffled copies of each other:

- Two sets agree more often than 1 time in 150, both in the data and after its elements are dealt out again at random.
- There are fewer than 150 different sets or graphs, and their order explains over a tenth of the target's variance.

Sets are taken for copies if far more of them have an equal than chance would give. They also are if the groups of equal
sets are not of the sizes that chance gives, and remembering each group would clearly explain over 2% of the target's
variance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

from permlab._core import as_generator, one_of, plural, whole_number
from permlab.userdata import limits
from permlab.userdata.equality import Equality
from permlab.userdata.shuffled_copies import copies_reveal_targets

FEWEST, ROUGH = 5, 30
"""The fewest different examples to train on, and the fewest held-out ones whose figures need no warning."""
_HELD_OUT, _MOST_HELD_OUT = 5, 2000
_ANY_ORDER, _AS_GIVEN = "in any order", "as given"
_DECIDED_BY_ORDER = 0.1
"""If the order explains more than this share of the targets' variance, the data shows that order matters."""
_ENOUGH_GROUPS = _HELD_OUT * ROUGH
"""So many groups of equal size give held-out parts that stand for the data."""
_UNLIKE = 0.1
"""A part does not stand for the data if its Kolmogorov-Smirnov distance from all the targets is larger."""
_FREQUENT = 0.05
"""An example that makes up more than this share of the data would decide the score of a held-out part."""


@dataclass(frozen=True)
class Split:
    """How the examples are grouped for the split. A run stores it, and so keeps its split."""

    groups: int
    """The number of groups of equal examples that may be held out."""
    equal: str = ""
    """Whether examples are equal `in any order` or only `as given`. If it is empty, each example is a group."""

    @classmethod
    def of(cls, equality: Equality, targets: Tensor) -> "Split":
        equal = _ANY_ORDER
        if equality.in_any_order.max() + 1 < len(targets) and _orders_are_examples(equality, targets):
            equal = _AS_GIVEN
        groups = cls(0, equal).group_of(equality)
        if groups.max() + 1 == len(targets):
            return cls(len(targets))
        return cls(len(_candidates(groups)), equal)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Split":
        """From the stored description of a file or of tensors."""
        groups = whole_number("the count of examples", stored.get("groups", stored["count"]), 1, limits.MAX_CELLS)
        return cls(groups, one_of("equality", stored["equal"], (_ANY_ORDER, _AS_GIVEN)) if "equal" in stored else "")

    def to_json(self) -> dict[str, Any]:
        return {"groups": self.groups, "equal": self.equal} if self.equal else {}

    @property
    def held_out(self) -> int:
        """The number of groups in the validation part, and in the test part."""
        return min(self.groups // _HELD_OUT, _MOST_HELD_OUT)

    def group_of(self, equality: Equality) -> Tensor:
        """`(examples,)`: the group of each example."""
        if not self.equal:
            return torch.arange(len(equality.sizes))
        return torch.from_numpy(equality.in_any_order if self.equal == _ANY_ORDER else equality.as_given)

    def candidates(self, equality: Equality) -> Tensor:
        """The first example of each group that may be held out."""
        return _candidates(self.group_of(equality))

    def rows(self, equality: Equality, targets: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
        """A fifth of the groups each for validation and test, evenly from every class or from the targets' range."""
        generator, groups, rows = as_generator(seed), self.group_of(equality), self.candidates(equality)
        rows = rows[torch.randperm(len(rows), generator=generator)]
        rows = rows[groups.bincount()[groups[rows]].argsort(stable=True)]  # Each part gets groups of all sizes.
        rows = rows[targets[rows].argsort(stable=True)]
        # The held-out positions are evenly spaced and avoid both ends, so training always sees two different targets.
        count = 2 * self.held_out
        held_out = groups[rows[1 + ((torch.arange(count) + 0.5).double() * (len(rows) - 2) / count).long()]]
        part_of = torch.zeros_like(groups)
        part_of[held_out[0::2]], part_of[held_out[1::2]] = 1, 2
        everything = torch.arange(len(groups))
        rows = torch.cat([rows, everything[~torch.isin(everything, rows)]])
        parts = (rows[part_of[groups[rows]] == part] for part in range(3))
        train, validation, test = (part[torch.randperm(len(part), generator=generator)] for part in parts)
        return train, validation, test

    def obstacle(self, noun: str) -> str | None:
        """Why the data cannot be split, with the remedy."""
        if self.groups >= FEWEST:
            return None
        return (
            f"all are repeats of {plural(self.groups, f'different {noun}')}, and training needs {FEWEST}, "
            "so that some can be held out; add others"
        )

    def doubts(self, equality: Equality, targets: Tensor, parts: Sequence[Tensor]) -> list[str]:
        """A note if repeats leave a held-out part that does not stand for the data. `parts` is the result of `rows`."""
        if not self.equal:
            return []
        groups = self.group_of(equality)
        for name, rows in zip(("validation", "test"), parts[1:], strict=True):
            causes = {
                f"the {name} part has only one value of the target": len(targets[rows].unique()) == 1,
                f"most of the {name} part repeats one example": 2 * groups[rows].bincount().max() > len(rows),
                f"repeats give the {name} part other targets than the rest": _differ(targets[rows], targets),
            }
            if cause := next((cause for cause, holds in causes.items() if holds), None):
                return [f"The held-out figures do not stand for the data, since {cause}. Add different examples."]
        return []

    def notes(self, noun: str) -> list[str]:
        notes = []
        if self.equal:
            notes.append(f"Some {noun}s repeat. Those that are equal {self.equal} stay in one part of the split.")
        if self.held_out < ROUGH:
            each = plural(self.held_out, f"different {noun}" if self.equal else noun)
            notes.append(f"Validation and test have {each} each, so their figures are rough.")
        return notes


def _orders_are_examples(equality: Equality, targets: Tensor) -> bool:
    """Whether the data consists of the orders of a few sets or graphs, and those orders are no copies of each other.

    That is so if each class is one graph or set, as in a test of expressivity, if sets agree only by chance, or if the
    order decides the target. It is never so if a model could score by remembering sets that were copied.
    """
    groups, are_classes = equality.in_any_order, not targets.is_floating_point()
    if are_classes and groups.max() < len(targets.unique()):
        return True
    count = _effective_count(groups)
    if groups.max() == equality.as_given.max() or count >= _ENOUGH_GROUPS:
        return False
    if equality.edges is None:
        if groups.max() + 1 >= FEWEST and copies_reveal_targets(equality, targets):
            return False
        agree_by_chance, are_copied = _compared_with_chance(equality)
        if agree_by_chance and not are_copied:
            return True
        if agree_by_chance and count >= 2 * FEWEST:  # Sets with different targets share a group, whatever order does.
            return False
    if groups.max() + 1 >= _ENOUGH_GROUPS:
        return False
    total, within_groups, noise = (
        _variance_within(each, targets) for each in (np.zeros_like(groups), groups, equality.as_given)
    )
    return within_groups - noise > _DECIDED_BY_ORDER * total


def _effective_count(groups: np.ndarray) -> float:
    """The number of groups, where small ones count for less. It is the inverse Simpson index."""
    return float(len(groups) ** 2 / np.square(np.bincount(groups)).sum())


def _compared_with_chance(sets: Equality) -> tuple[bool, bool]:
    """Compare the groups with those that result when the elements are dealt out to the sets again at random.

    Returns:
        Whether unrelated sets often hold the same elements, as rows of bits do. And whether the sets were copied in
        several orders, which shows in that far fewer of them are without an equal than chance would leave.
    """
    is_first = ~pd.Series(sets.as_given).duplicated().to_numpy()
    elements = np.random.default_rng(0).permutation(sets.elements[is_first.repeat(sets.sizes)])
    dealt = Equality(elements[:, None], sets.sizes[is_first])
    found, by_chance = np.bincount(sets.in_any_order[is_first]), np.bincount(dealt.in_any_order)
    count = len(dealt.sizes)
    share_of_equal_pairs = (by_chance * (by_chance - 1)).sum() / (count * (count - 1))
    are_copied = (by_chance == 1).sum() > 4 * ((found == 1).sum() + 2)  # The margins allow for sampling noise.
    return bool(share_of_equal_pairs > 1 / _ENOUGH_GROUPS), bool(are_copied)


def _variance_within(groups: np.ndarray, targets: Tensor) -> float:
    """The mean variance of the targets within a group. For classes it is that of their one-hot vectors."""
    table = pd.DataFrame({"group": groups, "target": targets.double().numpy()})
    if targets.is_floating_point():
        return float((table.target - table.groupby("group").target.transform("mean")).pow(2).mean())
    shares = table.groupby(["group", "target"]).target.transform("size") / np.bincount(groups)[groups]
    return float(1 - shares.mean())


def _differ(part: Tensor, whole: Tensor) -> bool:
    """Whether the targets of a part are distributed otherwise than all, by much and beyond sampling noise."""
    result = stats.ks_2samp(part.numpy(), whole.numpy(), method="asymp")
    return bool(result.statistic > _UNLIKE and result.pvalue < 0.05)


def _candidates(groups: Tensor) -> Tensor:
    """A group that is far more frequent than the others stays in training, if enough others are left."""
    _, firsts, sizes = np.unique(groups.numpy(), return_index=True, return_counts=True)
    usual = firsts[sizes <= max(_FREQUENT * len(groups), 2 * np.median(sizes))]
    return torch.from_numpy(usual if len(usual) >= FEWEST else firsts)
