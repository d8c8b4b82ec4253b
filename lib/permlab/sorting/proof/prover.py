"""A checked lower bound for a whole key: its columns are split into blocks, whose squared bounds add up."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

from permlab._core import PermlabError, whole_number
from permlab.sorting.keys import checked_key
from permlab.sorting.proof.branching import Branching, branch_and_bound
from permlab.sorting.proof.certificate import MAX_DIMENSION, MAX_POINTS, Certificate
from permlab.sorting.proof.checker import check_certificate
from permlab.symmetry.batches import ArrayLike

PROOF_NODES = 2_000
MAX_NODES = 500_000
_COMPARED_COLUMNS = 10
"""A column's spread is judged against at most this many columns of its block."""


@dataclass(frozen=True, eq=False)
class Proof:
    """The result of `prove_lower_bound`."""

    certificate: Certificate | None
    """The proof as data, which has passed `check_certificate`. It is None if nothing was proven."""
    solver_bound: float
    """What the solver found in floating point. This is not proven."""
    nodes: int
    """The number of semidefinite programs that were solved."""
    finished: bool
    """Whether the branching ended within its budget, so that more nodes would prove no more."""

    @property
    def bound(self) -> float:
        """The lower Lipschitz constant is at least this."""
        return self.certificate.bound if self.certificate else 0.0


def prove_lower_bound(
    key: ArrayLike,
    n: int,
    *,
    nodes: int = PROOF_NODES,
    known_bracket: tuple[float, float] = (0.0, math.inf),
    progress: Callable[[float, float], object] | None = None,
) -> Proof:
    """Prove a bound on the lower Lipschitz constant. With enough nodes it is positive for every universal key.

    Args:
        key: The `(d, D)` matrix, with d at most 8.
        n: The number of points in a set, at most 5.
        nodes: The most semidefinite programs to solve.
        known_bracket: A lower and an upper bound on the constant that are known already, which save time. A result
            below that lower bound gets no certificate.
        progress: Called with the share of the nodes that is spent, and the solver's bound so far.

    Returns:
        A `Proof`, with the `bound` and its `certificate`.

    >>> proof = prove_lower_bound([[1, 0, 1, 1], [0, 1, 1, -1]], 3)
    >>> round(proof.bound, 3), proof.finished
    (0.595, True)
    """
    matrix, n = checked_key(key), whole_number("n", n, 1, MAX_POINTS)
    budget, (floor, ceiling) = whole_number("nodes", nodes, 0, MAX_NODES), known_bracket
    if len(matrix) > MAX_DIMENSION:
        raise PermlabError(f"the key has {len(matrix)} rows, but a proof takes {MAX_DIMENSION}; call lipschitz instead")
    best: list[Branching] = []
    current: list[Branching] = []
    spent, finished = 0, True

    def report(block_nodes: int, block_square: float) -> None:
        if progress:
            progress((spent + block_nodes) / budget, math.sqrt(max(_square(best), _square(current) + block_square)))

    # Narrow blocks finish after few nodes, and wide blocks prove more. So wider ones are tried while the budget lasts.
    for count in _block_counts(matrix, n):
        if count > 1 and budget - spent < count * math.factorial(n) ** 2:
            finished = False
            continue
        current = []
        for index, columns in enumerate(_split_columns(matrix, count)):
            share = (budget - spent) // (count - index)
            current.append(branch_and_bound(matrix, columns, n, share, ceiling**2 / count, report))
            spent += current[-1].nodes
        best, finished = max(best, current, key=_square), all(each.finished for each in current)
        if not finished:
            break

    blocks = tuple(each.block for each in best if each.solver_square > 0)
    certificate = Certificate(tuple(map(tuple, matrix.tolist())), n, blocks)
    proven = certificate.bound > floor and _passes(certificate)
    return Proof(certificate if proven else None, math.sqrt(_square(best)), spent, finished)


def _passes(certificate: Certificate) -> bool:
    try:
        check_certificate(certificate)
    except PermlabError:
        return False
    return True


def _square(blocks: list[Branching]) -> float:
    return sum(block.solver_square for block in blocks)


def _block_counts(key: Tensor, n: int) -> list[int]:
    """From many blocks to one. The narrowest have n(d − 1) + 1 columns, which are universal if they have full spark."""
    columns, narrowest = int(key.any(0).sum()), n * (len(key) - 1) + 1
    return sorted({columns // width for width in range(min(narrowest, columns) or 1, columns + 1)}, reverse=True)


def _split_columns(key: Tensor, count: int) -> list[list[int]]:
    """The non-zero columns in `count` blocks. In turn, each block takes the column that is best spread from its own."""
    key = key / key.abs().max()
    free = key.any(0).nonzero()[:, 0].tolist()
    blocks: list[list[int]] = [[] for _ in range(count)]
    for turn in range(len(free)):
        block = blocks[turn % count]
        block.append(free.pop(int(_spread(key[:, free], key[:, block[:_COMPARED_COLUMNS]]).argmax())))
    return blocks


def _spread(candidates: Tensor, taken: Tensor) -> Tensor:
    """For each candidate column, its mean log distance from the spans of d − 1 taken columns."""
    d, count = taken.shape
    subsets = torch.tensor(list(combinations(range(count), min(count, d - 1))), dtype=torch.long)
    bases = torch.linalg.qr(taken.T[subsets].mT).Q
    distances = (candidates - bases @ (bases.mT @ candidates)).norm(dim=1)
    return distances.clamp_min(1e-15).log().mean(0).round(decimals=9)  # rounded, so that ties fall alike on any machine
