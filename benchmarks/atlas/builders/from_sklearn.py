"""The ranking metrics of scikit-learn, which are functions of NumPy arrays."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from atlas.builders.case import SEED, Built, Case, LeftOut
from atlas.probe.rankings import Ranking
from permlab import Index

ITEMS, LISTS = 12, 3
CURVES = {"det_curve": 3, "precision_recall_curve": 3, "roc_curve": 3, "confusion_matrix_at_thresholds": 5}
"""The number of arrays that each returns. Their entries belong to thresholds, and not to items."""


def cases() -> Iterator[Case]:
    case = partial(Case, "scikit-learn")
    for name in ("average_precision_score", "roc_auc_score"):
        yield case(name, "on one list", partial(_one_list, name, ""))
    for name, arrays in CURVES.items():
        yield case(name, "on one list", partial(_one_list, name, ("_",) * arrays))
    accuracies = partial(_one_list, "metric_at_thresholds", ("_", "_"), metric_func=lambda a, b: np.mean(a == b))
    yield case("metric_at_thresholds", "on one list", accuracies)
    for name in ("coverage_error", "label_ranking_average_precision_score", "label_ranking_loss"):
        yield case(name, "on several lists", partial(_lists, name, grades=2))
    for name in ("dcg_score", "ndcg_score"):
        yield case(name, "on several lists", partial(_lists, name, grades=4))
        yield case(name, "on several lists, with k=3", partial(_lists, name, grades=4, k=3))
        yield case(name, "on several lists, with ignore_ties=True", partial(_lists, name, grades=4, ignore_ties=True))
    yield case("top_k_accuracy_score", "on the scores of the classes", _top_k)
    yield case("auc", "on a curve", _auc)


def _one_list(name: str, returns: Any, **options: Any) -> Built:
    generator = np.random.default_rng(SEED)
    ranking = Ranking(generator.permutation(ITEMS) % 2, generator.normal(size=ITEMS))
    return Built(partial(getattr(metrics, name), **options), ranking, {"axes": ("n", "n"), "returns": returns})


def _lists(name: str, grades: int, **options: Any) -> Built:
    generator = np.random.default_rng(SEED)
    labels = np.stack([generator.permutation(ITEMS) % grades for _ in range(LISTS)])
    ranking = Ranking(labels, generator.normal(size=labels.shape))
    return Built(partial(getattr(metrics, name), **options), ranking, {"axes": ("b n", "b n"), "returns": ""})


def _top_k() -> Built:
    def accuracy(y_true: np.ndarray, y_score: np.ndarray) -> float:
        return metrics.top_k_accuracy_score(y_true, y_score, labels=np.arange(y_score.shape[1]))

    generator = np.random.default_rng(SEED)
    labels = np.eye(5)[generator.integers(5, size=ITEMS)]
    ranking = Ranking(labels, generator.normal(size=labels.shape), as_classes=True)
    return Built(accuracy, ranking, {"axes": (Index("b", into="n"), "b n"), "returns": ""})


def _auc() -> Built:
    raise LeftOut("it takes the points of a curve, which must be in order")
