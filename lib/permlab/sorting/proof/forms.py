"""The quadratic forms of a branch, in coordinates in which its Q is the identity.

In those coordinates ‖x_i − y_j‖² is ‖V_ijᵀ z‖² for a matrix V_ij, provided that x_i = y_j wherever Q vanishes. If not,
no multiple of ‖x_i − y_j‖² stays below Q, and the pair (i, j) can have no weight.
"""

import math
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from permlab.sorting.keys import random_key
from permlab.sorting.proof.certificate import Branch
from permlab.sorting.proof.checker import quadratic_form, whole_columns

_ZERO_EIGENVALUE = 1e-9
"""As a share of the largest. Above it, float64 gives V to about seven digits."""
_ZERO_GAP = 1e-10
_MOST_STRETCH = 1e7
_LONGEST = 10**60
"""An entry of V beyond this could overflow, and its pair could get only a negligible weight."""


class Forms:
    """Computes V for the branches of one key, whose columns are in the order of branching."""

    def __init__(self, key: Tensor, n: int) -> None:
        self.key, self.n = key, n
        # Floats are computed in a basis in which the key's rows are orthonormal, so that a skewed key loses no digits.
        left, values, _ = torch.linalg.svd(key)
        values = torch.nn.functional.pad(values, (0, len(key) - len(values)))
        self.stretch = 1 / values.clamp_min(values[0] / _MOST_STRETCH)
        self.balanced_key = self.stretch[:, None] * (left.T @ key)
        self.generic_key = random_key(*key.shape, seed=2**31)
        self.columns, self.scale = whole_columns(key.tolist())
        x, y = torch.eye(2 * n, dtype=torch.float64).split(n)
        differences = (x[:, None] - y).flatten(0, 1)[:, 1:].contiguous()  # without x_0, which is 0
        self.gaps = torch.kron(differences, torch.eye(len(key), dtype=torch.float64)).view(n * n, len(key), -1)
        """`(n², d, size)`: for each pair (i, j), the map from all coordinates to x_i − y_j."""

    def whitened(self, branches: list[Branch]) -> tuple[Tensor, Tensor]:
        """Vᵀ as `(count, n², d, size)`, and `(count, n²)` flags for the pairs that may have weight.

        Floats cannot tell a zero from a very small number. A zero that a random key shares comes from the matchings
        alone, and is exact. A branch with any other zero is computed again in whole numbers.
        """
        depth, unused = max(map(len, branches)), (-1,) * self.n
        padded = torch.from_numpy(np.array([branch + (unused,) * (depth - len(branch)) for branch in branches]))
        meets = (padded[..., None] == torch.arange(self.n)).flatten(2).double()
        factors, allowed, rank = self._in_floats(self.balanced_key, meets)
        factors = factors * self.stretch[:, None]
        singular = (rank < self.gaps.shape[-1]).nonzero()[:, 0]
        _, generic_allowed, generic_rank = self._in_floats(self.generic_key, meets[singular])
        special = (rank[singular] != generic_rank) | (allowed[singular] != generic_allowed).any(1)
        for index in singular[special].tolist():
            factors[index], allowed[index] = self._in_whole_numbers(branches[index])
        return factors * allowed[..., None, None], allowed

    def _in_floats(self, key: Tensor, meets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`meets` is `(count, columns, n²)`, and says which pairs each column compares. Also returns the rank of Q."""
        seen = torch.einsum("ak,eas->kes", key[:, : meets.shape[1]], self.gaps)
        values, vectors = torch.linalg.eigh(torch.tensordot(meets, seen[..., None] * seen[..., None, :], 2))
        positive = values > _ZERO_EIGENVALUE * values[:, -1:]
        gaps = (self.gaps.flatten(0, 1) @ vectors).unflatten(1, self.gaps.shape[:2])
        allowed = (gaps * ~positive[:, None, None]).square().sum((2, 3)) < _ZERO_GAP
        return gaps * values.rsqrt().where(positive, 0)[:, None, None], allowed, positive.sum(1)

    def _in_whole_numbers(self, branch: Branch) -> tuple[Tensor, Tensor]:
        """With Q = LDLᵀ, V is D^(−1/2) L⁻¹ times the gaps. Bareiss's elimination of [Q | I] gives D and L⁻¹."""
        pairs, d, size = self.gaps.shape
        form = quadratic_form(self.columns, branch, ((0,) * self.n,) * self.n, Fraction(0))
        rows = np.hstack([np.array(form, dtype=object), np.eye(size, dtype=int).astype(object)])
        factors, allowed, previous = np.zeros((pairs, d, size)), np.ones(pairs, dtype=bool), 1
        for k in range(size):
            pivot = rows[k, k]
            x, y = np.concatenate([np.zeros(d, dtype=object), rows[k, size:]]).reshape(2, self.n, d)
            gaps = (x[:, None] - y).reshape(pairs, d)
            if pivot == 0:  # this row of L⁻¹ is a pair of sets on which Q vanishes
                allowed &= (gaps == 0).all(1)
                continue
            # The extra 64 bits make the whole root as precise as a float.
            gaps, root = gaps * (self.scale << 64), math.isqrt(pivot * previous << 128)
            allowed &= (abs(gaps) < _LONGEST * root).all(1)
            factors[allowed, :, k] = gaps[allowed] / root
            rest = rows[k + 1 :, k + 1 :]
            rest[:] = (pivot * rest - np.outer(rows[k + 1 :, k], rows[k, k + 1 :])) // previous
            previous = pivot
        return torch.from_numpy(factors), torch.from_numpy(allowed)
