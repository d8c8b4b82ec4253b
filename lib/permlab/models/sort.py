"""A network on the sorting embedding (Balan 2022)."""

from typing import Annotated, Any

import torch
from torch import Tensor, nn

from permlab._core import Option, PermlabError
from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Width, mlp
from permlab.pooling import OrderingPooling
from permlab.sorting.keys import as_key, parse_key

MAX_RANKS = 20


def _stored_key(key: Any) -> list[list[float]] | None:
    return None if key is None else as_key(parse_key(key) if isinstance(key, str) else key).tolist()


Columns = Annotated[int, Option("Columns of the random key that training starts from.", 1, 1000)]
Key = Annotated[Any, Option("A key to start from, in place of a random one.", convert=_stored_key)]
LearnKey = Annotated[bool, Option("Whether the key is trained.")]


class SortNetwork(nn.Module):
    """A perceptron on the sorting embedding. The key starts as `key`, or else as random unit columns.

    Each sorted column is read at evenly spaced ranks, so that a weight meets the same quantile in sets
    of every size. For sets of one size, up to `MAX_RANKS`, those are simply all its entries.
    """

    latent_layer = "readout.3"

    def __init__(self, shape: Shape, width: Width, columns: Columns, key: Key, learn_key: LearnKey) -> None:
        super().__init__()
        if key is None:
            key = nn.functional.normalize(torch.randn(shape.features, columns), dim=0)
        self.pool = OrderingPooling(key, learn_key)
        rows, columns = self.pool.key.shape
        if rows != shape.features:
            raise PermlabError(
                f"the key has {rows} rows but this task's elements have {shape.features} features; "
                f"pass a key of shape ({shape.features}, D)"
            )
        self.ranks, self.largest = min(shape.largest, MAX_RANKS), shape.largest
        self.readout = mlp(self.ranks * columns + 1, width, width, shape.outputs, activation=nn.SiLU)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        n = x.shape[1]
        sizes = x.new_full((len(x), 1), n) if mask is None else mask.sum(1, keepdim=True).to(x.dtype)
        places = (sizes - 1) * torch.arange(self.ranks, device=x.device) / (self.ranks - 1)
        interpolation = (1 - (places[..., None] - torch.arange(n, device=x.device)).abs()).relu()
        quantiles = interpolation @ self.pool(x, mask).unflatten(1, (n, -1))
        return self.readout(torch.cat([quantiles.flatten(1), sizes / self.largest], 1))


MODELS = {
    "sort": Architecture(
        "A perceptron on the sorting embedding, with a learned key.",
        SortNetwork,
        {"width": 64, "columns": 8, "key": None, "learn_key": True},
    )
}
