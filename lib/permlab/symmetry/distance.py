"""The distance between two sets, whatever order each is listed in."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, require_finite, with_float64
from permlab.symmetry.batches import ArrayLike
from permlab.symmetry.orders import all_orders, permutation_matrix

MAX_ELEMENTS = 10_000
_ENUMERATED = 6  # up to this n, trying every order in one product beats an assignment solver
_CHUNK = 2**22  # the most costs held at once
_SOLVED_CHUNK = 2**19  # the same for the solver, whose passes over them should stay in the processor's cache
_HEADROOM = 2.0**40  # the size to which sets are scaled; sums of its squares still fit in float32
_PRICED = range(30, 2000)  # the sizes at which `_prices` saves the solver more time than it takes
_PRICED_COSTS = 2**15  # with fewer costs than this, `_prices` does not save time either
_SINKHORN_STEPS = (1.0, *[1.5] * 7)  # a step above 1 is over-relaxed, which converges faster


def orbit_distance(x: ArrayLike, y: ArrayLike) -> Tensor:
    r"""The distance between two sets, after their elements are matched in the best way.

    $$d(X, Y) = \min_P \lVert X - P Y \rVert_F$$

    P ranges over all permutation matrices. The orbit of a set is all its reorderings, so this is the distance between
    two orbits (Balan, 2022). It is computed exactly, and is differentiable.

    Args:
        x: Sets of shape `(..., n, d)`. n is at most 10,000, unless d is 1.
        y: Sets with the same n and d. The leading axes of `x` and `y` broadcast.

    Returns:
        Distances of shape `(...)`. Their type is that of the sets, and at least float32.

    >>> orbit_distance([[0.0], [1.0]], [[4.0], [0.0]]).item()
    3.0
    """
    x, y = require_finite(as_tensor(x, "x"), "x"), require_finite(as_tensor(y, "y"), "y")
    leading = zip(x.shape[-3::-1], y.shape[-3::-1], strict=False)
    if x.ndim < 2 or x.shape[-2:] != y.shape[-2:] or any(a != b and 1 not in (a, b) for a, b in leading):
        raise PermlabError(
            f"x has shape {tuple(x.shape)} and y has shape {tuple(y.shape)}; pass sets of one shape "
            "(..., n, d), with x[..., None] for sets of plain numbers"
        )
    if x.shape[-2] > MAX_ELEMENTS and x.shape[-1] > 1:
        raise PermlabError(f"sets of {x.shape[-2]:,} elements exceed the limit of {MAX_ELEMENTS:,}; subsample them")
    floats = [points.dtype if points.is_floating_point() else torch.get_default_dtype() for points in (x, y)]
    dtype, device = torch.promote_types(torch.promote_types(*floats), torch.float32), x.device
    first, second = torch.broadcast_tensors(x, y.to(device))
    if first.is_floating_point() and second.is_floating_point():
        first, second = first.to(dtype), second.to(dtype)
    else:
        first, second = _without_rounding(first.to(with_float64(device)), second.to(with_float64(device)))
    return frobenius_norm(first - align(first, second)).to(dtype).to(device)


def _without_rounding(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers as float64. Where they are too long even for that, both sets are first moved toward 0."""
    if x.dtype == y.dtype == torch.int64 and x.numel():
        lowest = x.amin(-2, keepdim=True).minimum(y.amin(-2, keepdim=True))
        highest = x.amax(-2, keepdim=True).maximum(y.amax(-2, keepdim=True))
        nearest_to_zero = torch.zeros_like(lowest).clamp(lowest, highest)
        x, y = x - nearest_to_zero, y - nearest_to_zero
    return x.double(), y.double()


def frobenius_norm(matrices: Tensor) -> Tensor:
    """The norm over the last two axes, also where the squares of the entries would overflow or underflow."""
    if matrices.numel() == 0:
        return matrices.sum((-2, -1))
    unit = _power_of_two(matrices.detach().abs().amax((-2, -1)))
    return torch.linalg.vector_norm(matrices / unit[..., None, None], dim=(-2, -1)) * unit


def _power_of_two(sizes: Tensor) -> Tensor:
    """A power of two near each size. Dividing by it causes no rounding error."""
    return (sizes.log2().floor() - 1).exp2().clamp_min(torch.finfo(sizes.dtype).tiny)


def align(x: Tensor, y: Tensor) -> Tensor:
    """The rows of `y` in the order that brings them closest to `x`; both are `(..., n, d)`."""
    if x.numel() == 0:
        return y
    return y.gather(-2, matching(x, y)[..., None].expand_as(y))


def matching(x: Tensor, y: Tensor) -> Tensor:
    """The order that brings the rows of `y` closest to `x`, as `(..., n)`."""
    n, d = x.shape[-2:]
    if d == 1:  # on a line, the best matching pairs equal ranks
        x_order, y_order = (points.detach()[..., 0].argsort(stable=True) for points in (x, y))
        return torch.empty_like(y_order).scatter(-1, x_order, y_order)
    rows = max(1, _CHUNK // math.factorial(_ENUMERATED) if n <= _ENUMERATED else _SOLVED_CHUNK // n**2)
    xs, ys = (points.detach().reshape(-1, n, d).split(rows) for points in (x, y))
    return torch.cat([_best_orders(*chunk) for chunk in zip(xs, ys, strict=True)]).view(y.shape[:-1])


def _best_orders(x: Tensor, y: Tensor) -> Tensor:
    # Each pair is scaled so that the squares of its largest and of its smallest differences both fit the type.
    dtype = torch.promote_types(x.dtype, torch.float32)
    points = torch.stack([x, y]).to(dtype)
    x, y = points / _power_of_two(points.abs().amax((0, 2, 3), keepdim=True)) * _HEADROOM
    # The costs are computed from differences. Inner products would lose all precision for sets that nearly agree.
    cost = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist").square_()
    n = cost.shape[-1]
    if n <= _ENUMERATED:
        orders, matrices = _enumeration(n)
        totals = cost.flatten(1) @ matrices.to(cost.device, cost.dtype)
        return orders.to(cost.device)[totals.min(-1).indices]

    from scipy.optimize import linear_sum_assignment

    costs = cost.cpu().double().numpy()
    if n in _PRICED and cost.numel() >= _PRICED_COSTS:
        costs -= _prices(cost).cpu().double().numpy()
    return torch.from_numpy(np.stack([linear_sum_assignment(matrix)[1] for matrix in costs])).to(cost.device)


def _prices(cost: Tensor) -> Tensor:
    """A guess at the dual solution: a price for each column of `(pairs, n, n)` costs, as `(pairs, 1, n)`.

    Every order uses each column once, so subtracting prices changes all totals alike, and the best order stays the
    best. With good prices most rows find their cheapest column free, which spares the solver its long searches.
    These come from a few over-relaxed rounds of Sinkhorn's method. Its temperature is a share of a lower bound on
    the best total, so the prices are never large enough to round away a difference that matters.
    """
    by_row = cost.amin(2, keepdim=True)
    reduced = cost - by_row
    by_column = reduced.amin(1, keepdim=True)
    temperature = 0.35 * (by_row.mT + by_column).mean(2, keepdim=True)
    kernel = reduced.sub_(by_column).mul_(-1 / temperature).clamp_(min=-20).exp_()
    rows = columns = torch.zeros_like(by_column)
    for stride in _SINKHORN_STEPS:
        rows = rows.lerp(-(columns.exp() @ kernel.mT).log(), stride)
        columns = columns.lerp(-(rows.exp() @ kernel).log(), stride)
    return (by_column + temperature * columns).nan_to_num(0, 0, 0)


@cache
def _enumeration(n: int) -> tuple[Tensor, Tensor]:
    orders = all_orders(n)
    return orders, permutation_matrix(orders).flatten(1).T.float().contiguous()
