"""Sum pooling."""

from torch import Tensor, nn

from permlab.pooling.masks import checked_mask
from permlab.symmetry.batches import zero_padding


class SumPooling(nn.Module):
    r"""$\alpha(X) = \mathbf{1}^\top X$, from `(..., n, d)` to `(..., d)`. Invariant."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return zero_padding(x, checked_mask(x, mask)).sum(-2)
