"""Networks that lay a set out as one vector: as it comes, or sorted."""

from typing import Any

import torch
from torch import Tensor, nn

from permlab._core.errors import PermlabError
from permlab.models.layers import PaddedLinear, Shape, mlp
from permlab.pooling.identity import IdentityPooling
from permlab.pooling.ordering import OrderingPooling
from permlab.symmetry.batches import Graphs

MAX_RANKS = 20


class MLP(nn.Module):
    """A perceptron on the elements in the order given. Nothing makes it invariant."""

    latent_layer = "readout.1"

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.pool = IdentityPooling()
        self.hidden = nn.Sequential(PaddedLinear(shape.largest * shape.features, width), nn.ReLU())
        self.readout = mlp(width, width, shape.outputs)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.readout(self.hidden(self.pool(x, mask)))


class GraphMLP(MLP):
    """The same on a graph as one vector: its nodes' features and its adjacency, both filled up with zeros."""

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__(shape, width)
        self.edges = PaddedLinear(shape.largest**2, width, bias=False)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:  # type: ignore[override]
        graphs = Graphs(x, adj, mask).trimmed().zeroed()
        # Entries are listed by their later node, so that those of a smaller graph come first and padding last.
        places = torch.arange(graphs.n, device=x.device)
        listed = torch.maximum(places[:, None], places).flatten().argsort(stable=True)
        linear, activation = self.hidden
        return self.readout(activation(linear(graphs.x.flatten(1)) + self.edges(graphs.adj.flatten(1)[:, listed])))


def flat_mlp(shape: Shape, width: int) -> MLP:
    return (GraphMLP if shape.edges else MLP)(shape, width)


class SortNetwork(nn.Module):
    """A perceptron on the sorting embedding. The key starts as `key`, or else as random unit columns.

    Each sorted column is read at evenly spaced ranks, so that a weight meets the same quantile in sets
    of every size. For sets of one size, up to `MAX_RANKS`, those are simply all its entries.
    """

    latent_layer = "readout.3"

    def __init__(self, shape: Shape, width: int, columns: int, key: Any, learn_key: bool) -> None:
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
