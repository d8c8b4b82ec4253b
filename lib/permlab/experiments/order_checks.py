"""Checks of how a data set is ordered, which do not depend on how far any network has been trained.

Each fits a forest of decision trees to a few features of the examples, and scores every example with the trees that
have not seen it.
"""

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor
from torch.nn.functional import one_hot

from permlab._core import as_generator
from permlab.datasets import Dataset
from permlab.datasets.examples import in_chunks, shuffled
from permlab.symmetry import Batch, Graphs

_EXAMPLES, _COLUMNS, _POSITIONS, _TREES = 1500, 32, 16, 48
"""The checks read at most so many training examples, features of an element, and positions from each end."""
_PAIRS, _OUTPUTS = 4, 8
"""The most pairs of elements that are taken from one example, and the most outputs for which products are tried."""
_GUESS = 0.25
"""The squared error of the answer 1/2 to a question of yes or no."""


def arrives_in_random_order(data: Dataset) -> bool:
    """Whether the forest fails to tell the given examples from shuffled ones. It does not see the targets."""
    given, mixed, _ = _features(data)
    is_mixed = np.arange(len(given))[:, None] % 2
    errors = _squared(_residuals(np.where(is_mixed, mixed, given), is_mixed))
    return not _clearly_smaller(errors, np.full(len(errors), _GUESS))


def seems_sorted(data: Dataset) -> bool:
    """Whether the forest can often tell which of two elements comes first, as it can if sets are sorted by some key."""
    random, pairs, answers = np.random.default_rng(0), [], []
    for _, batch in in_chunks(data.inputs, data.train[:_EXAMPLES]):
        for x in _sequences(batch):
            centred = x - x.mean(0)  # The key may be relative to the set, as the distance from its centre is.
            columns = np.column_stack([x, centred, np.linalg.norm(centred[:, :-1], axis=1)])
            for first, second in random.choice(len(x), (min(_PAIRS, len(x) // 2), 2), replace=False):
                pairs.append(np.concatenate([columns[first], columns[second], columns[first] - columns[second]]))
                answers.append([first < second])
    return bool(_squared(_residuals(np.stack(pairs), np.array(answers, float))).mean() < 0.8 * _GUESS)


def order_predicts_targets(data: Dataset) -> bool:
    """Whether the targets are easier to predict from the given examples than from shuffled ones.

    A forest misses two features that matter only together, so every product of two is tried as well.
    """
    given, mixed, rows = _features(data)
    targets = data.targets[rows]
    if targets.ndim == 1:
        targets = targets[:, None] if targets.is_floating_point() else one_hot(targets)
    wanted = targets.double().nan_to_num().numpy()
    unexplained = _residuals(mixed, wanted)
    if _clearly_smaller(_squared(_residuals(given, wanted)), _squared(unexplained)):
        return True
    return any(_best_product(given, each) > _best_product(mixed, each) + 2 for each in unexplained.T[:_OUTPUTS])


def _best_product(features: np.ndarray, residuals: np.ndarray) -> float:
    """The largest covariance of the residuals with a product of two features, in standard errors."""
    centred = features - features.mean(0, dtype=float)
    weighted = centred * (residuals - residuals.mean())[:, None]
    deviations = np.sqrt(np.square(weighted).T @ np.square(centred))
    return float((abs(weighted.T @ centred) / np.where(deviations > 0, deviations, 1)).max())


def _features(data: Dataset) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """The features of some training examples in the given order and in a random one, and the rows of those."""
    rows, generator = data.train[:_EXAMPLES], as_generator(0)
    given, mixed, places = list[np.ndarray](), list[np.ndarray](), list[Tensor]()
    for chunk, batch in in_chunks(data.inputs, rows):
        given += map(_describe, _sequences(batch))
        mixed += map(_describe, _sequences(shuffled(batch, generator)))
        places.append(chunk)
    return np.stack(given), np.stack(mixed), rows[torch.cat(places)]


def _sequences(batch: Batch) -> list[np.ndarray]:
    """Each example without its padding, as an array of shape `(n, columns)`.

    An element gains its norm as a column. A node also gains its degree, and whether it is joined to the next node.
    """
    x = batch.x.flatten(2).float()
    columns = [x[..., :_COLUMNS], x.norm(dim=-1, keepdim=True)]
    if isinstance(batch, Graphs):
        edges = batch.adj.reshape(*batch.adj.shape[:3], -1).ne(0).any(-1).float()
        columns += [edges.sum(2, keepdim=True), edges.roll(-1, 2).diagonal(dim1=1, dim2=2)[..., None]]
    return [example[real].numpy() for example, real in zip(torch.cat(columns, -1), batch.real, strict=True)]


def _describe(x: np.ndarray) -> np.ndarray:
    """Summaries that ignore the order, summaries that depend on it, and the elements at both ends."""
    changes, positions = np.diff(x, axis=0, prepend=x[:1]), np.linspace(-1, 1, len(x))
    summaries = [x.sum(0), x.mean(0), x.std(0), x.min(0), x.max(0)]
    summaries += [abs(changes).sum(0), (changes > 0).mean(0), positions @ x, x[0] - x[-1], x.argmin(0), x.argmax(0)]
    ends = np.arange(_POSITIONS).clip(max=len(x) - 1)
    return np.concatenate([summaries, x[ends], x[-1 - ends]], dtype=np.float32).ravel()


def _residuals(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What the forest leaves unexplained of targets of shape `(examples, outputs)`."""
    forest = ExtraTreesRegressor(
        _TREES, min_samples_leaf=3, max_features=0.5, bootstrap=True, oob_score=True, random_state=0
    )
    forest.fit(features, targets[:, 0] if targets.shape[1] == 1 else targets)
    return targets - forest.oob_prediction_.reshape(targets.shape)


def _squared(residuals: np.ndarray) -> np.ndarray:
    return np.square(residuals).sum(1)


def _clearly_smaller(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the errors in `first` are smaller on average, by more than two standard errors."""
    gains = second - first
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)))
