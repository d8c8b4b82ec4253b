"""Branch and bound over the matchings of one block of columns."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import NamedTuple

import torch
from torch import Tensor

from permlab.sorting.proof.certificate import Block, Branch, Matching
from permlab.sorting.proof.checker import symmetries
from permlab.sorting.proof.forms import Forms
from permlab.sorting.proof.solver import solve

_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 1e-2
"""For a branch that has all columns, and for one that can still be divided."""
_MARGIN = 2e-5
"""The share of the solver's t that is given up, so that the exact check passes in spite of rounding."""
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 512


class _Node(NamedTuple):
    """Nodes compare by t, and then the shorter branch comes first."""

    t: float
    depth: int
    branch: Branch
    symmetries: tuple[int, ...]
    """The positions of the symmetries that keep the branch as it is."""
    weights: list[list[int]]


@dataclass(frozen=True)
class Branching:
    """What the search found for one block. Nothing in it has been checked."""

    block: Block
    solver_square: float
    """The solver's bound on the block's squared constant."""
    nodes: int
    finished: bool
    """Whether more nodes could not raise the bound."""


def branch_and_bound(
    key: Tensor, columns: list[int], n: int, budget: int, ceiling: float, report: Callable[[int, float], None]
) -> Branching:
    """Divide the branches of least t, until one of them has all `columns` or `budget` programs are solved.

    Args:
        ceiling: A number that the squared constant cannot exceed. No program is solved beyond it.
        report: Called with the nodes so far and the solver's bound on the square.
    """
    # A power of two brings the key near size 1 without rounding it.
    unit = 2.0 ** math.frexp(float(key[:, columns].abs().max()))[1]
    forms, ceiling = Forms(key[:, columns] / unit, n), ceiling / unit**2
    root = _Node(0.0, 1, (tuple(range(n)),), tuple(range(len(symmetries(n)))), torch.eye(n).long().tolist())
    divisible, complete = ([root], []) if len(columns) > 1 else ([], [root])
    nodes = 0

    def least(heap: list[_Node]) -> float:
        return heap[0].t if heap else math.inf

    while least(divisible) < least(complete):
        # The bound stays 0 until every branch at 0 is divided.
        if (
            least(divisible) == 0
            and nodes + sum(len(_choices(n, x.symmetries)) for x in divisible if x.t == 0) > budget
        ):
            break
        batch = min(max(_SMALLEST_BATCH, nodes // 8), _LARGEST_BATCH)
        children: list[_Node] = []
        while least(divisible) < least(complete) and len(children) < batch:
            choices = _choices(n, divisible[0].symmetries)
            if nodes + len(children) + len(choices) > budget or (children and least(divisible) >= ceiling):
                break
            parent = heapq.heappop(divisible)
            children += [
                _Node(parent.t, parent.depth + 1, (*parent.branch, order), kept, parent.weights)
                for order, kept in choices
            ]
        if not children:
            break
        for node in _solved(children, forms, min(ceiling, least(complete))):
            heapq.heappush(complete if node.depth == len(columns) else divisible, node)
        nodes += len(children)
        report(nodes, min(least(divisible), least(complete)) * unit**2)

    square = min(least(divisible), least(complete)) * unit**2
    leaves = {node.branch: tuple(map(tuple, node.weights)) for node in (*divisible, *complete)}
    block = Block(tuple(columns), square * (1 - _MARGIN), leaves)
    return Branching(block, square, nodes, least(complete) <= least(divisible))


@cache
def _choices(n: int, kept: tuple[int, ...]) -> list[tuple[Matching, tuple[int, ...]]]:
    """The least matching of each class under the `kept` symmetries, with those of them that keep it too."""
    every = symmetries(n)
    least = (order for order in permutations(range(n)) if order == min(every[index][order] for index in kept))
    return [(order, tuple(index for index in kept if every[index][order] == order)) for order in least]


def _solved(children: list[_Node], forms: Forms, enough: float) -> list[_Node]:
    """Each child with its own t and weights, unless those that it has from its parent are better."""
    tolerance = [_TOLERANCE if child.depth == forms.key.shape[1] else _ROUGH_TOLERANCE for child in children]
    factors, allowed = forms.whitened([child.branch for child in children])
    values, weights = solve(factors, allowed, enough, torch.tensor(tolerance, dtype=torch.float64))
    return [
        _Node(t, child.depth, child.branch, child.symmetries, own) if t > child.t else child
        for child, t, own in zip(children, values.tolist(), weights.tolist(), strict=True)
    ]
