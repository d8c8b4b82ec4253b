"""A network on the sorting embedding (Balan 2022)."""

from typing import Annotated, Any

import torch
from torch import Tensor, nn

from permlab._core import Option, PermlabError
from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Width, mlp
from permlab.pooling import QuantilePooling
from permlab.sorting.keys import as_key, parse_key

MAX_QUANTILES = 20


def _stored_key(key: Any) -> list[list[float]] | None:
    return None if key is None else as_key(parse_key(key) if isinstance(key, str) else key).tolist()


Columns = Annotated[int, Option("Columns of the random key that training starts from.", 1, 1000)]
Key = Annotated[Any, Option("A key to start from, in place of a random one.", convert=_stored_key)]
LearnKey = Annotated[bool, Option("Whether the key is trained.")]
Average = Annotated[
    bool,
    Option(
        "Whether each sorted column is averaged over equal intervals. Otherwise it is read at evenly spaced ranks.",
        before=False,
        stored_if_changed=True,
    ),
]


class SortNetwork(nn.Module):
    """A perceptron on the sorting embedding. The key starts as `key`, or else as random unit columns.

    It pools with `QuantilePooling`, so that a weight meets the same quantile in sets of every size. For sets of one
    size, up to `MAX_QUANTILES`, those are simply all entries of the embedding.
    """

    latent_layer = "readout.3"

    def __init__(
        self, shape: Shape, width: Width, columns: Columns, key: Key, learn_key: LearnKey, average: Average
    ) -> None:
        super().__init__()
        if key is None:
            key = nn.functional.normalize(torch.randn(shape.features, columns), dim=0)
        self.pool = QuantilePooling(key, max(2, min(shape.largest, MAX_QUANTILES)), learn_key, average=average)
        rows, columns = self.pool.key.shape
        if rows != shape.features:
            raise PermlabError(
                f"the key has {rows} rows but this task's elements have {shape.features} features; "
                f"pass a key of shape ({shape.features}, D)"
            )
        self.largest = shape.largest
        self.readout = mlp(self.pool.quantiles * columns + 1, width, width, shape.outputs, activation=nn.SiLU)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        n = x.shape[1]
        sizes = x.new_full((len(x), 1), n) if mask is None else mask.sum(1, keepdim=True).to(x.dtype)
        return self.readout(torch.cat([self.pool(x, mask), sizes / self.largest], 1))


MODELS = {
    "sort": Architecture(
        "A perceptron on the sorting embedding, with a learned key.",
        SortNetwork,
        {"width": 64, "columns": 8, "key": None, "learn_key": True, "average": True},
    )
}
