"""Sort pooling with one width for sets of every size."""

import torch
from torch import Tensor

from permlab._core import whole_number
from permlab.pooling.masks import checked_mask
from permlab.pooling.ordering import OrderingPooling
from permlab.symmetry.batches import ArrayLike

MAX_QUANTILES = 10_000


class QuantilePooling(OrderingPooling):
    r"""An invariant pooling that gives sets of every size an output of the same width.

    $$\alpha(X)_{ij} = Q_{1 - i/(q - 1)}(X a_j), \qquad i = 0, \dots, q - 1$$

    It computes the sorting embedding of Balan (2022), and reads each sorted column at evenly spaced quantiles. The
    first quantile is the maximum and the last is the minimum. Between two entries it interpolates linearly, as
    `torch.quantile` does. For a set of q elements it therefore equals `OrderingPooling`. The output does not say how
    large a set is, so add the size as a feature where that matters.

    Args:
        key: The `(d, D)` matrix A, whose columns are the directions a_j.
        quantiles: The number q of quantiles, which is 2 or more.
        learn: Whether the key is trained.

    >>> QuantilePooling([[1.0]], quantiles=3)(torch.tensor([[1.0], [7.0], [2.0], [4.0]]))  # maximum, median, minimum
    tensor([7., 3., 1.])
    """

    def __init__(self, key: ArrayLike, quantiles: int = 16, learn: bool = False) -> None:
        super().__init__(key, learn)
        self.quantiles = whole_number("quantiles", quantiles, 2, MAX_QUANTILES)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Pool sets `(..., n, d)`, with an optional mask `(..., n)`, to `(..., q·D)`. An empty set gives zeros."""
        mask = checked_mask(x, mask)
        columns = super().forward(x, mask).unflatten(-1, (x.shape[-2], -1))
        real = torch.ones_like(x[..., 0], dtype=torch.bool) if mask is None else mask
        last, steps = (real.sum(-1, keepdim=True) - 1).clamp_min(0), self.quantiles - 1
        # Quantile i lies at row i · last / steps. Integer division keeps that exact in every precision.
        scaled = last * torch.arange(self.quantiles, device=x.device)
        above = scaled // steps
        below, share = torch.minimum(above + 1, last), (scaled % steps).to(columns.dtype) / steps
        upper, lower = (columns.take_along_dim(rows[..., None], -2) for rows in (above, below))
        return upper.lerp(lower, share[..., None]).flatten(-2)

    def extra_repr(self) -> str:
        return f"quantiles={self.quantiles}"
