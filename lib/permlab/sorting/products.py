"""Collisions that every key has: four formulas in a plane, and their products. docs/mathematics.md has the proofs.

A collision is held as the signed sum X − Y, which gives each point a whole weight. The product of two such sums adds
every point of one to every point of the other, and multiplies their weights. It collides in the columns of both.
"""

import math
from bisect import bisect_left
from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import chain
from operator import add
from typing import Any

from permlab.sorting.collisions import Points
from permlab.sorting.exact import Subspace, Vector, directions, dot, orthogonal_to

MAX_DIMENSION = 32
"""In more dimensions, the exact linear algebra of `product_collision` would take many seconds."""
_POINTS = {1: 1, 3: 3, 4: 5, 5: 6}
"""For a number of directions in the plane, the size of the sets that `planar_formula` gives."""


def planar_formula(count: int, s: Any = None, t: Any = None) -> tuple[list[tuple], list[tuple]]:
    """Two sets that collide in the first 3, 4 or 5 of the directions (1, 0), (0, 1), (1, 1), (1, s) and (1, t).

    The sets are different if no two of those directions are parallel. `s` and `t` may be numbers or symbols.
    """
    if count == 3:
        return [(1, -1), (-1, 0), (0, 1)], [(1, 0), (-1, 1), (0, -1)]
    if count == 4:
        return (
            [(0, 0), (s - 1, -s), (s, -2), (2 * s, -s - 1), (2 * s - 1, -1)],
            [(0, -1), (s - 1, 0), (s, -s), (2 * s, -2), (2 * s - 1, -s - 1)],
        )
    return (
        [(0, 0), (s * t - s, s - t), (t - s, s - 1), (s * t, -1), (t, s - t - 1), (s * t - s + t, -t)],
        [(0, s - 1), (s * t - s, 0), (t - s, s - t), (s * t, -t), (t, -1), (s * t - s + t, s - t - 1)],
    )


def never_universal_up_to(n: int, d: int) -> int:
    """Every key with at most this many columns has a collision of at most n points.

    >>> [never_universal_up_to(n, 2) for n in (2, 3, 4, 5, 6, 12, 72)]
    [2, 3, 3, 4, 5, 6, 10]
    """
    return _served(_factors(2 * n, d), d) if d > 1 else 0


def colliding_size(columns: int, d: int, most: int) -> int | None:
    """The least n at which `never_universal_up_to` rules out this many columns. None if that is above `most`."""
    n = bisect_left(range(most + 1), columns, lo=1, key=lambda size: never_universal_up_to(size, d))
    return n if n <= most else None


def product_collision(columns: list[list[Fraction]], n: int) -> tuple[Points, Points] | None:
    """Two disjoint multisets of at most n points that collide exactly. None if the formulas need more points."""
    d, key = len(columns[0]), directions(columns)
    size = colliding_size(len(key), d, n)
    if size is None or not 2 <= d <= MAX_DIMENSION:
        return None
    counts = _factors(2 * size, d)
    factors = [_factor(group, count, d) for group, count in zip(_groups(key, counts, d), counts, strict=True)]
    widths = [max(abs(entry) for point in factor for entry in point) for factor in factors]
    product = Counter({(0,) * d: 1})
    for index, (factor, width) in enumerate(zip(factors, widths, strict=True)):
        # Any scales would do. Similar ones keep the sets apart after rounding, and unequal ones keep the sums apart.
        scale = max(widths) * (len(factors) + index) // width
        terms, product = product, Counter()
        for point, weight in terms.items():
            for other, sign in factor.items():
                product[tuple(map(add, point, (scale * entry for entry in other)))] += weight * sign
    divisor = math.gcd(*chain.from_iterable(product))
    x, y = ([[entry // divisor for entry in point] for point in side.elements()] for side in (+product, -product))
    return x, y


def doubled_collision(columns: list[list[Fraction]], apart: int, n: int) -> tuple[Points, Points] | None:
    """The collision of all columns but one, times two points that the column `apart` does not tell apart."""
    others = columns[:apart] + columns[apart + 1 :]
    if n < 2 or not others or not (half := product_collision(others, n // 2)):
        return None
    u = orthogonal_to(directions([columns[apart]]), len(columns[0]))[0]
    own, other = max(map(abs, u)), 5 * max(abs(entry) for point in chain(*half) for entry in point)
    x, y = ([[own * entry for entry in point] for point in side] for side in half)
    far_x, far_y = ([[a + other * b for a, b in zip(point, u, strict=True)] for point in side] for side in (x, y))
    return x + far_y, y + far_x


def _served(counts: tuple[int, ...], d: int) -> int:
    """How many columns in d dimensions a product serves. Each formula is named by its number of planar directions."""
    return sum(d - 1 if count == 1 else 2 * (d - 1) + count - 2 for count in counts)


@cache
def _factors(points: int, d: int) -> tuple[int, ...]:
    """The formulas whose product serves the most columns, with at most this many points in both sets together."""
    fitting = ((count, *_factors(points // (2 * size), d)) for count, size in _POINTS.items() if 2 * size <= points)
    return max(fitting, key=lambda counts: _served(counts, d), default=())


def _groups(key: list[Vector], counts: tuple[int, ...], d: int) -> list[list[Vector]]:
    """The columns of each factor. In the plane each gets directions from all around, which keeps its sets far apart."""
    if d == 2 and len(counts) > 1:
        key = sorted(key, key=lambda column: Fraction(column[1], abs(column[0]) + abs(column[1])))
    sizes = [_served((count,), d) for count in counts]
    turns = sorted(((place + 0.5) / size, index) for index, size in enumerate(sizes) for place in range(size))
    owners = [index for _, index in turns[: len(key)]]
    return [[column for column, owner in zip(key, owners, strict=True) if owner == i] for i in range(len(counts))]


def _factor(columns: list[Vector], count: int, d: int) -> Counter[Vector]:
    """A collision in the plane of two vectors u and v, each of which is orthogonal to d − 1 of the columns."""
    u = orthogonal_to(columns[: d - 1], d)[0]
    if count == 1:
        return Counter({(0,) * d: 1, tuple(u): -1})
    # If only multiples of u are orthogonal to the next d − 1 columns, then u serves those too, and any v will do.
    candidates = orthogonal_to(columns[d - 1 : 2 * (d - 1)], d) + Subspace.whole(d).basis
    v = next(v for v in candidates if dot(u, v) ** 2 != dot(u, u) * dot(v, v))
    x, y = _planar(directions([[Fraction(dot(column, u)), Fraction(dot(column, v))] for column in columns]))
    signed: Counter[Vector] = Counter()
    for points, sign in ((x, 1), (y, -1)):
        for p, q in points:
            signed[tuple(p * a + q * b for a, b in zip(u, v, strict=True))] += sign
    return signed


def _planar(key: list[Vector]) -> tuple[Points, Points]:
    """Two different sets that collide in up to five directions in the plane, of which no two are parallel."""
    spare = [direction for direction in ((1, 0), (0, 1), (1, 1)) if direction not in key]
    first, second, third, *others = (key + spare)[: max(3, len(key))]
    # In the basis u, v the first three directions are multiples of (1, 0), (0, 1) and (1, 1).
    u, v = [-second[1], second[0]], [-first[1], first[0]]
    u, v = [entry * dot(third, v) for entry in u], [entry * dot(third, u) for entry in v]
    pair = planar_formula(3 + len(others), *(Fraction(dot(other, v), dot(other, u)) for other in others))
    multiple = math.lcm(*(Fraction(entry).denominator for points in pair for point in points for entry in point))
    x, y = ([[int(multiple * (p * a + q * b)) for a, b in zip(u, v, strict=True)] for p, q in side] for side in pair)
    return x, y
