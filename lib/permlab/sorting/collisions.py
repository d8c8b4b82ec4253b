"""An exact search for two different sets with the same sorted projections.

Common points cancel, so a collision is a pair of disjoint multisets X and Y of some size m. In each column, every x_i
has the projection of some y_j. Choosing that j is one linear equation. The search makes those choices in turn, keeps
the solutions so far, and abandons a branch once x_i = y_j holds on all of them. A branch that reaches the end has a
collision, since finitely many proper subspaces cannot cover its solutions.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from permlab.sorting.exact import Subspace, Vector, directions, dot, most_in_a_hyperplane, orthogonal_to

Points = list[list[int]]
Matching = tuple[int, ...]


@dataclass(frozen=True)
class CollisionSearch:
    collision: tuple[Points, Points] | None
    """Two disjoint multisets of the least size that collides."""
    cleared: int
    """No sets of this size or less collide."""
    nodes: int


class _OutOfBudget(Exception):
    pass


def find_collision(columns: list[list[Fraction]], n: int, budget: int) -> CollisionSearch:
    """Search the sizes from 1 to `n`, for at most `budget` nodes."""
    d, key = len(columns[0]), directions(columns)
    search = _Search(key, d, budget)
    try:
        search.spend(d**5 // 2500)
        if unseen := orthogonal_to(key, d):
            return CollisionSearch(_tidy([0] * d + unseen[0], 1, d), 0, search.nodes)
        search.limit = most_in_a_hyperplane(key, d)
        for m in range(2, n + 1):
            search.cleared = m - 1
            # x_1 is matched with some y_j in every column, and x_1 − y_j ≠ 0 is orthogonal to at most `limit` columns.
            if m * search.limit >= len(key) and (space := search.of_size(m)):
                return CollisionSearch(_generic_point(space, m, d), m - 1, search.nodes)
    except _OutOfBudget:
        return CollisionSearch(None, search.cleared, budget)
    return CollisionSearch(None, n, search.nodes)


def with_common_points(collision: tuple[Points, Points], n: int) -> tuple[Points, Points]:
    """Both sets filled up to `n` points, with the same new points in a row beside them."""
    x, y = collision
    edge = max(point[0] for point in x + y)
    common = [[edge + step, *x[0][1:]] for step in range(1, n - len(x) + 1)]
    return x + common, y + common


class _Search:
    """A solution is a flat vector: the d coordinates of x_0 … x_{m−1}, and then those of y_0 … y_{m−1}."""

    def __init__(self, key: list[Vector], d: int, budget: int) -> None:
        self.key, self.d, self.budget = key, d, budget
        self.nodes = self.cleared = self.limit = self.m = 0

    def spend(self, nodes: int) -> None:
        self.nodes += nodes
        if self.nodes > self.budget:
            raise _OutOfBudget

    def of_size(self, m: int) -> Subspace | None:
        """Relabelling Y makes the first matching the identity. Relabelling both sets then conjugates the others."""
        self.m = m
        self.spend((2 * m * self.d) ** 2 // 100)
        anchored = Subspace(Subspace.whole(2 * m * self.d).basis[self.d :])  # x_0 = 0, by a translation
        first = self.impose(anchored, 0, tuple(range(m)))
        for lengths in _partitions(m, m, shortest=2 if self.limit == 1 else 1):
            second, symmetries = _cycles(lengths)
            space = first and self.impose(first, 1, second)
            if space and (found := self.extend(space, [tuple(range(m)), second], symmetries)):
                return found
        return None

    def extend(self, space: Subspace, chosen: list[Matching], symmetries: list[Matching]) -> Subspace | None:
        if len(chosen) == len(self.key):
            return space
        seen: set[Matching] = set()
        for matching, smaller in self.matchings(space, chosen, ()):
            if matching not in seen:
                self.mark_conjugates(matching, symmetries, seen)
                if found := self.extend(smaller, [*chosen, matching], []):
                    return found
        return None

    def matchings(
        self, space: Subspace, chosen: list[Matching], begun: Matching
    ) -> Iterator[tuple[Matching, Subspace]]:
        """Every way to finish the next column's matching, with its solutions."""
        column, i = len(chosen), len(begun)
        if i == self.m:
            yield begun, space
            return
        met, own = [matching[i] for matching in chosen], self.projection(space, column, i)
        free = [j for j in range(self.m) if j not in begun and met.count(j) < self.limit]
        gaps = [[a - b for a, b in zip(own, self.projection(space, column, self.m + j), strict=True)] for j in free]
        self.spend(1 + len(free) * len(own) // 16)
        for j, gap in zip(free, gaps, strict=True):
            if not any(gap):  # equal on all solutions, so matching these two loses none
                yield from self.matchings(space, chosen, (*begun, j))
                return
        for j, gap in zip(free, gaps, strict=True):
            if smaller := self.cut(space, gap):
                yield from self.matchings(smaller, chosen, (*begun, j))

    def impose(self, space: Subspace, column: int, matching: Matching) -> Subspace | None:
        for i, j in enumerate(matching):
            ends = self.projection(space, column, i), self.projection(space, column, self.m + j)
            smaller = self.cut(space, [a - b for a, b in zip(*ends, strict=True)])
            if smaller is None:
                return None
            space = smaller
        return space

    def projection(self, space: Subspace, column: int, point: int) -> list[int]:
        direction, start = self.key[column], point * self.d
        return [dot(direction, row[start : start + self.d]) for row in space.basis]

    def cut(self, space: Subspace, gap: list[int]) -> Subspace | None:
        """Add one equation. None if the two sets then always share a point."""
        if len(gap) == 1 and gap[0]:
            return None
        # A large system, or one of long numbers, counts as several nodes, so that the budget bounds the time.
        self.spend(1 + len(gap) * len(space.basis[0]) * (1 + max(gap).bit_length() // 500) ** 2 // 200)
        smaller = space.where_zero(gap)
        return smaller if _disjoint(list(zip(*smaller.basis, strict=True)), self.m, self.d) else None

    def mark_conjugates(self, matching: Matching, symmetries: list[Matching], seen: set[Matching]) -> None:
        waiting = [matching]
        while symmetries and waiting:
            if (current := waiting.pop()) not in seen:
                self.spend(1)
                seen.add(current)
                waiting += [tuple(g[current[g.index(i)]] for i in range(self.m)) for g in symmetries]


def _disjoint(coordinates: list, m: int, d: int) -> bool:
    points = list(zip(*[iter(coordinates)] * d, strict=True))
    return set(points[:m]).isdisjoint(points[m:])


def _partitions(total: int, longest: int, shortest: int) -> Iterator[tuple[int, ...]]:
    if total == 0:
        yield ()
    for part in range(min(total, longest), shortest - 1, -1):
        yield from ((part, *rest) for rest in _partitions(total - part, part, shortest))


def _cycles(lengths: tuple[int, ...]) -> tuple[Matching, list[Matching]]:
    """A permutation with cycles of these lengths, and generators of the permutations that commute with it."""
    points, turned, symmetries = list(range(sum(lengths))), [], []
    for index, length in enumerate(lengths):
        start = sum(lengths[:index])
        before, cycle, after = points[:start], points[start : start + length], points[start + length :]
        turned += cycle[1:] + cycle[:1]
        symmetries.append(tuple(before + cycle[1:] + cycle[:1] + after))
        if lengths[index + 1 : index + 2] == (length,):
            symmetries.append(tuple(before + after[:length] + cycle + after[length:]))
    return tuple(turned), symmetries


def _generic_point(space: Subspace, m: int, d: int) -> tuple[Points, Points]:
    """A solution at which the sets are disjoint, with small coefficients if it can."""
    chance, reach = random.Random(0), 1
    rows = [[entry // math.gcd(*row) for entry in row] for row in space.basis]
    while True:
        weights = [chance.randint(-reach, reach) for _ in rows]
        point = [dot(weights, coordinate) for coordinate in zip(*rows, strict=True)]
        if _disjoint(point, m, d):
            return _tidy(point, m, d)
        reach += 1


def _tidy(point: list[int], m: int, d: int) -> tuple[Points, Points]:
    divisor = math.gcd(*point)
    points = [[entry // divisor for entry in point[start : start + d]] for start in range(0, len(point), d)]
    return points[:m], points[m:]
