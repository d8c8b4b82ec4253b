"""The Birkhoff–von Neumann decomposition."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from permlab._core import PermlabError, as_tensor, require_finite
from permlab.symmetry.batches import ArrayLike
from permlab.symmetry.orders import permutation_matrix

MAX_SIZE = 128
TOLERANCE = 1e-5
"""How far a row or column may be from summing to 1, which leaves room for float32."""
_NEGLIGIBLE = 1e-13
"""An entry up to this size is a rounding error, and counts as 0."""


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The result of `decompose`. `D @ x` is the sum of `weight * x[order]` over its terms."""

    weights: Tensor
    """The weight of each term, as `(terms,)`, the largest first. They are positive and sum to 1."""
    orders: Tensor
    """The permutation of each term, as `(terms, n)`."""

    def __len__(self) -> int:
        return len(self.weights)

    def matrix(self) -> Tensor:
        """The `(n, n)` matrix that the terms add up to."""
        return (self.weights.view(-1, 1, 1) * permutation_matrix(self.orders)).sum(0)


def decompose(matrix: ArrayLike) -> Decomposition:
    r"""Write a doubly stochastic matrix as a weighted mean of at most (n − 1)² + 1 permutation matrices.

    $$D = \sum_k w_k P_k, \qquad w_k > 0, \quad \sum_k w_k = 1$$

    This is the Birkhoff–von Neumann decomposition. Each round finds a permutation whose entries in the matrix are all
    positive, and subtracts as much of it as it can. What is left lies in a face of the Birkhoff polytope of lower
    dimension. The polytope has dimension (n − 1)², which limits the number of rounds.

    Args:
        matrix: An `(n, n)` matrix with no negative entry, whose rows and columns each sum to 1. n is at most 128.

    Returns:
        A `Decomposition`, with the `weights` and the `orders`.

    >>> parts = decompose([[0.25, 0.75], [0.75, 0.25]])
    >>> parts.weights.tolist(), parts.orders.tolist()
    ([0.75, 0.25], [[1, 0], [0, 1]])
    """
    from scipy.optimize import linear_sum_assignment

    left = _checked(matrix)
    weights, orders = [], []
    while (support := left > _NEGLIGIBLE).any():
        try:
            rows, order = linear_sum_assignment(np.where(support, -np.log(left.clip(_NEGLIGIBLE)), np.inf))
        except ValueError:  # No permutation fits in what is left, so only rounding errors remain.
            break
        weights.append(left[rows, order].min())
        orders.append(order)
        left[rows, order] -= weights[-1]
    ranked = torch.tensor(weights).sort(descending=True, stable=True)
    return Decomposition(ranked.values, torch.from_numpy(np.stack(orders))[ranked.indices])


def _checked(matrix: ArrayLike) -> np.ndarray:
    square = require_finite(as_tensor(matrix, "the matrix"), "the matrix").detach().cpu().double()
    if square.ndim != 2 or not 1 <= square.shape[0] == square.shape[1] <= MAX_SIZE:
        raise PermlabError(f"the matrix has shape {tuple(square.shape)}; pass one (n, n) matrix, n at most {MAX_SIZE}")
    if square.min() < -TOLERANCE:
        raise PermlabError(f"the matrix holds {square.min():.3g}; pass a doubly stochastic one, with no negative entry")
    for name, sums in (("row", square.sum(1)), ("column", square.sum(0))):
        if (sums - 1).abs().max() > TOLERANCE:
            worst = int((sums - 1).abs().argmax())
            raise PermlabError(f"{name} {worst} sums to {sums[worst]:.6g}; scale every row and column to sum to 1")
    return square.numpy().copy()
