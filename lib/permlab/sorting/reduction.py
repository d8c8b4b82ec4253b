"""Compressing a sorting embedding to 2nd numbers with a random linear map."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, Seed, as_generator, whole_number
from permlab.sorting.any_embedding import WitnessedRatio, search_ratio
from permlab.sorting.embedding import sort_embedding
from permlab.sorting.lipschitz import lipschitz
from permlab.sorting.proof.prover import PROOF_NODES
from permlab.sorting.ratios import small_key
from permlab.symmetry import orbit_distance
from permlab.symmetry.batches import ArrayLike


@dataclass(frozen=True, eq=False)
class ReducedConstants:
    """Bounds on the Lipschitz constants of a `Reduction`."""

    upper_proven: float
    """The upper constant is at most this: σ₁(B)·σ₁(A), the product of the largest singular values."""
    upper: WitnessedRatio
    """The pair with the largest ratio that was found. The upper constant is at least that ratio."""
    lower: WitnessedRatio
    """The pair with the least ratio that was found. The lower constant is at most that ratio."""
    lower_proven: float
    """The lower constant is at least this: the key's bound times B's least singular value, or 0 if B is wide."""


@dataclass(frozen=True, eq=False)
class Reduction:
    r"""$\beta_{A,B}(X) = B \, \mathrm{vec}(\beta_A(X))$. Call it on sets of shape `(..., n, d)`.

    If the key is universal, this is bi-Lipschitz for almost every B with at least 2nd rows.
    """

    key: Tensor
    """The key A, of shape `(d, D)`."""
    matrix: Tensor
    """The matrix B, of shape `(size, n·D)`."""

    @property
    def n(self) -> int:
        """The number of points in a set."""
        return self.matrix.shape[1] // self.key.shape[1]

    def __call__(self, x: ArrayLike) -> Tensor:
        """Embed sets of shape `(..., n, d)` as vectors of shape `(..., size)`."""
        embedding = sort_embedding(x, self.key)
        if embedding.shape[-2] != self.n:
            raise PermlabError(f"x holds sets of {embedding.shape[-2]} points; this reduction takes sets of {self.n}")
        return embedding.flatten(-2) @ self.matrix.to(embedding).T

    def constants(
        self, *, seed: int = 0, starts: int = 256, steps: int = 400, device: Device = "auto"
    ) -> ReducedConstants:
        """Bound both Lipschitz constants. Scaling a pair keeps its ratio, so it is enough to search the unit ball.

        Args:
            seed: Fixes the searches.
            starts: How many pairs each search starts from.
            steps: How many gradient steps each pair takes.
            device: Where the searches run.

        Returns:
            `ReducedConstants`, with a proven bound and a witness for each constant.
        """
        values = torch.linalg.svdvals(self.matrix)
        least = float(values[-1]) if len(self.matrix) >= self.matrix.shape[1] else 0.0
        whole = lipschitz(self.key, self.n, seed=seed, proof_nodes=PROOF_NODES if least else 0, device=device)
        d = len(self.key)
        search = partial(search_ratio, self, self.n, d, seed=seed, starts=starts, steps=steps, device=device)
        upper, lower = search(largest=True), search(largest=False)
        x, y = whole.witness  # a collision of the key is one of the reduction too
        inherited = WitnessedRatio(float((self(x) - self(y)).norm() / orbit_distance(x, y)), whole.witness)
        lower = min(lower, inherited, key=lambda found: found.ratio)
        return ReducedConstants(float(values[0]) * whole.upper, upper, lower, least * whole.lower_proven)


def random_reduction(key: ArrayLike, n: int, *, size: int | None = None, seed: Seed = 0) -> Reduction:
    """A sorting embedding followed by a random linear map B, which shortens its output (Balan, 2022).

    B is Gaussian, and is scaled so that a typical distance stays the same. If the key is universal and B has at least
    2·n·d rows, the result almost surely still tells all sets apart.

    Args:
        key: The `(d, D)` matrix A.
        n: The number of points in a set, at most 64.
        size: The length of the output, which is the number of rows of B. The default is 2·n·d.
        seed: A number or a `torch.Generator`, which fixes B.

    Returns:
        A `Reduction`, which maps sets `(..., n, d)` to `(..., size)`. Its method `constants` bounds its distortion.

    >>> from permlab import fan
    >>> random_reduction(fan(10), n=3)(torch.ones(3, 2)).shape  # 12 numbers in place of 30
    torch.Size([12])
    """
    matrix = small_key(key, n)
    size = 2 * n * len(matrix) if size is None else whole_number("size", size, 1, 4096)
    rows = torch.randn(size, n * matrix.shape[1], generator=as_generator(seed), dtype=torch.float64)
    return Reduction(matrix, rows / size**0.5)
