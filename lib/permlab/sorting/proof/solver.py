"""The semidefinite programs of many branches, solved as one batch by a primal-dual interior-point method.

A doubly stochastic matrix is a mixture of permutations. With C_P = Σ_i V_{i,P(i)} V_{i,P(i)}ᵀ, a branch's program is

    maximise t = Σ_P w_P     subject to   w ≥ 0   and   S = I − Σ_P w_P C_P ⪰ 0,

and its dual is to minimise the trace of Z ⪰ 0, subject to z_P = ⟨C_P, Z⟩ − 1 ≥ 0. Every iterate is feasible for both,
so it brackets the optimum, and a branch leaves the batch as soon as its bracket is good enough.
"""

import math
from functools import cache

import torch
from torch import Tensor

from permlab.symmetry import all_orders
from permlab.symmetry.orders import permutation_matrix

TOTAL = 2**30
"""The sum of each row and column of the weights, once they are whole numbers."""
_MOST_ITERATIONS = 40
_STEP_SHARE = 0.93
"""A step goes this share of the way to the boundary of the feasible set."""
_CENTRING = 0.05
"""A step aims at this share of the present duality gap."""
_NEGLIGIBLE = 1e7
"""A permutation that costs this many times the cheapest could add almost nothing to t, and is left out."""


@cache
def _incidence(n: int) -> Tensor:
    """`(n!, n²)`: each permutation matrix as a row."""
    return permutation_matrix(all_orders(n)).flatten(1).double()


def solve(factors: Tensor, allowed: Tensor, enough: float, tolerance: Tensor) -> tuple[Tensor, Tensor]:
    """The best t for each branch, in floating point.

    Args:
        factors: The matrices Vᵀ that `Forms.whitened` returns.
        allowed: Its flags for the pairs that may have weight.
        enough: A branch whose t reaches this is improved no further.
        tolerance: For each branch, the share by which its t may fall short of the optimum.

    Returns:
        t as `(count,)`, and the weights as `(count, n, n)` whole numbers whose rows and columns sum to `TOTAL`.
    """
    n = math.isqrt(factors.shape[1])
    incidence = _incidence(n)
    costs = factors.square().sum((2, 3)) @ incidence.T  # the traces of C_P
    costs = costs.masked_fill((~allowed).double() @ incidence.T > 0, torch.inf)
    cheapest, favourite = costs.min(1)
    values, mixtures = torch.zeros_like(cheapest), torch.zeros_like(costs)
    if (positive := cheapest.isfinite()).any():
        unit = cheapest[positive]
        scaled, relative = factors[positive] * unit.rsqrt().view(-1, 1, 1, 1), costs[positive] / unit[:, None]
        found, mixtures[positive] = _interior_point(scaled, relative, enough * unit, tolerance[positive])
        values[positive] = found / unit
    whole = (mixtures * TOTAL).floor()
    whole[torch.arange(len(whole)), favourite] += TOTAL - whole.sum(1)
    return values, (whole @ incidence).long().view(-1, n, n)


def _interior_point(factors: Tensor, costs: Tensor, enough: Tensor, tolerance: Tensor) -> tuple[Tensor, Tensor]:
    """The best t that each branch reached, and its w divided by its sum. The least of a branch's `costs` is 1."""
    batch = _Iterates(factors, costs)
    best, mixtures, active = torch.zeros_like(enough), torch.zeros_like(costs), torch.arange(len(costs))
    for _ in range(_MOST_ITERATIONS):
        lower, upper = batch.bracket()
        better = lower > best[active]
        best[active[better]] = lower[better]
        mixtures[active[better]] = (batch.w / batch.w.sum(1, keepdim=True))[better]
        going = (lower < enough[active]) & (lower < (1 - tolerance[active]) * upper) & batch.sound
        if not going.any():
            break
        active = active[going]
        batch.keep(going)
        batch.step()
    return best, mixtures


class _Iterates:
    """The variables w, Z and z of the branches that are still being solved. The first axis counts the branches."""

    def __init__(self, factors: Tensor, costs: Tensor) -> None:
        count, self.pairs, self.d, size = factors.shape
        self.incidence = _incidence(math.isqrt(self.pairs))
        self.identity = torch.eye(size, dtype=torch.float64)
        self.factors, self.usable = factors.flatten(1, 2), costs < _NEGLIGIBLE
        self.Z, self.z = 2 * self.identity.repeat(count, 1, 1), (2 * costs - 1).where(self.usable, 1)
        w = self.usable / self.z
        self.w = 0.7 * w / torch.linalg.eigvalsh(self.combined(w))[:, -1:]
        self.sound = torch.ones(count, dtype=torch.bool)
        """False once rounding has spoiled a step."""

    def keep(self, chosen: Tensor) -> None:
        self.factors, self.usable = self.factors[chosen], self.usable[chosen]
        self.w, self.Z, self.z = self.w[chosen], self.Z[chosen], self.z[chosen]

    def combined(self, w: Tensor) -> Tensor:
        """Σ_P w_P C_P."""
        return self.factors.mT @ ((w @ self.incidence).repeat_interleave(self.d, 1)[..., None] * self.factors)

    def products(self, matrix: Tensor) -> Tensor:
        """⟨C_P, matrix⟩ for each P."""
        return ((self.factors @ matrix) * self.factors).view(len(matrix), self.pairs, -1).sum(2) @ self.incidence.T

    def bracket(self) -> tuple[Tensor, Tensor]:
        """The values of w and of Z, once each is scaled to the boundary of its feasible set."""
        lower = self.w.sum(1) / torch.linalg.eigvalsh(self.combined(self.w))[:, -1]
        return lower, self.Z.diagonal(0, 1, 2).sum(1) / (1 + self.z.where(self.usable, torch.inf).amin(1))

    def step(self) -> None:
        """A predictor and a second-order corrector, in the direction known as HKM."""
        w, Z, z, usable = self.w, self.Z, self.z, self.usable
        S, per_weight = self.identity - self.combined(w), (1 / w).where(usable, 0)
        (S_root, S_sound), (Z_root, Z_sound) = self._inverse_root(S), self._inverse_root(Z)
        S_inverse = S_root.mT @ S_root
        curvature = self._curvature(S_inverse)
        curvature.diagonal(0, 1, 2).add_(z * per_weight + ~usable)
        newton, failed = torch.linalg.cholesky_ex(curvature)
        self.sound = S_sound & Z_sound & (failed == 0)

        def direction(matrix_target: Tensor, vector_target: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            """The Newton step toward Z = matrix_target and z = vector_target, which are μ·S⁻¹ and μ/w on the path."""
            residual = usable * (1 - self.products(matrix_target) + vector_target)
            dw = torch.cholesky_solve(residual[..., None], newton)[..., 0]
            dS = -self.combined(dw)
            dZ = matrix_target - Z - S_inverse @ dS @ Z
            return dw, dS, (dZ + dZ.mT) / 2, usable * (vector_target - z - z * per_weight * dw)

        dw, dS, dZ, dz = direction(torch.zeros_like(Z), torch.zeros_like(z))
        gap = ((S * Z).sum((1, 2)) + (w * z).sum(1)) / (len(self.identity) + usable.sum(1))
        mu = _CENTRING * gap[:, None]
        dw, dS, dZ, dz = direction(S_inverse @ (mu[..., None] * self.identity - dS @ dZ), (mu - dw * dz) * per_weight)
        primal = self._step_length(S_root @ dS @ S_root.mT, dw * per_weight)
        dual = self._step_length(Z_root @ dZ @ Z_root.mT, dz / z)
        self.w = w + (primal[:, None] * dw).where(self.sound[:, None], 0)
        self.Z, self.z = Z + dual[:, None, None] * dZ, z + dual[:, None] * dz

    def _curvature(self, S_inverse: Tensor) -> Tensor:
        """The trace of C_P Z C_P′ S⁻¹, for every two usable permutations."""
        V = self.factors
        entries = (V @ S_inverse @ V.mT) * (V @ self.Z @ V.mT)
        sums = torch.eye(self.pairs, dtype=V.dtype).repeat_interleave(self.d, 1)  # over the d rows of each pair
        rows = self.incidence * self.usable[..., None]
        return rows @ (sums @ entries @ sums.T) @ rows.mT

    def _inverse_root(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """L⁻¹ for matrix = LLᵀ, and whether the matrix was positive definite."""
        root, failed = torch.linalg.cholesky_ex(matrix)
        return torch.linalg.solve_triangular(root, self.identity, upper=False), failed == 0

    @staticmethod
    def _step_length(matrix_change: Tensor, vector_change: Tensor) -> Tensor:
        """The step, at most 1, that keeps I + step·matrix_change and 1 + step·vector_change positive."""
        steepest = torch.linalg.eigvalsh(matrix_change.nan_to_num(0, 0, 0))[:, 0].minimum(vector_change.amin(1))
        return _STEP_SHARE / (-steepest).clamp_min(_STEP_SHARE)
