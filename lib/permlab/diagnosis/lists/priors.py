"""PriDe (Zheng et al., 2024, arXiv 2309.03882): divide each option's probability by a prior for its position.

The method assumes that a reply is the product of a belief about the options and of a prior for the positions. Over the
rotations of a list, each position holds each option once. So the belief cancels in the mean of the logarithms.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from permlab.diagnosis.lists.designs import Layout
from permlab.diagnosis.lists.records import ListRecord

Shape = tuple[int, tuple[int, ...]]
"""The length of a list, and its movable positions."""
SHARE = 0.05
"""The share of the lists from which the paper estimates the prior."""


class Prior(NamedTuple):
    factors: tuple[float, ...]
    """How much each position multiplies a probability. It is 1 for a pinned position, and the others' mean is 1."""
    further_calls: int
    """The calls that the estimate took, besides one for each list."""


def shape_of(layout: Layout) -> Shape:
    return len(layout.ranks), layout.movable


def are_probabilities(scores: Sequence[float]) -> bool:
    return min(scores) >= 0 and math.isclose(sum(scores), 1, abs_tol=0.01)


def estimate_priors(records: Sequence[ListRecord], share: float = SHARE) -> Mapping[Shape, Prior]:
    """For each shape, the prior from the rotations of the first lists. It is empty unless all are probabilities."""
    replies = (call.reply.value for record in records for call in record.usable)
    if not (all(record.returns == "scores" for record in records) and all(map(are_probabilities, replies))):
        return {}
    by_shape = defaultdict(list)
    for record in records:
        by_shape[shape_of(record.layout)].append(record)
    priors = {}
    for (n, movable), alike in by_shape.items():
        estimates = (found for record in alike if (found := _prior_of(record)) is not None)
        used = [found for _, found in zip(range(math.ceil(share * len(alike))), estimates, strict=False)]
        if used:
            factors = np.ones(n)
            factors[list(movable)] = len(movable) * np.mean(used, axis=0)
            priors[n, movable] = Prior(tuple(factors.tolist()), len(used) * max(0, len(movable) - 1))
    return priors


def _prior_of(record: ListRecord) -> np.ndarray | None:
    """The prior of the movable positions, or None if a rotation of the given order has no usable reply."""
    scores = {call.order: call.reply.value for call in reversed(record.usable)}
    rotations = list(record.layout.rotations(record.layout.given))
    if not all(order in scores for order in rotations):
        return None
    probabilities = np.array([scores[order] for order in rotations])[:, list(record.layout.movable)]
    logarithms = np.log(probabilities.clip(sys.float_info.min)).mean(0)
    return softmax(logarithms) if record.layout.movable else logarithms


def debiased(scores: Sequence[float], prior: Prior) -> tuple[float, ...]:
    """The probabilities without the prior.

    >>> debiased([0.75, 0.25], Prior((1.5, 0.5), 0))
    (0.5, 0.5)
    """
    divided = [score / max(factor, 1e-100) for score, factor in zip(scores, prior.factors, strict=True)]
    return tuple(each / sum(divided) for each in divided)
