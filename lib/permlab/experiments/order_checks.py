"""Checks of how a data set is ordered, which do not depend on how far any network has been trained.

Most fit a forest of decision trees to a few features of the examples, and score every example with the trees that
have not seen it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from torch import Tensor
from torch.nn.functional import one_hot

from permlab._core import as_generator
from permlab.datasets import Dataset
from permlab.datasets.examples import in_chunks, shuffled, sizes_of
from permlab.symmetry import Batch, Graphs

_EXAMPLES, _COLUMNS, _POSITIONS, _TREES = 1500, 32, 16, 48
"""The checks read at most so many training examples, features of an element, and positions from each end."""
_PAIRS, _OUTPUTS = 4, 8
"""The most pairs of elements that are taken from one example, and the most outputs for which products are tried."""
_FEWEST_VALUES = 10
"""Fewer recurring values than this can keep their places by chance."""
_ROUNDING = 1e-6
"""A remainder below this share of the targets is an error of float32."""
_GUESS = 0.25
"""The squared error of the answer 1/2 to a question of yes or no."""
_SORTED_COVARIANCE = 1 / 12
"""Of the places of one element in two sets that are sorted by the same key, if places run from −1/2 to 1/2."""


class _Features(NamedTuple):
    """Each array has a row for each of some training examples."""

    invariant: np.ndarray
    given: np.ndarray
    """Features that depend on the order."""
    mixed: np.ndarray
    """The same features in a random order."""
    targets: np.ndarray


def arrives_in_random_order(data: Dataset) -> bool:
    """Whether the forest fails to tell the given examples from shuffled ones. It does not see the targets."""
    invariant, given, mixed, _ = _features(data)
    is_mixed = np.arange(len(given))[:, None] % 2
    errors = _squared(_residuals(np.hstack([invariant, np.where(is_mixed, mixed, given)]), is_mixed))
    return not _clearly_positive(_GUESS - errors, 2)


def seems_sorted(data: Dataset) -> bool:
    """Whether the elements say much about their own order, as they do if the examples are sorted by some key.

    A forest finds a key that changes slowly with the features. Other keys show where values recur, or nearly do.
    """
    examples = [x for _, batch in in_chunks(data.inputs, data.train[:_EXAMPLES]) for x in _elements(batch)]
    examples = [x for x in examples if len(x) > 1]
    return bool(examples) and (_values_keep_their_place(examples) or _pairs_show_their_order(examples))


def order_predicts_targets(data: Dataset) -> bool:
    """Whether the given order explains more than a random one, of what the best invariant prediction leaves over.

    That remainder shows a dependence on order even if it is small beside the spread of the targets.
    A forest misses two features that matter only together, so every product of two is tried as well.
    """
    invariant, *orders, targets = _features(data)
    remainder = _invariant_remainder(invariant, targets)
    if abs(remainder).max() <= _ROUNDING * abs(targets).max():
        return False
    given, mixed = (np.hstack([invariant, each]) for each in orders)
    if _clearly_positive(_squared(_residuals(mixed, remainder)) - _squared(_residuals(given, remainder)), 3):
        return True
    return any(_best_product(given, each) > _best_product(mixed, each) + 2 for each in remainder.T[:_OUTPUTS])


def _pairs_show_their_order(examples: list[np.ndarray]) -> bool:
    """Whether the forest can often tell which of two elements comes first."""
    random, pairs, answers = np.random.default_rng(0), [], []
    for x in examples:
        centred = x - x.mean(0)  # The key may be relative to the set, as the distance from its centre is.
        columns = np.column_stack([x, centred, np.linalg.norm(centred[:, :-1], axis=1)])
        for first, second in random.choice(len(x), (min(_PAIRS, len(x) // 2), 2), replace=False):
            pairs.append(np.concatenate([columns[first], columns[second], columns[first] - columns[second]]))
            answers.append([first < second])
    return bool(_squared(_residuals(np.stack(pairs), np.array(answers, float))).mean() < 0.8 * _GUESS)


def _values_keep_their_place(examples: list[np.ndarray]) -> bool:
    """Whether an element, or a value of one feature, that comes early in one example also comes early in others.

    Overlapping windows of one series do not count as sorted, since each element passes through all their places.
    """
    examples = list({x.tobytes(): x for x in examples}.values())  # A repeated example adds no evidence.
    elements = np.concatenate(examples)
    owners = np.repeat(np.arange(len(examples)), [len(x) for x in examples])
    places = pd.Series(np.concatenate([np.linspace(-0.5, 0.5, len(x)) for x in examples]))
    for columns in (elements, *elements.T[:, :, None]):
        values, firsts, which = np.unique(columns, axis=0, return_index=True, return_inverse=True)
        place = places.groupby([which.ravel(), owners]).mean()
        count, total, squares = (each.groupby(level=0).sum() for each in (place.notna(), place, place**2))
        # For each value that recurs, the mean product of its places in two different examples.
        recurring = ((total**2 - squares) / (count * (count - 1)))[count > 1].to_numpy()
        nearest = _products_with_the_nearest(values, owners[firsts], (total / count).to_numpy())
        for products in (recurring, nearest):
            is_large = len(products) >= _FEWEST_VALUES and products.mean() > _SORTED_COVARIANCE / 2
            if is_large and _clearly_positive(products, 3):
                return True
    return False


def _products_with_the_nearest(values: np.ndarray, owners: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For pairs of nearest values that lie in different examples, the product of their places."""
    if len(values) < _FEWEST_VALUES:
        return np.empty(0)
    points, some = scale(values), np.arange(0, len(values), 1 + len(values) // _EXAMPLES)
    nearest = NearestNeighbors(n_neighbors=2).fit(points).kneighbors(points[some], return_distance=False)
    first, second = np.unique(np.sort(nearest), axis=0).T
    return (places[first] * places[second])[owners[first] != owners[second]]


def _invariant_remainder(invariant: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What is left of the targets by the forest, alone or after a linear fit, whichever leaves less.

    A forest predicts in steps, so alone it leaves large errors on a smooth target.
    """
    linear = cross_val_predict(RidgeCV(np.logspace(-6, 3, 10)), scale(invariant), targets, cv=min(5, len(targets)))
    remainders = [_residuals(invariant, each) for each in (targets, targets - linear.reshape(targets.shape))]
    return min(remainders, key=lambda each: _squared(each).sum())


def _best_product(features: np.ndarray, residuals: np.ndarray) -> float:
    """The largest covariance of the residuals with a feature or a product of two, in standard errors."""
    centred = np.column_stack([features - features.mean(0), np.ones(len(features))])
    weighted = centred * (residuals - residuals.mean())[:, None]
    deviations = np.sqrt(np.square(weighted).T @ np.square(centred))
    return float((abs(weighted.T @ centred) / np.where(deviations > 0, deviations, 1)).max())


def _features(data: Dataset) -> _Features:
    rows, generator = data.train[:_EXAMPLES], as_generator(0)
    positions = min(_POSITIONS, int(sizes_of(data.inputs)[rows].max()))
    invariant, given, mixed, places = list[np.ndarray](), list[np.ndarray](), list[np.ndarray](), list[Tensor]()
    for chunk, batch in in_chunks(data.inputs, rows):
        invariant += map(_describe_set, _elements(batch))
        given += [_describe_order(x, positions) for x in _sequences(batch)]
        mixed += [_describe_order(x, positions) for x in _sequences(shuffled(batch, generator))]
        places.append(chunk)
    targets = data.targets[rows[torch.cat(places)]]
    if targets.ndim == 1:
        targets = targets[:, None] if targets.is_floating_point() else one_hot(targets)
    return _Features(np.stack(invariant), np.stack(given), np.stack(mixed), targets.double().nan_to_num().numpy())


def _elements(batch: Batch, *more: Tensor) -> list[np.ndarray]:
    """Each example without its padding, as an array of shape `(n, columns)`.

    A node gains its degree as a column, and every element its norm. The columns `more` come last.
    """
    x = batch.x.flatten(2).float()
    degrees = [_edges(batch).sum(2, keepdim=True)] if isinstance(batch, Graphs) else []
    columns = torch.cat([x[..., :_COLUMNS], *degrees, x.norm(dim=-1, keepdim=True), *more], -1).double()
    return [example[real].numpy() for example, real in zip(columns, batch.real, strict=True)]


def _sequences(batch: Batch) -> list[np.ndarray]:
    """The `_elements`. A node also gains a column that says whether it is joined to the next node."""
    if isinstance(batch, Graphs):
        return _elements(batch, _edges(batch).roll(-1, 2).diagonal(dim1=1, dim2=2)[..., None])
    return _elements(batch)


def _edges(graphs: Graphs) -> Tensor:
    return graphs.adj.reshape(*graphs.adj.shape[:3], -1).ne(0).any(-1).float()


def _describe_set(x: np.ndarray) -> np.ndarray:
    """Summaries that ignore the order."""
    quartiles = np.sort(x, 0)[np.linspace(0, len(x) - 1, 5).round().astype(int)]
    return np.concatenate([[x.sum(0), x.mean(0), x.std(0), x.var(0)], quartiles]).ravel()


def _describe_order(x: np.ndarray, positions: int) -> np.ndarray:
    """Summaries that depend on the order, and the elements at both ends, as they are and relative to their mean."""
    changes, centred = np.diff(x, axis=0, prepend=x[:1]), x - x.mean(0)
    trend = np.linspace(-1, 1, len(x)) @ x
    summaries = [abs(changes).sum(0), (changes > 0).mean(0), trend, x[0] - x[-1], x.argmin(0), x.argmax(0)]
    first = np.arange(positions).clip(max=len(x) - 1)
    ends = np.concatenate([first, -1 - first])
    return np.concatenate([summaries, x[ends], centred[ends]]).ravel()


def _residuals(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What the forest leaves unexplained of targets of shape `(examples, outputs)`."""
    forest = ExtraTreesRegressor(
        _TREES, min_samples_leaf=3, max_features=0.5, bootstrap=True, oob_score=True, random_state=0
    )
    forest.fit(features, targets[:, 0] if targets.shape[1] == 1 else targets)
    return targets - forest.oob_prediction_.reshape(targets.shape)


def _squared(residuals: np.ndarray) -> np.ndarray:
    return np.square(residuals).sum(1)


def _clearly_positive(values: np.ndarray, standard_errors: float) -> bool:
    """Whether the mean is above zero by more than so many standard errors."""
    return bool(values.mean() > standard_errors * values.std() / np.sqrt(len(values)))
