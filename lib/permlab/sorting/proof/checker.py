"""Checking a certificate in whole numbers. To trust a bound, read this file: it uses nothing of the solver's.

Choose a matching P_k for each column a_k, and let Q = Σ_k Σ_i ((x_i − y_{P_k(i)})·a_k)². The squared output distance is
the least Q over all such choices. For a doubly stochastic W, let R = Σ_ij W_ij ‖x_i − y_j‖², which is at least
d(X, Y)². So if every choice begins with a branch for which Q − t·R is positive semidefinite, then a² ≥ t.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import permutations, product

from permlab._core.errors import PermlabError
from permlab.sorting.keys import as_key
from permlab.sorting.proof.certificate import MAX_DIMENSION, MAX_POINTS, Block, Branch, Certificate, Matching, Weights
from permlab.symmetry.batches import ArrayLike

Matrix = list[list[int]]
_SHORT_BITS = 44


def check_certificate(certificate: Certificate, key: ArrayLike | None = None, n: int | None = None) -> float:
    """Check a proof of a lower Lipschitz constant in exact arithmetic.

    Args:
        certificate: From `lipschitz(key, n).certificate`, `prove_lower_bound` or `load_certificate`.
        key: A `(d, D)` matrix. If it is given, the certificate must be about exactly this key.
        n: If it is given, the certificate must be about sets of at least this many points.

    Returns:
        The bound that is proven. A certificate with any fault raises a `PermlabError` that names the fault.

    >>> from permlab import fan, lipschitz
    >>> round(check_certificate(lipschitz(fan(4), 3, starts=8, steps=8).certificate, fan(4)), 3)
    0.518
    """
    _require(isinstance(certificate, Certificate), f"it is a {type(certificate).__name__}, not a Certificate")
    rows, size = [list(row) for row in certificate.key], certificate.n
    _require(type(size) is int and 1 <= size <= MAX_POINTS, f"its n is not a whole number from 1 to {MAX_POINTS}")
    _require(len(rows) <= MAX_DIMENSION and len(set(map(len, rows))) == 1, "its key is not a small matrix")
    _require(all(math.isfinite(entry) for row in rows for entry in row), "its key is not finite")
    _require(key is None or as_key(key).tolist() == rows, "it is about another key")
    _require(n is None or n <= size, f"it is about sets of only {size} points")
    used = [column for block in certificate.blocks for column in block.columns]
    _require(all(type(k) is int and 0 <= k < len(rows[0]) for k in used), "it uses a column that the key lacks")
    _require(len(set(used)) == len(used), "it uses a column twice")

    columns, scale = whole_columns(rows)
    for block in certificate.blocks:
        _require(0 <= block.square < 1e300, "a block's bound is not a number from 0 to 1e300")
        chosen, square = [columns[k] for k in block.columns], Fraction(block.square) * scale**2
        for branch in _covering_branches(block, size):
            t = square / _common_sum(block.leaves[branch], size)
            form = quadratic_form(chosen, branch, block.leaves[branch], t)
            _require(_is_semidefinite(_shortened(form)) or _is_semidefinite(form), f"the branch {branch} fails")
    return certificate.bound


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise PermlabError(f"the certificate is rejected, because {fault}; compute a new one for your key")


def whole_columns(rows: Sequence[Sequence[float]]) -> tuple[Matrix, int]:
    """The key's columns times a scale that makes them whole, and that scale."""
    scale = math.lcm(*(Fraction(entry).denominator for row in rows for entry in row))
    return [[int(Fraction(entry) * scale) for entry in column] for column in zip(*rows, strict=True)], scale


@cache
def symmetries(n: int) -> list[dict[Matching, Matching]]:
    """What becomes of each matching when both sets are relabelled alike, and when they are also exchanged."""
    orders, found = list(permutations(range(n))), []
    inverse = {order: tuple(order.index(i) for i in range(n)) for order in orders}
    for labels in orders:
        relabelled = {order: tuple(labels[order[i]] for i in inverse[labels]) for order in orders}
        found += [relabelled, {order: inverse[image] for order, image in relabelled.items()}]
    return found


def _covering_branches(block: Block, n: int) -> list[Branch]:
    """Leaves such that every choice of matchings begins with one of them, up to symmetry.

    Relabelling Y makes the first matching the identity. After that, a symmetry that keeps the matchings so far may be
    applied to the next one, so only the least matching of each such class is needed.
    """
    beginnings = {branch[:length] for branch in block.leaves for length in range(1, len(branch) + 1)}
    waiting: list[tuple[Branch, list[dict[Matching, Matching]]]] = [((tuple(range(n)),), symmetries(n))]
    found = []
    while waiting:
        branch, keeping = waiting.pop()
        _require(branch in beginnings and len(branch) <= len(block.columns), f"nothing covers the branch {branch}")
        if branch in block.leaves:
            found.append(branch)
            continue
        for order in permutations(range(n)):
            if all(order <= symmetry[order] for symmetry in keeping):
                waiting.append(((*branch, order), [symmetry for symmetry in keeping if symmetry[order] == order]))
    return found


def _common_sum(weights: Weights, n: int) -> int:
    """The number by which the weights must be divided to become doubly stochastic."""
    _require([len(row) for row in weights] == [n] * n, f"some weights are not {n} by {n}")
    _require(all(type(w) is int and w >= 0 for row in weights for w in row), "a weight is negative or not whole")
    sums = {sum(line) for line in (*weights, *zip(*weights, strict=True))}
    _require(len(sums) == 1 and sums != {0}, "some weights do not have one positive sum in every row and column")
    return sums.pop()


def quadratic_form(columns: Matrix, branch: Branch, weights: Weights, t: Fraction) -> Matrix:
    """The matrix of Q − t·R, times the denominator of t. A translation puts x_0 at 0, so it is left out."""
    n, d = len(weights), len(columns[0])
    form = [[0] * (2 * n * d) for _ in range(2 * n * d)]
    for i, j in product(range(n), repeat=2):
        meeting = [column for column, matching in zip(columns, branch, strict=False) if matching[i] == j]
        x, y = i * d, (n + j) * d
        for a, b in product(range(d), repeat=2):
            entry = t.denominator * sum([column[a] * column[b] for column in meeting])
            if a == b:
                entry -= t.numerator * weights[i][j]
            form[x + a][x + b] += entry
            form[y + a][y + b] += entry
            form[x + a][y + b] = form[y + a][x + b] = -entry
    return [row[d:] for row in form[d:]]


def _shortened(matrix: Matrix) -> Matrix:
    """A matrix of shorter numbers, which is quicker to test. If it is semidefinite, so is the original.

    Dropping the last bits changes each entry by less than 1, and so each eigenvalue by less than the matrix's size.
    """
    dropped = max(0, max(row[i].bit_length() for i, row in enumerate(matrix)) - _SHORT_BITS)
    short = [[entry >> dropped for entry in row] for row in matrix]
    for i, row in enumerate(short):
        row[i] -= len(matrix)
    return short


def _is_semidefinite(matrix: Matrix) -> bool:
    """The LDLᵀ factorisation of a symmetric matrix, by Bareiss's method, in which every division is exact."""
    rows, previous = [row[i:] for i, row in enumerate(matrix)], 1  # the upper triangle
    while rows:
        top = rows.pop(0)
        pivot = top[0]
        if pivot < 0 or (pivot == 0 and any(top)):
            return False
        if pivot > 0:
            rows = [
                [(pivot * entry - top[i] * above) // previous for entry, above in zip(row, top[i:], strict=True)]
                for i, row in enumerate(rows, 1)
            ]
            previous = pivot
    return True
