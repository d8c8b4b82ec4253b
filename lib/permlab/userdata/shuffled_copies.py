"""Whether sets that hold the same elements are shuffled copies, in data where chance makes sets equal too."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist
from torch import Tensor

from permlab.userdata.equality import Equality

_MOST_LETTERS, _MOST_CLASSES, _MOST_GROUPS = 32, 16, 500
"""The predictor reads only the most frequent elements, classes and groups."""
_DEALS, _DEALT_ELEMENTS = 8, 10**6
"""The elements are dealt out so many times, or less often if that would make more elements than this."""
_HARMLESS = 0.02
"""The share of the targets' variance that memory may explain."""
_ENOUGH_PAIRS = 3
"""If chance makes so many pairs of sets equal, noise in their targets would show."""


def copies_reveal_targets(sets: Equality, targets: Tensor) -> bool:
    """Whether the groups of equal sets are not of the sizes that chance gives, and remembering a group would score.

    Neither is enough alone. Similar elements within a set, such as one person's ratings, also change the sizes.
    And a target may be an irregular function of the elements, as the parity of bits is.
    The result is False for data in which chance makes no sets equal.
    """
    deals = int(np.clip(_DEALT_ELEMENTS // len(sets.x), 1, _DEALS))
    found, dealt = _sizes_of_groups(sets, deals)
    statistic = (np.square(deals * found - dealt) / (deals * (found + dealt))).sum()  # Pearson's, for two samples
    pairs_by_chance = (dealt * (dealt - 1)).sum() / dealt.sum() ** 2 * np.count_nonzero(found) ** 2 / 2
    if pairs_by_chance < 1 or stats.chi2.sf(statistic, len(found)) > 0.01:
        return False
    firsts = np.unique(sets.as_given, return_index=True)[1]  # Repeats in the same order stay together anyway.
    columns, groups = _as_columns(targets[firsts]), sets.in_any_order[firsts]
    by_group, variance = columns.groupby(groups), columns.var().sum()
    noise = np.square(columns - by_group.transform("mean")).sum().sum() / (len(firsts) - len(by_group))
    if noise <= 1e-9 * variance and pairs_by_chance >= _ENOUGH_PAIRS:
        return False  # The elements decide the target, so a copy says no more than an unrelated equal set.
    sizes = by_group.size().nlargest(_MOST_GROUPS)
    features = _features(sets)[np.unique(sets.in_any_order, return_index=True)[1][sizes.index]]
    errors = _errors_without_memory(features, by_group.mean().loc[sizes.index].to_numpy(), sizes.to_numpy())
    gains = (sizes * errors - noise)[sizes > 1]
    standard_error = noise * np.sqrt(2 * len(gains))
    return bool(gains.sum() > max(_HARMLESS * variance * len(firsts), 3 * standard_error))


def _sizes_of_groups(sets: Equality, deals: int) -> tuple[np.ndarray, np.ndarray]:
    """How often each multiset occurs in the data, and how often when the elements are dealt out again at random."""
    random = np.random.default_rng(0)
    elements = np.concatenate([sets.elements, *(random.permutation(sets.elements) for _ in range(deals))])
    groups = Equality(elements[:, None], np.tile(sets.sizes, 1 + deals)).in_any_order
    found, dealt = (np.bincount(each, minlength=groups.max() + 1) for each in np.split(groups, [len(sets.sizes)]))
    return found, dealt


def _features(sets: Equality) -> np.ndarray:
    """For each set, the sums of its features and the counts of the most frequent elements."""
    letters = pd.Series(sets.elements).value_counts().index[:_MOST_LETTERS]
    columns = [*sets.x.T[:_MOST_LETTERS], *(sets.elements == each for each in letters)]
    return np.column_stack([np.add.reduceat(each, sets.sizes.cumsum() - sets.sizes, dtype=float) for each in columns])


def _as_columns(targets: Tensor) -> pd.DataFrame:
    """Quantities as one column, and classes as one-hot vectors."""
    values = pd.Series(targets.double().numpy())
    if targets.is_floating_point():
        return values.to_frame()
    return pd.DataFrame({each: values == each for each in values.value_counts().index[:_MOST_CLASSES]}, dtype=float)


def _errors_without_memory(features: np.ndarray, means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The squared error of each group's mean target, when it is predicted from the other groups.

    This is kernel ridge regression, whose leave-one-out errors have a closed form. The best regularisation is taken.
    """
    points = (features - features.mean(0)) / (np.ptp(features, axis=0) + 1e-12)
    kernel, errors = points @ points.T + np.exp(-cdist(points, points)), []
    centred = means - np.average(means, 0, sizes)
    for strength in np.logspace(-2, 4, 7):
        inverse = np.linalg.inv(kernel + np.diag(strength / sizes))
        errors.append(np.square(inverse @ centred / inverse.diagonal()[:, None]).sum(1))
    return min(errors, key=lambda each: each @ sizes)
