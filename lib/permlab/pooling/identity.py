"""No pooling at all. It is the baseline against which the other poolings are compared."""

from torch import Tensor, nn

from permlab.pooling.masks import checked_mask
from permlab.symmetry.batches import pack


class IdentityPooling(nn.Module):
    r"""$\alpha(X) = X$, flattened from `(..., n, d)` to `(..., n·d)` with zeros last. Depends on order."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return pack(x, checked_mask(x, mask)).flatten(-2)
