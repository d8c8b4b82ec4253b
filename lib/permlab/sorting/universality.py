"""Whether a key tells every two different sets apart."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from permlab._core import MAX_SEED, whole_number
from permlab.sorting.any_embedding import WitnessedRatio
from permlab.sorting.collisions import Points, find_collision, with_common_points
from permlab.sorting.keys import as_key
from permlab.sorting.lipschitz import lipschitz
from permlab.sorting.products import doubled_collision, product_collision
from permlab.sorting.ratios import pair_distances, small_key
from permlab.sorting.search.starts import as_pair
from permlab.symmetry.batches import ArrayLike

BUDGET = 300_000
_NEARLY_COLLIDES = 1e-3
"""A key is barely universal if, once it is balanced, some pair has a ratio below this share of σ₁."""
_NEARLY_BLIND = 1e-5
"""The same for the key as it is, whose ratios may be small only because its rows or columns differ in size."""
_UNBALANCED = 30
"""From this imbalance on, the key is also searched as it is.

The imbalance is the key's condition number, times the length of its longest column over that of its shortest.
"""


@dataclass(frozen=True, eq=False)
class Universality:
    """The result of `universality`. It holds for the key exactly as stored: each float is read as an exact fraction."""

    universal: bool | None
    """Whether different sets always have different embeddings. It is None if the budget ran out."""
    n: int
    """The number of points in a set."""
    cleared: int
    """The key is proven universal for sets of up to this many points."""
    nodes: int
    """How many nodes the exact search visited."""
    exact_collision: tuple[Points, Points] | None = None
    """Two `(n, d)` sets of whole numbers with the same embedding."""
    search: "_NumericalSearch | None" = field(default=None, repr=False)
    """The numerical search for pairs that nearly collide. It is None if a pair collides exactly."""
    key: Tensor | None = field(default=None, repr=False)
    """The key in float64, if it has a collision."""

    @cached_property
    def collision(self) -> tuple[Tensor, Tensor] | None:
        """Two `(n, d)` sets in float64 that collide, with a ratio of at most 1e-9 σ₁.

        They are `exact_collision`, scaled down and rounded if its numbers are too long. Rounding can destroy it if two
        columns are nearly parallel. Then this is a collision of more points, or None if none is found within n.
        """
        if self.exact_collision is None or self.key is None:
            return None
        if pair := _in_float64(self.exact_collision, self.key):
            return pair
        units = normalize(self.key, dim=0, eps=1e-300)
        nearly_parallel = int((units.T @ units).abs().triu(1).amax(1).argmax())
        larger = doubled_collision(_fractions(self.key.T).tolist(), nearly_parallel, self.n)
        return _in_float64(with_common_points(larger, self.n), self.key) if larger else None

    @property
    def collision_size(self) -> int | None:
        """How many points of each set make the collision. They come first, and the others are common to both sets."""
        return sum(p != q for p, q in zip(*self.exact_collision, strict=True)) if self.exact_collision else None

    @property
    def near_collision(self) -> tuple[Tensor, Tensor] | None:
        """For a key with fractional entries: two sets whose embeddings agree up to rounding, if any are found."""
        return self.search.rounded_collision if self.search else None

    @property
    def weak_pair(self) -> WitnessedRatio | None:
        """For a key that is barely universal: two sets whose embeddings nearly agree, and their ratio."""
        return self.search.weak_pair if self.search and self.universal else None

    @property
    def only_just(self) -> bool:
        """Whether the key is universal, but a search finds a pair that it barely tells apart."""
        return self.weak_pair is not None

    @property
    def only_by_rounding(self) -> bool:
        """Whether the key is universal only because its entries were rounded."""
        return self.universal is True and self.near_collision is not None

    @property
    def verdict(self) -> str:
        """The result in a sentence."""
        if self.universal is False:
            found = f"Not universal for n = {self.n}, proven: two sets of size {self.collision_size} collide exactly."
            found += "" if self.collision else " Rounded to float64 they do not, so only exact_collision holds them."
            is_least = self.collision_size == self.cleared + 1
            return found if is_least else f"{found} Smaller ones may too; it is proven universal to n = {self.cleared}."
        if self.only_by_rounding:
            return (
                f"Universal for n = {self.n} only through rounding: the stored numbers have no exact collision, "
                "but two different sets have embeddings that agree to the last digits. Treat it as not universal."
            )
        if self.search and (weak := self.weak_pair):
            return (
                f"Universal for n = {self.n}, proven, but only just: no two sets collide exactly, yet a search finds a "
                f"pair with the ratio {weak.ratio:.2g}, witnessed, while the largest ratio is σ₁ = "
                f"{self.search.upper:.4g}. A little noise would hide the difference between those two sets."
            )
        if self.universal:
            return f"Universal for n = {self.n}, proven in exact arithmetic."
        near = " The numerical search found two sets that collide up to rounding." if self.near_collision else ""
        return f"Undecided for n = {self.n} after {self.nodes:,} nodes; proven universal to n = {self.cleared}.{near}"


def universality(key: ArrayLike, n: int, *, budget: int = BUDGET, seed: int = 0) -> Universality:
    """Decide whether a key is universal, which means that different sets always get different sorting embeddings.

    The notion is from Balan (2022). The decision is a proof, by a search or by a formula, both in exact arithmetic.

    Args:
        key: The `(d, D)` matrix A.
        n: The number of points in a set, at most 64.
        budget: The most search nodes to visit. The default runs out in 10 to 30 seconds.
        seed: For the numerical search that looks for a pair that nearly collides. It runs when it is first needed.

    Returns:
        A `Universality`, with the answer `universal`, a `collision` if there is one, and a `verdict` in words.

    >>> [universality([[1, 0, 1], [0, 1, 1]], n).universal for n in (2, 3)]
    [True, False]
    """
    matrix, stored = small_key(key, n), as_key(key).detach().cpu()
    columns = [[Fraction(entry) for entry in column] for column in stored.T.tolist()]
    # A formula may give a collision at once. The search then only looks for a smaller one.
    product = product_collision(columns, n)
    found = find_collision(columns, len(product[0]) - 1 if product else n, whole_number("budget", budget, 1, 10**12))
    if collision := found.collision or product:
        return Universality(False, n, found.cleared, found.nodes, with_common_points(collision, n), key=matrix)

    fractional = stored.is_floating_point() and not torch.equal(matrix, matrix.round())
    precision = 64 * torch.finfo(stored.dtype).eps if fractional else 0.0
    search = _NumericalSearch(matrix, n, precision, whole_number("seed", seed, 0, MAX_SEED))
    return Universality(True if found.cleared == n else None, n, found.cleared, found.nodes, None, search)


def _fractions(values: Tensor) -> np.ndarray:
    return np.vectorize(Fraction, otypes=[object])(values.detach().cpu().numpy())


def _in_float64(collision: tuple[Points, Points], key: Tensor) -> tuple[Tensor, Tensor] | None:
    """The rounded sets, if they still collide, both in float64 and in exact arithmetic."""
    x, y = pair = as_pair(collision)
    before, after = map(float, pair_distances(x, y, key))
    exact = float(np.abs(np.diff(np.sort(_fractions(pair) @ _fractions(key), axis=1), axis=0)).max())
    return (x, y) if before and max(after, exact) <= 1e-9 * before * torch.linalg.matrix_norm(key, 2) else None


@dataclass(frozen=True, eq=False)
class _NumericalSearch:
    """The search takes far longer than most exact verdicts, so each of its results is computed on first use."""

    key: Tensor
    n: int
    precision: float
    """The relative error with which the key's entries may have been rounded. It is 0 for whole numbers."""
    seed: int

    @property
    def rounded_collision(self) -> tuple[Tensor, Tensor] | None:
        if self.precision and self.balanced.ratio < max(1e-11, self.precision):
            return self.balanced.witness
        return None

    @property
    def upper(self) -> float:
        """σ₁, the largest ratio of any pair."""
        return float(torch.linalg.matrix_norm(self.key, 2))

    @cached_property
    def weak_pair(self) -> WitnessedRatio | None:
        """The worst pair under the balanced key may have a large ratio under a skewed key, so that is searched too."""
        found = []
        if self.rounded_collision or self.balanced.ratio < _NEARLY_COLLIDES:
            before, after = pair_distances(*self.balanced.witness, self.key)
            found.append(WitnessedRatio(float(after / before), self.balanced.witness))
        lengths, values = self.key[:, self.key.any(0)].norm(dim=0), torch.linalg.svdvals(self.key)
        if lengths.max() / lengths.min() * values[0] / values[-1] >= _UNBALANCED:
            plain = self._least_ratio(self.key)
            if found or plain.ratio < _NEARLY_BLIND:
                found.append(WitnessedRatio(plain.ratio * self.upper, plain.witness))
        return min(found, key=lambda pair: pair.ratio, default=None)

    @cached_property
    def balanced(self) -> WitnessedRatio:
        """The worst pair, with its ratio under the balanced key as a share of σ₁.

        Scaling a column changes no collision, and neither does a change of basis. So the key is balanced before the
        search, in order that one which is merely skewed is not taken for one that collides.
        """
        key = self.key[:, self.key.any(0)]
        basis = torch.diag(1 / key.norm(dim=1))
        left, values, _ = torch.linalg.svd(normalize(basis @ key, dim=0, eps=1e-300), full_matrices=False)
        if values[-1] < max(self.precision, 1e-15) * values[0]:
            unseen = normalize(left[:, -1] @ basis, dim=0).repeat(self.n, 1)
            return WitnessedRatio(float(values[-1] / values[0]), (torch.zeros_like(unseen), unseen))
        basis = (left / values).T @ basis
        found = self._least_ratio(normalize(basis @ key, dim=0, eps=1e-300))
        x, y = found.witness
        return WitnessedRatio(found.ratio, (x @ basis, y @ basis))

    def _least_ratio(self, key: Tensor) -> WitnessedRatio:
        """The ratio is a share of σ₁."""
        result = lipschitz(key, self.n, seed=self.seed, starts=64, steps=60, proof_nodes=0, device="cpu")
        return WitnessedRatio(result.lower_witnessed / result.upper, result.witness)
