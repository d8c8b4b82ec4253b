"""Whether a key tells every two different sets apart."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from permlab._core import whole_number
from permlab.sorting.collisions import Points, find_collision
from permlab.sorting.keys import as_key
from permlab.sorting.lipschitz import lipschitz
from permlab.sorting.ratios import checked_key
from permlab.sorting.search.starts import as_pair

BUDGET = 300_000


@dataclass(frozen=True, eq=False)
class Universality:
    """A proven verdict on the key exactly as it is stored, with each float read as the fraction that it is."""

    universal: bool | None
    """None if the budget ran out."""
    n: int
    cleared: int
    """The key is proven universal for sets of up to this many points."""
    nodes: int
    exact_collision: tuple[Points, Points] | None = None
    """Two `(n, d)` sets of whole numbers with the same embedding."""
    near_collision: tuple[Tensor, Tensor] | None = None
    """For a key that is not whole: two sets whose embeddings agree to its precision, if the search finds any."""

    @property
    def collision(self) -> tuple[Tensor, Tensor] | None:
        """`exact_collision` in float64. Numbers too long for that are scaled down and rounded."""
        if self.exact_collision is None:
            return None
        x, y = as_pair(self.exact_collision)
        return x, y

    @property
    def only_by_rounding(self) -> bool:
        """Whether the key is universal only because its entries were rounded."""
        return self.universal is True and self.near_collision is not None

    @property
    def verdict(self) -> str:
        if self.universal is False:
            return f"Not universal for n = {self.n}, proven: two sets of size {self.cleared + 1} collide exactly."
        if self.only_by_rounding:
            return (
                f"Universal for n = {self.n} only through rounding: the stored numbers have no exact collision, "
                "but two different sets have embeddings that agree to the last digits. Treat it as not universal."
            )
        if self.universal:
            return f"Universal for n = {self.n}, proven in exact arithmetic."
        near = " The numerical search found two sets that collide up to rounding." if self.near_collision else ""
        return f"Undecided for n = {self.n} after {self.nodes:,} nodes; proven universal to n = {self.cleared}.{near}"


def universality(key: Any, n: int, *, budget: int = BUDGET, seed: int = 0) -> Universality:
    """Decide whether the sorting embedding is injective on sets of `n` points.

    Args:
        budget: The most search nodes to visit. The default runs out in 10 to 30 seconds.
        seed: For the numerical search that checks a key of fractions for a collision hidden by rounding.

    >>> [universality([[1, 0, 1], [0, 1, 1]], n).universal for n in (2, 3)]
    [True, False]
    """
    matrix, stored = checked_key(key, n), as_key(key).detach().cpu()
    columns = [[Fraction(entry) for entry in column] for column in stored.T.tolist()]
    found = find_collision(columns, n, whole_number("budget", budget, 1, 10**12))
    if found.collision:
        x, y = (points + [[0] * len(matrix)] * (n - len(points)) for points in found.collision)
        return Universality(False, n, found.cleared, found.nodes, (x, y))

    fractional = stored.is_floating_point() and not torch.equal(matrix, matrix.round())
    near = _near_collision(matrix, n, 64 * torch.finfo(stored.dtype).eps, seed) if fractional else None
    return Universality(True if found.cleared == n else None, n, found.cleared, found.nodes, None, near)


def _near_collision(key: Tensor, n: int, precision: float, seed: int) -> tuple[Tensor, Tensor] | None:
    """Scaling a column changes no collision, and neither does a change of basis.

    So the key is balanced before the search, lest one that is merely skewed pass for one that collides.
    """
    key = key[:, key.any(0)]
    basis = torch.diag(1 / key.norm(dim=1))
    left, values, _ = torch.linalg.svd(normalize(basis @ key, dim=0, eps=1e-300), full_matrices=False)
    if values[-1] < precision * values[0]:
        return key.new_zeros(n, len(key)), normalize(left[:, -1] @ basis, dim=0).repeat(n, 1)
    basis = (left / values).T @ basis
    result = lipschitz(normalize(basis @ key, dim=0, eps=1e-300), n, seed=seed, starts=64, steps=60, device="cpu")
    x, y = result.witness
    return (x @ basis, y @ basis) if result.lower_witnessed < max(1e-11, precision) else None
