"""Compressing a sorting embedding to 2nd numbers with a random linear map."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, Seed, as_generator, whole_number
from permlab.sorting.any_embedding import WitnessedRatio, search_ratio
from permlab.sorting.embedding import sort_embedding
from permlab.sorting.lipschitz import lipschitz
from permlab.sorting.proof.prover import PROOF_NODES
from permlab.sorting.ratios import small_key
from permlab.symmetry import orbit_distance


@dataclass(frozen=True, eq=False)
class ReducedConstants:
    upper_proven: float
    """σ₁(B)·σ₁(A)"""
    upper: WitnessedRatio
    lower: WitnessedRatio
    lower_proven: float
    """The key's proven bound times B's least singular value. That is 0 once B has fewer rows than columns."""


@dataclass(frozen=True, eq=False)
class Reduction:
    r"""$\beta_{A,B}(X) = B \, \mathrm{vec}(\beta_A(X))$. Call it on sets of shape `(..., n, d)`.

    If the key is universal, this is bi-Lipschitz for almost every B with at least 2nd rows.
    """

    key: Tensor
    matrix: Tensor
    """B, of shape `(size, n·D)`."""

    @property
    def n(self) -> int:
        return self.matrix.shape[1] // self.key.shape[1]

    def __call__(self, x: Any) -> Tensor:
        embedding = sort_embedding(x, self.key)
        if embedding.shape[-2] != self.n:
            raise PermlabError(f"x holds sets of {embedding.shape[-2]} points; this reduction takes sets of {self.n}")
        return embedding.flatten(-2) @ self.matrix.to(embedding).T

    def constants(
        self, *, seed: int = 0, starts: int = 256, steps: int = 400, device: Device = "auto"
    ) -> ReducedConstants:
        """Bracket both constants. The map is homogeneous, so a search within the unit ball misses nothing."""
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


def random_reduction(key: Any, n: int, *, size: int | None = None, seed: Seed = 0) -> Reduction:
    """A Gaussian B with `size` rows, 2nd by default, scaled to keep a typical distance."""
    matrix = small_key(key, n)
    size = 2 * n * len(matrix) if size is None else whole_number("size", size, 1, 4096)
    rows = torch.randn(size, n * matrix.shape[1], generator=as_generator(seed), dtype=torch.float64)
    return Reduction(matrix, rows / size**0.5)
