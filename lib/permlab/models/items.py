"""Learned vectors for features that hold the number of an item, such as a product in a basket."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from permlab._core import PermlabError

ITEM_WIDTH = 32
_INITIAL_DEVIATION = 0.1
"""The initial scale is small, so that an item that is absent from training stays near the vector of an unknown item."""


class ItemEmbedding(nn.Module):
    """From `(..., features)` to the other features, followed by a vector for each feature that numbers an item.

    Args:
        vocabularies: For each such feature, by its place, how many items there are. They are numbered from 1, and 0
            stands for an unknown item or for padding.
    """

    def __init__(self, features: int, vocabularies: Mapping[int, int]) -> None:
        super().__init__()
        self.places = list(vocabularies)
        self.others = [place for place in range(features) if place not in vocabularies]
        self.tables = nn.ModuleList(nn.Embedding(count + 1, ITEM_WIDTH, 0) for count in vocabularies.values())
        with torch.no_grad():
            for weight in self.parameters():
                weight.mul_(_INITIAL_DEVIATION)
        self._counts = list(vocabularies.values())

    def check(self, x: Tensor) -> None:
        """Refuse inputs from outside training whose numbers name no item."""
        for place, count in zip(self.places, self._counts, strict=True):
            numbers = x[..., place]
            if ((numbers != numbers.round()) | (numbers < 0) | (numbers > count)).any():
                raise PermlabError(
                    f"feature {place + 1} names an item by a whole number up to {count:,}, and nothing lies between "
                    "two items; pass such numbers, and study their orders on the Sensitivity page"
                )

    def forward(self, x: Tensor) -> Tensor:
        vectors = (table(x[..., place].long()) for place, table in zip(self.places, self.tables, strict=True))
        return torch.cat([x[..., self.others], *vectors], -1)
