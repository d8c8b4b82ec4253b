"""The Wasserstein distance, which compares sets of different sizes."""

import math

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, require_finite
from permlab.symmetry.batches import ArrayLike
from permlab.symmetry.distance import MAX_ELEMENTS, frobenius_norm, orbit_distance

Plan = tuple[Tensor, Tensor, Tensor]
"""The moves of a transport plan: for each, a row of the first set, a row of the second, and the mass that moves."""
_SMALL_TOTAL = 0.01
"""A plan is solved again if it costs less than this share of the most expensive move."""


def wasserstein_distance(x: ArrayLike, y: ArrayLike) -> Tensor:
    r"""The 2-Wasserstein distance between two sets, which may have different sizes.

    $$W_2(X, Y)^2 = \min_T \sum_{ij} T_{ij} \lVert x_i - y_j \rVert^2$$

    Each set has the total mass 1, spread evenly over its points, and T ranges over all ways to move the one mass onto
    the other. For two sets of n points it is `orbit_distance` divided by √n. It ignores the size of a set: {a} and
    {a, a} are at distance 0. It is computed exactly, and is differentiable.

    Args:
        x: One set, of shape `(n, d)`.
        y: One set, of shape `(m, d)`. n and m are at most 10,000, unless d is 1.

    Returns:
        The distance, as a tensor without axes. Its type is that of the sets, and at least float32.

    >>> wasserstein_distance(torch.tensor([[0.0]]), torch.tensor([[-3.0], [3.0]])).item()
    3.0
    """
    x, y = require_finite(as_tensor(x, "x"), "x"), require_finite(as_tensor(y, "y"), "y")
    if x.ndim != 2 or x.shape[1:] != y.shape[1:] or 0 in (x.numel(), y.numel()):
        raise PermlabError(
            f"x has shape {tuple(x.shape)} and y has shape {tuple(y.shape)}; pass two sets of shapes (n, d) and (m, d) "
            "that are not empty, with x[..., None] for sets of plain numbers"
        )
    if (largest := max(len(x), len(y))) > MAX_ELEMENTS and x.shape[1] > 1:
        raise PermlabError(f"a set of {largest:,} elements exceeds the limit of {MAX_ELEMENTS:,}; subsample it")
    if len(x) == len(y):
        return orbit_distance(x, y) / math.sqrt(len(x))
    dtype = torch.promote_types(torch.promote_types(x.dtype, y.dtype), torch.float32)
    first, second = x.cpu().double(), y.cpu().double()
    return frobenius_norm(moves(first, second, best_plan(first, second))).to(x.device, dtype)


def moves(x: Tensor, y: Tensor, plan: Plan) -> Tensor:
    """The vector of each move of a plan, times the root of its mass. The squared norm of these is the plan's cost."""
    sources, targets, masses = (part.to(x.device) for part in plan)
    return (x[sources] - y[targets]) * masses.sqrt()[:, None]


def plan_by_rank(n: int, m: int) -> Plan:
    """The best plan between n and m sorted numbers: each quantile of the first moves to the same of the second."""
    ends = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    return torch.from_numpy(ends[:-1] // m), torch.from_numpy(ends[:-1] // n), torch.from_numpy(np.diff(ends) / (n * m))


def best_plan(x: Tensor, y: Tensor) -> Plan:
    """The cheapest plan between the sets `(n, d)` and `(m, d)`, which are in float64."""
    first, second, n, m = x.numpy(force=True), y.numpy(force=True), len(x), len(y)
    if x.shape[1] == 1:
        sources, targets, masses = plan_by_rank(n, m)
        x_order, y_order = (torch.from_numpy(points[:, 0].argsort()) for points in (first, second))
        return x_order[sources], y_order[targets], masses

    from ot import emd
    from scipy.spatial.distance import cdist

    # The solver's tolerance is absolute, so the costs are scaled to at most 1. The first scaling keeps squares finite.
    unit = 2.0 ** (math.frexp(max(np.abs(first).max(), np.abs(second).max()))[1] - 1)
    costs = cdist(first / unit, second / unit, "sqeuclidean")
    while True:
        costs /= costs.max() or 1
        # With whole masses the plan is exact. A rounding error of 1e-16 in a mass would add 1e-8 to a distance.
        flows = emd(np.full(n, float(m)), np.full(m, float(n)), costs, numItermax=2**31 - 1, center_dual=False)
        if not 0 < (total := np.vdot(flows, costs)) < _SMALL_TOTAL:
            break
        # The solver may have overlooked small costs beside large ones. No better plan has a move that costs more than
        # this whole plan, so such costs can be lowered. The small ones are then large enough to be seen.
        costs.clip(max=2 * total, out=costs)
    rows, columns = flows.nonzero()
    return torch.from_numpy(rows), torch.from_numpy(columns), torch.from_numpy(flows[rows, columns] / (n * m))
