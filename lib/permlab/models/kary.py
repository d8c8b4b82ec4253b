"""Exact k-ary Janossy pooling (Murphy 2021, Section 4.4.4)."""

import math
from typing import Annotated, Literal

from torch import Tensor, nn

from permlab._core import Option, PermlabError
from permlab.models.declaration import Architecture
from permlab.models.layers import Readout, Shape, Sharpness, Width, readout_layers, tanh_lift
from permlab.pooling import JanossyPooling
from permlab.symmetry import MAX_ORDERS

MAX_TUPLES = 50_000
"""For each set. Training on more would take days."""
K = Annotated[int, Option("How many elements are read at a time.", 1, 1000)]
Tuples = Annotated[Literal["sorted", "ordered"], Option("Each subset once, sorted, or every ordered tuple.")]


class KAry(nn.Module):
    r"""$\rho$ of the mean of $f$ over k elements at a time. It is invariant, and at k = 1 it is DeepSets.

    `tuples="sorted"` takes each subset once, in increasing order, as the thesis's code does. `"ordered"` takes every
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
    ) -> None:
        super().__init__()
        self.k, self.tuples = k, tuples
        self._require_few_tuples(shape.largest, MAX_TUPLES)
        lifted = max(100 // k, 8)
        lift = tanh_lift(shape.features, lifted, sharpness)
        f = nn.Sequential(lift, nn.Flatten(), nn.Linear(k * lifted, width), nn.Tanh())
        self.pool = JanossyPooling(f, k=k, order="subsets" if tuples == "sorted" else "all")
        self.readout = readout_layers(readout, width, shape.outputs)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        self._require_few_tuples(x.shape[1] if mask is None else int(mask.sum(1).max()), MAX_ORDERS)
        return self.readout(self.pool(x, mask))

    def _require_few_tuples(self, n: int, most: int) -> None:
        if (math.comb if self.tuples == "sorted" else math.perm)(n, min(self.k, n)) > most:
            raise PermlabError(
                f"a set of {n} elements has more than {most:,} {self.tuples} tuples of {self.k}; "
                "lower k, or train gru, which samples its orders"
            )


MODELS = {
    "k-ary": Architecture(
        "Exact Janossy pooling of a small network that reads k elements at a time.",
        KAry,
        {"width": 30, "k": 2, "tuples": "sorted", "readout": "mlp", "sharpness": 1.0},
    )
}
