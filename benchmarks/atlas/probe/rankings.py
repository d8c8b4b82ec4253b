"""The labels and scores that a ranking metric takes, as NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from atlas.probe.verdict import change

ORDERS = 12
"""The number of random orders that are tried for each input."""


@dataclass(frozen=True)
class Ranking:
    """The items of one list, with shape `(n,)`, or of several lists, with shape `(lists, n)`.

    Attributes:
        labels: How relevant each item is.
        scores: The score of each item.
        as_classes: Whether the metric takes the position of each list's one relevant item, in place of the labels.
    """

    labels: np.ndarray
    scores: np.ndarray
    as_classes: bool = False

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        return self._arguments(self.labels, self.scores)

    def measure(self, model: Any, dtype: torch.dtype) -> dict[str, float]:
        generator = np.random.default_rng(0)

        def call(labels: np.ndarray, scores: np.ndarray) -> list[torch.Tensor]:
            output = model(*self._arguments(labels, scores))
            return [torch.tensor(np.array(part)) for part in (output if isinstance(output, tuple) else [output])]

        def by_order(scores: np.ndarray) -> Iterator[float]:
            before = call(self.labels, scores)
            for _ in range(ORDERS):
                order = generator.permutation(scores.shape[-1])
                yield change(before, call(self.labels[..., order], scores[..., order]))

        given = call(self.labels, self.scores)
        sizes = {
            "random": change(given, call(self.labels, self.scores)),
            "order": max(by_order(self.scores)),
            "ties": max(*by_order(self.scores.round()), *by_order(np.ones_like(self.scores))),
        }
        if self.scores.ndim == 2:  # The result is a mean over the lists, so only their places must not matter.
            sizes["batch"] = change(given, call(self.labels[::-1], self.scores[::-1]))
        return sizes

    def _arguments(self, labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return labels.argmax(-1) if self.as_classes else labels, scores
