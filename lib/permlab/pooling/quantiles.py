"""Sort pooling with one width for sets of every size."""

from typing import Any

import torch
from torch import Tensor

from permlab._core import whole_number
from permlab.pooling.masks import checked_mask
from permlab.pooling.ordering import OrderingPooling
from permlab.symmetry.batches import ArrayLike

MAX_QUANTILES = 10_000


class QuantilePooling(OrderingPooling):
    r"""An invariant pooling that gives sets of every size an output of the same width.

    $$\alpha(X)_{ij} = q \int_{i/q}^{(i + 1)/q} Q_{1 - t}(X a_j) \, dt, \qquad i = 0, \dots, q - 1$$

    Here Q is the quantile function. The pooling computes the sorting embedding of Balan (2022), cuts each sorted
    column into q intervals of equal length, and returns the mean of each, beginning with the largest. An entry that
    lies in two intervals is shared between them, so every element has the same weight. For a set of q elements it
    equals `OrderingPooling`. The output does not say how large a set is, so add the size as a feature where that
    matters.

    Args:
        key: The `(d, D)` matrix A, whose columns are the directions a_j.
        quantiles: The number q of intervals, which is 2 or more.
        learn: Whether the key is trained.
        average: With False, each column is read at q evenly spaced ranks, from its maximum to its minimum, as
            `torch.quantile` does. The entries between those ranks are then ignored. This choice is saved with the
            weights, and weights that version 0.1.0 saved load with False.

    >>> QuantilePooling([[1.0]], quantiles=2)(torch.tensor([[1.0], [7.0], [2.0], [4.0]]))  # the upper and lower half
    tensor([5.5000, 1.5000])
    """

    average = False
    """Serves a whole module that version 0.1.0 pickled, which has no such attribute of its own."""

    def __init__(self, key: ArrayLike, quantiles: int = 16, learn: bool = False, *, average: bool = True) -> None:
        super().__init__(key, learn)
        self.quantiles, self.average = whole_number("quantiles", quantiles, 2, MAX_QUANTILES), average

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Pool sets `(..., n, d)`, with an optional mask `(..., n)`, to `(..., q·D)`. An empty set gives zeros."""
        mask = checked_mask(x, mask)
        if x.shape[-2] == 0:  # A set of one point at the origin gives zeros too.
            x, mask = x.sum(-2, keepdim=True), None
        columns = super().forward(x, mask).unflatten(-1, (x.shape[-2], self.key.shape[1]))
        if mask is None and x.shape[-2] == self.quantiles:  # Each interval is one entry.
            return columns.flatten(-2)
        real = torch.ones_like(x[..., 0], dtype=torch.bool) if mask is None else mask
        read = _means_of_intervals if self.average else _values_at_ranks
        return read(columns, real.sum(-1, keepdim=True).clamp_min(1), self.quantiles).flatten(-2)

    def get_extra_state(self) -> Tensor:
        """`average`, for the `state_dict`. It is a tensor, so that every format for weights can hold it."""
        return torch.tensor(float(self.average))

    def set_extra_state(self, state: Tensor) -> None:
        """Take `average` from a `state_dict`."""
        self.average = bool(state > 0.5)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if f"{prefix}key" in state_dict:  # Version 0.1.0 stored only the key, and did not average.
            state_dict.setdefault(f"{prefix}_extra_state", torch.tensor(0.0))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        return f"quantiles={self.quantiles}" + ("" if self.average else ", average=False")


def _means_of_intervals(columns: Tensor, sizes: Tensor, q: int) -> Tensor:
    """From sorted columns `(..., n, D)` that end in zeros, and their `(..., 1)` sizes, to `(..., q, D)`."""
    # Lay a column of s entries along a line of length s·q. Each entry then has length q and each interval length s,
    # so all ends are whole numbers, which are exact in every precision.
    entries, intervals = (torch.arange(count, device=columns.device) for count in (columns.shape[-2], q))
    wide = columns.to(torch.promote_types(columns.dtype, torch.float32))

    def weighted(values: Tensor, lengths: Tensor) -> Tensor:
        return values * (lengths.to(wide.dtype) / sizes)[..., None]

    # An interval begins with the rest of an entry that began before it, if there is one.
    starts = intervals * sizes
    rests = weighted(wide.take_along_dim((starts // q)[..., None], -2), (-starts % q).minimum(sizes))
    # Then each entry adds to the interval in which it begins, as far as that interval reaches.
    homes = (entries * q // sizes).clamp_max(q - 1)
    beginnings = weighted(wide, (sizes - entries * q % sizes).clamp_max(q))
    return rests.scatter_add(-2, homes[..., None].expand_as(wide), beginnings).to(columns.dtype)


def _values_at_ranks(columns: Tensor, sizes: Tensor, q: int) -> Tensor:
    """With the same shapes, the values at q evenly spaced ranks. Between two entries it interpolates linearly."""
    last, steps = sizes - 1, q - 1
    # Quantile i lies at row i · last / steps. Integer division keeps that exact in every precision.
    scaled = last * torch.arange(q, device=columns.device)
    above = scaled // steps
    below, share = torch.minimum(above + 1, last), (scaled % steps).to(columns.dtype) / steps
    upper, lower = (columns.take_along_dim(rows[..., None], -2) for rows in (above, below))
    return upper.lerp(lower, share[..., None])
