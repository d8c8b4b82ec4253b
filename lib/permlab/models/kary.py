"""Exact k-ary Janossy pooling (Murphy 2021, Section 4.4.4)."""

import math
from functools import cache
from itertools import combinations, permutations
from typing import Annotated, Any, Literal, cast

import torch
from torch import Tensor, nn

from permlab._core import Option, PermlabError
from permlab._core.private_apis import is_hooked
from permlab.models.declaration import Architecture
from permlab.models.layers import Embedding, Readout, Shape, Sharpness, Width, element_embedding, readout_layers
from permlab.pooling import JanossyPooling
from permlab.symmetry import MAX_ORDERS

MAX_TUPLES = 50_000
"""For each set. Training on more would take days."""
_MAX_SELECTION_ENTRIES = 2**18
K = Annotated[int, Option("How many elements are read at a time.", 1, 1000)]
Tuples = Annotated[Literal["sorted", "ordered"], Option("Each subset once, sorted, or every ordered tuple.")]


class KAry(nn.Module):
    r"""$\rho$ of the mean of $f$ over k elements at a time. It is invariant, and at k = 1 it is DeepSets.

    `tuples="sorted"` takes each subset once, in increasing order, as the code of Murphy (2021) does.
    `"ordered"` takes every
    ordered tuple, as its Equation 4.13 does, and costs k! times as much.
    """

    latent_layer = "readout.1"

    def __init__(
        self,
        shape: Shape,
        width: Width,
        k: K,
        tuples: Tuples = "sorted",
        readout: Readout = "mlp",
        sharpness: Sharpness = 1.0,
        embedding: Embedding = "learned",
    ) -> None:
        super().__init__()
        self.k, self.tuples = k, tuples
        self._require_few_tuples(shape.largest, MAX_TUPLES)
        lifted = max(100 // k, 8)
        lift = element_embedding(embedding, shape, lifted, sharpness)
        f = nn.Sequential(lift, nn.Flatten(), nn.Linear(k * lifted, width), nn.Tanh())
        self.pool = JanossyPooling(f, k=k, order="subsets" if tuples == "sorted" else "all")
        self.readout = readout_layers(readout, width, shape.outputs)
        self._layers_as_built = _layer_types(self.pool)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        n = x.shape[1] if mask is None else int(mask.sum(1).max())
        self._require_few_tuples(n, MAX_ORDERS)
        is_small = self.k <= n and self._count_tuples(n) * n * self.k <= _MAX_SELECTION_ENTRIES
        if mask is None and is_small and _layer_types(self.pool) == self._layers_as_built and not is_hooked(self.pool):
            return self.readout(self._pool_small_sets(x))
        return self.readout(self.pool(x, mask))

    def _pool_small_sets(self, x: Tensor) -> Tensor:
        """The same as `self.pool(x)`, several times as fast, for the layers that `__init__` has built.

        The linear layer of f is a sum of one part for each place in the tuple. So each element's part for each place
        is computed once, and a matrix of zeros and ones adds up the parts of each tuple.
        """
        lift, _, linear, activation = cast(Any, self.pool.f)
        if self.tuples == "sorted":
            for feature in reversed(range(x.shape[2])):  # Stable sorts, last feature first, sort lexicographically.
                x = x.gather(1, x[..., feature].argsort(dim=1, stable=True)[..., None].expand_as(x))
        parts = torch.einsum("bnl,wkl->nkbw", lift(x), linear.weight.unflatten(1, (self.k, -1)))
        selection = _selection(x.shape[1], self.k, self.tuples, x.device, parts.dtype)
        sums = (selection @ parts.flatten(2).flatten(0, 1)).unflatten(1, (len(x), -1))
        return activation(sums + linear.bias).mean(0)

    def _count_tuples(self, n: int) -> int:
        return (math.comb if self.tuples == "sorted" else math.perm)(n, min(self.k, n))

    def _require_few_tuples(self, n: int, most: int) -> None:
        if self._count_tuples(n) > most:
            raise PermlabError(
                f"a set of {n} elements has more than {most:,} {self.tuples} tuples of {self.k}; "
                "lower k, or train gru, which samples its orders"
            )


def _layer_types(module: nn.Module) -> list[type]:
    return [type(layer) for layer in module.modules()]


@cache  # A CUDA graph reads the matrix at its address, so it must never be freed.
@torch.inference_mode(False)
def _selection(n: int, k: int, tuples: str, device: torch.device, dtype: torch.dtype) -> Tensor:
    """`(tuples, n·k)`: the entry for element i and place j is 1 where a tuple holds that element at that place."""
    listed = torch.tensor(list((combinations if tuples == "sorted" else permutations)(range(n), k)))
    return nn.functional.one_hot(listed, n).mT.flatten(1).to(device, dtype)


MODELS = {
    "k-ary": Architecture(
        "Exact Janossy pooling of a small network that reads k elements at a time.",
        KAry,
        {"width": 30, "k": 2, "tuples": "sorted", "readout": "mlp", "sharpness": 1.0, "embedding": "learned"},
    )
}
