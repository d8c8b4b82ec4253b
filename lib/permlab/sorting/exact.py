"""Linear algebra in whole numbers, with no rounding."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from operator import mul

Vector = tuple[int, ...]
_MAX_HYPERPLANE_WORK = 3_000_000


@dataclass(frozen=True)
class Subspace:
    """The span of `basis`, which is cut down one equation at a time."""

    basis: list[list[int]]
    pivot: int = 1
    """The last pivot. It divides every entry of the next basis (Bareiss), which keeps the numbers short."""

    @classmethod
    def whole(cls, dimension: int) -> "Subspace":
        return cls([[int(i == j) for j in range(dimension)] for i in range(dimension)])

    def where_zero(self, values: list[int]) -> "Subspace":
        """The part on which a linear form vanishes, given the form's value on each basis vector."""
        index = next((index for index, value in enumerate(values) if value), None)
        if index is None:
            return self
        pivot, row, last = values[index], self.basis[index], self.pivot
        others = (pair for other, pair in enumerate(zip(values, self.basis, strict=True)) if other != index)
        return Subspace(
            [[(pivot * a - value * b) // last for a, b in zip(vector, row, strict=True)] for value, vector in others],
            pivot,
        )


def dot(a: "Vector | list[int]", b: "Vector | list[int]") -> int:
    return sum(map(mul, a, b))


def orthogonal_to(vectors: "list[Vector] | tuple[Vector, ...]", dimension: int) -> list[list[int]]:
    """A basis of the vectors that are orthogonal to all of `vectors`."""
    space = Subspace.whole(dimension)
    for vector in vectors:
        space = space.where_zero([dot(vector, row) for row in space.basis])
    return space.basis


def directions(columns: list[list[Fraction]]) -> list[Vector]:
    """Each column as its shortest whole multiple. Zero columns and repeated directions add nothing, and are dropped."""
    found = []
    for column in (column for column in columns if any(column)):
        multiple = math.lcm(*(entry.denominator for entry in column))
        whole = [int(entry * multiple) for entry in column]
        divisor = math.gcd(*whole) * (1 if next(filter(None, whole)) > 0 else -1)
        found.append(tuple(entry // divisor for entry in whole))
    return list(dict.fromkeys(found))


def most_in_a_hyperplane(vectors: list[Vector], dimension: int) -> int:
    """How many of these spanning directions one hyperplane can hold. Where that is costly, an upper bound."""
    if dimension <= 2:
        return dimension - 1
    if math.comb(len(vectors), dimension - 1) * (len(vectors) + dimension**3) * dimension > _MAX_HYPERPLANE_WORK:
        return len(vectors) - 1
    normals = (orthogonal_to(chosen, dimension) for chosen in combinations(vectors, dimension - 1))
    return max(sum(not dot(normal[0], vector) for vector in vectors) for normal in normals if len(normal) == 1)
