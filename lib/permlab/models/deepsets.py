"""DeepSets (Zaheer et al., NeurIPS 2017)."""

from typing import cast

import torch
from torch import Tensor, nn

from permlab._core.private_apis import is_hooked
from permlab.models.declaration import Architecture
from permlab.models.layers import Shape, Width, mlp
from permlab.pooling import SumPooling
from permlab.symmetry.batches import zero_padding


class DeepSets(nn.Module):
    r"""$f(X) = \rho(\sum_i \phi(x_i))$, invariant because a sum is."""

    latent_layer = "rho.1"
    possible_elements: Tensor | None = None
    """A stack of runs sets this to the increasing `(count,)` values that its elements can have, if those are few."""

    def __init__(self, shape: Shape, width: Width) -> None:
        super().__init__()
        self.phi = mlp(shape.features, width, width, width)
        self.pool = SumPooling()
        self.rho = mlp(width, 2 * width, shape.outputs)
        self.scale = shape.usual_size**-0.5  # keeps the sum near unit size

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x = zero_padding(x, mask)
        pooled = self.pool(self.phi(x), mask) if is_hooked(self.phi) or is_hooked(self.pool) else self._pooled(x, mask)
        return self.rho(self.scale * pooled)

    def _pooled(self, x: Tensor, mask: Tensor | None) -> Tensor:
        r"""$\sum_i \phi(x_i)$. The last layer of φ is affine, so it is applied once, to the sum of its inputs.

        With `possible_elements`, the other layers are applied once to each value, and not to each element.
        """
        *layers, last = self.phi
        values = self.possible_elements
        h = x if values is None else values[:, None]
        for layer in layers:
            h = layer(h)
        total = self.pool(h, mask) if values is None else _occurrences(values, x[..., 0], mask) @ h
        count = x.shape[-2] if mask is None else mask.sum(-1, keepdim=True)
        return last(total) + (count - 1) * cast(nn.Linear, last).bias


def _occurrences(values: Tensor, x: Tensor, mask: Tensor | None) -> Tensor:
    """`(batch, count)`: how often each of the increasing `values` occurs in each set of `(batch, n)` numbers."""
    places = torch.searchsorted(values, x.contiguous()).clamp_max(len(values) - 1)
    return x.new_zeros(len(x), len(values)).scatter_add(1, places, zero_padding(torch.ones_like(x), mask))


MODELS = {
    "deepsets": Architecture("A network on each element, a sum, and a network on the sum.", DeepSets, {"width": 64})
}
